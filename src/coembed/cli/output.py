"""Where a table of results goes: a terminal, a pipe, or a file in the format of its extension."""

import gzip
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from coembed.cli.terminal import note, say_table
from coembed.core.errors import InputError
from coembed.data.sources import file_and_part
from coembed.storage.atomic import atomic_writer, check_writable

if TYPE_CHECKING:
    import polars as pl

_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_TERMINAL_ROWS = 200
_SHEET_ROWS = 1_048_575
_SLICE_ROWS = 1 << 18


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a file that cannot be written or that is also an input."""
    check_writable(path)
    files = (file_and_part(each)[0] for each in inputs if each)
    if path.is_file() and any(os.path.isfile(each) and path.samefile(each) for each in files):  # noqa: PTH113
        raise InputError(f"{path}: this is also an input, and would be lost. Choose another name.")


def check_table_destination(path: Path | None, *inputs: Path | None) -> None:
    """Check a destination for a table, whose extension must name a format."""
    if path is None:
        return
    check_destination(path, *inputs)
    if not path.name.lower().endswith(_FORMATS):
        raise InputError(f"{path}: its extension must be one of {', '.join(_FORMATS)}.")


def write_table(table: "pl.DataFrame", path: Path | None) -> None:
    """Write `table` to `path`, or else to standard output: as CSV unless that is a terminal."""
    if path is not None:
        _write_file(table, path)
    elif sys.stdout.isatty():
        show_table(table.head(_TERMINAL_ROWS))
        if len(table) > _TERMINAL_ROWS:
            note(f"These are {_TERMINAL_ROWS} of {len(table):,} rows. Use -o or a pipe for all.")
    else:
        sys.stdout.flush()
        _write_delimited(table, sys.stdout.buffer, ",")


def show_table(table: "pl.DataFrame") -> None:
    """Write `table` for reading."""
    say_table(table.columns, table.iter_rows(), [dtype.is_numeric() for dtype in table.dtypes])


def _write_file(table: "pl.DataFrame", path: Path) -> None:
    name = path.name.lower()
    if name.endswith(".xlsx") and len(table) > _SHEET_ROWS:
        raise InputError(
            f"{path}: {len(table):,} rows do not fit in a sheet. Use .csv or .parquet."
        )
    with atomic_writer(path) as file:
        if name.endswith(".parquet"):
            buffer = io.BytesIO()  # So that a full disk is an OSError, as for the other formats.
            table.write_parquet(buffer)
            file.write(buffer.getbuffer())
        elif name.endswith(".xlsx"):
            file.write(_workbook(table))
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            if name.endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    _write_delimited(table, packed, separator)
            else:
                _write_delimited(table, file, separator)
            texts = (column for column in table if isinstance(next(iter(column), None), str))
            if any(column.str.contains(r"^\s*([=+@]|-\D|-.*\()").any() for column in texts):
                note("Some ids would be formulas in a spreadsheet. For one, write .xlsx instead.")
    note(f"Wrote {len(table):,} rows to {path}.")


def _write_delimited(table: "pl.DataFrame", file: BinaryIO | gzip.GzipFile, separator: str) -> None:
    for first in range(0, max(len(table), 1), _SLICE_ROWS):
        part = table.slice(first, _SLICE_ROWS)
        file.write(part.write_csv(separator=separator, include_header=first == 0).encode())


def _workbook(table: "pl.DataFrame") -> bytes:
    """Return an xlsx file in which ids are text cells: never formulas, links, dates or rounded."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, table.columns)
        for place, column in enumerate(table):
            is_id = not (column.dtype.is_float() or column.name in ("rank", "linked"))
            is_id &= not (column.name == "row" and column.dtype.is_integer())
            for row, cell in enumerate(column, start=1):
                if is_id:
                    sheet.write_string(row, place, str(cell))
                else:
                    sheet.write(row, place, cell)
    return buffer.getvalue()
