"""The model file: a zip of NumPy arrays and one JSON header. Opening it runs no code."""

import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coembed.core import limits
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
            size = sum(member.file_size for member in archive.infolist())
            remedy = "Give the model as it was saved, without compression."
            limits.check_unpacked(size, path.stat().st_size, str(path), remedy)
            with archive.open(_HEADER) as member:
                text = member.read(archive.getinfo(_HEADER).file_size + 1)
            header = json.loads(text, parse_constant=_finite, parse_float=_finite)
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path}: the model file has format {header['format']}, and this release "
                    f"reads formats up to {FORMAT}. Upgrade coembed."
                )
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return header, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
    except InputError:
        raise
    except MemoryError:
        raise
    except Exception:  # On damaged bytes, zipfile and NumPy raise errors of every kind.
        raise damaged(path) from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"No model holds {text}.")
    return number


def _has_header(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER in archive.namelist()
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError):
        return False


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read plain numbers. The shape must fill the member, so its checksum is reached."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError("Plain numbers need no later version.")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(name).file_size - member.tell()
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != size:
            raise ValueError("The array is not what its header says.")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
