"""Where a table of results goes: a terminal, a pipe, or a file in the format of its extension."""

import gzip
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from coembed.cli.terminal import note, say_table
from coembed.core.errors import InputError
from coembed.data.sources import STANDARD_INPUT, file_and_part
from coembed.storage.atomic import atomic_writer, check_writable

if TYPE_CHECKING:
    import polars as pl

_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl", ".parquet", ".xlsx")
_TERMINAL_ROWS = 200
_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_FORMULA = r"^\s*([=+@]|-\D|-.*\()"
_SLICE_ROWS = 1 << 18


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a file that cannot be written or that is also an input."""
    if path == STANDARD_INPUT:
        raise InputError("-o needs the name of a file. Without it, tables go to standard output.")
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
        elif name.endswith(".jsonl"):
            for part in table.iter_slices(_SLICE_ROWS):
                file.write(part.write_ndjson().encode())
        elif name.endswith(".xlsx"):
            file.write(_workbook(table))
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            if name.endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    _write_delimited(table, packed, separator)
            else:
                _write_delimited(table, file, separator)
            if _has_formulas(table):
                note("Some ids would be formulas in a spreadsheet. For one, write .xlsx instead.")
    note(f"Wrote {len(table):,} rows to {path}.")


def _has_formulas(table: "pl.DataFrame") -> bool:
    import polars as pl

    texts = [pl.Series(table.columns), *(column for column in table if column.dtype == pl.String)]
    return any(column.str.contains(_FORMULA).any() for column in texts)


def _write_delimited(table: "pl.DataFrame", file: BinaryIO | gzip.GzipFile, separator: str) -> None:
    for first in range(0, max(len(table), 1), _SLICE_ROWS):
        part = table.slice(first, _SLICE_ROWS)
        file.write(part.write_csv(separator=separator, include_header=first == 0).encode())


def _workbook(table: "pl.DataFrame") -> bytes:
    """Return an xlsx file in which ids are text cells: never formulas, links, dates or rounded."""
    import polars as pl
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for place, column in enumerate(table):
            _write_text(sheet, 0, place, column.name)
            # A user's own column may have one of these names too.
            counts = column.name in ("rank", "row") and column.dtype.is_integer()
            is_id = not (counts or column.dtype.is_float() or column.dtype == pl.Boolean)
            for row, cell in enumerate(column, start=1):
                if is_id and cell is not None:
                    _write_text(sheet, row, place, str(cell))
                else:
                    sheet.write(row, place, cell)
    return buffer.getvalue()


def _write_text(sheet: Any, row: int, place: int, text: str) -> None:
    if len(text) > _CELL_CHARACTERS:
        raise InputError(f"The id {text[:30]!r}... is too long for a sheet. Use .csv or .parquet.")
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its XML.
        sheet.write_rich_string(row, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, place, text)
