"""What all estimators share: fitted state, threads, progress, and saving."""

import logging
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from copy import copy
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from coembed import __version__
from coembed.cluster.session import use_machines
from coembed.core.arrays import Arrays, FloatArray
from coembed.core.certificate import Certificate, Progress, ProgressCallback
from coembed.data.ages import seconds_of
from coembed.data.table import to_frame
from coembed.estimators.arguments import check_arguments
from coembed.estimators.outcome import Outcome
from coembed.storage.model_file import write_model

_log = logging.getLogger("coembed")


class FittedState(Protocol):
    """Everything that `fit` learns, replaced in one step so that a failed fit changes nothing."""

    @property
    def outcome(self) -> Outcome[Any]:
        """The problem that was solved."""

    @property
    def rank(self) -> int:
        """Of its solution."""

    @property
    def backend(self) -> str:
        """The kind of frame that went in."""

    def sizes(self) -> dict[str, Any]:
        """Describe the training data."""

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        """Return plain values for the header, and arrays."""

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """Undo `to_file`; raise KeyError, TypeError or ValueError if the parts do not agree."""


State = TypeVar("State", bound=FittedState)


class Estimator(BaseEstimator, Generic[State]):  # type: ignore[misc]
    """A subclass's `fit` sets `_state`, and all fitted attributes are read from it."""

    _kind: ClassVar[str]  # Its name in a model file.
    _state_type: type[State]
    _state: State
    _backend: str | None = None  # Overrides the kind of frame to answer with.
    n_jobs: int | None
    client: Any
    verbose: bool | int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all."""
        header, arrays = self._fitted.to_file()
        arguments = self.get_params(deep=False)
        # These belong to one machine or one fit.
        for name in ("n_jobs", "verbose", "validation", "checkpoint", "client"):
            arguments.pop(name, None)
        about = {"estimator": self._kind, "written_by": __version__, "arguments": _plain(arguments)}
        write_model(Path(path).expanduser(), about | header, arrays)

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        model = cls(**header["arguments"])
        model._state = model._state_type.from_file(header, arrays)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}  # A connection cannot be copied.

    def __sklearn_clone__(self) -> Self:
        twin: Self = BaseEstimator.__sklearn_clone__(copy(self))
        twin.client = self.client
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> State:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {self._kind} is not fitted. Call fit, or coembed.load.")
        return self._state

    @property
    def _searched(self) -> tuple[str, ...]:
        """The settings in `path_`."""
        raise NotImplementedError

    def _threads(self) -> AbstractContextManager[None]:
        check_arguments({"n_jobs": self.n_jobs})
        return use_machines(self.n_jobs, self.client)

    def _reporter(self, progress: ProgressCallback | None) -> ProgressCallback:
        def report(step: Progress) -> None:
            if self.verbose:  # The default level and handler of `logging` show only warnings.
                _log.warning("%s", step)
            if progress is not None:
                progress(step)

        return report

    def _table(self, frame: pl.DataFrame) -> Any:
        return to_frame(frame, self._backend or self._fitted.backend)

    @property
    def certificate_(self) -> Certificate:
        """The objective, a lower bound on the optimum, their gap, and why the fit ended."""
        return self._fitted.outcome.certificate

    @property
    def rank_(self) -> int:
        """The width of the embeddings; of a tensor, the largest of `ranks_`."""
        return self._fitted.rank

    @property
    def lam_(self) -> float:
        """The `lam` of the final fit."""
        return self._fitted.outcome.lam

    @property
    def path_(self) -> Any:
        """A table of the trials that ``"auto"`` ran, in order, with their validation scores."""
        return self._table(self._fitted.outcome.path(self._searched))


def _plain(value: Any) -> Any:
    """Return what JSON can hold. An infinite limit is no limit."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, timedelta | np.timedelta64):
        return f"{seconds_of(value):f}s"
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if value == np.inf else value


def read_only(array: FloatArray) -> FloatArray:
    """Return a view through which the model cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view
