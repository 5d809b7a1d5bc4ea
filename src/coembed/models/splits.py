"""A sum of low-rank unfoldings, stored only for the rows and columns that hold an observation."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from coembed.core.arrays import (
    DOUBLE,
    Arrays,
    FloatArray,
    IntArray,
    Precision,
    numbered,
    with_numbers,
)
from coembed.core.parallel import fixed_chunks
from coembed.linalg.operators import BlockDiagonal, Operator
from coembed.linalg.unfolding import Modes, Shape, balanced_factors, fold, others, unfold
from coembed.models.free import FreeTerms
from coembed.models.measurements import Measurement, Probes
from coembed.models.parameters import Factors, Parameters

_CHUNK_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Split:
    """An unfolding by `modes`, with the sorted numbers of its stored rows and columns.

    Its part of the tensor is ``left @ right.T / weight``, so that `weight` scales its penalty.
    With `across`, only those modes number the columns, and the part is the same along the rest.
    """

    modes: Modes
    weight: float
    rows: IntArray
    columns: IntArray
    across: Modes = field(default=(), kw_only=True)

    @classmethod
    def of(cls, cells: Probes, modes: Modes, weight: float, paired: bool = False) -> Self:
        """If `paired`, the two `modes` are the rows and the columns."""
        empty = np.zeros(0, np.int64)
        blank = cls.stored(modes, weight, empty, empty, paired)
        rows, columns = map(np.unique, blank.numbers(cells))
        return replace(blank, rows=rows, columns=columns)

    @classmethod
    def stored(
        cls, modes: Modes, weight: float, rows: IntArray, columns: IntArray, paired: bool
    ) -> Self:
        cut = 1 if paired else len(modes)
        return cls(modes[:cut], weight, rows, columns, across=modes[cut:])

    def column_modes(self, order: int) -> Modes:
        return self.across or others(self.modes, order)

    def numbers(self, cells: Probes) -> tuple[IntArray, IntArray]:
        return cells.numbers(self.modes), cells.numbers(self.column_modes(len(cells.shape)))


def rows_of(factor: FloatArray, stored: IntArray, wanted: IntArray) -> FloatArray:
    """Return the rows with the `wanted` numbers; those that were not `stored` are zero."""
    places = np.searchsorted(stored, wanted).clip(max=stored.size - 1)
    rows: FloatArray = factor[places] * (stored[places] == wanted)[:, None]
    return rows


@dataclass(frozen=True, eq=False)
class SplitModel:
    """A score model whose vectors are every split's factors, one above the other."""

    splits: tuple[Split, ...]
    free: FreeTerms = FreeTerms()  # noqa: RUF009  (it is frozen)

    @property
    def indicators(self) -> None:
        return None

    def ranges(self) -> list[tuple[slice, slice]]:
        """Return where each split lies among the queries and among the targets."""
        rows = pairwise([0, *accumulate(split.rows.size for split in self.splits)])
        columns = pairwise([0, *accumulate(split.columns.size for split in self.splits)])
        return [(slice(*own), slice(*other)) for own, other in zip(rows, columns, strict=True)]

    def zero(self, precision: Precision) -> Parameters:
        blocks = (
            Factors(np.zeros((s.rows.size, 0), precision), np.zeros((s.columns.size, 0), precision))
            for s in self.splits
        )
        return Parameters(tuple(blocks), np.zeros(0, precision))

    def embed(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        ranges, width = self.ranges(), max(block.rank for block in parameters.blocks)
        queries, targets = (np.zeros((end.stop, width), parameters.precision) for end in ranges[-1])
        parts = zip(self.splits, parameters.blocks, ranges, strict=True)
        for split, block, (rows, columns) in parts:
            queries[rows, : block.rank] = block.left / split.weight
            targets[columns, : block.rank] = block.right
        return queries, targets

    points = embed

    def pull_back(
        self, at: Parameters, queries: FloatArray, targets: FloatArray, *, squared: bool = False
    ) -> Parameters:
        ranks = (block.rank for block in at.blocks)
        blocks = (
            Factors(queries[rows, :rank] / split.weight ** (1 + squared), targets[columns, :rank])
            for split, rank, (rows, columns) in zip(self.splits, ranks, self.ranges(), strict=True)
        )
        return Parameters(tuple(blocks), at.free)

    def block_gradients(self, score_gradient: Operator, precision: Precision) -> list[Operator]:
        if not isinstance(score_gradient, BlockDiagonal):
            raise TypeError("Splits need a loss that keeps them apart.")
        pairs = zip(score_gradient.blocks, self.splits, strict=True)
        return [Operator.of_sparse(own.with_values(own.values / s.weight)) for own, s in pairs]


@dataclass(frozen=True, eq=False)
class SplitTensor:
    """A `SplitModel` at some parameters, as an `Estimate`."""

    shape: Shape
    splits: tuple[Split, ...]
    parameters: Parameters

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(block.rank for block in self.parameters.blocks)

    @property
    def are_pairs(self) -> bool:
        return bool(self.splits[0].across)

    def _parts(self) -> list[tuple[Split, Factors]]:
        return list(zip(self.splits, self.parameters.blocks, strict=True))

    def _whole(self, split: Split, block: Factors) -> tuple[FloatArray, FloatArray]:
        height = math.prod(self.shape[mode] for mode in split.modes)
        left = rows_of(block.left, split.rows, np.arange(height))
        width = math.prod(self.shape[mode] for mode in split.column_modes(len(self.shape)))
        right = rows_of(block.right, split.columns, np.arange(width))
        return left / math.sqrt(split.weight), right / math.sqrt(split.weight)

    def dense(self) -> FloatArray:
        out = np.zeros(self.shape)
        for split, block in self._parts():
            left, right = self._whole(split, block)
            used = *split.modes, *split.column_modes(out.ndim)
            shape = tuple(size if mode in used else 1 for mode, size in enumerate(self.shape))
            out += fold(left @ right.T, split.modes, shape)
        return out

    def measure(self, measurement: Measurement) -> FloatArray:
        if not (isinstance(measurement, Probes) and measurement.are_cells):
            return measurement.apply(self.dense())
        out = np.zeros(measurement.size)
        for chunk in fixed_chunks(out.size, _CHUNK_ROWS):
            for split, block in self._parts():
                rows, columns = split.numbers(measurement.take(chunk))
                left = rows_of(block.left, split.rows, rows)
                right = rows_of(block.right, split.columns, columns)
                out[chunk] += np.einsum("ij,ij->i", left, right, dtype=DOUBLE) / split.weight
        return out

    def points(self, mode: int) -> FloatArray:
        if len(self.shape) == 2:
            return self._whole(*self._parts()[0])[mode]
        if self.are_pairs:
            sides = (
                (zip((s.modes, s.across), self._whole(s, m), strict=True)) for s, m in self._parts()
            )
            own = [factor for pair in sides for modes, factor in pair if modes == (mode,)]
            return np.hstack([np.zeros((self.shape[mode], 0)), *own])
        return balanced_factors(unfold(self.dense(), (mode,)))[0]

    def first_mode_basis(self) -> FloatArray:
        if len(self.shape) == 2:
            return self.points(1)
        return balanced_factors(unfold(self.dense(), (0,)))[1]

    def moved_to(self, splits: tuple[Split, ...]) -> Parameters:
        """Return the parameters for the same unfoldings of other observations."""
        blocks = (
            Factors(rows_of(m.left, old.rows, new.rows), rows_of(m.right, old.columns, new.columns))
            for (old, m), new in zip(self._parts(), splits, strict=True)
        )
        return Parameters(tuple(blocks), self.parameters.free)

    def to_arrays(self) -> Arrays:
        arrays = with_numbers("factor", self.parameters.arrays()[:-1])
        for k, split in enumerate(self.splits):
            arrays |= {f"rows_{k}": split.rows, f"columns_{k}": split.columns}
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, shape: Shape, weights: dict[Modes, float], paired: bool = False
    ) -> Self:
        splits = tuple(
            Split.stored(modes, weight, arrays[f"rows_{k}"], arrays[f"columns_{k}"], paired)
            for k, (modes, weight) in enumerate(weights.items())
        )
        factors = numbered("factor", arrays)
        free, blocks = np.zeros(0, factors[0].dtype), list[Factors]()
        for split, left, right in zip(splits, factors[::2], factors[1::2], strict=True):
            blocks += SplitModel((split,)).zero(free.dtype).checked([left, right, free]).blocks
        return cls(shape, splits, Parameters(tuple(blocks), free))
