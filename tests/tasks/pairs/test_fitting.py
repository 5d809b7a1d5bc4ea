"""The objective that `Recommender.fit` solves, its automatic choices, and what it warns of."""

import os
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from problems import cvxpy_loss, dense_loss, minimum
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from threadpoolctl import threadpool_info, threadpool_limits

from coembed import DataWarning, NotOptimalWarning, Recommender


def halves(table, share=0.2):
    held = np.random.default_rng(0).random(len(table)) < share
    return table.filter(~held), table.filter(held)


def planted(n_users, n_items):
    random = np.random.default_rng(0)
    taste = random.normal(size=(n_users, 4)) @ random.normal(size=(4, n_items))
    return sparse.csr_array((taste + 2 * random.normal(size=taste.shape) > 4).astype(float))


@pytest.mark.parametrize(("loss", "confidence"), [("squared", 3), ("softmax", 1)])
def test_the_documented_objective_is_what_is_certified(loss, confidence):
    random = np.random.default_rng(0)
    weights = (random.random((11, 8)) < 0.4) * random.uniform(0.5, 9, (11, 8))
    arguments = {"frequency_exponent": 0.5, "weight_exponent": 0.5, "ridge": 0.2, "tol": 1e-6}
    model = Recommender(loss=loss, lam=1.2, confidence=confidence, **arguments)
    model.fit(sparse.csr_array(weights))
    penalties = [np.sqrt((weights > 0).sum(axis) + 1) for axis in (1, 0)]
    scale = np.outer(*(np.sqrt(each.mean() / each) for each in penalties))
    listed, block = confidence * np.sqrt(weights), cp.Variable(weights.shape)
    penalty = 1.2 * cp.normNuc(block) + 0.1 * cp.sum_squares(block)
    optimum = minimum(cvxpy_loss(loss, listed - (listed == 0), cp.multiply(scale, block)) + penalty)
    assert model.certificate_.lower_bound <= optimum * (1 + 1e-8)
    assert model.certificate_.objective == pytest.approx(optimum, rel=1e-6)
    assert model.rank_ == np.linalg.matrix_rank(block.value, tol=1e-5)
    scores = model.user_embeddings_ @ model.item_embeddings_.T
    block.value = scores / scale
    by_hand = dense_loss(loss, listed, scores) + penalty.value
    assert model.certificate_.objective == pytest.approx(by_hand, rel=1e-10)


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_the_thread_count_changes_no_bit(loss):
    matrix = planted(2400, 600)
    one, three = (Recommender(loss=loss, lam=60, n_jobs=n).fit(matrix) for n in (1, 3))
    assert one.rank_ > 0
    assert one.certificate_ == three.certificate_
    assert np.array_equal(one.item_embeddings_, three.item_embeddings_)


def test_another_process_and_hash_seed_write_the_same_file(shop, tmp_path):
    shop.write_csv(tmp_path / "shop.csv")
    code = "import coembed, sys; coembed.Recommender().fit('shop.csv').save(sys.argv[1])"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    Recommender().fit(tmp_path / "shop.csv").save(tmp_path / "own")
    subprocess.run([sys.executable, "-c", code, "other"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "own").read_bytes() == (tmp_path / "other").read_bytes()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_limited_during_a_fit_and_restored_after_an_interrupt(shop):
    during = []

    def interrupt(_):
        during.append(blas_threads())
        raise KeyboardInterrupt

    model = Recommender(lam=8).fit(shop)
    certificate = model.certificate_
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(lam=4).fit(shop, progress=interrupt)
        assert (during, blas_threads()) == ([{1}], before)
    assert model.certificate_ == certificate


def test_it_works_in_a_parallel_grid_search_and_survives_pickling(shop):
    splits = ShuffleSplit(1, test_size=0.1, random_state=0)
    search = GridSearchCV(Recommender(n_jobs=1), {"lam": [0.5, 8]}, cv=splits, n_jobs=2)
    best = search.fit(shop.to_pandas()).best_estimator_
    assert best.lam_ == 8
    assert pickle.loads(pickle.dumps(best)).recommend().equals(best.recommend())
    with pytest.raises(NotFittedError):
        clone(best).recommend()


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_auto_beats_popularity_and_stops_once_validation_turns_down(shop, loss):
    train, test = halves(shop)
    model = Recommender(loss=loss).fit(train)
    result, path = model.evaluate(test), model.path_
    assert result["ndcg"] > 2 * result["baseline"]["ndcg"]
    assert model.certificate_.status == "optimal"
    assert model.verify(train)
    assert path["lam"].min() < model.lam_ < path["lam"].max()
    assert len(path) < 25
    assert path["frequency_exponent"].n_unique() > 1
    assert (path["confidence"].n_unique() > 1) == (loss == "squared")


def test_auto_keeps_what_is_given_and_its_choice_can_be_typed_back(shop):
    model = Recommender(confidence=2).fit(shop)
    assert set(model.path_["confidence"]) == {2}
    again = Recommender(lam=model.lam_, confidence=2, frequency_exponent=model.frequency_exponent_)
    assert again.fit(shop).path_.is_empty()
    low_rank = model.certificate_.parts["low_rank"]
    assert again.certificate_.objective == pytest.approx(low_rank.objective, rel=1e-3)


def test_auto_learns_to_ignore_meaningless_weights(shop):
    noise = np.random.default_rng(0).lognormal(0, 4, len(shop))
    assert Recommender().fit(shop.with_columns(weight=noise)).weight_exponent_ <= 0.25


def test_auto_judges_on_a_given_table_by_the_given_metric(shop):
    train, validation = halves(shop)
    model = Recommender(validation=validation, metric="recall@5").fit(train)
    chosen = model.path_.filter(pl.col("lam") == model.lam_)["score"]
    assert model.evaluate(validation, k=5)["recall"] == model.score(validation)
    assert model.score(validation) == pytest.approx(chosen.max(), abs=0.02)


def test_a_warm_start_follows_ids_and_saves_steps(shop):
    cold, warm = [], []
    fresh = Recommender(lam=6, tol=1e-4).fit(shop, progress=cold.append)
    model = Recommender(lam=6, tol=1e-4, warm_start=True)
    model.fit(shop.filter(pl.col("customer") != "u1")).fit(shop, progress=warm.append)
    assert model.certificate_.objective == pytest.approx(fresh.certificate_.objective, rel=1e-4)
    assert warm[0].objective < 1.01 * fresh.certificate_.objective < cold[0].objective


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        ({"max_rank": 2}, "rank_limit", "raise max_rank"),
        ({"max_time": 0}, "budget", "Raise max_time"),
        ({"tol": 1e-17}, "budget", "Rounding"),
    ],
)
def test_an_open_gap_is_reported_with_advice(shop, shop_model, arguments, status, advice):
    with pytest.warns(NotOptimalWarning, match=advice) as caught:
        model = Recommender(lam=8, frequency_exponent=0.25, **arguments).fit(shop)
    assert caught[0].filename == __file__
    assert model.certificate_.status == status
    assert model.certificate_.lower_bound <= shop_model.certificate_.objective
    assert model.verify(shop)


def test_rank_zero_is_explained_and_served_by_popularity(shop):
    with pytest.warns(DataWarning, match="rank 0.*lam below"):
        model = Recommender(lam=1e6).fit(shop)
    with pytest.warns(DataWarning, match="popularity"):
        top = model.recommend("u1", 1, exclude_seen=False)
    assert top["item"][0] in shop["product"].mode()


@pytest.mark.parametrize("pairs", [[("a", "x")], [("a", "x"), ("a", "y"), ("b", "x")]])
def test_tiny_data_fits_with_a_warning(pairs):
    with pytest.warns(DataWarning, match="too few pairs"):
        assert Recommender().fit(pairs).certificate_.status == "optimal"


@pytest.mark.filterwarnings("ignore::coembed.CoembedWarning")
@pytest.mark.parametrize("loss", ["squared", "softmax"])
@pytest.mark.parametrize(("weight", "lam"), [(1e12, 1e12), (1e12, 1), (1e-12, 1e-9), (1, 1e-9)])
def test_extreme_scales_give_finite_and_honest_results(loss, weight, lam):
    matrix = planted(20, 12) * weight
    model = Recommender(loss=loss, lam=lam, max_time=2).fit(matrix)
    assert np.isfinite(model.user_embeddings_).all()
    assert 0 <= model.certificate_.lower_bound <= model.certificate_.objective
    assert model.verify(matrix)


def test_verbose_logs_each_step(shop, caplog):
    Recommender(lam=8, verbose=True).fit(shop)
    assert "rank 0" in caplog.messages[0]
    assert "gap ?" not in caplog.messages[-1]
