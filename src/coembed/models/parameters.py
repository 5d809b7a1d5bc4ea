"""What a solver moves: low-rank blocks in factored form, and free variables."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.balance import balance
from coembed.linalg.dense import column_dots, gram, multiply, squared_norm


@dataclass(frozen=True, slots=True, eq=False)
class Factors:
    """The block ``left @ right.T``."""

    left: FloatArray  # (rows, rank)
    right: FloatArray  # (columns, rank)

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
        return self._from_arrays([array.astype(precision, copy=False) for array in self.arrays()])

    def balanced(self) -> "Parameters":
        return Parameters(tuple(block.balanced() for block in self.blocks), self.free)

    def truncated(self, max_rank: int) -> "Parameters":
        """Keep the first directions of each block: the largest, if the blocks are balanced."""
        sides = [np.ascontiguousarray(side[:, :max_rank]) for side in self.arrays()[:-1]]
        return self._from_arrays([*sides, self.free])

    def arrays(self) -> list[FloatArray]:
        return [*(side for block in self.blocks for side in (block.left, block.right)), self.free]

    def flatten(self) -> FloatArray:
        return np.concatenate([array.ravel() for array in self.arrays()])

    def unflatten(self, vector: FloatArray) -> "Parameters":
        """Return views of `vector` that are shaped like these parameters."""
        arrays = self.arrays()
        pieces = np.split(vector, np.cumsum([array.size for array in arrays[:-1]]))
        return self._from_arrays([p.reshape(a.shape) for p, a in zip(pieces, arrays, strict=True)])

    @staticmethod
    def _from_arrays(arrays: list[FloatArray]) -> "Parameters":
        return Parameters(tuple(map(Factors, arrays[:-1:2], arrays[1::2])), arrays[-1])
