"""Time, order, repeats and baskets, as a user meets them."""

import logging

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from problems import minimum

from coembed import DataWarning, InputError, Recommender, load
from coembed.data.shop import generate_export
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.pairs import mixing
from coembed.tasks.pairs.basket_search import held_out_baskets
from coembed.tasks.pairs.hold_out import hold_out
from coembed.tasks.pairs.later_events import latest_events, window_start
from coembed.tasks.pairs.settings import past_of
from coembed.tasks.pairs.task import PairTask
from coembed.tasks.pairs.terms import TERMS

SHOP = {"user": "CustomerID", "item": "StockCode", "basket": "InvoiceNo", "quantity": "Quantity"}
EXPORT = generate_export(150)
EARLY, LATE = (
    EXPORT.filter((pl.col("InvoiceDate") < "2024-08") == early) for early in (True, False)
)


def walks(n_users, seed):
    """Each user goes round a ring of 40 items, mostly a step at a time."""
    random = np.random.default_rng(seed)
    steps = random.choice([1, 1, 1, 1, 1, 1, 1, 2], (n_users, 6))
    items = (random.integers(40, size=(n_users, 1)) + steps.cumsum(axis=1)) % 40
    return pl.DataFrame({"user": np.arange(n_users).repeat(6), "item": items.ravel()})


@pytest.fixture(scope="module")
def shop():
    return Recommender(**SHOP, repeats=True).fit(EARLY)


@pytest.fixture(scope="module")
def ring():
    return Recommender(sequential=True).fit(walks(150, 0))


def data_of(rows, **arguments):
    return Recommender(lam=1e3, **arguments).fit(rows)._fitted.data


def test_a_test_of_the_past_warns_that_the_model_is_for_the_future(shop):
    late = LATE.filter(pl.col("CustomerID").is_in(shop.recommend()["user"].implode()))
    found = shop.evaluate(late, exclude_seen=False)["ndcg"]
    past = late.with_columns(InvoiceDate=pl.lit(EARLY["InvoiceDate"].min()))
    with pytest.warns(DataWarning, match="100% of the test pairs are from before"):
        assert shop.evaluate(past, exclude_seen=False)["ndcg"] == found
    for undated in (late.drop("InvoiceDate"), late.with_columns(InvoiceDate=pl.lit("soon"))):
        assert shop.evaluate(undated, exclude_seen=False)["ndcg"] == found


def test_every_part_is_certified_saved_and_verified(shop, tmp_path):
    assert {"low_rank", "repeats", "trend", "basket"} <= set(shop.certificate_.parts)
    assert shop.certificate_.status == "optimal"
    shop.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.recommend(exclude_seen=False).equals(shop.recommend(exclude_seen=False))
    assert loaded.verify(EARLY.reverse().sort("InvoiceDate", maintain_order=True))
    assert not loaded.verify(EARLY.filter(pl.col("CustomerID").is_not_null()))


@pytest.mark.parametrize(
    "member",
    ["trend_coefficients", "trend_growth", "repeat_coefficients", "repeat_habits",
     "basket_weights/data", "basket_scores/data"],
)  # fmt: skip
def test_verify_notices_an_altered_term(shop, member, tmp_path):
    shop.save(tmp_path / "m")
    header, arrays = read_model(tmp_path / "m")
    header.pop("answers", None)
    write_model(tmp_path / "altered", header, {**arrays, member: arrays[member] * 1.1})
    result = load(tmp_path / "altered").verify(EARLY)
    assert not result
    assert "checksum" not in result.reason


@pytest.mark.filterwarnings("ignore:Left out", "ignore:Unknown users")
def test_the_log_beats_the_same_pairs_without_it(shop):
    plain = Recommender(user="CustomerID", item="StockCode", time=False)
    plain.fit(EARLY.drop_nulls().filter(pl.col("Quantity") > 0))
    later = LATE.drop_nulls().filter(pl.col("Quantity") > 0)
    assert set(plain.certificate_.parts) <= {"low_rank", "item_to_item"}
    for unseen, lead in ((True, 1.0), (False, 1.5)):  # Among unseen items it is 3% to 19%, by seed.
        ours, theirs = (m.evaluate(later, exclude_seen=unseen)["ndcg"] for m in (shop, plain))
        assert ours > lead * theirs


def test_a_users_own_events_as_history_give_that_users_scores(shop):
    own = EARLY.filter(pl.col("CustomerID") == 12003)
    known = shop.recommend([12003], 20, exclude_seen=False)
    twin = shop.recommend(history=own.with_columns(CustomerID=1), k=20, exclude_seen=False)
    np.testing.assert_allclose(twin["score"], known["score"], 0.03)
    for user, history, row in ((12003, None, known), (1, own.with_columns(CustomerID=1), twin)):
        parts = shop.explain(user, row["item"][0], history=history)
        assert parts["contribution"].sum() == pytest.approx(row["score"][0], 1e-4)
        assert parts.filter(name="remainder")["contribution"].abs().sum() < 0.02 * row["score"][0]


def test_an_update_refits_every_term_on_all_events(shop, tmp_path):
    shop.save(tmp_path / "m")
    updated = load(tmp_path / "m").update(LATE)
    assert list(updated.certificate_.parts) == list(shop.certificate_.parts)
    assert updated.certificate_.status == "optimal"
    assert updated.verify(EXPORT)
    assert updated._fitted.terms["repeats"].end > shop._fitted.terms["repeats"].end


def test_decay_is_chosen_where_tastes_change_and_then_holds_for_updates(caplog):
    random, n = np.random.default_rng(0), 6000
    users, days = random.integers(150, size=n), random.integers(300, size=n)
    tastes = random.integers(8, size=(150, 4))[users, (days + users % 100) // 100]
    items, dates = tastes * 40 + random.integers(40, size=n), np.datetime64("2024-01-01") + days
    rows = pl.DataFrame({"user": users, "item": items, "date": dates}).sort("date")
    with caplog.at_level(logging.INFO, "coembed.data"):
        model = Recommender(item_to_item=0).fit(rows[:-100])
    days = model._fitted.record.settings.searched_half_life
    assert 0 < days < 100
    assert days in model.path_["half_life"]
    assert "Validation is by time, on the events from 2024-09" in caplog.text
    assert f"a half-life of {days:g} days" in caplog.text
    assert model.update(rows[-100:]).verify(rows)
    assert model._fitted.data.source.rules.half_life == days * 86_400


def test_nothing_of_the_window_reaches_a_trial():
    """Two logs that agree until the window give the same scores, whatever happens in it."""
    data = data_of(EARLY, **SHOP, repeats=True)
    start = window_start(data)
    later = pl.col("InvoiceDate").str.to_datetime().dt.epoch("s") >= start
    changed = {
        "StockCode": pl.col("StockCode").reverse(),
        "Quantity": -pl.col("Quantity").reverse(),
    }
    other = EARLY.with_columns(
        pl.when(later).then(v).otherwise(n).alias(n) for n, v in changed.items()
    )
    first, second = (
        latest_events(each, start, 0) for each in (data, data_of(other, **SHOP, repeats=True))
    )
    assert first.earlier.log.times.max() < start
    assert (first.rest.marks != second.rest.marks).nnz == 0
    for name, array in first.earlier.log.to_arrays().items():
        np.testing.assert_array_equal(array, second.earlier.log.to_arrays()[name])
    assert first.taken.relevant.size > 3 * second.taken.relevant.size
    assert first.unseen.relevant.size < first.taken.relevant.size


def test_the_terms_of_a_trial_are_fitted_before_the_window(monkeypatch):
    latest, solve = [], PairTask.solve
    for kind in TERMS.values():

        def fit(past, settings, options, own=kind.fit):
            latest.append(past.log.times.max())
            return own(past, settings, options)

        monkeypatch.setattr(kind, "fit", fit)
    monkeypatch.setattr(PairTask, "solve", lambda *given: latest.append(None) or solve(*given))
    rows = EARLY.drop_nulls()
    model = Recommender(user="CustomerID", item="StockCode", quantity="Quantity", repeats=True)
    start = window_start(model.fit(rows)._fitted.data)
    trials = latest[: latest.index(None)]
    assert len(trials) >= 3
    assert max(trials) < start < latest[-1]


def test_held_out_baskets_are_the_latest_and_whole():
    past = past_of(data_of(EARLY, **SHOP))
    earlier, carts = held_out_baskets(past, 0)
    hidden = ~np.isin(past.log.baskets, earlier.log.baskets)
    assert len(earlier.log) + hidden.sum() == len(past.log)
    assert earlier.log.times.max() < past.log.times[hidden].min()
    assert set(carts.excluded.counts) == {1, 3}
    assert carts.relevant.counts.min() > 0


def test_the_mix_is_the_least_squares_optimum(monkeypatch):
    calls, nnls = [], mixing.nnls
    monkeypatch.setattr(mixing, "nnls", lambda *p: calls.append((*p, nnls(*p))) or calls[-1][2])
    model = Recommender(sequential=True).fit(walks(60, 0))
    inputs, outputs, (_, distance) = calls[0]
    weights = cp.Variable(inputs.shape[1], nonneg=True)
    assert distance**2 == pytest.approx(minimum(cp.sum_squares(inputs @ weights - outputs)), 1e-5)
    weight = model._fitted.record.settings.term_weights["sequence"]
    assert weight in model.path_["sequence"]
    assert weight != 1


def test_the_next_item_follows_the_order_of_the_history(ring, tmp_path):
    assert ring.certificate_.parts["sequence"].status == "optimal"
    ring.save(tmp_path / "m")
    for model in (ring, load(tmp_path / "m")):
        assert model.recommend(history=[30, 10], k=1)["item"][0] == 11
        assert model.recommend(history=[10, 30], k=1)["item"][0] == 31
    assert ring.explain("visitor", 11, history=[30, 10])["name"][0] == "10"
    rows = walks(150, 0)
    assert ring.verify(rows)
    assert not ring.verify(rows.reverse())


def test_validation_of_the_next_item_hides_only_last_events():
    rows = walks(50, 0)
    later = hold_out(data_of(rows, sequential=True), "auto", 0)
    items = rows["item"].to_numpy().reshape(50, 6)
    np.testing.assert_array_equal(later.earlier.log.items, items[:, :-1].ravel())
    np.testing.assert_array_equal(later.held_out.relevant.columns, items[later.held_out.who, -1])


def test_sessions_need_no_users_and_a_number_as_lam_keeps_the_term():
    rows = walks(150, 0).rename({"user": "session"})
    model = Recommender(lam=5, basket="session", sequential=True).fit(rows)
    assert list(model.certificate_.parts) == ["low_rank", "sequence", "basket"]
    assert model.recommend(history=[30, 10], k=1)["item"][0] == 11
    more = pl.DataFrame({"session": np.arange(200, 230).repeat(2), "item": [10, 99] * 30})
    assert model.update(more).recommend(history=[10], k=1)["item"][0] == 99
    assert model.verify(pl.concat([rows, more]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "softmax"}, "sequential needs loss='squared'"),
        ({"validation": "random"}, "would show the future to sequential"),
        ({"validation": [(999, 1)]}, "needs later events of known users"),
    ],
)
def test_what_cannot_go_with_order_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Recommender(sequential=True, **arguments).fit(walks(20, 0))
