"""Lists under rules, against a slow implementation that looks at every target at every step."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from coembed.ranking.selection import CHOICES, Rules, best


def slow_list(scores, k, groups=(), reserved=(), diversity=0.0, closeness=None):
    """Book the reserved slots from the best, then fill each place from the top."""
    order = sorted((j for j, s in enumerate(scores) if s > -np.inf), key=lambda j: (-scores[j], j))

    def fitting(taken):
        counts = [Counter(each[j] for j in taken) for each, _ in groups]
        rules = list(zip(groups, counts, strict=True))
        rest = (j for j in order if j not in taken)
        return [j for j in rest if all(g[j] < 0 or n[g[j]] < most for (g, most), n in rules)]

    taken = []
    for counts, slots in reserved:
        while len(taken) < k and sum(counts[j] for j in taken) < slots:
            if not (own := [j for j in fitting(taken) if counts[j]]):
                break
            taken.append(own[0])
    listed, span = [], None
    while True:
        free = fitting(taken)[:CHOICES] if len(taken) < k else []
        choices = sorted({*free, *taken} - {*listed}, key=lambda j: (-scores[j], j))
        if not choices:
            return listed
        span = span or (float(scores[choices[0]]), float(scores[choices[-1]]))
        values = (1 - diversity) * (scores[choices] - span[1]) / (span[0] - span[1] or 1)
        if diversity and listed:
            nearest = np.max([closeness(i, np.array(choices)) for i in listed], axis=0)
            values -= diversity * np.maximum(nearest, 0)
        listed.append(choices[np.argmax(values)])
        taken += [] if listed[-1] in taken else listed[-1:]


@pytest.mark.parametrize("seed", range(60))
def test_a_list_is_that_of_the_slow_implementation(seed):
    random = np.random.default_rng(seed)
    size, k = random.choice([3, 40, 700]), int(random.choice([1, 4, 12]))
    scores = random.normal(size=size).round(random.choice([0, 8]))  # With ties, and without.
    scores[random.random(size) < 0.2] = -np.inf
    points = random.normal(size=(size, 3))
    points /= np.linalg.norm(points, axis=1)[:, None]
    # One group holds nearly all the best targets, so that a list must reach far down.
    dominant = np.where(scores > np.sort(scores)[size // 3], 0, random.integers(-1, 9, size))
    groups = [(dominant, 2), (random.integers(-1, 6, size), 1)][: random.integers(3)]
    reserved = [(random.random(size) < share, 2) for share in (0.02, 0.3)][: random.integers(3)]
    how = groups, reserved, random.choice([0, 0.3, 1]), lambda i, some: points[some] @ points[i]
    boost = random.integers(2, size=size) * 0.5
    found = Rules(boost, *how).select(scores.copy(), k)
    expected = slow_list(scores + boost, k, *how)
    lengthened = len(groups) == 2 and len(expected) < found.size <= k  # Those are tested below.
    assert found.tolist() == expected or lengthened


def test_better_targets_do_not_use_up_the_group_that_a_reserved_one_needs():
    brands, new = np.array([0, 0, 1, 0]), np.array([False, False, False, True])
    rules = Rules(groups=[(brands, 2)], reserved=[(new, 1)])
    assert rules.select(np.array([4.0, 3.0, 2.0, 1.0]), 3).tolist() == [0, 2, 3]


def test_the_best_target_gives_way_if_only_that_fills_the_list():
    brands, aisles = np.array([0, 0, 1, 1, 0]), np.array([0, 1, 0, 0, 1])
    rules, scores = Rules(groups=[(brands, 1), (aisles, 1)]), np.array([5.0, 4.0, 3.0, 2.0, 1.0])
    assert rules.select(scores, 1).tolist() == [0]
    assert rules.select(scores, 2).tolist() == rules.select(scores, 3).tolist() == [1, 2]


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4])
def test_no_longer_list_or_fuller_reservation_keeps_to_the_groups(n_columns):
    random = np.random.default_rng(n_columns)
    subsets = np.array([np.isin(range(9), s) for n in range(10) for s in combinations(range(9), n)])
    for _ in range(150):
        shares, k = [0.04, 0.24, 0.24, 0.24, 0.24], random.integers(2, 8)
        groups = [(random.choice(5, 9, p=shares) - 1, random.choice([1, 1, 2])) for _ in range(4)]
        groups, scores, new = groups[:n_columns], random.normal(size=9), random.random(9) < 0.6
        fits = subsets.sum(axis=1) <= k
        for each, most in groups:
            fits &= (subsets @ (each[:, None] == range(4)).astype(int)).max(axis=1) <= most
        lists, longest = (
            {tuple(np.flatnonzero(s)) for s in subsets[fits]},
            subsets[fits].sum(1).max(),
        )
        how = {"diversity": random.choice([0, 0.5]), "closeness": lambda i, some: (some + i) % 2.0}
        found = Rules(None, groups, **how).select(scores, k)
        assert tuple(sorted(found)) in lists
        assert found.size == longest
        found = Rules(None, groups, [(new, 3)], **how).select(scores, k)
        assert tuple(sorted(found)) in lists
        assert new[found].sum() >= min(3, subsets[fits][:, new].sum(axis=1).max())
        assert found.size == longest or n_columns > 1


def test_ties_go_to_the_lower_target_and_minus_infinity_is_never_listed():
    scores = np.array([1.0, -np.inf, 2.0, 1.0, 1.0])
    assert best(scores, 2).tolist() == [2, 0]
    assert best(scores, 5).tolist() == best(scores, 9).tolist() == [2, 0, 3, 4]


@pytest.mark.parametrize("share", [0.001, 0.02, 1])
@pytest.mark.parametrize("rest", [0, -np.inf])
def test_the_best_of_a_long_row_are_the_first_of_a_stable_sort(share, rest):
    random = np.random.default_rng(0)
    scores = np.where(random.random(3001) < share, random.normal(size=3001).round(1), rest)
    scores[-1] = 9  # Beyond the last whole slice.
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    for k in (1, 10, 300, 3001):
        assert best(scores, k).tolist() == order[:k].tolist()


def test_a_list_under_three_columns_reaches_its_length_in_a_large_catalog():
    """The best target shares a group with each of the only three that go together."""
    columns = np.array([[0, 0, 1, 2], [1, 0, 1, 2], [2, 0, 1, 2]])
    columns = np.hstack([columns, columns[:, :1].repeat(5000, axis=1)])
    rules = Rules(groups=[(each, 1) for each in columns])
    assert rules.select(-np.arange(5004.0), 10).tolist() == [1, 2, 3]
