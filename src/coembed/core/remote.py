"""What the numerical layers ask of other machines. `cluster` provides it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from coembed.core.arrays import FloatArray

Result = TypeVar("Result")


class RemoteObjects(ABC):
    """One object on each of some workers, built on first use and again whenever it is lost.

    So calls must be picklable, and nothing may change the objects or the calls' own arguments.
    """

    workers: "Workers"

    @abstractmethod
    def map(self, calls: Sequence[Callable[..., Result]], *others: "RemoteObjects") -> list[Result]:
        """Return ``calls[k](object k, *object k of the others)`` for each k."""

    @abstractmethod
    def derive(
        self, calls: Sequence[Callable[..., Any]], *others: "RemoteObjects"
    ) -> "RemoteObjects":
        """Like `map`, but leave the results where they are."""

    @abstractmethod
    def total(self) -> FloatArray:
        """Return the sum of the objects, which are arrays of one shape, added in their order."""

    @abstractmethod
    def remake_as(self, other: "RemoteObjects") -> None:
        """Build the objects now, and forget how. One that is lost is then built as `other` is."""


class Workers(Protocol):
    """Other processes. Job k goes to worker k, so give at most `count` jobs."""

    @property
    def count(self) -> int:
        """How many there are. It stays the same when some die."""

    @property
    def n_lost(self) -> int:
        """How often a worker's objects have been lost so far."""

    def run(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return each job's result."""

    def hold(self, jobs: Sequence[Callable[[], Any]]) -> RemoteObjects:
        """Like `run`, but leave the results where they are."""
