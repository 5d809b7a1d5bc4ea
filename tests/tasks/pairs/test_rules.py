"""A catalog and its rules, as their user sees them."""

import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from coembed import DataWarning, InputError, Recommender, load, load_predictor
from coembed.estimators.loading import single_answers_of
from tests.ranking.test_selection import slow_list

LIKES = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale"), ("cy", "007"), ("di", "7")]
CELLS = """name,item,stock,price,zip,added,note
Tea,tea,yes,"1,50",007,2024-01-05,a
Jam,jam,no,"20,00",7,2024-02-01,
,ale,Yes,,8,2023-12-31,3
Pie,pie,yes,"3,00",9,2025-01-01,a
"""


@pytest.fixture(scope="module")
def catalog(shop):
    items = shop["product"].unique().sort()
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "product": items,
            "name": items.str.to_uppercase(),
            "aisle": items.str.replace("/.*", ""),
            "in_stock": random.random(len(items)) < 0.7,
            "new": random.random(len(items)) < 0.15,
            "price": random.integers(1, 40, len(items)) / 2,
            "margin": random.random(len(items)) / 5,
        }
    )


@pytest.fixture(scope="module")
def model(shop, catalog):
    return Recommender(lam=8, item_to_item=1).fit(shop, catalog=catalog)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    (path := tmp_path_factory.mktemp("rules") / "catalog.csv").write_text(CELLS)
    return Recommender(lam=0.5).fit(LIKES, catalog=path)


RULES = {
    "where": {"in_stock": True, "price": {"max": 17}},
    "per_group": {"aisle": 2},
    "boost": "margin",
    "reserve": {"slots": 2, "where": {"new": True}},
}


def expected(table, catalog, column, k, **more):
    """Apply `RULES` slowly to a table that ranks everything."""
    rows = catalog.join(
        table, left_on="product", right_on=column, how="left", maintain_order="left"
    )
    offered = rows["in_stock"] & (rows["price"] <= 17)
    scores = np.where(offered, (rows["score"] + rows["margin"]).fill_null(-np.inf), -np.inf)
    groups, new = rows["aisle"].rank("dense").to_numpy(), rows["new"].to_numpy()
    places = slow_list(scores, k, [(groups, 2)], [(new, 2)], **more)
    return rows["product"].gather(places).to_list(), scores[places]


@pytest.mark.parametrize(
    ("method", "column", "asked"),
    [
        ("recommend", "item", "user_ids_"),
        ("similar_items", "similar_item", "item_ids_"),
        ("bought_together", "other", "item_ids_"),
    ],
)
def test_rules_act_before_the_list_is_cut(model, catalog, method, column, asked):
    ask, ids = getattr(model, method), getattr(model, asked)[:6].tolist()
    batch = ask(ids, 7, **RULES)
    for id, table in zip(ids, batch.partition_by(batch.columns[0]), strict=True):
        items, scores = expected(ask(id, 10**6), catalog, column, 7)
        assert (table[column].to_list(), len(items)) == (items, 7)
        np.testing.assert_allclose(table["score"], scores, atol=1e-5)
        assert table["name"].to_list() == [item.upper() for item in items]
        assert_frame_equal(ask(id, 7, **RULES), table, abs_tol=1e-5)


def test_diversity_goes_by_the_similarity_of_items(model, catalog):
    alike = model.similar_items(k=10**6)
    between = {(one, other): score for one, other, _, score, _ in alike.rows()}
    items, users = catalog["product"].to_list(), model.user_ids_[:4].tolist()

    def closeness(one, others):
        return [between[items[one], items[other]] for other in others]

    batch = model.recommend(users, 7, diversity=0.6, **RULES).partition_by("user")
    for user, table in zip(users, batch, strict=True):
        everything = model.recommend(user, 10**6)
        found, _ = expected(everything, catalog, "item", 7, diversity=0.6, closeness=closeness)
        assert table["item"].to_list() == found != expected(everything, catalog, "item", 7)[0]
        assert model.recommend(user, 7, diversity=0.6, **RULES)["item"].to_list() == found


def test_a_cart_keeps_to_the_rules_however_it_is_given(model, catalog):
    cart, user = model.item_ids_[:3].tolist(), model.user_ids_[0]
    table = model.complete_basket(cart, 7, user=user, **RULES)
    everything = model.complete_basket(cart, 10**6, user=user)
    assert table["item"].to_list() == expected(everything, catalog, "item", 7)[0]
    assert set(everything["item"]) == set(model.item_ids_) - set(cart)
    assert_frame_equal(model.complete_basket(pl.Series(cart), 7, user=user, **RULES), table)


def test_pairs_to_allow_and_block_and_the_fallback_go_with_rules(model, catalog):
    users, items = [model.user_ids_[0], "nobody"], model.item_ids_.tolist()
    allow, block = dict.fromkeys(users, items[::2]), {"nobody": items[:30]}
    with pytest.warns(DataWarning, match="nobody"):
        table = model.recommend(users, 5, allow=allow, block=block, **RULES)
        rest = model.recommend(users, 10**6, allow=allow, block=block).partition_by("user")
    for own, everything in zip(table.partition_by("user"), rest, strict=True):
        assert own["item"].to_list() == expected(everything, catalog, "item", 5)[0]
    with pytest.raises(InputError, match="about no user"):
        model.similar_items(items[0], allow=allow)


def test_evaluate_measures_the_lists_that_recommend_gives(shop, catalog):
    train, test = shop.gather_every(2), shop.gather_every(2, offset=1)
    model = Recommender(lam=5, item_to_item=1).fit(train, catalog=catalog)
    test = test.join(train, on=shop.columns, how="anti").join(train, on="customer", how="semi")
    rules = RULES | {"diversity": 0.3, "block": model.item_ids_[:9].tolist()}
    lists = model.recommend(test["customer"].unique(), 5, **rules)
    hits = lists.join(test.unique(), left_on=["user", "item"], right_on=["customer", "product"])
    measured = model.evaluate(test, 5, **rules)
    assert measured["precision"] == pytest.approx(len(hits) / len(lists))
    assert measured["precision"] < model.evaluate(test, 5)["precision"]


def offered(model, **rules):
    return sorted(model.recommend("bob", exclude_seen=False, **rules)["item"])


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ({"stock": True}, ["ale", "tea"]),
        ({"stock": "false"}, ["jam"]),
        ({"price": 20}, ["jam"]),
        ({"price": {"min": 1, "max": "1.5"}}, ["tea"]),
        ({"zip": "007"}, ["tea"]),
        ({"zip": 7}, ["jam", "tea"]),
        ({"added": {"min": date(2024, 1, 5)}}, ["jam", "tea"]),
        ({"added": {"max": "2024-01-01"}}, ["ale"]),
        ({"note": ["a", 3], "stock": True}, ["ale", "tea"]),
        ({"note": None}, ["007", "7", "jam"]),
        ({"note": {"not": ["a", None]}}, ["ale"]),
        ({"note": []}, []),
    ],
)
def test_where_reads_the_text_of_a_file_as_its_column_means_it(small, where, items):
    assert offered(small, where=where) == items


def test_a_limit_includes_a_float32_cell_that_is_written_as_it_is(small):
    prices = pl.DataFrame(
        {"item": ["tea", "jam"], "price": pl.Series([0.1, 0.2], dtype=pl.Float32)}
    )
    assert offered(small, where={"price": {"max": 0.1}}, catalog=prices) == ["tea"]


def test_spellings_of_one_value_are_one_value_but_codes_stay_apart():
    cells = {"shelf": ["7", "7.0", "007"], "sold": ["true", "Yes", "no"]}
    cells["day"] = ["2026-01-02", "2026-01-02 00:00:00", "2026-01-03"]
    likes = [("u", "a"), ("u", "b"), ("v", "c")]
    model = Recommender(lam=0.5).fit(likes, catalog={"item": ["a", "b", "c"], **cells})
    for name, (value, *_) in cells.items():
        listed = model.recommend("u", exclude_seen=False, where={name: {"not": value}})
        assert listed["item"].to_list() == ["c"]
        assert len(model.recommend("u", exclude_seen=False, per_group={name: 1})) == 2


def test_long_codes_that_are_one_float_stay_apart():
    catalog = {"item": ["a", "b"], "seller": [2**60, 2**60 + 1]}
    model = Recommender(lam=0.5).fit([("u", "a"), ("v", "b")], catalog=catalog)
    listed = model.recommend("u", exclude_seen=False, where={"seller": 2**60 + 1})
    assert listed["item"].to_list() == ["b"]


def test_a_cell_may_be_a_list(small):
    tags = pl.DataFrame({"item": ["tea", "jam", "ale"], "tags": [["hot", "dry"], [], ["dry"]]})
    assert offered(small, where={"tags": "dry"}, catalog=tags) == ["ale", "tea"]
    with pytest.raises(InputError, match="holds lists"):
        offered(small, per_group={"tags": 1}, catalog=tags)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"colour": "red"}}, "no column 'colour'. Use one of 'name', 'stock'"),
        ({"where": {"price": True}}, "needs a column of yes and no"),
        ({"where": {"note": {"min": 1}}}, "this one has 'a'"),
        ({"where": {"added": {"min": 2024}}}, "2024 is no date"),
        ({"where": {"price": {"below": 1}}}, "min, max and not"),
        ({"where": {"price": [[1]]}}, "cannot be used"),
        ({"where": "stock"}, "a dict of columns"),
        ({"per_group": {"zip": 0}}, "counts from 1"),
        ({"boost": {"tea": float("nan")}}, "from items to numbers"),
        ({"boost": {"tea": 1e35}}, "smaller"),
        ({"boost": "added"}, "holds dates"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"reserve": {"slots": 1}}, "like {'slots'"),
        ({"catalog": {"item": ["tea", "tea"], "a": [1, 2]}}, "described twice"),
        ({"catalog": {"a": ["x", "y"], "b": [1, 2]}}, "Name the column of ids"),
    ],
)
@pytest.mark.parametrize("users", ["bob", ["ann", "bob"]], ids=["single", "batch"])
def test_a_bad_rule_is_refused_with_a_remedy(small, rules, message, users):
    with pytest.raises(InputError, match=message):
        small.recommend(users, **rules)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"name": "Tee"}}, "no item has 'Tee'"),
        ({"reserve": {"slots": 1, "where": {"name": "Pie"}}}, "the model does not have"),
        ({"boost": {"tee": 1}}, "unknown items: 'tee'"),
    ],
)
def test_a_rule_that_can_do_nothing_is_flagged(small, rules, message):
    with pytest.warns(DataWarning, match=message):
        small.recommend("bob", **rules)


def test_a_catalog_changes_no_score_and_rules_need_one(small):
    plain = Recommender(lam=0.5).fit(LIKES)
    assert small.recommend().drop("name").equals(plain.recommend())
    assert plain.recommend("bob", 1, boost={"7": 9})["item"].to_list() == ["7"]
    with pytest.raises(InputError, match="Give catalog="):
        plain.recommend("bob", where={"stock": True})


def test_a_catalog_is_saved_and_updated_cell_by_cell(small, tmp_path):
    model, in_stock = pickle.loads(pickle.dumps(small)), {"where": {"stock": True}}
    news = {"item": ["tea", "jam", "7"], "stock": [False, True, True]}
    assert offered(model, catalog=news, **in_stock) == ["7", "jam"]
    before = model.certificate_
    assert offered(model.update(catalog=news), **in_stock) == ["7", "ale", "jam"]
    assert model.certificate_ == before
    model.update([("ann", "pie")]).save(tmp_path / "model")
    for each in (load(tmp_path / "model"), load_predictor(tmp_path / "model")):
        assert offered(each, **in_stock) == ["7", "ale", "jam", "pie"]
        answer = single_answers_of(each).recommend("bob", allow=["pie", "ale"])
        assert dict(zip(answer.items, answer.names, strict=True)) == {"pie": "Pie", "ale": None}
    assert offered(model.update(catalog=news, replace=True), **in_stock) == ["7", "jam"]
    assert "name" not in model.fit(LIKES).recommend().columns


def test_a_new_item_that_only_the_call_describes_can_have_a_reserved_slot(small):
    features = {"item": ["tea", "jam", "ale", "007", "7"], "kind": list("aabbc")}
    catalog = {"item": ["pie"], "new": [True]}
    model = Recommender(lam=0.5).fit(LIKES, item_features=features, catalog=catalog)
    how = {"item_features": {"item": ["pie"], "kind": ["c"]}, "k": 1}
    reserve = {"slots": 1, "where": {"new": True}}
    assert model.recommend("bob", **how)["item"].to_list() == ["jam"]
    assert model.recommend("bob", reserve=reserve, **how)["item"].to_list() == ["pie"]
