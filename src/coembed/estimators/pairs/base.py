"""What the recommender and the link predictor have in common."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from coembed.core.arrays import FloatArray
from coembed.core.certificate import ProgressCallback
from coembed.data.columns import Column
from coembed.data.header import Expectation
from coembed.estimators.arguments import check_arguments, parse_metric
from coembed.estimators.base import Estimator, read_only
from coembed.estimators.pairs.answers import Answers
from coembed.estimators.pairs.appending import Batch, updated
from coembed.estimators.pairs.dataset import Dataset
from coembed.estimators.pairs.fitted import Fitted
from coembed.estimators.pairs.training import retrain, train
from coembed.selection.pair_space import FEATURE_WEIGHTS, FIXED


class PairEstimator(Estimator[Fitted]):
    """A model of pairs of named objects."""

    _column_roles: ClassVar[Sequence[str]]
    _state_type = Fitted
    metric: str
    unknown: str
    warm_start: bool

    def _asked_columns(self) -> tuple[dict[str, Column], Expectation]:
        """Check the arguments, and return the columns that they choose."""
        arguments = self.get_params(deep=False)
        check_arguments(arguments)
        parse_metric(self.metric)
        asked = {
            r: c for r in self._column_roles if (c := arguments[r]) is not None and c is not False
        }
        names = tuple(c for c in asked.values() if isinstance(c, str) and not c.isdecimal())
        return asked, Expectation(names)

    def _train(self, data: Dataset, progress: ProgressCallback | None) -> Self:
        state = vars(self).get("_state")
        previous = state if self.warm_start and isinstance(state, Fitted) else None
        with self._threads():
            self._state = train(
                data, self.get_params(deep=False), previous, self._reporter(progress)
            )
        return self

    def update(
        self,
        new_rows: Any = None,
        y: Any = None,
        *,
        replace: bool = False,
        progress: ProgressCallback | None = None,
        **features: Any,
    ) -> Self:
        """Add pairs, and refit from the present model at its settings, without a search.

        The pairs may have new ids. Features go by the names that `fit` has for them, and describe
        new objects or known ones anew. A batch that the model already has is refused. With
        `replace`, `new_rows` is all the data. If the update fails, the model stays as it was.
        """
        fitted, arguments = self._fitted, self.get_params(deep=False)
        check_arguments({**arguments, "replace": replace})
        names = [f"{role}_features" for role in fitted.data.source.roles]
        if odd := set(features) - set(names):
            raise TypeError(f"update() got an unexpected keyword argument {odd.pop()!r}")
        with self._threads():
            first, second = (fitted.descriptions(features.get(n), k) for k, n in enumerate(names))
            if features.get(names[0]) is features.get(names[1]):
                second = first
            data = updated(fitted.data, Batch(new_rows, y, (first, second)), replace, arguments)
            self._state = retrain(data, arguments, fitted, self._reporter(progress))
        return self

    def _answers(self, query_features: Any = None, target_features: Any = None) -> Answers:
        check_arguments({"unknown": self.unknown})
        fitted = self._fitted
        given = fitted.descriptions(query_features, 0), fitted.descriptions(target_features, 1)
        described = [None if each is None else each.ids for each in given]
        return Answers(fitted.view_with(given), self.unknown, (described[0], described[1]))

    def _score(self, test: Any, labels: Any) -> float:
        name, k = parse_metric(self.metric)
        with self._threads():
            return float(self._answers().evaluate(test, labels, k, True, (name,))[name])

    @property
    def _searched(self) -> tuple[str, ...]:
        sides = zip(FEATURE_WEIGHTS, self._fitted.data.describers, strict=True)
        return (*FIXED, *(name for name, describer in sides if describer))

    def _points(self, side: int) -> FloatArray:
        with self._threads():
            embedding = self._fitted.embedding
        return read_only((embedding.queries[:, : embedding.rank], embedding.targets)[side])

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
    def feature_weight_(self) -> tuple[float, float]:
        """Each side's `feature_weight` in the final fit; 0 for a side without features."""
        return self._fitted.outcome.settings.feature_weights

    @property
    def feature_types_(self) -> dict[str, str]:
        """The kind that each column of the feature tables was taken for."""
        describers = (
            each
            for each in self._fitted.data.describers
            if each and each.kernel_map.kind != "precomputed"
        )
        return {code.name: code.kind for each in describers for code in each.encoder.columns or ()}

    @property
    def columns_(self) -> dict[str, str]:
        """The name of the column that played each role; empty for a matrix."""
        return dict(self._fitted.sizes()["columns"])

    @property
    def n_duplicates_(self) -> int:
        """How many rows repeated an earlier pair and were merged with it."""
        return self._fitted.data.source.n_merged
