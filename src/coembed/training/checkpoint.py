"""A file from which a fit that was cut off goes on: finished trials, and the latest iterate.

It only saves work. The last fit is solved and certified on the data, whatever the file holds.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from coembed.core.arrays import Arrays
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.version import __version__
from coembed.solvers.options import Options
from coembed.storage.atomic import check_writable
from coembed.storage.model_file import read_model, write_model
from coembed.storage.packing import inside, nested
from coembed.training.batches import digest
from coembed.training.parameters import Arguments
from coembed.training.search import Candidate, Choice, RankBudget, SearchSpace, TrialFit, search

Settings = TypeVar("Settings")
State = TypeVar("State")
Start = TypeVar("Start")

_KIND = "checkpoint"
_WORK_PER_WRITE = 20  # So writing takes at most about a twentieth of the time.
# These may differ on the second try, since they change neither the trials nor the optimum.
_INCIDENTAL = ("checkpoint", "client", "n_jobs", "verbose", "max_time", "tol", "warm_start")


class Checkpoint:
    """Without a `path` it does nothing."""

    def __init__(self, path: Path | None, job: str) -> None:
        self._path, self._job, self._judged_on = path, job, ""
        self._trials: dict[str, tuple[Any, ...]] = {}  # All of a `TrialFit` but its arrays.
        self._arrays: Arrays = {}
        self._iterate: Arrays = {}
        self._due = 0.0
        if path is not None:
            check_writable(path)
            if path.exists() and path.stat().st_size:
                self._read(path)

    def _read(self, path: Path) -> None:
        try:
            header, arrays = read_model(path)
        except InputError:
            header, arrays = {}, {}
        if header.get("estimator") != _KIND:
            raise InputError(
                f"{path}: this is no checkpoint, or a damaged one, and would be overwritten. "
                "Remove it, or choose another path."
            )
        if header["job"] != self._job:
            warn(
                f"{path}: this checkpoint is of other data or settings, so the fit starts anew.",
                DataWarning,
            )
            return
        self._trials, self._iterate = header["trials"], inside("iterate", arrays)
        self._arrays = inside("scores", arrays)

    def _write(self) -> None:
        if self._path is None:
            return
        began, header = time.monotonic(), {"estimator": _KIND, "job": self._job}
        arrays = nested("scores", self._arrays) | nested("iterate", self._iterate)
        try:
            write_model(self._path, {**header, "trials": self._trials}, arrays)
        except (OSError, InputError) as error:  # No reason to lose the fit itself.
            warn(f"{self._path}: the checkpoint was not written ({error}).", DataWarning)
            self._path = None
        self._due = (now := time.monotonic()) + _WORK_PER_WRITE * (now - began)

    def search(
        self,
        space: SearchSpace[Settings, State],
        options: Options,
        report: ProgressCallback | None,
        budget: RankBudget | None = None,
    ) -> Choice[Settings, State]:
        """Do as `search` does, without running the trials that were finished before."""
        if self._path is None:
            return search(space, options, report, budget)
        # A table to validate on is no part of the data, but scores on another are of no use.
        self._judged_on = digest(space.judged_on)
        replayed: Any = _Replayed(space, self)
        choice: Choice[Settings, State] = search(replayed, options, report, budget)
        return replace(choice, state=replayed.restored(choice.state, report))

    def recall(self, candidate: Candidate[Any], options: Options) -> TrialFit[Any] | None:
        if (key := digest(candidate, self._judged_on)) not in self._trials:
            return None
        (rank, full, *rest), state = self._trials[key], _Forgotten(candidate, options)
        return TrialFit(rank, full, self._arrays[key], state, *rest)

    def record(self, candidate: Candidate[Any], attempt: TrialFit[Any]) -> None:
        key = digest(candidate, self._judged_on)
        self._trials[key] = attempt.rank, bool(attempt.full), attempt.overflow, attempt.learnt
        self._arrays[key] = attempt.scores
        self._write()

    def watching(self, options: Options) -> Options:
        """Return options under which the last solve saves its iterate now and then."""

        def keep(iterate: Any) -> None:
            if time.monotonic() >= self._due:
                self._iterate = iterate.to_arrays()
                self._write()
                self._iterate = {}

        return options if self._path is None else replace(options, keep=keep)

    def start(self, rebuild: Callable[[Arrays], Start]) -> Start | None:
        """Return the saved iterate, if there is one that `rebuild` can use."""
        try:
            return rebuild(self._iterate) if self._iterate else None
        except (IndexError, KeyError, ValueError):  # A search that was cut short chose otherwise.
            return None


@dataclass(eq=False)
class _Forgotten:
    """Stands for the state of a recalled trial. The few that are needed again are fitted anew."""

    candidate: Candidate[Any]
    options: Options
    state: Any = None


class _Replayed:
    """A space whose attempts are recalled from a checkpoint, or else recorded in it."""

    def __init__(self, space: SearchSpace[Any, Any], checkpoint: Checkpoint) -> None:
        self._space, self._checkpoint = space, checkpoint

    def __getattr__(self, name: str) -> Any:
        return getattr(self._space, name)

    def restored(self, state: Any, report: ProgressCallback | None) -> Any:
        if not isinstance(state, _Forgotten):
            return state
        if state.state is None:
            state.state = self._space.attempt(state.candidate, None, state.options, report).state
        return state.state

    def attempt(
        self,
        candidate: Candidate[Any],
        start: Any,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[Any]:
        if (recalled := self._checkpoint.recall(candidate, options)) is not None:
            return recalled
        attempt = self._space.attempt(candidate, self.restored(start, report), options, report)
        if time.monotonic() < options.deadline:  # Otherwise it was cut short.
            self._checkpoint.record(candidate, attempt)
        return attempt


@contextmanager
def checkpointed(arguments: Arguments, *data: Any) -> Iterator[Checkpoint]:
    """Open the checkpoint that an estimator's `arguments` name, and remove it after success.

    `data` is what `digest` takes, and tells this fit from others with the same arguments.
    """
    if arguments.checkpoint is None:
        yield Checkpoint(None, "")
        return
    path = Path(arguments.checkpoint).expanduser()
    plain = (str, int, float, list, tuple, Mapping, np.ndarray, np.generic)
    own = {
        n: v for n, v in vars(arguments).items() if n not in _INCIDENTAL and isinstance(v, plain)
    }
    yield Checkpoint(path, digest(__version__, own, data))
    if path.is_file():
        path.resolve().unlink(missing_ok=True)  # A link was written through.
