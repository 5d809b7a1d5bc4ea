"""What a column's cells look like, as evidence of its role."""

from dataclasses import replace

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.tables.numbers import MISSING, as_text, number_column
from coembed.tables.table import Table
from coembed.tables.times import could_be_times

FEWEST_TELLING_ROWS = 5  # Fewer can look like anything.

_SAMPLE = 1000
_SIGNS = {
    **dict.fromkeys(("1", "+1", "1.0", "1,0", "true", "yes", "y", "t"), 1.0),
    **dict.fromkeys(("positive", "pos", "active", "like", "liked"), 1.0),
    **dict.fromkeys(("negative", "neg", "inactive", "dislike", "disliked"), -1.0),
    **dict.fromkeys(("0", "-1", "0.0", "-1.0", "0,0", "-1,0", "false", "no", "n", "f"), -1.0),
    **dict.fromkeys((*MISSING, "unknown"), 0.0),
}
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4})($|[T ])"
# From 1995 to 2033 in seconds or a finer unit, or packed as in 20240131.
_STAMP = r"^(([89]|1\d)\d{8}(\d{3}){0,3}|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?)(\.\d+)?$"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$"


def text_in(table: Table, index: int, n_rows: int | None = _SAMPLE) -> pl.Series:
    """Return the first cells of a column as text. All are empty if they cannot be text."""
    head = replace(
        table, names=[table.names[index]], columns=[table.columns[index][: n_rows or len(table)]]
    )
    try:
        return as_text(head.column(0))
    except (InputError, pl.exceptions.PolarsError):
        return pl.Series([""] * len(head), dtype=pl.String)


def _all_match(table: Table, index: int, pattern: str) -> bool:
    cells = text_in(table, index)
    cells = cells.filter(cells != "")
    return len(cells) > 0 and bool(cells.str.contains(pattern).all())


def holds_numbers(table: Table, index: int) -> bool:
    """Say whether the cells are numbers."""
    return _all_match(table, index, _NUMBER)


def holds_dates(table: Table, index: int) -> bool:
    """Say whether the cells spell dates."""
    if _all_match(table, index, _DATE):
        return True
    cells = text_in(table, index, 20)  # With the names of months, which are slow to read.
    worded = cells.str.contains(r"\p{L}{3}") & cells.str.contains(r"\b(19|20)\d\d\b")
    return len(cells) > 0 and bool(worded.all()) and could_be_times(cells)


def holds_times(table: Table, index: int) -> bool:
    """Say whether the cells are dates, or numbers that are the size of Unix time."""
    return holds_dates(table, index) or _all_match(table, index, _STAMP)


def holds_measures(table: Table, index: int) -> bool:
    """Say whether the cells are dates or have fractions, as ids do not."""
    fractional = text_in(table, index).str.contains(r"[.,]\d*[1-9]").any()
    return holds_dates(table, index) or (bool(fractional) and holds_numbers(table, index))


def holds_stars(table: Table, index: int) -> bool:
    """Say whether many cells are all ratings from 1 to 5."""
    stars = r"^[1-5](\.0)?$"
    likely = len(table) >= 20 and _all_match(table, index, stars)
    return likely and bool(text_in(table, index, None).str.contains(stars).all())


def holds_words(table: Table, index: int) -> bool:
    """Say whether the cells are text other than numbers and dates."""
    lettered = text_in(table, index).str.contains(r"\p{L}").any()
    return bool(lettered) and not (holds_numbers(table, index) or holds_dates(table, index))


def numbers_rows(table: Table, index: int) -> bool:
    """Say whether a column has another whole number in every row, as an index does."""
    if len(table) < FEWEST_TELLING_ROWS or not _all_match(table, index, r"^\d+$"):
        return False
    numbers = text_in(table, index, None).cast(pl.Int64, strict=False)
    counts_up = (numbers.diff() == 1).all()  # Otherwise rows were dropped or shuffled.
    return bool(numbers.is_unique().all() and (counts_up or len(table) >= 2 * FEWEST_TELLING_ROWS))


def settles(table: Table, first: int, second: int) -> bool:
    """Say whether each value of the `first` column goes with one value of the `second`."""
    both = pl.DataFrame({"a": text_in(table, first, None), "b": text_in(table, second, None)})
    return both.n_unique() == both["a"].n_unique()


def signs_in(table: Table, index: int, n_rows: int | None = None) -> FloatArray:
    """Return 1 for yes, -1 for no, 0 for unknown and NaN for anything else."""
    words = text_in(table, index, n_rows).str.to_lowercase()
    return words.replace_strict(_SIGNS, default=np.nan, return_dtype=pl.Float64).to_numpy()


def answers_in(table: Table, index: int) -> set[float]:
    """Return which of yes (1) and no (-1) a column has, or nothing if it has other cells too."""
    if np.isnan(signs_in(table, index, _SAMPLE)).any():
        return set()
    signs = signs_in(table, index)
    return set() if np.isnan(signs).any() else set(np.unique(signs[signs != 0]).tolist())


def weight_column(table: Table, index: int) -> FloatArray:
    """Return a column of weights, in which yes is 1 and no is 0."""
    if not answers_in(table, index):
        return number_column(table, index)
    signs = signs_in(table, index)
    if (blank := np.flatnonzero(signs == 0)).size:
        problem = "the number, or yes or no, is missing. Fill in or remove the row."
        raise table.error(index, int(blank[0]), problem)
    return np.maximum(signs, 0.0)


def holds_lists(table: Table, index: int, tuples: bool = True) -> bool:
    """Say whether cells are lists in brackets, as Python, JSON, NumPy and SQL write them."""
    cells = text_in(table, index)
    opening, closing = (r"[\[{(]", r"[\]})]") if tuples else (r"[\[{]", r"[\]}]")
    wrapped = cells.filter(cells.str.contains(rf"(?s)^(\w*\()?{opening}.*{closing}$|^c\(.*\)$"))
    # Neither a lone word in brackets nor an interval such as (0, 10] is a list.
    several = wrapped.str.contains(r"""[,;'"\s]|^\[\d*\]$""")
    intervals = wrapped.str.contains(r"^\([^,]*,[^,]*\]$|^\[[^,]*,[^,(]*\)$")
    plain = wrapped.str.contains(r"""^[\[{](['"].*['"]|\w*\d(, ?\w*\d){1,}).$""").any()
    return bool(
        (plain or (len(wrapped) > len(cells) / 2 and several.any())) and not intervals.any()
    )


def bare_list_lengths(table: Table, index: int, marks: str) -> set[int]:
    """Return the numbers of parts in cells that one of the `marks` joins as lists, if any does."""
    cells = text_in(table, index).unique()
    for mark in marks:
        # Digits are masked, as the ids of a large catalogue seldom recur but look alike.
        parts = cells.str.replace_all(r"\d+", "0").str.split(mark)
        parts = parts.list.eval(pl.element().str.strip_chars())
        # In a list, unlike a title or a compound key, a part may come first or later.
        first, later = parts.list.first(), parts.list.slice(1).explode().drop_nulls()
        moving = min(first.is_in(later.implode()).sum(), (parts.list.len() > 1).sum())
        if len(cells) >= 3 and moving > len(cells) / 5:
            return set(parts.list.len())
    return set()
