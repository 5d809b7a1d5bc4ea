"""All that a fitted recommender or link predictor knows, and its form in the model file."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from coembed.core.arrays import SINGLE, Arrays, FloatArray
from coembed.core.errors import InputError
from coembed.data.ages import half_life_in_words
from coembed.data.columns import Layout
from coembed.data.descriptions import Describer, Descriptions
from coembed.data.ids import IdMap
from coembed.data.interactions import Rules
from coembed.data.kept import KeptRows
from coembed.data.packing import inside, nested, packed, unpacked
from coembed.estimators.outcome import Outcome
from coembed.estimators.pairs.dataset import Catalogue, Dataset, Source
from coembed.estimators.pairs.folder_pairs import FolderPairs
from coembed.estimators.pairs.view import View, fallback_scores
from coembed.linalg.features import features_of
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.models.embedding import Embedding
from coembed.models.parameters import Parameters
from coembed.objective.pairs import Described, PairFrame, Pairs, PairSettings
from coembed.serving.lift import Lift
from coembed.serving.scorer import Scorer
from coembed.solvers.fold_in import FoldIn

_SIDES = ("user", "item")  # In the file, whatever the roles.


@dataclass(frozen=True, eq=False)
class Fitted:
    """Embeddings are derived from the certified parameters, so the two cannot disagree."""

    data: Dataset
    parameters: Parameters
    outcome: Outcome[PairSettings]
    cut: float | None  # As `PairFrame.vectors` takes it.
    item_weights: SparseMatrix | None = None  # Of the item-to-item term, if there is one.
    _maps: dict[int, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @property
    def backend(self) -> str:
        return self.data.source.backend

    @property
    def rank(self) -> int:
        return self.parameters.rank

    def sizes(self) -> dict[str, Any]:
        source, pairs = self.data.source, self.data.pairs
        n_pairs, n_liked = (
            each.size // (1 + pairs.symmetric) for each in (pairs.seen, pairs.links)
        )
        own: dict[str, Any] = {
            "positive_threshold": source.rules.positive_threshold,
            "n_liked": n_liked,
        }
        if source.rules.half_life:
            times = (self.data.ledger or {}).get("time")
            own["half_life"] = half_life_in_words(source.rules.half_life, times)
        if source.of_links:
            own = {"same_entities": pairs.one_set, "symmetric": pairs.symmetric, "n_links": n_liked}
            own["unlisted"] = "negative" if pairs.unlisted_are_negative else "unknown"
        return {
            f"n_{source.roles[0]}s": len(self.data.queries),
            f"n_{source.roles[1]}s": len(self.data.targets),
            "n_pairs": n_pairs,
            **own,
            "duplicates": source.rules.duplicates,
            "n_duplicates": source.n_merged,
            "columns": {} if source.layout is None else source.layout.chosen,
        }

    @cached_property
    def frame(self) -> PairFrame:
        return PairFrame(self.data.pairs, self.outcome.settings)

    @cached_property
    def embedding(self) -> Embedding:
        return self.frame.embedding(self.parameters)

    @cached_property
    def fold_in(self) -> FoldIn:
        return FoldIn.of(
            self.frame,
            self.parameters,
            self.view.scorer.targets,
            self.outcome.lam,
            self.outcome.stage,
        )

    @cached_property
    def view(self) -> View:
        return self._view(self.data.queries, self.data.targets, self.embedding)

    def _view(self, queries: IdMap, targets: IdMap, embedding: Embedding) -> View:
        data, shape = self.data, (len(queries), len(targets))
        seen, links = data.pairs.seen.padded(shape), data.pairs.links.padded(shape)
        lift = Lift.of(links, self.item_weights, self.outcome.settings.item_to_item)
        scores_differ = embedding.rank > 0 or self.outcome.settings.biases or lift is not None
        embedded = []
        counts = links.counts, links.column_counts
        for count, described in zip(counts, data.pairs.described, strict=True):
            usable = (count > 0) | data.source.of_links
            if described is not None:
                n_new = count.size - described.present.size
                usable |= np.append(described.present, np.ones(n_new, np.bool_))
            embedded.append(usable & scores_differ)
        vectors = self.frame.vectors(embedding, self.cut)
        scorer = Scorer(*vectors, fallback_scores(links, data), lift)
        parts = scorer, (embedded[0], embedded[1]), embedding.targets
        return View(data, data.source.roles, queries, targets, seen, links, *parts)

    def descriptions(self, features: Any, side: int) -> Descriptions | None:
        """Read features that come with a question."""
        if features is None:
            return None
        if self.data.describers[side] is None:
            name = f"{self.data.source.roles[side]}_features"
            raise InputError(
                f"This model was fitted without {name}, so it cannot use any. Fit it with them."
            )
        given = self.data.source.descriptions(features, side)
        n_known = len((self.data.queries, self.data.targets)[side])
        if given.table is None and len(given.ids) < n_known:
            raise InputError(
                f"{given.what}: a matrix's row k describes the id k, so new rows must follow those "
                f"of the {n_known:,} known ids. Add those, or give a table with ids."
            )
        return given

    def feature_map(self, side: int) -> FloatArray:
        """Return the matrix from a new query's (0) or target's (1) features to its embedding."""
        if side not in self._maps:
            self._maps[side] = self.frame.feature_map(self.parameters, side)
        return self._maps[side]

    def view_with(self, given: tuple[Descriptions | None, Descriptions | None]) -> View:
        """Return a view that also has the described objects which are new."""
        if not any(given):
            return self.view
        ids, old = [self.data.queries, self.data.targets], self.embedding
        points = [old.queries, old.targets]
        for side, own in enumerate(given):
            each = (given[0] or given[1]) if self.data.pairs.one_set else own
            if self.data.pairs.one_set and self.data.describers[0] is not self.data.describers[1]:
                each = own
                if not (given[0] and given[1] and given[0].ids.equals(given[1].ids)):
                    raise InputError(
                        "New objects need source_features and target_features, with the same ids."
                    )
            if each is None or (describer := self.data.describers[side]) is None:
                continue
            new = np.flatnonzero(ids[side].find(each.ids) < 0)
            added = features_of(describer.rows(each)[new]).product(self.feature_map(side))
            ids[side], points[side] = ids[side].extended(each.ids), np.vstack([points[side], added])
        biases = old.biases
        if biases.size:
            biases = np.pad(biases, (0, len(points[1]) - biases.size), "mean")
        return self._view(
            ids[0], ids[1], replace(old, queries=points[0], targets=points[1], biases=biases)
        )

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        data, pairs, (block,) = self.data, self.data.pairs, self.parameters.blocks
        about, of_pairs = (
            pairs.to_file() if isinstance(pairs, FolderPairs) else ({}, _arrays_of(pairs))
        )
        arrays: Arrays = {
            **data.queries.to_arrays("user_ids"),
            **data.targets.to_arrays("item_ids"),
            **of_pairs,
            **{f"{name}_factors": side for name, side in zip(_SIDES, block.arrays(), strict=False)},
            **({"free": self.parameters.free} if self.parameters.free.size else {}),
            **packed("closer", pairs.closer),
            **packed("item_weights", self.item_weights and self.item_weights.to_scipy()),
        }
        header: dict[str, Any] = {
            "source": asdict(data.source),
            "outcome": asdict(self.outcome),
            "cut": self.cut,
        }
        header |= {"unlisted_are_negative": pairs.unlisted_are_negative, **about}
        if data.ledger is not None:
            header["batches"], weights = data.batches, pairs.marks.data[pairs.marks.data > 0]
            arrays |= nested("ledger", data.ledger) | packed("weights", _unless_ones(weights))
        sides = zip(_SIDES, data.describers, pairs.described, data.catalogues, strict=True)
        for name, describer, described, kept in sides:
            if describer and described and (name == "user" or describer is not data.describers[0]):
                header[f"{name}_features"], own = describer.to_file()
                own |= {"present": described.present, **packed("rows", described.matrix)}
                if kept is not None:
                    own |= kept.ids.to_arrays("ids") | nested("given", kept.rows.to_arrays())
                arrays |= nested(f"{name}_features", own)
        return header, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        data = _dataset_from(header, arrays)
        outcome = Outcome.from_file(header["outcome"], PairSettings)
        factors = [arrays[name] for side in _SIDES if (name := f"{side}_factors") in arrays]
        free = arrays.get("free", np.zeros(0, factors[0].dtype))
        like = PairFrame(data.pairs, outcome.settings).model.zero(free.dtype)
        weights = _item_weights_from(arrays, len(data.targets), outcome.settings.item_to_item)
        return cls(data, like.checked([*factors, free]), outcome, header.get("cut"), weights)


def _item_weights_from(arrays: Arrays, n_items: int, factor: float) -> SparseMatrix | None:
    if (matrix := unpacked("item_weights", arrays)) is None and not factor:
        return None
    if not isinstance(matrix, sparse.csr_array):
        raise ValueError("The item-to-item weights are missing.")
    fits = matrix.shape == (n_items, n_items) and 0 < factor < np.inf
    if not (fits and matrix.has_canonical_format and np.isfinite(matrix.data).all()):
        raise ValueError("The item-to-item weights do not fit the model.")
    if matrix.dtype != SINGLE or np.any(matrix.diagonal()):
        raise ValueError("The item-to-item weights are not of the kind that is fitted.")
    return SparseMatrix(Pattern.of(matrix), matrix.data)


def _arrays_of(pairs: Pairs) -> Arrays:
    marks = pairs.marks
    return {
        "seen_starts": marks.indptr.astype(np.int64),
        "seen_items": marks.indices.astype(np.int32),
        "liked": marks.data > 0,
        **({} if marks.data.all() else {"unknown": marks.data == 0}),
    }


def _unless_ones(weights: FloatArray) -> FloatArray | None:
    return None if np.all(weights == 1) else weights


def _catalogue_from(arrays: Arrays, describer: Describer) -> Catalogue | None:
    if (rows := KeptRows.from_arrays(inside("given", arrays), describer.encoder)) is None:
        return None
    if len(ids := IdMap.from_arrays(arrays, "ids")) != len(rows):
        raise ValueError("The kept features do not fit their ids.")
    return Catalogue(ids, rows)


def _dataset_from(header: dict[str, Any], arrays: Arrays) -> Dataset:
    """Check every index, since kernels do not."""
    fields = dict(header["source"])
    fields["rules"] = rules = Rules(**fields["rules"])
    fields["layout"] = fields["layout"] and Layout(**fields["layout"])
    ids = [IdMap.from_arrays(arrays, f"{name}_ids") for name in _SIDES]
    describers: list[Describer | None] = [None, None]
    described: list[Described | None] = [None, None]
    kept: list[Catalogue | None] = [None, None]
    for side, name in enumerate(f"{each}_features" for each in _SIDES):
        if name in header:
            own = inside(name, arrays)
            describers[side] = describer = Describer.from_file(header[name], own)
            kept[side] = _catalogue_from(own, describer)
            described[side] = rows = Described(unpacked("rows", own), own["present"])
            if (rows.matrix.shape[0], *rows.present.shape) != (len(ids[side]),) * 2:
                raise ValueError("The features do not fit the ids.")
        elif side and rules.same_entities:
            describers[1], described[1], kept[1] = describers[0], described[0], kept[0]
    if "folder" in header:
        source, known = Source(**fields), (ids[0], ids[1])
        left = FolderPairs.from_file(header, arrays, source, known, (described[0], described[1]))
        return Dataset(
            *known, left, source, (describers[0], describers[1]), None, (kept[0], kept[1])
        )
    values = np.where(arrays["liked"], 1.0, np.where(arrays.get("unknown", False), 0.0, -1.0))
    values[values > 0] = weights = arrays.get("weights", np.ones(1))
    ledger = inside("ledger", arrays)
    shapes = {each.shape for each in ledger.values()} - {(np.count_nonzero(values),)}
    if shapes or not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError("The weights or the ledger do not fit the pairs.")
    parts = values, arrays["seen_items"], arrays["seen_starts"]
    marks = sparse.csr_array(parts, shape=(len(ids[0]), len(ids[1])))
    marks.check_format()
    kinds = header.get("unlisted_are_negative", True), rules.same_entities, rules.symmetric
    pairs = Pairs(marks, (described[0], described[1]), *kinds, arrays.get("closer"))
    data = Dataset(ids[0], ids[1], pairs, Source(**fields), (describers[0], describers[1]))
    if "batches" not in header:
        return data
    batches = tuple(map(str, header["batches"]))
    return replace(data, ledger=ledger, catalogues=(kept[0], kept[1]), batches=batches)
