"""The gains, held against the least values that they stand for."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import Case, objective_of, random_parameters
from scipy.special import entr, expit

from coembed.losses.query import QueryLoss

LOSSES = {"logistic": QueryLoss("threshold"), "softmax": QueryLoss("softmax")}
LABELS = np.array([2.0, -1, 0, 0.5, -3, -1])
WEIGHT = np.array([1.7])


def cells(scores, labels=LABELS):
    return np.array([0, scores.size]), scores, labels.astype(scores.dtype)


def linearised(loss, scores, labels=LABELS):
    out = np.empty_like(scores), np.empty_like(scores)
    return loss.apply(cells(scores, labels), WEIGHT, out, 0.0)[0], out[0]


@pytest.mark.parametrize("scale", [0.05, 0.6, 0.99])
@pytest.mark.parametrize("name", LOSSES)
def test_the_gain_is_the_least_that_cvxpy_finds(name, scale):
    loss, scores, y = LOSSES[name], np.random.default_rng(0).normal(0, 2, 6), cp.Variable(6)
    value, gradient = linearised(loss, scores)
    if name == "logistic":
        own = abs(LABELS[:-1]) @ cp.logistic(cp.multiply(np.sign(LABELS[:-1]), y[-1] - y[:-1]))
    else:
        known, counts = np.flatnonzero(LABELS), np.maximum(-LABELS, 1)
        own = LABELS.clip(0) @ (cp.log_sum_exp(y[known] + np.log(counts[known])) - y)
    above = WEIGHT[0] * own - scale * (value + gradient @ (y - scores))
    least = cp.Problem(cp.Minimize(above), [y[-1] == 0]).solve(cp.CLARABEL)
    for precision in (np.float64, np.float32):
        gain = loss.conjugate_gain(cells(scores.astype(precision)), WEIGHT, scale)
        assert gain == pytest.approx(least, abs=3e-6)


@given(st.integers(0, 2**32), st.floats(-3, 3), st.floats(-15, -0.001))
def test_the_logistic_gain_is_a_difference_of_entropies(seed, log_size, log_rest):
    scores, scale = np.random.default_rng(seed).normal(0, 10**log_size, 6), 1 - 10**log_rest
    wrong = np.sign(LABELS[:-1]) * (scores[-1] - scores[:-1])
    p, not_p = expit(wrong), expit(-wrong)
    each = entr(scale * p) + entr(not_p + (1 - scale) * p) - scale * (entr(p) + entr(not_p))
    gain = LOSSES["logistic"].conjugate_gain(cells(scores), WEIGHT, scale)
    assert gain == pytest.approx(WEIGHT[0] * abs(LABELS[:-1]) @ each, rel=1e-9, abs=1e-12)


@given(
    st.sampled_from(list(LOSSES)),
    st.integers(0, 2**32),
    st.floats(-2, 3),
    st.floats(1e-9, 1 - 1e-9),
)
def test_no_scores_fall_below_the_scaled_tangent_plus_the_gain(name, seed, log_size, scale):
    loss, random = LOSSES[name], np.random.default_rng(seed)
    scores, labels = random.normal(0, 10**log_size, 6), random.choice([*LABELS, 0], 6)
    value, gradient = linearised(loss, scores, labels)
    gain = loss.conjugate_gain(cells(scores, labels), WEIGHT, scale)
    assert gain >= -1e-12
    for other in scores + random.normal(size=(20, 6)) * np.logspace(-3, 3, 20)[:, None]:
        plane = scale * (value + gradient @ (other - scores))
        assert linearised(loss, other, labels)[0] >= plane + gain - 1e-9


@pytest.mark.parametrize("unlisted", ["negative", "unknown"])
@pytest.mark.parametrize("loss", [*LOSSES, "auc"])
def test_an_objective_gains_its_whole_loss_at_first_order(loss, unlisted):
    case = Case(loss, unlisted=unlisted, free=("bias",), seed=10)
    point = objective_of(case).linearise(random_parameters(case, np.random.default_rng(0), 2, 0.5))
    assert point.gain(0.0) == point.gain(1.0) == 0
    assert point.gain(1 - 1e-7) == pytest.approx(1e-7 * point.smooth * (loss != "auc"), rel=1e-4)
