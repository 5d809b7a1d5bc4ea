"""Every element loss against the definitions that the solvers and certificates rely on."""

import numpy as np
import pytest

from coembed.losses.elements import ELEMENT_LOSSES
from coembed.losses.elements.huber import Huber
from coembed.losses.elements.squared import SquaredAfter

LOSSES = {**ELEMENT_LOSSES, "huber, then squared": SquaredAfter(Huber(0.5), 25)}
# Poisson's curvature holds up to the greatest value.
LOSSES |= {name: LOSSES[name].suited(np.exp([6.0]), -0.3, 0.5) for name in ELEMENT_LOSSES}
RANDOM = np.random.default_rng(0)
SCORES, VALUES = RANDOM.normal(size=40), RANDOM.random(40)  # Counts and shares allow these values.
SCORES.flags.writeable = VALUES.flags.writeable = False
GRID = np.linspace(-6, 6, 1201)
pytestmark = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def on_grid(method):
    return np.array([method(np.full(VALUES.size, x), VALUES) for x in GRID])


def test_it_is_convex_never_negative_and_within_its_curvature(loss):
    bends = np.diff(on_grid(loss.derivative), axis=0) / (GRID[1] - GRID[0])
    assert on_grid(loss.value).min() >= 0
    assert -1e-9 <= bends.min() <= bends.max() <= loss.curvature + 1e-9


def test_the_derivative_is_that_of_the_value(loss):
    ahead, behind = (loss.value(SCORES + move, VALUES) for move in (1e-6, -1e-6))
    np.testing.assert_allclose(loss.derivative(SCORES, VALUES), (ahead - behind) / 2e-6, atol=1e-6)


def test_the_total_sums_over_cells(loss):
    total, slopes = loss.total([SCORES - 1, np.ones(SCORES.size, np.float32)], VALUES)
    assert total == pytest.approx(loss.value(SCORES, VALUES).sum())
    np.testing.assert_allclose(slopes, loss.derivative(SCORES, VALUES), atol=1e-12)


@pytest.mark.parametrize("step", [0.01, 1.0, 30.0])
def test_the_prox_is_the_minimiser(loss, step):
    costs = step * on_grid(loss.value) + (GRID[:, None] - SCORES) ** 2 / 2
    found = loss.prox(SCORES, VALUES, step)
    np.testing.assert_allclose(found, GRID[costs.argmin(axis=0)], atol=0.01)
    np.testing.assert_allclose(step * loss.derivative(found, VALUES), SCORES - found, atol=1e-8)


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0, 3.0])
def test_the_conjugate_is_the_supremum(loss, share):
    slopes = share * loss.derivative(SCORES, VALUES)
    best = (GRID[:, None] * slopes - on_grid(loss.value)).max(axis=0)
    conjugate = loss.conjugate(slopes, VALUES)
    assert np.all(conjugate >= best - 1e-12)  # A smaller one would make certificates false.
    if share <= 1:
        np.testing.assert_allclose(conjugate, best, atol=0.02)
    if share == 1:
        np.testing.assert_allclose(conjugate, slopes * SCORES - loss.value(SCORES, VALUES))
