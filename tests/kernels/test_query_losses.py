"""The kernels' own sort, held against NumPy's."""

import numpy as np
import pytest

from coembed.losses.query import QueryLoss


@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "distinct"])
def test_ordered_weights_follow_the_order_of_the_losses_at_every_length(decimals):
    random = np.random.default_rng(0)
    for size in [*range(1, 70), 1000]:
        scores, labels = random.normal(0, 2, size).round(decimals), np.full(size, -1.0)
        alpha, losses = np.sort(random.random(size))[::-1].copy(), np.logaddexp(0, scores)
        cells = np.array([0, size + 1]), np.append(scores, 0), np.append(labels, 0)
        out = np.empty(size + 1), np.empty(size + 1)
        value, _ = QueryLoss("threshold", "logistic", "ordered", alpha).apply(
            cells, np.ones(1), out, 0.0
        )
        assert value == pytest.approx(alpha @ np.sort(losses)[::-1], rel=1e-12)
        weights = np.empty(size)
        weights[np.argsort(-losses, kind="stable")] = alpha
        np.testing.assert_allclose(out[0][:size], weights / (1 + np.exp(-scores)))
