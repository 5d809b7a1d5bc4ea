"""Latent trace norms on observed cells, as blocks of the grow-and-refine solver."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, ProgressCallback, Status
from coembed.linalg.unfolding import Modes, Shape
from coembed.losses.cells import CellLoss, Cells
from coembed.losses.elements.base import ElementLoss
from coembed.models.measurements import Probes
from coembed.models.parameters import Parameters
from coembed.models.splits import Split, SplitModel, SplitTensor
from coembed.models.tensors import Estimate
from coembed.objective.distributed_cells import cell_loss
from coembed.objective.objective import Objective
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution, Stage


def split_cells(cells: Probes, model: SplitModel) -> tuple[Cells, ...]:
    """Return where `cells` lie in each of the model's splits."""
    blocks = []
    for split, ranges in zip(model.splits, model.ranges(), strict=True):
        rows, columns = split.numbers(cells)
        places = np.searchsorted(split.rows, rows), np.searchsorted(split.columns, columns)
        blocks.append(Cells.of(ranges, *places))
    return tuple(blocks)


@dataclass(frozen=True, eq=False)
class SplitProblem:
    """The tensor is never formed: time and memory follow the number of observations."""

    shape: Shape
    splits: tuple[Split, ...]
    factored: FactoredProblem

    @classmethod
    def of(
        cls,
        cells: Probes,
        values: FloatArray,
        loss: ElementLoss,
        weights: dict[Modes, float],
        paired: bool = False,
    ) -> Self:
        model = SplitModel(tuple(Split.of(cells, *each, paired) for each in weights.items()))
        summed = cell_loss(CellLoss(split_cells(cells, model), values, element=loss))
        return cls(cells.shape, model.splits, FactoredProblem(Objective(model, summed)))

    def _parameters(self, start: Estimate | None) -> Parameters | None:
        if not isinstance(start, SplitTensor) or start.shape != self.shape:
            return None
        old, new = ([(s.modes, s.across) for s in each.splits] for each in (start, self))
        return start.moved_to(self.splits) if old == new else None

    def lam_max(self, seed: int, deadline: float = math.inf) -> float:
        return self.factored.lam_max(seed, deadline)

    def _estimate(self, parameters: Parameters) -> Estimate:
        return SplitTensor(self.shape, self.splits, parameters)

    def approach(
        self, lam: float, start: Estimate | None, options: Options, report: ProgressCallback | None
    ) -> Estimate:
        return self._estimate(self.factored.approach(lam, self._parameters(start), options, report))

    def solve(
        self, lam: float, start: Estimate | None, options: Options, report: ProgressCallback | None
    ) -> Solution[Estimate]:
        if (keep := options.keep) is not None:
            options = replace(options, keep=lambda at: keep(self._estimate(at)))
        found = self.factored.solve(lam, self._parameters(start), options, report)
        estimate = self._estimate(found.point)
        return Solution(estimate, found.certificate, found.stalled, found.out_of_time)

    def certify(
        self, lam: float, at: Estimate, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        if (parameters := self._parameters(at)) is None:
            raise TypeError("The estimate has other unfoldings.")
        return self.factored.certify(lam, parameters, options, stop)
