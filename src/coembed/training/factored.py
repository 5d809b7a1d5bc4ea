"""What the tasks whose model is one pair of factors share: the rank cap, and the solver."""

from dataclasses import dataclass

from coembed.core.arrays import DOUBLE, Arrays, numbered
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import InputError
from coembed.models.base import Model
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.baselines import solve_by
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options, affordable_rank
from coembed.solvers.problem import Solution
from coembed.training.parameters import Arguments

_LARGEST_EXACT_SIDE = 15_000  # Its Gram matrix and two copies take 5 GB.
_LARGEST_DENSE = 30_000_000  # Cells; those solvers hold about ten such matrices.


def rank_cap(arguments: Arguments, model: Model) -> int:
    """Return the rank cap for this model, after checking that its solver and bound suit it."""
    (block,), solver = model.zero(DOUBLE).blocks, arguments.solver
    shape = len(block.left), len(block.right)
    if solver in ("proximal", "variational") and max(shape) * shape[1] > _LARGEST_DENSE:
        raise InputError(
            f"solver={solver!r} works on whole matrices, and {shape[0]:,} by {shape[1]:,} is too "
            "large for that. Use solver='auto'."
        )
    if arguments.bound == "exact" and min(shape) > _LARGEST_EXACT_SIDE:
        raise InputError(
            f"bound='exact' needs the eigenvalues of a matrix with {min(shape):,} rows, and the "
            f"limit is {_LARGEST_EXACT_SIDE:,}. Use bound='auto'."
        )
    return arguments.one_rank or affordable_rank(*shape)


@dataclass(frozen=True, eq=False)
class _BaselineProblem(FactoredProblem):
    solver: str
    init: str

    def solve(
        self,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback | None = None,
    ) -> Solution[Parameters]:
        how = self.solver, self.init, self.objective
        return solve_by(*how, lam, options, report or (lambda _: None))


def factored_problem(objective: Objective, arguments: Arguments) -> FactoredProblem:
    """Return the problem with the solver that is asked for. Only the default one takes a start."""
    if arguments.solver == "auto":
        return FactoredProblem(objective)
    return _BaselineProblem(objective, arguments.solver, arguments.init)


def restored_parameters(arrays: Arrays, model: Model) -> Parameters:
    """Undo `Parameters.to_arrays`, or raise ValueError unless they fit `model`."""
    like, saved = model.zero(DOUBLE), numbered("array", arrays)
    if model.indicators is not None and not len(saved[0]):  # The solver finds those rows again.
        like = like.with_arrays([saved[0], *like.arrays()[1:]])
    return like.checked(saved)
