"""The function that every factored fit minimises."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import column_dots, gram, multiply
from coembed.linalg.lbfgs import Inverse
from coembed.linalg.operators import Operator
from coembed.losses.base import Loss, QuadraticLoss, SmoothedLoss
from coembed.models.base import Model
from coembed.models.parameters import Factors, Parameters
from coembed.objective.constraints import DistanceConstraints
from coembed.objective.kronecker import Kronecker
from coembed.objective.written_out import written_if_narrow


def no_gain(scale: float) -> float:
    """Return the gain that any F has, since it is convex and never negative."""
    return 0.0


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The smooth part F at `parameters`, with its gradients G_c and g.

    For s between 0 and 1, F is everywhere at least s times this tangent plane plus ``gain(s)``.
    A call may cost a pass over the data.
    """

    parameters: Parameters
    smooth: float
    block_gradients: list[Operator]
    free_gradient: FloatArray
    gain: Callable[[float], float] = no_gain


@dataclass(frozen=True, slots=True)
class SmoothingError:
    """What to add to F for its true value, and for the floor that a lower bound may build on."""

    to_true: float
    to_floor: float
    smoothing_gap: float  # The part of their difference that less smoothing would remove.
    violation: float  # Of the constraints, as a share of their margin.


@dataclass(frozen=True, eq=False)
class Objective:
    """``P = F + lam sum_c tr(M_c) + free_ridge/2 |b|^2``, with tr the trace norm.

    ``F = loss(scores(M, b)) + ridge/2 sum_c |M_c|^2`` is the smooth part. Factors are charged
    ``(|left|^2 + |right|^2) / 2``, which is never below the trace norm.
    """

    model: Model
    loss: Loss
    ridge: float = 0.0
    free_ridge: float = 1.0
    # Constraints on the first block, which is then semidefinite.
    closer: DistanceConstraints | None = None
    kronecker: Kronecker | None = None  # For speed alone, where there is one block.

    @cached_property
    def _query_loss(self) -> SmoothedLoss | None:  # Kept, since a test of a protocol is slow.
        return self.loss if isinstance(self.loss, SmoothedLoss) else None

    @cached_property
    def sum_of_squares(self) -> bool:
        """Whether F is a sum of squares of affine functions."""
        return isinstance(self.loss, QuadraticLoss) and self.closer is None

    @cached_property
    def by_rows(self) -> bool:
        """Whether the loss is quadratic on indicators, so that each row can be solved alone."""
        return self.model.indicators is not None and isinstance(self.loss, QuadraticLoss)

    @property
    def staged(self) -> bool:
        """Whether F stands in for a loss with corners or for constraints."""
        return self._smoothing > 0 or self.closer is not None

    @property
    def _smoothing(self) -> float:
        return 0.0 if self._query_loss is None else self._query_loss.smoothing

    @cached_property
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

    def _other_terms(self, parameters: Parameters) -> float:
        """Return the part of F that is not the loss."""
        value = 0.0 if self.closer is None else self.closer.term(parameters.blocks[0].left)
        if self.ridge:
            value += self.ridge / 2 * sum(block.squared_norm() for block in parameters.blocks)
        return value

    def value(self, parameters: Parameters, lam: float) -> float:
        """Return P."""
        loss = self.loss.value(*self.model.embed(parameters))
        return loss + self._other_terms(parameters) + self.penalty(parameters, lam)

    def linearise(self, parameters: Parameters) -> Linearisation:
        """Return F with its gradients in the blocks and the free variables."""
        vectors, in_free = self.model.embed(parameters), parameters.free
        loss, in_scores = self.loss.linearise(*vectors)
        gradients = self.model.block_gradients(in_scores, parameters.precision)
        if parameters.free.size:
            in_vectors = self.loss.value_and_gradients(*vectors)[1:]
            in_free = self.model.pull_back(parameters, *in_vectors).free
        if self.closer is not None:
            gradients[0] = self.closer.add_to(gradients[0], parameters.blocks[0].left)
        if self.ridge:
            gradients = [
                gradient.plus(self.ridge * block.left, block.right)
                for gradient, block in zip(gradients, parameters.blocks, strict=True)
            ]
        smooth, query_loss = loss + self._other_terms(parameters), self._query_loss
        if query_loss is None:
            return Linearisation(parameters, smooth, gradients, in_free)

        def gain(scale: float) -> float:
            return query_loss.conjugate_gain(*vectors, scale) if 0 < scale < 1 else 0.0

        gradients = [written_if_narrow(each, parameters.precision) for each in gradients]
        return Linearisation(parameters, smooth, gradients, in_free, gain)

    def value_and_gradient(self, parameters: Parameters, lam: float) -> tuple[float, Parameters]:
        """Return P and its gradient in the factors and the free variables."""
        loss, in_queries, in_targets = self.loss.value_and_gradients(*self.model.embed(parameters))
        pulled = self.model.pull_back(parameters, in_queries, in_targets)

        def of_penalties(own: FloatArray, other: FloatArray) -> FloatArray:
            return lam * own + multiply(own, self.ridge * gram(other)) if self.ridge else lam * own

        blocks = _add_by_side(pulled, parameters, of_penalties)
        if self.closer is not None:
            blocks[0].left[:] += self.closer.gradient(parameters.blocks[0].left)
        value = loss + self._other_terms(parameters) + self.penalty(parameters, lam)
        return value, Parameters(blocks, pulled.free + self.free_ridge * parameters.free)

    def _loss_curvature(self, parameters: Parameters) -> Parameters:
        of_vectors = self.loss.curvature(*self.model.embed(parameters))
        return self.model.pull_back(parameters, *of_vectors, squared=True)

    def curvature(self, parameters: Parameters, lam: float) -> Parameters:
        """Return the diagonal of P's Hessian in the factors, or a positive stand-in."""
        pulled = self._loss_curvature(parameters)

        def of_penalties(own: FloatArray, other: FloatArray) -> FloatArray:
            penalties = lam + self.ridge * column_dots(other, other) if self.ridge else lam
            return np.asarray(penalties, own.dtype)

        blocks = _add_by_side(pulled, parameters, of_penalties)
        if self.closer is not None:
            blocks[0].left[:] += self.closer.curvature(parameters.blocks[0].left)
        return Parameters(blocks, pulled.free + self.free_ridge)

    def curvature_along(self, units: Factors) -> FloatArray:
        """Return F's curvature along each ``outer(left[:, k], right[:, k])``, if `by_rows`."""
        loss: Any = self.loss
        vectors = self.model.embed(Parameters((units,), np.zeros(0, units.right.dtype)))
        along: FloatArray = loss.curvature_along(*vectors) + self.ridge
        return along

    def preconditioner(self, at: Parameters, lam: float) -> FloatArray | Inverse:
        """Return what `minimise` takes as the curvature in ``at.flatten()``."""
        if self.kronecker is None or not at.rank:
            return self.curvature(at, lam).flatten()
        curvature = self._loss_curvature(at)
        curvature.free[:] += self.free_ridge
        return self.kronecker.inverse(at, curvature, lam, self.ridge)

    def distortion(self, parameters: Parameters) -> SmoothingError:
        """Say how smoothing and the stand-in for constraints make F differ from the truth."""
        to_true = to_floor = violation = 0.0
        if self._query_loss is not None and self._smoothing:
            to_true, to_floor = self._query_loss.unsmoothed(*self.model.embed(parameters))
        smoothing_gap = to_true - to_floor
        if self.closer is not None:
            root = parameters.blocks[0].left
            term, violation = self.closer.term(root), self.closer.violation(root)
            to_true, to_floor = to_true - term, to_floor - term + self.closer.lagrangian(root)
        return SmoothingError(to_true, to_floor, smoothing_gap, violation)

    def stage(self) -> dict[str, Any]:
        """Return, as plain numbers, what `sharpened` changes. A certificate depends on it."""
        if self.closer is None:
            return {"smoothing": self._smoothing}
        forces = {
            "multipliers": self.closer.multipliers.tolist(),
            "stiffness": self.closer.stiffness,
        }
        return {"smoothing": self._smoothing, **forces}

    def at_stage(self, stage: Mapping[str, Any]) -> "Objective":
        """Undo `stage`."""
        loss, closer = self.loss, self.closer
        if isinstance(loss, SmoothedLoss):
            loss = loss.with_smoothing(max(float(stage["smoothing"]), 0.0))
        if closer is not None:
            multipliers = np.array(stage["multipliers"], np.float64)
            closer = replace(closer, multipliers=multipliers, stiffness=float(stage["stiffness"]))
        return replace(self, loss=loss, closer=closer)

    def sharpened(self, parameters: Parameters, share: float, tol: float) -> "Objective":
        """Return the next stage: smoothing times `share`, and if there are constraints, new forces.

        Stiffness is not raised to push the violation below `tol`.
        """
        loss, closer = self.loss, self.closer
        if isinstance(loss, SmoothedLoss):
            loss = loss.with_smoothing(share * loss.smoothing)
        if closer is not None:
            closer = closer.updated(parameters.blocks[0].left, tol)
        return replace(self, loss=loss, closer=closer)


def _add_by_side(
    derivative: Parameters,
    parameters: Parameters,
    of_side: Callable[[FloatArray, FloatArray], FloatArray],
) -> tuple[Factors, ...]:
    """Add ``of_side(own, other)`` for each factor. A semidefinite block's root is both."""
    return tuple(
        Factors.of_root(base.left + 2 * of_side(block.left, block.left))
        if block.semidefinite
        else Factors(
            base.left + of_side(block.left, block.right),
            base.right + of_side(block.right, block.left),
        )
        for base, block in zip(derivative.blocks, parameters.blocks, strict=True)
    )
