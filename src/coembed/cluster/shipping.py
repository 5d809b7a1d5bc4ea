"""Steps of work, and how those that a result needs become the workers' orders."""

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from coembed.cluster.store import SMALL_BYTES, Bytes, Call

_ORDER_BYTES = 1 << 22  # No further step joins an order that carries this much.
_keys = count()

Place = tuple[int, int]


@dataclass(eq=False)
class Step:
    """Share k of its object is ``calls[k](*share k of the sources)``."""

    calls: Sequence[Callable[..., Any]]
    sources: Sequence["Step"]
    key: int = field(default_factory=_keys.__next__)


def _lineage(steps: Iterable[Step], ends: Callable[[Step], bool]) -> list[Step]:
    """Return the steps, each after its sources, without those of a step at which it `ends`."""
    found: dict[Step, None] = {}
    waiting = [(step, False) for step in steps]
    while waiting:
        step, ready = waiting.pop()
        if ready:
            found[step] = None
        elif step not in found:
            waiting.append((step, True))
            waiting += [] if ends(step) else [(each, False) for each in reversed(step.sources)]
    return list(found)


def still_needed(wanted: Iterable[Step], present: Collection[int]) -> set[int]:
    """Return the keys of the objects that are `wanted`, or that those not yet `present` need."""
    return {step.key for step in _lineage(wanted, lambda step: step.key in present)}


def _packed(call: Callable[..., Any]) -> tuple[bytes, list[Bytes]]:
    """Pickle a call without copying its contiguous arrays."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(call, 5, buffer_callback=buffers.append)
    return pickled, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _place(array: Bytes) -> Place:
    return array.ctypes.data, array.size


class Shipment:
    """The next steps towards `target`, for stores that have the objects `present`.

    A large array that several stores need is `shared`: it leaves the driver once, in pieces.
    """

    def __init__(self, target: Step, present: Sequence[set[int]]) -> None:
        lacking = [still_needed([target], own) - own for own in present]
        anywhere, sizes = set[int]().union(*lacking), [0] * len(present)
        self._packed: list[list[tuple[Step, bytes, list[Bytes]]]] = [[] for _ in present]
        self.is_last = True
        for step in _lineage([target], lambda step: step.key not in anywhere):
            if max(sizes) >= _ORDER_BYTES and step.key in anywhere:
                self.is_last = False
                break
            for share in (share for share, own in enumerate(lacking) if step.key in own):
                pickled, arrays = _packed(step.calls[share])
                self._packed[share].append((step, pickled, arrays))
                sizes[share] += len(pickled) + sum(each.size for each in arrays)
        self._arrays = [{_place(a): a for *_, own in calls for a in own} for calls in self._packed]
        uses = Counter(place for own in self._arrays for place in own)
        self._shared = {
            place: array
            for own in self._arrays
            for place, array in own.items()
            if uses[place] > 1 and array.size > SMALL_BYTES
        }

    @property
    def shares_arrays(self) -> bool:
        return bool(self._shared)

    def pieces(self, share: int) -> list[Bytes]:
        """Return the part of each shared array that this store is sent."""
        return [np.array_split(each, len(self._packed))[share] for each in self._shared.values()]

    def calls(self, share: int) -> tuple[list[Call], list[Bytes]]:
        """Return a store's calls, and the arrays that it alone needs."""
        own = {at: each for at, each in self._arrays[share].items() if at not in self._shared}
        places = {at: k for k, at in enumerate([*self._shared, *own])}
        calls = [
            Call(step.key, [s.key for s in step.sources], code, [places[_place(a)] for a in arrays])
            for step, code, arrays in self._packed[share]
        ]
        return calls, list(own.values())
