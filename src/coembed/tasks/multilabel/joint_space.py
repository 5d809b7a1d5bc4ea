"""The search and the last fit, where all labels are fitted together under the trace norm."""

from dataclasses import dataclass, field, replace

import numpy as np

from coembed.core.arrays import Arrays, IntArray
from coembed.features.encoder import Encoder
from coembed.features.feature_map import FeatureMap
from coembed.features.kernel_map import KernelMap
from coembed.linalg.features import centred
from coembed.models.base import Model
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.factored import FactoredProblem
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.multilabel.objective import (
    FIRST_RESIDUAL,
    LabelSettings,
    label_model,
    label_objective,
)
from coembed.tasks.multilabel.search_space import FoldFits, LabelSpace, MappedRows
from coembed.training.factored import factored_problem, restored_parameters
from coembed.training.parameters import Arguments
from coembed.training.search import LEAST_RIDGE


@dataclass(eq=False)
class JointSpace(LabelSpace[Parameters]):
    """Its problems are those of `label_objective`."""

    _mapped: dict[tuple[str, float], MappedRows] = field(default_factory=dict)

    def mapped(self, settings: LabelSettings) -> MappedRows:
        """Return the kernel's features. They use no labels, so all folds share them."""
        key = settings.kernel, settings.gamma
        if key not in self._mapped:
            if len(self._mapped) > 2:
                del self._mapped[next(iter(self._mapped))]
            kernel_map = KernelMap.of(self.rows, *key, self.seed)
            rows = kernel_map.apply_to_own(self.rows)
            # A mean left in the features vies with the biases, and triples the solver's steps.
            mean = np.asarray(rows.mean(axis=0)) if settings.biases else None
            self._mapped[key] = MappedRows(kernel_map, mean, centred(rows, mean))
        return self._mapped[key]

    def starts(self) -> list[LabelSettings]:
        """Dense rows try two kernels. Sparse ones, where a kernel seldom pays, two penalties."""
        first = self.fixed
        if "ridge" in self.open_settings:
            first = replace(first, ridge=LEAST_RIDGE)
        if not isinstance(self.rows, np.ndarray):
            if "residual" in self.open_settings:
                return [first, replace(first, residual=FIRST_RESIDUAL)]
        elif "kernel" in self.open_settings:
            return [first, replace(first, kernel="rbf")]
        return [first]

    def _objective(self, settings: LabelSettings, kept: IntArray | None = None) -> Objective:
        rows, marks, weights = self.mapped(settings).rows, self.labels.marks, self.weights
        if kept is not None:
            rows, marks, weights = rows[kept], marks[kept], weights[kept]
        return label_objective(rows, marks, weights, self.targets, settings)

    def last_problem(self, settings: LabelSettings, arguments: Arguments) -> FactoredProblem:
        return factored_problem(self._objective(settings), arguments)

    def fold_problem(self, settings: LabelSettings, fold: int) -> FactoredProblem:
        return FactoredProblem(self._objective(settings, self.outside(fold)))

    def parts(self, point: Parameters) -> tuple[Parameters, None]:
        return point, None

    def _model(self, settings: LabelSettings) -> Model:
        return label_model(self.mapped(settings).rows[:1], self.targets, settings)

    def _carried(self, start: Parameters, settings: LabelSettings) -> Parameters | None:
        """Return `start` as parameters under `settings`, if their blocks have the same shape."""
        like = self._model(settings).zero(start.precision)
        if list(map(len, start.arrays()[:-1])) != list(map(len, like.arrays()[:-1])):
            return None
        # The residual is the last free term, so it may come or go.
        like.free[: start.free.size] = start.free[: like.free.size]
        return Parameters(start.blocks, like.free)

    def fold_start(
        self, start: FoldFits[Parameters], fold: int, settings: LabelSettings
    ) -> Parameters | None:
        alike = start.settings.gamma == settings.gamma
        return self._carried(start.points[fold], settings) if alike else None

    def last_start(
        self, winner: FoldFits[Parameters], settings: LabelSettings
    ) -> Parameters | None:
        return self._carried(winner.points[0], settings)

    def later_start(
        self, previous: FittedLabels, encoder: Encoder, settings: LabelSettings
    ) -> Parameters | None:
        if previous.own_weights is not None:
            return None
        start = previous.parameters
        if previous.record.settings == settings and settings.kernel != "precomputed":
            feature_map = FeatureMap(encoder, self.mapped(settings).kernel_map)
            start = previous.moved_to(feature_map, self.labels.classes)
        return self._carried(start, settings)

    def restored(self, arrays: Arrays, settings: LabelSettings) -> Parameters:
        return restored_parameters(arrays, self._model(settings))
