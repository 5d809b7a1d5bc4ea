"""Files of format 2 open, answer as they did when they were saved, and verify.

Running this file writes those that are missing. They are promises, so none is written again.
"""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from coembed import (
    LinkPredictor,
    MultiLabelClassifier,
    Recommender,
    TensorCompleter,
    load,
    load_predictor,
)
from coembed.data.shop import generate_export

FOLDER = Path(__file__).parent / "fixtures" / "format-2"
DATA = {"shop": "orders", "sequence": "orders", "sensors": "readings", "imputer": "table"}
DATA |= {"text": "tickets", "graph": "facts", "links": "edges", "shards": "edges"}
GAPS = np.array([[np.nan, 1.0, 0.5], [4.0, np.nan, np.nan]])


def data_of(name):
    table = pl.read_parquet(FOLDER / f"generated-{DATA[name]}.parquet")
    return table.to_numpy() if name == "imputer" else table


def answers(name, model):
    if name == "imputer":
        return model.transform(GAPS).ravel().tolist()
    if name == "sensors":
        return model.forecast(1, level=0.9)[::12, -3:].to_numpy().ravel().tolist()
    if name == "text":
        return model.predict_labels(["my parcels are late"], k=2)["score"].to_list()
    if name == "graph":
        return model.rank([("a0", "above")], k=3)["score"].to_list()
    if name == "links":
        return model.rank(["a0"], k=3)["score"].to_list()
    if name == "shards":
        return model.recommend(["a0", "b7"], k=3)["score"].to_list()
    user, item = data_of(name).drop_nulls().select("CustomerID", "StockCode").row(0)
    asked = (
        model.recommend(user, k=3),
        model.recommend(history=[item], k=3),
        model.bought_together(item, k=3),
    )
    return [score for table in asked for score in table["score"]]


@pytest.mark.parametrize("name", DATA)
def test_it_answers_as_it_did_and_verifies(name):
    path, saved = (
        FOLDER / f"{name}.coembed",
        json.loads((FOLDER / "answers.json").read_text())[name],
    )
    model = load(path)
    assert list(model.certificate_.parts) == saved["parts"]
    for each in (model, load_predictor(path)):
        assert answers(name, each) == pytest.approx(saved["answers"], rel=1e-4, abs=1e-5)
    assert model.verify(data_of(name))


def _write_data():
    random = np.random.default_rng(0)
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 10, 23), "1h", eager=True)
    cells = pl.DataFrame({"timestamp": times}).join(
        pl.DataFrame({"sensor": ["a", "b"]}), how="cross"
    )
    wave = np.sin(cells["timestamp"].dt.hour().to_numpy() / 4) + random.normal(0, 0.2, len(cells))
    first = random.normal(size=80) + 5 * (random.random(80) < 0.5)
    table = np.column_stack([first, np.abs(first - 2), -first]) + random.normal(0, 0.1, (80, 3))
    said = {"delivery": "the parcel is late", "billing": "a wrong invoice", "login": "no password"}
    labels = [sorted(set(random.choice(list(said), 2).tolist())) for _ in range(60)]
    texts = [f"{k}: " + " and ".join(map(said.get, own)) for k, own in enumerate(labels)]
    steps = ("a", "over", "b"), ("b", "over", "c"), ("a", "above", "c")
    facts = [(f"{a}{k}", relation, f"{b}{k}") for k in range(25) for a, relation, b in steps]
    facts = pl.DataFrame(facts[3:] + facts[:2], ["source", "relation", "target"], orient="row")
    tables = {
        "tickets": pl.DataFrame({"text": texts, "labels": map(",".join, labels)}),
        "facts": facts,
        "edges": facts.drop("relation"),
        "orders": generate_export(n_customers=25, n_days=150),
        "readings": cells.with_columns(value=wave).filter(random.random(len(cells)) > 0.2),
        "table": pl.DataFrame(np.where(random.random(table.shape) < 0.1, np.nan, table)),
    }
    for name, each in tables.items():
        if not (path := FOLDER / f"generated-{name}.parquet").exists():
            each.write_parquet(path)


if __name__ == "__main__":
    _write_data()
    log = {"basket": "InvoiceNo", "quantity": "Quantity"}
    models = {
        "shop": Recommender(**log, repeats=True),
        "sequence": Recommender(**log, sequential=True),
        "sensors": TensorCompleter(),
        "imputer": TensorCompleter(),
        "text": MultiLabelClassifier(),
        "graph": LinkPredictor(penalty="unfolding", paths=2),
        "links": LinkPredictor(same_entities=True, paths=2),
        "shards": Recommender(lam=0.5, user="source", item="target", max_rank=4),
    }
    found = json.loads((FOLDER / "answers.json").read_text())
    for name, model in models.items():
        if name in found:
            continue
        names = (
            data_of("shop").select(item="StockCode", name="Description").unique("item").sort("item")
        )
        model.fit(data_of(name), **{"catalog": names} if name == "shop" else {}).save(
            FOLDER / f"{name}.coembed", **{"shards": 2} if name == "shards" else {}
        )
        found[name] = {"parts": list(model.certificate_.parts), "answers": answers(name, model)}
    (FOLDER / "answers.json").write_text(json.dumps(found, indent=1) + "\n")
