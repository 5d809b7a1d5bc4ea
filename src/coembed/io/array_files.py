"""Files of arrays: NumPy's, MATLAB's, Matrix Market and images, told apart by their content."""

import io
import math
import re
import struct
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import sparse

from coembed.core import limits
from coembed.core.errors import DataWarning, InputError, warn
from coembed.io.formats import IMAGE_OPENING
from coembed.io.sparse_archives import is_matrix_market, read_matrix_market, with_sparse_matrices
from coembed.io.text import decode

_MATLAB_HEADER_BYTES, _MATLAB_COMPRESSED, _TIFF_BITS = 128, 15, 258


def read_variables(content: bytes, name: str) -> dict[str, Any] | None:
    """Return a file's arrays and lists of arrays by name, or None if it is of another format."""
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{name}: MATLAB 7.3 files are not read. Save it with -v7.")
    if is_matrix_market(content):
        return {"X": read_matrix_market(decode(content, None, name), name)}
    try:
        if content.startswith(b"\x93NUMPY"):
            return {"array": np.load(io.BytesIO(content))}
        if content.startswith(b"PK") and b".npy" in content[:300]:
            return _of_archive(content, name)
        if content.startswith(b"MATLAB 5"):
            return _of_matlab(content, name)
        return {"image": _pixels(content, name)} if re.match(IMAGE_OPENING, content) else None
    except (InputError, DataWarning):
        raise
    except Exception as error:  # On damaged bytes, these libraries raise errors of every kind.
        raise InputError(
            f"{name}: it is damaged, or holds more than plain numbers ({error}). Save it again."
        ) from None


def _of_archive(content: bytes, name: str) -> dict[str, Any]:
    with np.load(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.zip.infolist())
        limits.check_unpacked(size, len(content), name, "Save it without compression.")
        return with_sparse_matrices(archive, len(content), name)


def _of_matlab(content: bytes, name: str) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    file: Any = io.BytesIO(content)
    tag = struct.Struct("<II" if content[126:128] == b"IM" else ">II")
    place, size = _MATLAB_HEADER_BYTES, 0
    while place + tag.size <= len(content):
        kind, length = tag.unpack_from(content, place)
        place += tag.size + length
        if kind == _MATLAB_COMPRESSED:  # Its own tag, which comes first, has its full size.
            packed = memoryview(content)[place - length : place]
            length = tag.unpack(zlib.decompressobj().decompress(packed, tag.size))[1]
        size += length
    for _, shape, form in whosmat(file):
        limits.check_shape(shape, len(content), name)  # Before its pointers are unpacked.
        size = max(size, math.prod(shape) * {"sparse": 0, "cell": 8, "struct": 8}.get(form, 1))
    limits.check_unpacked(size, len(content), name, "Save it with -v6, which does not compress.")
    found = loadmat(file, simplify_cells=True)
    variables = dict(_flattened({k: v for k, v in found.items() if not k.startswith("__")}, ""))
    for matrix in variables.values():
        if isinstance(matrix, sparse.csc_array | sparse.csc_matrix):
            matrix.check_format()
            limits.check_shape(matrix.shape, matrix.nnz, name)
    return variables


def _pixels(content: bytes, name: str) -> NDArray[Any]:
    """Return (height, width) or (height, width, 3), with NaN where a pixel is fully transparent."""
    image: Any = None
    with warnings.catch_warnings(), suppress(Image.DecompressionBombError):
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        image = Image.open(io.BytesIO(content))
    if image is None or math.prod(image.size) > limits.PIXELS:
        raise InputError(f"{name}: it has over {limits.PIXELS:,} pixels, the limit. Shrink it.")
    bits = max(getattr(image, "tag_v2", {}).get(_TIFF_BITS, [8]))
    bits, key = content[24] if image.format == "PNG" else bits, image.info.get("transparency")
    if getattr(image, "is_animated", False):
        warn(f"{name}: only its first frame is read. Save all frames as .npy.", DataWarning)
    image = ImageOps.exif_transpose(image)
    if (deep := image.mode.startswith(("I", "F"))) or image.mode in ("1", "L"):
        grey = np.array(image if deep else image.convert("L"), np.float64)
        if key is not None:  # Pillow stretches fewer bits to 255, but not the transparent level.
            grey[grey == (key if bits >= 8 else key % 2**bits * 255 // (2**bits - 1))] = np.nan
        return grey
    if bits > 8:
        problem = f"{name}: its {bits}-bit channels can be read in 8 bits only"
        if key is not None:
            raise InputError(f"{problem}, which hides the transparent colour. Save it as .npy.")
        warn(f"{problem}, from 0 to 255. Save it as .npy to keep every level.", DataWarning)
    pixels = np.array(image.convert("LA" if image.mode == "LA" else "RGBA"), np.float64)
    pixels[pixels[..., -1] == 0] = np.nan
    return pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3]


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Name the fields of MATLAB's structs as ``struct.field``."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.ravel())
    if isinstance(value, list) and value and all(isinstance(each, Mapping) for each in value):
        value = {key: [each[key] for each in value] for key in value[0]}
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _flattened(each, f"{name}.{key}".lstrip("."))
    else:
        yield name, value


def chosen_array(variables: Mapping[str, Any], wanted: str | int | None, name: str) -> Any:
    """Return the variable that is `wanted`, or else the only one that could be a tensor."""
    tensors = {}
    for key, value in variables.items():
        if isinstance(value, list) and _are_frames(value):
            value = np.array(value)  # Frames, as a first mode.
        numeric = sparse.issparse(value) or (isinstance(value, np.ndarray) and value.ndim > 1)
        if numeric and all(value.shape) and value.dtype.kind in "biufc":
            tensors[key] = value
    if wanted in tensors or (wanted is None and len(tensors) == 1):
        if (array := tensors[str(wanted or next(iter(tensors)))]).dtype.kind == "c":
            raise InputError(f"{name}: it holds complex numbers. Save their real part or modulus.")
        return array
    if not tensors:
        raise InputError(f"{name}: it has no array of real numbers with two or more dimensions.")
    raise InputError(
        f"{name}: its arrays are {', '.join(map(repr, tensors))}. Choose one with --variable, or "
        "as FILE:NAME."
    )


def _are_frames(parts: list[Any]) -> bool:
    plain = all(isinstance(part, np.ndarray | np.generic | int | float) for part in parts)
    return plain and len({np.shape(part) for part in parts}) == 1
