"""Every measure against a naive version. Small whole margins make ties common."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from coembed.evaluation import decisions
from coembed.evaluation.decisions import HeldOut
from coembed.evaluation.label_measures import LabelMeasures, inverse_propensities
from coembed.evaluation.labels import Calibration, Judged


def shares(pairs):
    hits, chosen, true = (
        sum(each) for each in zip(*((a and b, a, b) for a, b in pairs), strict=True)
    )
    return hits / max(chosen, 1), hits / max(true, 1), 2 * hits / max(chosen + true, 1)


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_measures_equal_their_definitions(random):
    margins = random.integers(-2, 3, (9, 6)).astype(float)
    signs = random.choice(np.array([-1, 0, 1], np.int8), (9, 6), p=[0.5, 0.15, 0.35])
    signs[0, :2] = 1, -1
    rows = {name: [] for name in ("exact_match", "log_loss", "auc", "precision@3", "owa_error")}
    rows["owa_prediction_error"], n_wrong = [], 0
    for scores, marks in zip(margins, signs, strict=True):
        yes, no = np.sort(scores[marks > 0]), -np.sort(-scores[marks < 0])
        wrong = [
            *(1 / k for k, s in enumerate(yes, 1) if s <= 0),
            *(1 / k for k, s in enumerate(no, 1) if s > 0),
        ]
        n_wrong += len(wrong)
        rows["exact_match"].append(not wrong)
        rows["owa_prediction_error"].append(sum(wrong))
        rows["log_loss"].append(-np.log(expit(np.append(yes, -no))).sum())
        ranked = sorted([(-s, 0) for s in no] + [(-s, 1) for s in yes])
        rows["precision@3"].append(sum(hit for _, hit in ranked[:3]) / 3)
        if yes.size and no.size:
            rows["auc"].append(np.mean([p > n for p in yes for n in no]))
            alpha = 1 / np.arange(1, no.size + 1)
            rows["owa_error"].append(alpha @ [np.sum(yes <= n) for n in no] / alpha.sum())
    expected = {name: np.mean(values) for name, values in rows.items()}
    expected["hamming"] = n_wrong / np.count_nonzero(signs)
    cells = np.stack([(margins > 0) & (signs != 0), signs > 0], axis=2).astype(int)
    groups = {"micro": [cells.reshape(-1, 2)], "macro": cells.swapaxes(0, 1), "row": cells}
    for average, parts in groups.items():
        means = np.mean([shares(part) for part in parts], axis=0)
        expected |= {
            f"{n}_{average}": m for n, m in zip(("precision", "recall", "f1"), means, strict=True)
        }
    worths, found, most = random.uniform(1, 5, 6), 0, 0
    for scores, marks in zip(margins, signs, strict=True):
        ranked = sorted((-scores[j], marks[j], j) for j in np.flatnonzero(marks))
        found += sum(worths[j] for _, mark, j in ranked[:3] if mark > 0)
        most += np.sort(worths[marks > 0])[-3:].sum()
    expected["psp@3"], measures = found / most, LabelMeasures(3, worths)
    for block in (slice(4), slice(4, 9)):
        measures.add(Judged(margins[block], signs[block], single=False))
    result = measures.results()
    assert {name: result[name] for name in expected} == pytest.approx(expected)


def test_calibration_recovers_a_planted_slope_and_offset():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 10))
    signs = np.where(random.random(scores.shape) < expit(3 * scores - 1), 1, -1).astype(np.int8)
    found = Calibration.of(scores, signs, single=False, keep_threshold=False)
    assert (found.slope, found.offset) == pytest.approx((3, -1), abs=0.1)
    assert Calibration.of(scores, signs, single=False, keep_threshold=True).offset == 0


def test_a_label_is_worth_one_over_its_propensity():
    chance = 1 / (1 + (np.log(1000) - 1) * 2.5**0.55 * np.exp(-0.55 * np.log(20 + 1.5)))
    assert inverse_propensities(np.array([20.0]), 1000) == pytest.approx([1 / chance])


@pytest.mark.parametrize("single", [False, True])
def test_thinned_scores_calibrate_as_all_do(single, monkeypatch):
    random = np.random.default_rng(0)
    scores, levels = random.normal(size=(400, 600)), random.uniform(-8, -4, 600)
    noisy = 2 * scores + 0.5 * levels + random.gumbel(size=scores.shape)
    signs = np.where(noisy >= (noisy.max(axis=1)[:, None] if single else 5), 1, -1).astype(np.int8)
    whole = HeldOut.of([(scores, signs, levels)], scores.shape, tilted=True)
    monkeypatch.setattr(decisions, "_MOST_CELLS", 0)
    thin = HeldOut.of([(scores, signs, levels)], scores.shape, tilted=True)
    assert all(len(set(row)) == 256 for row in thin.labels)
    own, other = (each.calibration(single, keep_threshold=False) for each in (whole, thin))
    assert (own.slope, own.tilt) == pytest.approx((2, 0.5), rel=0.2)
    assert (other.slope, other.tilt) == pytest.approx((own.slope, own.tilt), rel=0.03)
    for name in ("log_loss", "precision"):
        means = [each.values(own, name, 3).mean() for each in (whole, thin)]
        assert means[1] == pytest.approx(means[0], rel=0.01)


def test_unsmoothed_cut_offs_give_the_best_f1_of_any(monkeypatch):
    for name in ("_TRUST", "_BLUR", "_POOLED_BLUR", "_BORROWED_ROWS"):
        monkeypatch.setattr(decisions, name, 1e-6)
    random = np.random.default_rng(0)
    margins = random.integers(-6, 6, (200, 3)).astype(float)
    truth = margins + 2 * random.logistic(size=margins.shape) > [0, 3, 6]
    held = HeldOut.of([(margins, np.where(truth, 1, -1), np.zeros(3))], margins.shape, False)

    def f1(cuts, axis):
        chosen = margins > cuts
        return 2 * (chosen & truth).sum(axis) / (chosen.sum(axis) + truth.sum(axis))

    for decision, axis in (("micro_f1", None), ("macro_f1", 0)):
        cuts = held.cutoffs(Calibration(1.0, 0.0, False), decision, truth.mean(axis=0))
        assert f1(cuts, axis) == pytest.approx(np.max([f1(c, axis) for c in range(-7, 6)], axis=0))
