"""`/predict` and `/similar` for every kind of released model file, without a process for each."""

import json
from contextlib import suppress

import pandas as pd
import polars as pl
import pytest
from fitted_models import facts, rough
from released import MODELS
from starlette.exceptions import HTTPException

from coembed import InputError, LinkPredictor, Recommender, load
from coembed.server.model import Model
from coembed.server.questions import Basket, Explain, Predict, Recommend, Similar, parse
from coembed.server.supervisor import describe

pytestmark = pytest.mark.filterwarnings("ignore::coembed.DataWarning")
FILES = {path.stem.removesuffix("-format-1"): path for path in MODELS}


def opened(name):
    return Model(FILES[name], "", describe(FILES[name]))


def predict(model, **body):
    return model.predict(parse(Predict, json.dumps(body).encode()))["rows"]


def rows_for(name):
    return json.loads(pl.DataFrame(MODELS[FILES[name]])[:3].write_json())


def assert_same(rows, table):
    assert rows == [pytest.approx(row, abs=1e-6) for row in pl.DataFrame(table).to_dicts()]


@pytest.mark.parametrize("name", FILES)
def test_rows_get_the_estimators_answer(name):
    model, estimator, rows = opened(name), load(FILES[name]), rows_for(name)
    frame, answer = pl.DataFrame(rows), predict(model, rows=rows)
    if hasattr(estimator, "predict_labels"):
        assert_same(answer, estimator.predict_labels(frame))
        assert_same(predict(model, rows=rows, k=2), estimator.predict_labels(frame, 2))
    else:
        values = getattr(estimator, "score_pairs", None) or estimator.predict
        assert [list(row.values())[-1] for row in answer] == pytest.approx(values(frame), abs=1e-6)


def test_rows_without_their_target_are_ranked():
    links, events = (load(FILES[name]) for name in ("link", "events-pairwise"))
    model = opened("link")
    for rows in (["u1"], [["u1"]], [{"source": "u1"}], [{links.columns_["source"]: "u1"}]):
        assert_same(predict(model, rows=rows, k=2), links.rank("u1", 2))
    backwards = links.rank("coffee/grinder", side="source")
    assert_same(predict(model, rows=[{"target": "coffee/grinder"}]), backwards)
    assert_same(predict(model, rows=["coffee/grinder"], side="source"), backwards)
    for rows in ([["e0", "r0"]], [{"a": "e0", "b": "r0"}]):
        expected = events.recommend([("e0", "r0")], 3, block=["e2"])
        answer = predict(opened("events-pairwise"), rows=rows, k=3, block=["e2"])
        assert_same(answer, expected)


def test_a_graph_with_relations_ranks_either_end(tmp_path):
    (graph := rough(LinkPredictor(lam=1, max_time=0), facts())).save(path := tmp_path / "graph")
    model = Model(path, "", describe(path))
    assert_same(predict(model, rows=[["e0", "r0"]]), graph.rank([("e0", "r0")]))
    expected = graph.rank([("r0", "e0")], side="source")
    assert_same(predict(model, rows=[{"target": "e0", "relation": "r0"}]), expected)


def test_a_key_that_the_first_row_lacks_still_counts():
    model, (first, second, _) = opened("multilabel"), rows_for("multilabel")
    without = {key: value for key, value in first.items() if key != "width"}
    with_null = predict(model, rows=[without | {"width": None}, second], k=2)
    assert predict(model, rows=[without, second], k=2) == with_null


@pytest.mark.parametrize(
    ("name", "more", "words"),
    [
        ("regressor", {"k": 2}, "k does not apply to a tensor"),
        ("multilabel", {"block": ["long"]}, "block does not apply"),
        ("link", {"k": 2}, "which are scored"),
        ("recommender", {"rows": [{"item": "coffee/grinder"}]}, "and no 'user'"),
        ("events-pairwise", {"rows": [{"a": "e0", "c": "e1"}]}, "and no 'b'"),
        ("link", {"rows": [{"source": "u1"}], "side": "source"}, "and no 'target'"),
        ("link", {"rows": ["u1"] * 101, "k": 1000}, "the limit is 100,000"),
        ("link", {"rows": ["u1", {"source": "u1"}]}, "all in one form"),
    ],
)
def test_what_would_be_ignored_or_too_large_is_refused(name, more, words):
    with pytest.raises(InputError, match=words):
        predict(opened(name), **{"rows": rows_for(name)} | more)


@pytest.mark.parametrize(
    "name",
    [
        "link",
        "events-pairwise",
        "multilabel",
        "text-classifier",
        "completer-latent",
        "regressor",
    ],
)
def test_odd_rows_and_items_are_answered_or_refused(name):
    model, (row, other, _) = opened(name), rows_for(name)
    cells = [None, True, -1, 0.5, 1e30, 2**64 - 1, "", "\0", "nan", "inf", [], [None], [1, "a"]]
    first, second, *_ = row
    bodies = [[row | {first: cell}] for cell in cells]
    bodies += [[row | {second: cell}, other] for cell in cells]
    bodies += [[shape] for c in cells for shape in (c, [c] * len(row))] + [[{}], [{"": 1}]]
    n_refused = 0
    for rows in bodies:
        try:
            predict(model, rows=rows)
        except (InputError, HTTPException):
            n_refused += 1
    assert 0 < n_refused < len(bodies)
    for item in (0, -1, 2**64 - 1, "\0"):
        with suppress(InputError):
            model.similar(Similar(item=item))


def test_other_estimators_have_similar_items_and_no_users():
    for name, item, expected in (
        ("link", "coffee/grinder", lambda each: each.similar_targets("coffee/grinder", 2)),
        ("multilabel", "long", lambda each: each.similar_labels("long", 2)),
        ("completer-latent", "s0", lambda each: each.similar_levels("s0", 2)),
    ):
        reply = opened(name).similar(Similar(item=item, k=2))
        assert [each["item"] for each in reply["items"]] == list(expected(load(FILES[name]))[:, 1])
        with pytest.raises(InputError, match="Use /predict"):
            opened(name).recommend(Recommend(user="u1"))
        with pytest.raises(InputError, match="block does not apply"):
            opened(name).similar(Similar(item=item, block=[item]))


def test_a_model_of_a_pandas_frame_keeps_its_integer_ids_and_gives_names(tmp_path):
    likes = pd.DataFrame({"user": [1, 1, 2, 3], "item": [10, 20, 10, 30]})
    catalog = {"item": [10, 20], "name": ["Tea", "Jam"]}
    Recommender(lam=0.5).fit(likes, catalog=catalog).save(path := tmp_path / "model")
    model = Model(path, "", describe(path))
    for user in (2, "2"):
        items = model.recommend(Recommend(user=user))["items"]
        assert [(each["item"], each["name"]) for each in items] == [(20, "Jam"), (30, None)]
    reply = model.explain(Explain(history=[10, "30"], item=20))
    assert {p["item"]: p["name"] for p in reply["items"] if "name" in p} == {10: "Tea", 30: "30"}
    nulls = b'{"user": 2, "k": null, "exclude_seen": null, "popularity_discount": null}'
    assert model.recommend(parse(Recommend, nulls))["items"] == items
    assert model.basket(Basket(items=[]))["fallback"]
    assert predict(model, rows=[2], allow=[10, "30"])[0]["item"] == 30
    assert predict(model, rows=[2], k=1)[0]["item"] == 20


def test_a_link_is_explained_with_instances(tmp_path):
    facts = [(f"a{k}", "parent of", f"b{k}") for k in range(9)]
    facts += [(f"b{k}", "child of", f"a{k}") for k in range(8)]
    fitted = LinkPredictor(penalty="unfolding", lam=1, paths=1).fit(facts)
    fitted.save(tmp_path / "m")
    model = Model(tmp_path / "m", "1", {"estimator": "LinkPredictor"})
    reply = model.explain(Explain(user="b8", relation="child of", item="a8"))
    assert reply["items"][0]["instance"] == "b8 <-parent of- a8"
    assert reply["score"] == pytest.approx(fitted.score_pairs([("b8", "child of", "a8")])[0])
    with pytest.raises(InputError, match="relation"):
        model.explain(Explain(user="b8", item="a8"))
