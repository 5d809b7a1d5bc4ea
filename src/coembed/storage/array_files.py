"""Writing a whole tensor, in the format of its file's extension."""

import io
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image
from scipy.io import savemat

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.storage.atomic import atomic_writer

IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
ARRAY_FORMATS = (".npy", ".npz", ".mat", ".tns", *IMAGE_FORMATS)


def write_array(tensor: FloatArray, path: Path) -> None:
    """Write the file whole or not at all. Images are rounded to whole levels."""
    suffix, buffer = path.suffix.lower(), io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, tensor)
    elif suffix == ".npz":
        np.savez(buffer, tensor=tensor)
    elif suffix == ".mat":
        savemat(cast(Any, buffer), {"tensor": tensor})
    elif suffix == ".tns":
        cells = np.indices(tensor.shape).reshape(tensor.ndim, -1).T + 1
        np.savetxt(
            buffer, np.column_stack([cells, tensor.ravel()]), ["%d"] * tensor.ndim + ["%.17g"]
        )
    else:
        Image.fromarray(_pixels(tensor, path)).save(buffer, IMAGE_FORMATS[suffix])
    with atomic_writer(path) as file:
        file.write(buffer.getbuffer())


def _pixels(tensor: FloatArray, path: Path) -> Any:
    """Return 8-bit levels, or 16-bit grey ones. A few completed pixels may overshoot."""
    low, high = np.quantile(tensor, [0.01, 0.99])
    deep = high > 300 and tensor.ndim == 2 and IMAGE_FORMATS[path.suffix.lower()] != "JPEG"
    top = 65_535 if deep else 255
    if tensor.shape[2:] not in ((), (3,)) or not -0.2 * top <= low <= high <= 1.2 * top:
        raise InputError(
            f"{path}: the shape {tensor.shape}, with values from {low:.4g} to {high:.4g}, is no "
            "image of this format. Write .npy or .mat."
        )
    return tensor.round().clip(0, top).astype(np.uint16 if deep else np.uint8)
