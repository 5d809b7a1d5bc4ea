"""The convex problem of a time term, and its duality gap.

With ``s = shared(core) + local``, and Q the inverse covariance of the local part, it minimises

    sum over cells of g(s) + |core|^2 / 2 + local' Q local / 2.

For any multipliers a, the optimum is at least ``-sum g*(-a) - |shared'(a)|^2 / 2 - a' Q^-1 a / 2``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.sparse.linalg import LinearOperator, cg

from coembed.core.arrays import SINGLE, FloatArray
from coembed.core.certificate import Certificate
from coembed.core.errors import InputError
from coembed.losses.elements.base import ElementLoss
from coembed.losses.elements.squared import SQUARED
from coembed.models.time_term import Grid, TimeTerm, Variances
from coembed.solvers.certify import Bounds
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution

HUBER_DELTA = 2.0  # In standard deviations of the noise.

_ROUNDING = 1e-10  # The chain's condition number is up to 1e5.
_MAX_STEPS = 200
_CG_STEPS = 400
_LEAST_WEIGHT = 1e-4
_OUTLIER_BEND = 0.1  # Of the reweighted curvature. Newton's own, 0, steps too far.
_STIFFNESS = 3.0  # Of the floor, in units of the loss's curvature.


def factored(diagonal: FloatArray, beside: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return D, and the off-diagonal of L, of a positive definite matrix L D L'."""
    factor: Any = get_lapack_funcs("pttrf", (diagonal,))
    pivots, lower, failed = factor(diagonal, beside)
    if failed:
        raise InputError("The time term's variances are not those of any series. Fit anew.")
    return pivots, lower


def tridiagonal_solver(
    diagonal: FloatArray, beside: FloatArray
) -> Callable[[FloatArray], FloatArray]:
    """Factor a positive definite matrix, and return what solves it for a tensor's cells."""
    own, lower = factored(diagonal, beside)
    solve: Any = get_lapack_funcs("pttrs", (diagonal,))
    return lambda tensor: solve(own, lower, tensor.ravel())[0].reshape(tensor.shape)


class LeastSquares:
    """The problem with ``g(s) = weights * (s - targets)^2 / 2``, for any targets.

    The local part is eliminated by a tridiagonal solve, and the core found by conjugate gradients.
    """

    def __init__(self, variances: Variances, weights: FloatArray) -> None:
        self.variances, self.weights = variances, weights
        diagonal, beside = variances.chain()
        self._solve = tridiagonal_solver(diagonal + weights.ravel(), beside)

    @cached_property
    def _rough(self) -> "LeastSquares":
        """In float32, which is enough to find a step from a gradient in float64."""
        if self.weights.dtype == SINGLE:
            return self
        return LeastSquares(self.variances.astype(SINGLE), self.weights.astype(SINGLE))

    def _whitened(self, errors: FloatArray) -> FloatArray:
        return self.weights * (errors - self._solve(self.weights * errors))

    @cached_property
    def precisions(self) -> FloatArray:
        """About how well the data determine each cell of the core, from one random probe."""
        bases, kind = self.variances.bases, self.weights.dtype
        signs = np.random.default_rng(0).choice(np.array([-1, 1], kind), bases.shape)
        probed = signs * bases.analysed(self._whitened(bases.analysed(signs, back=True)))
        sums, sizes = bases.pooled(probed), bases.pooled(np.ones_like(probed))
        out = mean = max(float(probed.mean()), 1e-12)
        for mode in range(signs.ndim):
            rest = tuple(k for k in range(signs.ndim) if k != mode)
            own = sums.sum(rest, keepdims=True) / sizes.sum(rest, keepdims=True) / mean
            out = out * own.clip(min=0.05)
        return bases.spread(np.asarray(out, kind))

    @cached_property
    def unexplained(self) -> FloatArray:
        """About the share of each core cell's variance that the data leave."""
        return 1 / (1 + self.variances.deviations**2 * self.precisions)

    def solved(
        self, targets: FloatArray, core: FloatArray, n_steps: int, enough: float = 0.0
    ) -> TimeTerm:
        """Go on from `core`, until the gradient's norm is below `enough`."""
        own, size, rough = self.variances, (core.size, core.size), self._rough
        unexplained = rough.unexplained.ravel()

        def normal(flat: FloatArray) -> FloatArray:
            errors = rough._whitened(rough.variances.shared(flat.reshape(core.shape)))
            return flat + rough.variances.pulled(errors).ravel()

        step, _ = cg(
            LinearOperator(size, normal, dtype=SINGLE),
            (own.pulled(self._whitened(targets - own.shared(core))) - core).astype(SINGLE).ravel(),
            rtol=1e-5,
            atol=enough,
            maxiter=n_steps,
            M=LinearOperator(size, lambda flat: unexplained * flat, dtype=SINGLE),
        )
        core = core + step.reshape(core.shape)
        return TimeTerm(own, core, self._solve(self.weights * (targets - own.shared(core))), [])


class CellLosses:
    """g: each observed cell's loss, in units of its noise."""

    def __init__(self, grid: Grid, variances: Variances, loss: ElementLoss) -> None:
        self.seen, values = grid.seen, grid.values[grid.seen]
        self._gains: FloatArray
        self._values: FloatArray
        self._counts: FloatArray
        own = variances.centres, variances.scales, variances.noise
        centres, scales, noise = (np.broadcast_to(each, grid.shape)[self.seen] for each in own)
        self.loss, counts = loss.suited(values, 0.0, HUBER_DELTA), grid.counts[self.seen]
        if loss.linked:  # The noise is then a factor on the variance that the loss implies.
            self._shifts, self._gains, self._counts = centres, scales, counts / noise
            self._values = values
        else:
            self._shifts, self._gains, self._counts = 0 * centres, noise**-0.5, counts
            self._values = self._gains * (values - centres) / scales

    def _at(self, signal: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._shifts + self._gains * signal[self.seen], self._values

    def _dense(self, values: FloatArray) -> FloatArray:
        out = np.zeros(self.seen.shape)
        out[self.seen] = values
        return out

    def value(self, signal: FloatArray) -> float:
        return float(self._counts @ self.loss.value(*self._at(signal)))

    def downhill(self, signal: FloatArray) -> FloatArray:
        return self._dense(-self._counts * self._gains * self.loss.derivative(*self._at(signal)))

    def weights(self, signal: FloatArray, newton: bool = False) -> FloatArray:
        own = self.loss.weights(*self._at(signal))
        if newton and self.loss.robust:
            own = np.where(own < 1, _OUTLIER_BEND * own, own)
        least = _LEAST_WEIGHT * self.loss.linked
        return self._dense(self._counts * self._gains**2 * own.clip(min=least))

    def dual_value(self, duals: FloatArray) -> float:
        """Return ``-sum g*(-duals)``, less what rounding could have added."""
        # Slopes at the edge of the conjugate's domain must not be rounded over it.
        slopes = -duals[self.seen] / (self._counts * self._gains) * (1 - 1e-14)
        costs = self._counts * (self.loss.conjugate(slopes, self._values) - slopes * self._shifts)
        return -float(costs.sum() + _ROUNDING * np.abs(costs).sum())


@dataclass(frozen=True, eq=False)
class TimeProblem:
    """If `nonnegative`, no score of any cell, observed or not, may be below 0."""

    grid: Grid
    variances: Variances
    loss: ElementLoss
    nonnegative: bool = False

    @cached_property
    def _losses(self) -> CellLosses:
        return CellLosses(self.grid, self.variances, self.loss)

    @cached_property
    def _chain(self) -> tuple[FloatArray, FloatArray]:
        return self.variances.chain()

    @cached_property
    def _floor(self) -> FloatArray:
        return -self.variances.centres / self.variances.scales

    def _penalty(self, at: TimeTerm) -> float:
        (diagonal, beside), local = self._chain, at.local.ravel()
        chained = diagonal @ local**2 + 2 * beside @ (local[1:] * local[:-1])
        return float(np.vdot(at.core, at.core) + chained) / 2

    def bracket(self, at: TimeTerm) -> Bounds:
        """Bracket the optimum from any point."""
        signal, losses = at.signal(), self._losses
        value, violation = losses.value(signal) + self._penalty(at), 0.0
        duals, *pushes = at.multipliers or [losses.downhill(signal)]
        lower, total = losses.dual_value(duals), duals * self.grid.seen
        if self.nonnegative:
            violation = max(float((self._floor - signal).max()), 0.0)
            for push in (each.clip(min=0) for each in pushes):
                gains, total = push * self._floor, total + push
                lower += float(gains.sum() - _ROUNDING * np.abs(gains).sum())
        pulled, spread = self.variances.pulled(total), tridiagonal_solver(*self._chain)(total)
        lower -= float(np.vdot(pulled, pulled) + np.vdot(total, spread)) / 2 * (1 + _ROUNDING)
        return Bounds(value, min(lower, value) if lower > 0 else 0.0, "exact", violation)

    def certify(self, at: TimeTerm, tol: float) -> Certificate:
        return self.bracket(at).judged(tol, "budget")

    def solve(self, start: TimeTerm, options: Options) -> Solution[TimeTerm]:
        """Run Newton's method; under a floor, on the augmented Lagrangian."""
        at = TimeTerm(self.variances, start.core, start.local, [])
        losses, pushes = self._losses, np.zeros_like(start.local)
        stiffness = _STIFFNESS / self.variances.noise * self.nonnegative
        best, least = at, None

        def pushed(signal: FloatArray) -> FloatArray:
            return (pushes + stiffness * (self._floor - signal)).clip(min=0)

        def merit(point: TimeTerm) -> float:
            signal = point.signal()
            barrier = np.sum(pushed(signal) ** 2 / stiffness) / 2 if self.nonnegative else 0.0
            return losses.value(signal) + self._penalty(point) + float(barrier)

        for _ in range(_MAX_STEPS):
            signal, judged = at.signal(), at
            if self.nonnegative:
                pushes = pushed(signal)
                lifted = at.local + (self._floor - signal).clip(min=0)
                judged = replace(at, local=lifted, multipliers=[losses.downhill(signal), pushes])
            bounds = self.bracket(judged)
            if least is None or bounds.gap <= least.gap:
                best, least = judged, bounds
            if least.meets(options.tol) or options.late:
                break
            # The dual bound is poor far from the optimum, so only a quadratic is solved in one go.
            exact = self.loss is SQUARED and not self.nonnegative
            wanted = options.tol if exact else max(options.tol / 4, bounds.gap / 100)
            for _ in range(2 if self.nonnegative else 1):
                signal = at.signal()
                weights = losses.weights(signal, newton=True) + stiffness * (pushed(signal) > 0)
                slopes = losses.downhill(signal) + pushed(signal)
                targets = signal + slopes / np.where(weights > 0, weights, 1)
                enough = math.sqrt(wanted * bounds.objective)
                aim = LeastSquares(self.variances, weights).solved(
                    targets, at.core, _CG_STEPS, enough
                )
                at = _towards(at, aim, merit)
        certificate = self.certify(best, options.tol)
        return Solution(best, certificate, out_of_time=options.late)


def _towards(start: TimeTerm, aim: TimeTerm, merit: Callable[[TimeTerm], float]) -> TimeTerm:
    """Return the first of the whole step, a half, a quarter and so on that does not go uphill."""
    before = merit(start) * (1 + 1e-12)
    for share in 0.5 ** np.arange(20):
        core = start.core + share * (aim.core - start.core)
        point = replace(start, core=core, local=start.local + share * (aim.local - start.local))
        if merit(point) <= before:
            return point
    return start
