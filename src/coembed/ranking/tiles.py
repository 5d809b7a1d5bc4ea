"""Rankings from scores that come a few whole rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.ranking import absorb_tile
from coembed.linalg.sparse import Pattern
from coembed.ranking.topk import WHOLE_ROW_CELLS, Ranking


@dataclass(frozen=True, eq=False)
class Tiles:
    """`scores` returns a new (rows, targets) array for some of the queries."""

    scores: Callable[[IntArray], FloatArray]
    shape: tuple[int, int]

    def _each(self, excluded: Pattern | None) -> Iterator[tuple[IntArray, FloatArray]]:
        height = max(WHOLE_ROW_CELLS // self.shape[1], 1)
        for first in range(0, max(self.shape[0], 1), height):
            rows = np.arange(first, min(first + height, self.shape[0]))
            tile = self.scores(rows) if rows.size else np.zeros((0, self.shape[1]), np.float32)
            if excluded is not None:
                skipped = excluded.take(rows)
                tile[skipped.rows, skipped.columns] = -np.inf
            yield rows, np.ascontiguousarray(tile)

    def top_k(self, k: int, excluded: Pattern) -> Ranking:
        """Rank each query's best targets, but for its `excluded` ones and any that score -inf."""
        names, parts = np.arange(self.shape[1], dtype=np.int32), []
        for rows, tile in self._each(excluded):
            scores = np.full((rows.size, min(k, names.size)), -np.inf, tile.dtype)
            best = np.full(scores.shape, np.iinfo(np.int32).max, np.int32)
            absorb_tile(tile, names, (np.zeros(rows.size + 1, np.int64), names[:0]), scores, best)
            own, places = np.nonzero(scores > -np.inf)
            parts.append((rows, Ranking.of_cells(own, best[own, places], scores[own, places])))
        return Ranking.merged(parts)

    def above_zero(self, excluded: Pattern) -> Ranking:
        """Rank every target whose score is above 0."""
        parts = []
        for rows, tile in self._each(excluded):
            own, targets = np.nonzero(tile > 0)
            parts.append((rows, Ranking.of_cells(own, targets, tile[own, targets])))
        return Ranking.merged(parts)

    def at(self, cells: Pattern) -> FloatArray:
        """Return the score of each of the `cells`."""
        parts = ((cells.take(rows), tile) for rows, tile in self._each(None))
        return np.concatenate([tile[own.rows, own.columns] for own, tile in parts])

    def ranks(self, cells: Pattern, excluded: Pattern) -> FloatArray:
        """Return each cell's rank, from 1, among the targets in neither pattern. Ties average."""
        found = []
        for rows, tile in self._each(excluded):
            own = cells.take(rows)
            scores = tile[own.rows, own.columns]
            tile[own.rows, own.columns] = -np.inf
            for first in range(0, scores.size, rows.size or 1):
                some = slice(first, first + rows.size)
                rivals, score = tile[own.rows[some]], scores[some, None]
                found.append(1 + ((rivals > score).sum(1) + (rivals >= score).sum(1)) / 2)
        return np.concatenate([np.zeros(0), *found])
