"""The course of every fit: choose the settings, solve, and keep to the budget and checkpoint."""

import math
import time
from dataclasses import replace
from typing import Any

from coembed.core.arrays import rounded
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, warn
from coembed.core.text import data_log
from coembed.core.trace import TraceRecorder
from coembed.solvers.options import Options
from coembed.solvers.problem import Point
from coembed.training.checkpoint import Checkpoint, checkpointed
from coembed.training.record import FitRecord
from coembed.training.search import Candidate, Trial
from coembed.training.task import Settings, State, Task


def fit(task: Task[Settings, Point, State], report: ProgressCallback) -> State:
    """Settle whatever is "auto", and solve. A numeric `lam` starts from any previous model."""
    return _run(task, report, [], 0.0)


def refit(
    task: Task[Settings, Point, State], previous: FitRecord[Settings], report: ProgressCallback
) -> State:
    """Solve for other data at the settings of the task's previous model, starting from it."""
    task.arguments = replace(task.arguments, lam=previous.lam)
    if task.previous is not None:
        task.keep_choices(task.previous)
    return _run(task, report, previous.trials, previous.given_up)


def _run(
    task: Task[Settings, Point, State],
    report: ProgressCallback,
    trials: list[Trial[Settings]],
    given_up: float,
) -> State:
    arguments, start = task.arguments, None
    seconds = math.inf if arguments.max_time is None else arguments.max_time
    options = Options(
        tol=float(arguments.tol),
        deadline=time.monotonic() + seconds,
        bound=arguments.bound,
        seed=arguments.seed,
    )
    with checkpointed(arguments, *task.fingerprint) as checkpoint:
        if arguments.lam == "auto":
            candidate, start, trials, given_up = _choose(task, options, checkpoint, report)
        else:
            candidate = Candidate(task.settings(options), float(arguments.lam))
            if task.previous is not None:
                start = task.warm_start(task.previous, candidate.settings, options)
        settings, lam = candidate.settings, candidate.lam
        start = checkpoint.start(lambda arrays: task.restored(arrays, settings)) or start
        options = checkpoint.watching(replace(options, max_rank=task.max_rank(settings)))
        recorder = TraceRecorder(lam, report)
        solution = task.solve(settings, lam, start, options, recorder)
        found = solution.certificate, trials, solution.stage, recorder.steps
        asked = settings, solution.raised_lam or lam, options.tol, options.seed
        return task.fitted(solution, FitRecord(*asked, *found, given_up=given_up))


def _choose(
    task: Task[Settings, Point, Any],
    options: Options,
    checkpoint: Checkpoint,
    report: ProgressCallback,
) -> tuple[Candidate[Settings], Point | None, list[Trial[Settings]], float]:
    """Return the last fit's problem, a start, the trials and `given_up`. All else is freed."""
    if (space := task.search_space(options)) is None:
        settings = task.settings(options)
        lam_max = task.problem(settings).lam_max(options.seed, options.deadline)
        lam = rounded(lam_max / task.lam_divisor(settings)) or 1.0
        warn(
            f"There are too few {task.unit} to choose settings by, so lam={lam:g}. A smaller lam "
            f"fits the given {task.unit} more closely.",
            DataWarning,
        )
        return Candidate(settings, lam), None, [], 0.0
    choice = checkpoint.search(space, options, report, task.rank_budget(space))
    candidate = task.conclude(space, choice)
    if choice.given_up:
        data_log.info(
            "The most accurate settings need too high a rank to certify. Those chosen score "
            f"{choice.given_up:.1%} less in validation. For the former, give a max_rank, or "
            "to a recommender certified=False."
        )
    start = task.adopt(space, choice.state, candidate.settings, options)
    return candidate, start, choice.trials, choice.given_up
