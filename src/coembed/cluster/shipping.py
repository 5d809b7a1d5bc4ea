"""How calls reach workers, and how their results and errors come back.

An array that all calls share leaves the driver only once: each worker is sent one piece, and
fetches the other pieces from its peers. So the driver's link does not carry it once a worker.
"""

import asyncio
import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from distributed import get_worker
from numpy.typing import NDArray

from coembed.core.errors import InputError
from coembed.core.parallel import use_threads

Bytes = NDArray[np.uint8]

_INLINE_BYTES = 1 << 19  # More than this is sent as data, of which the scheduler keeps no copy.
_ABSENT_SECONDS = 0.5  # How long to wait for a worker that has gone. A transfer has no limit.


@cache
def _version() -> str:
    return next((each.version for each in metadata.distributions(name="coembed")), "uninstalled")


@dataclass(frozen=True, eq=False)
class Reply:
    """A call's own error comes back as a value, so that it is never taken for a lost worker."""

    value: Any = None
    error: Exception | None = None

    def opened(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A pickled call with its arrays apart. None stands for one that comes in pieces."""

    pickled: bytes
    arrays: Sequence[Bytes | None]
    version: str


def _perform(parcel: _Parcel, pieces: list[list[Bytes]], *inputs: Reply) -> Reply:
    try:
        if parcel.version != _version():
            raise InputError(
                f"A worker has coembed {_version()}, and this machine {parcel.version}. "
                "Install the same version on all."
            )
        # Copies are aligned and writable, as BLAS and the compiled kernels want them.
        joined = map(np.concatenate, pieces)
        arrays = [next(joined) if each is None else each.copy() for each in parcel.arrays]
        call = pickle.loads(parcel.pickled, buffers=arrays)
        with use_threads(get_worker().state.nthreads):
            return Reply(call(*(each.opened() for each in inputs)))
    except Exception as error:
        return Reply(error=error)


def _packed(call: Callable[..., Any]) -> tuple[bytes, list[Bytes]]:
    """Pickle a call without copying its contiguous arrays."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(call, 5, buffer_callback=buffers.append)
    return pickled, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _place(array: Bytes) -> tuple[int, int]:
    return array.ctypes.data, array.size


class Shipment:
    """One call for each of the first `homes`, which are the addresses of workers."""

    def __init__(self, client: Any, homes: list[str], calls: Sequence[Callable[..., Any]]) -> None:
        self._client, self._homes = client, homes
        self._packed = list(map(_packed, calls))
        uses = Counter(place for _, own in self._packed for place in set(map(_place, own)))
        self._shared = {place for place, n in uses.items() if n > 1 and place[1] > _INLINE_BYTES}
        self._pieces: dict[tuple[int, int], asyncio.Future[list[Any]]] = {}
        self._unsent = set(range(len(calls)))

    def __len__(self) -> int:
        return len(self._packed)

    async def _stored(self, value: Any, home: str) -> Any:
        stored = await self._client.scatter([value], [home], hash=False, timeout=_ABSENT_SECONDS)
        return stored[0]

    def _in_pieces(self, array: Bytes) -> "asyncio.Future[list[Any]]":
        if (place := _place(array)) not in self._pieces:
            pieces = np.array_split(array, len(self))
            self._pieces[place] = asyncio.gather(*map(self._stored, pieces, self._homes))
        return asyncio.shield(self._pieces[place])  # Other calls wait for it, too.

    async def submit(self, share: int, home: str, inputs: list[Any]) -> Any:
        """Start a call on the Dask futures `inputs`, and return its own."""
        pickled, arrays = self._packed[share]
        # A call that is repeated comes whole, since a piece may have been lost.
        shared = self._shared if share in self._unsent else set()
        waiting = [self._in_pieces(each) for each in arrays if _place(each) in shared]
        self._unsent.discard(share)
        if not self._unsent:
            self._pieces.clear()
        own = [None if _place(each) in shared else each for each in arrays]
        parcel = _Parcel(pickled, own, _version())
        pieces = await asyncio.gather(*waiting)
        if len(pickled) + sum(each.size for each in own if each is not None) > _INLINE_BYTES:
            parcel = await self._stored(parcel, home)
        key = f"coembed-{uuid.uuid4().hex}"
        return self._client.submit(_perform, parcel, pieces, *inputs, key=key, workers=[home])
