"""Files with a line for each user or node, which lists its items or neighbours."""

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.io.delimited import Grid
from coembed.tables.names import unnamed
from coembed.tables.table import Table

SUFFIXES = (".adjlist", ".adjlist.gz")

_FEWEST_ROWS = 10  # Fewer could be ragged by accident.


def read_lists(grid: Grid, name: str, certain: bool) -> Table | None:
    """Return lists as a row for each pair, or None if this could be a table, whole or damaged.

    A line begins with its owner's id. Or it begins with the number of entries, which may be
    ``id:count``, and its owner is its place from 0. `certain` says that it is the first kind.
    """
    if certain:
        grid = grid[~grid.column(0).str.starts_with("#").to_numpy()]
        if not np.any(grid.filled > 1):
            raise InputError(f"{name}: no line lists anything after its id. Check its separator.")
        return _pairs(grid, grid.column(0), name)
    if len(grid) < _FEWEST_ROWS or not _is_ragged(grid.filled):
        return None
    firsts, filled = grid.column(0), grid.texts.filter(grid.texts != "")
    counted = np.array_equal(firsts.cast(pl.Int64, strict=False).to_numpy(), grid.filled - 1)
    if not filled.str.contains(r"^\d+(:[\d.]+)?$" if counted else r"^\d+$").all():
        return None
    if counted:
        owners, meaning = pl.Series(np.arange(len(grid))).cast(pl.String), "a count"
    elif firsts.is_unique().all() and (firsts != "").all() and _lacks_gaps(grid):
        owners, meaning = firsts, "an id"
    else:
        return None
    whose = ", whose id is the line's place from 0" if counted else ""
    warn(f"{name}: each line was read as {meaning} and then a list{whose}.", DataWarning)
    return _pairs(grid, owners, name, weighted=counted)


def _is_ragged(lengths: IntArray) -> bool:
    counts = np.bincount(lengths)
    return bool(np.count_nonzero(counts) > 2 and counts.max() < 0.8 * lengths.size)


def _lacks_gaps(grid: Grid) -> bool:
    """Tell lists from a matrix with missing cells, whose rows are padded or have holes."""
    n_used = np.count_nonzero((grid.texts != "").to_numpy()[grid.codes])
    return bool(np.ptp(grid.widths) > 0 and n_used == grid.filled.sum())


def _pairs(grid: Grid, owners: pl.Series, name: str, weighted: bool = False) -> Table:
    counts = grid.filled - 1
    rows = np.repeat(np.arange(len(grid)), counts)
    places = np.arange(rows.size) + (grid.starts + 1 - (np.cumsum(counts) - counts))[rows]
    columns = [owners.gather(rows), entries := grid.texts.gather(grid.codes[places])]
    if weighted and entries.str.contains(":", literal=True).any():
        columns[1:] = entries.str.split_exact(":", 1).struct.unnest()
    frame = pl.DataFrame({unnamed(k): column for k, column in enumerate(columns)})
    return Table.of_frame(frame, name, lines=grid.lines[rows], of_lists=True)
