"""Descent at a fixed rank: row sweeps where the loss allows them, otherwise L-BFGS."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from coembed.core.arrays import FloatArray
from coembed.linalg.balance import balance
from coembed.linalg.dense import gram, multiply
from coembed.linalg.features import Indicators
from coembed.linalg.lbfgs import minimise
from coembed.linalg.sparse import in_whole_lanes
from coembed.losses.base import QuadraticLoss, RowSteps
from coembed.models.parameters import Factors, Parameters
from coembed.objective.objective import Objective

_ITERATIONS_PER_STEP = 4  # L-BFGS iterations that achieve about as much as one sweep.


def refine(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float = math.inf,
) -> Parameters:
    """Lower the objective step by step, and return balanced parameters.

    `keep_going` hears the decrease of each step, and says whether to take another. The sweep or
    iteration in which the monotonic time passes `deadline` is the last.
    """
    sides = objective.model.indicators
    if sides is not None and isinstance(objective.loss, QuadraticLoss):
        (block,) = start.blocks
        queries = _Side(objective.loss, sides[0], sides[0].product(block.left))
        targets = _Side(objective.loss.transposed, sides[1], sides[1].product(block.right))
        block = _sweep(queries, targets, lam, objective.ridge, keep_going, deadline)
        return Parameters((block,), start.free)
    return _quasi_newton(objective, start, lam, keep_going, deadline).balanced()


def with_queries(objective: Objective, start: Parameters, lam: float) -> Parameters:
    """Return a start of which only the targets' factors were kept, with the best queries' for them.

    The objective must be one that `refine` sweeps.
    """
    sides, loss, right = objective.model.indicators, objective.loss, start.blocks[0].right
    if sides is None or not isinstance(loss, QuadraticLoss):
        raise ValueError("Only the squared loss on indicators can start from the targets alone.")
    vectors, penalties = sides[1].product(right), (sides[0].scale ** -2).astype(right.dtype)
    # In this basis the penalties are those of `improve_queries`, and the Gram matrix is diagonal.
    diagonal, basis = eigh(gram(vectors), lam * np.eye(start.rank) + objective.ridge * gram(right))
    shared = in_whole_lanes(np.maximum(diagonal, 0).astype(right.dtype))
    solved = loss.solved_queries(multiply(vectors, in_whole_lanes(basis)), shared, penalties)
    left = sides[0].inverse.product(multiply(solved[:, : start.rank], basis.T))
    return Parameters((Factors(left, right),), start.free)


def _quasi_newton(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float,
) -> Parameters:
    def function(vector: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = objective.value_and_gradient(start.unflatten(vector), lam)
        return value, gradient.flatten()

    decreases: list[float] = []

    def after_iteration(decrease: float) -> bool:
        decreases.append(decrease)
        step_done = len(decreases) % _ITERATIONS_PER_STEP == 0
        return not step_done or keep_going(sum(decreases[-_ITERATIONS_PER_STEP:]))

    curvature = objective.preconditioner(start, lam)
    return start.unflatten(
        minimise(function, start.flatten(), curvature, after_iteration, deadline)
    )


@dataclass(eq=False)
class _Side:
    """One side's vectors, zero-padded to whole lanes, and the loss seen from that side."""

    loss: RowSteps
    features: Indicators
    vectors: FloatArray

    def __post_init__(self) -> None:
        self.rank = self.vectors.shape[1]
        self.penalties = (self.features.scale**-2).astype(self.vectors.dtype)
        self.measure()
        self.charge = float(np.trace(self.factor_gram))  # What lam / 2 multiplies, as last paid.

    def measure(self) -> None:
        """Compute the Gram matrices of the vectors and of the factor that they are scaled from."""
        vectors = self.vectors[:, : self.rank]
        self.gram = gram(vectors)
        self.factor_gram = self.gram if self.features.unscaled else gram(vectors, self.penalties)

    def transform(self, change: FloatArray) -> None:
        """Multiply the vectors by `change`. Only the factor's Gram matrix follows."""
        self.vectors = multiply(self.vectors[:, : self.rank], in_whole_lanes(change))
        self.factor_gram = change.T @ self.factor_gram @ change
        self.rank = change.shape[1]

    def factor(self, change: FloatArray) -> FloatArray:
        return self.features.inverse.product(multiply(self.vectors[:, : self.rank], change))


def _sweep(
    queries: _Side,
    targets: _Side,
    lam: float,
    ridge: float,
    keep_going: Callable[[float], bool],
    deadline: float,
) -> Factors:
    while True:
        decrease = _improve(queries, targets, lam, ridge) + _improve(targets, queries, lam, ridge)
        if not keep_going(decrease) or time.monotonic() >= deadline:
            break
    maps = balance(queries.factor_gram, targets.factor_gram, queries.vectors.dtype)
    return Factors(queries.factor(maps.left), targets.factor(maps.right))


def _improve(moving: _Side, fixed: _Side, lam: float, ridge: float) -> float:
    """Improve every row of one side, and return the decrease.

    A row's Hessian is the fixed side's Gram matrix, plus the penalty's, plus a term for each
    listed pair. After balancing, one rotation makes the first two diagonal together, so that a
    conjugate-gradient step costs O(pairs * rank) rather than O(rows * rank^2).
    """
    precision = moving.vectors.dtype
    maps = balance(moving.factor_gram, fixed.factor_gram, precision)
    trace_norm = float(maps.values.sum())
    saved = lam * max((moving.charge + fixed.charge) / 2 - trace_norm, 0.0)
    root = np.sqrt(lam + ridge * maps.values)
    to_moving, to_fixed = maps.left * root, maps.right / root
    if fixed.features.unscaled:
        diagonal, rotation = maps.values / root**2, np.eye(root.size)
    else:
        diagonal, rotation = np.linalg.eigh(to_fixed.T @ fixed.gram @ to_fixed)
        to_moving, to_fixed = to_moving @ rotation, to_fixed @ rotation
    moving.transform(to_moving)
    fixed.transform(to_fixed)
    shared = in_whole_lanes(np.maximum(diagonal, 0).astype(precision))
    decrease = moving.loss.improve_queries(moving.vectors, fixed.vectors, shared, moving.penalties)
    moving.measure()
    back = rotation / root[:, None]
    moving.charge, fixed.charge = float(np.vdot(back @ moving.factor_gram, back)), trace_norm
    return saved + decrease
