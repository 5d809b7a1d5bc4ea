"""A gradient that is small enough to keep whole, so that its products visit no data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.dense import multiply
from coembed.linalg.operators import Operator

_NARROW = 32  # A survey's products have more columns than this between them.


@dataclass(frozen=True, eq=False)
class WrittenOut(Operator):
    """A matrix of `cells`. Its magnitude is that of the sums that made them, found on demand."""

    cells: FloatArray
    find_magnitude: Callable[[], float]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), self.cells.shape[1]

    @cached_property
    def magnitude(self) -> float:
        return self.find_magnitude()

    def product(self, dense: FloatArray) -> FloatArray:
        return multiply(self.cells.astype(dense.dtype, copy=False), dense)

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return multiply(self.cells.astype(dense.dtype, copy=False).T, dense)


def written_if_narrow(gradient: Operator, precision: Precision) -> Operator:
    """Return the same gradient, written out by one product if it has few columns."""
    if (width := gradient.shape[1]) > _NARROW:
        return gradient
    return WrittenOut(gradient.product(np.eye(width, dtype=precision)), lambda: gradient.magnitude)
