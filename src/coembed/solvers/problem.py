"""What the driver asks of every solver, whatever it keeps its parameters as."""

from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from coembed.core.certificate import Certificate, ProgressCallback, Status
from coembed.solvers.options import Options

Point = TypeVar("Point")
Stage: TypeAlias = dict[str, Any] | None  # The smoothing and multipliers that a solve ended with.


@dataclass(frozen=True, eq=False)
class Solution(Generic[Point]):
    """Parameters, and how far they can be trusted. The two flags explain a status of "budget"."""

    point: Point
    certificate: Certificate
    stalled: bool = False
    out_of_time: bool = False
    stage: Stage = None
    raised_lam: float | None = None  # If the one that was asked for needed too high a rank.


class Problem(Protocol[Point]):
    """A loss on given data under one penalty, solved for any `lam`."""

    def lam_max(self, seed: int, deadline: float = ...) -> float:
        """Return about where the solution leaves zero, and more roughly once `deadline` passes."""

    def approach(
        self, lam: float, start: Point | None, options: Options, report: ProgressCallback | None
    ) -> Point:
        """Get near the optimum without proving it, as a search over settings needs."""

    def solve(
        self, lam: float, start: Point | None, options: Options, report: ProgressCallback | None
    ) -> Solution[Point]:
        """Minimise the objective, and certify the result as far as the penalty allows."""

    def certify(
        self, lam: float, at: Point, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        """Judge any point. `stop` is its status unless it is proved optimal."""
