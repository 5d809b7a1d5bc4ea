"""A model as a folder: a model file, and the users' factors in shards of whole rows.

A shard's name has its checksum, and the model file lists the shards. So replacing that one file
replaces the model, and a save that is cut short leaves the old one whole.
"""

import hashlib
import re
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, Arrays, FloatArray
from coembed.core.errors import InputError
from coembed.linalg.stored import RowFile, StoredRows
from coembed.storage.atomic import atomic_writer, check_writable
from coembed.storage.model_file import damaged, read_model, write_array, write_model

MAX_SHARDS = 200  # All stay open while the model is in use, and some systems allow 256 files.
MODEL_FILE = "model.coembed"
_SHARDED = "user_factors"
_SHARD = re.compile(r"users-\d{3}-([0-9a-f]{16})\.npy")
_LEFT_OVER = re.compile(rf"{_SHARD.pattern}|\.coembed-.*")  # From a save that was killed.


def is_sharded(path: Path) -> bool:
    """Say whether this is the folder of a model."""
    return path.is_dir() and (path / MODEL_FILE).is_file()


def check_savable(path: Path, n_shards: int | None) -> None:
    """Refuse a place where a model cannot be saved, before any long work is done for it."""
    if n_shards is not None:
        if type(n_shards) is bool or not isinstance(n_shards, int | np.integer):
            raise InputError(f"shards={n_shards!r} is no whole number. Give 1 to {MAX_SHARDS}.")
        if not 1 <= n_shards <= MAX_SHARDS:
            raise InputError(f"A model cannot have {n_shards} shards. Give 1 to {MAX_SHARDS}.")
    if is_sharded(path):
        check_writable(path / MODEL_FILE)
    elif n_shards is None or not path.exists():
        check_writable(path)
    elif not path.is_dir() or not all(_LEFT_OVER.fullmatch(each.name) for each in path.iterdir()):
        raise InputError(
            f"{path}: it exists, and is not the folder of a model. For shards, give a new name or "
            "an empty folder."
        )


def save_model(path: Path, header: dict[str, Any], arrays: Arrays, n_shards: int | None) -> None:
    """Write one file, or a folder if `n_shards` is given or `path` is the folder of a model."""
    check_savable(path, n_shards)
    if n_shards is None and not is_sharded(path):
        write_model(path, header, arrays)
        return
    path.mkdir(exist_ok=True)
    old, names = {each.name for each in path.iterdir() if _SHARD.fullmatch(each.name)}, []
    try:
        if (rows := arrays.get(_SHARDED)) is not None:
            count = min(n_shards or len(old) or 1, len(rows), MAX_SHARDS)
            for k, ends in enumerate(pairwise(len(rows) * n // count for n in range(count + 1))):
                names.append(_write_shard(path, k, _range_of(rows, *ends)))
            header = header | {"shards": names}
        rest = {name: each for name, each in arrays.items() if name != _SHARDED}
        write_model(path / MODEL_FILE, header, rest)
    except (OSError, InputError):
        _remove(path, {*names} - old)
        raise
    _remove(path, old - {*names})


def _range_of(rows: Any, first: int, last: int) -> Any:
    if isinstance(rows, StoredRows):
        return rows.taken(np.arange(first, last))
    return np.ascontiguousarray(rows[first:last])


def _write_shard(folder: Path, number: int, rows: FloatArray) -> str:
    draft = folder / ".coembed-shard.tmp"
    with atomic_writer(draft) as file:
        write_array(file, rows)
    with draft.open("rb") as file:
        name = f"users-{number:03}-{_checksum(file)}.npy"
    draft.replace(folder / name)
    return name


def _checksum(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        with suppress(OSError):  # Windows keeps a file that a predictor has open.
            (folder / name).unlink()


def open_model(path: Path, mapped: bool = False) -> tuple[dict[str, Any], Arrays]:
    """Do as `read_model` does, for a file or a folder.

    If the model's pairs stayed in their files, the factors stay in their shards.
    """
    file = path / MODEL_FILE if is_sharded(path) else path
    header, arrays = read_model(file, mapped)
    if "shards" in header:
        rows: Any = _opened(file.parent, header.pop("shards"))
        arrays[_SHARDED] = rows if "folder" in header else np.asarray(rows)
    return header, arrays


def _opened(folder: Path, names: Any) -> StoredRows:
    if not (isinstance(names, list) and 0 < len(names) <= MAX_SHARDS):
        raise damaged(folder)
    files, kinds = [], set()
    for name in names:
        if not (isinstance(name, str) and (named := _SHARD.fullmatch(name))):
            raise damaged(folder)
        if not (folder / name).is_file():
            raise InputError(f"{folder}: the shard {name} is missing. Copy the whole folder again.")
        with ExitStack() as cleanup:
            try:
                file = cleanup.enter_context((folder / name).open("rb"))
                n_rows, width, precision = _layout(file, named[1])
            except OSError as error:
                raise InputError(f"{folder / name}: {error.strerror}.") from None
            except Exception:  # On damaged bytes, NumPy raises errors of every kind.
                raise damaged(folder / name) from None
            cleanup.pop_all()
        files.append(RowFile(file, file.tell(), n_rows))
        kinds.add((width, precision))
    if len(kinds) > 1:
        raise damaged(folder)
    return StoredRows(files, width, precision)


def _layout(file: IO[bytes], checksum: str) -> tuple[int, int, Any]:
    """Check a shard and go to its first row. Return its rows, columns and type."""
    sound, size = _checksum(file) == checksum, file.tell()
    file.seek(0)
    if not sound or np.lib.format.read_magic(file) != (1, 0):
        raise ValueError("The shard is not as it was written.")
    (n_rows, width), by_column, dtype = np.lib.format.read_array_header_1_0(file)
    fills = n_rows > 0 and n_rows * width * dtype.itemsize == size - file.tell()
    if by_column or dtype not in (SINGLE, DOUBLE) or not fills:
        raise ValueError("The shard is not what its header says.")
    return n_rows, width, dtype
