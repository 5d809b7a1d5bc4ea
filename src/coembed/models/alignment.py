"""The alignment model: a score is the inner product of two embeddings."""

from dataclasses import dataclass, field

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.features import Features, Indicators
from coembed.linalg.operators import Operator
from coembed.models.free import FreeTerms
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
    """Scores summed over blocks and free terms."""

    blocks: tuple[Block, ...]
    free: FreeTerms = field(default_factory=FreeTerms)

    @property
    def indicators(self) -> tuple[Indicators, Indicators] | None:
        queries, targets = self.blocks[0].queries, self.blocks[0].targets
        alone = len(self.blocks) == 1 and not self.free.terms
        if alone and isinstance(queries, Indicators) and isinstance(targets, Indicators):
            return queries, targets
        return None

    def zero(self, precision: Precision) -> Parameters:
        blocks = tuple(
            Factors(
                np.zeros((block.queries.shape[1], 0), precision),
                np.zeros((block.targets.shape[1], 0), precision),
            )
            for block in self.blocks
        )
        return Parameters(blocks, np.zeros(self.free.size, precision))

    def _columns(self, parameters: Parameters) -> tuple[list[FloatArray], list[FloatArray]]:
        pairs = list(zip(self.blocks, parameters.blocks, strict=True))
        queries = [block.queries.product(factors.left) for block, factors in pairs]
        return queries, [block.targets.product(factors.right) for block, factors in pairs]

    def points(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        queries, targets = self._columns(parameters)
        return np.hstack(queries), np.hstack(targets)

    def embed(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        return self.free.append(*self._columns(parameters), parameters.free)

    def pull_back(
        self, at: Parameters, queries: FloatArray, targets: FloatArray, *, squared: bool = False
    ) -> Parameters:
        blocks, first = [], 0
        for block, factors in zip(self.blocks, at.blocks, strict=True):
            own = slice(first, first + factors.rank)
            left, right = (
                (features.squared if squared else features).transposed.product(vectors[:, own])
                for features, vectors in ((block.queries, queries), (block.targets, targets))
            )
            blocks.append(Factors(left, right))
            first = own.stop
        free = self.free.pull_back(queries[:, first:], targets[:, first:], squared)
        return Parameters(tuple(blocks), free)

    def block_gradients(self, score_gradient: Operator, precision: Precision) -> list[Operator]:
        return [score_gradient.between(block.queries, block.targets) for block in self.blocks]
