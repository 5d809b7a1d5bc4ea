"""The questions that a report and an export ask of any model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.estimators.outcome import Outcome
from coembed.estimators.served import FittedState
from coembed.models.parameters import Factors

State = TypeVar("State", bound=FittedState)


@dataclass(frozen=True, eq=False)
class Objects:
    """Things of one kind, with a row of `vectors` for each."""

    side: str  # Such as "user" or "label".
    ids: pl.Series
    vectors: FloatArray
    counts: FloatArray | None = None  # How often training saw each, where that is known.

    @classmethod
    def of_rows(cls, vectors: FloatArray) -> "Objects":
        """Return queries that are known by their row in the table asked about."""
        return cls("row", pl.int_range(len(vectors), eager=True), vectors)


@dataclass(frozen=True, eq=False)
class Space:
    """Embeddings that can be compared with each other, the ranked kind last. Zero is unplaced."""

    members: list[Objects]
    geometry: str = "alignment"


@dataclass(frozen=True, eq=False)
class Portrait(ABC, Generic[State]):
    """One kind of model, as those who draw or export it see it."""

    model: Any
    state: State

    @property
    def outcome(self) -> Outcome[Any]:
        return self.state.outcome

    @abstractmethod
    def spectra(self) -> dict[str, FloatArray]:
        """Return named lists of singular values."""

    @abstractmethod
    def spaces(self) -> list[Space]:
        """Return the embeddings, without biases."""

    @abstractmethod
    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        """Return the queries, if any are known, and the targets. Inner products are scores.

        `side` is the one that is asked for, if any; it may decide what the targets are.
        """

    def trials(self) -> pl.DataFrame:
        """Return `path_`, with scores in the metric's own units."""
        return self.outcome.path(self.model._searched)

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
