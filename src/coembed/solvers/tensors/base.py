"""What every tensor solver offers, and the duality gap that they share."""

from dataclasses import dataclass
from typing import Protocol

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, ProgressCallback, Status
from coembed.models.tensors import Estimate
from coembed.solvers.options import Options

ROUNDING = 1e-13  # Relative to the terms that a bound is the difference of.


@dataclass(frozen=True, eq=False)
class TensorSolution:
    """An estimate, and how far it can be trusted. The flags are as for `Solution`."""

    estimate: Estimate
    certificate: Certificate
    stalled: bool = False
    out_of_time: bool = False


class TensorProblem(Protocol):
    """Some values and their measurement under one penalty, solved for any `lam`."""

    def lam_max(self, seed: int) -> float:
        """Return about where the solution leaves zero."""

    def approach(
        self, lam: float, start: Estimate | None, options: Options, report: ProgressCallback | None
    ) -> Estimate:
        """Get near the optimum without proving it. A `start` of another form is ignored."""

    def solve(
        self, lam: float, start: Estimate | None, options: Options, report: ProgressCallback | None
    ) -> TensorSolution:
        """Minimise the objective, and certify the result as far as the penalty allows."""

    def certify(self, lam: float, at: Estimate, options: Options, stop: Status) -> Certificate:
        """Judge any estimate. `stop` is its status unless it is proved optimal."""


def dual_value(values: FloatArray, errors: FloatArray, pressure: float) -> float:
    """Bound the optimum under a norm, given ``pressure >= dual_norm(A'(errors)) / lam``."""
    along, size = float(errors @ values), float(errors @ errors)
    if along <= 0:
        return 0.0
    length = along / max(size, along * pressure)
    return length * (along - length * size / 2) * (1 - ROUNDING)
