"""Where the shards of a loss live: on this process's threads, or on other machines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.parallel import stream_chunks
from coembed.core.remote import Workers
from coembed.losses.base import ShardLoss

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class ThreadExecutor:
    """Shards of whole queries in this process, each with the rows that it covers."""

    shards: Sequence[tuple[slice, ShardLoss]]

    def run(self, task: Callable[..., Result], *by_query: FloatArray) -> Iterator[Result]:
        """Yield ``task(shard, *its rows of each array)`` for every shard, in query order."""
        if len(self.shards) == 1:  # A small problem would spend a tenth of its time on the way.
            return iter([task(self.shards[0][1], *by_query)])

        def run_one(entry: tuple[slice, ShardLoss]) -> Result:
            rows, shard = entry
            return task(shard, *(array[rows] for array in by_query))

        return stream_chunks(run_one, self.shards)


_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


def current_workers() -> Workers | None:
    """Return those that losses and rankings are to be spread over, if any."""
    return _workers.get()


@contextmanager
def use_workers(workers: Workers | None) -> Iterator[None]:
    """Spread the losses that are built, and the rankings that are asked for, inside the block."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def equal_shares(costs: FloatArray | IntArray, count: int) -> list[slice]:
    """Cut rows into at most `count` slices, none empty, of about equal cost."""
    middles = np.cumsum(costs) - costs / 2
    cuts = np.searchsorted(middles, np.arange(1, count) * costs.sum() / count)
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), costs.size}))]
