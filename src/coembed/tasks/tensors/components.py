"""A few rank-one parts that describe a completed tensor (a CP decomposition)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.unfolding import unfold
from coembed.models.network import Network

MOST_COMPONENTS = 50

_STARTS = 6
_ROUGH_SWEEPS, _SWEEPS = 40, 600
_RIDGE = 1e-4  # Without one, two parts can grow without end while they cancel each other.
_LEAST_SHARE = 0.01  # Of the whole, and ten times as much of what is left to explain.
_MOST_AUTO = 8


@dataclass(frozen=True, eq=False)
class Components:
    """The tensor is about the sum over parts of a weight times one column of each factor.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        The size of each part.
    factors : dict of str to DataFrame
        For each mode, its indices and then the columns `component_1`, ..., each of length 1.
    shares : ndarray of shape (n,)
        The share of the tensor's sum of squares that each part explains beyond those before it.
    """

    weights: FloatArray
    factors: dict[str, Any]
    shares: FloatArray

    @property
    def explained(self) -> float:
        """The share of the sum of squares that the parts explain together."""
        return float(self.shares.sum())


def decomposed(
    tensor: FloatArray, n: int | None
) -> tuple[FloatArray, list[FloatArray], FloatArray]:
    """Return weights, unit factors and shares. Without `n`, add parts while each explains much."""
    size = float(np.linalg.norm(tensor)) or 1.0
    core, bases = tensor / size, []
    for _ in tensor.shape:  # A few parts lie almost within each mode's leading directions.
        bases.append(_leading(unfold(core, (0,)), 2 * (n or _MOST_AUTO) + 4))
        core = np.tensordot(core, bases[-1], (0, 0))
    factors, explained = _best_fit(core, n or 1)
    for count in () if n else range(2, _MOST_AUTO + 1):
        more, better = _best_fit(core, count)
        if better - explained < max(min(_LEAST_SHARE, 10 * _LEAST_SHARE * (1 - explained)), 1e-3):
            break
        factors, explained = more, better
    factors = [f / np.linalg.norm(f, axis=0).clip(min=1e-300) for f in factors]
    overlaps = np.prod([f.T @ f for f in factors], axis=0)
    along = (Network("nuclear", factors).pull(core, 0) * factors[0]).sum(axis=0)

    def weights_of(parts: list[int]) -> FloatArray:
        return np.asarray(np.linalg.lstsq(overlaps[np.ix_(parts, parts)], along[parts])[0])

    order, totals = list[int](), [0.0]
    for _ in along:
        tried = [[*order, k] for k in range(along.size) if k not in order]
        order = max(tried, key=lambda parts: float(weights_of(parts) @ along[parts]))
        totals.append(float(weights_of(order) @ along[order]))
    weights = size * weights_of(order)
    factors = [basis @ f[:, order] for basis, f in zip(bases, factors, strict=True)]
    signs = [np.where((f**3).sum(axis=0) < 0, -1.0, 1.0) for f in factors[1:]]
    signs.insert(0, np.prod(signs, axis=0) * np.where(weights < 0, -1, 1))
    return np.abs(weights), list(map(np.multiply, factors, signs)), np.diff(totals).clip(min=0)


def _leading(matrix: FloatArray, count: int) -> FloatArray:
    if len(matrix) > matrix.shape[1]:
        return np.linalg.svd(matrix, full_matrices=False)[0][:, :count]
    return np.linalg.eigh(matrix @ matrix.T)[1][:, ::-1][:, :count]


def _best_fit(core: FloatArray, n: int) -> tuple[list[FloatArray], float]:
    """Run a few fixed starts a little, and the best of them to its end."""
    if core.ndim == 2 and n <= min(core.shape):  # The singular vectors are best, and unique.
        left, values, right = np.linalg.svd(core)
        return [left[:, :n] * values[:n], right[:n].T], float(np.sum(values[:n] ** 2))
    random = np.random.default_rng(0)
    starts: list[list[FloatArray]] = [
        [random.normal(size=(size, n)) for size in core.shape] for _ in range(_STARTS)
    ]
    starts[0] = [np.eye(*f.shape) + 0.01 * f for f in starts[0]]
    tried = [_alternated(core, start, _ROUGH_SWEEPS) for start in starts]
    return _alternated(core, max(tried, key=lambda each: each[1])[0], _SWEEPS)


def _alternated(
    core: FloatArray, factors: list[FloatArray], n_sweeps: int
) -> tuple[list[FloatArray], float]:
    """Alternate least squares. Return the factors, and the sum of squares that they explain."""
    factors, explained = [f / np.linalg.norm(f, axis=0) for f in factors], -np.inf
    for _ in range(n_sweeps):
        for mode in range(core.ndim):
            gram = np.prod([f.T @ f for k, f in enumerate(factors) if k != mode], axis=0)
            image = Network("nuclear", factors).pull(core, mode)
            found = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), image.T).T
            factors[mode] = found / np.linalg.norm(found, axis=0).clip(min=1e-300)
        before, explained = explained, float(np.sum((2 * image - found @ gram) * found))
        if abs(explained - before) < 1e-9:
            break
    return factors, explained
