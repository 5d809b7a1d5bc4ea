"""What the command, the report and an export ask of any model."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import polars as pl

from coembed.core.arrays import FloatArray, SparseRows
from coembed.core.certificate import flattened
from coembed.core.errors import InputError
from coembed.models.parameters import Factors
from coembed.tables.ids import IdMap
from coembed.training.record import FitRecord, FittedState, flat_settings

State = TypeVar("State", bound=FittedState)


@dataclass(frozen=True, eq=False)
class Objects:
    """Things of one kind, with a row of `vectors` for each."""

    side: str  # Such as "user" or "label".
    ids: pl.Series
    vectors: FloatArray
    counts: FloatArray | None = None  # How often training saw each, where that is known.
    sparse: "SparseRows | None" = None  # More columns, for what score terms add.

    @classmethod
    def of_rows(cls, vectors: FloatArray) -> "Objects":
        """Return queries that are known by their row in the table asked about."""
        return cls("row", pl.int_range(len(vectors), eager=True), vectors)


@dataclass(frozen=True, eq=False)
class EmbeddingSpace:
    """Embeddings that can be compared with each other, the ranked kind last. Zero is unplaced."""

    members: list[Objects]
    geometry: str = "alignment"


@dataclass(frozen=True, eq=False)
class Summary(ABC, Generic[State]):
    """One kind of model, as a front end sees it. `model` is its `Predictor`."""

    model: Any
    state: State

    @property
    def record(self) -> FitRecord[Any]:
        return self.state.record

    @property
    def kind(self) -> str:
        """The name of the public class."""
        return str(self.model._kind.name)

    def threads(self) -> AbstractContextManager[None]:
        """Work on the model's threads or cluster."""
        machines: AbstractContextManager[None] = self.model._threads()
        return machines

    def describe(self) -> dict[str, Any]:
        """Return the certificate, the settings and the sizes."""
        record = self.record
        about = {"tol": record.tol, "rank": self.state.rank, "lam": record.lam}
        settings = flat_settings(record.settings) | {"n_trials": len(record.trials)}
        settings |= {"accuracy_given_up": round(record.given_up, 4)} if record.given_up else {}
        return {**flattened(record.certificate), **about, **settings, **self.state.sizes()}

    @property
    def id_columns(self) -> dict[str, IdMap]:
        """The known ids of each column of a query and, last, of the targets; if it has such."""
        return {}

    def scored(self, rows: Any, **given: Any) -> pl.DataFrame:
        """Return `rows` as they were read, each with its score or value."""
        with self.threads():
            table: pl.DataFrame = self.model._scored(rows, **given)
        return table

    @abstractmethod
    def spectra(self) -> dict[str, FloatArray]:
        """Return named lists of singular values."""

    @abstractmethod
    def spaces(self) -> list[EmbeddingSpace]:
        """Return the embeddings, without biases."""

    @abstractmethod
    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        """Return the queries, if any are known, and the targets. Inner products are scores.

        `side` is the one that is asked for, if any; it may decide what the targets are.
        """

    def trials(self) -> pl.DataFrame:
        """Return `path_`, with scores in the metric's own units."""
        return self.record.path(self.state.path_columns)

    def remarks(self) -> list[str]:
        """Say what a reader of the certificate should also know."""
        return []

    def beyond_vectors(self) -> str | None:
        """Say how answers differ from the inner products of `vectors`, if they do."""
        return None


def spectrum_of(block: Factors) -> FloatArray:
    """Return a block's singular values."""
    return block.balanced().singular_values()


def refuse_queries(queries: Any, side: str) -> None:
    """Raise `InputError` for queries that a model with vectors for all of `side` has no use for."""
    if queries is not None:
        raise InputError(f"This model has a vector for every {side}, so leave out the queries.")
