"""Estimating a time term's patterns and variances from the readings. This step is not convex.

Each round fits the readings, and also readings that are simulated from the present variances with
the same gaps. A variance is multiplied by how much more of its part the first fit uses than the
second, which is a fixed-point step on the marginal likelihood. The two fits also add up to a draw
of the missing cells, and the patterns are the principal axes of the tensor so completed.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import toeplitz
from scipy.ndimage import gaussian_filter1d

from coembed.core.arrays import DOUBLE, SINGLE, BoolArray, FloatArray
from coembed.linalg.unfolding import Shape, unfold
from coembed.losses.elements.base import ElementLoss
from coembed.models.time_term import Bases, Grid, TimeTerm, Variances
from coembed.solvers.multilinear.time_problem import (
    CellLosses,
    LeastSquares,
    factored,
    tridiagonal_solver,
)
from coembed.solvers.options import Options

Grams = list[list[FloatArray]]  # For each block of each mode.

_ROUNDS = 8
_EVENNESS = 0.15  # At 0.5 all combinations of the other modes would count alike.
_CG_STEPS = 15
_BLOCK, _BLOCK_OF_CYCLES = 320, 64
_SAMPLES_PER_PATTERN = 2
_SMOOTHING = 4.0  # Slots over which a variance is averaged.
_FIRST_NOISE, _FIRST_DRIFT, _FIRST_LENGTH = 0.2, 0.6, 4.0
_LEAST_VARIANCE = 1e-3  # Of a series' variance about its profile. It keeps the problem well posed.
_LENGTHS = 0.7, 50.0
_SMOOTH_PRIOR = 2.0  # Weight of smooth patterns over the slots, in median eigenvalues.
_WINSORIZED_AT = 5.0


def learned(
    grid: Grid, loss: ElementLoss, options: Options, report: Callable[[float], None]
) -> TimeTerm:
    """Return variances, with a point near their problem's optimum. `report` hears each loss."""
    random, seen = np.random.default_rng(options.seed), grid.seen
    own, whole, grams = _first_guess(grid, loss)
    signal, shared = whole, whole
    for count in range(1, _ROUNDS + 1):
        losses = CellLosses(grid, own, loss)
        weights = losses.weights(signal)
        targets = signal + losses.downhill(signal) / np.where(seen, weights, 1)
        targets, problem = targets.astype(SINGLE), LeastSquares(own, weights.astype(SINGLE))
        start = own.bases.analysed(shared) / own.deviations
        start *= 1 - problem.unexplained if count == 1 else problem.unexplained < 0.5
        fit = problem.solved(targets, start, _CG_STEPS)
        signal = (shared := own.shared(fit.core)) + fit.local
        report(losses.value(signal))
        if count == _ROUNDS or options.late:
            break
        truth, noisy = _simulated(problem, random)
        refit = problem.solved(noisy, truth.core * (1 - problem.unexplained), _CG_STEPS)
        missed = noisy - refit.signal()
        if loss.linked:  # A working target is too noisy to show a pattern.
            whole = signal + truth.signal() - refit.signal()
        else:
            shrunk = problem.weights * own.noise / grid.counts.clip(min=1)  # Below 1 at outliers.
            whole = (signal + np.where(seen, shrunk * (targets - signal), missed)).astype(SINGLE)
        errors = problem.weights * (targets - signal) ** 2, problem.weights * missed**2
        noise = (own.noise * _ratio(*errors)).clip(min=1 if loss.linked else _LEAST_VARIANCE)
        spectrum = _spectrum(problem, fit, truth, refit)
        own = replace(_with_drift(own, fit, refit), noise=noise, spectrum=spectrum)
        own, grams = _with_patterns(own, whole, problem, grams)
    return TimeTerm(own.astype(DOUBLE), fit.core.astype(DOUBLE), fit.local.astype(DOUBLE), [])


def _smoothed(sums: FloatArray) -> FloatArray:
    return np.asarray(gaussian_filter1d(sums.sum(-2, keepdims=True), _SMOOTHING, axis=-1))


def _by_series(tensor: FloatArray) -> FloatArray:
    return np.asarray(tensor.sum((-2, -1), keepdims=True))


def _first_guess(grid: Grid, loss: ElementLoss) -> tuple[Variances, FloatArray, Grams]:
    """Return variances about each slot's mean, and the signal with that mean in its gaps."""
    seen, values = grid.seen * 1.0, grid.values
    if loss.robust:
        values = _winsorized(grid)
    if loss.linked:
        means = (_by_series(values) + values.sum() / seen.sum()) / (_by_series(seen) + 1)
        values = seen * loss.link(0.7 * values + 0.3 * means)
    counts = _by_series(seen)
    centres = (_by_series(values) + 1e-9 * values.sum() / seen.sum()) / (counts + 1e-9)
    values = seen * (values - centres)
    profiles = values.sum(-2, keepdims=True) / (seen.sum(-2, keepdims=True) + 0.01)
    squares = seen * (values - profiles) ** 2
    spreads = np.maximum(_by_series(squares), 1e-3 * _by_series(values**2)) / counts.clip(min=1)
    varying = spreads > 1e-20 * centres**2
    usual = np.median(spreads[varying]) if varying.any() else np.mean(centres**2) * 1e-6 or 1.0
    spreads = np.where(varying, spreads, usual * np.where(counts > 1, 1e-6, 1))
    shares = (_smoothed(squares) / spreads + 0.3) / (_smoothed(seen) + 0.3)
    # Halfway, on a log scale, between one scale for a series and one for each of its slots.
    scales, shares = np.sqrt(spreads * np.sqrt(shares)), np.sqrt(shares)
    whole = (np.where(grid.seen, values, profiles) / scales).astype(SINGLE)
    blank = Bases([[np.eye(n, dtype=SINGLE) for n in own] for own in _block_sizes(grid.shape)])
    bases = _principal(grams := _grams(blank, lambda _: whole))
    energies = bases.pooled(bases.analysed(whole) ** 2) / bases.pooled(np.ones_like(whole))
    noise = np.ones_like(shares) if loss.linked else _FIRST_NOISE * shares
    lengths, spectrum = np.full_like(centres, _FIRST_LENGTH), (energies - 0.3).clip(min=0.02)
    own = Variances(bases, spectrum, centres, lengths, scales, noise, _FIRST_DRIFT * shares)
    return own.astype(SINGLE), whole, grams


def _winsorized(grid: Grid) -> FloatArray:
    """Pull in the readings that lie far from their slot's median."""
    medians = _medians(grid.values, grid.seen, -2)
    errors, flat = grid.values - medians, (*grid.shape[:-2], 1, -1)
    usual = _medians(np.abs(errors).reshape(flat), grid.seen.reshape(flat), -1)
    reach = np.where(usual > 0, _WINSORIZED_AT * 1.483 * usual, np.inf)
    return np.where(grid.seen, medians + errors.clip(-reach, reach), 0)


def _medians(values: FloatArray, seen: BoolArray, mode: int) -> FloatArray:
    """Return the lower median of what is `seen` along a mode, or 0 where nothing is."""
    ordered, counts = np.sort(np.where(seen, values, np.inf), mode), seen.sum(mode, keepdims=True)
    return np.where(counts, np.take_along_axis(ordered, (counts - 1) // 2, mode), 0)


def _block_sizes(shape: Shape) -> list[list[int]]:
    """Cut each mode into equal blocks. One of series is no larger than the data can describe."""
    found = []
    for mode, size in enumerate(shape):
        most = _BLOCK_OF_CYCLES if mode == len(shape) - 2 else _BLOCK
        if mode < len(shape) - 2:
            most = min(most, max(math.prod(shape) // size // _SAMPLES_PER_PATTERN, 1))
        found.append([len(part) for part in np.array_split(range(size), math.ceil(size / most))])
    return found


def _grams(bases: Bases, core_for: Callable[[int], FloatArray]) -> Grams:
    """Return each block's Gram matrix with a trace of 1, from a tensor given in these patterns."""
    found, order = Grams(), len(bases.blocks)
    for mode, blocks in enumerate(bases.blocks):
        rows = unfold(core_for(mode), (mode,))
        found.append([])
        for own, block in zip(bases.ranges[mode], blocks, strict=True):
            gram = block @ (rows[own] @ rows[own].T).astype(DOUBLE) @ block.T
            if mode >= order - 2 and rows.shape[1] < _SAMPLES_PER_PATTERN * len(block):
                # Too few series to learn a pattern for each time, so only the lag counts.
                gram = toeplitz([np.trace(gram, lag) for lag in range(len(block))])
            found[-1].append(gram / (np.trace(gram) or 1.0))
    return found


def _principal(grams: Grams) -> Bases:
    """Return the principal axes. The weak ones over the slots are ordered by their smoothness."""

    def smoothed(gram: FloatArray) -> FloatArray:
        level = _SMOOTH_PRIOR * max(float(np.median(np.linalg.eigvalsh(gram))), 1e-9)
        return np.asarray(gram + level * toeplitz(np.exp(-np.arange(len(gram)) / 6)))

    every = [*grams[:-1], list(map(smoothed, grams[-1]))]
    return Bases(
        [[np.linalg.eigh(g)[1][:, ::-1].astype(SINGLE, "C") for g in own] for own in every]
    )


def _simulated(problem: LeastSquares, random: np.random.Generator) -> tuple[TimeTerm, FloatArray]:
    """Draw a term, and readings of it in every cell."""
    own, shape = problem.variances, problem.weights.shape
    core, steps, errors = random.standard_normal((3, *shape), np.float32)
    diagonal, beside = own.chain()
    pivots, lower = factored(diagonal, beside)
    forces = steps.ravel() * np.sqrt(pivots)  # With the factor's lower part, their covariance is Q.
    forces[1:] += lower * forces[:-1]
    truth = TimeTerm(own, core, tridiagonal_solver(diagonal, beside)(forces).reshape(shape), [])
    weights = np.where(problem.weights > 0, problem.weights, 1 / own.noise)
    return truth, truth.signal() + errors / np.sqrt(weights)


def _ratio(real: FloatArray, simulated: FloatArray) -> FloatArray:
    """Compare two sums for each series and slot, leaning on the series' own where data is thin."""
    overall = (_by_series(real) + 1e-9) / (_by_series(simulated) + 1e-9)
    prior = 3 * _by_series(simulated) / math.prod(real.shape[-2:]) + 1e-9
    return ((_smoothed(real) + prior * overall) / (_smoothed(simulated) + prior)).clip(0.3, 3)


def _with_drift(own: Variances, fit: TimeTerm, refit: TimeTerm) -> Variances:
    """Match the size and the roughness of the two local parts."""
    parts = [each.local / np.sqrt(own.drift) for each in (fit, refit)]
    roughness = [
        (_by_series(np.diff(part.reshape(*part.shape[:-2], 1, -1)) ** 2) + 1e-9)
        / (_by_series(part**2) + 1e-9)
        for part in parts
    ]
    lengths = (own.lengths * (roughness[1] / roughness[0]) ** 1.5).clip(*_LENGTHS)
    drift = (own.drift * _ratio(parts[0] ** 2, parts[1] ** 2)).clip(min=_LEAST_VARIANCE)
    return replace(own, lengths=lengths, drift=drift)


def _spectrum(problem: LeastSquares, fit: TimeTerm, truth: TimeTerm, refit: TimeTerm) -> FloatArray:
    pooled, explained = problem.variances.bases.pooled, (1 - problem.unexplained).clip(min=1e-12)
    expected = pooled(explained)
    # One draw says little of a small band, so there the estimate from the diagonal stands.
    prior = 5 * expected / pooled(np.ones_like(explained))
    expected *= (pooled(refit.core**2) + prior) / (pooled(truth.core**2 * explained) + prior)
    factors = (pooled(fit.core**2) / expected).clip(0.2, 5)
    return np.asarray((problem.variances.spectrum * factors).clip(min=1e-5))


def _with_patterns(
    own: Variances, whole: FloatArray, problem: LeastSquares, earlier: Grams
) -> tuple[Variances, Grams]:
    """Turn the patterns towards those of `whole`, and carry the variances over to them."""
    old = own.bases
    core, variances = old.analysed(whole), old.spread(own.spectrum)
    total = variances + 1 / problem.precisions.mean()
    # Without the weights, the few strongest combinations would decide every pattern.
    latest = _grams(old, lambda mode: core * total.mean(mode, keepdims=True) ** -_EVENNESS)
    # Halfway, so that the patterns do not follow one draw of the missing cells.
    both = zip(earlier, latest, strict=True)
    grams: Grams = [[(a + b) / 2 for a, b in zip(*each, strict=True)] for each in both]
    new = _principal(grams)
    pairs = zip(old.blocks, new.blocks, strict=True)
    overlaps = Bases([[(a.T @ b) ** 2 for a, b in zip(*each, strict=True)] for each in pairs])
    spectrum = new.pooled(overlaps.analysed(variances)) / new.pooled(np.ones_like(core))
    return replace(own, bases=new, spectrum=spectrum), grams
