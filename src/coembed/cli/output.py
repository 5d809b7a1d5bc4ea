"""Where a table of results goes: a terminal, a pipe, or a file in the format of its extension."""

import gzip
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from coembed.cli.terminal import note, say_table
from coembed.core.errors import InputError
from coembed.storage.atomic import atomic_writers

if TYPE_CHECKING:
    import polars as pl

_DELIMITED = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_FORMATS = (*_DELIMITED, ".jsonl", ".parquet", ".xlsx")
_TERMINAL_ROWS = 200
_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_FORMULA = r"^\s*([=+@]|-\D|-.*\()"
_SLICE_ROWS = 1 << 18


def check_table_format(path: Path | None) -> None:
    """Refuse a destination for a table whose extension names no format."""
    if path is not None and not path.name.lower().endswith(_FORMATS):
        raise InputError(f"{path}: its extension must be one of {', '.join(_FORMATS)}.")


def write_table(table: "pl.DataFrame", path: Path | None) -> None:
    """Write `table` to `path`, or else to standard output: as CSV unless that is a terminal."""
    if path is not None:
        write_tables({path: table})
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


def write_tables(tables: "Mapping[Path, pl.DataFrame]", header: bool = True) -> None:
    """Write all the files or none. Without `header`, a format that can omit names does so."""
    with atomic_writers(*tables) as files:
        for (path, table), file in zip(tables.items(), files, strict=True):
            _write_file(table, path, file, header)
    for path, table in tables.items():
        if path.name.lower().endswith(_DELIMITED) and _has_formulas(table):
            note("Some ids would be formulas in a spreadsheet. For one, write .xlsx instead.")
        note(f"Wrote {len(table):,} rows to {path}.")


def _write_file(table: "pl.DataFrame", path: Path, file: BinaryIO, header: bool) -> None:
    name = path.name.lower()
    nested = [column.name for column in table if column.dtype.is_nested()]
    if nested and name.endswith(_DELIMITED):
        raise InputError(f"{path}: the column {nested[0]!r} holds lists. Use .parquet or .jsonl.")
    if name.endswith(".parquet"):
        buffer = io.BytesIO()  # So that a full disk is an OSError, as for the other formats.
        table.write_parquet(buffer)
        file.write(buffer.getbuffer())
    elif name.endswith(".jsonl"):
        for part in table.iter_slices(_SLICE_ROWS):
            file.write(part.write_ndjson().encode())
    elif name.endswith(".xlsx"):
        if len(table) > _SHEET_ROWS:
            raise InputError(
                f"{path}: {len(table):,} rows do not fit in a sheet. Use .csv or .parquet."
            )
        file.write(_workbook(table, header))
    else:
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        if name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                _write_delimited(table, packed, separator, header)
        else:
            _write_delimited(table, file, separator, header)


def _has_formulas(table: "pl.DataFrame") -> bool:
    import polars as pl

    texts = [pl.Series(table.columns), *(column for column in table if column.dtype == pl.String)]
    return any(column.str.contains(_FORMULA).any() for column in texts)


def _write_delimited(
    table: "pl.DataFrame", file: BinaryIO | gzip.GzipFile, separator: str, header: bool = True
) -> None:
    for first in range(0, max(len(table), 1), _SLICE_ROWS):
        part = table.slice(first, _SLICE_ROWS)
        file.write(
            part.write_csv(separator=separator, include_header=header and not first).encode()
        )


def _workbook(table: "pl.DataFrame", header: bool) -> bytes:
    """Return an xlsx file in which ids are text cells: never formulas, links, dates or rounded."""
    import polars as pl
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for place, column in enumerate(table):
            if header:
                _write_text(sheet, 0, place, column.name)
            # A user's own column may have one of these names too.
            counts = column.name in ("rank", "row") and column.dtype.is_integer()
            is_id = not (counts or column.dtype.is_float() or column.dtype == pl.Boolean)
            for row, cell in enumerate(column, start=int(header)):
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
