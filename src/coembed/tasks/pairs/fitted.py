"""All that a fitted recommender or link predictor knows, and its form in the model file."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray
from coembed.core.codec import to_plain
from coembed.core.errors import InputError
from coembed.data.ages import half_life_in_words
from coembed.features.feature_table import FeatureTable
from coembed.linalg.features import features_of
from coembed.models.embedding import Embedding
from coembed.models.parameters import Parameters
from coembed.ranking.scorer import Scorer
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.dataset import Dataset, respelled
from coembed.tasks.pairs.dataset_file import SIDES, dataset_from_file, dataset_to_file
from coembed.tasks.pairs.fold_in import FoldIn
from coembed.tasks.pairs.objective import PairObjective, PairSettings
from coembed.tasks.pairs.scores import PairScores, fallback_scores
from coembed.tasks.pairs.settings import FEATURE_WEIGHTS, FIXED
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import Mix, Past, ScoreTerm
from coembed.tasks.pairs.terms.trend import Trend
from coembed.training.record import FitRecord


def fields_of(value: Any, **changes: Any) -> dict[str, Any]:
    """Return the arguments that build a dataclass again, as an instance of a subclass."""
    return {each.name: getattr(value, each.name) for each in fields(value) if each.init} | changes


@dataclass(frozen=True, eq=False)
class FittedPairs:
    """Embeddings are derived from the certified parameters, so the two cannot disagree."""

    data: Dataset
    parameters: Parameters
    record: FitRecord[PairSettings]
    cut: float | None  # As `PairObjective.vectors` takes it.
    terms: dict[str, ScoreTerm] = field(default_factory=dict)  # Those that have a weight.
    _maps: dict[int, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @property
    def backend(self) -> str:
        return self.data.source.backend

    @property
    def rank(self) -> int:
        return self.parameters.rank

    @property
    def path_columns(self) -> tuple[str, ...]:
        sides = zip(FEATURE_WEIGHTS, self.data.feature_maps, strict=True)
        trials = [trial.settings for trial in self.record.trials]
        names = () if self.data.source.of_links else TERMS
        terms = [
            n for n in names if not TERMS[n].of_events or any(t.term_weights.get(n) for t in trials)
        ]
        terms += ["half_life"] * any(each.searched_half_life for each in trials)
        tried = [each.term_settings for each in trials]
        own = dict.fromkeys(f"{n}.{key}" for each in tried for n in each for key in each[n])
        return (*FIXED, *(name for name, feature_map in sides if feature_map), *terms, *own)

    def sizes(self) -> dict[str, Any]:
        source, pairs = self.data.source, self.data.pairs
        copies = 1 + pairs.symmetric
        n_pairs, n_liked = pairs.seen.size // copies, pairs.links.size // copies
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
            **(source.counts or {}),
            "columns": {} if source.layout is None else source.layout.chosen,
            "unused_columns": [] if source.layout is None else source.layout.unused,
        }

    @cached_property
    def assembly(self) -> PairObjective:
        return PairObjective(self.data.pairs, self.record.settings)

    @cached_property
    def embedding(self) -> Embedding:
        return self.assembly.embedding(self.parameters)

    def points(self, side: int) -> FloatArray:
        """Return the embeddings of the queries (0) or the targets (1), without biases."""
        own = self.embedding
        return np.asarray((own.queries[:, : own.rank], own.targets)[side])

    @cached_property
    def fold_in(self) -> FoldIn:
        vectors, record = self.view.plain_targets, self.record
        return FoldIn.of(self.assembly, self.parameters, vectors, record.lam, record.stage)

    @cached_property
    def view(self) -> PairScores:
        return self._view(self.data.queries, self.data.targets, self.embedding)

    @cached_property
    def mix(self) -> Mix:
        return Mix(self.terms, self.record.settings.term_weights)

    def _view(self, queries: IdMap, targets: IdMap, embedding: Embedding) -> PairScores:
        data, shape = self.data, (len(queries), len(targets))
        seen, links = data.pairs.seen.padded(shape), data.pairs.links.padded(shape)
        log = data.log and replace(data.log, n_users=shape[0], n_items=shape[1])
        sparse_scores = None
        if self.terms:  # Otherwise the likes may be in a folder that is too large to read here.
            sparse_scores = self.mix.scores(Past(data.pairs.likes.padded(shape), log))
        scores_differ = (
            embedding.rank > 0 or self.record.settings.biases or sparse_scores is not None
        )
        embedded = []
        counts = links.counts, links.column_counts
        for count, described in zip(counts, data.pairs.described, strict=True):
            usable = (count > 0) | data.source.of_links
            if described is not None:
                n_new = count.size - described.present.size
                usable |= np.append(described.present, np.ones(n_new, np.bool_))
            embedded.append(usable & scores_differ)
        asking, plain = self.assembly.vectors(embedding, self.cut)
        fallback = fallback_scores(links, data)
        if isinstance(trend := self.terms.get("trend"), Trend):
            fallback = np.pad(trend.forecast, (0, shape[1] - trend.forecast.size)) * fallback.sum()
        scorer = Scorer(asking, self.mix.scaled(plain), fallback, sparse_scores)
        # Whitening suits scores. Similarity and the fold-in compare new items with known ones.
        points = self.assembly.unwhitened(self.parameters, embedding.targets)
        trended = self.mix.factors is not None
        unscaled = points if self.record.settings.whitening else plain if trended else None
        parts = scorer, (embedded[0], embedded[1]), points, unscaled, trended
        return PairScores(data, data.source.roles, queries, targets, seen, links, *parts)

    def feature_tables(
        self, queries: Any = None, targets: Any = None
    ) -> tuple[FeatureTable | None, FeatureTable | None]:
        """Read features that come after training, with ids spelled as they were then."""
        first, second = self._feature_table(queries, 0), self._feature_table(targets, 1)
        tables = first, first if queries is targets else second
        return respelled(tables, (self.data.queries, self.data.targets))

    def _feature_table(self, features: Any, side: int) -> FeatureTable | None:
        if features is None:
            return None
        if self.data.feature_maps[side] is None:
            name = f"{self.data.source.roles[side]}_features"
            raise InputError(
                f"This model was fitted without {name}, so it cannot use any. Fit it with them."
            )
        given = self.data.source.feature_table(features, side)
        n_known = len((self.data.queries, self.data.targets)[side])
        if given.table is None and len(given.ids) < n_known:
            raise InputError(
                f"{given.what}: a matrix's row k describes the id k, so new rows must follow those "
                f"of the {n_known:,} known ids. Add those, or give a table with ids."
            )
        return given

    def projection(self, side: int) -> FloatArray:
        """Return the matrix from a new query's (0) or target's (1) features to its embedding."""
        if side not in self._maps:
            self._maps[side] = self.assembly.projection(self.parameters, side)
        return self._maps[side]

    def view_with(self, given: tuple[FeatureTable | None, FeatureTable | None]) -> PairScores:
        """Return a view that also has the described objects which are new."""
        if not any(given):
            return self.view
        ids, old = [self.data.queries, self.data.targets], self.embedding
        points = [old.queries, old.targets]
        one_set, feature_maps = self.data.pairs.one_set, self.data.feature_maps
        if one_set and feature_maps[0] is feature_maps[1]:
            given = (given[0] or given[1],) * 2
        elif one_set and not (given[0] and given[1] and given[0].ids.equals(given[1].ids)):
            raise InputError(
                "New objects need source_features and target_features, with the same ids."
            )
        for side, each in enumerate(given):
            if each is None or (feature_map := feature_maps[side]) is None:
                continue
            new = np.flatnonzero(ids[side].find(each.ids) < 0)
            added = features_of(feature_map.rows(each)[new]).product(self.projection(side))
            ids[side], points[side] = ids[side].extended(each.ids), np.vstack([points[side], added])
        biases = old.biases
        if biases.size:
            biases = np.pad(biases, (0, len(points[1]) - biases.size), "mean")
        return self._view(
            ids[0], ids[1], replace(old, queries=points[0], targets=points[1], biases=biases)
        )

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        (block,), free = self.parameters.blocks, self.parameters.free
        header, arrays = dataset_to_file(self.data)
        sides = zip(SIDES, block.arrays(), strict=False)
        arrays |= {f"{name}_factors": side for name, side in sides}
        arrays |= {"free": free} if free.size else {}
        for term in self.terms.values():
            arrays |= term.to_arrays()
        return header | {"outcome": to_plain(self.record), "cut": self.cut}, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        data = dataset_from_file(header, arrays)
        record = FitRecord.from_file(header["outcome"], PairSettings)
        factors = [arrays[name] for side in SIDES if (name := f"{side}_factors") in arrays]
        free = arrays.get("free", np.zeros(0, factors[0].dtype))
        model = PairObjective(data.pairs, record.settings).model
        if model.indicators is None or data.pairs.described != (None, None):
            factors = list(map(np.asarray, factors))  # Only plain embeddings can stay in shards.
        like = model.zero(free.dtype)
        weights = record.settings.term_weights
        if not all(name in TERMS and weight >= 0 for name, weight in weights.items()):
            raise ValueError("A score term is unknown, or its weight is negative.")
        if data.log is None and any(TERMS[name].of_events for name in weights):
            raise ValueError("A score term lacks its events.")
        own, terms = record.settings.term_settings, {}
        if names := [name for name in weights if weights[name]]:  # Else no folder need be read.
            past = Past(data.pairs.likes, data.log)
            terms = {n: TERMS[n].from_arrays(arrays, own.get(n, {}), past) for n in names}
        return cls(data, like.checked([*factors, free]), record, header.get("cut"), terms)
