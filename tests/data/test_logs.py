"""Reading a log: order, baskets, guests and returns, and the data as it stood earlier."""

import logging
from collections import defaultdict
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from coembed import DataWarning, InputError, Recommender, load, split_by_time
from coembed.cli.saved import summary_of
from coembed.data.event_log import GUEST
from coembed.data.netting import shares_kept
from coembed.data.shop import generate_export
from coembed.tasks.pairs.dataset_file import dataset_from_file, dataset_to_file
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.reading import read_dataset
from coembed.training.parameters import Arguments

SHOP = {"basket": "order", "quantity": "qty"}


def read(table, features=(None, None), **arguments):
    given = Recommender(**arguments).get_params()
    return read_dataset(table, features, Arguments.of(Recommender._kind, given))


def frame(names, *rows):
    return pl.DataFrame(list(rows), schema=names.split(), orient="row")


def events(data):
    log = data.log
    users = [None if user == GUEST else data.queries.ids[user] for user in log.users.tolist()]
    return list(zip(users, data.targets.ids.gather(log.items), log.times.tolist(), strict=True))


def marks(data):
    cells = data.pairs.marks.tocoo()
    pairs = zip(data.queries.ids.gather(cells.row), data.targets.ids.gather(cells.col), strict=True)
    return dict(zip(pairs, cells.data.tolist(), strict=True))


def random_shop(seed, size=300):
    random = np.random.default_rng(seed)
    orders = random.integers(60, size=size)
    users, times = random.integers(9, size=60), random.integers(25, size=60)
    return pl.DataFrame(
        {
            "user": [f"u{user}" if user else None for user in users[orders]],
            "item": random.integers(8, size=size),
            "time": times[orders],
            "order": orders,
            "qty": random.choice([-3, -1, 0, 1, 1, 2, 4], size),
        }
    )


def test_events_follow_times_and_tied_ones_follow_the_rows():
    table = frame("user item time", ("b", "z", 2), ("a", "y", 5), ("b", "x", 2), ("b", "y", 1))
    assert events(read(table)) == [("a", "y", 5), ("b", "y", 1), ("b", "z", 2), ("b", "x", 2)]
    by_rows = [("a", "y", 1), ("b", "z", 0), ("b", "x", 2), ("b", "y", 3)]
    assert events(read(table, sequential=True, time=False)) == by_rows
    assert events(read(table.drop("time"), sequential=True)) == by_rows
    assert not read(table).log.dated


def test_times_are_found_only_where_they_cannot_change_a_released_result():
    table = frame("user item InvoiceDate", ("a", "x", "2024-01-31"), ("b", "x", "2024-02-01"))
    found, asked = read(table), read(table, time="InvoiceDate", lam=1)
    assert found.log.dated and found.source.rules.time_found
    assert events(asked) == events(found) and not asked.source.rules.time_found
    for data in (read(table, lam=1), read(table, time=False)):
        assert data.log is None and data.source.layout.unused == ["InvoiceDate"]
    with pytest.raises(InputError, match="time=False ignores"):
        read(table, time=False, half_life=3)


@pytest.mark.parametrize(
    "columns",
    [
        {"day": ["Mon", "Tue", "Mon"]},
        {"date": ["2024-01-31", None, "2024-02-01"]},
        {"date": ["01/02/2024", "02/02/2024", "03/02/2024"]},
        {"date": ["1970-01-01", "2024-01-31", "2024-02-01"]},
        {"time": [4, 4, 4]},
        {"time": [0.0, 1e200, 2e200]},
        {"time": [1, 2, 3], "day": [3, 2, 1]},
        {"release_date": ["2020-01-31", "2021-01-31", "2020-01-31"]},
        {"playtime": [30, 400, 2]},
    ],
)
def test_a_found_column_that_is_unusable_is_left_out(columns):
    table = pl.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"], **columns})
    data = read(table)
    assert data.log is None and not data.source.rules.use_times
    assert data.source.layout.unused == list(columns)


def test_order_is_never_taken_from_the_rows_beside_faulty_times():
    table = frame("user item date", ("a", "x", "2024-01-31"), ("a", "y", None))
    with pytest.raises(InputError, match=r"row 1 .*time is missing.*--no-time"):
        read(table, sequential=True)


def test_later_rows_without_usable_found_times_come_last():
    data = read(frame("user item date", ("a", "x", "2024-01-31"), ("a", "y", "2024-02-01")))
    for later in ([("a", "z")], *(frame("user item date", ("a", "z", d)) for d in ("soon", 7))):
        faulty = isinstance(later, pl.DataFrame)
        with pytest.warns(DataWarning, match="times are not used") if faulty else nullcontext():
            new = data.read_alike(later, "new_rows", use_times=True)
        assert new.log.times.tolist() == [data.log.times.max()]
        assert data.with_rows(new, whole=False).log.items.tolist() == [0, 1, 2]


def test_sessions_without_users_are_the_users():
    table = frame("visit page", ("s2", "a"), ("s1", "b"), ("s2", "c"), ("s2", "a"))
    data = read(table, basket="visit", sequential=True)
    assert [each[:2] for each in events(data)] == [("s1", "b"), *(("s2", k) for k in "aca")]
    assert np.array_equal(data.log.baskets, data.log.users)
    assert len(read(table, basket="visit").log) == 3
    both = data.with_rows(data.read_alike(frame("visit page", ("s1", "c")), "new"), whole=False)
    assert both.log.baskets.tolist() == [0, 0, 1, 1, 1]
    with pytest.raises(InputError, match="could be 'owner_id', or each basket"):
        read(table.with_columns(owner_id=pl.col("visit") + "!"), basket="visit", item="page")


def test_rows_of_one_order_count_once():
    table = frame("user item order", ("a", "x", 1), ("a", "y", 1), ("a", "x", 1), ("a", "x", 2))
    data = read(table, basket="order", duplicates="sum")
    assert marks(data) == {("a", "x"): 2, ("a", "y"): 1}
    assert len(data.log) == 3 and data.source.counts["n_further_lines"] == 1


def test_a_raw_export_is_netted_and_counted(caplog):
    table = frame(
        "user item order qty time",
        *[("a", "x", "1", 2, 1), ("a", "y", "1", 1, 1), ("a", "y", "C2", -1, 2)],
        *[("a", "x", "3", 5, 3), ("a", "x", "C4", -5, 4), (None, "z", "5", 1, 5)],
        *[(None, "x", "5", 1, 5), (None, "lost", "6", -9, 6), ("b", None, "7", None, None)],
    )
    with caplog.at_level(logging.INFO, "coembed.data"):
        data = read(table, skip_incomplete=True, **SHOP)
    assert marks(data) == {("a", "x"): 1, ("a", "y"): -1}
    assert events(data) == [("a", "x", 1), (None, "z", 5), (None, "x", 5)]
    assert data.ledger["time"].tolist() == [1, 1] and "lost" not in data.targets
    for words in ("Dropped 1 row ", "2 rows of guests", "Netted 2 returns", "1 pair that nets"):
        assert words in caplog.text
    assert marks(data.before(2)) == {("a", "x"): 1, ("a", "y"): 1}


def test_returns_undo_the_latest_purchases_as_a_stack_would():
    random = np.random.default_rng(0)
    amounts = random.integers(-4, 6, 2000) / 10
    firsts = np.flatnonzero(np.append(True, random.random(1999) < 0.2))
    expected = []
    for own in np.split(np.rint(amounts * 10).astype(int), firsts[1:]):
        stack = []
        for row, amount in enumerate(own):
            stack = stack + [row] * amount if amount >= 0 else stack[:amount]
        left = np.bincount(stack, minlength=own.size) * (own.sum() > 0)
        expected += [*(left / np.maximum(own, 1))]
    assert shares_kept(amounts, firsts) == pytest.approx(expected)


def test_a_weight_shrinks_by_the_share_that_was_returned():
    table = frame("user item qty", ("a", "x", 8), ("a", "x", -3), ("a", "y", 2))
    assert marks(read(table, quantity="qty", weight="qty")) == {("a", "x"): 5, ("a", "y"): 2}


@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_liked_when_they_net_above_zero_and_the_log_has_just_those(seed):
    table = random_shop(seed)
    data, sums = read(table, **SHOP), defaultdict(int)
    for user, item, _, _, quantity in table.drop_nulls().rows():
        sums[user, item] += quantity
    assert marks(data) == {pair: 1 if total > 0 else -1 for pair, total in sums.items()}
    assert {each[:2] for each in events(data) if each[0]} == {p for p in sums if sums[p] > 0}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("arguments", [{}, {"half_life": 5, "duplicates": "sum"}])
def test_the_data_before_a_time_is_that_of_the_earlier_rows_alone(seed, arguments):
    table = random_shop(seed)
    data, alone = (read(t, **SHOP, **arguments) for t in (table, table.filter(pl.col("time") < 14)))
    past = data.before(14)
    assert marks(past) == marks(alone) and events(past) == events(alone)
    assert past.queries is data.queries and past.pairs.marks.shape == data.pairs.marks.shape
    assert np.array_equal(past.ledger["time"], alone.ledger["time"])


def test_another_half_life_gives_what_reading_with_it_would():
    table = random_shop(0)
    plain, faded = (read(table, duplicates="sum", half_life=h, **SHOP) for h in (None, 4))
    assert marks(plain.with_half_life(4.0)) == marks(faded) != marks(plain)
    assert marks(faded.with_half_life(None)) == marks(plain)


def test_without_the_last_events_their_later_returns_go_too():
    rows = [("a", "x", 1), ("a", "y", 1), ("a", "z", 1), ("a", "x", -1), ("b", "x", 1)]
    data = read(frame("user item qty", *rows), quantity="qty")
    assert data.log.last(1).tolist() == data.log.last(5).tolist() == [False, True, False]
    earlier = data.without(data.log.last(1))
    assert marks(earlier) == {("a", "x"): 1, ("a", "y"): 1, ("b", "x"): 1}


def test_a_batch_joins_as_if_it_had_been_read_with_the_rest():
    table = random_shop(1)
    first, later = table.filter(pl.col("time") < 14), table.filter(pl.col("time") >= 14)
    data, whole = read(first, **SHOP), read(table, **SHOP)
    both = data.with_rows(data.read_alike(later, "new_rows", use_times=True), whole=False)
    assert (both.marks_in(both.users, both.items) != whole.pairs.marks).nnz == 0
    assert np.array_equal(
        both.log.times[: both.log.starts[-1]], whole.log.times[: both.log.starts[-1]]
    )
    assert len(both.log) == len(whole.log) and both.counts == whole.source.counts


def baskets(log):
    found = defaultdict(list)
    for basket, *event in zip(log.baskets, log.users, log.items, log.times, strict=True):
        found[basket].append(tuple(event))
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize("seed", range(3))
def test_a_basket_goes_on_in_a_later_batch(seed):
    place = pl.int_range(pl.len())
    table = random_shop(seed).with_columns(
        user=pl.when(place % 7 > 0).then("user"),
        order=pl.when((place % 7 == 0) | (place % 5 > 0) | pl.col("user").is_null()).then("order"),
    )
    data, whole = (
        dataset_from_file(*dataset_to_file(read(table[:150], **SHOP))),
        read(table, **SHOP),
    )
    later = table[150:].with_columns(pl.col("order").cast(pl.String))
    both = data.with_rows(data.read_alike(later, "new_rows", use_times=True), whole=False)
    assert baskets(both.log) == baskets(whole.log) and both.counts == whole.source.counts


def test_guests_returns_do_not_depend_on_what_else_their_batch_has():
    rows = [("a", "x", 1, 1), ("b", "y", 2, 1), (None, "x", 3, 1), (None, "z", 4, -1)]
    table = frame("user item order qty", *rows, (None, "x", 3, -1), ("a", "z", 5, 1))
    model = Recommender(lam=0.5, **SHOP).fit(table[:4]).update(table[4:])
    assert [user for user, *_ in events(summary_of(model).state.data)] == ["a", "a", "b"]
    assert model.verify(table)


def test_a_later_batch_cannot_give_a_basket_to_another_user():
    data = read(frame("user item order", ("a", "x", 1), ("b", "y", 2)), basket="order")
    later = data.read_alike(frame("user item order", ("c", "x", 2)), "new_rows")
    with pytest.raises(InputError, match="basket '2' belongs to two users, 'b' and 'c'"):
        data.with_rows(later, whole=False)


def test_a_history_counts_events_of_training_once_and_warns_of_guests():
    table = random_shop(3).drop("qty")
    model = Recommender(basket="order", repeats=True, lam=1).fit(table.filter(pl.col("time") < 18))
    own, how = table.filter(user="u1"), {"users": ["u1"], "k": 8, "exclude_seen": False}
    since = own.filter(pl.col("time") >= 18)
    assert 0 < len(since) < len(own)
    for history in (own, since):
        past = (
            Request.of(summary_of(model).state, None, None).with_history(history, ["u1"], True).past
        )
        assert len(past.log) == own.n_unique(["order", "item"])
    with pytest.warns(DataWarning, match="rows without a user, which are left out"):
        model.recommend(history=table, **how)


def test_the_log_is_numbered_as_the_pairs_are_and_survives_the_file():
    table = random_shop(2)
    described = pl.DataFrame({"item": range(-2, 9), "size": np.arange(11.0)})
    data = read(table, (None, described), **SHOP)
    assert data.log.n_items == 11 and events(data) == events(read(table, **SHOP))
    header, arrays = dataset_to_file(data)
    again = dataset_from_file(header, arrays)
    assert events(again) == events(data) and again.source == data.source
    assert marks(again.before(9)) == marks(data.before(9))
    with pytest.raises(ValueError, match="do not fit"):
        dataset_from_file(header, arrays | {"log/quantity": np.ones(3)})


def test_low_ratings_are_no_events():
    table = frame("user item rating time", ("a", "x", 5, 1), ("a", "y", 1, 2), ("a", "x", 2, 3))
    assert events(read(table, positive_threshold=4)) == [("a", "x", 1)]


def test_na_among_numbered_users_is_a_guest(tmp_path):
    (path := tmp_path / "shop.csv").write_text("user,item,order\n17,x,1\nNA,y,2\nNA,x,3\n")
    assert read(path, basket="order").source.counts["n_guest_baskets"] == 2


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (frame("user item", ("a", "x"), ("b", "x")), {"sequential": True}, "several events"),
        (frame("user item", ("a", "x"), ("a", "y")), {"repeats": True}, "take an item again"),
        (
            frame("user item order", ("a", "x", 1), ("a", "x", 1)),
            {"repeats": True, "basket": "order"},
            "take an item again",
        ),
        (sparse.csr_array(np.ones((2, 2))), {"sequential": True}, "a matrix does not have"),
        (
            frame("user item order", ("a", "x", 1), ("b", "y", 1)),
            {"basket": "order"},
            "basket 1 belongs to two users",
        ),
        (
            frame("user item qty", (None, "x", "1"), ("a", "x", "1"), ("a", "y", "two")),
            {"quantity": "qty", "skip_incomplete": True},
            r"row 2 .*'qty': 'two' is not a finite number",
        ),
        (frame("user item", ("a", "x"), (None, "y")), {}, "--basket.*--skip-incomplete"),
        (frame("user item qty", ("a", "x", -1)), {"quantity": "qty"}, "positive quantities"),
        (frame("user item order", (None, "x", 1)), {"basket": "order"}, "All rows are guests'"),
        (frame("user item", (None, "x")), {"skip_incomplete": True}, "Every row lacks an id"),
    ],
)
def test_what_cannot_be_read_gets_its_cause_and_remedy(table, arguments, message):
    with pytest.raises(InputError, match=message):
        read(table, **arguments)


def test_the_generated_export_has_what_a_real_one_has():
    export = generate_export(20)
    assert export.equals(generate_export(20)) and export["InvoiceDate"].is_sorted()
    data = read(export, basket="InvoiceNo", quantity="Quantity", repeats=True)
    assert data.log.dated and min(data.source.counts.values()) > 0
    assert data.source.layout.unused == ["Description", "UnitPrice", "Country"]


def test_a_model_of_a_raw_export_is_updated_saved_tested_and_verified(tmp_path):
    export = generate_export(25, 60)
    first, later = split_by_time(export)
    how = {"basket": "InvoiceNo", "quantity": "Quantity", "lam": 8}
    model = Recommender(**how).fit(first)
    known = later.join(first, on="CustomerID", how="semi").join(first, on="StockCode", how="semi")
    bought = known.group_by("CustomerID", "StockCode").agg(pl.sum("Quantity"))
    liked = bought.filter(pl.col("Quantity") > 0).drop("Quantity")
    raw, netted = (model.evaluate(each, exclude_seen=False) for each in (known, liked))
    assert raw["ndcg"] == netted["ndcg"] > 0
    model.save(tmp_path / "shop.coembed")
    model = load(tmp_path / "shop.coembed").update(later)
    data, whole = summary_of(model).state.data, read(export, **how)
    assert marks(data) == marks(whole) and sorted(events(data), key=str) == sorted(
        events(whole), key=str
    )
    assert data.source.counts == whole.source.counts and model.verify(export)
    for guests in later.filter(pl.col("CustomerID").is_null()).partition_by("InvoiceNo")[:2]:
        model.update(guests.with_columns(pl.col("InvoiceNo") + "b"))
    n_before = whole.source.counts["n_guest_baskets"]
    assert summary_of(model).describe()["n_guest_baskets"] == n_before + 2
