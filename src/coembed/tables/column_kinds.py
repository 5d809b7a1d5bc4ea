"""Which kind of feature a column holds: a number, a category, a list or text."""

import re

import narwhals as nw
import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.tables.lists import spelled_lists
from coembed.tables.names import plain
from coembed.tables.numbers import are_missing, as_text, number_column
from coembed.tables.table import Table
from coembed.tables.times import day_column
from coembed.tables.tokens import count_words

KINDS = ("number", "category", "list", "text", "ignore")
TEXT_NAMES = (
    "text", "sentence", "review", "comment", "commenttext", "message", "title", "body", "content",
    "tweet", "headline", "description", "abstract", "question", "utterance", "query",
)  # fmt: skip
_NUMERAL = r"^[-+\u2212]?\.?\d([\d.,]|[\s'\u2019]\d{3})*([eE][-+]?\d+)?$"

# What pandas, R, Spark and people call a column that counts the rows.
_COUNTERS = r"column0|unnamed\d|level0|indexlevel\d|index|idx|(row|line|serial|sr?|sl)?(no|nr)"
_COUNTERS += r"|row(id|num|number|index|names?)?"
_POSTCODES = ("zip", "zipcode", "postcode", "postalcode")
_OVERRIDE = "set its kind with --feature-types (feature_types= in Python)"


def text_of(table: Table, index: int) -> pl.Series:
    """Return a column as stripped text, in which a gap is empty."""
    if (column := table.column(index)).dtype.is_nested():
        raise table.error(index, None, "its cells hold lists. Give one text in each.")
    return as_text(column)


def numbers_of(table: Table, index: int) -> FloatArray:
    """Return a feature's numbers, with NaN for gaps. Dates and durations count in days."""
    if _declared(table, index) == nw.Duration:
        spans = table.columns[index].to_numpy().astype("timedelta64[us]")
        return np.asarray(spans / np.timedelta64(1, "D"), np.float64)
    days = day_column(table, index)
    return number_column(table, index, allow_missing=True) if days is None else days


def _declared(table: Table, index: int) -> object:
    """Return a column's type in its own frame, which `Table.column` may not keep."""
    return getattr(table.columns[index], "dtype", None)


def _flag(table: Table, index: int, finding: str, remedy: str) -> None:
    name = table.names[index]
    warn(f"{table.source}: the column {name!r} {finding}. {remedy}, or {_OVERRIDE}.", DataWarning)


def separator_of(cells: pl.Series, given: str | None) -> str | None:
    """Return `given`, or else a usual mark, if it is in more than a tenth of the cells."""
    marks = ("|", ";") if given is None else (given,)
    return next(
        (m for m in marks if cells.str.contains(m, literal=True).sum() > len(cells) / 10), None
    )


def _is_named_id(name: str) -> bool:
    return re.search(r"(^|[\W_])(?i:id)$|[a-z](Id|ID)$", name.strip()) is not None


def _numbers_the_rows(table: Table, index: int) -> bool:
    """Say whether a column is named like an id, or is the index that pandas or R wrote."""
    name = table.names[index]
    if _is_named_id(name):
        return bool(text_of(table, index).is_unique().all())
    if not (table.named and (name.strip() in ("", "#") or re.fullmatch(_COUNTERS, plain(name)))):
        return False
    cells = text_of(table, index)
    return bool(cells.is_unique().all() and cells.str.contains(r"^\d+$").all())


def _kind_of_numbers(table: Table, index: int) -> str:
    """Tell quantities from whole numbers that only name something."""
    name, cells = table.names[index], table.column(index)
    if _declared(table, index) == nw.Categorical:
        return "category"
    values = cells.cast(pl.Float64, strict=False).drop_nulls()
    if not len(values) or (values != values.floor()).any():
        return "number"
    if _is_named_id(name) or plain(name) in _POSTCODES:
        lone = values.n_unique() > 0.9 * len(values) and len(table.names) > 1
        return "ignore" if lone else "category"
    counts = len(table) >= 20 and values[0] in (0, 1) and (values.diff() == 1).all()
    if counts and len(table.names) > 1 and table.row_ids is None:
        _flag(table, index, "counts the rows, and is used as a number", "Remove it")
    return "number"


def _kind_of_lists(table: Table, index: int, entries: pl.Series) -> str:
    fractions = entries.cast(pl.String).str.contains(r"^-?\d*\.\d*[1-9]\d*([eE][-+]?\d+)?$")
    if fractions.sum() > len(entries) / 2 and entries.n_unique() > len(entries) / 2:
        _flag(table, index, "is not used, since it holds vectors", "Give each entry a column")
        return "ignore"
    return "list"


def _are_codes(cells: pl.Series, name: str) -> bool:
    """Say whether a column of digits and a few letters holds something like postcodes."""
    padded = cells.str.contains(r"^0\d+$").any() and cells.str.len_chars().n_unique() == 1
    return padded or plain(name) in _POSTCODES


def kind_of(table: Table, index: int, separator: str | None) -> str:
    """Infer which of `KINDS` a column is."""
    if _declared(table, index) == nw.Duration:
        return "number"
    column = table.column(index)
    dtype = column.dtype
    if dtype in (pl.Struct, pl.Object):
        _flag(table, index, f"is not used, since it holds {dtype}", "Convert it")
        return "ignore"
    if dtype.is_nested():
        entries = column.explode().drop_nulls()
        return (
            _kind_of_lists(table, index, entries)
            if entries.dtype.is_float() or entries.dtype == pl.String
            else "list"
        )
    if len(table.names) > 1 and _numbers_the_rows(table, index):
        return "ignore"
    if dtype.is_numeric():
        return _kind_of_numbers(table, index)
    try:
        if dtype == pl.Boolean or day_column(table, index) is not None:
            return "number"
    except InputError as error:  # Such as 01/02/2024 throughout, which can still be categories.
        warn(f"{error} The column is not read as dates. To agree, {_OVERRIDE}.", DataWarning)
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    return _kind_of_text(table, index, separator)


def kind_preferring_text(table: Table, index: int, separator: str | None) -> str:
    """Do as `kind_of`, but take sentences that repeat for text, and short ones by their name."""
    kind = kind_of(table, index, None if separator and separator.isspace() else separator)
    if kind in ("text", "number") or table.column(index).dtype != pl.String:
        return kind
    cells, named = text_of(table, index), plain(table.names[index]) in TEXT_NAMES
    cells = cells.filter(cells != "")
    words = count_words(cells) / max(len(cells), 1)
    if kind == "list":
        is_text = named and words >= 2.5 and not spelled_lists(cells, separator)
    elif named or len(table.names) == 1:
        is_text = words >= 1.5 or (named and kind == "ignore")
    else:
        is_text = words >= 5
    if is_text or not (separator and separator.isspace()):
        return "text" if is_text else kind
    return kind_of(table, index, separator)


def _kind_of_text(table: Table, index: int, separator: str | None) -> str:
    cells = text_of(table, index)
    cells = cells.filter(~are_missing(cells))
    # A column of numbers with a few typing errors must be refused, not taken for categories.
    if (numerals := cells.str.contains(_NUMERAL)).sum() > 0.7 * len(cells):
        if numerals.all():
            return _kind_of_numbers(table, index)
        name = table.names[index]
        return "category" if _are_codes(cells, name) or _is_named_id(name) else "number"
    if lists := spelled_lists(cells, separator):
        listed = [entry for own in lists.values() for entry in own or ()]
        return _kind_of_lists(table, index, pl.Series(listed, dtype=pl.String))
    varied, mark = cells.n_unique() > len(cells) / 2, separator_of(cells, separator)
    entries = cells if mark is None else cells.str.split(mark).explode()
    if varied and count_words(entries) >= 2.5 * len(entries):
        return "text"
    if mark is not None:
        return "list"
    if cells.n_unique() <= 0.9 * len(cells):
        return "category"
    if cells.str.contains(r"^\W{0,2}\d").sum() > len(cells) / 2:  # Not an id or a URL, then.
        finding = f"is not used, since cells such as {cells[0]!r} are no plain numbers"
        _flag(table, index, finding, "Convert it")
    return "ignore"
