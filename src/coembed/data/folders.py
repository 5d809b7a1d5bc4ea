"""Parquet: one file, or a folder of parts as Spark, Hive and Arrow write them."""

import io
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from coembed.core import limits
from coembed.core.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(opening: bytes) -> bool:
    """Say whether a file that opens so is Parquet, and no text that begins with its mark."""
    return opening.startswith(b"PAR1\x15") or (opening.startswith(b"PAR1") and b"\0" in opening)


def is_parquet_file(path: Path) -> bool:
    """Say whether this is a plain Parquet file, which can be read in place."""
    try:
        if not path.is_file():  # Looking into a pipe would use it up.
            return False
        with path.open("rb") as file:
            return is_parquet(file.read(256))
    except OSError:
        return False


def read_parquet(source: bytes | Path, name: str) -> pl.DataFrame:
    """Read one file, after holding the size that it declares against its own."""
    if isinstance(source, bytes):
        size, lazy = len(source), pl.scan_parquet(io.BytesIO(source))
    else:
        size = source.stat().st_size
        lazy = pl.scan_parquet(source.resolve(), glob=False, hive_partitioning=False)
    try:
        limits.check_columns(width := len(lazy.collect_schema()), name)
        remedy = "If that is right, load it yourself and pass a data frame."
        limits.check_unpacked(width * lazy.select(pl.len()).collect().item(), size, name, remedy)
        return lazy.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(
            f"{name}: the Parquet data is damaged or cut short. Copy the file again."
        ) from None


def parquet_files(folder: Path) -> list[Path]:
    """Return the parts at any depth, sorted. Names that begin with ``_`` or ``.`` are skipped."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(p[0] in "_." for p in path.relative_to(folder).parts)
    )
    others = [path for path in files if not is_parquet_file(path)]
    if len(others) == len(files):
        raise InputError(f"{folder}: this is a folder without Parquet files. Give a file.")
    if others:  # Leaving it out could silently lose rows.
        raise InputError(f"{others[0]}: this is not Parquet. Move it out of {folder}.")
    return files


def read_part(folder: Path, file: Path) -> pl.DataFrame:
    """Read one of `parquet_files`. Each folder ``key=value`` above it adds a column of text."""
    frame = read_parquet(file, str(file))
    pairs = (map(unquote, p.split("=", 1)) for p in file.relative_to(folder).parts[:-1] if "=" in p)
    return frame.with_columns(
        pl.lit(None if value == _NO_VALUE else value, pl.String).alias(key)
        for key, value in pairs
        if key not in frame.columns
    )


def read_folder(folder: Path) -> pl.DataFrame:
    """Join the parts, which must have the same columns and types, in any order."""
    first, *others = parquet_files(folder)
    frames = [read_part(folder, first)]
    for file in others:
        frame = read_part(folder, file)
        if odd := {name for name, _ in set(frame.schema.items()) ^ set(frames[0].schema.items())}:
            raise InputError(
                f"{file}: it and {first.name} differ in the column {min(odd)!r}. Write every part "
                "with the same columns and types."
            )
        frames.append(frame[frames[0].columns])
    return pl.concat(frames)
