"""Small random problems, each written twice: for our solver, and densely for CVXPY."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from coembed.linalg.features import DenseFeatures, Indicators, Joined, Zeros
from coembed.linalg.sparse import SparseMatrix
from coembed.losses.squared import SquaredLoss
from coembed.losses.traversal import Shard
from coembed.models.alignment import Alignment, Block
from coembed.models.distance import Distance
from coembed.models.free import FreeTerm, FreeTerms
from coembed.objective.catalogue import LOSSES
from coembed.objective.constraints import DistanceConstraints
from coembed.objective.executor import ThreadExecutor
from coembed.objective.objective import Objective
from coembed.objective.sharded import ShardedLoss

FREE_RIDGE = 0.7
MARGIN = 0.5
ALPHA = np.array([1.0, 0.5, 0.5, 0.2, 0, 0, 0, 0, 0, 0])
TRIPLES = [(0, 1, 2), (1, 3, 0), (2, 0, 4), (4, 2, 1)]


@dataclass(frozen=True)
class Case:
    loss: str = "squared"
    geometry: str = "alignment"
    surrogate: str | None = None
    lam: float = 1.5
    ridge: float = 0.0
    confidence: tuple = (1.0, 6.0)
    scaled: bool = False
    attributes: bool = False
    second_block: bool = False
    free: tuple = ()
    unlisted: str = "negative"
    closer: bool = False
    shape: tuple = (9, 7)
    seed: int = 0
    shards: int = 2
    columns: tuple = (0, 0)  # The least and the largest power of ten among the attributes' scales,
    weights: tuple = (0, 0)  # and among the weights of queries and of pairs.

    def __str__(self):
        changed = [f"{k}={v}" for k, v in vars(self).items() if v != getattr(Case, k)]
        return ",".join(changed) or "plain"

    @property
    def query_loss(self):
        return LOSSES[self.loss].query_loss(self.surrogate, ALPHA)

    @property
    def staged(self):
        return self.closer or (self.loss != "squared" and self.query_loss.has_corners)


_QUERY_LOSSES = [name for name in LOSSES if name != "squared"]
# These take thousands of iterations. Their cases further down have the usual size and shards.
_CHEAPER = {loss: {"shape": (6, 5), "shards": 1} for loss in ("hinge", "owa_prediction")}
CASES = [
    *(
        case
        for loss in ("squared", "softmax")
        for case in (
            Case(loss),
            Case(loss, scaled=True, shape=(6, 10), seed=1),
            Case(loss, ridge=0.8, scaled=True, seed=2),
            Case(loss, lam=0.3, confidence=(0.2, 2.0), seed=3),
            Case(loss, free=("bias",), seed=4),
            Case(loss, second_block=True, seed=5),
            Case(loss, ridge=0.3, scaled=True, second_block=True, free=("bias",), seed=6),
            Case(loss, lam=100.0, seed=7),
            Case(loss, attributes=True, free=("residual",), seed=8),
        )
    ),
    *(
        Case(loss, geometry, lam=0.7, attributes=True, seed=9, **_CHEAPER.get(loss, {}))
        for loss in _QUERY_LOSSES
        for geometry in ("alignment", "distance")
    ),
    *(Case(loss, lam=0.4, ridge=0.3, unlisted="unknown", seed=10) for loss in _QUERY_LOSSES),
    *(
        Case(loss, surrogate=surrogate, lam=0.7, attributes=True, seed=11)
        for loss in _QUERY_LOSSES
        for surrogate in LOSSES[loss].surrogates[1:]
    ),
    Case("margin", attributes=True, free=("threshold", "bias"), lam=0.5, seed=12),
    Case("logistic", "distance", ridge=0.5, attributes=True, free=("bias", "residual"), seed=13),
    Case("softmax", "one_set", shape=(8, 8), seed=14),
    Case("logistic", "distance", attributes=True, closer=True, seed=15),
    Case("hinge", "distance", ridge=0.4, closer=True, seed=16),
]


@dataclass(frozen=True)
class Arrays:
    labels: np.ndarray  # Positive weights, -1 for negatives, 0 for unknown pairs.
    query_weights: np.ndarray
    blocks: list  # Each block's query and target features.
    free: list


@cache
def arrays_of(case):
    random = np.random.default_rng(case.seed)
    n, m = case.shape
    labels = np.where(random.random((n, m)) < 0.35, random.uniform(*case.confidence, (n, m)), -1)
    labels[0] = -1  # A query without positives.
    labels[1, 0] = case.confidence[0]
    query_weights = np.ones(n)
    if case.loss != "squared" and case.seed > 7:
        labels[2] = np.abs(labels[2])  # One without negatives.
        labels[random.random((n, m)) < (0.4 if case.unlisted == "unknown" else 0.1)] = 0
        query_weights = random.uniform(0.5, 2, n)
    scales = [random.uniform(0.5, 1.6, k) if case.scaled else np.ones(k) for k in (n, m)]
    left = random.normal(size=(n, 4)) if case.attributes else np.diag(scales[0])
    left = left * np.logspace(*case.columns, left.shape[1])
    apart = np.random.default_rng([case.seed, 1])
    if case.loss == "hinge":
        labels = labels * np.where(labels > 0, 10 ** apart.uniform(*case.weights, labels.shape), 1)
    query_weights = query_weights * apart.permutation(np.logspace(*case.weights, n))
    blocks = [(left, np.diag(scales[1]))]
    if case.second_block:
        groups = np.eye(3)[random.integers(3, size=n)] * random.uniform(0.5, 1.5, (n, 1))
        blocks.append((groups, np.eye(m)))
    if case.geometry == "distance":
        joint = sparse.block_diag(blocks[0]).toarray()
        blocks = [(joint[:n], joint[n:])]
    terms = {
        "bias": (np.ones((n, 1)), np.eye(m)),
        "threshold": (left, np.eye(m)[:, -1:]),
        "residual": (left / 3, np.eye(m)),
    }
    return Arrays(labels, query_weights, blocks, [terms[name] for name in case.free])


def _sparse(dense):
    return SparseMatrix.of(sparse.csr_array(dense))


def _features(dense):
    if dense.shape[0] == dense.shape[1] and np.array_equal(dense, np.diag(np.diag(dense))):
        return Indicators(np.diag(dense).copy())
    if not dense[:, -1].any():
        return Joined((_features(dense[:, :-1]), Zeros((len(dense), 1))))
    return DenseFeatures(dense) if dense.all() else _sparse(dense)


def _differences(case):
    targets = arrays_of(case).blocks[0][1]
    a, b, c = np.array(TRIPLES).T
    return targets[a] - targets[b], targets[a] - targets[c]


def _shard(case, rows):
    arrays, negative = arrays_of(case), case.unlisted == "negative"
    labels = arrays.labels[rows]
    listed = labels >= 0 if negative else labels != 0
    listed[:, -1] |= case.query_loss.family == "threshold"
    matrix = sparse.csr_array((labels[listed], np.nonzero(listed)), shape=labels.shape)
    return rows, Shard(
        case.query_loss, SparseMatrix.of(matrix), arrays.query_weights[rows], negative
    )


def objective_of(case, smoothing=1.0):
    arrays = arrays_of(case)
    if case.loss == "squared":
        loss = SquaredLoss(_sparse(np.maximum(arrays.labels, 0)))
    else:
        cuts = [slice(0, 4), slice(4, None)] if case.shards == 2 else [slice(0, None)]
        executor = ThreadExecutor([_shard(case, rows) for rows in cuts])
        loss = ShardedLoss(executor, smoothing * case.query_loss.has_corners)
    free = FreeTerms(tuple(FreeTerm(*map(_features, term)) for term in arrays.free))
    if case.geometry == "alignment":
        model = Alignment(tuple(Block(*map(_features, block)) for block in arrays.blocks), free)
    else:
        model = Distance(*map(_features, arrays.blocks[0]), free)
    closer = None
    if case.closer:
        closer = DistanceConstraints(
            *map(_sparse, _differences(case)), MARGIN, np.zeros(len(TRIPLES))
        )
    return Objective(model, loss, case.ridge, FREE_RIDGE, closer)


def dense_loss(loss, weights, scores):
    if loss == "squared":
        return np.sum(np.where(weights > 0, weights * (scores - 1) ** 2, scores**2)) / 2
    return np.sum(weights * (logsumexp(scores, axis=1, keepdims=True) - scores))


def _surrogate(name, margin):
    if name == "logistic":
        return cp.logistic(-margin)
    return cp.pos(1 - margin) if name == "hinge" else cp.huber(cp.pos(2 - margin), 2) / 4


def _query_loss(query_loss, labels, scores):
    positives, negatives = np.flatnonzero(labels > 0), np.flatnonzero(labels < 0)
    if query_loss.family == "softmax":
        if not positives.size:
            return 0
        spread = cp.log_sum_exp(scores[np.flatnonzero(labels)])
        return labels[positives].sum() * spread - labels[positives] @ scores[positives]
    if query_loss.family == "ranking":
        if not (positives.size and negatives.size):
            return 0
        margins = scores[positives][:, None] - scores[negatives][None, :]
        losses = cp.sum(_surrogate(query_loss.surrogate, margins), axis=0)
        if query_loss.combination == "sum":
            return cp.sum(losses) / negatives.size
        alpha = query_loss.alpha[: negatives.size]
        return cp.dotsort(losses, alpha / alpha.sum())
    total = 0
    for sign, side in ((1, positives), (-1, negatives)):
        if (side := side[side < labels.size - 1]).size:
            losses = _surrogate(query_loss.surrogate, sign * (scores[side] - scores[-1]))
            if query_loss.combination == "ordered":
                total += cp.dotsort(losses, query_loss.alpha[: side.size])
            else:
                plain = query_loss.combination == "sum"
                total += np.abs(labels[side]) @ losses if plain else cp.log_sum_exp(losses)
    return total


def cvxpy_loss(loss, labels, scores, query_weights=None, query_loss=None):
    """`labels` is a weight for positives, -1 for negatives, and 0 for unknown pairs."""
    if loss == "squared":
        root = np.sqrt(np.abs(labels))
        return cp.sum_squares(cp.multiply(root, scores - (labels > 0))) / 2
    weights = np.ones(len(labels)) if query_weights is None else query_weights
    query_loss = query_loss or LOSSES[loss].query_loss(None, ALPHA)
    return sum(w * _query_loss(query_loss, labels[i], scores[i]) for i, w in enumerate(weights))


def distance_scores(left, right, block):
    own = [cp.sum(cp.multiply(side @ block, side), axis=1, keepdims=True) for side in (left, right)]
    ones = [np.ones((len(side), 1)) for side in (left, right)]
    return 2 * left @ block @ right.T - own[0] @ ones[1].T - ones[0] @ own[1].T


def minimum(expression, constraints=(), eps=1e-9):
    problem = cp.Problem(cp.Minimize(expression), list(constraints))
    problem.solve(solver=cp.SCS, eps_abs=eps, eps_rel=eps, max_iters=500_000)
    assert problem.status == cp.OPTIMAL
    return problem.value


@cache
def _program(case):
    arrays, aligned = arrays_of(case), case.geometry == "alignment"
    blocks = [cp.Variable((a.shape[1], b.shape[1]), PSD=not aligned) for a, b in arrays.blocks]
    free = [cp.Variable((a.shape[1], b.shape[1])) for a, b in arrays.free]
    scores = sum(a @ term @ b.T for (a, b), term in zip(arrays.free, free, strict=True))
    value = FREE_RIDGE / 2 * sum(cp.sum_squares(term) for term in free)
    for (left, right), block in zip(arrays.blocks, blocks, strict=True):
        scores += left @ block @ right.T if aligned else distance_scores(left, right, block)
        value += case.lam * (cp.normNuc(block) if aligned else cp.trace(block))
        value += case.ridge / 2 * cp.sum_squares(block)
    query_loss = None if case.loss == "squared" else case.query_loss
    value += cvxpy_loss(case.loss, arrays.labels, scores, arrays.query_weights, query_loss)
    pairs = zip(*_differences(case), strict=True) if case.closer else ()
    constraints = [
        near @ blocks[0] @ near - far @ blocks[0] @ far <= -MARGIN for near, far in pairs
    ]
    return value, constraints, blocks, free


@cache
def optimum_of(case):
    return minimum(*_program(case)[:2])


@cache
def ceiling_of(case):
    return ceiling(_program(case)[0])


def ceiling(value):
    """Return the objective at CVXPY's answer: never below the optimum, however poor the answer."""
    with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
        cp.Problem(cp.Minimize(value)).solve(solver=cp.CLARABEL, accept_unknown=True)
    for variable in value.variables():
        found = np.zeros(variable.shape) if variable.value is None else variable.value
        if variable.is_psd():
            values, axes = np.linalg.eigh(found)
            found = axes * values.clip(min=0) @ axes.T
        variable.save_value(found)
    return float(value.value)


def dense_value(case, parameters):
    """Return the unsmoothed objective, with the true trace norm, from whole matrices."""
    value, _, blocks, free = _program(case)
    parameters = parameters.astype(np.dtype(float))
    for variable, block in zip(blocks, parameters.blocks, strict=True):
        variable.save_value(block.left @ block.right.T)
    terms = objective_of(case).model.free.split(parameters.free)
    for variable, (term, values) in zip(free, terms, strict=True):
        variable.save_value(values.T if term.on_targets else values)
    return float(value.value)


def random_parameters(case, random, rank, size=1.0):
    zero = objective_of(case).model.zero(np.dtype(float))
    blocks = tuple(
        block.with_arrays(size * random.normal(size=(len(side), rank)) for side in block.arrays())
        for block in zero.blocks
    )
    return type(zero)(blocks, size * random.normal(size=zero.free.size))
