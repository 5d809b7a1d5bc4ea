"""What the item-to-item term adds to scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.parallel import run_chunks
from coembed.kernels.neighbours import add_to_listed, add_to_tile
from coembed.linalg.sparse import Pattern, SparseMatrix


@dataclass(frozen=True, eq=False)
class Lift:
    """``likes @ weights``, which is only ever added to a tile or to listed pairs."""

    likes: Pattern  # (queries, items)
    weights: SparseMatrix  # (items, items), from a liked item to a scored one

    @classmethod
    def of(cls, likes: Pattern, weights: SparseMatrix | None, factor: float) -> "Lift | None":
        """Scale `weights`, if there are any. `likes` may have newer items than they do."""
        if weights is None or not factor:
            return None
        pattern = weights.pattern.padded((likes.n_columns, likes.n_columns))
        return cls(likes, SparseMatrix(pattern, weights.values * factor))

    def take(self, rows: IntArray) -> "Lift":
        return Lift(self.likes.take(rows), self.weights)

    def scaled(self, by_target: FloatArray) -> "Lift":
        factors = by_target[self.weights.pattern.columns]
        return Lift(self.likes, self.weights.with_values(self.weights.values * factors))

    def tiler(self, rows: slice, names: IntArray) -> Callable[[FloatArray, slice], None]:
        """Return a function that adds to these `rows`' tiles, from left to right.

        It takes a tile, and the range of the ascending targets `names` that the tile covers.
        """
        likes = self.likes.cells_of(rows)
        cursors = self.weights.pattern.starts[likes[1][likes[0][0] : likes[0][-1]]]
        places = np.full(self.likes.n_columns, -1, np.int32)
        places[names] = np.arange(names.size)

        def add(tile: FloatArray, columns: slice) -> None:
            window = columns.start, int(names[columns.stop - 1])
            add_to_tile(tile, likes, self.weights.entries(tile.dtype), cursors, places, window)

        return add

    def add_to_rows(self, tile: FloatArray, rows: slice) -> None:
        """Add to a tile of whole rows."""
        self.tiler(rows, np.arange(tile.shape[1]))(tile, slice(0, tile.shape[1]))

    def add_to_listed(self, scores: FloatArray, listed: Pattern) -> None:
        """Add to the `scores` of each query's `listed` targets."""
        out, weights = (*listed.cells, scores), self.weights.entries(scores.dtype)
        run_chunks(
            lambda rows: add_to_listed(out, self.likes.cells, weights, rows.start, rows.stop),
            listed.chunks(256),
        )

    def shares(self, sources: IntArray, target: int) -> FloatArray:
        """Return what liking each of `sources` adds to the score of `target`."""
        each = Pattern.of_diagonal(self.likes.n_columns)
        out = np.zeros(sources.size, self.weights.values.dtype)
        listed = each.take(np.full(sources.size, target))
        Lift(each.take(sources), self.weights).add_to_listed(out, listed)
        return out
