"""What runs on a worker: a store of objects, which makes calls on them and trades with its peers.

It is a Dask actor, so a call bypasses the scheduler, and Dask frees the store when its client goes.
"""

import asyncio
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.protocol import to_serialize
from numpy.typing import NDArray

from coembed.core.arrays import FloatArray, aligned
from coembed.core.errors import InputError
from coembed.core.parallel import use_threads

Bytes = NDArray[np.uint8]

SMALL_BYTES = 1 << 19  # Up to this size, trading an array costs more than sending it whole.


@cache
def version() -> str:
    """Return that of the installed coembed."""
    return next((each.version for each in metadata.distributions(name="coembed")), "uninstalled")


@dataclass(frozen=True)
class Address:
    """Where a store is: its worker, and its key as an actor."""

    worker: str
    key: str


async def ask(connection: Any, address: Address, method: str, *arguments: Any) -> Any:
    """Call a method of the store at `address`, whose worker is behind `connection`."""
    sent = [to_serialize(each) for each in arguments]
    try:
        answer = await connection.actor_execute(function=method, actor=address.key, args=sent)
    except KeyError:
        raise ConnectionError("A worker has lost its store.") from None
    if answer["status"] != "OK":
        raise answer["exception"]
    return answer["result"]


@dataclass(frozen=True, eq=False)
class Call:
    """Makes the object `key` from those at `sources`. Its `arrays` are places among an order's."""

    key: int
    sources: list[int]
    pickled: bytes
    arrays: list[int]


@dataclass(frozen=True, eq=False)
class Order:
    """Calls in turn, after which only the objects `kept` stay, and `wanted` is sent back.

    The order's arrays are those that were traded under its `number`, and then its `own`.
    """

    number: int
    calls: list[Call]
    own: list[Bytes]
    kept: set[int]
    wanted: int | None
    if_small: bool  # Whether to send `wanted` only if it is a small array.
    version: str


@dataclass(frozen=True, eq=False)
class Reply:
    """A call's own error comes back as a value, so that it is never taken for a lost worker."""

    keys: set[int]
    value: Any = None
    error: Exception | None = None


def _joined(pieces: Sequence[Bytes]) -> Bytes:
    """Return a copy that is aligned and writable, as BLAS and the compiled kernels want it."""
    out: Any = aligned((sum(each.size for each in pieces),), np.dtype(np.uint8))  # type: ignore[arg-type]
    return np.concatenate(pieces, out=out)  # type: ignore[no-any-return]


class Store:
    """Plain methods run one at a time in the actors' thread, and the others in the event loop."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._own_pieces: list[Bytes] = []
        self._traded: dict[int, list[list[Bytes]]] = {}
        self._stale = -1  # The driver has given up on orders up to this number.

    def keys(self, stale: int) -> set[int]:
        self._stale = stale
        return set(self._objects)

    def perform(self, order: Order) -> Reply:
        try:
            if order.version != version():
                raise InputError(
                    f"A worker has coembed {version()}, and this machine {order.version}. "
                    "Install the same version on all."
                )
            if order.number > self._stale:
                with use_threads(get_worker().state.nthreads):
                    self._make(order)
            value = None if order.wanted is None else self._objects[order.wanted]
            if order.if_small and value is not None and value.nbytes > SMALL_BYTES:
                value = None
            return Reply(set(self._objects), value)
        except Exception as error:
            return Reply(set(self._objects), error=error)

    def _make(self, order: Order) -> None:
        traded = map(_joined, zip(*self._traded.get(order.number, ()), strict=True))
        arrays = [*traded, *(_joined([each]) for each in order.own)]
        self._own_pieces, self._traded = [], {}
        for done, call in enumerate(order.calls):
            self._keep_only(order.kept.union(*(later.sources for later in order.calls[done:])))
            function = pickle.loads(call.pickled, buffers=[arrays[k] for k in call.arrays])
            self._objects[call.key] = function(*(self._objects[key] for key in call.sources))
        self._keep_only(order.kept)

    def _keep_only(self, keys: set[int]) -> None:
        self._objects = {key: each for key, each in self._objects.items() if key in keys}

    async def _from_all(self, peers: list[Address], own: int, method: str, *how: Any) -> list[Any]:
        def asked(share: int, peer: Address) -> Any:
            if share == own:
                return getattr(self, method)(*how)
            return ask(get_worker().rpc(peer.worker), peer, method, *how)

        return await asyncio.gather(*map(asked, range(len(peers)), peers))

    async def take(self, pieces: list[Bytes]) -> None:
        """Hold one piece of each array that all stores need."""
        self._own_pieces = pieces

    async def pieces(self) -> list[Bytes]:
        return self._own_pieces

    async def trade(self, number: int, peers: list[Address], own: int) -> None:
        """Fetch the other pieces, so that the driver's link carries each array only once."""
        self._traded[number] = await self._from_all(peers, own, "pieces")

    async def part(self, key: int, place: int, count: int) -> FloatArray:
        part: FloatArray = np.array_split(self._objects[key], count)[place]
        return part

    async def summed(self, key: int, peers: list[Address], own: int) -> FloatArray:
        """Add up this store's share of the rows of an array that all have a term of."""
        return added(await self._from_all(peers, own, "part", key, own, len(peers)))


def added(terms: Sequence[FloatArray]) -> FloatArray:
    """Add arrays in their order, leaving them as they are."""
    out = terms[0] + terms[1] if len(terms) > 1 else terms[0]
    for term in terms[2:]:
        out += term
    return out
