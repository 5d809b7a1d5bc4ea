"""The alignment model: a score is the inner product of two embeddings."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.operators import Features, Indicators, Operator
from coembed.models.parameters import Factors, Parameters


def frequency_indicators(counts: FloatArray, exponent: float) -> Indicators:
    """Return indicators under which an object's penalty grows as ``(count + 1) ** exponent``.

    The penalties are normalised to a mean of 1, so `lam` keeps its scale.
    """
    penalties = (counts + 1.0) ** exponent
    return Indicators(np.sqrt(penalties.mean() / penalties))


@dataclass(frozen=True, eq=False)
class Block:
    """Adds ``queries @ M @ targets.T`` to the scores, for a block M of parameters."""

    queries: Features
    targets: Features


@dataclass(frozen=True, eq=False)
class Alignment:
    """Scores summed over blocks, plus a free bias for each target if `target_bias`."""

    blocks: tuple[Block, ...]
    target_bias: bool = False

    @property
    def indicators(self) -> tuple[Indicators, Indicators] | None:
        """Both sides' indicators if every score has a parameter to itself, else None."""
        queries, targets = self.blocks[0].queries, self.blocks[0].targets
        alone = len(self.blocks) == 1 and not self.target_bias
        if alone and isinstance(queries, Indicators) and isinstance(targets, Indicators):
            return queries, targets
        return None

    def zero(self, precision: Precision) -> Parameters:
        """Return parameters of rank 0."""
        blocks = tuple(
            Factors(
                np.zeros((block.queries.shape[1], 0), precision),
                np.zeros((block.targets.shape[1], 0), precision),
            )
            for block in self.blocks
        )
        n_free = self.blocks[0].targets.shape[0] if self.target_bias else 0
        return Parameters(blocks, np.zeros(n_free, precision))

    def embed(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """Return query and target vectors, with ``scores = queries @ targets.T``."""
        pairs = list(zip(self.blocks, parameters.blocks, strict=True))
        queries = [block.queries.product(factors.left) for block, factors in pairs]
        targets = [block.targets.product(factors.right) for block, factors in pairs]
        if self.target_bias:
            queries.append(np.ones((len(queries[0]), 1), parameters.precision))
            targets.append(parameters.free[:, None])
        if len(queries) == 1:
            return queries[0], targets[0]
        return np.hstack(queries), np.hstack(targets)

    def from_vectors(self, queries: FloatArray, targets: FloatArray) -> Parameters:
        """Undo `embed`, for a model that has `indicators`."""
        if (sides := self.indicators) is None:
            raise ValueError("Vectors determine the parameters only for one block of indicators.")
        block = Factors(sides[0].inverse.product(queries), sides[1].inverse.product(targets))
        return Parameters((block,), np.zeros(0, queries.dtype))

    def pull_back(
        self, like: Parameters, queries: FloatArray, targets: FloatArray, *, squared: bool = False
    ) -> Parameters:
        """Carry a gradient, or if `squared` a diagonal curvature, from vectors to parameters."""
        blocks, first = [], 0
        for block, factors in zip(self.blocks, like.blocks, strict=True):
            own = slice(first, first + factors.rank)
            left, right = (
                (features.squared if squared else features).transposed.product(vectors[:, own])
                for features, vectors in ((block.queries, queries), (block.targets, targets))
            )
            blocks.append(Factors(left, right))
            first = own.stop
        return Parameters(tuple(blocks), targets[:, first:].ravel())

    def block_gradients(self, score_gradient: Operator) -> list[Operator]:
        """Return the gradient in each block, given that in the scores."""
        return [score_gradient.between(block.queries, block.targets) for block in self.blocks]

    def free_gradient(self, score_gradient: Operator, precision: Precision) -> FloatArray:
        """Return the gradient in the free variables, given that in the scores."""
        if not self.target_bias:
            return np.zeros(0, precision)
        ones = np.ones((score_gradient.shape[0], 1), precision)
        return score_gradient.transposed_product(ones)[:, 0]
