"""The public recommender."""

import logging
import os
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from coembed import __version__
from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, Progress, ProgressCallback, Verification
from coembed.core.errors import InputError
from coembed.core.parallel import use_threads
from coembed.data.interactions import Interactions
from coembed.data.table import to_frame
from coembed.estimators.answers import Answers
from coembed.estimators.arguments import check_arguments, parse_metric
from coembed.estimators.fitted import Fitted
from coembed.estimators.training import read_training_data, train
from coembed.estimators.verification import verify
from coembed.evaluation.ranking import METRICS
from coembed.storage.model_file import Arrays, write_model

Auto = Literal["auto"]

_log = logging.getLogger("coembed")


class Recommender(BaseEstimator):  # type: ignore[misc]
    """Recommends items to users from a record of who liked what.

    Over the (users, items) matrix M it minimises the convex function

        loss(scores) + lam * trace_norm(M) + ridge / 2 * |M|^2,    scores = diag(a) M diag(b),

    where a and b come from `frequency_exponent`. The solver finds the rank of M, and
    `certificate_` bounds how far the result is from the global optimum.

    Parameters
    ----------
    loss
        ``"squared"``: half of ``c (score - 1)^2`` on liked pairs and of ``score^2`` on all
        others. ``"softmax"``: the cross-entropy of each user's liked items; much slower.
    lam
        Weight of the trace norm. ``"auto"`` chooses it on held-out pairs, together with every
        other ``"auto"`` setting, and then refits on everything. With a number nothing is searched.
    ridge
        Weight of the squared norm.
    confidence
        How much a liked pair outweighs another pair in the squared loss:
        ``c = confidence * weight ** weight_exponent``. 4 if not searched.
    frequency_exponent
        A user's or item's penalty grows as ``(likes + 1) ** frequency_exponent``.
        0 if not searched.
    weight_exponent
        From 0, which ignores weights, to 1, which takes them as they are. 1 if not searched.
    user, item
        Columns, by name or by position from 0. Usual names are recognised.
    weight
        A column of weights; one named "weight" is taken unless this is False. Weight 0 means seen
        but not liked.
    value, positive_threshold
        A column of ratings, and the least rating that counts as liked. Lower ones count as seen.
    duplicates
        How a repeated pair's weights and ratings merge: ``"max"``, ``"mean"``, ``"sum"``,
        ``"last"``, or ``"error"``. Ratings are never summed.
    unknown
        What an id without an embedding gets: ``"fallback"`` with a warning, or ``"error"``.
    validation
        What ``"auto"`` judges by: ``"random"`` pairs of the training data, or a table.
    metric
        What ``"auto"`` maximises and `score` returns: ndcg, precision, recall or map with
        a cut-off, or auc. A deep cut-off is less noisy, and so chooses better even for short lists.
    max_rank
        The largest rank. ``"auto"`` falls as the data grows.
    tol
        The relative gap at which a fit is optimal.
    max_time
        Seconds for search and fit together. The step in hand and the certificate still finish.
    bound
        ``"exact"``, ``"probabilistic"``, or ``"auto"`` for exact wherever that is cheap.
    n_jobs
        Threads; None for all. The result does not depend on it.
    random_state
        Seed of the validation split and the solver's probes.
    warm_start
        With a numeric `lam`, start from the previous fit's embeddings.
    verbose
        Log progress to the logger "coembed", which shows on standard error unless configured.
    """

    def __init__(
        self,
        *,
        loss: str = "squared",
        lam: float | Auto = "auto",
        ridge: float = 0.0,
        confidence: float | Auto = "auto",
        frequency_exponent: float | Auto = "auto",
        weight_exponent: float | Auto = "auto",
        user: str | int | None = None,
        item: str | int | None = None,
        weight: str | int | Literal[False] | None = None,
        value: str | int | None = None,
        positive_threshold: float | None = None,
        duplicates: str = "max",
        unknown: str = "fallback",
        validation: Any = "random",
        metric: str = "ndcg@50",
        max_rank: int | Auto | None = "auto",
        tol: float = 1e-3,
        max_time: float | None = None,
        bound: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = 0,
        warm_start: bool = False,
        verbose: bool | int = False,
    ) -> None:
        self.loss = loss
        self.lam = lam
        self.ridge = ridge
        self.confidence = confidence
        self.frequency_exponent = frequency_exponent
        self.weight_exponent = weight_exponent
        self.user = user
        self.item = item
        self.weight = weight
        self.value = value
        self.positive_threshold = positive_threshold
        self.duplicates = duplicates
        self.unknown = unknown
        self.validation = validation
        self.metric = metric
        self.max_rank = max_rank
        self.tol = tol
        self.max_time = max_time
        self.bound = bound
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose

    def fit(
        self, interactions: Any, y: None = None, *, progress: ProgressCallback | None = None
    ) -> Self:
        """Learn from a file, a frame, (user, item) tuples, or a users-by-items sparse matrix.

        `progress` is called with a `Progress` after each step. If the fit fails or is
        interrupted, an earlier fit stays in place.
        """
        if y is not None:
            raise InputError("y is not used. Put weights or ratings in a column of the table.")
        pairs = interactions if isinstance(interactions, Interactions) else self._read(interactions)
        previous = vars(self).get("_state") if self.warm_start else None

        def report(step: Progress) -> None:
            if self.verbose:  # The default level and handler of `logging` show only warnings.
                _log.warning("%s", step)
            if progress is not None:
                progress(step)

        with self._threads():
            self._state = train(pairs, self.get_params(deep=False), previous, report)
        return self

    def _read(self, interactions: Any) -> Interactions:
        """Do the first part of `fit`, for a caller that reports on the data before the rest."""
        return read_training_data(interactions, self.get_params(deep=False))

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        block: Any = None,
    ) -> Any:
        """Return each user's best `k` items, as a table of user, item, rank and score.

        `users` is one id, a list or a table, and by default everyone; their order is kept.
        `allow` and `block` are lists of items, or (user, item) pairs that apply to each user
        alone. A user with fewer than `k` items left gets fewer rows.
        """
        check_arguments({"k": k, "exclude_seen": exclude_seen})
        with self._threads():
            return self._table(self._answers.recommend(users, int(k), exclude_seen, allow, block))

    def score_pairs(self, pairs: Any) -> FloatArray:
        """Return the score of each (user, item) row, in row order."""
        with self._threads():
            return self._answers.score_pairs(pairs)

    def similar_items(self, items: Any = None, k: int = 10) -> Any:
        """Return each item's nearest `k` by cosine: a table of item, similar_item, rank, score."""
        check_arguments({"k": k})
        with self._threads():
            return self._table(self._answers.similar_items(items, int(k)))

    def evaluate(self, test: Any, k: int = 10, *, exclude_seen: bool = True) -> dict[str, Any]:
        """Measure how the liked pairs of `test` are ranked among all unseen items.

        The result holds precision, recall, ndcg, map and coverage at `k`, and auc; the same for
        popularity under "baseline"; and counts of the pairs that the model could not place.
        """
        check_arguments({"k": k, "exclude_seen": exclude_seen})
        with self._threads():
            return self._answers.evaluate(test, int(k), exclude_seen, METRICS)

    def score(self, test: Any, y: None = None) -> float:
        """Return `metric` on the held-out pairs `test`. Higher is better."""
        name, k = parse_metric(self.metric)
        with self._threads():
            return float(self._answers.evaluate(test, k, True, (name,))[name])

    def verify(self, data: Any) -> Verification:
        """Recompute the certificate from the training data. The result is true if it holds."""
        with self._threads():
            return verify(self._fitted, data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all. A `validation` table is not part of it."""
        header, arrays = self._fitted.to_file()
        about = {"estimator": "Recommender", "written_by": __version__}
        write_model(Path(path).expanduser(), about | {"arguments": self._plain()} | header, arrays)

    def _plain(self) -> dict[str, Any]:
        """Return the arguments that JSON can hold and that make sense on another machine."""
        arguments = self.get_params(deep=False)
        check_arguments(arguments)
        for name in ("n_jobs", "verbose", "validation"):
            del arguments[name]
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in arguments.items()}
        return plain | ({"max_time": None} if self.max_time == np.inf else {})

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        model = cls(**header["arguments"])
        model._state = Fitted.from_file(header, arrays)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Recommender is not fitted. Call fit, or coembed.load.")
        return self._state

    @property
    def _answers(self) -> Answers:
        check_arguments({"unknown": self.unknown})
        return Answers(self._fitted, self.unknown)

    def _threads(self) -> AbstractContextManager[None]:
        check_arguments({"n_jobs": self.n_jobs})
        return use_threads(self.n_jobs)

    def _answer_with_polars(self) -> None:
        self._state = replace(self._fitted, source=replace(self._fitted.source, backend="polars"))

    def _table(self, frame: pl.DataFrame) -> Any:
        return to_frame(frame, self._fitted.source.backend)

    @property
    def certificate_(self) -> Certificate:
        """The objective, a lower bound on the optimum, their gap, and why the fit ended."""
        return self._fitted.outcome.certificate

    @property
    def rank_(self) -> int:
        """The width of the embeddings."""
        return self._fitted.factors.rank

    @property
    def lam_(self) -> float:
        """The `lam` of the final fit."""
        return self._fitted.outcome.lam

    @property
    def confidence_(self) -> float:
        """The `confidence` of the final fit."""
        return self._fitted.outcome.settings.confidence

    @property
    def frequency_exponent_(self) -> float:
        """The `frequency_exponent` of the final fit."""
        return self._fitted.outcome.settings.frequency_exponent

    @property
    def weight_exponent_(self) -> float:
        """The `weight_exponent` of the final fit."""
        return self._fitted.outcome.settings.weight_exponent

    @property
    def path_(self) -> Any:
        """A table of the trials that ``"auto"`` ran, in order, with their validation scores."""
        return self._table(self._fitted.outcome.path())

    @property
    def user_ids_(self) -> Any:
        """An array of the user of each row of `user_embeddings_`."""
        return self._fitted.users.ids.to_numpy()

    @property
    def item_ids_(self) -> Any:
        """An array of the item of each row of `item_embeddings_`."""
        return self._fitted.items.ids.to_numpy()

    @property
    def user_embeddings_(self) -> FloatArray:
        """(users, rank), read-only. Its inner product with an item's embedding is the score."""
        return _read_only(self._fitted.scorer.queries)

    @property
    def item_embeddings_(self) -> FloatArray:
        """(items, rank), read-only."""
        return _read_only(self._fitted.scorer.targets)

    @property
    def columns_(self) -> dict[str, str]:
        """The name of the column that played each role; empty for a sparse matrix."""
        layout = self._fitted.source.layout
        return {} if layout is None else layout.chosen

    @property
    def n_duplicates_(self) -> int:
        """How many rows repeated an earlier pair and were merged with it."""
        return self._fitted.source.n_merged


def _read_only(array: FloatArray) -> FloatArray:
    view = array.view()
    view.flags.writeable = False
    return view
