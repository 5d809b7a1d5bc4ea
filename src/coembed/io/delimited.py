"""From text to a grid of cells, finding the separator.

Not csv or Polars: both misread the cell ``"Weird Al" live``, neither cuts at ``::``, Polars pads a
short row silently, and csv.Sniffer cuts ``1,5;2,5`` at its commas.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.arrays import BoolArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.io.text import long_lines
from coembed.tables.table import distinct_cells

# When spaces may be found to separate: if they cut most lines alike, all lines alike, or never.
Spaces = Literal["any", "even", "never"]

_SEPARATORS = ("\t", "::", ";", "|", ",")
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SAMPLE_CHARACTERS = 1 << 16
_BLOCK_CHARACTERS = 1 << 21  # Cutting text takes about ten times its size in memory.
_UNPAIRED = re.compile(r'"(?<!"")(?:"")*(?!")')  # A run of an odd number of quotation marks.


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows that hold anything, as one run of cells. An empty cell is an empty string."""

    texts: pl.Series
    codes: IntArray  # Each cell's place in `texts`, which takes a quarter of the memory of a text.
    starts: IntArray  # Where each row begins in `codes`.
    widths: IntArray
    filled: IntArray  # Each row's width without its trailing empty cells.
    lines: IntArray  # The line of the file on which each row begins, from 1.
    separator: str | None
    skipped: IntArray  # The lines of empty rows that are as wide as the widest.

    @classmethod
    def of(
        cls,
        texts: pl.Series,
        codes: IntArray,
        ends: IntArray,
        lines: IntArray,
        separator: str | None,
    ) -> "Grid":
        """Take rows that stop before the cells `ends`, leaving out empty ones."""
        widths = np.diff(ends, prepend=0)
        starts = ends - widths
        # Writers quote an empty cell that is alone in its row, to tell it from an empty line.
        holding = texts.is_not_null() if widths.max(initial=0) == 1 else texts.fill_null("") != ""
        used = holding.to_numpy()[codes]
        gaps = np.append(0, np.flatnonzero(used[:-1] > used[1:]) + 1)  # Where empty runs begin.
        filled = np.where(used[ends - 1], ends, gaps[np.searchsorted(gaps, ends) - 1]) - starts
        keep, skipped = filled > 0, lines[(filled <= 0) & (widths >= filled.max(initial=0))]
        grid = cls(texts.fill_null(""), codes, starts, widths, filled, lines, separator, skipped)
        return grid[keep]

    def __len__(self) -> int:
        return self.starts.size

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> "Grid":
        parts = ("starts", "widths", "filled", "lines")
        return replace(self, **{part: getattr(self, part)[rows] for part in parts})

    def row(self, index: int) -> list[str]:
        start = self.starts[index]
        return self.texts.gather(self.codes[start : start + self.filled[index]]).to_list()

    def column(self, index: int) -> pl.Series:
        """Return a column, with empty cells for rows that are too short."""
        column = self.texts.gather(self.codes[self.starts + np.minimum(index, self.widths - 1)])
        short = np.flatnonzero(self.widths <= index)
        return column.scatter(short, "") if short.size else column


def split(text: str, separator: str | None, name: str, *, spaces: Spaces, lists: bool) -> Grid:
    """Cut `text` into cells. Lines that are `lists` may have any number of them."""
    if separator is None and re.match(r'\s*+(\[[\["\n]|\{\n)', text):
        raise InputError(f"{name}: this is JSON that is no list of objects. Give one for each row.")
    if declared := re.match(r'"?sep=(.)"?.{0,40}\n', text):  # As Excel reads and writes it.
        text, separator = text[declared.end() - 1 :], separator or declared[1]
    if separator is None:
        separator = _detect(text, name, spaces)
    elif not separator or set(separator) & set('"\n'):
        raise InputError(f"{separator!r} cannot separate cells. Use for example ',', ';' or 'tab'.")
    separator = _SPELLED.get(separator, separator)
    if not lists:
        _check_columns(text, separator, name)
    grid, unclosed = _tokenise(text, separator)
    # Tab-separated files are seldom quoted, so there a lone quotation mark is part of the cell.
    if unclosed is not None and grid.separator != "\t":
        raise InputError(
            f"{name}, line {unclosed}: a quotation mark opens a cell and is never closed. "
            "Close it or remove it."
        )
    if '"' in text:
        _flag_swallowed_rows(grid, name)
    return grid


def _check_columns(text: str, separator: str, name: str) -> None:
    """Refuse a line of too many cells by its beginning, before all the text is cut."""
    for start in long_lines(text, limits.COLUMNS):
        line = re.sub(r'"[^"]*"?', "x", text[start : start + (1 << 22)].partition("\n")[0])
        cells = line.split() if separator == " " else line.removesuffix(separator).split(separator)
        # Among many short lines, a long one of whole numbers may be a user's list.
        if len(cells) > limits.COLUMNS and (
            re.search(r"[^\d\s,;|:]", line) or len(text) > limits.COLUMNS * text.count("\n")
        ):
            limits.check_columns(len(cells), name)


def _flag_swallowed_rows(grid: Grid, name: str) -> None:
    """Warn of a quoted cell that holds just the separators of the rows that its lines would be."""
    feeds, marks = (
        grid.texts.str.count_matches(each, literal=True).to_numpy()
        for each in ("\n", str(grid.separator))
    )
    places = np.flatnonzero((feeds > 0)[grid.codes])
    rows, codes = np.searchsorted(grid.starts, places, side="right") - 1, grid.codes[places]
    if (like_rows := rows[marks[codes] == feeds[codes] * (grid.widths[rows] - 1)]).size:
        warn(
            f"{name}, line {grid.lines[like_rows[0]]}: a quoted cell takes in lines that look like "
            "rows. If they are, remove the stray quotation marks.",
            DataWarning,
        )


def _tokenise(text: str, separator: str) -> tuple[Grid, int | None]:
    """Return the grid, and the first line on which a quotation is left open."""
    between, padding = (r"[ \t]+", "") if separator == " " else (pl.escape_regex(separator), " *")
    # A token is a cell with what ends it. A quotation mark that does not enclose the whole cell
    # is an ordinary character.
    quoted, end = rf'{padding}"(?:[^"]|"")*"{padding}', rf"(?:{between}|\n)"
    texts, codes, ends, lines = [], [], [], []
    unclosed, n_texts, n_cells, line = None, 0, 0, 1
    for block in _blocks(text, f"(^|{between}){padding}$"):
        whole = pl.Series([block])
        if separator == " ":
            whole = whole.str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
        tokens, own = distinct_cells(whole.str.extract_all(rf"{quoted}{end}|[^\n]*?{end}")[0])
        stops = np.flatnonzero(tokens.str.ends_with("\n").to_numpy()[own]) + 1
        feeds = tokens.str.count_matches("\n", literal=True).to_numpy()[own]
        begins = line + np.cumsum(feeds, dtype=np.int64) - feeds
        bare = tokens.str.strip_suffix(separator).str.strip_chars().replace("", None)
        if '"' in block:
            opened = bare.str.contains(r'^"[^"]*$').fill_null(False).to_numpy()[own]
            unclosed = unclosed or (int(begins[opened.argmax()]) if opened.any() else None)
            inner = bare.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
            bare = inner.zip_with(bare.str.contains(r'^"(?:[^"]|"")*"$').fill_null(False), bare)
        texts.append(bare)
        codes.append(own.astype(np.int32) + np.int32(n_texts))
        ends.append(stops + n_cells)
        lines.append(begins[np.append(0, stops[:-1])])
        n_texts, n_cells, line = n_texts + len(bare), n_cells + own.size, line + int(feeds.sum())
    parts = np.concatenate(codes), np.concatenate(ends), np.concatenate(lines)
    del codes, ends, lines
    return Grid.of(pl.concat(texts, rechunk=True), *parts, separator), unclosed


def _blocks(text: str, before_cell: str) -> Iterator[str]:
    """Yield runs of whole lines, never ending one where a quoted cell may be open."""
    start = 0
    while start <= len(text):
        since, stop = start, _line_end(text, start + _BLOCK_CHARACTERS)
        # Only the last unpaired mark can have opened a cell that is still open.
        while last := _UNPAIRED.search(text[since:stop][::-1]):
            mark = stop - last.end()
            before = pl.Series([text[max(text.rfind("\n", 0, mark) + 1, mark - 200) : mark]])
            closing = before.str.contains(before_cell)[0] and _UNPAIRED.search(text, stop)
            if not closing:
                break
            since, stop = stop, _line_end(text, closing.end())
        yield text[start:stop] + "\n"
        start = stop + 1


def _line_end(text: str, place: int) -> int:
    return text.find("\n", place) % (len(text) + 1)


def _detect(text: str, name: str, spaces: Spaces) -> str:
    """Return the separator that cuts most of the first lines into equally many cells."""
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None][: 1 << 20]
    fits = {mark: _regularity(sample, mark) for mark in _SEPARATORS if mark in sample}
    best = max(fits.values(), default=0.0)
    if best < 0.5:
        by_spaces = 0.0 if spaces == "never" else _regularity(sample, " ")
        if spaces == "even" and by_spaces < 1 and re.search(r"[^\d\s]", sample):
            by_spaces = 0.0
        if by_spaces > best:
            return " "
        # In a list, a few ids may hold a comma.
        telling = {"\t", *sample.lstrip().partition("\n")[0]}
        if best == 0 or (best < 0.1 and telling.isdisjoint(fits)):
            return "\t"  # One column: any separator that does not occur will do.
    close = [mark for mark, share in fits.items() if share == best]
    if len(close) > 1 and "," in close and not re.search(r"\D,|,\D", sample):
        close.remove(",")  # Its commas are all decimal.
    if close[0] in ("\t", "::") or len(close) == 1:
        return close[0]
    raise InputError(
        f"{name}: cells could be separated by {close[0]!r} or by {close[1]!r}. "
        "Say which with --separator (separator= in read_table)."
    )


def _regularity(sample: str, separator: str) -> float:
    """Return the share of rows that have the commonest number of cells above one."""
    widths = _tokenise(sample, separator)[0].widths
    counts = np.bincount(widths[widths > 1], minlength=1)
    return float(counts.max()) / max(widths.size, 1)
