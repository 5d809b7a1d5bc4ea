"""`evaluate` beside the baselines, and the few reasons that `explain` gives."""

import json

import numpy as np
import polars as pl
import pytest

from coembed import InputError, Recommender, load

pytestmark = pytest.mark.filterwarnings("ignore::coembed.DataWarning")


def sales(n, days, seed):
    """Return purchases of users who keep to four favourites, but for a fashion on the last days."""
    random = np.random.default_rng(seed)
    users, day = random.zipf(1.2, n) % 60, random.integers(*days, n)
    items = np.where(random.random(n) < 0.6, users % 10 * 4 + random.integers(4, size=n), -1)
    items = np.where(items < 0, np.where(day >= 90, 40, random.integers(40, size=n)), items)
    return pl.DataFrame({"user": users, "item": items, "day": day})


TRAIN, TEST = sales(1200, (0, 100), 0), sales(300, (100, 110), 1)
NAMES = pl.DataFrame({"item": range(40), "name": [f"Thing {n}" for n in range(40)]})


@pytest.fixture(scope="module")
def model():
    return Recommender(lam=2, time="day").fit(TRAIN, catalog=NAMES)


@pytest.fixture(scope="module")
def result(model):
    return model.evaluate(TEST, k=3, exclude_seen=False)


def ndcg_by_user(lists, test, k):
    found, gains = {}, 1 / np.log2(np.arange(k) + 2)
    for (user,), own in test.group_by("user"):
        taken = set(own["item"])
        found[user] = np.isin(lists(user), [*taken]) @ gains / gains[: len(taken)].sum()
    return found


def test_the_figures_are_those_of_the_lists(model, result):
    table = model.recommend(TEST["user"].unique(), k=3, exclude_seen=False)
    values = ndcg_by_user(lambda user: table.filter(user=user)["item"], TEST, 3)
    assert result["ndcg"] == pytest.approx(np.mean([*values.values()]))
    pairs = TRAIN.unique(["user", "item"])
    buyers, had = np.bincount(pairs["item"]), np.bincount(pairs["user"], minlength=60)
    bits = np.log2((TRAIN["user"].n_unique() + 1) / (buyers[table["item"]] + 1))
    assert result["novelty"] == pytest.approx(bits.mean())
    assert result["coverage"] == table["item"].n_unique() / 41
    for group in result["by_activity"].values():
        own = [
            v for user, v in values.items() if group["range"][0] <= had[user] <= group["range"][1]
        ]
        assert (len(own), np.mean(own)) == pytest.approx((group["n_users"], group["ndcg"]["model"]))
    wanted = TEST.unique(["user", "item"]).join(table, ["user", "item"], how="left")
    assert [*result["by_popularity"]] == ["head", "middle", "tail"]
    for group in result["by_popularity"].values():
        own = wanted.filter(pl.Series(buyers[wanted["item"]]).is_between(*group["range"]))
        expected = len(own), own["rank"].is_not_null().mean()
        assert (group["n_pairs"], group["recall"]["model"]) == pytest.approx(expected)
    best = np.argsort(-buyers, kind="stable")[:3]
    usual = np.mean([*ndcg_by_user(lambda _: best, TEST, 3).values()])
    assert result["baseline"]["ndcg"] == pytest.approx(usual)
    assert result["baselines"]["popularity"]["lift"] == pytest.approx(result["ndcg"] / usual - 1)


def test_the_result_is_plain_and_opens_with_the_verdict(result):
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert [*result["baseline"]] == ["precision", "recall", "ndcg", "map", "auc", "coverage"]
    scores = {name: each["ndcg"] for name, each in result["baselines"].items()}
    assert [*scores] == ["popularity", "trending", "buy_again", "co_occurrence"]
    assert scores["buy_again"] > result["ndcg"] and scores["trending"] > scores["popularity"]
    assert next(iter(result.values())).startswith("Worse than ")
    good, _, poor = result["examples"].values()
    assert len(good["hits"]) > len(poor["hits"]) and set(good["hits"]) <= set(good["offered"])


def test_the_test_data_has_no_say_in_a_set_up(model, result, tmp_path):
    model.save(tmp_path / "m")
    other = load(tmp_path / "m").evaluate(TEST.with_columns(item=7)[:5], k=3, exclude_seen=False)
    for name, baseline in result["baselines"].items():
        assert other["baselines"][name]["setup"] == baseline["setup"]


def test_a_baseline_that_cannot_run_is_named():
    result = Recommender(lam=2).fit(TRAIN.drop("day")).evaluate(TEST)
    assert [*result["baselines"]] == ["popularity", "co_occurrence"]
    assert "without times" in result["left_out"]["trending"]
    assert "excluded" in result["left_out"]["buy_again"]


def test_rules_bind_the_baselines(model):
    test, boost = TEST.with_columns(item=39), {39: 20.0}
    for rules, recall in (({"block": [39]}, 0), ({"allow": [39]}, 1), ({"boost": boost}, 1)):
        result = model.evaluate(test, k=1, exclude_seen=False, **rules)
        every = [result, result["baseline"], *result["baselines"].values()]
        assert [each["recall"] for each in every] == [recall] * 6, rules


@pytest.mark.parametrize("time", ["day", None])
def test_the_baselines_get_the_history(time):
    model = Recommender(lam=2, time=time).fit(TRAIN)
    history = pl.DataFrame({"user": 100, "item": [20, 21, 22], "day": 101})
    for item, name in ((23, "co_occurrence"), (21, "buy_again")):
        alone, helped = (
            model.evaluate([(100, item)], k=4, exclude_seen=False, history=each)
            for each in (None, history)
        )
        assert (alone["baselines"][name]["recall"], helped["baselines"][name]["recall"]) == (0, 1)


def test_explain_names_the_largest_parts_and_adds_up_the_rest(model):
    few, every = model.explain(1, 9, reasons=3), model.explain(1, 9, reasons=None)
    assert len(every) > 20 and len(model.explain(1, 9)) == 6
    assert few.row(-1)[:2] == ("other", "everything else") and few["item"][-1] is None
    assert few["contribution"].sum() == pytest.approx(model.score_pairs([(1, 9)])[0])
    largest = every.top_k(3, by=pl.col("contribution").abs())
    assert few[:3].equals(largest.sort("contribution", descending=True))
    names = dict(every.filter(kind="item").select("item", "name").rows())
    assert names[5] == "Thing 5" and names[40] == "40"
    assert model.explain(1, 9, reasons=len(every) - 1).equals(every)
    with pytest.raises(InputError, match="reasons=0 cannot"):
        model.explain(1, 9, reasons=0)
