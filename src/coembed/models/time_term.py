"""A smooth term over series, cycles and slots: patterns that they share, plus each one's drift.

A *grid* has the shape (*series, cycles, slots), such as (stations, days, times of day).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray, Precision, numbered, with_numbers
from coembed.linalg.unfolding import Shape

_BY_SERIES = "centres", "lengths"
_BY_SLOT = "scales", "noise", "drift"


@dataclass(frozen=True, eq=False)
class Grid:
    """The mean and the number of the readings in each cell. A cell with none holds 0."""

    values: FloatArray
    counts: FloatArray

    @classmethod
    def of(cls, cells: IntArray, values: FloatArray, shape: Shape) -> Self:
        """Gather readings. `cells` numbers each one's cell in C order."""
        counts = np.bincount(cells, minlength=math.prod(shape)).astype(np.float64)
        means = np.bincount(cells, values, counts.size) / counts.clip(min=1)
        return cls(means.reshape(shape), counts.reshape(shape))

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @cached_property
    def seen(self) -> np.typing.NDArray[np.bool_]:
        return self.counts > 0


@dataclass(frozen=True, eq=False)
class Bases:
    """For each mode, the square blocks on the diagonal of a matrix whose columns are patterns.

    Blocks keep the work in proportion to the number of cells, however long a mode is.
    """

    blocks: list[list[FloatArray]]

    @cached_property
    def shape(self) -> Shape:
        return tuple(sum(map(len, own)) for own in self.blocks)

    @cached_property
    def ranges(self) -> list[list[slice]]:
        """Where each block lies along its mode."""
        starts = ([0, *accumulate(map(len, own))] for own in self.blocks)
        return [[slice(*ends) for ends in pairwise(own)] for own in starts]

    def astype(self, precision: Precision) -> "Bases":
        return Bases([[block.astype(precision) for block in own] for own in self.blocks])

    def analysed(self, tensor: FloatArray, back: bool = False) -> FloatArray:
        """Multiply each mode by its matrix's transpose, or if `back` by the matrix."""
        for mode, size in enumerate(shape := self.shape):  # Each pass brings the next to the front.
            rows = tensor.reshape(size, -1)
            tensor = np.empty(rows.shape[::-1], rows.dtype)
            for own, block in zip(self.ranges[mode], self.blocks[mode], strict=True):
                np.matmul(rows[own].T, block.T if back else block, out=tensor[:, own])
        return tensor.reshape(shape)

    @cached_property
    def bands(self) -> list[IntArray]:
        """For each mode, the sizes of the runs of patterns that share a variance: 1, 1, 2, 4..."""

        def of_block(size: int) -> IntArray:
            return np.diff([0, *(2**k for k in range((size - 1).bit_length())), size])

        return [np.concatenate([of_block(len(block)) for block in own]) for own in self.blocks]

    def pooled(self, core: FloatArray) -> FloatArray:
        """Sum a core over each combination of bands."""
        for mode, sizes in enumerate(self.bands):
            core = np.add.reduceat(core, np.cumsum(sizes) - sizes, mode)
        return core

    def spread(self, pooled: FloatArray) -> FloatArray:
        """Give each cell of a core the number of its combination of bands."""
        for mode, sizes in reversed(list(enumerate(self.bands))):
            pooled = pooled.repeat(sizes, mode)
        return pooled


@dataclass(frozen=True, eq=False)
class Variances:
    """What the term's convex problem takes as given.

    A score is ``centres + scales * (shared + local)``. The shared part combines one pattern of each
    mode, with a variance from `spectrum`. The local part of a series has the variance `drift`, and
    the correlation ``exp(-steps / lengths)``, from one cycle into the next too.
    """

    bases: Bases
    spectrum: FloatArray  # By bands.
    centres: FloatArray  # (*series, 1, 1), like `lengths`.
    lengths: FloatArray
    scales: FloatArray  # (*series, 1, slots), like `noise` and `drift`.
    noise: FloatArray
    drift: FloatArray

    @cached_property
    def deviations(self) -> FloatArray:
        """Of each cell of the core."""
        return self.bases.spread(np.sqrt(self.spectrum))

    def astype(self, precision: Precision) -> "Variances":
        names = "spectrum", "lengths", "noise", "drift"  # The others are in the data's units.
        arrays = {name: getattr(self, name).astype(precision) for name in names}
        return replace(self, bases=self.bases.astype(precision), **arrays)

    def shared(self, core: FloatArray) -> FloatArray:
        return self.bases.analysed(self.deviations * core, back=True)

    def pulled(self, tensor: FloatArray) -> FloatArray:
        """Return the adjoint of `shared`."""
        return self.deviations * self.bases.analysed(tensor)

    def chain(self) -> tuple[FloatArray, FloatArray]:
        """Return the diagonal and the off-diagonal of the local part's inverse covariance."""
        shape = self.bases.shape
        sizes = np.broadcast_to(np.sqrt(self.drift), shape).reshape(self.lengths.size, -1)
        kept = np.exp(-1 / self.lengths).reshape(-1, 1)
        diagonal, beside = np.ones_like(sizes) + kept**2, np.zeros_like(sizes)
        diagonal[:, [0, -1]] = 1
        beside[:, :-1] = -kept / (1 - kept**2) / (sizes[:, 1:] * sizes[:, :-1])
        return (diagonal / (1 - kept**2) / sizes**2).ravel(), beside.ravel()[:-1]


@dataclass(frozen=True, eq=False)
class TimeTerm:
    """A point of the problem. Under a floor, a lower bound is recomputed from the `multipliers`."""

    variances: Variances
    core: FloatArray
    local: FloatArray
    multipliers: list[FloatArray]

    def signal(self) -> FloatArray:
        return self.variances.shared(self.core) + self.local

    def scores(self) -> FloatArray:
        return self.variances.centres + self.variances.scales * self.signal()

    def to_arrays(self) -> Arrays:
        own = self.variances
        arrays: Arrays = {name: getattr(own, name) for name in ("spectrum", *_BY_SERIES, *_BY_SLOT)}
        for mode, blocks in enumerate(own.bases.blocks):
            arrays |= with_numbers(f"basis_{mode}", blocks)
        return arrays | with_numbers("point", [self.core, self.local, *self.multipliers])

    @classmethod
    def from_arrays(cls, arrays: Arrays, shape: Shape) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError. A bound needs positive variances."""
        bases = Bases([numbered(f"basis_{mode}", arrays) for mode in range(len(shape))])
        core, local, *multipliers = point = numbered("point", arrays)
        wanted: dict[str, Shape] = {"spectrum": tuple(map(len, bases.bands))}
        wanted |= dict.fromkeys(_BY_SERIES, (*shape[:-2], 1, 1))
        wanted |= dict.fromkeys(_BY_SLOT, (*shape[:-2], 1, shape[-1]))
        own = {name: arrays[name] for name in wanted}
        if (
            {bases.shape, *(each.shape for each in point)} != {shape}
            or any(block.shape != (len(block),) * 2 for each in bases.blocks for block in each)
            or any(own[name].shape != size for name, size in wanted.items())
            or not all(np.isfinite(each).all() for each in own.values())
            or any(own[name].min() <= 0 for name in own if name != "centres")
        ):
            raise ValueError("The time term does not fit the shape.")
        return cls(Variances(bases, **own), core, local, multipliers)
