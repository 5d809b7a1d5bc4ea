"""What all estimators share: scikit-learn's protocol, progress, and saving."""

import inspect
import io
import logging
import os
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import coembed
from coembed.core.arrays import Arrays
from coembed.core.certificate import Progress, ProgressCallback
from coembed.core.version import __version__
from coembed.data.ages import seconds_of
from coembed.storage.model_file import read_archive, write_archive
from coembed.storage.shards import save_model
from coembed.tasks.predictor import Predictor
from coembed.tasks.summary import State
from coembed.training.parameters import Arguments

_log = logging.getLogger("coembed")
_NOT_SAVED = {"n_jobs", "verbose", "validation", "checkpoint", "client"}  # Of one machine or fit.


class Estimator(Predictor[State], BaseEstimator):  # type: ignore[misc]
    """A subclass's `fit` sets `_state`, and all fitted attributes are read from it."""

    verbose: bool | int
    warm_start: bool

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and "{parameters}" in cls.__doc__:
            # The table has no words for the type of an argument that is checked against the data.
            taken = inspect.signature(cls.__init__).parameters
            types = {
                name: inspect.formatannotation(each.annotation).replace("collections.abc.", "")
                for name, each in taken.items()
            }
            entries = (
                f"{p.name} : {str(p.type) or types[p.name]}, default={p.default!r}\n"
                + textwrap.indent(textwrap.fill(p.help, 84), "    ")
                for p in Arguments.parameters(cls._kind).values()
            )
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{parameters}", "\n".join(entries))

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchecked, as scikit-learn asks."""
        for name in Arguments.parameters(self._kind):
            setattr(self, name, arguments[name])

    def _arguments(self) -> dict[str, Any]:
        """Return the table's arguments, even those that a subclass's signature leaves out."""
        own = self.get_params(deep=False)
        names = sorted(Arguments.parameters(self._kind))
        return {name: own[name] if name in own else getattr(self, name) for name in names}

    @contextmanager
    def _training(
        self, progress: ProgressCallback | None
    ) -> Iterator[tuple[Arguments, ProgressCallback]]:
        """Check the arguments, and work on the threads or cluster."""

        def report(step: Progress) -> None:
            if self.verbose:  # The default level and handler of `logging` show only warnings.
                _log.warning("%s", step)
            if progress is not None:
                progress(step)

        arguments = Arguments.of(self._kind, self._arguments())
        with self._threads():
            yield arguments, report

    @property
    def _start(self) -> State | None:
        """The model that `fit` may start from."""
        return vars(self).get("_state") if self.warm_start else None

    @property
    def _name(self) -> str:
        return str(self._kind.name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `coembed.load` and the command open.

        It is written whole or not at all, after any other writer has finished. It leaves out
        `n_jobs`, `verbose`, `validation`, `checkpoint` and `client`, which belong to one machine
        or one fit.

        Parameters
        ----------
        path : str or path-like
            The file. One that exists is replaced.

        Examples
        --------
        >>> from coembed import Recommender, load
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> Recommender(lam=0.5).fit(likes).save("shop.coembed")
        >>> load("shop.coembed").lam_
        0.5
        """
        save_model(Path(path).expanduser(), *self._to_file(), None)

    def _to_file(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = self._fitted.to_file()
        arguments = {n: value for n, value in self._arguments().items() if n not in _NOT_SAVED}
        about = {"estimator": self._name, "written_by": __version__, "arguments": _plain(arguments)}
        more, derived = self._derived(arrays)
        return about | header | more, arrays | derived

    def _derived(self, members: Arrays) -> tuple[dict[str, Any], Arrays]:
        """Return what a file holds only so that `load_predictor` need not compute it."""
        return {}, {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle names no private module or class, so that it outlives a rename.
        own = type(self) is getattr(coembed, self._name)
        return coembed._new_estimator, (self._name if own else type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "client": None}  # A connection cannot be copied.
        if state.pop("_state", None) is not None:
            write_archive(file := io.BytesIO(), *self._to_file())
            state["_model_file"] = file.getvalue()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from coembed.estimators.consistency import rebuilt

        self.__dict__.update(state)
        if (content := self.__dict__.pop("_model_file", None)) is not None:
            header, arrays = read_archive(io.BytesIO(content), "the pickle")
            kind = getattr(coembed, self._name)
            self._state = rebuilt(kind, header, arrays, "the pickle")._state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), client=None)
        return twin

    def __sklearn_clone__(self) -> Self:
        twin: Self = BaseEstimator.__sklearn_clone__(copy(self))
        twin.client = self.client
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> State:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {self._name} is not fitted. Call fit, or coembed.load.")
        return self._state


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


def by_keyword(features: Mapping[str, Any], *names: str) -> tuple[Any, ...]:
    """Return the features of these names that `update` was given, and refuse any others."""
    if odd := {name for name, each in features.items() if each is not None} - set(names):
        raise TypeError(f"update() got an unexpected keyword argument {odd.pop()!r}")
    return tuple(map(features.get, names))
