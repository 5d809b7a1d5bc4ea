"""Writing a file so that it is replaced whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from coembed.core.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot be written, before any long work is done for it."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give the name of a file.")
    if _is_stream(path):
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"{path}: its folder does not exist. Create it, or choose another path.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder cannot be written to. Choose another path.")


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, and rename it over `path` once it is on disk."""
    check_writable(path)
    if _is_stream(path):  # A device or a pipe must be written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()  # Replace what a link points to, not the link.
    temporary = target.with_name(f".coembed-{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
        _sync_folder(target.parent)
    finally:
        temporary.unlink(missing_ok=True)
