"""Plain texts as rows: in any flat container, or as the lines of a file."""

import os
import re
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np

from coembed.core.errors import InputError
from coembed.io.sources import TableFile, as_file, read_bytes
from coembed.io.text import decode
from coembed.tables.examples import Examples
from coembed.tables.lists import is_gap
from coembed.tables.names import plain
from coembed.tables.table import NoRows, Table, is_frame


def is_path(text: str) -> bool:
    """Say whether there is a file or a pipe of this name, which may be any text."""
    name = os.path.expanduser(text)  # noqa: PTH111  (Path's methods raise for a long name)
    return os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112


def _cells(data: Any) -> list[Any] | None:
    """Return the entries of a flat container, or of one whose rows have one entry each."""
    if hasattr(data, "to_pylist") and not is_frame(data):
        return list(data.to_pylist())
    if isinstance(data, np.ndarray) and data.dtype.kind not in "OUT":
        return None
    shape = getattr(data, "shape", ())
    flat = len(shape) == 1 and not hasattr(data, "nnz")
    if not (
        flat
        or isinstance(data, list | tuple | Iterator)
        or (isinstance(data, np.ndarray) and shape)
    ):
        return None
    cells = list(data)
    wrapped = all(isinstance(cell, list | np.ndarray) and len(cell) == 1 for cell in cells)
    if wrapped and not all(_is_number(cell[0]) for cell in cells):
        return [cell[0] for cell in cells]
    return cells


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def read_texts(data: Any, column: str | None) -> Examples | None:
    """Take strings as the one `column` of a table, or return None. A missing one is empty."""
    if not (cells := _cells(data)):
        return None
    if not any(isinstance(cell, str) for cell in cells) and not all(map(is_gap, cells)):
        return None
    for row, cell in enumerate(cells):
        if not (isinstance(cell, str) or is_gap(cell)):
            raise InputError(
                f"X, row {row} (from 0): this is of type {type(cell).__name__}, and other rows are "
                "texts. Give a string for each row."
            )
    backend, series = "polars", nw.from_native(data, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        backend = series.implementation.value
        column = column or (series.name if isinstance(series.name, str) else None)
    texts = [str(cell) if isinstance(cell, str) else "" for cell in cells]
    return Examples(Table([column or "text"], [texts], "X", backend), of_texts=True)


def read_lines(data: Any, column: str) -> Examples | None:
    """Take each line of a `.txt` file as a text, unless it is a table that names the `column`."""
    if not isinstance(file := as_file(data), TableFile) or file.header or file.separator:
        return None
    if not file.path.name.lower().endswith((".txt", ".txt.gz")):
        return None
    text = decode(read_bytes(file.path.expanduser(), file.name), file.encoding, file.name)
    if not text:
        raise NoRows.of(file.name)
    lines = text.removesuffix("\n").split("\n")
    if file.header is None and plain(column) in map(plain, re.split(r"[,;|\t:]", lines[0])):
        return None
    return Examples(Table([column], [lines], file.name), of_texts=True)
