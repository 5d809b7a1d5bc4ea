"""What the driver asks of a family of models."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from coembed.core.arrays import Arrays, rounded
from coembed.core.certificate import Certificate, ProgressCallback
from coembed.core.errors import NotOptimalWarning, warn
from coembed.solvers.options import Options
from coembed.solvers.problem import Point, Problem, Solution
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.search import Candidate, Choice, RankBudget, SearchSpace

Settings = TypeVar("Settings")
State = TypeVar("State")


class Task(ABC, Generic[Settings, Point, State]):
    """One fit: some data, the user's `arguments`, and any `previous` model to start from.

    `Settings` is everything but `lam` that defines the objective, `Point` is what the solver
    keeps, and `State` is the fitted model.
    """

    unit: ClassVar[str]  # What the data consists of, for messages.

    def __init__(self, arguments: Arguments, previous: State | None) -> None:
        self.arguments, self.previous = arguments, previous

    @property
    @abstractmethod
    def fingerprint(self) -> tuple[Any, ...]:
        """The data, as `digest` takes it, by which a checkpoint knows its fit."""

    @abstractmethod
    def settings(self, options: Options) -> Settings:
        """Return the settings that hold if nothing is searched."""

    @abstractmethod
    def keep_choices(self, previous: State) -> None:
        """Adopt the settings of `previous`, and whatever else its validation chose."""

    @abstractmethod
    def search_space(self, options: Options) -> SearchSpace[Settings, Any] | None:
        """Hold out some data, or return None if there is too little to judge by."""

    def rank_budget(self, space: Any) -> RankBudget | None:
        """Return what keeps the search to settings that can be certified, if anything must."""
        return None

    def conclude(self, space: Any, choice: Choice[Settings, Any]) -> Candidate[Settings]:
        """Return the problem of the last fit."""
        return choice.for_more_data(space.growth)

    def lam_divisor(self, settings: Settings) -> float:
        """Return how far below `lam_max` to fit, where nothing can be held out."""
        return 20

    @abstractmethod
    def adopt(self, space: Any, winner: Any, settings: Settings, options: Options) -> Point | None:
        """Keep what validation chose for the best trial's state, and return that as a start."""

    @abstractmethod
    def warm_start(self, previous: State, settings: Settings, options: Options) -> Point | None:
        """Return an earlier model as a start for this data, if it can be one."""

    @abstractmethod
    def restored(self, arrays: Arrays, settings: Settings) -> Point:
        """Undo an iterate's `to_arrays`, or raise IndexError, KeyError or ValueError."""

    @abstractmethod
    def problem(self, settings: Settings) -> Problem[Point]:
        """Return the problem on all the data."""

    @abstractmethod
    def max_rank(self, settings: Settings) -> int:
        """Return the rank cap."""

    def solve(
        self,
        settings: Settings,
        lam: float,
        start: Point | None,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Point]:
        """Run the last fit, and warn if it is not optimal."""
        solution = self.problem(settings).solve(lam, start, options, report)
        advise(solution, options)
        return solution

    @abstractmethod
    def fitted(self, solution: Solution[Point], record: FitRecord[Settings]) -> State:
        """Return the model."""


def solve_within_rank(
    problem: Problem[Point],
    lam: float,
    start: Point | None,
    options: Options,
    report: ProgressCallback,
    factor: float,
) -> Solution[Point]:
    """Solve, and raise `lam` by `factor` for as long as the optimum needs too high a rank."""
    solution = problem.solve(lam, start, options, report)
    while solution.certificate.status == "rank_limit":
        lam = rounded(lam * factor)
        solution = replace(problem.solve(lam, solution.point, options, report), raised_lam=lam)
    return solution


def advise(solution: Solution[Any], options: Options) -> None:
    """Warn if the fit of a convex problem is not optimal, and say what to change."""
    certificate: Certificate = solution.certificate
    if certificate.status == "optimal":
        return
    if certificate.status == "rank_limit":
        advice = (
            f"The optimum needs a rank above max_rank={options.max_rank}. The model is usable; "
            "to close the gap, raise max_rank or lam."
        )
    elif certificate.status == "local":
        advice = "Alternating descent came to rest. Raise max_rank, or use solver='auto'."
    elif solution.stalled:
        advice = "Rounding or the bound's own slack allows no less. Raise tol"
        advice += "." if certificate.bound == "exact" else ", or set bound='exact'."
    elif solution.out_of_time:
        advice = "The time ran out. Raise max_time, or raise tol."
    else:
        advice = "The solver used all its rounds. Raise tol or lam."
    what = "gap" if certificate.violation <= options.tol else "violation"
    shortfall = f"The {what} is {getattr(certificate, what):.2g}, above tol={options.tol:g}."
    warn(f"{shortfall} {advice}", NotOptimalWarning)


def warn_of_stop(limit: str) -> None:
    """Say that the argument `limit` stopped the fit of a problem that is not convex."""
    warn(f"The fit was stopped by {limit}. It is usable; to go on, raise that.", NotOptimalWarning)
