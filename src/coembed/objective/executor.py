"""Where the shards of a loss live, and how work reaches them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from coembed.core.arrays import FloatArray
from coembed.core.parallel import stream_chunks
from coembed.losses.base import ShardLoss

Result = TypeVar("Result")


class Executor(Protocol):
    """Holds shards of whole queries. Tasks leave no state behind, so one can be repeated."""

    def run(self, task: Callable[..., Result], *by_query: FloatArray) -> Iterator[Result]:
        """Yield ``task(shard, *its rows of each array)`` for every shard, in query order."""


@dataclass(frozen=True, eq=False)
class ThreadExecutor:
    """Shards in this process, each with the rows that it covers."""

    shards: Sequence[tuple[slice, ShardLoss]]

    def run(self, task: Callable[..., Result], *by_query: FloatArray) -> Iterator[Result]:
        def run_one(entry: tuple[slice, ShardLoss]) -> Result:
            rows, shard = entry
            return task(shard, *(array[rows] for array in by_query))

        return stream_chunks(run_one, self.shards)
