"""What a solver moves: low-rank blocks in factored form, and free variables."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, Arrays, FloatArray, Precision, with_numbers
from coembed.linalg.balance import balance
from coembed.linalg.blocks import RowBlocks, contiguous, pieces_of
from coembed.linalg.dense import column_dots, gram, multiply, squared_norm


@dataclass(frozen=True, slots=True, eq=False)
class Factors:
    """The block ``left @ right.T``. If it is `semidefinite`, the two are one array."""

    left: FloatArray  # (rows, rank)
    right: FloatArray  # (columns, rank)
    semidefinite: bool = False

    @classmethod
    def of_root(cls, root: FloatArray) -> "Factors":
        return cls(root, root, semidefinite=True)

    def arrays(self) -> list[FloatArray]:
        return [self.left] if self.semidefinite else [self.left, self.right]

    def with_arrays(self, arrays: Iterable[FloatArray]) -> "Factors":
        """Return a block of this kind, taking from `arrays` as many as it has."""
        remaining = iter(arrays)
        left = next(remaining)
        return Factors.of_root(left) if self.semidefinite else Factors(left, next(remaining))

    @property
    def rank(self) -> int:
        return int(self.left.shape[1])

    def trace_norm_bound(self) -> float:
        """Return ``(|left|^2 + |right|^2) / 2``: at least the trace norm, and equal if balanced."""
        return (squared_norm(self.left) + squared_norm(self.right)) / 2

    def squared_norm(self) -> float:
        """Return the squared Frobenius norm of the block."""
        return float(np.vdot(gram(self.left), gram(self.right)))

    def singular_values(self) -> FloatArray:
        """Return the block's singular values, provided that the factors are balanced."""
        return column_dots(self.left, self.left)

    def balanced(self) -> "Factors":
        """Return the same block with orthogonal columns, equally long on both sides."""
        if self.semidefinite:
            values, rotation = np.linalg.eigh(gram(self.left))
            keep = values > max(1e-9 * values.max(initial=0), 1e-20)
            return Factors.of_root(multiply(self.left, rotation[:, keep][:, ::-1]))
        maps = balance(gram(self.left), gram(self.right), self.left.dtype)
        return Factors(multiply(self.left, maps.left), multiply(self.right, maps.right))


@dataclass(frozen=True, slots=True, eq=False)
class Parameters:
    """Blocks and free variables. A gradient or a curvature has this shape too."""

    blocks: tuple[Factors, ...]
    free: FloatArray

    @property
    def rank(self) -> int:
        return sum(block.rank for block in self.blocks)

    @property
    def precision(self) -> Precision:
        return self.free.dtype

    def astype(self, precision: Precision) -> "Parameters":
        return self.with_arrays([array.astype(precision, copy=False) for array in self.arrays()])

    def balanced(self) -> "Parameters":
        return Parameters(tuple(block.balanced() for block in self.blocks), self.free)

    def truncated(self, max_rank: int) -> "Parameters":
        """Keep the first directions of each block: the largest, if the blocks are balanced."""
        sides = [contiguous(side[:, :max_rank]) for side in self.arrays()[:-1]]
        return self.with_arrays([*sides, self.free])

    def arrays(self) -> list[FloatArray]:
        return [*(side for block in self.blocks for side in block.arrays()), self.free]

    def flatten(self) -> FloatArray:
        return np.concatenate([array.ravel() for array in self.arrays()])

    def unflatten(self, vector: FloatArray) -> "Parameters":
        """Return views of `vector` that are shaped like these parameters."""
        pieces, first = [], 0
        for array in self.arrays():  # `np.split` would take a tenth of a small problem's time.
            pieces.append(vector[first : first + array.size].reshape(array.shape))
            first += array.size
        return self.with_arrays(pieces)

    def to_arrays(self) -> Arrays:
        """Return the arrays. Factors that are elsewhere come without their rows."""
        here = [each[:0] if isinstance(each, RowBlocks) else each for each in self.arrays()]
        return with_numbers("array", here)

    def checked(self, arrays: list[FloatArray]) -> "Parameters":
        """Return `with_arrays`, or raise ValueError unless they fit these but for their rank."""
        rank = arrays[0].shape[-1]
        shapes = [*((len(side), rank) for side in self.arrays()[:-1]), self.free.shape]
        same_type = {each.dtype for each in arrays} in ({SINGLE}, {DOUBLE})
        fitting = same_type and [each.shape for each in arrays] == shapes
        pieces = (piece for each in arrays for piece in pieces_of(each))
        if not (fitting and all(np.isfinite(piece).all() for piece in pieces)):
            raise ValueError("The arrays do not fit the model.")
        return self.with_arrays([contiguous(each) for each in arrays])

    def with_arrays(self, arrays: list[FloatArray]) -> "Parameters":
        remaining = iter(arrays)
        return Parameters(tuple(block.with_arrays(remaining) for block in self.blocks), arrays[-1])
