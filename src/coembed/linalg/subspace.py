"""Estimates of an operator's leading singular pairs. They steer a solver, and prove nothing."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.deflated import Deflated, outside_of
from coembed.linalg.dense import column_dots, cross, gram, multiply, orthonormalise

_FILTER_DEGREE = 4  # At twice the floor it amplifies 20,000 times, which float32 can hold.


@dataclass(frozen=True, eq=False)
class SingularPairs:
    """Unit vectors with ``left[:, k] @ operator @ right[:, k] == values[k]``, largest first."""

    left: FloatArray
    values: FloatArray
    right: FloatArray

    def __getitem__(self, which: slice) -> "SingularPairs":
        return SingularPairs(self.left[:, which], self.values[which], self.right[:, which])

    @property
    def transposed(self) -> "SingularPairs":
        return SingularPairs(self.right, self.values, self.left)


def leading_pairs(operator: Deflated, start: FloatArray, n_iterations: int) -> SingularPairs:
    """Estimate leading singular pairs by subspace iteration from the columns of `start`."""
    size, rank = operator.right_basis.shape
    if start.shape[1] >= size - rank:  # There is room for the whole space.
        right = np.linalg.qr(operator.right_basis, mode="complete")[0][:, rank:].copy()
    else:
        right = outside_of(start[:, : operator.max_rank].copy(), operator.right_basis)
        for _ in range(n_iterations):
            right = orthonormalise(operator.square(right))
    # Where little is left outside the bases, normalising magnifies what rounding left inside.
    right = outside_of(right, operator.right_basis)
    image = operator.onward(right)
    squares, rotation = np.linalg.eigh(gram(image))
    visible = squares > 100 * np.finfo(start.dtype).eps * squares.max(initial=0)
    values, rotation = np.sqrt(squares[visible])[::-1], rotation[:, visible][:, ::-1]
    pairs = SingularPairs(multiply(image, rotation / values), values, multiply(right, rotation))
    return pairs[: operator.max_rank]


def filtered(operator: Deflated, start: FloatArray, floor: float) -> FloatArray:
    """Return a basis of `start` after a Chebyshev polynomial that damps all below `floor`.

    Where singular values lie close together, n of its steps do as much as n^2 plain ones.
    """
    before = block = outside_of(start.copy(), operator.right_basis)
    for step in range(_FILTER_DEGREE):
        image = operator.square(block)
        image *= 2 / floor**2
        image -= block
        before, block = block, 2 * image - before if step else image
    return orthonormalise(block)


def descent_pairs(operator: Deflated, start: FloatArray, n_iterations: int) -> SingularPairs:
    """Estimate the most negative eigenvalues of a symmetric operator, as singular pairs (-v, v).

    Powers of the operator would find the largest in size, so this searches a block Krylov space.
    """
    block, images = start[:, : operator.max_rank].copy(), []
    width, basis = block.shape[1], operator.right_basis
    for _ in range(2 * n_iterations + 1):
        before = column_dots(block, block)
        after = column_dots(outside_of(block, basis), block)
        fresh = after > 1e3 * np.finfo(block.dtype).eps * before
        block = orthonormalise(outside_of(orthonormalise(block.compress(fresh, 1)), basis))
        basis = np.hstack([basis, block])
        images.append(operator.onward(block))
        block = images[-1].copy()
    krylov = basis[:, operator.right_basis.shape[1] :]
    values, rotation = np.linalg.eigh(cross(krylov, np.hstack(images)))
    vectors = multiply(krylov, rotation[:, :width])
    return SingularPairs(-vectors, -values[:width], vectors)
