"""From a grid of cells to named columns: titles, the header, and rows of the wrong length."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.errors import DataWarning, InputError, warn
from coembed.io.delimited import Grid, Spaces
from coembed.tables.names import USER_SIDES, plain, role_of, unnamed
from coembed.tables.numbers import MISSING, are_missing
from coembed.tables.table import NoRows, Table

_MAX_TITLE_ROWS = 30
_TELLING_COLUMNS = 200  # More say nothing new about a header.
_MOST_NAMESAKES = 1000
_TOTALS = ("total", "totals", "grandtotal", "sum")
_TYPED = r".+:(token|float)(_seq)?"  # As RecBole names its columns.
_NUMBER = r"^[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True, slots=True)
class Expectation:
    """What the caller knows about a file, which settles what the file alone may not."""

    names: tuple[str, ...] = ()  # Columns that were asked for.
    is_id: Callable[[str], bool] | None = None  # Whether a model knows this id.
    one_column: bool = False  # A list of ids is acceptable, so spaces do not separate.
    free_text: bool = False  # So is a column of sentences.
    in_order: bool = False  # Rows may be known only by their places.

    @classmethod
    def of_columns(cls, *columns: object) -> Self:
        """Expect those of the `columns` that are given by name, and not by position or None."""
        return cls(tuple(c for c in columns if isinstance(c, str) and not c.isdecimal()))

    @property
    def spaces(self) -> Spaces:
        return "never" if self.one_column else "even" if self.free_text else "any"


def to_table(grid: Grid, header: bool | None, expected: Expectation, name: str) -> Table:
    """Name the columns of `grid`. `header` is None to detect whether it has one."""
    if not len(grid):
        raise NoRows.of(name)
    limits.check_columns(int(grid.filled.max()), name)
    corner = header is not False and _lacks_corner(grid)
    first = None if header is False else 0 if corner else _named_row(grid, expected)
    if first is not None:
        if header is None and _could_be_data(grid, first, expected):
            raise _doubt(grid[first:], name)
        header = True
    else:
        first = _first_full_row(grid)
        if header is None:
            header = _starts_with_header(grid[first:], expected, name)
        set_apart = first and grid.lines[first] > grid.lines[first - 1] + 1
        if not (header or set_apart):  # A short first row could as well be damaged data.
            first = next((k for k in range(first) if not _is_comment(grid.row(k))), first)
    if first:
        warn(f"{name}: skipped what is above line {grid.lines[first]} as a title.", DataWarning)
    grid = grid[first:]
    return _of_rows(grid, [""] * corner + grid.row(0) if header else [], expected, name)


def _of_rows(grid: Grid, head: list[str], expected: Expectation, name: str) -> Table:
    body, width = grid[bool(head) :], len(head) or int(np.bincount(grid.widths).argmax())
    _check_widths(body, width, name)
    width = len(head) or min(width, int(grid.filled.max()))
    columns, lines = [body.column(k) for k in range(width)], body.lines
    del body
    repeats = np.all([(columns[k] == cell).to_numpy() for k, cell in enumerate(head)], axis=0)
    if head and repeats.any():  # As in files that were joined.
        columns, lines = [column.filter(~repeats) for column in columns], lines[~repeats]
        warn(f"{name}: skipped {repeats.sum():,} repeats of the header.", DataWarning)
    empty = grid.skipped[(grid.skipped > grid.lines[0]) & (grid.skipped < grid.lines[-1])]
    if empty.size and expected.in_order:
        warn(f"{name}, line {empty[0]}: skipped {empty.size:,} empty rows.", DataWarning)
    last = columns[0][-1] if lines.size > 1 else ""
    if plain(last) in _TOTALS and (columns[0] == last).sum() == 1:
        problem = f"{last!r} is read as data. If it is a sum, remove it."
        warn(f"{name}, line {lines[-1]}: {problem}", DataWarning)
    frame, seen = {}, Counter[str]()
    for k, column in enumerate(columns):
        if (label := head[k].strip() if head else "") or (column != "").any():
            # Repeated names are padded with spaces, so that they differ yet are seen as rivals.
            label = label or unnamed(k)
            frame[label + " " * seen[label]] = column.replace("", None)
            seen[label] += 1
        if seen[label] > _MOST_NAMESAKES:
            raise _doubt(grid, f"{name} (over {_MOST_NAMESAKES:,} columns are named {label!r})")
    return Table.of_frame(pl.DataFrame(frame), name, lines=lines, separator=grid.separator)


def _lacks_corner(grid: Grid) -> bool:
    """Say whether a header is one short because, as R writes it, the row names have none."""
    row, below = grid.row(0), grid[1:1000]
    short = len(row) > 2 and len(below) > 1 and np.all(below.widths == grid.widths[0] + 1)
    if not short or _is_comment(row) or any(re.match(_NUMBER, cell) for cell in row):
        return False
    first, second = (below.column(k).str.contains(r"\d[-/:]\d").all() for k in (0, 1))
    if role_of(row[0]) == "other" and first and not second:  # It names the times below it.
        return False
    return below.column(0).is_unique().all() and below.column(len(row)).str.contains(_NUMBER).any()


def _named_row(grid: Grid, expected: Expectation) -> int | None:
    """Find a row near the top that names two different kinds of column, or all of its one."""
    asked = {plain(name) for name in expected.names}
    one_column = grid.filled.max() == 1
    for index in range(min(len(grid), _MAX_TITLE_ROWS)):
        row = grid.row(index)
        kinds = {plain(cell) if plain(cell) in asked else role_of(cell) for cell in row} - {None}
        if len(kinds) < (1 if one_column else 2):
            continue
        # What looks like data above it, or a model's own id in it, makes it data too.
        is_id = expected.is_id
        if (is_id and all(map(is_id, row[:2]))) or (index and _recurs(grid)):
            return None
        return index if index == 0 or not one_column else None
    return None


def _could_be_data(grid: Grid, index: int, expected: Expectation) -> bool:
    """Say whether a row with usual names, such as guest,book, may as well be a pair of ids."""
    row, asked = grid.row(index), set(map(plain, expected.names))
    if any(w in asked or w == role_of(w) or w.endswith("id") for w in map(plain, row)):
        return False
    below_row = index > 0 and _first_full_row(grid) < index and grid.filled[index - 1] == len(row)
    numbered = len(row) < 5 and any(re.match(_NUMBER, cell) and cell != "0" for cell in row)
    like_data = below_row or numbered or _recurs(grid[index:])
    return like_data and not _looks_like_names(row, grid[index + 1 : 1000])


def _is_comment(row: list[str]) -> bool:
    return row[0] in ("#", "%") or row[0].startswith(("# ", "% ", "// "))


def _first_full_row(grid: Grid) -> int:
    """Skip comments, and rows at the top with less in them than the table's."""
    usual = int(np.bincount(grid.filled).argmax())
    for index in range(min(len(grid) - 1, _MAX_TITLE_ROWS)):
        row = grid.row(index)
        if not (_is_comment(row) or len(row) < min(usual, 2) or grid.widths[index] < usual):
            return index
    return 0


def _recurs(grid: Grid) -> bool:
    """Say whether a cell of the first row comes again in its column, as no name would."""
    below, cells = grid[1:], [(k, cell) for k, cell in enumerate(grid.row(0)) if cell]
    n_telling = min(_TELLING_COLUMNS, 2 * grid.codes.size // len(grid))
    matches = [(below.column(k) == cell).to_numpy() for k, cell in cells[:n_telling]]
    return bool((np.any(matches, axis=0) & ~np.all(matches, axis=0)).any())


def _starts_with_header(grid: Grid, expected: Expectation, name: str) -> bool:
    row = grid.row(0)
    made_up = any(cell in (unnamed(k), unnamed(k + 1)) for k, cell in enumerate(row))
    if made_up or all(re.fullmatch(_TYPED, cell) for cell in row):  # Polars counts from 1.
        return True
    names = set(map(plain, expected.names))
    if asked := [k for k, cell in enumerate(row) if plain(cell) in names]:
        again = (grid.column(asked[0]) == row[asked[0]]).sum() > 1  # As the label y, beside n.
        if len(asked) == 1 and again and _recurs(grid) and not _looks_like_names(row, grid[1:1000]):
            raise _doubt(grid, name)
        return True
    if len(row) > 1 and not row[0] and all(row[1:]) and (grid[1:].column(0) != "").all():
        # The corner above a column of row names, unless it is a gap in a row of numbers.
        numbers = row[1] != "0" and all(re.match(_NUMBER, cell) for cell in row[1:])
        return not numbers or grid.column(0).is_unique().all()
    # pandas writes positions for columns without names, and data can begin like that too.
    positions = len(row) > 2 and row == [str(k) for k in range(len(row))]
    if not positions:
        known = expected.is_id is not None and any(map(expected.is_id, row[:_TELLING_COLUMNS]))
        # In a list, an unknown id is reported, where a dropped one would not be.
        if known or len(grid) == 1 or len(row) == 1 or _recurs(grid):
            return False
        if (verdict := _looks_like_names(row, grid[1:1000])) is not None:
            return verdict
    raise _doubt(grid, name)


def _doubt(grid: Grid, name: str) -> InputError:
    return InputError(
        f"{name}, line {grid.lines[0]}: {', '.join(map(repr, grid.row(0)[:6]))} could be column "
        "names or data. Say which with --header or --no-header (header= in read_table)."
    )


def _looks_like_names(row: list[str], below: Grid) -> bool | None:
    """Compare the spelling of each cell with that of its column. None if that settles nothing."""
    if any(re.match(_NUMBER, cell) for cell in row):
        return False
    n_words, n_unlike, n_alike, n_same = 0, 0, 0, 0
    for k, cell in enumerate(row[:_TELLING_COLUMNS]):
        column = below.column(k)
        column = column.filter(~are_missing(column))
        if cell.lower() in MISSING or not (len(column) and column.str.contains(r"\d").all()):
            continue
        if column.str.contains(_NUMBER).all() or role_of(cell) in USER_SIDES:
            code = re.fullmatch(r"[A-Z]?(\d{5,})[A-Z]?", cell)  # As 85123A, above 71053.
            n_words += not (code and (column.str.len_chars() == len(code[1])).any())
            continue
        same_form = (column.str.replace_all(r"\d+", "0") == re.sub(r"\d+", "0", cell)).any()
        has_digit = re.search(r"\d", cell) is not None
        n_same += same_form
        n_unlike += not has_digit
        n_alike += has_digit and (same_form or (column.str.len_chars() == len(cell)).any())
    if n_words > n_same or (n_unlike > 1 and not n_alike):
        return True
    return False if n_alike and not (n_unlike or n_words) else None


def _check_widths(grid: Grid, width: int, name: str) -> None:
    wrong = np.flatnonzero((grid.widths < width) | (grid.filled > width))
    if wrong.size:
        row = wrong[0]
        found = grid.widths[row] if grid.widths[row] < width else grid.filled[row]
        lists = " If each line is an id and then its items, name the file .adjlist."
        raise InputError(
            f"{name}, line {grid.lines[row]}: this row has {found} cells where the table has "
            f"{width} columns. Give every row the same columns, and put quotation marks around "
            f"cells that contain the separator.{lists * (wrong.size > len(grid) / 5)}"
        )
