"""The terms that read the log: their objectives, written out plainly, and their bounds."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy.special import xlogy

from coembed.data.event_log import GUEST, EventLog
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.solvers.options import Options
from coembed.tasks.pairs.terms import TERMS, repeats, sequence, trend
from coembed.tasks.pairs.terms.base import Past

N_USERS, N_ITEMS, EXACT = 12, 7, Options(tol=1e-7)


def small_past():
    random = np.random.default_rng(0)
    owners, days = random.integers(GUEST, N_USERS, 50), random.integers(100, size=50)
    orders = [random.choice(N_ITEMS, random.integers(1, 4), replace=False) for _ in days]
    baskets = np.arange(50).repeat([*map(len, orders)])
    shape = N_USERS, N_ITEMS
    log = EventLog.of(owners[baskets], np.concatenate(orders), days[baskets], baskets, shape)
    likes = Pattern.of_cells(log.users[log.users >= 0], log.items[log.users >= 0], shape)
    return Past(SparseMatrix(likes, np.ones(likes.size)), log, by_time=True)


PAST = small_past()
LOG = PAST.log
HISTORIES = [LOG.items[LOG.users == user] for user in range(N_USERS)]


def fitted(name, **changes):
    return TERMS[name].fit(PAST, TERMS[name].first_settings(PAST, 1.0) | changes, EXACT)


def scores_of(term, past=PAST):
    product = term.product(past)
    return (product.inputs.to_scipy() @ product.weights.to_scipy()).toarray()


def assert_optimal(term, objective):
    certificate, optimum = term.certify(PAST, 1e-6), minimum(objective)
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(optimum, rel=2e-6)
    if hasattr(term, "weights"):
        moved = replace(term, weights=term.weights.with_values(term.weights.values * 1.5))
    else:
        moved = replace(term, coefficients=term.coefficients + 0.01)
    worse = moved.certify(PAST, 1e-6)
    assert worse.status == "budget"
    assert 0 < worse.lower_bound <= optimum < worse.objective


def ridge_loss(inputs, outputs, row_weights, ridge, exponent):
    allowed = (inputs.T @ outputs > 0) & ~np.eye(N_ITEMS, dtype=bool)
    weights = cp.multiply(allowed, cp.Variable((N_ITEMS, N_ITEMS)))
    ridges = ridge * ((inputs**2).sum(axis=0) + 1) ** exponent
    errors = row_weights @ cp.square(outputs - inputs @ weights)
    return (cp.sum(errors) + cp.sum(ridges @ cp.square(weights))) / 2


def test_the_sequence_term_regresses_each_event_on_those_around_it():
    inputs, outputs = [], []
    for items in (each for each in HISTORIES if each.size > 1):
        for place, item in enumerate(items):
            steps = np.arange(items.size) - place
            near = (steps != 0) & (abs(steps) <= 3)
            values = np.where(steps[near] > 0, 0.25, 1) / abs(steps[near])
            inputs.append(np.bincount(items[near], values, N_ITEMS))
            outputs.append(np.eye(N_ITEMS)[item])
    term = fitted("sequence", context=3.0, ridge=2.0, second_hop=0.0)
    rows = np.array(inputs), np.array(outputs), np.ones(len(inputs))
    assert_optimal(term, ridge_loss(*rows, 2, 0.6))
    asked = [np.bincount(h[::-1][:3], 1 / np.arange(1, 4)[: h.size], N_ITEMS) for h in HISTORIES]
    np.testing.assert_allclose(scores_of(term), np.array(asked) @ term.weights.to_scipy(), 1e-5)


def test_the_second_hop_follows_positive_weights_twice():
    term = fitted("sequence", second_hop=0.5)
    weights = term.weights.to_scipy().toarray()
    hops = np.maximum(weights, 0) @ np.maximum(weights, 0) * (1 - np.eye(N_ITEMS))
    wanted = weights + 0.5 * hops * np.linalg.norm(weights) / np.linalg.norm(hops)
    np.testing.assert_allclose(term.effective_weights.to_scipy().toarray(), wanted, atol=1e-7)


def test_a_long_log_keeps_each_users_latest_rows(monkeypatch):
    monkeypatch.setattr(sequence, "_MAX_INPUTS", 2 * N_USERS)
    own = TERMS["sequence"].first_settings(PAST, 1.0) | {"context": 2.0}
    outputs = TERMS["sequence"].problem(PAST, own).outputs.pattern.columns
    assert outputs.tolist() == [items[-1] for items in HISTORIES if items.size > 1]


def test_the_basket_term_counts_every_order_of_two_items_guests_too():
    orders, days = np.zeros((50, N_ITEMS)), np.zeros(50)
    orders[LOG.baskets, LOG.items], days[LOG.baskets] = 1, LOG.times
    kept = orders.sum(axis=1) > 1
    assert kept[LOG.baskets[LOG.users == GUEST]].any()
    orders, days, sizes = orders[kept], days[kept], orders[kept].sum(axis=1)
    fading = 2 ** (3 * days / np.ptp(days))
    rows = orders * np.sqrt(fading / fading.mean())[:, None]
    by_size = sizes**-0.5 / np.average(sizes**-0.5, weights=sizes)
    assert_optimal(fitted("basket", halvings=3.0, ridge=1.0), ridge_loss(rows, rows, by_size, 1, 1))


def test_the_basket_term_can_favour_what_sold_last():
    plain, trending = (fitted("basket", trend_exponent=each) for each in (0.0, 1.0))
    gains = abs(scores_of(trending)).sum(axis=0) / abs(scores_of(plain)).sum(axis=0)
    late = np.bincount(LOG.items, 2 ** (30 * LOG.times / np.ptp(LOG.times))) / np.bincount(
        LOG.items
    )
    assert gains.argmax() == late.argmax()
    assert gains.min() < 1 < gains.max()


def test_the_trend_regresses_a_windows_sales_on_the_counts_before_it():
    def features(end):
        old = LOG.times <= end
        fading = [2 ** ((LOG.times[old] - end) / (20 * h)) for h in (1 / 16, 1 / 4, 1, 4, np.inf)]
        counts = np.column_stack([np.bincount(LOG.items[old], each, N_ITEMS) for each in fading])
        counts = counts[np.unique(LOG.items[old])]
        padded = counts + 1 + 0.05 * counts.mean(axis=0)
        return np.column_stack([np.ones(len(counts)), np.log(padded / padded.mean(axis=0))])

    weights, end = cp.Variable(6), LOG.times.max()
    objective = cp.sum_squares(weights) / 2
    for cut in end - np.array([20, 40, 60]):
        sales = np.bincount(LOG.items[(LOG.times > cut) & (LOG.times <= cut + 20)], None, N_ITEMS)
        sales = sales[np.unique(LOG.items[LOG.times <= cut])]
        wanted, scores = sales / sales.mean(), features(cut) @ weights
        objective += cp.sum(cp.exp(scores) + xlogy(wanted, wanted) - wanted) - wanted @ scores
    assert_optimal(term := fitted("trend", window=20.0), objective)
    forecast = np.exp(features(end) @ term.coefficients)
    np.testing.assert_allclose(scores_of(term)[3], forecast / forecast.sum(), 1e-6)


def test_the_repeat_term_is_a_logistic_regression_of_seen_pairs():
    term, weights = fitted("repeats", window=20.0), cp.Variable(14)
    problem, rows = repeats._problem(PAST, term.settings), []
    for cut in LOG.times.max() - np.array([20, 40, 60]):
        old, new = LOG.times <= cut, (LOG.times > cut) & (LOG.times <= cut + 20)
        for user, item in np.ndindex(N_USERS, N_ITEMS):
            own = (LOG.users == user) & (LOG.items == item)
            if (own & old).any() and (new & (LOG.users == user)).any():
                ages = (cut - LOG.times[own & old]) / 20
                often, lately = np.log1p([np.sum(2**-ages), ages.size]), np.log(ages[-1] + 1 / 30)
                rows.append([*often, lately, (own & new).any()])
    found = np.column_stack([problem.inputs[:, [1, 3, 4]], problem.outputs])
    np.testing.assert_allclose(found, rows)
    scores = problem.inputs @ weights
    loss = cp.sum(cp.logistic(scores)) - problem.outputs @ scores
    assert_optimal(term, loss + cp.sum_squares(weights) / 2)
    assert np.array_equal(scores_of(term) > 0, PAST.likes.to_scipy().toarray() > 0)


def test_no_feature_of_a_window_sees_that_window_or_what_follows():
    latest = LOG.times > LOG.times.max() - 20
    other = replace(PAST, log=replace(LOG, items=np.where(latest, 0, LOG.items).astype(np.int32)))
    settings = {"by_steps": 0.0, "window": 20.0}
    for build in (repeats._problem, lambda *given: trend._problem(*given)[0]):
        first, second = build(PAST, settings), build(other, settings)
        np.testing.assert_array_equal(first.inputs, second.inputs)
        assert not np.array_equal(first.outputs, second.outputs)


def test_an_item_is_due_when_its_own_interval_has_passed():
    """Tea lasts 10 days and rice 40. Both were bought equally often, and last at the same time."""
    random, events = np.random.default_rng(0), []
    for user in range(150):
        for item, interval in enumerate((10, 40, 3)):  # The third keeps every user active.
            events += [
                (user, item, t) for t in np.arange(random.uniform(0, interval), 200, interval)
            ]
    log = EventLog.of(*np.array(events).T, None, (150, 3))
    likes = SparseMatrix(Pattern.of_cells(log.users, log.items, (150, 3)), np.ones(450))
    term = TERMS["repeats"].fit(past := Past(likes, log), {"by_steps": 0.0, "window": 5.0}, EXACT)
    np.testing.assert_allclose(5 * np.exp(term.habits[:2, 0]), [10, 40], 0.05)
    ages = np.full((150, 3), np.inf)
    np.minimum.at(ages, (log.users, log.items), 200 - log.times)
    chances = scores_of(term, past)
    due, early = (ages[:, :2] > [5, 35]), ages[:, :2] < [3, 15]
    for item in (0, 1):
        assert chances[due[:, item], item].mean() > 3 * chances[early[:, item], item].mean()


def test_repeats_are_scored_alike_in_pieces(monkeypatch):
    term = fitted("repeats")
    whole = scores_of(term)
    monkeypatch.setattr(repeats, "_EVENTS_AT_ONCE", 7)
    np.testing.assert_allclose(scores_of(term), whole)
