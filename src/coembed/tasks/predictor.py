"""What it takes to answer from a fitted model.

No predictor's module may import scikit-learn, which takes longer than all the rest of
`coembed predict`.
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self

import numpy as np
import polars as pl

from coembed.cluster.session import use_machines
from coembed.core.arrays import Arrays, FloatArray
from coembed.core.certificate import LOW_RANK, Certificate
from coembed.core.errors import InputError
from coembed.ranking.topk import Ranking
from coembed.tables.table import to_frame
from coembed.tasks.summary import State, Summary
from coembed.training.parameters import Arguments, check_arguments
from coembed.training.table import Kind


class Predictor(Generic[State]):
    """The half of an estimator that reads `_state` and never changes it.

    The constructor's arguments are its attributes.
    """

    _kind: ClassVar[Kind]
    _state_type: type[State]
    _state: State
    _backend: str | None = None  # Overrides the kind of frame to answer with.
    metric: str
    n_jobs: int | None
    client: Any

    def __init__(self, **arguments: Any) -> None:
        for name, parameter in Arguments.parameters(self._kind).items():
            setattr(self, name, arguments.get(name, parameter.default))

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        model = cls(**header["arguments"])
        model._state = model._state_from(header, arrays)
        return model

    def _state_from(self, header: dict[str, Any], arrays: Arrays) -> State:
        return self._state_type.from_file(header, arrays)

    @property
    def _fitted(self) -> State:
        return self._state

    def _summary(self) -> Summary[Any]:
        raise NotImplementedError

    def _threads(self) -> AbstractContextManager[None]:
        check_arguments(n_jobs=self.n_jobs)
        return use_machines(self.n_jobs, self.client)

    def _table(self, frame: pl.DataFrame) -> Any:
        return to_frame(frame, self._backend or self._fitted.backend)

    @property
    def certificate_(self) -> Certificate:
        """The objective, a lower bound on the optimum, their gap, and why the fit ended."""
        own = self._fitted.record.certificate
        return own if own.parts else replace(own, parts={LOW_RANK: own})

    @property
    def rank_(self) -> int:
        """The width of the embeddings; of several blocks or unfoldings, the largest of `ranks_`."""
        return self._fitted.rank

    @property
    def lam_(self) -> float:
        """The `lam` of the final fit."""
        return self._fitted.record.lam

    @property
    def columns_(self) -> dict[str, str]:
        """The name of the column that played each role; empty for a matrix or an array."""
        return dict(self._fitted.sizes()["columns"])

    @property
    def unused_columns_(self) -> list[str]:
        """The columns of the training data that the fit left out."""
        return list(self._fitted.sizes()["unused_columns"])

    @property
    def path_(self) -> Any:
        """A table of the trials that ``"auto"`` ran, in order, with their validation scores."""
        return self._table(self._fitted.record.path(self._fitted.path_columns))


def summary_of(model: Any) -> Summary[Any]:
    """Return what the command, the report and an export need of a fitted model."""
    model = getattr(model, "_whole", model)  # A mapped recommender opens all of itself now.
    if not isinstance(model, Predictor):
        raise InputError(
            f"model is a {type(model).__name__}. Give a fitted estimator, as coembed.load returns."
        )
    return model._summary()


def ranking_frame(
    names: tuple[str, str], queries: pl.Series, targets: pl.Series, ranking: Ranking
) -> pl.DataFrame:
    """Return a table of the two ids under `names`, the rank from 1, and the score."""
    ids = {names[0]: queries.gather(ranking.queries), names[1]: targets.gather(ranking.targets)}
    ranks = ranking.ranks.astype(np.int64) + 1
    return pl.DataFrame({**ids, "rank": ranks, "score": ranking.scores})


def read_only(array: FloatArray) -> FloatArray:
    """Return a view through which the model cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view
