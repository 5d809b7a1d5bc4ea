"""Descent on the squared loss at a fixed rank, by sweeps over the rows of each side in turn."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from coembed.core.arrays import FloatArray
from coembed.linalg.balance import balance
from coembed.linalg.dense import gram, is_positive_definite, multiply
from coembed.linalg.features import Indicators
from coembed.linalg.sparse import in_whole_lanes
from coembed.losses.base import QuadraticLoss, RowStep, RowSteps
from coembed.models.parameters import Factors, Parameters
from coembed.objective.objective import Objective

_RELAXATION = 1.6  # Where the number of sweeps is open.
_MOST_RELAXATION = 1.9
_DAMPING = 1.4  # With n sweeps to go, the relaxation 2 - this / n gains most.
_HEADROOMS = 1.35, 1.8  # How far a Gram matrix may exceed its diagonal. More slows the step.


def relaxation(done: int, n_sweeps: int | None) -> float:
    """Return the factor by which to overshoot in the sweep after `done` of `n_sweeps`.

    Overshooting speeds up the weak directions, but leaves a large gradient in all of them. A last
    plain sweep removes that, which cuts the certificate's gap to about a fifth.
    """
    if n_sweeps is None:
        return _RELAXATION
    most = min(2 - _DAMPING / n_sweeps, _MOST_RELAXATION)
    return 1.0 if done + 1 >= n_sweeps else most


def sweep(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float,
    n_sweeps: int | None,
) -> Parameters:
    """Do what `refine` states, for the squared loss on indicators."""
    (sides, loss), (block,) = _parts(objective), start.blocks
    queries = _Side(loss, sides[0], block.left, lam)
    targets = _Side(loss.transposed, sides[1], block.right, lam)
    half, done = _HalfSweep(lam, objective.ridge, min(loss.least_weight, 1.0)), 0
    while True:
        factor, done = relaxation(done, n_sweeps), done + 1
        decrease = half.take(queries, targets, factor) + half.take(targets, queries, factor)
        if not keep_going(decrease) or time.monotonic() >= deadline:
            break
    maps = balance(queries.factor_gram(), targets.factor_gram(), start.precision)
    return Parameters((Factors(queries.factor(maps.left), targets.factor(maps.right)),), start.free)


def with_queries(objective: Objective, start: Parameters, lam: float) -> Parameters:
    """Return a start of which only the targets' factors were kept, with the best queries' for them.

    The objective must be one that `refine` sweeps.
    """
    (sides, loss), right = _parts(objective), start.blocks[0].right
    vectors, penalties = sides[1].product(right), (sides[0].scale ** -2).astype(right.dtype)
    # In this basis the penalty is a multiple of the identity, and the Gram matrix is diagonal.
    diagonal, basis = eigh(gram(vectors), lam * np.eye(start.rank) + objective.ridge * gram(right))
    shared = in_whole_lanes(np.maximum(diagonal, 0).astype(right.dtype))
    solved = loss.solved_queries(multiply(vectors, in_whole_lanes(basis)), shared, penalties)
    left = sides[0].inverse.product(multiply(solved[:, : start.rank], basis.T))
    return Parameters((Factors(left, right),), start.free)


def _parts(objective: Objective) -> tuple[tuple[Indicators, Indicators], QuadraticLoss]:
    sides, loss = objective.model.indicators, objective.loss
    if sides is None or not isinstance(loss, QuadraticLoss):
        raise ValueError("Only the squared loss on indicators is solved row by row.")
    return sides, loss


class _Side:
    """One side's vectors, zero-padded to whole lanes, and the loss seen from that side."""

    def __init__(
        self, loss: RowSteps, features: Indicators, factor: FloatArray, lam: float
    ) -> None:
        self.loss, self.features, self.rank = loss, features, factor.shape[1]
        self.vectors = in_whole_lanes(factor, None if features.unscaled else features.scale)
        self.penalties = (lam * features.scale**-2).astype(factor.dtype)
        self.metric = np.eye(self.rank)  # A row x of the factor is charged lam/2 x' metric x.
        self.measure()

    def measure(self) -> None:
        self.gram = gram(self.vectors)[: self.rank, : self.rank]

    def improve(
        self, fixed: "_Side", diagonal: FloatArray, rest: FloatArray | None, factor: float
    ) -> float:
        """Take a `RowStep`, padded as the vectors are."""
        precision, padding = self.vectors.dtype, (0, self.vectors.shape[1] - self.rank)
        rest = None if rest is None else np.pad(rest.astype(precision), padding)
        step = RowStep(in_whole_lanes(diagonal.astype(precision)), rest, factor)
        decrease = self.loss.improve_queries(self.vectors, fixed.vectors, self.penalties, step)
        self.measure()
        return decrease

    def factor_gram(self) -> FloatArray:
        """Return the Gram matrix of the factor that the vectors are scaled from."""
        if self.features.unscaled:
            return self.gram
        return gram(self.vectors, self.features.scale**-2)[: self.rank, : self.rank]

    def transform(self, change: FloatArray) -> None:
        self.vectors = multiply(self.vectors[:, : self.rank], in_whole_lanes(change))
        self.gram, self.rank = change.T @ self.gram @ change, change.shape[1]

    def factor(self, change: FloatArray) -> FloatArray:
        return self.features.inverse.product(multiply(self.vectors[:, : self.rank], change))


@dataclass(frozen=True)
class _HalfSweep:
    """Improves every row of one side.

    A row's Hessian is the other side's Gram matrix, plus the penalty's, plus a term for each
    listed pair. The step has the exact gradient, but takes the Gram matrix as diagonal, so that a
    conjugate-gradient step costs O(pairs * rank). Balanced factors keep it nearly so for many
    sweeps. They are not balanced anew in between, since that undoes the overshoot of each weight.
    """

    lam: float
    ridge: float
    least_weight: float

    def take(self, moving: _Side, fixed: _Side, factor: float) -> float:
        """Take the step, stretched by `factor`, and return the decrease."""
        # A ridge adds a second matrix to the Hessian, which only a change of basis can absorb.
        for headroom in () if self.ridge else _HEADROOMS:
            diagonal = np.diag(fixed.gram) * max(headroom * factor / 2, 1.0)
            if self._descends(moving, fixed, diagonal, factor):
                rest, before = fixed.gram - np.diag(diagonal), moving.gram
                decrease = moving.improve(fixed, diagonal, rest, factor)
                return decrease - float(np.vdot(rest, moving.gram - before)) / 2
        saved = self._diagonalise(moving, fixed)
        return saved + moving.improve(fixed, np.diag(fixed.gram).clip(min=0), None, factor)

    def _descends(self, moving: _Side, fixed: _Side, diagonal: FloatArray, factor: float) -> bool:
        """Say whether twice the step's Hessian exceeds `factor` times the true one, in each row."""
        spare, penalty = 2 - factor, float(moving.penalties.min(initial=np.inf))
        most = factor + spare * (1 - self.least_weight)  # Light pairs take curvature away.
        return is_positive_definite(np.diag(2 * diagonal + spare * penalty) - most * fixed.gram)

    def _diagonalise(self, moving: _Side, fixed: _Side) -> float:
        """Make the fixed side's Gram matrix diagonal, and return any penalty that is saved."""
        if not (self.ridge or fixed.features.unscaled):  # Balancing would not make it so.
            rotation = np.linalg.eigh(fixed.gram)[1]
            moving.transform(rotation)
            fixed.transform(rotation)
            return 0.0
        own, other = moving.factor_gram(), fixed.factor_gram()
        maps = balance(own, other, moving.vectors.dtype)
        charged = float(np.vdot(moving.metric, own) + np.vdot(fixed.metric, other)) / 2
        root = np.sqrt(1 + self.ridge / self.lam * maps.values)
        to_moving, to_fixed, rotation = maps.left * root, maps.right / root, np.eye(root.size)
        if not fixed.features.unscaled:
            rotation = np.linalg.eigh(to_fixed.T @ fixed.gram @ to_fixed)[1]
        moving.transform(to_moving @ rotation)
        fixed.transform(to_fixed @ rotation)
        moving.metric, fixed.metric = (rotation.T * root**k @ rotation for k in (-2, 2))
        return self.lam * max(charged - float(maps.values.sum()), 0.0)
