"""The certificate: the objective and a lower bound on the optimum, both in float64."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.core.certificate import Bound, Certificate, Status, relative_gap
from coembed.linalg.blocks import pieces_of
from coembed.linalg.deflated import Deflated
from coembed.linalg.dense import column_dots, orthonormalise, project_out, squared_norm
from coembed.linalg.operators import Operator
from coembed.linalg.spectral import (
    Probed,
    bounds_above,
    descent_bounds,
    probe_descent,
    probe_excess,
    probe_norm,
    singular_value_bounds,
)
from coembed.linalg.subspace import SingularPairs
from coembed.models.parameters import Factors, Parameters
from coembed.objective.objective import Linearisation, Objective, no_gain
from coembed.solvers.bounds import Split, Tangent, excess_over, norm_from_parts
from coembed.solvers.options import Options

_EXACT_SIZE = 2500  # The eigenvalues of a larger Gram matrix take more than a second or two.
_EXACT_WORK = 1e11
_CHOLESKY_SIZE = 400  # Below this, all the eigenvalues are as quick.
_SHARE_FOR_FLOOR = 0.6  # Of what the gap has to spare. The rest is for inexact singular vectors.
MAX_CHECKS = 100  # In one solve.
_FAILURE = 1e-6 / 1503  # Of each of a check's four random runs. Saved bounds depend on it.
_COARSE_SLACK = 0.1
_FINE_SLACKS = (0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005)
_ROUNDING = 64 * float(np.finfo(DOUBLE).eps)


@dataclass(frozen=True, slots=True)
class Bounds:
    """The optimum lies between `lower_bound` and `objective`."""

    objective: float
    lower_bound: float
    bound: Bound
    violation: float

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)

    def meets(self, tol: float) -> bool:
        return self.gap <= tol and self.violation <= tol

    def judged(self, tol: float, otherwise: Status) -> Certificate:
        """Return the certificate, whose status is "optimal" if it `meets` the `tol`."""
        return self.certificate("optimal" if self.meets(tol) else otherwise)

    def certificate(self, status: Status) -> Certificate:
        return Certificate(
            self.objective, self.lower_bound, self.gap, status, self.bound, self.violation
        )


def certify(
    objective: Objective,
    parameters: Parameters,
    lam: float,
    options: Options,
    outside: Sequence[SingularPairs] | None = None,
) -> Bounds:
    """Bracket the optimum from any `parameters`, working no harder than `options.tol` needs.

    A solver that expects the gap to close gives what it found `outside` each block's factors.
    That saves work, and no bound rests on it.
    """
    point = objective.linearise(parameters.astype(DOUBLE))
    pairs = list(zip(point.block_gradients, point.parameters.blocks, strict=True))
    along = sum(float(column_dots(g.product(m.right), m.left).sum()) for g, m in pairs)
    size = sum(block.squared_norm() for block in point.parameters.blocks)
    distortion = objective.distortion(point.parameters)
    floor = replace(point, smooth=point.smooth + distortion.to_floor)
    tangent = Tangent.at(objective, lam, floor, along, size)
    value = point.smooth + distortion.to_true + objective.penalty(point.parameters, lam)
    # Where smoothing adds far more than the objective itself, taking it off again loses digits.
    lost = _ROUNDING * max(-distortion.to_true - value, 0.0)
    value += lost
    # The bounds are differences of sums no larger than these.
    terms = sum(g.magnitude * m.trace_norm_bound() for g, m in pairs)
    rounding = _ROUNDING * (value + terms + tangent.free_gain + objective.strong_convexity * size)
    rounding += lost
    enough = value * (1 - options.tol) + rounding
    bound = choose_bound(point, options)
    if bound == "exact":
        lower = _bound_by_cholesky(tangent, point, enough, outside)
        if not lower >= enough:
            lower = _exact_bound(tangent, point, enough)
    else:
        goals = enough, options.claimed_bound
        hopeful = outside is not None or options.claimed_bound >= enough
        lower = _probable_bound(
            tangent, point, goals, _generator(parameters, options.seed), hopeful
        )
        if lower < options.claimed_bound and point.gain is not no_gain:
            # Older files were certified without the gain, and so perhaps by longer runs.
            plain, random = replace(tangent, gain=no_gain), _generator(parameters, options.seed)
            lower = max(lower, _probable_bound(plain, point, goals, random, False))
    if not (math.isfinite(value) and math.isfinite(lower)):
        raise FloatingPointError("The objective or its bound is not a finite number.")
    return Bounds(value, min(max(lower - rounding, 0.0), value), bound, distortion.violation)


def choose_bound(point: Linearisation, options: Options) -> Bound:
    """Resolve "auto": the exact bound wherever it is cheap."""
    if options.bound != "auto":
        return options.bound
    affordable = all(
        # Lanczos is weak on a semidefinite block, whose other eigenvalues can be far larger.
        gradient.shape[0] <= 2 * _EXACT_SIZE
        if block.semidefinite
        else min(gradient.shape) <= _EXACT_SIZE and gradient.gram_work <= _EXACT_WORK
        for gradient, block in zip(point.block_gradients, point.parameters.blocks, strict=True)
    )
    return "exact" if affordable else "probabilistic"


def _generator(parameters: Parameters, seed: int) -> np.random.Generator:
    """Return random numbers that repeat for the same point, and that no point can foresee."""
    digest = hashlib.sha256()
    for array in parameters.arrays():
        for piece in pieces_of(array):
            digest.update(piece.data)
    return np.random.default_rng([seed, int.from_bytes(digest.digest())])


def _bound_by_cholesky(
    tangent: Tangent, point: Linearisation, enough: float, outside: Sequence[SingularPairs] | None
) -> float:
    """Return a second-order bound that is a little below `_exact_bound`'s, or else -inf."""
    mu, lam = tangent.objective.strong_convexity, tangent.lam
    block, *others = point.parameters.blocks
    gradient, size = point.block_gradients[0], min(point.block_gradients[0].shape)
    if outside is None or others or block.semidefinite or mu <= 0:
        return -math.inf
    side = int(gradient.shape[0] > gradient.shape[1])
    near = (outside[0].left, outside[0].right)[side]
    if size < max(_CHOLESKY_SIZE, 3 * (block.rank + near.shape[1])):
        return -math.inf

    def floor_for(estimates: FloatArray) -> float:
        spare = 2 * mu * (tangent.second_order(excess_over(estimates, lam)) - enough)
        return lam + math.sqrt(_SHARE_FOR_FLOOR * spare / size) if spare > 0 else math.nan

    guess = np.hstack([np.asarray(block.arrays()[side]), np.asarray(near)])
    found = bounds_above(gradient.plus(-mu * block.left, block.right), guess, floor_for)
    return -math.inf if found is None else tangent.second_order(excess_over(found, lam))


def _exact_bound(tangent: Tangent, point: Linearisation, enough: float) -> float:
    def pressures(operator: Operator, block: Factors) -> FloatArray:
        return descent_bounds(operator) if block.semidefinite else singular_value_bounds(operator)

    pairs = list(zip(point.block_gradients, point.parameters.blocks, strict=True))
    mu, lower = tangent.objective.strong_convexity, -math.inf
    if mu > 0:
        shifted = (pressures(gradient.plus(-mu * m.left, m.right), m) for gradient, m in pairs)
        lower = tangent.second_order(sum(excess_over(each, tangent.lam) for each in shifted))
    if lower >= enough:
        return lower
    return max(lower, tangent.first_order(max(float(pressures(*pair).max()) for pair in pairs)))


@dataclass(frozen=True, eq=False)
class _SplitBlock:
    """All that the bounds need of one block, but for the norm of its `remainder`."""

    remainder: Deflated
    norm_parts: tuple[float, float, float]
    excess_part: float
    stray: float  # Bounds the Frobenius norm of what rounding and the bases leave out.

    def norm(self, rho: float) -> float:
        return norm_from_parts(self.norm_parts, rho) + self.stray

    def excess(self, rho: float, lam: float) -> float:
        return self.excess_with(self.remainder.max_rank * max(rho - lam, 0) ** 2)

    def excess_with(self, of_remainder: float) -> float:
        split = self.excess_part + of_remainder
        # The root of the excess is a distance, so it moves no further than its argument.
        return (math.sqrt(split) + self.stray) ** 2


def _basis_of(factor: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return an orthonormal basis, the factor's coordinates in it, and the norm of the rest."""
    basis, rest = orthonormalise(factor, passes=2), factor.copy()
    coordinates = project_out(rest, basis)
    return basis, coordinates, math.sqrt(squared_norm(rest))


def _split_block(gradient: Operator, block: Factors, mu: float, lam: float) -> _SplitBlock:
    left_basis, left, left_rest = _basis_of(block.left)
    right_basis, right, right_rest = _basis_of(block.right)
    split = Split.of(gradient, left_basis, right_basis, block.semidefinite)
    length = math.sqrt(2 * block.trace_norm_bound())
    stray = mu * length * (left_rest + right_rest)
    stray += _ROUNDING * math.sqrt(sum(gradient.shape)) * (gradient.magnitude + mu * length**2)
    remainder = Deflated(gradient, left_basis, right_basis)
    excess_part = split.excess_part(mu * left @ right.T, lam)
    return _SplitBlock(remainder, split.norm_parts(), excess_part, stray)


def _probable_bound(
    tangent: Tangent,
    point: Linearisation,
    goals: tuple[float, float],
    random: np.random.Generator,
    hopeful: bool,
) -> float:
    """Measure a trace, and run Lanczos up to three times, each for a length fixed before it.

    `goals` are the bound that closes the gap, and one that is claimed and to be confirmed.
    If the caller is `hopeful`, the trace comes first, since it closes most gaps alone.
    """
    lam, failure = tangent.lam, _FAILURE / len(point.block_gradients)
    (enough, claimed), wanted = goals, max(goals)
    probes = [probe_descent if m.semidefinite else probe_norm for m in point.parameters.blocks]

    def norms(operators: list[Deflated], slack: float) -> list[Probed]:
        pairs = zip(probes, operators, strict=True)
        return [probe(each, slack, failure, random) for probe, each in pairs]

    mu = tangent.objective.strong_convexity

    @cache
    def split() -> list[_SplitBlock]:
        pairs = zip(point.block_gradients, point.parameters.blocks, strict=True)
        return [_split_block(gradient, block, mu, lam) for gradient, block in pairs]

    @cache
    def by_trace() -> float:
        if mu <= 0 or any(block.semidefinite for block in point.parameters.blocks):
            return -math.inf
        return _trace_bound(tangent, split(), enough, failure, random.spawn(1)[0])

    if (lower := by_trace() if hopeful else -math.inf) >= wanted:
        return lower
    whole = [Deflated(g, *(np.zeros((n, 0)) for n in g.shape)) for g in point.block_gradients]
    rough = norms(whole, _COARSE_SLACK)
    least = max(replace(each, slack=0.0).bound for each in rough)
    lower = max(lower, tangent.first_order(max(each.bound for each in rough)))
    far = least > 1.2 * lam  # Splitting then gains little.
    if lower >= wanted or (far and lower >= claimed):
        return lower
    blocks = split()

    def bound_from(probed: list[Probed]) -> float:
        pairs = [(block, each.bound) for block, each in zip(blocks, probed, strict=True)]
        return max(
            tangent.first_order(max(block.norm(rho) for block, rho in pairs)),
            tangent.second_order(sum(block.excess(rho, lam) for block, rho in pairs)),
        )

    remainders = [block.remainder for block in blocks]
    coarse = norms(remainders, _COARSE_SLACK)
    lower = max(lower, bound_from(coarse))
    if lower >= wanted or (lower := max(lower, by_trace())) >= wanted:
        return lower
    for slack in _FINE_SLACKS:  # The shortest run that would close the gap, if any would.
        if bound_from([replace(each, slack=1.2 * slack) for each in coarse]) >= enough:
            return max(lower, bound_from(norms(remainders, slack)))
    return lower


def _trace_bound(
    tangent: Tangent,
    blocks: list[_SplitBlock],
    enough: float,
    failure: float,
    random: np.random.Generator,
) -> float:
    """Return the second-order bound, with the remainders' excess measured as a whole.

    At a high rank, many singular values lie within a hair of `lam`. This charges each for its own
    excess, where a norm would charge all for that of the largest.
    """
    at_best = tangent.second_order(sum(block.excess_with(0.0) for block in blocks))
    spare = (at_best - enough) * tangent.objective.strong_convexity / len(blocks)
    found = (probe_excess(b.remainder, tangent.lam, spare, failure, random) for b in blocks)
    return tangent.second_order(sum(map(_SplitBlock.excess_with, blocks, found)))
