"""A column of vectors, as a sentence encoder gives them, becomes a column for each entry."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.tables.lists import is_gap
from coembed.tables.table import Table

_LEAST_WIDTH = 8


def vector_of(name: str) -> str:
    """Return the column that an entry such as ``topic[3]`` came from, or else `name` itself."""
    return re.sub(r"\[\d+\]$", "", name)


def spread_out(table: Table, known: Collection[str], settled: Collection[Any] = ()) -> Table:
    """Replace the vectors that the `known` columns of a model came from; in a new fit, all.

    The user has decided about the columns that are `settled`.
    """
    widths: dict[str, int] = {}
    for name in known:
        if (source := vector_of(name)) != name:
            widths[source] = widths.get(source, 0) + 1
    names, columns = list[str](), list[Any]()
    for place, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        is_new = not known and name not in settled and place not in settled
        if name in widths or (is_new and _holds_vectors(column)):
            matrix = _matrix(table, place, widths.get(name))
            names += [f"{name}[{k}]" for k in range(matrix.shape[1])]
            columns += [nw.from_native(each, series_only=True) for each in pl.DataFrame(matrix)]
        else:
            names.append(name)
            columns.append(column)
    return table if names == table.names else replace(table, names=names, columns=columns)


def _cells(column: Any) -> list[Any]:
    return column if isinstance(column, list) else list(column.to_list())


def _holds_vectors(column: Any) -> bool:
    """Tell vectors from lists of ids or ratings, which are short, repeat and are not negative."""
    cells = (
        (c for c in column if not is_gap(c))
        if isinstance(column, list)
        else column.drop_nulls()[:20].to_list()
    )
    lists = [c for c in islice(cells, 20) if isinstance(c, list | tuple | np.ndarray)]
    entries = [entry for cell in lists for entry in cell]
    if len({len(cell) for cell in lists}) != 1 or not all(isinstance(e, Real) for e in entries):
        return False
    varied = len({entry for entry in entries if entry % 1}) > len(entries) / 2
    return varied or (len(lists[0]) >= _LEAST_WIDTH and any(e < 0 or e % 0.5 for e in entries))


def _matrix(table: Table, place: int, width: int | None) -> FloatArray:
    """Return the vectors as rows. A missing one is NaN, like a missing number."""
    rows: list[Any] = []
    for row, cell in enumerate(_cells(table.columns[place])):
        if is_gap(cell):
            rows.append(np.nan)
            continue
        try:
            rows.append(np.asarray(cell, np.float64))
        except (TypeError, ValueError):
            raise table.error(place, row, "this is no list of numbers. Give a vector.") from None
        if rows[-1].shape != (width := width or rows[-1].size,):
            problem = f"the vector has {rows[-1].size} entries, and others have {width}."
            raise table.error(place, row, f"{problem} Use one encoder for all.")
    matrix = np.empty((len(rows), width or 0))
    for row, vector in enumerate(rows):
        matrix[row] = vector
    return matrix
