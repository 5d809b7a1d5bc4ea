"""What score terms add to the inner products of embeddings, tile by tile or pair by pair.

Kernels are imported where they are called, since single questions need these classes and no Numba.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.parallel import run_chunks
from coembed.linalg.sparse import Pattern, SparseMatrix

TileAdder = Callable[[FloatArray, slice], None]


@dataclass(frozen=True, eq=False)
class SparseProduct:
    """The scores ``inputs @ weights``, which are never held for all pairs.

    There may be more targets than `weights` has columns. They get nothing.
    """

    inputs: SparseMatrix  # (queries, sources)
    weights: SparseMatrix  # (sources, targets)

    def scaled(self, by_target: FloatArray) -> Self:
        values = self.weights.values * by_target[self.weights.pattern.columns]
        return replace(self, weights=self.weights.with_values(values))

    def add_to_listed(self, scores: FloatArray, listed: Pattern) -> None:
        """Add to the `scores` of each query's `listed` targets."""
        from coembed.kernels.neighbours import add_to_listed

        out = (*listed.cells, scores)
        inputs, weights = self.inputs.entries(scores.dtype), self.weights.entries(scores.dtype)
        run_chunks(
            lambda rows: add_to_listed(out, inputs, weights, rows.start, rows.stop),
            listed.chunks(256),
        )

    def tiler(self, rows: slice, places: IntArray, names: IntArray) -> TileAdder:
        from coembed.kernels.neighbours import add_to_tile

        starts, sources = self.inputs.pattern.cells_of(rows)
        cursors = self.weights.pattern.starts[sources[starts[0] : starts[-1]]]

        def add(tile: FloatArray, columns: slice) -> None:
            window = columns.start, int(names[columns.stop - 1])
            inputs = self.inputs.entries_of(rows, tile.dtype)
            add_to_tile(tile, inputs, self.weights.entries(tile.dtype), cursors, places, window)

        return add

    def shares(self, query: int, target: int) -> tuple[IntArray, FloatArray]:
        """Return the query's sources, and what each adds to the score of `target`."""
        own = self.inputs.take(np.array([query]))
        weights = self.weights.take(own.pattern.columns)
        reaching, shares = weights.pattern.columns == target, np.zeros(own.values.size)
        shares[weights.pattern.rows[reaching]] = weights.values[reaching]
        return own.pattern.columns, shares * own.values


@dataclass(frozen=True, eq=False)
class TermScores:
    """The sum of each term's product, whose inputs carry the term's weight in the mix."""

    parts: Mapping[str, SparseProduct]

    def take(self, rows: IntArray) -> Self:
        parts = {name: replace(p, inputs=p.inputs.take(rows)) for name, p in self.parts.items()}
        return replace(self, parts=parts)

    def scaled(self, by_target: FloatArray) -> Self:
        return replace(self, parts={name: p.scaled(by_target) for name, p in self.parts.items()})

    def tiler(self, rows: slice, names: IntArray) -> TileAdder:
        """Return a function that adds to these `rows`' tiles, from left to right.

        It takes a tile, and the range of the ascending targets `names` that the tile covers.
        """
        places = np.full(names.max(initial=0) + 1, -1, np.int32)
        places[names] = np.arange(names.size)
        adders = [part.tiler(rows, places, names) for part in self.parts.values()]

        def add(tile: FloatArray, columns: slice) -> None:
            for each in adders:
                each(tile, columns)

        return add

    def add_to_rows(self, tile: FloatArray, rows: slice) -> None:
        """Add to a tile of whole rows."""
        self.tiler(rows, np.arange(tile.shape[1]))(tile, slice(0, tile.shape[1]))

    def add_to_listed(self, scores: FloatArray, listed: Pattern) -> None:
        for part in self.parts.values():
            part.add_to_listed(scores, listed)
