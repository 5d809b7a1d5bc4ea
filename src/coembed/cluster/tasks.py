"""Dask's workers as `Workers`: one task a worker a call, and whatever is lost is built again.

Every task is pinned to one worker, so that Dask never moves a shard. The driver keeps the calls
that built each object. When a worker dies, its share goes to another, which repeats those calls.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from distributed import KilledWorker

from coembed.cluster.shipping import Reply, Shipment

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
_WAIT_SECONDS = 120.0  # For a first worker, or for one to replace the last.
_ATTEMPTS = 4
_LOSSES = (OSError, CancelledError, KilledWorker)


@dataclass(eq=False)
class DaskWorkers:
    """The workers that a `distributed.Client` has when it is first needed."""

    client: Any

    @cached_property
    def _homes(self) -> list[str]:
        """The address of the worker that has each share."""
        return sorted(self.client.sync(self._living))

    @property
    def count(self) -> int:
        return len(self._homes)

    def run(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        return self.results(jobs, None)

    def hold(self, jobs: Sequence[Callable[[], Any]]) -> "_Held":
        return _Held(self, self.shipment(jobs), None)

    def shipment(self, calls: Sequence[Callable[..., Any]]) -> Shipment:
        return Shipment(self.client, self._homes, calls)

    def results(self, calls: Sequence[Callable[..., Result]], on: "_Held | None") -> list[Result]:
        """Make call k on worker k, with its object of `on` if that is given."""
        shipment, crowded = self.shipment(calls), len(set(self._homes)) < self.count

        async def gather() -> list[Reply]:
            if crowded:  # A replacement may have joined since.
                await self._rehouse()
            tasks = [asyncio.create_task(self._insist(shipment, k, on)) for k in range(len(calls))]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

        return [reply.opened() for reply in self.client.sync(gather)]

    async def _living(self) -> list[str]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (living := await self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The cluster has had no worker for {_WAIT_SECONDS:.0f} s. Start some"
                )
            await asyncio.sleep(_POLL_SECONDS)
        return list(living)

    async def _rehouse(self) -> None:
        """Move shares from dead workers, and from crowded ones if others have less to do."""
        living, homes = await self._living(), self._homes
        for share, home in enumerate(homes):
            idlest = min(living, key=homes.count)
            if home not in living or homes.count(home) > homes.count(idlest) + 1:
                homes[share] = idlest

    async def _insist(self, calls: Shipment, share: int, on: "_Held | None") -> Reply:
        for _ in range(_ATTEMPTS):
            home = self._homes[share]
            work = asyncio.create_task(_attempt(calls, share, home, on))
            try:
                # A task that is pinned to a dead worker would wait for ever.
                while not (await asyncio.wait([work], timeout=_POLL_SECONDS))[0]:
                    if home not in await self.client.nthreads():
                        break
                if work.done() and not work.cancelled():
                    return work.result()
            except _LOSSES:
                await asyncio.sleep(_POLL_SECONDS)  # Let the scheduler notice, too.
            finally:
                work.cancel()
            if on is not None:
                on.forget(share)
            if self.client.status != "running":
                raise ConnectionError("The connection to the cluster's scheduler was lost")
            await self._rehouse()
        raise ConnectionError(
            f"One share of the work was lost with its worker {_ATTEMPTS} times in a row, as when "
            "it does not fit in memory. Add workers, or lower max_rank"
        )


async def _submit(calls: Shipment, share: int, home: str, on: "_Held | None") -> Any:
    return await calls.submit(share, home, [] if on is None else [await on.future(share, home)])


async def _attempt(calls: Shipment, share: int, home: str, on: "_Held | None") -> Reply:
    reply: Reply = await (await _submit(calls, share, home, on))
    return reply


@dataclass(frozen=True, eq=False)
class _Held:
    """The results of `calls` on the objects of `source`. Dask frees them when this is dropped."""

    workers: DaskWorkers
    calls: Shipment
    source: "_Held | None"
    _futures: dict[int, tuple[str, Any]] = field(default_factory=dict)

    def map(self, calls: Sequence[Callable[[Any], Result]]) -> list[Result]:
        return self.workers.results(calls, self)

    def derive(self, calls: Sequence[Callable[[Any], Any]]) -> "_Held":
        return _Held(self.workers, self.workers.shipment(calls), self)

    async def future(self, share: int, home: str) -> Any:
        if share not in self._futures or self._futures[share][0] != home:
            self._futures[share] = home, await _submit(self.calls, share, home, self.source)
        return self._futures[share][1]

    def forget(self, share: int) -> None:
        self._futures.pop(share, None)
        if self.source is not None:
            self.source.forget(share)
