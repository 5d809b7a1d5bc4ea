"""Reading a column as numbers, however its locale writes them."""

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.tables.table import Table

MISSING = ["", "?", "na", "n/a", "nan", "null", "none", "-", "--", "\u2013", "\u2014", "."]
MISSING += ["#n/a", "#na", "<na>", "n.a.", "-nan", "\\n"]  # As Excel, pandas and SQL write it.
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"


def as_text(cells: pl.Series) -> pl.Series:
    """Return cells as stripped text, in which a gap is empty."""
    return cells.cast(pl.String).fill_null("").str.strip_chars()


def are_missing(cells: pl.Series) -> pl.Series:
    """Say which cells are empty, or spell a missing value in a usual way."""
    return as_text(cells).str.to_lowercase().is_in(MISSING)


def number_column(table: Table, index: int, allow_missing: bool = False) -> FloatArray:
    """Return a column of finite float64 numbers, or point at the first cell that is none.

    With `allow_missing`, the usual spellings of a missing value give NaN.
    """
    cells = numbers = table.column(index)
    if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
            raise table.error(index, None, f"it holds {cells.dtype}. Choose a column of numbers.")
        numbers = cells.cast(pl.String)
        # Only beside semicolons can a plain number's point be doubted.
        odd = r"[^0-9-]" if table.separator == ";" else r"[^0-9eE+.-]|\..*\."
        if numbers.str.contains(odd).any():
            numbers = _in_plain_notation(numbers, table, index)
    values = numbers.cast(pl.Float64, strict=False).to_numpy()
    wrong = ~np.isfinite(values)
    if allow_missing and wrong.any():
        wrong &= ~are_missing(cells).to_numpy()
    if (bad := np.flatnonzero(wrong)).size:
        cell = cells[int(bad[0])]
        found = "the number is missing" if cell is None else f"{cell!r} is not a finite number"
        others = f" ({bad.size:,} such cells)" if bad.size > 1 else ""
        raise table.error(index, int(bad[0]), f"{found}{others}. Correct it or remove the row.")
    return values


def _in_plain_notation(cells: pl.Series, table: Table, index: int) -> pl.Series:
    """Remove digit grouping and make the decimal mark a point. The whole column votes."""
    cells = cells.str.strip_chars().str.replace("\u2212", "-", literal=True)
    cells = cells.str.replace_all("(\\d)[ '\u00a0\u202f\u2019](\\d{3})", "$1$2")
    cells = cells.str.replace(r"(?i)^true$", "1").str.replace(r"(?i)^false$", "0")
    readings, n_odd = {}, {}
    for group, mark in ((",", "."), (".", ",")):
        grouped = cells.str.contains(_GROUPED.format(f"[{group}]", f"[{mark}]"))
        fits = (grouped | ~cells.str.contains(f"[{group}]|[{mark}].*[{mark}]")).fill_null(True)
        plain = cells.str.replace_all(group, "", literal=True).str.replace(",", ".", literal=True)
        readings[mark], n_odd[mark] = plain.set(~fits, None), (~fits).sum()
    if not any(n_odd.values()):
        # A point is a decimal point, except where semicolons betray a decimal-comma locale.
        doubtful = cells.str.contains("[.,]" if table.separator == ";" else ",").arg_true()
        if len(doubtful):
            raise table.error(
                index,
                doubtful[0],
                f"{cells[doubtful[0]]!r} could have a decimal mark or a thousands separator. "
                "Save the column without thousands separators, and not with exactly 3 decimals.",
            )
    return readings[min(n_odd, key=n_odd.__getitem__)]  # So that an error is at the odd cell.
