"""Which kind of feature a column holds: a number, a category, a list or text."""

import re

import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.names import plain
from coembed.data.numbers import MISSING, number_column
from coembed.data.table import Table
from coembed.data.times import day_column

KINDS = ("number", "category", "list", "text", "ignore")
_NUMERAL = r"^[-+\u2212]?\.?\d([\d.,]|[\s'\u2019]\d{3})*([eE][-+]?\d+)?$"


def text_of(table: Table, index: int) -> pl.Series:
    """Return a column as stripped text, in which a gap is empty."""
    return table.column(index).cast(pl.String).fill_null("").str.strip_chars()


def numbers_of(table: Table, index: int) -> FloatArray:
    """Return a feature's numbers, with NaN for gaps. Dates count in days."""
    days = day_column(table, index)
    return number_column(table, index, allow_missing=True) if days is None else days


def _holds_dates(table: Table, index: int) -> bool:
    try:
        return day_column(table, index) is not None
    except InputError:  # Such as 01/02/2024 throughout, which can still be categories.
        return False


def separator_of(cells: pl.Series, given: str | None) -> str | None:
    """Return `given`, or else a usual mark, if it is in more than a tenth of the cells."""
    marks = ("|", ";") if given is None else (given,)
    return next(
        (m for m in marks if cells.str.contains(m, literal=True).sum() > len(cells) / 10), None
    )


def _numbers_the_rows(table: Table, index: int) -> bool:
    """Say whether a column is named like an id, or is the index that pandas or R wrote."""
    name = table.names[index].strip()
    if re.search(r"(^|[\W_])(?i:id)$|[a-z](Id|ID)$", name):
        return bool(text_of(table, index).is_unique().all())
    if not (table.named and plain(name) in ("column0", "unnamed0", "index")):
        return False
    cells = text_of(table, index)
    return bool(cells.is_unique().all() and cells.str.contains(r"^\d+$").all())


def _are_codes(cells: pl.Series, name: str) -> bool:
    """Say whether a column of digits and a few letters holds something like postcodes."""
    padded = cells.str.contains(r"^0\d+$").any() and cells.str.len_chars().n_unique() == 1
    return padded or plain(name) in ("zip", "zipcode", "postcode", "postalcode")


def kind_of(table: Table, index: int, separator: str | None) -> str:
    """Infer which of `KINDS` a column is."""
    dtype = table.column(index).dtype
    if dtype.is_nested():
        return "list"
    if len(table.names) > 1 and _numbers_the_rows(table, index):
        return "ignore"
    if dtype.is_numeric() or dtype == pl.Boolean or _holds_dates(table, index):
        return "number"
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    cells = text_of(table, index)
    cells = cells.filter(~cells.str.to_lowercase().is_in(MISSING))
    # A column of numbers with a few typing errors must be refused, not taken for categories.
    if (numerals := cells.str.contains(_NUMERAL)).sum() > 0.7 * len(cells):
        return (
            "number" if numerals.all() or not _are_codes(cells, table.names[index]) else "category"
        )
    varied, mark = cells.n_unique() > len(cells) / 2, separator_of(cells, separator)
    entries = cells if mark is None else cells.str.split(mark).explode()
    if varied and entries.str.count_matches(r"\S+").sum() >= 2.5 * len(entries):
        return "text"
    if mark is not None:
        return "list"
    if cells.n_unique() <= 0.9 * len(cells):
        return "category"
    if cells.str.contains(r"^\W{0,2}\d").sum() > len(cells) / 2:  # Not an id or a URL, then.
        warn(
            f"{table.source}: the column {table.names[index]!r} is not used, since cells such as "
            f"{cells[0]!r} are no plain numbers. Convert it, or set its kind with --feature-types "
            "(feature_types= in Python).",
            DataWarning,
        )
    return "ignore"
