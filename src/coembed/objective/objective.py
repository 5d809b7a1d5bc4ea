"""The function that every factored fit minimises."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import column_dots, gram, multiply
from coembed.linalg.operators import Operator
from coembed.losses.base import Loss, QuadraticLoss
from coembed.models.alignment import Alignment
from coembed.models.parameters import Factors, Parameters


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The smooth part F at `parameters`, with its gradients G_c and g."""

    parameters: Parameters
    smooth: float
    block_gradients: list[Operator]
    free_gradient: FloatArray


@dataclass(frozen=True, eq=False)
class Objective:
    """``P = F + lam sum_c tr(M_c) + free_ridge/2 |b|^2``, with tr the trace norm.

    ``F = loss(scores(M, b)) + ridge/2 sum_c |M_c|^2`` is the smooth part. Factors are charged
    ``(|left|^2 + |right|^2) / 2``, which is never below the trace norm.
    """

    model: Alignment
    loss: Loss
    ridge: float = 0.0
    free_ridge: float = 1.0

    @property
    def sum_of_squares(self) -> bool:
        """Whether F is a sum of squares of affine functions."""
        return isinstance(self.loss, QuadraticLoss)

    @property
    def strong_convexity(self) -> float:
        """A mu for which ``F - mu/2 sum_c |M_c|^2`` is jointly convex in M and b."""
        sides = self.model.indicators
        # A second block or a free variable could cancel a block's scores, and so its curvature.
        if sides is None or not isinstance(self.loss, QuadraticLoss):
            return self.ridge
        least_scale = float(sides[0].scale.min() * sides[1].scale.min())
        return self.ridge + self.loss.least_weight * least_scale**2

    def penalty(self, parameters: Parameters, lam: float) -> float:
        """Return P - F."""
        free = parameters.free.astype(np.float64)
        trace_norms = sum(block.trace_norm_bound() for block in parameters.blocks)
        return lam * trace_norms + self.free_ridge / 2 * float(free @ free)

    def _ridge_term(self, parameters: Parameters) -> float:
        if not self.ridge:
            return 0.0
        return self.ridge / 2 * sum(block.squared_norm() for block in parameters.blocks)

    def value(self, parameters: Parameters, lam: float) -> float:
        """Return P."""
        loss = self.loss.value(*self.model.embed(parameters))
        return loss + self._ridge_term(parameters) + self.penalty(parameters, lam)

    def linearise(self, parameters: Parameters) -> Linearisation:
        """Return F with its gradients in the blocks and the free variables."""
        loss, in_scores = self.loss.linearise(*self.model.embed(parameters))
        gradients = self.model.block_gradients(in_scores)
        if self.ridge:
            gradients = [
                gradient.plus(self.ridge * block.left, block.right)
                for gradient, block in zip(gradients, parameters.blocks, strict=True)
            ]
        in_free = self.model.free_gradient(in_scores, parameters.precision)
        return Linearisation(parameters, loss + self._ridge_term(parameters), gradients, in_free)

    def value_and_gradient(self, parameters: Parameters, lam: float) -> tuple[float, Parameters]:
        """Return P and its gradient in the factors and the free variables."""
        loss, in_queries, in_targets = self.loss.value_and_gradients(*self.model.embed(parameters))
        pulled = self.model.pull_back(parameters, in_queries, in_targets)

        def with_penalties(of_loss: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
            out = of_loss + lam * own
            return out + multiply(own, self.ridge * gram(other)) if self.ridge else out

        blocks = tuple(
            Factors(
                with_penalties(of_loss.left, block.left, block.right),
                with_penalties(of_loss.right, block.right, block.left),
            )
            for of_loss, block in zip(pulled.blocks, parameters.blocks, strict=True)
        )
        value = loss + self._ridge_term(parameters) + self.penalty(parameters, lam)
        return value, Parameters(blocks, pulled.free + self.free_ridge * parameters.free)

    def curvature(self, parameters: Parameters, lam: float) -> Parameters:
        """Return the diagonal of P's Hessian in the factors, neglecting overlaps of features."""
        of_vectors = self.loss.curvature(*self.model.embed(parameters))
        pulled = self.model.pull_back(parameters, *of_vectors, squared=True)

        def with_penalties(of_loss: FloatArray, other: FloatArray) -> FloatArray:
            penalties = lam + self.ridge * column_dots(other, other) if self.ridge else lam
            return of_loss + np.asarray(penalties, of_loss.dtype)

        blocks = tuple(
            Factors(
                with_penalties(of_loss.left, block.right), with_penalties(of_loss.right, block.left)
            )
            for of_loss, block in zip(pulled.blocks, parameters.blocks, strict=True)
        )
        return Parameters(blocks, pulled.free + self.free_ridge)
