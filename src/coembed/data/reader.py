"""The one way in for tables: files of any supported format, frames, and plain Python."""

import io
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import polars as pl
from scipy.sparse import sparray, spmatrix

from coembed.core.errors import InputError
from coembed.data.delimited import Grid, split
from coembed.data.header import Expectation, to_table
from coembed.data.names import role_of
from coembed.data.table import Table
from coembed.data.text import decode, read_bytes

Other = TypeVar("Other")


@dataclass(frozen=True, slots=True)
class TableFile:
    """A file, and whatever about it is not to be detected."""

    path: Path
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> pl.DataFrame:
    """Read a delimited, Parquet or xlsx file, gzipped or not, as the estimators do.

    Cells of delimited and xlsx files stay text, so the ids ``007`` and ``7`` stay apart.

    Parameters
    ----------
    path
        The file. Its format is told from its content.
    header
        Whether the first row names the columns. Unnamed ones become ``column_0``, ``column_1``...
    separator
        What stands between cells. ``" "`` means any run of spaces and tabs.
    encoding
        A Python codec name.
    sheet
        The name of a workbook's sheet, or its position from 0.
    """
    table = as_table(TableFile(Path(path), header, separator, encoding, sheet), "", Expectation())
    return pl.DataFrame([column.to_native() for column in table.columns])


def as_file(data: Any) -> Any:
    """Return a path as a `TableFile`, and anything else as it is."""
    return TableFile(Path(data)) if isinstance(data, str | os.PathLike) else data


def as_table(data: Any, what: str, expected: Expectation) -> Table:
    """Accept a path, a frame, a dict of columns, rows or single values. `what` names it."""
    if isinstance(data := as_file(data), TableFile):
        return read_file(data, expected)
    if isinstance(data, Table):
        return data
    if nw.dependencies.is_into_series(data):
        series = nw.from_native(data, series_only=True)
        return Table.of_frame(series.alias("0").to_frame().to_native(), what)
    if hasattr(data, "collect_schema") or hasattr(data, "columns"):
        return Table.of_frame(data, what)
    if isinstance(data, Mapping):
        if not any(role_of(str(key)) or key in expected.names for key in data):
            raise InputError(
                f"{what}: the keys of a dict must be column names, such as 'user' and 'item'. "
                "For a dict from users to their items, give (user, item) tuples."
            )
        return Table.of_columns(data, what)
    if isinstance(data, np.ndarray):
        return Table.of_rows(np.atleast_1d(data).tolist(), what)
    if isinstance(data, Iterable) and not isinstance(data, bytes | io.IOBase | sparray | spmatrix):
        return Table.of_rows(list(data), what)
    raise InputError(
        f"{what}: {type(data).__name__} is not a table. Give a path, a data frame or a list."
    )


def read_file(
    file: TableFile,
    expected: Expectation,
    parse: Callable[[str], Other | None] = lambda _: None,
    unpack: Callable[[bytes, str], Other | None] = lambda *_: None,
) -> Table | Other:
    """Read a table, unless `unpack` knows the bytes, or `parse` the text, as another format."""
    content, name = read_bytes(file.path.expanduser()), str(file.path)
    if (unpacked := unpack(content, name)) is not None:
        return unpacked
    if content.startswith(b"PAR1\x15") or (content.startswith(b"PAR1") and b"\0" in content):
        try:
            return Table.of_frame(pl.read_parquet(io.BytesIO(content)), name)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise InputError(
                f"{name}: the Parquet data is damaged or cut short. Copy the file again."
            ) from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return to_table(_read_sheet(content, file.sheet, name), file.header, expected, name)
    text = decode(content, file.encoding, name)
    del content
    if (other := parse(text)) is not None:
        return other
    grid = split(text, file.separator, name, spaces=not expected.one_column)
    return to_table(grid, file.header, expected, name)


def _read_sheet(content: bytes, sheet: str | int | None, name: str) -> Grid:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        titles = book.sheet_names
        if sheet is not None:
            by_position = dict(zip(map(str, range(len(titles))), titles, strict=True))
            titles = [str(sheet) if sheet in titles else by_position.get(str(sheet), "")]
        frames = [
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for title in titles
            if title
        ]
    except fastexcel.FastExcelError:
        raise InputError(
            f"{name}: this is an archive or a damaged workbook, not a table. "
            "Unpack it, or give a CSV, TSV, Parquet or xlsx file."
        ) from None
    frames = [frame for frame in frames if not frame.is_empty()] or frames[:1]
    if len(frames) != 1:
        raise InputError(
            f"{name}: its sheets are {', '.join(map(repr, book.sheet_names))}. "
            "Choose one with --sheet (sheet= in read_table)."
        )
    height, width = frames[0].shape
    by_row = np.arange(height * width).reshape(width, height).T.ravel()
    cells = pl.concat([pl.Series([], dtype=pl.String), *frames[0].get_columns()]).gather(by_row)
    rows = np.arange(1, height + 1)
    return Grid.of(cells.fill_null("").str.strip_chars(), rows * width, rows, None)
