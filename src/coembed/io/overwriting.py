"""Whether writing a file would destroy or change something that is being read."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from coembed.core.errors import InputError
from coembed.io.sources import STANDARD_INPUT, file_and_part, read_bytes

_ARFF_OPENING_BYTES = 1 << 20


def refuse_overwrite(path: Path, *inputs: object) -> None:
    """Raise `InputError` if `path` is one of `inputs` by any name, or is read along with one.

    Inputs that are no files, such as frames and None, are passed over.
    """
    for given in inputs:
        if isinstance(given, str | os.PathLike) and _is_read(path, Path(given)):
            raise InputError(
                f"{path}: this is also an input, and would be lost. Choose another name."
            )


def same_file(one: Path, other: Path) -> bool:
    """Say whether two paths lead to one file, through links of either kind or once it is made."""
    with suppress(OSError, ValueError):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_read(path: Path, source: Path) -> bool:
    if source == STANDARD_INPUT:
        return path.is_file() and _is_standard_input(path)
    try:
        file = file_and_part(source)[0]
    except RuntimeError:  # An id such as ~ann, which is nobody's home folder.
        return False
    if os.path.isdir(file):  # noqa: PTH112  (Unlike `Path`, this takes a name of any length.)
        return _is_part(path, file)
    if not (path.is_file() and os.path.isfile(file)):  # noqa: PTH113
        return False
    return any(same_file(path, each) for each in (file, *_label_lists(file)))


def _is_standard_input(path: Path) -> bool:
    with suppress(AttributeError, OSError, ValueError):  # It may be closed, or stand for no file.
        if os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat()):
            return True
    # A pipe does not say where its bytes came from. They are kept for the reader.
    piped = read_bytes(STANDARD_INPUT, "standard input")
    with suppress(InputError):
        return bool(piped) and piped == read_bytes(path, str(path))
    return False


def _is_part(path: Path, folder: Path) -> bool:
    from coembed.io.parquet import parquet_files

    try:
        parts = parquet_files(folder)
    except InputError:  # Nothing will be read from it.
        return False
    if path.resolve().is_relative_to(folder.resolve()) and not path.name.startswith(("_", ".")):
        raise InputError(
            f"{path}: its folder {folder} is also an input, and every file in it counts as data. "
            "Choose a place outside it."
        )
    return any(same_file(path, part) for part in parts)


def _label_lists(file: Path) -> Iterator[Path]:
    """Yield the XML files that may name the labels of `file`, if that is ARFF."""
    for xml in file.parent.glob("*.[xX][mM][lL]"):
        if file.name.lower().startswith(xml.stem.lower()):
            with suppress(OSError), file.open("rb") as stream:
                if ".arff" in file.name.lower() or (
                    b"@relation" in stream.read(_ARFF_OPENING_BYTES).lower()
                ):
                    yield xml
