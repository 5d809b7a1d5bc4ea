"""A model as a folder: a model file, and the users' factors in shards of whole rows.

A shard's name has its checksum, and the model file lists the shards. So replacing that one file
replaces the model, and a save that is cut short leaves the old one whole.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, Arrays, FloatArray
from coembed.core.errors import InputError
from coembed.linalg.stored import RowFile, StoredRows
from coembed.storage.atomic import atomic_writer, check_writable
from coembed.storage.model_file import damaged, header_of, read_model, write_array, write_model

MAX_SHARDS = 200  # All stay open while the model is in use, and some systems allow 256 files.
MODEL_FILE = "model.coembed"
_SHARDED = "user_factors"
_DRAFT = ".coembed-shard.tmp"
_SHARD = re.compile(r"users-\d{3}-([0-9a-f]{16})\.npy")
_LEFT_OVER = re.compile(rf"{_SHARD.pattern}|\.coembed-.*")  # From a save that was killed.


def model_file(path: Path) -> Path:
    """Return the model file in the folder at `path`, or else `path` itself."""
    inside = path / MODEL_FILE
    return inside if os.path.isfile(inside) else path  # noqa: PTH113  (A name of any length.)


def files_of(path: Path) -> list[Path]:
    """Return the model file at `path`, and any shards beside it."""
    file = model_file(path)
    return [file, *sorted(_shards_in(file.parent))] if file.name == MODEL_FILE else [file]


def _shards_in(folder: Path) -> set[Path]:
    return {each for each in folder.glob("users-*") if _SHARD.fullmatch(each.name)}


def _listed(file: Path) -> list[str] | None:
    """Return the shards of a folder's model file, or None for any other file.

    The name alone proves nothing, since users give it to models of their own.
    """
    names = header_of(file).get("shards") if file.name == MODEL_FILE and file.is_file() else None
    return names if isinstance(names, list) else None


def is_sharded(path: Path) -> bool:
    """Say whether this is the folder of a model, or the model file in one."""
    return _listed(model_file(path)) is not None


def check_savable(path: Path, n_shards: int | None) -> None:
    """Refuse a place where a model cannot be saved, before any long work is done for it."""
    if n_shards is not None:
        if type(n_shards) is bool or not isinstance(n_shards, int | np.integer):
            raise InputError(f"shards={n_shards!r} is no whole number. Give 1 to {MAX_SHARDS}.")
        if not 1 <= n_shards <= MAX_SHARDS:
            raise InputError(f"A model cannot have {n_shards} shards. Give 1 to {MAX_SHARDS}.")
    if is_sharded(path):
        check_writable(model_file(path))
    elif n_shards is None or not path.exists():
        check_writable(path)
    elif path.is_dir() and all(_LEFT_OVER.fullmatch(each.name) for each in path.iterdir()):
        check_writable(path / MODEL_FILE)
    else:
        raise InputError(
            f"{path}: it exists, and is not the folder of a model. For shards, give a new name or "
            "an empty folder."
        )


@contextmanager
def model_lock(path: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the right to replace the model at `path`, and `say` so if that means waiting."""
    from coembed.storage.locking import locked  # Opening a model should not wait for this import.

    on_wait = partial(say, f"Waiting for another program to finish writing {path}.")
    with ExitStack() as held:
        if not path.is_dir():
            held.enter_context(locked(path, on_wait))
        if path.is_dir():  # Perhaps only since the wait.
            held.enter_context(locked(path / MODEL_FILE, on_wait))
        yield


def save_model(path: Path, header: dict[str, Any], arrays: Arrays, n_shards: int | None) -> None:
    """Write one file, or a folder if `n_shards` is given or `path` `is_sharded`."""
    say = logging.getLogger("coembed").warning
    check_savable(path, n_shards)
    with model_lock(path, say):
        check_savable(path, n_shards)  # The last holder may have put something there.
        if n_shards is None and not is_sharded(path):
            write_model(path, header, arrays)
            return
        folder = path.parent if path.is_file() else path
        folder.resolve().mkdir(exist_ok=True)
        with model_lock(folder, say):  # Whoever finds the new folder takes this lock alone.
            _write_folder(folder, header, arrays, n_shards)


def _write_folder(
    folder: Path, header: dict[str, Any], arrays: Arrays, n_shards: int | None
) -> None:
    file = folder / MODEL_FILE
    before, count = _shards_in(folder), n_shards or len(_listed(file) or ()) or 1
    try:
        parts = _parts(arrays[_SHARDED], count) if _SHARDED in arrays else ()
        names = [_write_shard(file, k, rows) for k, rows in enumerate(parts)]
        rest = {name: each for name, each in arrays.items() if name != _SHARDED}
        write_model(file, header | {"shards": names}, rest)
    except BaseException:  # Ctrl-C may come just after the model file was replaced.
        if (listed := _listed(file)) is not None or not file.exists():
            _keep_only(folder, before | {folder / name for name in listed or ()})
        raise
    _keep_only(folder, {folder / name for name in names})


def _parts(rows: Any, count: int) -> Iterator[Any]:
    count = min(count, len(rows), MAX_SHARDS)
    for first, last in pairwise(len(rows) * k // count for k in range(count + 1)):
        if isinstance(rows, StoredRows):
            yield rows.taken(np.arange(first, last))
        else:
            yield np.ascontiguousarray(rows[first:last])


def _write_shard(model: Path, number: int, rows: FloatArray) -> str:
    with atomic_writer(draft := model.with_name(_DRAFT)) as file:
        write_array(file, rows)
    with draft.open("rb") as file:
        name = f"users-{number:03}-{_checksum(file)}.npy"
    if model.exists():  # A private model stays private.
        shutil.copymode(model, draft)
    draft.replace(model.with_name(name))
    return name


def _checksum(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _keep_only(folder: Path, shards: set[Path]) -> None:
    for each in {folder / _DRAFT, *_shards_in(folder)} - shards:
        with suppress(OSError):  # Windows keeps a file that a predictor has open.
            each.unlink()


def open_model(path: Path, mapped: bool = False) -> tuple[dict[str, Any], Arrays]:
    """Do as `read_model` does, for a file or a folder."""
    file = model_file(path)
    while True:
        header, arrays = read_model(file, mapped)
        try:
            return _with_shards(header, arrays, file.parent)
        except InputError:
            if _listed(file) in (None, header["shards"]):  # Else a save has just replaced them.
                raise


def join_shards(copy: Path, folder: Path) -> None:
    """Make a `copy` of the model file in `folder` stand alone."""
    write_model(copy, *_with_shards(*read_model(copy), folder))


def _with_shards(
    header: dict[str, Any], arrays: Arrays, folder: Path
) -> tuple[dict[str, Any], Arrays]:
    """If the model's pairs stayed in their files, the factors stay in their shards."""
    if names := header.get("shards"):
        rows: Any = _opened(folder, names)
        arrays[_SHARDED] = rows if "folder" in header else np.asarray(rows)
    return {key: each for key, each in header.items() if key != "shards"}, arrays


def _opened(folder: Path, names: Any) -> StoredRows:
    if not (isinstance(names, list) and len(names) <= MAX_SHARDS):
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
