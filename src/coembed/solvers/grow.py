"""Changing the rank: looking outside the factors, and reweighing every direction."""

import math
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Bound, relative_gap
from coembed.linalg.deflated import Deflated
from coembed.linalg.dense import column_dots, times
from coembed.linalg.lbfgs import shrink_factor
from coembed.linalg.operators import Operator
from coembed.linalg.subspace import SingularPairs, descent_pairs, filtered, leading_pairs
from coembed.models.parameters import Factors, Parameters
from coembed.objective.objective import Linearisation, Objective
from coembed.solvers.bounds import Split, Tangent, excess_over, norm_from_parts

_FIRST_WIDTH = 32
_LEAST_WIDTH = 16
_HIGH_RANK = 64
_LEAST_GROWTH, _MOST_GROWTH = 0.25, 7.0  # Times the rank.
_POWER_OF_GROWTH = 1.5
_NEAR, _FLOOR = 1.25, 0.95  # Times lam.
_MAX_BACKTRACKS = 16
# Splitting charges the leaks in full. All singular values were seen to charge 0.15 to 0.4 of them.
_EXACT_SHARE_OF_LEAKS = 0.4
_TRACE_MARGIN = 15  # How far `probe_excess` was seen to overstate.
_NEGLIGIBLE_WEIGHT = 1e-12
_NEGLIGIBLE_TERM = 0.05  # Times lam.
_FARTHEST_GUESS = 30.0


@dataclass(frozen=True, eq=False)
class GradientSpectrum:
    """A balanced block ``U diag(weights) V'``, and the gradient inside and outside U and V."""

    gradient: Deflated
    weights: FloatArray
    slopes: FloatArray  # The diagonal of U'GV.
    outside: SingularPairs
    n_new: int  # How many pairs of `outside` lower the objective and fit under the rank cap.
    crowded: bool  # Nearly every probed pair lowers the objective, so there are surely more.
    capped: bool  # The rank cap shuts out a pair that would lower the objective.
    split: Split | None  # Left out while the rank is sure to grow, and in quick trials.


class SubspaceIteration:
    """Surveys one block round after round, starting each search where the last one ended."""

    def __init__(self, max_rank: int, random: np.random.Generator, splits: bool = True) -> None:
        self.n_iterations = 2
        self._splits = splits  # Only an estimate of the gap needs the gradient split.
        self._max_rank = max_rank
        self._random = random
        self._leftover: FloatArray | None = None
        self._n_found: int | None = None
        self._largest, self._smallest = math.inf, 0.0

    def survey(
        self, gradient: Operator, block: Factors, lam: float, filters: int = 0
    ) -> GradientSpectrum:
        """Find the directions outside a balanced `block` whose singular value is above `lam`.

        At a high rank, dozens lie within a percent of `lam`, where plain iterations miss them.
        Once the largest is near `lam`, the start is therefore `filtered` so many times.
        """
        weights = block.singular_values()
        to_unit = (weights**-0.5).astype(block.left.dtype)
        deflated = Deflated(gradient, times(block.left, to_unit), times(block.right, to_unit))
        room = self._max_rank - block.rank
        filters = filters if room else 0
        outside, n_found, width = self._search(deflated, block.semidefinite, lam, filters)
        n_new = min(n_found, room)
        crowded, split = n_found > width // 2, None
        if (crowded and n_new) or not self._splits:
            slopes = column_dots(deflated.left_basis, gradient.product(deflated.right_basis))
        else:
            bases = deflated.left_basis, deflated.right_basis
            split = Split.of(gradient, *bases, block.semidefinite)
            slopes = np.diag(split.inside)
        capped = n_found > 0 == room
        return GradientSpectrum(deflated, weights, slopes, outside, n_new, crowded, capped, split)

    def _search(
        self, deflated: Deflated, semidefinite: bool, lam: float, filters: int
    ) -> tuple[SingularPairs, int, int]:
        """Return the leading pairs, how many are above `lam`, and how many were probed."""
        rank = deflated.right_basis.shape[1]
        search = descent_pairs if semidefinite else leading_pairs
        searched, flipped = deflated.for_searching(_NEGLIGIBLE_TERM * lam)
        cheap = searched.outline is not None
        may_filter = not semidefinite and (cheap or rank >= _HIGH_RANK)
        filters = filters * self.n_iterations // 2 if may_filter else 0
        flat = filters > 0 and _is_near(self._largest, lam)
        width = self._width(rank, lam, cheap, flat)
        start = self._start(searched.right_basis, width)
        filters *= width < deflated.max_rank
        if not (flat and filters):
            found = search(searched, start, self.n_iterations)
            start, filters = found.right, filters * (cheap and _is_near(_top(found), lam))
        for to_come in reversed(range(filters)):
            start = filtered(searched, start, _FLOOR * lam)
            if cheap or not to_come:
                start = (found := search(searched, start, 0)).right
                if 2 * np.count_nonzero(found.values > lam) > width:  # Another round will follow.
                    break
        self._n_found = int(np.count_nonzero(found.values > lam))
        self._leftover = found.right[:, min(self._n_found, self._max_rank - rank) :]
        self._largest, self._smallest = _top(found), float(found.values.min(initial=math.inf))
        return found.transposed if flipped else found, self._n_found, width

    def _width(self, rank: int, lam: float, cheap: bool, flat: bool) -> int:
        """Return how many directions to probe. The rank at most doubles, unless that is `cheap`."""
        width = max(rank, _FIRST_WIDTH)
        if flat and rank >= _HIGH_RANK:
            width = int(_LEAST_GROWTH * rank)
        elif cheap and rank and math.inf > self._smallest > lam:
            # The further the last probes were above lam, the more directions are to come.
            growth = min((self._smallest / lam) ** _POWER_OF_GROWTH - 1, _MOST_GROWTH)
            width = max(int(max(growth, _LEAST_GROWTH) * width), _FIRST_WIDTH)
        elif self._n_found is not None:
            width = min(width, 2 * self._n_found + _LEAST_WIDTH // 2)
        elif cheap and self._splits:  # A last fit or an update starts near its optimum.
            width = max(int(_LEAST_GROWTH * rank), _FIRST_WIDTH)
        return -(-max(min(width, self._max_rank - rank), 1) // _LEAST_WIDTH) * _LEAST_WIDTH

    def _start(self, like: FloatArray, width: int) -> FloatArray:
        # Uniform numbers are several times cheaper than Gaussian ones, and serve as well here.
        start = self._random.random((len(like), width), dtype=np.float32) - np.float32(0.5)
        start = start.astype(like.dtype, copy=False)
        if self._leftover is not None:
            kept = self._leftover[:, : width - 1]
            start[:, : kept.shape[1]] = kept
        return start


def _top(pairs: SingularPairs) -> float:
    return float(pairs.values.max(initial=0))


def _is_near(value: float, lam: float) -> bool:
    return 0.9 * lam < value < _NEAR * lam


def rank_needed(singular_values: FloatArray) -> float:
    """Guess the optimum's rank from a fit at the rank cap: where its singular values would end.

    The tail is taken to be a straight line in the logarithm of the position.
    """
    values = np.sort(singular_values)[::-1]
    early, late = values.size // 2, values.size * 9 // 10
    if not values[early] > values[late]:
        return _FARTHEST_GUESS * values.size
    reach = math.log((late + 1) / (early + 1)) * values[late] / (values[early] - values[late])
    return max((late + 1) * math.exp(min(reach, math.log(_FARTHEST_GUESS))), values.size)


def estimate_gap(
    objective: Objective,
    lam: float,
    point: Linearisation,
    surveys: list[GradientSpectrum],
    bound: Bound | None,
    tol: float,
) -> float:
    """Guess what a certificate would say, taking the surveyed singular values as complete.

    `bound` is the kind that will be used, if any. While the rank grows, the guess is infinite.
    """
    mu, excess, splits = objective.strong_convexity, 0.0, []
    margin = 1 + (bound == "probabilistic") * min(tol / 2, 1e-3)  # For the slack of Lanczos.
    for survey in surveys:
        if (split := survey.split) is None:
            return math.inf
        splits.append((split, margin * _top(survey.outside)))
        if mu > 0:
            outside = excess_over(survey.outside.values, lam)
            excess += split.excess_part(np.diag(mu * survey.weights), lam)
            excess += outside * (_TRACE_MARGIN if bound == "probabilistic" else 1)
            excess -= (bound == "exact") * (1 - _EXACT_SHARE_OF_LEAKS) * split.leaks
    along = sum(float(survey.slopes @ survey.weights) for survey in surveys)
    size = sum(float(survey.weights @ survey.weights) for survey in surveys)
    tangent = Tangent.at(objective, lam, point, along, size)
    value = point.smooth + objective.penalty(point.parameters, lam)
    if (lower := tangent.second_order(excess)) < value * (1 - tol / 2):
        norm = max(norm_from_parts(split.norm_parts(), largest) for split, largest in splits)
        lower = max(lower, tangent.first_order(norm))
    return max(relative_gap(value, lower), 0.0)


@dataclass(frozen=True, eq=False)
class _Directions:
    """A block as weighted unit directions; those that are being added have weight 0."""

    units: Factors
    weights: FloatArray
    slopes: FloatArray  # Of the objective, in each weight.

    @classmethod
    def of(cls, survey: GradientSpectrum, lam: float, semidefinite: bool) -> "_Directions":
        new = survey.outside[: survey.n_new]
        left = np.hstack([survey.gradient.left_basis, -new.left])
        right = left if semidefinite else np.hstack([survey.gradient.right_basis, new.right])
        weights = np.concatenate([survey.weights, np.zeros(survey.n_new)])
        slopes = np.concatenate([survey.slopes, -new.values]) + lam
        return cls(Factors(left, right, semidefinite), weights, slopes)

    def factors(self, weights: FloatArray) -> Factors:
        keep = weights > 0
        root = np.sqrt(weights[keep]).astype(self.units.left.dtype)
        sides = (side if keep.all() else side.compress(keep, 1) for side in self.units.arrays())
        return self.units.with_arrays(times(side, root) for side in sides)

    def probe(self) -> Factors:
        """Return the same scores from factors in which new directions have a curvature too."""
        if self.units.semidefinite:
            return self.factors(np.maximum(self.weights, _NEGLIGIBLE_WEIGHT))
        left, right = self.units.arrays()
        return Factors(left, right * self.weights.astype(right.dtype))

    def curvatures(self, at_probe: Factors) -> FloatArray:
        """Return the curvature in each weight, from that in the factors of `probe`."""
        along = column_dots(self.units.right * self.units.right, at_probe.right)
        if self.units.semidefinite:
            along /= 4 * np.maximum(self.weights, _NEGLIGIBLE_WEIGHT)
        return along


def reweigh(
    objective: Objective, lam: float, point: Linearisation, surveys: list[GradientSpectrum]
) -> tuple[Parameters, float]:
    """Take a projected Newton step on every direction's weight; return the result and its value.

    This brings in the new directions. It also removes those whose weight should be zero, which
    descent on the factors would only shrink, ever more slowly.
    """
    free = point.parameters.free
    blocks = [
        _Directions.of(survey, lam, block.semidefinite)
        for survey, block in zip(surveys, point.parameters.blocks, strict=True)
    ]
    if objective.by_rows:
        curvatures = [objective.curvature_along(blocks[0].units)]
    else:
        probes = objective.curvature(Parameters(tuple(b.probe() for b in blocks), free), lam=0.0)
        curvatures = list(map(_Directions.curvatures, blocks, probes.blocks))
        del probes
    value = point.smooth + objective.penalty(point.parameters, lam)
    # Where the loss is straight there is no curvature, but no weight can usefully exceed P / lam.
    steps = [
        np.clip(-block.slopes / np.maximum(curvature, 1e-12), -block.weights, abs(value) / lam)
        for block, curvature in zip(blocks, curvatures, strict=True)
    ]
    pairs = list(zip(blocks, steps, strict=True))
    slope = sum(float(block.slopes @ step) for block, step in pairs)
    noise, length = 4 * float(np.finfo(free.dtype).eps) * value, 1.0
    for _ in range(_MAX_BACKTRACKS):
        moved = Parameters(tuple(b.factors(b.weights + length * step) for b, step in pairs), free)
        change = objective.value(moved, lam) - value
        if change <= 0.1 * length * slope + noise:
            return moved, value + change
        length *= shrink_factor(length * slope, change)
    return point.parameters, value
