"""Files of arrays: NumPy's, MATLAB's and images. They are told apart by their content."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import sparse
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from coembed.core.errors import InputError

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF....WEBP|BM....\0{4}", re.S
)
_DAMAGE = (
    *(EOFError, IndexError, OSError, SyntaxError, TypeError, ValueError, MemoryError),
    *(MatReadError, zipfile.BadZipFile, zlib.error, Image.DecompressionBombError),
)


def read_variables(content: bytes, name: str) -> dict[str, Any] | None:
    """Return a file's arrays and lists of arrays by name, or None if it is of another format."""
    file: Any = io.BytesIO(content)
    try:
        if content.startswith(b"\x93NUMPY"):
            return {"array": np.load(file)}
        if content.startswith(b"PK") and b".npy" in content[:300]:
            with np.load(file) as archive:
                return dict(archive)
        if content.startswith(b"MATLAB 7.3"):
            raise NotImplementedError
        if content.startswith(b"MATLAB 5"):
            found = loadmat(file, simplify_cells=True)
            return dict(_flattened({k: v for k, v in found.items() if not k.startswith("__")}, ""))
        return {"image": _pixels(Image.open(file))} if _IMAGE.match(content) else None
    except NotImplementedError:
        raise InputError(f"{name}: MATLAB 7.3 files are not read. Save it with -v7.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{name}: it is damaged, or holds more than plain numbers ({error}). Save it again."
        ) from None


def _pixels(image: Image.Image) -> NDArray[Any]:
    """Return (height, width) or (height, width, 3), with NaN where a pixel is fully transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, np.float64)
    pixels = np.array(image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA"), np.float64)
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
        if isinstance(value, list) and len({np.shape(each) for each in value}) == 1:
            value = np.array(value)  # Frames, as a first mode.
        numeric = sparse.issparse(value) or (isinstance(value, np.ndarray) and value.ndim > 1)
        if numeric and value.size and value.dtype.kind in "biuf":
            tensors[key] = value
    if wanted in tensors or (wanted is None and len(tensors) == 1):
        return tensors[str(wanted or next(iter(tensors)))]
    if not tensors:
        raise InputError(f"{name}: it has no array of real numbers with two or more dimensions.")
    raise InputError(
        f"{name}: its arrays are {', '.join(map(repr, tensors))}. Choose one with --variable, or "
        "in Python load it yourself."
    )
