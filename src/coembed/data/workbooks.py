"""From a workbook to the grid of one sheet."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.errors import InputError
from coembed.data.delimited import Grid

_CELL_BYTES = 32  # The library stores every cell up to the furthest that is used.
_PLACE = r"""<(?:\w+:)?(?:c|row)\s[^<>]*?\br\s*=\s*["'][A-Za-z]*\d+"""


def read_sheet(content: bytes, sheet: str | int | None, name: str) -> Grid:
    """Read the sheet with this name or position, or else the only one that holds anything."""
    import fastexcel

    try:
        if content.startswith(b"PK"):
            _check_size(content, name)
        book = fastexcel.read_excel(content)
        titles = book.sheet_names
        if sheet is not None:
            by_position = dict(zip(map(str, range(len(titles))), titles, strict=True))
            titles = [str(sheet) if sheet in titles else by_position.get(str(sheet), "")]
        frames = [_as_text(book, title) for title in titles if title]
    except InputError:
        raise
    except (
        *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error),
        *(EOFError, RuntimeError, ValueError),
    ):
        raise InputError(
            f"{name}: this is an archive or a damaged workbook, not a table. "
            "Unpack it, or give a CSV, TSV, Parquet or xlsx file."
        ) from None
    frames = [frame for frame in frames if not frame.is_empty()] or frames[:1]
    if len(frames) != 1:
        raise InputError(
            f"{name}: its sheets are {', '.join(map(repr, book.sheet_names))}. "
            "Choose one with --sheet (sheet= in read_table), or as FILE:SHEET."
        )
    height, width = frames[0].shape
    by_row = np.arange(height * width).reshape(width, height).T.ravel()
    cells = pl.concat([pl.Series([], dtype=pl.String), *frames[0].get_columns()]).gather(by_row)
    rows = np.arange(1, height + 1)
    return Grid.of(cells.fill_null("").str.strip_chars(), rows * width, rows, None)


def _as_text(book: Any, title: str) -> pl.DataFrame:
    """Return the cells as a CSV would spell them."""
    texts, numbers = (
        book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, the library rounds numbers to nine decimals.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        text = number.cast(pl.String).zip_with(rounded, text)
        dated = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
        if dated.any() and text.filter(dated).str.ends_with(" 00:00:00").all():
            text = text.str.strip_suffix(" 00:00:00").zip_with(dated.fill_null(False), text)
        columns.append(text)
    return pl.DataFrame(columns)


def _check_size(content: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check_unpacked(size, len(content), name, "Save the sheet as CSV.")
        for member in members:
            # Reading a member here also holds it to the size that it declares.
            with archive.open(member) as part:
                text = part.read(member.file_size + 1).decode(errors="replace")
            remedy = "Delete stray cells far from the table, or save the sheet as CSV."
            limits.check_unpacked(_CELL_BYTES * _spanned_cells(text), len(content), name, remedy)


def _spanned_cells(xml: str) -> int:
    """Return the size of the rectangle from A1 that takes in every cell with content."""
    tags = pl.Series([xml]).str.extract_all(rf"{_PLACE}[^<>]*>")[0]
    tags = tags.filter(~tags.str.ends_with("/>"))
    places = tags.str.extract_groups(r"""\br\s*=\s*["']([A-Za-z]*)(\d+)""").struct.unnest()
    letters = places["1"].str.to_uppercase().unique().to_list()
    width = 0
    for letter in max(letters, key=lambda each: (len(each), each), default="")[:9]:
        width = 26 * width + ord(letter) - ord("A") + 1
    height = places["2"].cast(pl.Float64, strict=False).to_numpy().max(initial=0)
    return max(width, 1) * int(min(1e12, height))
