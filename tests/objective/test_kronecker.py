"""The Kronecker preconditioner, held against the Hessian that it stands for."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from coembed.core.arrays import SINGLE
from coembed.linalg.axes import PrincipalAxes
from coembed.linalg.features import centred, features_of
from coembed.models.parameters import Factors
from coembed.objective.kronecker import Kronecker, imbalance_inverse
from coembed.objective.objective import Objective
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.tasks.multilabel.objective import LabelSettings, Targets, label_objective

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.random((200, 6)) * (RANDOM.random((200, 6)) < 0.5)
AT = Factors(RANDOM.normal(size=(6, 3)), RANDOM.normal(size=(5, 3)))
BENDS = RANDOM.random(5)
LEVELS = {"last": np.eye(5)[-1], "mean": BENDS / BENDS.sum(), "zero": np.zeros(5)}
TURNED = ROWS @ np.linalg.eigh(ROWS.T @ ROWS)[1]
SPARSE = sparse.csr_array(ROWS)
CENTRED = centred(SPARSE, np.full(6, 0.3))
AXES = {
    "dense": (TURNED, PrincipalAxes(features_of(TURNED))),
    "sparse": (ROWS, PrincipalAxes(features_of(SPARSE), SPARSE)),
    "centred": (ROWS - 0.3, PrincipalAxes(features_of(CENTRED), CENTRED)),
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("rows", "axes"), AXES.values(), ids=AXES)
def test_it_inverts_the_hessian_where_all_rows_bend_alike(rows, axes, level):
    above, points = np.eye(5) - LEVELS[level], rows @ AT.left
    in_scores = above.T @ np.diag(BENDS) @ above
    in_right = np.outer(BENDS, (points**2).sum(axis=0))
    products = [(rows.T @ rows, AT.right.T @ in_scores @ AT.right), (in_scores, points.T @ points)]
    inverses = Kronecker(axes, level).inverses(AT, in_right, lam=0.7, ridge=0.2)
    for inverse, pair, other in zip(inverses, products, (AT.right, AT.left), strict=True):
        gradient = np.random.default_rng(1).normal(size=(len(pair[0]), 3))
        penalties = np.tile(0.7 + 0.2 * (other**2).sum(axis=0), len(gradient))
        wanted = np.linalg.solve(np.kron(*pair) + np.diag(penalties), gradient.ravel())
        assert inverse(gradient).ravel() == pytest.approx(wanted)


@pytest.mark.parametrize("level", LEVELS)
def test_without_curvature_it_is_that_of_the_penalty(level):
    zero = Factors(np.zeros((6, 2), SINGLE), np.zeros((5, 2), SINGLE))
    inverses = Kronecker(AXES["dense"][1], level).inverses(zero, zero.right, lam=4, ridge=0)
    for inverse, side in zip(inverses, zero.arrays(), strict=True):
        assert inverse(side + 1) == pytest.approx(side + 0.25)


def test_one_step_balances_factors_that_are_nearly_balanced():
    at, tilt = AT.balanced(), np.eye(3) + 1e-4 * np.random.default_rng(1).normal(size=(3, 3))
    sides = np.vstack([at.left @ tilt, at.right @ np.linalg.inv(tilt).T])

    def imbalance(both):
        return np.abs(both[:6].T @ both[:6] - both[6:].T @ both[6:]).max()

    in_block = -0.7 * at.left / at.singular_values() @ at.right.T  # As at an optimum.
    gradient = np.vstack([in_block @ sides[6:], in_block.T @ sides[:6]]) + 0.7 * sides
    stepped = sides - imbalance_inverse(at, 0.7)(gradient)
    assert imbalance(stepped) < 1e-2 * imbalance(sides)


def evaluations(objective):
    """Return how many evaluations a fit takes, and its objective."""
    spy = mock.patch.object(
        Objective, "value_and_gradient", autospec=True, side_effect=Objective.value_and_gradient
    )
    with spy as calls:
        found = FactoredProblem(objective).solve(0.5, None, Options(tol=1e-5, max_rank=6))
    assert found.certificate.status == "optimal"
    return calls.call_count, found.certificate.objective


@pytest.mark.parametrize("threshold", ["null", "free"])
def test_it_reaches_the_same_optimum_in_fewer_evaluations(threshold):
    random = np.random.default_rng(0)
    labels = TURNED @ random.normal(size=(6, 12)) + random.normal(size=(200, 12)) > 1
    own, marks = sparse.eye_array(12, format="csr"), sparse.csr_array(labels * 1.0)
    form = {"loss": "logistic", "threshold": threshold, "biases": threshold == "free"}
    settings = LabelSettings(**form, kernel="linear", gamma=1.0, ridge=0.0, residual=0.0)
    objective = label_objective(TURNED, marks, np.ones(200), Targets(own, own), settings)
    ours, plain = evaluations(objective), evaluations(replace(objective, kronecker=None))
    assert ours[1] == pytest.approx(plain[1], rel=1e-5)
    assert ours[0] < 0.7 * plain[0]
