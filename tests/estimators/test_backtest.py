"""Rolling fits: where they cut, that they see nothing later, and what they refuse."""

import json
import shlex
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from coembed import InputError, LinkPredictor, Recommender, backtest, load, split_by_time
from coembed.cli.main import run
from coembed.data.shop import generate_export
from coembed.estimators.backtesting import rounds
from coembed.tasks.pairs.baselines import training_of

pytestmark = pytest.mark.filterwarnings("ignore::coembed.NotOptimalWarning")

RAW = {"basket": "InvoiceNo", "quantity": "Quantity", "max_rank": 4, "tol": 0.05}
WHEN = pl.col("InvoiceDate").cast(pl.String).str.to_datetime()


@pytest.fixture(scope="module")
def export():
    return generate_export(n_customers=60, n_days=120)


@pytest.mark.filterwarnings("ignore::coembed.DataWarning")
def test_each_period_is_a_fit_and_an_evaluation_by_hand(export):
    estimator = Recommender(lam=4, repeats=True, **RAW)
    table = backtest(estimator, export.to_pandas(), periods=2, length="2w", k=5, block=["0"])
    assert not hasattr(estimator, "_state") and table["period"].tolist() == [1] * 5 + [2] * 5
    first, last = table.iloc[0], table.iloc[-1]
    assert first["end"] == last["start"] and (last["end"] - first["start"]).days == 28
    assert 0 < (last["end"] - export.select(WHEN.max()).item()).total_seconds() <= 86_400
    train, test = split_by_time(export.filter(first["end"] > WHEN), at=first["start"])
    result = estimator.fit(train).evaluate(test, k=5, exclude_seen=False)
    expected = {name: each["ndcg"] for name, each in result["baselines"].items()}
    own = table[table["period"] == 1].set_index("method")["ndcg"]
    assert own.to_dict() == pytest.approx(expected | {"model": result["ndcg"]})
    assert own.is_monotonic_decreasing


def knowledge(each):
    """Return all that a period's model and its baselines would say."""
    training = training_of(each.model._fitted.data)
    baselines, users = training.baselines(10, False), np.arange(training.events.log.n_users)
    nothing = each.model._fitted.view.excluded(users, False)
    lists = {
        name: (setup, scorer.top_k(users, 10, nothing).scores.tolist())
        for name, (scorer, setup) in baselines.scorers(training.events, False).items()
    }
    return each.model.recommend(exclude_seen=False).rows(), each.model.path_.rows(), lists


@pytest.mark.parametrize("arguments", [{"repeats": True}, {"lam": 4, "time": False}], ids=str)
def test_no_fit_and_no_baseline_sees_the_future(export, arguments):
    def first_round(rows):
        estimator = Recommender(**RAW, **arguments)
        return next(rounds(estimator, rows, (1, "20d"), {"exclude_seen": False}, None))

    real = first_round(export)
    past, future = (
        export.filter((real.period.start > WHEN) == is_past) for is_past in (True, False)
    )
    last = {"InvoiceDate": pl.lit(future["InvoiceDate"].max())}
    # Another future: other items, a new best seller, and the return of half the past.
    other = [
        future.with_columns(pl.col("StockCode").reverse()),
        future.with_columns(StockCode=pl.lit("99999")),
        past[::2].with_columns(pl.col("InvoiceNo") + "R", -pl.col("Quantity").abs(), **last),
    ]
    changed = first_round(pl.concat([*other, past]))
    assert changed.result["n_pairs"] != real.result["n_pairs"]
    assert len(knowledge(real)[2]) == 3 and knowledge(changed) == knowledge(real)


def walks(n=240):
    """Return sessions that step through 30 items, one session after the other."""
    sessions, steps = np.divmod(np.arange(4 * n), 4)
    items = (np.random.default_rng(0).integers(30, size=n)[sessions] + steps) % 30
    return pl.DataFrame({"session": sessions, "item": items, "time": sessions})


@pytest.mark.parametrize("sequential", [True, False])
def test_a_session_is_asked_for_its_last_item_after_the_others(sequential):
    estimator = Recommender(lam=2, sequential=sequential, basket="session", max_rank=4)
    (own,) = rounds(estimator, walks(), (1, 40), {"k": 1}, None)
    assert (own.period.start, len(own.period.test), len(own.period.history)) == (200, 40, 120)
    assert own.period.test.column(1).to_list() == walks()["item"][803::4].to_list()
    assert own.result["n_unknown_user_pairs"] == 0
    assert own.result["baselines"]["co_occurrence"]["recall"] > (0.9 if sequential else 0.2)


def test_the_rest_of_the_last_order_is_no_history():
    rows = walks().with_columns(user=pl.col("session") % 20)
    estimator = Recommender(lam=2, sequential=True, basket="session", max_rank=4)
    (own,) = rounds(estimator, rows, (1, 40), {}, None)
    assert set(own.period.history.column(0)) == set(range(200, 220))
    assert own.period.test.column(0).to_list() == rows["session"][880:].to_list()


DATED = [(n % 3, n % 5, datetime(2024, 1, day)) for n, day in enumerate([1, 2, 3, 4, 5, 20, 21])]
DATED = pl.DataFrame(DATED, ["user", "item", "date"], orient="row")


@pytest.mark.parametrize(
    ("data", "how", "message"),
    [
        (DATED, {}, "3 periods of 30d leave nothing to fit on"),
        (DATED, {"length": "5d"}, "no user has a row from 2024-01-07"),
        (DATED, {"length": 5}, "needs a unit. Write '5d'"),
        (DATED, {"length": "soon"}, "length='soon' cannot"),
        (DATED, {"periods": 0}, "periods=0 cannot"),
        (DATED, {"k": 0}, "k=0 cannot"),
        (DATED.drop("date"), {}, "needs a column of times"),
        (walks().rename({"session": "user"}), {}, "counts of an unknown unit"),
        (sparse.eye_array(3), {}, "A matrix has no times"),
    ],
)
def test_bad_input_is_refused_before_any_fit(data, how, message):
    with pytest.raises(InputError, match=message):
        backtest(Recommender(), data, progress=pytest.fail, **how)


def test_other_estimators_and_a_validation_table_are_refused():
    with pytest.raises(InputError, match="Give a Recommender"):
        backtest(LinkPredictor(), DATED)
    with pytest.raises(InputError, match="could show a fit its future"):
        backtest(Recommender(validation=DATED), DATED)
    with pytest.raises(TypeError, match="'period'"):
        backtest(Recommender(), DATED, period=2)


def test_the_command_writes_the_table_json_or_nothing(export, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    export.write_csv("raw.csv")
    line = shlex.split("backtest raw.csv --basket InvoiceNo --lam 6 --periods 1 --max-rank 4")
    line += ["--quantity", "Quantity", "--tol", "0.7"]
    assert run(line) == 0
    out, err = capfd.readouterr()
    table = pl.read_csv(out.encode())
    assert set(table["method"]) == {"model", "popularity", "trending", "co_occurrence"}
    assert err.count("returns against purchases") == 1 and "Warning" not in err
    assert run([*line, "--json"]) == 0
    found = json.loads(capfd.readouterr().out)
    assert found["verdict"] in err
    assert found["periods"][0]["ndcg"] == table.filter(method="model")["ndcg"].item()
    for wrong in (["--report", "page.pdf"], ["-o", "raw.csv"], ["--length", "3"]):
        assert run(line + wrong) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["raw.csv"]


def test_names_come_from_the_export_itself(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    names = ["damaged", " Tea ", "Tea", None, "<b>Jam", ""]
    rows = {"user": [1, 2, 3, 1, 2, 3], "item": [7, 7, 7, 8, 8, 9], "label": names}
    pl.DataFrame(rows).write_csv("raw.csv")
    line = shlex.split("fit recommend raw.csv --lam 0.5 -o m --item-name label")
    assert run(line) == 0
    found = load("m").recommend(1, exclude_seen=False).select("item", "name").sort("item")
    assert found["name"].to_list() == ["Tea", "<b>Jam", None]
    assert run([*line, "--catalog", "raw.csv"]) == run([*line[:-1], "title"]) == 2
    assert "'title'" in capfd.readouterr().err
