"""The public link predictor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from coembed.core.arrays import BoolArray, FloatArray
from coembed.core.certificate import ProgressCallback, Verification
from coembed.core.errors import InputError
from coembed.data.interactions import Rules
from coembed.data.links import read_links
from coembed.estimators.arguments import check_arguments
from coembed.estimators.pairs.base import PairEstimator
from coembed.estimators.pairs.dataset import Dataset, Source, assemble
from coembed.estimators.pairs.verification import verify
from coembed.evaluation.ranking import METRICS

Auto = Literal["auto"]


class LinkPredictor(PairEstimator):
    """Predicts links between two sets, or within one.

    It ranks a source's targets, lists all that are linked, and says whether one pair is. Over the
    matrix M that maps features and indicators to scores, it minimises

        sum over sources of loss(scores) + lam * trace_norm(M) + ridge / 2 * |M|^2 + |biases|^2 / 2.

    Arguments that are not listed here are as for `Recommender`.

    Parameters
    ----------
    loss
        Any of `docs/objectives.md`. ``"auto"`` is logistic, or for the distance geometry softmax
        unless unlisted pairs are unknown.
    geometry
        ``"auto"`` is distance for links without direction or with `closer`, otherwise alignment.
    source, target, weight
        Columns, by name or by position from 0. Usual names are recognised.
    label
        A column of yes, no, and nothing for unknown; one named "label" is taken unless this is
        False.
    unlisted
        Whether pairs that are not listed are ``"negative"`` or ``"unknown"``. ``"auto"`` is
        unknown if any pair is marked no.
    same_entities
        Sources and targets are one set, and no self-link is proposed. Only the squared loss
        trains on them, as negatives.
    symmetric
        Links have no direction. This implies `same_entities`.
    standardize
        False takes features exactly as given, and fits no biases.
    validation
        ``"random"`` links, whole ``"sources"`` or ``"targets"``, or a table.
    """

    _kind = "LinkPredictor"
    _column_roles = ("source", "target", "label", "weight")

    def __init__(
        self,
        *,
        loss: str = "auto",
        lam: float | Auto = "auto",
        ridge: float = 0.0,
        geometry: str = "auto",
        threshold: str = "null",
        surrogate: str | None = None,
        owa_weights: str | Sequence[float] | None = None,
        confidence: float | Auto = "auto",
        frequency_exponent: float | Auto = "auto",
        weight_exponent: float | Auto = "auto",
        feature_weight: float | Auto | Sequence[float | Auto] = "auto",
        kernel: str | Sequence[str] = "auto",
        gamma: float = 1.0,
        standardize: bool = True,
        feature_types: Mapping[str, str] | None = None,
        label_separator: str | None = None,
        source: str | int | None = None,
        target: str | int | None = None,
        label: str | int | Literal[False] | None = None,
        weight: str | int | Literal[False] | None = None,
        unlisted: str = "auto",
        same_entities: bool = False,
        symmetric: bool = False,
        duplicates: str = "max",
        unknown: str = "fallback",
        validation: Any = "random",
        metric: str = "auc",
        solver: str = "auto",
        init: str = "random",
        max_rank: int | Auto | None = "auto",
        tol: float = 1e-3,
        max_time: float | None = None,
        bound: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = 0,
        warm_start: bool = False,
        verbose: bool | int = False,
        client: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.loss = loss
        self.lam = lam
        self.ridge = ridge
        self.geometry = geometry
        self.threshold = threshold
        self.surrogate = surrogate
        self.owa_weights = owa_weights
        self.confidence = confidence
        self.frequency_exponent = frequency_exponent
        self.weight_exponent = weight_exponent
        self.feature_weight = feature_weight
        self.kernel = kernel
        self.gamma = gamma
        self.standardize = standardize
        self.feature_types = feature_types
        self.label_separator = label_separator
        self.source = source
        self.target = target
        self.label = label
        self.weight = weight
        self.unlisted = unlisted
        self.same_entities = same_entities
        self.symmetric = symmetric
        self.duplicates = duplicates
        self.unknown = unknown
        self.validation = validation
        self.metric = metric
        self.solver = solver
        self.init = init
        self.max_rank = max_rank
        self.tol = tol
        self.max_time = max_time
        self.bound = bound
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.client = client
        self.checkpoint = checkpoint

    def fit(
        self,
        links: Any,
        y: Any = None,
        *,
        source_features: Any = None,
        target_features: Any = None,
        closer: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from pairs: a file, a frame, tuples, or a sparse or labelled matrix.

        `y` may give each row's yes or no. Features are a table with ids, or a matrix whose row k
        describes the id k; one set needs them only once. `closer` lists (a, b, c): a must be
        embedded closer to b than to c.
        """
        if not isinstance(links, Dataset):
            links = self._read(links, y, source_features, target_features, closer)
        return self._train(links, progress)

    def _read(
        self, links: Any, y: Any, source_features: Any, target_features: Any, closer: Any
    ) -> Dataset:
        """Do the first part of `fit`, for a caller that reports on the data before the rest."""
        asked, expected = self._asked_columns()
        if y is not None and "label" in asked:
            raise InputError("The labels are given twice. Give y or label=, not both.")
        kinds = bool(self.same_entities or self.symmetric), bool(self.symmetric)
        rules = Rules(
            self.weight is not False, None, self.duplicates, self.label is not False, *kinds
        )
        read = read_links(links, "links", rules, asked, expected, y)
        if asked and read.layout is None:
            raise InputError(f"A matrix has no columns to choose. Leave out {', '.join(asked)}.")
        if not read.weights.any():
            raise InputError(
                f"{read.source}: no pair is a link, so there is nothing to learn. If its "
                "column named 'label' means something else, give --no-label (label=False)."
            )
        source = Source(rules, read.layout, read.backend, read.n_merged, of_links=True)
        features = source_features, target_features
        with self._threads():
            return assemble(read, source, features, closer, self.get_params(deep=False))

    def rank(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        side: str = "target",
        exclude_seen: bool = True,
        allow: Any = None,
        block: Any = None,
        source_features: Any = None,
        target_features: Any = None,
    ) -> Any:
        """Return each source's best `k` targets, as a table of source, target, rank and score.

        With ``side="source"``, `queries` are targets and their sources are ranked. `allow` and
        `block` are as for `Recommender.recommend`. Here and below, features describe new objects.
        """
        check_arguments({"k": k, "side": side, "exclude_seen": exclude_seen})
        with self._threads():
            answers = self._answers(source_features, target_features).ranking(side)
            table = answers.top_k(queries, int(k), exclude_seen, allow, block)
        return self._table(table.select("source", "target", "rank", "score"))

    def predict(
        self,
        queries: Any = None,
        *,
        side: str = "target",
        exclude_seen: bool = False,
        source_features: Any = None,
        target_features: Any = None,
    ) -> Any:
        """Return every target above each source's threshold, in a table like that of `rank`."""
        check_arguments({"side": side, "exclude_seen": exclude_seen})
        with self._threads():
            answers = self._answers(source_features, target_features).ranking(side)
            table = answers.above_zero(queries, exclude_seen)
        return self._table(table.select("source", "target", "rank", "score"))

    def score_pairs(
        self, links: Any, *, source_features: Any = None, target_features: Any = None
    ) -> FloatArray:
        """Return each (source, target) row's score less its threshold, in row order."""
        with self._threads():
            table = self._answers(source_features, target_features).score_pairs(links)
        return table["score"].to_numpy(writable=True)

    def query(
        self, links: Any, *, source_features: Any = None, target_features: Any = None
    ) -> BoolArray:
        """Say of each (source, target) row whether it is a link, in row order."""
        features = {"source_features": source_features, "target_features": target_features}
        return self.score_pairs(links, **features) > 0

    def similar_targets(self, targets: Any = None, k: int = 10) -> Any:
        """Return each target's nearest `k`: a table of target, similar_target, rank and score."""
        check_arguments({"k": k})
        with self._threads():
            return self._table(self._answers().similar(targets, int(k), self.geometry_))

    def evaluate(
        self,
        test: Any,
        y: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        source_features: Any = None,
        target_features: Any = None,
    ) -> dict[str, Any]:
        """Measure the ranking of `test` as a recommender does, and the answers yes and no."""
        check_arguments({"k": k, "exclude_seen": exclude_seen})
        with self._threads():
            answers = self._answers(source_features, target_features)
            return answers.evaluate(test, y, int(k), exclude_seen, METRICS, decisions=True)

    def score(self, test: Any, y: Any = None) -> float:
        """Return `metric` on the held-out links `test`. Higher is better."""
        return self._score(test, y)

    def verify(self, data: Any, y: Any = None) -> Verification:
        """Recompute the certificate from the training links. The result is true if it holds."""
        with self._threads():
            return verify(self._fitted, data, y)

    @property
    def geometry_(self) -> str:
        """The `geometry` of the fit."""
        return self._fitted.outcome.settings.geometry

    @property
    def source_ids_(self) -> Any:
        """An array of the source of each row of `source_embeddings_`."""
        return self._fitted.data.queries.ids.to_numpy()

    @property
    def target_ids_(self) -> Any:
        """An array of the target of each row of `target_embeddings_`."""
        return self._fitted.data.targets.ids.to_numpy()

    @property
    def source_embeddings_(self) -> FloatArray:
        """(sources, rank), read-only. Biases and thresholds are not part of it."""
        return self._points(0)

    @property
    def target_embeddings_(self) -> FloatArray:
        """(targets, rank), read-only."""
        return self._points(1)
