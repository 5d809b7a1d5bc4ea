"""The one way in for tables: files of any supported format, frames, and plain Python."""

import io
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import polars as pl
from scipy.sparse import sparray, spmatrix

from coembed.core.errors import InputError
from coembed.core.fork import require_polars
from coembed.data.header import Expectation, to_table
from coembed.io import adjacency, parquet
from coembed.io.delimited import split
from coembed.io.formats import refuse_other_formats
from coembed.io.json_lines import JSON_OPENING, read_json
from coembed.io.n_triples import TRIPLES_OPENING, read_triples
from coembed.io.sources import STANDARD_INPUT, TableFile, as_file, file_and_part, read_bytes
from coembed.io.text import check_lines, decode
from coembed.io.workbooks import read_sheet
from coembed.tables.names import role_of
from coembed.tables.table import Table, is_frame, with_index

Other = TypeVar("Other")


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> pl.DataFrame:
    r"""Read delimited text, JSON Lines, Parquet, xlsx or N-Triples, as the estimators do.

    Except in Parquet, cells stay text, so the ids `007` and `7` stay apart.

    Parameters
    ----------
    path : str or path-like
        The file, whose format is told from its content; a folder of Parquet files; or `"-"` for
        standard input.
    header : bool, optional
        Whether the first row names the columns. By default that is told from the content. Unnamed
        columns become `column_0`, `column_1` and so on.
    separator : str, optional
        What stands between cells. `" "` means any run of spaces and tabs. By default it is told
        from the content.
    encoding : str, optional
        A Python codec name, such as `"cp1251"`, for text that is not UTF-8.
    sheet : str or int, optional
        The name of a workbook's sheet, or its position from 0.

    Returns
    -------
    polars.DataFrame
        The table, in the order of the file.

    Raises
    ------
    InputError
        If the file cannot be read as a table.

    Examples
    --------
    >>> from pathlib import Path
    >>> from coembed import read_table
    >>> _ = Path("likes.csv").write_text("user,item\n007,tea\n7,jam\n")
    >>> read_table("likes.csv").rows()
    [('007', 'tea'), ('7', 'jam')]
    """
    table = as_table(TableFile(Path(path), header, separator, encoding, sheet), "", Expectation())
    table = with_index(table)
    return pl.DataFrame(dict(zip(table.names, map(nw.to_native, table.columns), strict=True)))


def as_table(data: Any, what: str, expected: Expectation) -> Table:
    """Accept a path, a frame, a dict of columns, rows or single values. `what` names it."""
    require_polars()
    if isinstance(data := as_file(data), TableFile):
        return read_file(data, expected)
    if isinstance(data, Table):
        return data
    if nw.dependencies.is_into_series(data):
        series = nw.from_native(data, series_only=True)
        return Table.of_frame(series.alias("0").to_frame().to_native(), what)
    if is_frame(data):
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
    require_polars()
    name, (path, _) = file.name, file_and_part(file.path)
    if path != STANDARD_INPUT and (os.path.isdir(path) or parquet.is_parquet(path)):  # noqa: PTH112
        return parquet.read_parquet(path, name)
    content = read_bytes(path, name)
    if (unpacked := unpack(content, name)) is not None:
        return unpacked
    if parquet.is_parquet(content):
        return parquet.read_parquet(content, name)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return to_table(read_sheet(content, file.part, name), file.header, expected, name)
    refuse_other_formats(content, name)
    text = decode(content, file.encoding, name)
    del content
    if file.separator is None and JSON_OPENING.match(text):
        return read_json(text, name)
    check_lines(text, name)
    if file.separator is None and TRIPLES_OPENING.match(text):
        return read_triples(text, name)
    if (other := parse(text)) is not None:
        return other
    listed = file.path.name.lower().endswith(adjacency.SUFFIXES)
    grid = split(
        text, file.separator, name, spaces="any" if listed else expected.spaces, lists=listed
    )
    del text
    if file.header and listed:
        grid = grid[1:]
    lists = adjacency.read_lists(grid, name, listed) if listed or not file.header else None
    return to_table(grid, file.header, expected, name) if lists is None else lists
