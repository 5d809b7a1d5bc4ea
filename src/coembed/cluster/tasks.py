"""Dask's workers as `Workers`: one task a worker a call, and whatever is lost is built again.

Every task is pinned to one worker, so that Dask never moves a shard. The driver keeps the calls
that built each object. When a worker dies, its share goes to another, which repeats those calls.
"""

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from typing import Any, TypeVar

from distributed import KilledWorker, get_worker

from coembed.core.errors import InputError
from coembed.core.parallel import use_threads

Result = TypeVar("Result")

_INLINE_BYTES = 1 << 19  # A larger call is sent as data, of which the scheduler keeps no copy.
_POLL_SECONDS = 0.5
_WAIT_SECONDS = 120.0  # For a first worker, or for one to replace the last.
_ATTEMPTS = 4
_LOSSES = (OSError, CancelledError, KilledWorker)


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A call, wrapped so that Dask does not look for tasks inside it."""

    call: Callable[..., Any]
    version: str


@dataclass(frozen=True, eq=False)
class _Outcome:
    """A call's own error comes back as a value, so that it is never taken for a lost worker."""

    value: Any = None
    error: Exception | None = None

    def opened(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


@cache
def _version() -> str:
    return next((each.version for each in metadata.distributions(name="coembed")), "uninstalled")


def _perform(parcel: _Parcel, *inputs: _Outcome) -> _Outcome:
    try:
        if parcel.version != _version():
            raise InputError(
                f"A worker has coembed {_version()}, and this machine {parcel.version}. "
                "Install the same version on all."
            )
        with use_threads(get_worker().state.nthreads):
            return _Outcome(parcel.call(*(each.opened() for each in inputs)))
    except Exception as error:
        return _Outcome(error=error)


def _size(value: Any) -> int:
    """Return the length of `value` as a pickle, without copying its contiguous arrays."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


@dataclass(eq=False)
class DaskWorkers:
    """The workers that a `distributed.Client` has when it is first needed."""

    client: Any
    bytes_moved: int = 0  # Of calls and their results, without Dask's own messages.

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
        return _Held(self, jobs, None)

    def results(self, calls: Sequence[Callable[..., Result]], on: "_Held | None") -> list[Result]:
        """Make call k on worker k, with its object of `on` if that is given."""
        crowded = len(set(self._homes)) < self.count

        async def gather() -> list[_Outcome]:
            if crowded:  # A replacement may have joined since.
                await self._rehouse()
            tasks = [asyncio.create_task(self._insist(*each, on)) for each in enumerate(calls)]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

        return [outcome.opened() for outcome in self.client.sync(gather)]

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

    async def _insist(self, share: int, call: Callable[..., Any], on: "_Held | None") -> _Outcome:
        for _ in range(_ATTEMPTS):
            home = self._homes[share]
            work = asyncio.create_task(self._attempt(share, home, call, on))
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

    async def _attempt(
        self, share: int, home: str, call: Callable[..., Any], on: "_Held | None"
    ) -> _Outcome:
        outcome: _Outcome = await (await self.submit(share, home, call, on))
        self.bytes_moved += _size(outcome.value)
        return outcome

    async def submit(
        self, share: int, home: str, call: Callable[..., Any], on: "_Held | None"
    ) -> Any:
        """Start a call at `home`, and return its Dask future."""
        inputs = [] if on is None else [await on.future(share, home)]
        parcel, size = _Parcel(call, _version()), _size(call)
        self.bytes_moved += size
        if size > _INLINE_BYTES:
            (parcel,) = await self.client.scatter([parcel], workers=[home], hash=False)
        key = f"coembed-{uuid.uuid4().hex}"
        return self.client.submit(_perform, parcel, *inputs, key=key, workers=[home])


@dataclass(frozen=True, eq=False)
class _Held:
    """The results of `calls` on the objects of `source`. Dask frees them when this is dropped."""

    workers: DaskWorkers
    calls: Sequence[Callable[..., Any]]
    source: "_Held | None"
    _futures: dict[int, tuple[str, Any]] = field(default_factory=dict)

    def map(self, calls: Sequence[Callable[[Any], Result]]) -> list[Result]:
        return self.workers.results(calls, self)

    def derive(self, calls: Sequence[Callable[[Any], Any]]) -> "_Held":
        return _Held(self.workers, calls, self)

    async def future(self, share: int, home: str) -> Any:
        if share not in self._futures or self._futures[share][0] != home:
            built = await self.workers.submit(share, home, self.calls[share], self.source)
            self._futures[share] = home, built
        return self._futures[share][1]

    def forget(self, share: int) -> None:
        self._futures.pop(share, None)
        if self.source is not None:
            self.source.forget(share)
