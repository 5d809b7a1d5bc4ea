"""Fold-in, explanations, times, splits and the discount of popularity."""

from datetime import datetime, timedelta

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import cvxpy_loss, minimum
from scipy import optimize, sparse, special

from coembed import DataWarning, InputError, Recommender, load
from coembed.splitting.splits import split_by_item, split_by_pair, split_by_time, split_by_user

RANDOM = np.random.default_rng(0)
LIKES = RANDOM.random((24, 12)) < np.where(
    np.arange(24)[:, None] % 3 == np.arange(12) % 3, 0.7, 0.1
)
LIKES[np.arange(24), np.arange(24) % 12] = True
PAIRS = pl.DataFrame(np.argwhere(LIKES), ["user", "item"], orient="row")
TASTES = pl.DataFrame({"user": range(25), "taste": [f"t{k % 3}" for k in range(25)]})
GENRES = pl.DataFrame(
    {"item": range(13), "genre": [f"g{k % 3}" for k in range(13)], "price": RANDOM.random(13)}
)
FORMS = [
    {"frequency_exponent": 0.5, "ridge": 0.3},
    {"loss": "softmax"},
    {"loss": "logistic", "threshold": "free"},
    {"loss": "auc", "ridge": 0.1},
    {"loss": "hinge"},
    {"geometry": "distance"},
    {"geometry": "distance", "loss": "logistic"},
]


def scores_of(model, user, **how):
    return model.score_pairs([(user, item) for item in range(12)], **how)


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_fold_in_is_the_optimum_with_the_items_held(loss):
    model = Recommender(lam=1, loss=loss).fit(PAIRS)
    history = pl.DataFrame({"user": [99, 99, 99], "item": [0, 3, 4], "weight": [1.0, 2.0, 0.0]})
    labels, point = np.full((1, 12), -1.0), cp.Variable((1, model.rank_))
    labels[0, [0, 3]] = model.confidence_ * np.array([1, 2])
    scores = point @ model.item_embeddings_.T.astype(float)
    minimum(cvxpy_loss(loss, labels, scores) + cp.sum_squares(point) / 2)
    np.testing.assert_allclose(scores_of(model, 99, history=history), scores.value[0], atol=2e-3)
    assert set(model.recommend(history=history, k=12)["item"]) == set(range(12)) - {0, 3, 4}


def test_fold_in_by_distance_pays_the_ridge_of_one_more_row():
    model = Recommender(lam=0.5, geometry="distance", ridge=0.3).fit(PAIRS)
    users, items = (side.astype(float) for side in (model.user_embeddings_, model.item_embeddings_))

    def objective(point):
        scores, root = -np.sum((items - point) ** 2, axis=1), np.vstack([users, items, point])
        loss = -special.log_softmax(scores)[[0, 3]].sum()
        return loss + 0.5 * point @ point + 0.3 / 2 * np.sum((root.T @ root) ** 2)

    best = optimize.minimize(objective, np.zeros(model.rank_)).x
    folded = scores_of(model, "visitor", history=[0, 3])
    np.testing.assert_allclose(folded, -np.sum((items - best) ** 2, axis=1), atol=1e-3)


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_twin_scores_as_its_user_and_contributions_add_up(form, features):
    given = {"user_features": TASTES[:24], "item_features": GENRES} if features else {}
    rough = form.get("loss") == "hinge"
    model = Recommender(lam=0.5, tol=1e-3 if rough else 1e-6, **form).fit(PAIRS, **given)
    history, atol = PAIRS.filter(user=0).with_columns(user=24), 0.1 if rough else 0.02
    described = {"user_features": TASTES} if features else {}
    own, twin = scores_of(model, 0), scores_of(model, 24, history=history, **described)
    np.testing.assert_allclose(twin, own, atol=atol)
    for user, scores, how in ((0, own, {}), (24, twin, {"history": history, **described})):
        parts = model.explain(user, 5, reasons=None, **how)
        assert parts["contribution"].sum() == pytest.approx(scores[5], abs=1e-6)
        assert abs(parts.filter(name="remainder")["contribution"].item()) < atol
        assert set(parts.filter(kind="item")["name"]) == set(map(str, history["item"]))
        assert ({"taste=t0", "genre=g2", "price"} <= set(parts["name"])) == features
        assert "genre=g0" not in parts["name"]


def test_objects_known_by_features_alone_are_explained_by_them():
    model = Recommender(lam=1).fit(PAIRS, user_features=TASTES, item_features=GENRES)
    for user, item, kinds in ((0, 12, {"item_feature"}), (24, 0, {"item_feature", "user_feature"})):
        parts = model.explain(user, item, reasons=None)
        assert set(parts.filter(pl.col("contribution").abs() > 1e-5)["kind"]) - {"other"} == kinds
        assert abs(parts.filter(name="remainder")["contribution"].item()) < 1e-5
    assert model.recommend(history=[12], k=1)["item"].item() % 3 == 0


def test_histories_in_every_form(shop, shop_model):
    basket = ["coffee/beans", "coffee/cups"]
    table = shop_model.recommend(history=basket, k=3)
    assert set(table["user"]) == {"visitor"}
    assert table["item"].str.starts_with("coffee").all()
    assert shop_model.explain("me", table["item"][0], history=basket)["name"][0] in basket
    with pytest.warns(DataWarning, match="unknown items, which are left out: 'nothing'"):
        mixed = shop_model.recommend(
            ["u1", "me"], 3, history=[("me", i) for i in (*basket, "nothing")]
        )
    assert mixed[:3]["item"].equals(shop_model.recommend("u1", 3)["item"])
    assert mixed[3:]["score"].to_list() == pytest.approx(table["score"].to_list(), rel=1e-5)
    bought = {*shop.filter(customer="u1")["product"], *basket}
    left = shop_model.recommend("u1", 100, history=basket)["item"]
    assert set(left) == set(shop["product"]) - bought
    with pytest.warns(DataWarning, match="popularity"):
        assert len(shop_model.recommend(history=[], k=3)) == 3
    with pytest.raises(InputError, match="one user's history"):
        shop_model.recommend(["a", "b"], history=basket)


def test_new_users_are_evaluated_from_their_history(shop):
    train, new = split_by_user(shop)
    history, test = split_by_pair(new, 0.5)
    assert not set(train["customer"]) & set(new["customer"])
    assert set(history["customer"]) == set(new["customer"])
    result = Recommender(lam=8).fit(train).evaluate(test, history=history)
    assert result["ndcg"] > 2 * result["baseline"]["ndcg"]


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_a_discount_of_popularity_raises_coverage(loss):
    random = np.random.default_rng(0)
    tastes = np.where(np.arange(200)[:, None] % 6 == np.arange(90) % 6, 1, 0.2)
    likes = sparse.csr_array(random.random((200, 90)) < tastes * 3 / np.arange(3, 93) ** 0.7)
    train, test = split_by_pair(likes)
    model = Recommender(lam=16 if loss == "squared" else 5, loss=loss).fit(train)
    plain, fair = (model.evaluate(test, 5, popularity_discount=d) for d in (0, 0.5))
    assert fair["coverage"] > 1.1 * plain["coverage"]


def timed():
    days = np.random.default_rng(0).integers(100, size=len(PAIRS))
    return days, PAIRS.with_columns(
        date=pl.Series([datetime(2024, 1, 1) + timedelta(int(d)) for d in days])
    )


def test_half_life_is_a_weight_in_whatever_unit(tmp_path):
    days, rows = timed()
    weighted = PAIRS.with_columns(weight=0.5 ** ((days.max() - days) / 30))
    unix = PAIRS.with_columns(timestamp=rows["date"].dt.epoch("ms"))
    rows.write_csv(tmp_path / "rows.csv")
    forms = [(rows, 30), (tmp_path / "rows.csv", "30 days"), (unix, 30 * 86_400_000)]
    for data, half_life in (*forms, (PAIRS.with_columns(day=days), 30), (unix, timedelta(30))):
        model = Recommender(lam=1, half_life=half_life).fit(data)
        assert Recommender(lam=1).fit(weighted).certificate_.objective == pytest.approx(
            model.certificate_.objective
        )
    model.save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.verify(unix)
    twin = scores_of(model, 24, history=unix.filter(user=0).with_columns(user=24))
    np.testing.assert_allclose(twin, scores_of(model, 0), atol=0.03)
    with pytest.raises(InputError, match="column of times"):
        Recommender(half_life="30d").fit(PAIRS)
    with pytest.raises(InputError, match="unknown unit"):
        Recommender(half_life="30d").fit(PAIRS.with_columns(day=days))
    with pytest.raises(InputError, match="a duration such as"):
        Recommender(half_life="soon").fit(rows)


def test_validation_by_time_holds_out_the_latest_pairs(shop):
    days = np.random.default_rng(0).integers(100, size=len(shop))
    rows = shop.with_columns(day=days)
    model = Recommender(validation="time").fit(rows)
    cut = np.quantile(days, 0.85, method="higher")
    early, late = split_by_time(rows, at=cut)
    assert model.path_.equals(Recommender(validation=late).fit(early).path_)


def test_splits_keep_the_rows_and_their_kind():
    rows = pd.DataFrame(timed()[1].to_dict(as_series=False))
    train, test = split_by_time(rows, 0.25)
    assert train["date"].max() < test["date"].min()
    assert len(test) == pytest.approx(len(rows) / 4, abs=3)
    assert pd.concat([train, test]).sort_index().equals(rows)
    assert split_by_time(rows, at=test["date"].min())[1].equals(test)
    train, test = split_by_item(rows, 0.25)
    assert (train["item"].nunique(), test["item"].nunique()) == (9, 3)
    with pytest.raises(InputError, match="one part empty"):
        split_by_time(rows, at="2030-01-01")
