"""Telling a table that is a matrix from one that lists cells, and reading it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.tables.columns import Column, locate
from coembed.tables.names import is_unnamed, plain, role_of
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import could_be_times
from coembed.tasks.tensors.dataset.levels import index_column

_WIDEST_LONG_TABLE = 8
_ROW_NAMES = ("column0", "id", "row", "time", "timestamp", "date", "day", "year")
_NIGHT = r"\d[ T](?:23|0?[0-3]):\d\d"  # When clocks are put back.
_LEAST_ROWS_PER_REPEAT = 20


@dataclass(frozen=True, eq=False)
class Wide:
    """A matrix with NaN for gaps, and whatever names its rows and columns have."""

    matrix: FloatArray
    row_name: str
    rows: pl.Series | None
    columns: list[str] | None
    roles: dict[str, str]  # Of the columns that name the rows.
    unused: list[str]


def numbers_or_none(table: Table, position: int) -> FloatArray | None:
    """Return a column as numbers with NaN for gaps, if it is one."""
    try:
        return number_column(table, position, allow_missing=True)
    except InputError:
        return None


def is_value_name(name: str) -> bool:
    """Say whether a long table's values usually go by this name."""
    return plain(name) in ("value", "val") or role_of(name) == "value"


def _label_count(table: Table, quiet: bool) -> int:
    """Return 1 if the first column is no data. A frame would have such numbers as its index."""
    if (first := numbers_or_none(table, 0)) is None:
        return 1
    if np.unique(first).size < first.size:
        return 0
    name, steps = table.names[0], np.diff(first)
    counts_up = first.size > 4 and not np.any(first % 1) and bool(np.all(steps > 0))
    usual = table.named and (plain(name) in _ROW_NAMES or role_of(name) in ("user", "item"))
    taken = table.lines is not None and table.named and (counts_up or usual)
    by_ones = counts_up and bool(np.all(steps == 1))
    untaken = (by_ones and first[0] in (0, 1)) or (usual and counts_up)
    if not quiet and (not (usual or by_ones) if taken else untaken):
        outcome = "the names of the rows. If it is data, put it second" if taken else "data"
        warn(
            f"{table.source}: {name!r} counts up, and was taken for {outcome}. If it names the "
            f"rows, give --index {name} (index= in Python).",
            DataWarning,
        )
    return int(taken)


def unlike_index(numbers: FloatArray) -> bool:
    """Say whether these are missing or too varied for a column of indices."""
    varied = np.any(numbers % 1) and np.unique(numbers).size > numbers.size / 2
    return bool(np.isnan(numbers).any() or varied)


def n_cells(table: Table, places: Sequence[int]) -> int:
    """Count the distinct combinations in these columns."""
    return pl.DataFrame({str(k): table.column(k) for k in places}).n_unique()


def is_grid(table: Table, places: Sequence[int], least: float = 0.25) -> bool:
    """Say whether these columns list at `least` this share of a tensor's cells, each once."""
    sizes = [n_cells(table, [k]) for k in places]
    repeating = len(places) > 1 and max(sizes) < len(table)
    return repeating and least * math.prod(sizes) <= len(table) == n_cells(table, places)


def _lists_cells(table: Table, n_labels: int, certain: bool) -> bool:
    """Say whether the table is plainly long: by a column's name, or by its grid of indices."""
    places = range(len(table.names))
    named = [k for k in places if is_value_name(table.names[k])]
    if len(places) > _WIDEST_LONG_TABLE and not (named and n_labels):
        return False
    numbers = [numbers_or_none(table, k) for k in places]
    measured = [k for k, own in enumerate(numbers) if own is not None and unlike_index(own)]
    rest = [k for k in places if k not in (named or measured)]
    if not named:  # A row number beside the indices does not make a matrix of them.
        rest = [k for k in rest if k or n_cells(table, [0]) < len(table)]
        return not certain and len(measured) == 1 and is_grid(table, rest)
    repeating = [k for k in rest if n_cells(table, [k]) < len(table)]
    if any(numbers[k] is None or role_of(table.names[k]) in ("user", "item") for k in repeating):
        return True
    if set(rest) & set(measured) or len(rest) < 2:
        return False
    return not certain or is_grid(table, rest)


def _known_places(table: Table, known: Sequence[str], n_labels: int, grown: bool) -> list[int]:
    """Find the columns of an earlier matrix, and if it has `grown`, further ones of numbers."""
    names, old = table.names, set(known)
    further = [k for k in range(n_labels, len(names)) if grown and names[k] not in old]
    further = [k for k in further if numbers_or_none(table, k) is not None]
    lacking = [name for name in known if name not in table.places]
    # New dates may come alone. Other new names, where old ones are lacking, may be misspelt.
    if lacking and not (further and could_be_times(pl.Series([names[k] for k in further]))):
        raise InputError(
            f"{table.source}: the model was fitted with a column {lacking[0]!r}, and this "
            f"table has only {table.quoted_names}. Add or rename it."
        )
    return [table.places[name] for name in known if name in table.places] + further


def _repeats_an_hour(rows: pl.Series) -> bool:
    """Say whether these are local times that repeat only as when the clocks go back."""
    again = rows.filter(~rows.is_first_distinct()).cast(pl.String)
    rare = _LEAST_ROWS_PER_REPEAT * len(again) <= len(rows) and again.is_unique().all()
    return bool(rare and again.str.contains(_NIGHT).all() and could_be_times(rows.cast(pl.String)))


def read_wide(
    table: Table,
    certain: bool,
    known: Sequence[str],
    grown: bool,
    label: Column | None,
    named_rows: bool,
) -> Wide | None:
    """Read a matrix, unless the table could be a list of cells and that is not `certain`.

    `known` are the columns of an earlier matrix, and `label` is one that names the rows. If that
    matrix had `named_rows`, or this one is not `certain`, an hour may repeat among the names.
    """
    if label is not None:
        first = locate(table, "index", label)
        table = table.keeping([first, *(k for k in range(len(table.names)) if k != first)])
    width = len(table.names)
    n_labels = 1 if label is not None else table.n_index or _label_count(table, quiet=True)
    places = list(range(n_labels, width))
    if known and table.named:
        places = _known_places(table, known, n_labels, grown)
        n_labels = min(n_labels, *places)
    elif label is None and _lists_cells(table, n_labels, certain):
        return None
    labels = [
        index_column(table, k) if table.column(k).null_count() == 0 else None
        for k in range(n_labels)
    ]
    rows = None
    if labels and not any(each is None for each in labels):
        parts = pl.DataFrame({str(k): each for k, each in enumerate(labels)})
        joined = pl.all() if n_labels == 1 else pl.concat_str(pl.all(), separator="/")
        rows = parts.select(joined).to_series()
    distinct = rows is not None and bool(rows.is_unique().all())
    if rows is not None and not distinct and (named_rows or not certain):
        distinct = _repeats_an_hour(rows)
    if not (certain or label is not None or width > _WIDEST_LONG_TABLE):
        columns = [numbers_or_none(table, k) for k in places]
        numeric = [own for own in columns if own is not None]
        for k in (k for k, own in zip(places, columns, strict=True) if own is None and distinct):
            if table.column(k).cast(pl.String).str.contains(r"^-?[\d.,]+$").sum() > len(table) / 2:
                number_column(table, k, allow_missing=True)  # Points at the odd cell.
        one_series = distinct and rows is not None and could_be_times(rows.cast(pl.String))
        if len(numeric) < max(len(columns), 1 if one_series else 2):
            return None
        if not (distinct or width == 2 or any(map(unlike_index, numeric[:-1]))):
            return None
    if n_labels and not (distinct or certain):
        row = 0 if rows is None else rows.is_first_distinct().not_().arg_true()[0]
        raise table.error(0, row, "each row of a matrix needs its own name. Merge or rename it.")
    if not places:
        raise InputError(f"{table.source}: it has no column of numbers. Check its separator.")
    matrix = np.column_stack([number_column(table, k, allow_missing=True) for k in places])
    name = table.names[0] if n_labels == 1 and not is_unnamed(table.names[0]) else "row"
    heads = [table.names[k] for k in places] if table.named else None
    if not (certain or table.n_index or label is not None):
        _label_count(table, quiet=False)
    naming = table.names[: n_labels * distinct]
    roles = numbered_roles("row names", naming) if len(naming) != 1 else {"row names": naming[0]}
    used = {*range(len(naming)), *places}
    unused = [own for k, own in enumerate(table.names) if k not in used]
    return Wide(matrix, name, rows if distinct else None, heads, roles, unused)


def numbered_roles(role: str, names: Sequence[str]) -> dict[str, str]:
    """Return "index 1", "index 2" and so on, each with its column."""
    return {f"{role} {k}": name for k, name in enumerate(names, 1)}
