"""The baselines against plain NumPy, and their search on logs whose best set-up is known."""

import numpy as np
import pytest

from coembed.data.event_log import GUEST, EventLog
from coembed.evaluation import baseline_search, baselines
from coembed.evaluation.baseline_search import Baselines
from coembed.evaluation.baselines import BuyAgain, CoOccurrence, Counting, Events, Trending

DAY = 86_400.0
N_USERS, N_ITEMS = 30, 12


def events_of(users, items, days, baskets=None, sequential=False):
    shape = int(np.max(users)) + 1, int(np.max(items)) + 1
    log = EventLog.of(users, items, 1e9 + DAY * np.asarray(days), baskets, shape, dated=True)
    return Events(log, np.ones(len(log)), True, sequential)


def all_scores(scorer):
    rows, columns = np.indices((len(scorer.queries), len(scorer.targets)))
    return scorer.pairs(rows.ravel(), columns.ravel()).reshape(rows.shape)


@pytest.fixture(scope="module")
def events():
    random = np.random.default_rng(0)
    baskets = random.integers(100, size=400)
    users, days = np.arange(100) % (N_USERS + 1) - 1, random.integers(100, size=100)
    return events_of(users[baskets], random.integers(N_ITEMS, size=400), days[baskets], baskets)


def totals(log, half_life):
    found = np.zeros((N_USERS, N_ITEMS))
    for user, item, time in zip(log.users, log.items, log.times, strict=True):
        if user != GUEST:
            found[user, item] += 0.5 ** ((log.times[log.users == user].max() - time) / half_life)
    return found


@pytest.mark.parametrize("by_users", [False, True])
def test_trending_counts_the_window_and_breaks_ties_by_all_sales(events, by_users):
    log = events.log
    recent = log.times > log.times.max() - 14 * DAY
    buyers = [log.users[recent & (log.items == item)] for item in range(N_ITEMS)]
    counts = [len(set(each) - {GUEST}) if by_users else len(each) for each in buyers]
    expected = np.lexsort((np.bincount(log.items), counts))
    assert np.argsort(Trending(14 * DAY, by_users).scores(events), kind="stable").tolist() == [
        *expected
    ]


@pytest.mark.parametrize("half_life", [np.inf, 10 * DAY])
def test_buy_again_orders_own_items_and_then_the_fallback(events, half_life):
    fallback = np.linspace(0.9, 0, N_ITEMS)
    found = all_scores(BuyAgain(half_life).scorer(events, fallback))
    for own, expected in zip(found, totals(events.log, half_life), strict=True):
        assert np.argsort(own).tolist() == np.lexsort((fallback, expected)).tolist()


@pytest.mark.parametrize("within", ["user", "basket"])
@pytest.mark.parametrize("exponents", [(0.5, 0.25), (1.0, 0.0)])
def test_co_occurrence_is_the_normalised_product(events, within, exponents):
    log = events.log.where(events.log.times > events.log.times.max() - 60 * DAY)
    groups, marks = log.users if within == "user" else log.baskets, np.zeros((100, N_ITEMS))
    marks[groups[groups >= 0], log.items[groups >= 0]] = 1
    together = marks.T @ (marks / np.sqrt(np.maximum(marks.sum(1, keepdims=True), 1)))
    np.fill_diagonal(together, 0)
    weights = together / np.outer(*(marks.sum(0) ** each for each in exponents))
    own = CoOccurrence(Counting(within, 60 * DAY), exponents, 20 * DAY)
    found = all_scores(own.scorer(own.counting.of(events), events, np.zeros(N_ITEMS)))
    np.testing.assert_allclose(found, totals(events.log, 20 * DAY) ** 0.5 @ weights, rtol=1e-5)


def test_steps_count_what_came_after_and_never_across_users():
    events = events_of([0, 0, 0, 1, 1], [0, 1, 2, 3, 0], [1, 2, 3, 1, 2], sequential=True)
    together = Counting("steps").of(events).together.to_scipy().toarray()
    assert np.argwhere(together).tolist() == [[0, 1], [0, 2], [1, 2], [3, 0]]
    assert together[0, 2] == together[1, 2] / 2


def test_the_longest_histories_are_left_out_of_the_counts_beyond_the_budget(monkeypatch):
    monkeypatch.setattr(baselines, "_MAX_PAIRINGS", 10)
    counts = Counting().of(events_of([0, 0, 1, 1, 1, 1], range(6), range(6)))
    assert np.argwhere(counts.together.to_scipy().toarray()).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("most", [10**6, 3000])
def test_the_search_finds_a_short_window_only_where_fashions_pass(most, monkeypatch):
    monkeypatch.setattr(baseline_search, "_MAX_EVENTS", most)
    random = np.random.default_rng(0)
    users, days = random.integers(500, size=6000), random.uniform(0, 200, 6000)
    usual = random.geometric(0.03, 6000) % 150
    passing = (days * 0.6 + random.geometric(0.1, 6000)).astype(int)
    steady, quick = (
        Baselines.fit(events_of(users, items, days), 10, True) for items in (usual, passing)
    )
    assert quick.trending.window <= 7 * DAY < 28 * DAY <= steady.trending.window


def test_the_search_counts_steps_where_order_matters():
    random = np.random.default_rng(0)
    users, steps = np.divmod(np.arange(200 * 8), 8)
    items = (random.integers(60, size=200)[users] + steps) % 60
    found = Baselines.fit(events_of(users, items, steps, sequential=True), 1, False)
    assert found.co_occurrence.counting.within == "steps"
