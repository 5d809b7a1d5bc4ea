"""The default fit ends optimal although the most accurate settings need too high a rank."""

import logging
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from coembed import DataWarning, NotOptimalWarning, Recommender, load, load_predictor
from coembed.solvers.grow import rank_needed
from coembed.solvers.options import Options
from coembed.tasks.pairs import task, whitening
from coembed.tasks.pairs.objective import PairObjective
from coembed.training import factored
from coembed.training.search import Candidate


@pytest.fixture(scope="module")
def likes():
    """Forty groups of items, some far more popular than others."""
    random = np.random.default_rng(0)
    taken = random.random((500, 40)) < 0.3 / np.sqrt(np.arange(1, 41))
    return sparse.csr_array(1.0 * (taken.repeat(5, axis=1) & (random.random((500, 200)) < 0.7)))


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(task, "certified_ranks", lambda *_: (12, 24))
    monkeypatch.setattr(factored, "affordable_rank", lambda *_: 12)


def test_the_default_gives_up_accuracy_for_a_certificate_and_says_so(
    likes, small_budget, caplog, tmp_path
):
    with pytest.warns(NotOptimalWarning, match="max_rank=12"):
        free = Recommender(item_to_item=0, certified=False).fit(likes)
    with caplog.at_level(logging.INFO, "coembed"):
        model = Recommender(item_to_item=0).fit(likes)
    assert (free.certificate_.status, model.certificate_.status) == ("rank_limit", "optimal")
    assert 8 <= model.rank_ <= 24
    model.save(tmp_path / "m")
    given_up = load(tmp_path / "m")._fitted.record.given_up
    assert free._fitted.record.given_up == 0 < given_up
    assert f"{given_up:.1%} less in validation" in caplog.text
    assert load(tmp_path / "m").verify(likes)


def test_the_last_fit_raises_lam_if_the_trials_misjudged_the_rank(likes, monkeypatch):
    monkeypatch.setattr(task, "certified_ranks", lambda *_: (64, 10))
    model = Recommender(item_to_item=0, confidence=4, frequency_exponent=0).fit(likes)
    assert model.certificate_.status == "optimal"
    assert model._fitted.record.trace[-1].objective == pytest.approx(model.certificate_.objective)
    assert model.lam_ > 1.2 * model.path_.sort("score")["lam"][-1]
    assert model.verify(likes)
    monkeypatch.setattr(task, "certified_ranks", lambda *_: (64, 4))
    with pytest.warns(DataWarning, match="so it was raised"):
        assert model.update([(500, 0)]).certificate_.status == "optimal"


def test_an_update_keeps_the_lam_of_a_model_that_was_not_optimal(likes, small_budget):
    fixed = {"item_to_item": 0, "confidence": 4, "frequency_exponent": 0}
    with pytest.warns(NotOptimalWarning):
        model = Recommender(**fixed, max_rank=6).fit(likes).set_params(max_rank="auto")
        lam = model.lam_
        model.update([(500, 0)])
    assert model.lam_ == lam


def test_a_users_own_cap_is_not_bought_with_accuracy(likes):
    with pytest.warns(NotOptimalWarning, match="max_rank=6"):
        model = Recommender(item_to_item=0, max_rank=6).fit(likes)
    assert model._fitted.record.given_up == 0


@pytest.mark.parametrize("extra", ["weights", "half_life", "features"])
def test_the_term_is_searched_and_certified_with(extra, likes, small_budget):
    random, (users, items) = np.random.default_rng(1), likes.nonzero()
    table, arguments, given = {"user": users, "item": items}, {}, {}
    if extra == "weights":
        table["weight"] = random.integers(1, 5, users.size)
    elif extra == "half_life":
        table["time"], arguments = random.integers(100, size=users.size), {"half_life": 200}
    else:
        given = {"item_features": np.eye(40)[np.arange(210) // 5 % 40]}
    table = pl.DataFrame(table)
    model = Recommender(confidence=4, frequency_exponent=0, **arguments).fit(table, **given)
    assert model.item_to_item_ > 0
    assert model.certificate_.parts["item_to_item"].status == model.certificate_.status == "optimal"
    assert model.verify(table)
    assert (model._fitted.record.settings.new_target_gain > 1) == (extra == "features")


def test_items_held_out_whole_measure_no_gain_from_the_term(likes):
    model = Recommender(confidence=4, frequency_exponent=0, item_to_item=5, validation="items")
    model.fit(likes, item_features=np.eye(40)[np.arange(210) // 5 % 40])
    assert model._fitted.record.trials
    assert model._fitted.record.settings.new_target_gain == 1


def test_one_parts_gap_cannot_hide_behind_the_others(likes):
    model = Recommender(lam=8, item_to_item=1).fit(likes)
    record, claimed = model._fitted.record, model.certificate_
    part = claimed.parts["item_to_item"]
    boast = replace(part, lower_bound=part.objective, gap=0.0)
    forged = replace(claimed, parts=claimed.parts | {"item_to_item": boast})
    assert "item_to_item" in replace(record, certificate=forged).judge(claimed).reason


def test_the_rank_is_guessed_from_where_the_singular_values_would_end():
    values = np.log(300 / np.arange(1, 101))
    assert rank_needed(values) == pytest.approx(300)
    assert rank_needed(np.ones(100)) > 1000


@pytest.fixture(scope="module")
def whitened(likes):
    """A model whose last ten items are new, as it is with and without whitening."""
    features = np.eye(40)[np.arange(210) // 5 % 40]
    plain = Recommender(lam=8, confidence=4, feature_weight=0).fit(likes, item_features=features)
    fitted, model = plain._fitted, copy(plain)
    settings = replace(fitted.record.settings, whitening=1.5, whitened_gain=0.5)
    model._state = replace(fitted, record=replace(fitted.record, settings=settings))
    return plain, model


def test_whitening_divides_each_direction_of_new_items_alone(whitened):
    before, after = (model.item_embeddings_ for model in whitened)
    lengths = np.linalg.norm(whitened[0]._fitted.parameters.blocks[0].right, axis=0)
    expected = 0.5 * before[200:] * (lengths / lengths.max()) ** -1.5
    np.testing.assert_allclose(after[200:], expected, atol=1e-3 * np.abs(expected).max())
    np.testing.assert_array_equal(after[:200], before[:200])


def test_whitening_leaves_similarity_and_histories_as_they_were(whitened):
    before, after = (model._fitted.view for model in whitened)
    np.testing.assert_allclose(after.target_points, before.target_points, atol=1e-5)
    np.testing.assert_allclose(after.plain_targets, before.plain_targets, atol=1e-5)


def test_a_whitened_model_is_saved_verified_and_explained(whitened, likes, tmp_path):
    (model := whitened[1]).save(path := tmp_path / "model")
    np.testing.assert_array_equal(load(path).item_embeddings_, model.item_embeddings_)
    assert load(path).verify(likes)
    score = model.user_embeddings_[3] @ model.item_embeddings_[205]
    assert model.explain(3, 205)["contribution"].sum() == pytest.approx(score, abs=1e-5)
    top = load_predictor(path).recommend(3, k=1, allow=[205])
    assert top["score"][0] == pytest.approx(score, abs=1e-5)


@pytest.fixture(scope="module")
def described():
    """Pairs in groups of unequal popularity, which items are new, and features of the groups."""
    random = np.random.default_rng(0)
    groups, popular = np.arange(600) // 20, 1 / np.arange(1, 31)
    taken = random.random((900, 30)) < 0.5 * popular + 0.03
    saved = 1.0 * (taken[:, groups] & (random.random((900, 600)) < 0.3))
    new = np.arange(600) % 10 == 0
    return saved, new, np.eye(30)[groups] + 0.2 * random.standard_normal((600, 30))


def test_validation_whitens_where_weak_directions_tell_new_items_apart(described):
    saved, new, features = described
    model = Recommender(lam=60, confidence=10, feature_weight=0)
    fitted = model.fit(sparse.csr_array(saved * ~new), item_features=features)._fitted
    settings, pairs = fitted.record.settings, fitted.data.pairs

    def hits(own):
        points = PairObjective(pairs, own).embedding(fitted.parameters)
        best = (points.queries @ points.targets[new].T).argsort(axis=1)[:, -5:]
        return np.take_along_axis(saved[:, new], best, axis=1).sum()

    chosen = whitening.whitened(
        pairs, Candidate(settings, 55.0), ("ndcg", 10), Options(max_rank=64)
    )
    assert chosen.whitening > 0
    assert hits(chosen) > hits(settings)


def test_a_search_on_new_items_judges_its_trials_with_whitening(described):
    saved, new, features = described

    def first_trials(certified):
        own = {"confidence": 10, "frequency_exponent": 0, "feature_weight": 0}
        model = Recommender(validation="items", certified=certified, **own)
        return model.fit(sparse.csr_array(saved * ~new), item_features=features).path_[:3]

    judged, plain = first_trials(True), first_trials(False)
    assert judged["lam"].equals(plain["lam"])
    assert (judged["score"] >= plain["score"] - 1e-6).all()
    assert (judged["score"] > 1.02 * plain["score"]).any()


def test_a_search_on_new_items_keeps_its_whitening_without_a_further_fit(described, monkeypatch):
    saved, new, features = described
    monkeypatch.setattr(task, "whitened", None)
    monkeypatch.setattr(task, "certified_ranks", lambda *_: (8, 16))
    model = Recommender(validation="items", confidence=10, frequency_exponent=0, feature_weight=0)
    model.fit(sparse.csr_array(saved * ~new), item_features=features)
    assert model._fitted.record.settings.whitening > 0
