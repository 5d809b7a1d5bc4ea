"""What is left of an operator outside the directions that a fit already has."""

from dataclasses import dataclass, field, replace

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import column_dots, cross, project_out
from coembed.linalg.operators import LowRankPlusSparse, Operator


@dataclass(frozen=True, eq=False)
class Deflated(Operator):
    """``(I - U U') base (I - V V')`` for orthonormal `left_basis` U and `right_basis` V."""

    base: Operator
    left_basis: FloatArray
    right_basis: FloatArray
    outline: Operator | None = field(default=None, kw_only=True)  # A cheaper one for `square`.

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def magnitude(self) -> float:
        return self.base.magnitude

    @property
    def max_rank(self) -> int:
        n_rows, n_columns = self.shape
        return int(min(n_rows - self.left_basis.shape[1], n_columns - self.right_basis.shape[1]))

    def product(self, dense: FloatArray) -> FloatArray:
        return self.onward(outside_of(dense.copy(), self.right_basis))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return self.back(outside_of(dense.copy(), self.left_basis))

    def onward(self, outside: FloatArray) -> FloatArray:
        """Return `product` of vectors that are already orthogonal to the right basis."""
        return outside_of(self.base.product(outside), self.left_basis)

    def back(self, outside: FloatArray) -> FloatArray:
        """Return `transposed_product` of vectors that are already orthogonal to the left basis."""
        return outside_of(self.base.transposed_product(outside), self.right_basis)

    def square(self, outside: FloatArray) -> FloatArray:
        """Return ``back(onward(outside))``, or only roughly that if there is an `outline`."""
        if self.outline is None:
            return self.back(self.onward(outside))
        image = self.outline.transposed_product(self.outline.product(outside))
        return outside_of(image, self.right_basis)

    def for_searching(self, negligible: float) -> tuple["Deflated", bool]:
        """Return the form whose `square` is cheapest, and whether it is the transpose.

        Dense products with the factors are most of the cost. The outline works on the shorter
        side, and leaves out terms that reach less than `negligible` outside its basis. It leaves
        out the other basis too, since near the optimum a gradient maps one basis onto the other.
        """
        base, bases = self.base, (self.left_basis, self.right_basis)
        if not isinstance(base, LowRankPlusSparse):
            return self, False
        if flipped := self.shape[0] < self.shape[1]:
            base = replace(base, left=base.right, right=base.left, sparse=base.sparse.transposed)
            bases = bases[::-1]
        stray = column_dots(base.right, base.right) - np.sum(cross(bases[1], base.right) ** 2, 0)
        kept = stray * column_dots(base.left, base.left) > negligible**2
        outline = replace(
            base, left=base.left.compress(kept, 1), right=base.right.compress(kept, 1)
        )
        return Deflated(base, *bases, outline=outline), flipped


def outside_of(vectors: FloatArray, basis: FloatArray) -> FloatArray:
    """Remove from `vectors`, in place, their part along an orthonormal `basis`."""
    if basis.shape[1]:
        project_out(vectors, basis)
    return vectors
