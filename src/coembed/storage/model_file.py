"""The model file: a zip of NumPy arrays and one JSON header. Opening it runs no code."""

import hashlib
import json
import math
import mmap
import os
import struct
import zipfile
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from coembed.core import limits
from coembed.core.arrays import Arrays
from coembed.core.errors import InputError
from coembed.linalg.blocks import RowBlocks, pieces_of
from coembed.storage.atomic import atomic_writer

FORMAT = 2
_HEADER = "coembed.json"
_CHECKSUM = "checksum.txt"
_ALIGNMENT = 64
_LOCAL_HEADER = 30  # The bytes before a member's name. The last four are two lengths.
_ZIP64_FIELD = 20
_PADDING_FIELD = 0xD935  # The zip format's extra field for aligning a member.
_READ_BYTES = 1 << 18


def write_model(path: Path, header: dict[str, Any], arrays: Arrays) -> None:
    """Write the file, whole or not at all."""
    with atomic_writer(path) as file:
        write_archive(file, header, arrays)


def write_archive(file: BinaryIO, header: dict[str, Any], arrays: Arrays) -> None:
    """Write the zip. It holds no date, so the same model gives the same bytes."""
    text = json.dumps({"format": FORMAT, **header}, indent=1, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            entry = _aligned_entry(f"{name}.npy", archive.start_dir)
            with archive.open(entry, "w", force_zip64=True) as member:
                write_array(member, array)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(archive))


def write_array(file: IO[bytes], array: NDArray[Any]) -> None:
    """Write a .npy file. Rows that are not in memory pass through it piece by piece."""
    if not isinstance(array, RowBlocks):
        np.save(file, array, allow_pickle=False)
        return
    about = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, about)
    for piece in pieces_of(array):
        file.write(piece.tobytes())


def _aligned_entry(name: str, offset: int) -> zipfile.ZipInfo:
    """Pad the header that will be written at `offset`, so that the array can be mapped."""
    entry = zipfile.ZipInfo(name)
    padding = -(offset + _LOCAL_HEADER + len(name.encode()) + _ZIP64_FIELD + 6) % _ALIGNMENT
    entry.extra = struct.pack("<3H", _PADDING_FIELD, 2 + padding, _ALIGNMENT) + bytes(padding)
    return entry


def _checksum(archive: zipfile.ZipFile) -> bytes:
    """Join the members' own checksums, which a tool that edits one member keeps right."""
    members = sorted((m.filename, m.CRC) for m in archive.infolist() if m.filename != _CHECKSUM)
    return hashlib.sha256(json.dumps(members).encode()).hexdigest().encode()


def damaged(path: Path | str) -> InputError:
    """Return the error for a model file that cannot be used."""
    return InputError(
        f"{path}: the model file is damaged or cut short. Copy it again, or fit the model anew."
    )


def read_model(path: Path, mapped: bool = False) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays of a file, as `read_archive` does."""
    try:
        with path.open("rb") as file:
            return read_archive(file, str(path), mapped)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a saved model.") from None


def header_of(path: Path) -> dict[str, Any]:
    """Return the header alone, unchecked. It is empty for what is no readable model file."""
    try:
        with zipfile.ZipFile(path) as archive:
            plain = archive.getinfo(_HEADER).compress_type == zipfile.ZIP_STORED
            return dict(json.loads(_read_member(archive, _HEADER))) if plain else {}
    except Exception:  # On damaged bytes, zipfile raises errors of every kind.
        return {}


def read_archive(file: BinaryIO, name: str, mapped: bool = False) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays, whose checksums are verified on the way.

    The header gains "altered" if a member was edited after the file was written. `mapped` arrays
    stay in the file, so they take memory only as they are used, and processes share it.
    """
    if not (
        file.read(_LOCAL_HEADER + len(_HEADER)).endswith(_HEADER.encode()) or _has_header(file)
    ):
        raise InputError(
            f"{name}: this is not a coembed model. Give a file written by `coembed fit` or `save`."
        )
    try:
        packed = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            remedy = "Give the model as it was saved, without compression."
            limits.check_unpacked(size, packed, name, remedy)
            text = _read_member(archive, _HEADER)
            header = json.loads(text, parse_constant=_finite, parse_float=_finite)
            if header["format"] > FORMAT:
                raise InputError(
                    f"{name}: the model file has format {header['format']}, and this release "
                    f"reads formats up to {FORMAT}. Upgrade coembed."
                )
            members = archive.namelist()
            if _CHECKSUM in members and _read_member(archive, _CHECKSUM) != _checksum(archive):
                header["altered"] = True
            # Copy on write, since Numba would compile every kernel again for read-only arrays.
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else None
            names = (member for member in members if member.endswith(".npy"))
            return header, {m.removesuffix(".npy"): _read_array(archive, m, pages) for m in names}
    except (InputError, MemoryError):
        raise
    except Exception:  # On damaged bytes, zipfile and NumPy raise errors of every kind.
        raise damaged(name) from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"No model holds {text}.")
    return number


def _has_header(file: BinaryIO) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _HEADER in archive.namelist()
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError):
        return False


def _read_array(archive: zipfile.ZipFile, name: str, pages: mmap.mmap | None) -> NDArray[Any]:
    """Read plain numbers. The shape must fill the member, so its checksum is reached."""
    entry = archive.getinfo(name)
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError("Plain numbers need no later version.")
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        size = entry.file_size - member.tell()
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != size:
            raise ValueError("The array is not what its header says.")
        if pages is not None and entry.compress_type == zipfile.ZIP_STORED:
            name_start = entry.header_offset + _LOCAL_HEADER
            lengths = struct.unpack_from("<2H", pages, name_start - 4)
            start = name_start + sum(lengths) + member.tell()
            while member.read(_READ_BYTES):  # Checks the member without touching the map.
                pass
            array = np.ndarray(shape, dtype, pages, start, order="F" if by_column else "C")
        else:
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)
    return np.require(array, dtype.type, "A")  # Earlier files are not aligned.
