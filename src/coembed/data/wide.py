"""Telling a table that is a matrix from one that lists cells, and reading it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.data.levels import index_column
from coembed.data.names import is_unnamed, plain, role_of
from coembed.data.numbers import number_column
from coembed.data.table import Table

_WIDEST_LONG_TABLE = 8
_ROW_NAMES = ("column0", "id", "row", "time", "timestamp", "date", "day", "year")


@dataclass(frozen=True, eq=False)
class Wide:
    """A matrix with NaN for gaps, and whatever names its rows and columns have."""

    matrix: FloatArray
    row_name: str
    rows: pl.Series | None
    columns: list[str] | None


def numbers_or_none(table: Table, position: int) -> FloatArray | None:
    """Return a column as numbers with NaN for gaps, if it is one."""
    try:
        return number_column(table, position, allow_missing=True)
    except InputError:
        return None


def is_value_name(name: str) -> bool:
    """Say whether a long table's values usually go by this name."""
    return plain(name) in ("value", "val") or role_of(name) == "value"


def _names_rows(table: Table) -> bool:
    """Say whether the first column is no data. A frame would have such numbers as its index."""
    if (first := numbers_or_none(table, 0)) is None:
        return True
    if table.lines is None or not table.named or np.unique(first).size < first.size:
        return False
    counts_up = first.size > 4 and not np.any(first % 1) and bool(np.all(np.diff(first) > 0))
    name = table.names[0]
    return counts_up or plain(name) in _ROW_NAMES or role_of(name) in ("user", "item")


def _unlike_index(numbers: FloatArray) -> bool:
    """Say whether these are missing or too varied for a column of indices."""
    varied = np.any(numbers % 1) and np.unique(numbers).size > numbers.size / 2
    return bool(np.isnan(numbers).any() or varied)


def read_wide(table: Table, certain: bool, known: Sequence[str]) -> Wide | None:
    """Read a matrix, unless the table could be a list of cells and that is not `certain`.

    `known` are the columns of an earlier matrix, which a table with names must have.
    """
    width, n_labels = len(table.names), table.n_index or int(_names_rows(table))
    places = list(range(n_labels, width))
    if known and table.named:
        if lacking := [name for name in known if name not in table.places]:
            raise InputError(
                f"{table.source}: the model was fitted with a column {lacking[0]!r}, and this "
                f"table has only {table.quoted_names}. Add or rename it."
            )
        places = [table.places[name] for name in known]
        n_labels = min(n_labels, *places)
    elif any(map(is_value_name, table.names)) and (width <= _WIDEST_LONG_TABLE or n_labels):
        return None
    labels = [
        index_column(table, k) if table.column(k).null_count() == 0 else None
        for k in range(n_labels)
    ]
    rows = None
    if labels and not any(each is None for each in labels):
        parts = pl.DataFrame({str(k): each for k, each in enumerate(labels)})
        rows = (
            labels[0]
            if n_labels == 1
            else parts.select(pl.concat_str(pl.all(), separator="/")).to_series()
        )
    distinct = rows is not None and bool(rows.is_unique().all())
    if not (certain or width > _WIDEST_LONG_TABLE):
        columns = [numbers_or_none(table, k) for k in places]
        numeric = [own for own in columns if own is not None]
        for k in (k for k, own in zip(places, columns, strict=True) if own is None and distinct):
            if table.column(k).cast(pl.String).str.contains(r"^-?[\d.,]+$").sum() > len(table) / 2:
                number_column(table, k, allow_missing=True)  # Points at the odd cell.
        if len(numeric) < max(len(columns), 2):
            return None
        if not (distinct or width == 2 or any(map(_unlike_index, numeric[:-1]))):
            return None
    if n_labels and not (distinct or certain):
        row = 0 if rows is None else rows.is_first_distinct().not_().arg_true()[0]
        raise table.error(0, row, "each row of a matrix needs its own name. Merge or rename it.")
    if not places:
        raise InputError(f"{table.source}: it has no column of numbers. Check its separator.")
    matrix = np.column_stack([number_column(table, k, allow_missing=True) for k in places])
    name = table.names[0] if n_labels == 1 and not is_unnamed(table.names[0]) else "row"
    heads = [table.names[k] for k in places] if table.named else None
    return Wide(matrix, name, rows if distinct else None, heads)
