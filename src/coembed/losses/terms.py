"""Known quantities of single cells, such as counts, that enter the scores with learned weights."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.linalg.sparse import Pattern


@dataclass(frozen=True, eq=False)
class CellTerms:
    """Adds ``values @ weights`` to the scores at the cells of `pattern`."""

    pattern: Pattern
    values: FloatArray  # (entries, weights)

    def __getitem__(self, rows: slice) -> "CellTerms":
        pattern, own = self.pattern.rows_in(rows)
        return CellTerms(pattern, self.values[own])

    def located(self, width: int, listed: Pattern | None = None) -> tuple[IntArray, FloatArray]:
        """Return places and values: in whole rows of this `width`, or among the `listed` cells."""

        def numbers(pattern: Pattern) -> IntArray:
            firsts = np.arange(pattern.shape[0], dtype=np.int64) * width
            return np.repeat(firsts, pattern.counts) + pattern.columns

        wanted = numbers(self.pattern)
        if listed is None:
            return wanted, self.values
        cells = np.append(numbers(listed), np.iinfo(np.int64).max)
        places = np.searchsorted(cells, wanted)
        found = cells[places] == wanted
        return places[found].astype(np.int32), self.values if found.all() else self.values[found]
