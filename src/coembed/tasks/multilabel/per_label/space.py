"""The search and the last fit, where labels are fitted apart."""

from dataclasses import dataclass, field

from coembed.core.arrays import IntArray, SparseRows
from coembed.features.kernel_map import KernelMap
from coembed.models.parameters import Parameters
from coembed.tasks.multilabel.objective import LabelSettings
from coembed.tasks.multilabel.per_label.problem import Design, LabelWeights, PerLabelProblem
from coembed.tasks.multilabel.search_space import FoldFits, LabelSpace, MappedRows
from coembed.training.parameters import Arguments


@dataclass(eq=False)
class PerLabelSpace(LabelSpace[LabelWeights]):
    """Each fold has its own design, which no held-out label has a say in."""

    _designs: dict[int, Design] = field(default_factory=dict)
    most_held_out = 5000

    def mapped(self, settings: LabelSettings) -> MappedRows:
        return MappedRows(KernelMap("linear"), None, self.rows)

    def starts(self) -> list[LabelSettings]:
        return [self.fixed]

    @property
    def axes(self) -> list[str]:
        return [name for name in super().axes if name == "residual"]

    def _design(self, kept: IntArray | None = None) -> Design:
        rows, marks, weights = self.rows, self.labels.marks, self.weights
        if kept is not None:
            rows, marks, weights = rows[kept], marks[kept], weights[kept]
        return Design.of(rows, marks, weights, self.fixed.negatives, self.max_rank, self.seed)

    def last_problem(self, settings: LabelSettings, arguments: Arguments) -> PerLabelProblem:
        self._designs.clear()
        return PerLabelProblem(self._design(), settings.residual)

    def fold_problem(self, settings: LabelSettings, fold: int) -> PerLabelProblem:
        if fold not in self._designs:
            self._designs[fold] = self._design(self.outside(fold))
        return PerLabelProblem(self._designs[fold], settings.residual)

    def fold_start(
        self, start: FoldFits[LabelWeights], fold: int, settings: LabelSettings
    ) -> LabelWeights:
        return start.points[fold]

    def parts(self, point: LabelWeights) -> tuple[Parameters, SparseRows]:
        return point.shared, point.own
