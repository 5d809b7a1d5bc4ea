"""Dask's workers as `Workers`: each has a store, and whatever is lost is built again.

Work is put off until a result is wanted, and then goes out as one order for each store. The driver
keeps the steps that built each object. When a worker dies, another opens a store and repeats them.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
from distributed import KilledWorker
from distributed.actor import ProxyRPC

from coembed.cluster.shipping import Shipment, Step, still_needed
from coembed.cluster.store import Address, Order, Reply, Store, added, ask, version
from coembed.core.arrays import FloatArray
from coembed.core.remote import RemoteObjects

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
_WAIT_SECONDS = 120.0  # For a first worker, or for one to replace the last.
_OPENING_SECONDS = 0.002
_ATTEMPTS = 4
_LOSSES = (OSError, CancelledError, KilledWorker)


class _WorkerLostError(Exception):
    """Tells a lost worker from an `OSError` of a call itself."""


@dataclass(eq=False)
class _Share:
    """One store as the driver knows it. Dask frees the store when `actor` is dropped."""

    worker: str
    actor: Any = None
    present: set[int] = field(default_factory=set)

    @property
    def address(self) -> Address:
        return Address(self.worker, self.actor.key)


class DaskWorkers:
    """The workers that a `distributed.Client` has when it is first needed."""

    def __init__(self, client: Any) -> None:
        self.client, self.n_lost = client, 0
        self.held: WeakSet[_Held] = WeakSet()
        self._numbers = count()
        self._in_step = False  # Whether every store is open, and the driver knows what it has.

    @cached_property
    def _shares(self) -> list[_Share]:
        return list(map(_Share, sorted(self._sync(self._living))))

    @property
    def count(self) -> int:
        return len(self._shares)

    def run(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        return self.results(Step(jobs, ()))

    def hold(self, jobs: Sequence[Callable[[], Any]]) -> "_Held":
        return _Held(self, Step(jobs, ()))

    def results(self, step: Step) -> list[Any]:
        """Return every share of a step's object."""
        return self._retrying(partial(self._build, step, step.key))

    def build(self, step: Step) -> None:
        if any(step.key not in share.present for share in self._shares[: len(step.calls)]):
            self._retrying(partial(self._build, step, None))

    def total(self, step: Step) -> FloatArray:
        """Return the sum of the shares. Each store adds up some rows of a large one."""

        def attempt() -> FloatArray:
            if (terms := self._build(step, step.key, if_small=True))[0] is not None:
                return added(terms).copy()
            peers = [share.address for share in self._shares[: len(terms)]]
            parts = self._ask_all("summed", ((step.key, peers, k) for k in range(len(peers))))
            return np.concatenate(parts)

        return self._retrying(attempt)

    def _build(self, step: Step, wanted: int | None, if_small: bool = False) -> list[Any]:
        shares = self._shares[: len(step.calls)]
        while True:
            shipment = Shipment(step, [share.present for share in shares])
            number, places = next(self._numbers), range(len(shares))
            if shipment.shares_arrays:
                peers = [share.address for share in shares]
                self._ask_all("take", ((shipment.pieces(k),) for k in places))
                self._ask_all("trade", ((number, peers, k) for k in places))
            in_use, orders = [step, *(each.step for each in self.held)], []
            for k, share in enumerate(shares):
                calls, own = shipment.calls(k)
                kept = still_needed(in_use, share.present | {call.key for call in calls})
                asked = wanted if shipment.is_last else None
                orders.append((Order(number, calls, own, kept, asked, if_small, version()),))
            replies: list[Reply] = self._ask_all("perform", orders)
            for share, reply in zip(shares, replies, strict=True):
                share.present = reply.keys
            for error in (reply.error for reply in replies if reply.error is not None):
                raise error
            if shipment.is_last:
                return [reply.value for reply in replies]

    def _retrying(self, attempt: Callable[[], Result]) -> Result:
        for _ in range(_ATTEMPTS):
            crowded = len({share.worker for share in self._shares}) < self.count
            if crowded or not self._in_step:  # A replacement may have joined since.
                self._reassign()
            try:
                if not self._in_step:
                    self._watched(partial(self._catch_up, share) for share in self._shares)
                self._in_step = False  # Until it returns, since Ctrl-C may come between.
                result = attempt()
            except _WorkerLostError:
                time.sleep(_POLL_SECONDS)  # Let the scheduler notice, too.
            else:
                self._in_step = True
                return result
        raise ConnectionError(
            f"One share of the work was lost with its worker {_ATTEMPTS} times in a row, as when "
            "it does not fit in memory. Add workers, or lower max_rank"
        )

    async def _living(self) -> list[str]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (living := await self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The cluster has had no worker for {_WAIT_SECONDS:.0f} s. Start some"
                )
            await asyncio.sleep(_POLL_SECONDS)
        return list(living)

    def _reassign(self) -> None:
        """Move shares from dead workers, and from crowded ones if others have less to do."""
        if self.client.status != "running":
            raise ConnectionError("The connection to the cluster's scheduler was lost")
        living = self._sync(self._living)
        for k, share in enumerate(self._shares):
            load = [each.worker for each in self._shares].count
            idlest = min(living, key=load)
            if share.worker not in living or load(share.worker) > load(idlest) + 1:
                self._shares[k], self._in_step = _Share(idlest), False
                self.n_lost += 1

    async def _catch_up(self, share: _Share) -> None:
        """Open a share's store if it has none, and learn what the store has."""
        if share.actor is None:
            key = f"coembed-{uuid.uuid4().hex}"
            share.actor = self.client.submit(Store, key=key, actor=True, workers=[share.worker])
        while not share.actor.done():  # Dask's own `wait` needs a default client.
            await asyncio.sleep(_OPENING_SECONDS)
        if share.actor.status == "error":
            await share.actor
        try:
            share.present = await self._ask(share, "keys", next(self._numbers))
        except OSError:  # A new worker may have the address of the old one.
            share.actor = None
            self.n_lost += 1
            raise

    async def _ask(self, share: _Share, method: str, *arguments: Any) -> Any:
        client, worker = self.client, share.worker
        direct = client.direct_to_workers
        connection = client.rpc(worker) if direct else ProxyRPC(client.scheduler, worker)
        return await ask(connection, share.address, method, *arguments)

    def _ask_all(self, method: str, arguments: Iterable[tuple[Any, ...]]) -> list[Any]:
        pairs = zip(self._shares, arguments, strict=False)
        return self._watched(partial(self._ask, share, method, *own) for share, own in pairs)

    def _watched(self, jobs: Iterable[Callable[[], Awaitable[Result]]]) -> list[Result]:
        """Run jobs at once. One that waits for a dead worker might never end, so look for those."""
        started, homes = list(jobs), {share.worker for share in self._shares}

        async def watch() -> list[Result]:
            tasks = [asyncio.ensure_future(job()) for job in started]
            work = asyncio.gather(*tasks)
            try:
                while not (await asyncio.wait([work], timeout=_POLL_SECONDS))[0]:
                    if not homes <= set(await self.client.nthreads()):
                        raise _WorkerLostError
                return work.result()
            except _LOSSES as error:
                raise _WorkerLostError from error
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(work, *tasks, return_exceptions=True)

        return self._sync(watch)

    def _sync(self, job: Callable[[], Awaitable[Result]]) -> Result:
        # Dask's connections keep the context that opened them. The caller's has these workers in
        # it, whose stores would then never be freed.
        result: Result = Context().run(self.client.sync, job)
        return result


class _Held(RemoteObjects):
    """The objects of a `step`. The stores drop them with their next order after this has gone."""

    workers: DaskWorkers

    def __init__(self, workers: DaskWorkers, step: Step) -> None:
        self.workers, self.step = workers, step
        workers.held.add(self)

    def map(self, calls: Sequence[Callable[..., Result]], *others: Any) -> list[Result]:
        return self.workers.results(self.derive(calls, *others).step)

    def derive(self, calls: Sequence[Callable[..., Any]], *others: Any) -> "_Held":
        return _Held(self.workers, Step(calls, [each.step for each in (self, *others)]))

    def total(self) -> FloatArray:
        return self.workers.total(self.step)

    def remake_as(self, other: Any) -> None:
        self.workers.build(self.step)
        self.step.calls, self.step.sources = other.step.calls, other.step.sources
