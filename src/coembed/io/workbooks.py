"""From a workbook to the grid of one sheet."""

import io
import re
import zipfile
import zlib
from typing import Any

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.errors import InputError
from coembed.io.delimited import Grid

_CELL_BYTES = 32  # The library stores every cell up to the furthest that is used.
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_FILLED = r"""<(?:\w+:)?(?:c|row)\s[^<>]*?\br\s*=\s*["'][A-Za-z]*\d+[^<>]*[^<>/]>"""


def read_sheet(content: bytes, sheet: str | int | None, name: str) -> Grid:
    """Read the sheet with this name or position, or else the only one that holds anything."""
    import fastexcel

    try:
        book = fastexcel.read_excel(_checked(content, name) if content[:2] == b"PK" else content)
        titles = book.sheet_names
        if sheet is not None:
            by_position = dict(zip(map(str, range(len(titles))), titles, strict=True))
            titles = [str(sheet) if sheet in titles else by_position.get(str(sheet), "")]
        frames = [_as_text(book, title) for title in titles if title]
    except InputError:
        raise
    except (fastexcel.FastExcelError, *_DAMAGED):
        raise InputError(
            f"{name}: this is a zip archive, another kind of document, or a locked or damaged "
            "workbook. Unpack it, or give a CSV, TSV, Parquet or xlsx file."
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
    texts = cells.str.strip_chars().replace("", None)
    return Grid.of(texts, np.arange(len(texts)), rows * width, rows, None)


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


def _checked(content: bytes, name: str) -> bytes:
    """Hold a workbook to the limits, and mark its errors as text, since the library drops them."""
    old, new = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    sizes = {member.filename: member.file_size for member in old.infolist()}
    limits.check_unpacked(sum(sizes.values()), len(content), name, "Save the sheet as CSV.")
    remedy = "Delete stray cells far from the table, or save the sheet as CSV."
    with zipfile.ZipFile(new, "w") as copy:
        for member, size in sizes.items():
            xml = old.open(member).read(size + 1)  # This holds it to the size that it declares.
            for piece in (xml[: 1 << 20] + b"<" + xml[-4096:], xml):  # Its ends tell quickly.
                spanned = _spanned_cells(piece.decode(errors="replace"))
                limits.check_unpacked(_CELL_BYTES * spanned, len(content), name, remedy)
            copy.writestr(member, re.sub(rb' t="e"(?=[^<>]{0,200}>)', b' t="str"', xml))
    return new.getvalue()


def _spanned_cells(xml: str) -> int:
    """Return the size of the rectangle from A1 that takes in every cell with content."""
    tags = pl.Series([xml]).str.extract_all(_FILLED)[0]
    places = tags.str.extract_groups(r"""\br\s*=\s*["']([A-Za-z]*)(\d+)""").struct.unnest()
    letters = places["1"].str.to_uppercase().unique().to_list()
    last = max(letters, key=lambda each: (len(each), each), default="")[:9]
    width = sum((ord(letter) - ord("@")) * 26**k for k, letter in enumerate(reversed(last)))
    height = places["2"].cast(pl.Float64, strict=False).to_numpy().max(initial=0)
    return max(width, 1) * int(min(1e12, height))
