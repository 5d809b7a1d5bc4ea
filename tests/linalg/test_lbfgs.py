"""The compact form of L-BFGS, held against the recursion that it stands for."""

import numpy as np

from coembed.linalg.lbfgs import _MEMORY, _History


def test_directions_are_those_of_the_textbook_updates():
    random = np.random.default_rng(0)
    hessian, first = (root @ root.T + np.eye(20) for root in random.normal(size=(2, 20, 20)))
    gradient, pairs = random.normal(size=20), []
    history = _History(lambda vector: first @ vector, gradient)
    for turn in range(2 * _MEMORY + 3):
        step = random.normal(size=20)
        change = -step if turn == 4 else hessian @ step  # A pair that bends down is left out.
        history.advance(step, gradient := gradient + change)
        pairs = pairs if turn == 4 else [*pairs, (step, change)][-_MEMORY:]
        s, y = pairs[-1]
        inverse = first * (s @ y) / (y @ first @ y)
        for s, y in pairs:
            turned = np.eye(20) - np.outer(s, y) / (s @ y)
            inverse = turned @ inverse @ turned.T + np.outer(s, s) / (s @ y)
        np.testing.assert_allclose(history.descent(), -inverse @ gradient, atol=1e-9)
