"""Intervals, and the words that are put on them."""

import numpy as np
import pytest
from scipy import stats

from coembed.evaluation.intervals import differ, lift, lift_interval, mean_interval
from coembed.evaluation.verdict import verdict_of, verdict_of_periods


def paired(random, n=150):
    ease = random.random(n)
    return (random.random(n) < 0.6 * ease) * 1.0, (random.random(n) < 0.4 * ease) * 1.0


def test_intervals_are_those_of_the_t_test():
    own, other = paired(np.random.default_rng(0))
    assert mean_interval(own) == pytest.approx(stats.ttest_1samp(own, 0).confidence_interval())
    for end in lift_interval(own, other):
        assert stats.ttest_rel(own, (1 + end) * other).pvalue == pytest.approx(0.05)
        assert differ(own, (1.001 + end) * other) != differ(own, (0.999 + end) * other)


def test_the_interval_of_the_lift_holds_the_truth_as_often_as_it_says():
    random = np.random.default_rng(1)
    ends = np.array([lift_interval(*paired(random)) for _ in range(600)])
    assert 0.93 <= np.mean((ends[:, 0] < 0.5) & (ends[:, 1] > 0.5)) <= 0.97


def test_too_little_is_known_to_say():
    one, nothing = np.ones(1), np.zeros(3)
    assert mean_interval(one) == [0, 1] and not differ(one, one / 2)
    assert lift(np.ones(3), nothing) is lift_interval(np.ones(3), nothing) is None
    assert lift_interval(np.ones(3), np.array([1.0, 0, 0])) is None


def result(own, clear=True, groups=(), **others):
    baselines = {n: {"ndcg": v, "clear": clear, "lift_interval": None} for n, v in others.items()}
    return {"ndcg": own, "k": 5, "n_users": 9, "baselines": baselines, "by_activity": dict(groups)}


@pytest.mark.parametrize(
    ("others", "tone", "headline"),
    [
        ({"popularity": 0.1, "trending": 0.2}, "ahead", "Better than trending by 50%"),
        ({"popularity": 0.0}, "ahead", "Better than popularity, which found nothing"),
        (
            {"trending": 0.2, "buy_again": 0.29},
            "ahead",
            "Better than trending by 50%, and better than buy-again by 3.4%",
        ),
        (
            {"trending": 0.2, "buy_again": 0.4},
            "behind",
            "Worse than buy-again by 25%, but better than trending by 50%",
        ),
        ({"popularity": 0.1, "trending": 0.6}, "behind", "Worse than trending by 50%"),
    ],
)
def test_a_baseline_that_wins_is_named_first(others, tone, headline):
    assert verdict_of(result(0.3, **others))[:2] == (tone, headline)


def test_chance_and_a_group_that_is_worse_off_are_said():
    new = {"n_users": 4, "clear": True, "ndcg": {"model": 0.1, "trending": 0.2}}
    tone, _, sentences = verdict_of(result(0.3, False, {"new": new}, trending=0.29))
    assert tone == "level"
    assert sentences[:2] == [
        "The difference from trending could be chance.",
        "For the 4 new users it is worse than trending by 50%.",
    ]


def test_a_lost_period_comes_before_a_good_average():
    scores = {(1, "model"): 0.1, (1, "trending"): 0.2, (2, "model"): 0.5, (2, "trending"): 0.2}
    rows = [
        {"period": period, "method": method, "ndcg": ndcg, "clear": True, "k": 10}
        for (period, method), ndcg in scores.items()
    ]
    assert str(verdict_of_periods(rows)).startswith(
        "Beaten in 1 of 2 periods; on average better than trending by 50%. "
        "The model is beaten by trending in period 1."
    )
    assert verdict_of_periods(rows[2:])[:2] == ("ahead", "Better than trending by 150%")
