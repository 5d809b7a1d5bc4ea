"""The model file: a zip of NumPy arrays and one JSON header. Opening it runs no code."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coembed.core.arrays import Arrays
from coembed.core.errors import InputError
from coembed.storage.atomic import atomic_writer

FORMAT = 1
_HEADER = "coembed.json"


def write_model(path: Path, header: dict[str, Any], arrays: Arrays) -> None:
    """Write the file. It holds no date, so the same model gives the same bytes."""
    text = json.dumps({"format": FORMAT, **header}, indent=1, allow_nan=False)
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def damaged(path: Path) -> InputError:
    """Return the error for a model file that cannot be used."""
    return InputError(
        f"{path}: the model file is damaged or cut short. Copy it again, or fit the model anew."
    )


def read_model(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays, whose checksums are verified on the way."""
    try:
        with path.open("rb") as file:
            opening = file.read(30 + len(_HEADER))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a saved model.") from None
    if not (opening.endswith(_HEADER.encode()) or _has_header(path)):
        raise InputError(
            f"{path}: this is not a coembed model. Give a file written by `coembed fit` or `save`."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path}: the model file has format {header['format']}, and this release "
                    f"reads formats up to {FORMAT}. Upgrade coembed."
                )
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return header, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
    except InputError:
        raise
    except _DAMAGE:
        raise damaged(path) from None


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _has_header(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER in archive.namelist()
    except _DAMAGE:
        return False


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    # The checksum is tested first, so that a damaged shape cannot ask for all the memory.
    with archive.open(name) as member:
        while member.read(1 << 22):
            pass
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
