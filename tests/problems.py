"""Small random problems, each written twice: for our solver, and densely for CVXPY and NumPy."""

from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from coembed.linalg.operators import Indicators
from coembed.linalg.sparse import SparseMatrix
from coembed.losses.softmax import SoftmaxLoss
from coembed.losses.squared import SquaredLoss
from coembed.models.alignment import Alignment, Block
from coembed.models.parameters import Factors, Parameters
from coembed.objective.executor import ThreadExecutor
from coembed.objective.objective import Objective
from coembed.objective.sharded import ShardedLoss

FREE_RIDGE = 0.7


@dataclass(frozen=True)
class Case:
    loss: str = "squared"
    lam: float = 1.5
    ridge: float = 0.0
    confidence: tuple = (1.0, 6.0)
    scaled: bool = False
    second_block: bool = False
    bias: bool = False
    shape: tuple = (9, 7)
    seed: int = 0

    def __str__(self):
        changed = [f"{k}={v}" for k, v in vars(self).items() if v != getattr(Case, k)]
        return ",".join(changed) or "plain"


CASES = [
    case
    for loss in ("squared", "softmax")
    for case in (
        Case(loss),
        Case(loss, scaled=True, shape=(6, 10), seed=1),
        Case(loss, ridge=0.8, scaled=True, seed=2),
        Case(loss, lam=0.3, confidence=(0.2, 2.0), seed=3),
        Case(loss, bias=True, seed=4),
        Case(loss, second_block=True, seed=5),
        Case(loss, ridge=0.3, scaled=True, second_block=True, bias=True, seed=6),
        Case(loss, lam=100.0, seed=7),
    )
]


@cache
def arrays_of(case):
    """Return the dense weights, and each block's query and target features."""
    random = np.random.default_rng(case.seed)
    n, m = case.shape
    weights = (random.random((n, m)) < 0.35) * random.uniform(*case.confidence, (n, m))
    weights[0] = 0  # A query with nothing listed.
    weights[1, 0] = case.confidence[0]
    scales = [random.uniform(0.5, 1.6, k) if case.scaled else np.ones(k) for k in (n, m)]
    features = [(np.diag(scales[0]), np.diag(scales[1]))]
    if case.second_block:
        groups = np.eye(3)[random.integers(3, size=n)] * random.uniform(0.5, 1.5, (n, 1))
        features.append((groups, np.eye(m)))
    return weights, features


def _sparse(dense):
    return SparseMatrix.of(sparse.csr_array(dense))


def objective_of(case):
    weights, features = arrays_of(case)
    if case.loss == "squared":
        loss = SquaredLoss(_sparse(weights))
    else:
        cuts = [slice(0, 4), slice(4, case.shape[0])]
        loss = ShardedLoss(ThreadExecutor([(c, SoftmaxLoss(_sparse(weights[c]))) for c in cuts]))
    blocks = [Block(*(Indicators(np.diag(side).copy()) for side in features[0]))]
    blocks += [Block(_sparse(left), _sparse(right)) for left, right in features[1:]]
    return Objective(Alignment(tuple(blocks), case.bias), loss, case.ridge, FREE_RIDGE)


def dense_loss(loss, weights, scores):
    if loss == "squared":
        return np.sum(np.where(weights > 0, weights * (scores - 1) ** 2, scores**2)) / 2
    return np.sum(weights * (logsumexp(scores, axis=1, keepdims=True) - scores))


def dense_value(case, parameters):
    """Return the objective with the true trace norm, from whole matrices."""
    weights, features = arrays_of(case)
    blocks = [b.left.astype(float) @ b.right.T.astype(float) for b in parameters.blocks]
    free = parameters.free.astype(float)
    scores = sum(left @ b @ right.T for (left, right), b in zip(features, blocks, strict=True))
    value = dense_loss(case.loss, weights, scores + free if case.bias else scores)
    for block in blocks:
        value += case.lam * np.linalg.norm(block, "nuc") + case.ridge / 2 * np.sum(block**2)
    return value + FREE_RIDGE / 2 * free @ free


def cvxpy_loss(loss, weights, scores):
    listed = weights > 0
    if loss == "squared":
        root = np.sqrt(np.where(listed, weights, 1))
        return cp.sum_squares(cp.multiply(root, scores - listed)) / 2
    return weights.sum(1) @ cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(weights, scores))


def minimum(expression):
    problem = cp.Problem(cp.Minimize(expression))
    problem.solve(solver=cp.SCS, eps_abs=1e-10, eps_rel=1e-10, max_iters=200_000)
    assert problem.status == cp.OPTIMAL
    return problem.value


@cache
def optimum_of(case):
    weights, features = arrays_of(case)
    blocks = [cp.Variable((left.shape[1], right.shape[1])) for left, right in features]
    scores = sum(left @ b @ right.T for (left, right), b in zip(features, blocks, strict=True))
    penalty = sum(case.lam * cp.normNuc(b) + case.ridge / 2 * cp.sum_squares(b) for b in blocks)
    if case.bias:
        bias = cp.Variable((1, case.shape[1]))
        scores = scores + np.ones((case.shape[0], 1)) @ bias
        penalty += FREE_RIDGE / 2 * cp.sum_squares(bias)
    return minimum(cvxpy_loss(case.loss, weights, scores) + penalty)


def random_parameters(case, random, rank, size=1.0):
    zero = objective_of(case).model.zero(np.dtype(float))
    blocks = tuple(
        Factors(*(size * random.normal(size=(len(side), rank)) for side in (b.left, b.right)))
        for b in zero.blocks
    )
    return Parameters(blocks, size * random.normal(size=zero.free.size))
