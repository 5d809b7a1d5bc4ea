"""The kernels of query losses, held against NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit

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


def ragged(sizes, spread, share):
    """Return cells with a few unknown labels, and the queries' weights."""
    random, starts = np.random.default_rng(0), np.cumsum([0, *sizes])
    scores = random.normal(0, spread, starts[-1]).astype(np.float32).astype(np.float64)
    labels = random.choice([1.0, 0.0, -1.0], starts[-1], p=[share, 0.1, 0.9 - share])
    return (starts, scores, labels), random.uniform(0.5, 2, len(sizes))


def assert_matches(loss, cells, weights, of_query):
    starts, scores, labels = cells
    rows = [of_query(scores[a:b], labels[a:b]) for a, b in pairwise(starts)]
    values, *derivatives = (
        [w * row[k] for w, row in zip(weights, rows, strict=True)] for k in range(3)
    )
    for precision, error in ((np.float64, 1e-12), (np.float32, 2e-5)):
        out = np.full(scores.size, np.nan, precision), np.full(scores.size, np.nan, precision)
        own = starts, scores.astype(precision), labels.astype(precision)
        assert loss.apply(own, weights, out, 0.0)[0] == pytest.approx(sum(values), rel=error)
        for found, wanted in zip(out, derivatives, strict=True):
            np.testing.assert_allclose(found, np.concatenate(wanted), rtol=error, atol=error)


def test_the_logistic_loss_of_short_and_long_rows():
    def of_query(scores, labels):
        wrong, known = labels[:-1] * (scores[-1] - scores[:-1]), labels[:-1] != 0
        slopes, bends = -labels[:-1] * expit(wrong), known * expit(wrong) * expit(-wrong)
        derivatives = np.append(slopes, -slopes.sum()), np.append(bends, bends.sum())
        return known @ np.logaddexp(0, wrong), *derivatives

    sizes = [1, *[7] * 200, 511, 512, 513, 2, 1500, 3]
    assert_matches(QueryLoss("threshold"), *ragged(sizes, 3, 0.3), of_query)


def logistic_auc(scores, labels):
    pairs = np.outer(labels > 0, labels < 0) / max(np.sum(labels < 0), 1)
    wrong = scores - scores[:, None]
    pulls, bends = pairs * expit(wrong), pairs * expit(wrong) * expit(-wrong)
    value = np.vdot(pairs, np.logaddexp(0, wrong))
    return value, pulls.sum(axis=0) - pulls.sum(axis=1), bends.sum(axis=0) + bends.sum(axis=1)


@pytest.mark.parametrize("spread", [0.01, 5, 100])
@pytest.mark.parametrize("share", [0.05, 0.7])
def test_the_logistic_auc_of_near_and_far_scores(spread, share):
    cells, weights = ragged([0, 1, 2, 2, 3, 9, 40, 300], spread, share)
    assert_matches(QueryLoss("ranking"), cells, weights, logistic_auc)


@pytest.mark.parametrize(("precision", "error"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_a_tiny_auc_loss_keeps_its_digits(precision, error):
    scores, labels = np.array([[25, 0, 26, -1], [1, -1, 1, -1]], precision)
    cells, out = (np.array([0, 4]), scores, labels), (scores.copy(), scores.copy())
    value = QueryLoss("ranking").apply(cells, np.ones(1), out, 0.0)[0]
    assert value == pytest.approx(logistic_auc(scores.astype(float), labels)[0], rel=error, abs=0)
