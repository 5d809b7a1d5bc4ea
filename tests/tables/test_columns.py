"""No guess about a column, an id or a time changes the answer unseen."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from coembed import ContextRecommender, DataWarning, InputError, LinkPredictor, Recommender
from coembed.tasks.links import reading as of_links
from coembed.tasks.pairs import reading as of_pairs
from coembed.tasks.triples import reading as of_events
from coembed.training.parameters import Arguments
from coembed.training.table import Kind

LIKES = [(f"u{u}", f"s{(u + k) % 7}") for u in range(7) for k in (0, 1, 3)]
NUMBERED = [(int(user[1]) + 1, int(item[1]) + 20) for user, item in LIKES]
FACTS = [
    (f"n{a}", kind, f"n{(a + step) % 9}") for a in range(9) for step, kind in enumerate("xy", 1)
]
EVENTS = [(*pair, "abc"[k // 7]) for k, pair in enumerate(LIKES)]


def table(rows, names, **more):
    return pd.DataFrame(rows, columns=names.split()).assign(**more)


def read(data, **arguments):
    return of_pairs.read_dataset(data, (None, None), Arguments.of(Kind.Recommender, arguments))


def read_links(data, **arguments):
    checked = Arguments.of(Kind.LinkPredictor, arguments)
    return of_links.read_dataset(data, None, (None, None, None), None, checked)


def read_events(data, **arguments):
    return of_events.read_dataset(data, None, Arguments.of(Kind.ContextRecommender, arguments))


def as_text(rows, form="{}"):
    return [tuple(form.format(cell) for cell in row) for row in rows]


@pytest.fixture(scope="module")
def model():
    prices = pl.DataFrame({"item": list(map(str, range(20, 27))), "price": np.arange(7.0)})
    return Recommender(lam=0.5).fit(as_text(NUMBERED), item_features=prices)


@pytest.mark.parametrize(
    "names",
    ["user episode_id title", "user showId product_name", "user show title", "user disc_id artist"],
)
def test_a_description_is_not_taken_for_the_item(names):
    data, wanted = table([(u, i, min(i, "s4")) for u, i in LIKES], names), names.split()[1]
    with pytest.raises(InputError, match=f"could be .* or '{wanted}'.*--item"):
        read(data)
    assert len(read(data, item=wanted).targets) == 7


@pytest.mark.parametrize(
    "names", ["customer product order_id", "user title genre", "user movie_id shop_id"]
)
def test_a_spare_column_that_is_no_rival_is_left_out(names):
    data = table([(u, i, u) for u, i in LIKES], names)
    assert list(read(data).source.layout.positions.values()) == [0, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(k, *pair) for k, pair in enumerate(NUMBERED)], "row number"),
        ([(k * 5 % 23, *pair, 4) for k, pair in enumerate(LIKES)], "row number"),
        ([(user, "2024-05-01", item) for user, item in LIKES], "dates"),
        ([(user, "view", item) for user, item in LIKES], "kind of event"),
    ],
)
def test_positions_are_doubted_where_the_cells_disagree(rows, cause):
    with pytest.raises(InputError, match=f"{cause}.*--user"):
        read(rows)


def test_a_time_is_not_taken_for_the_rating():
    rows = [(*pair, 1_700_000_000 + k, 1 + k % 5) for k, pair in enumerate(LIKES)]
    assert read(rows, positive_threshold=4).source.layout.positions["value"] == 3


@pytest.mark.parametrize(
    "spell",
    [
        *(list, str, json.dumps, lambda ids: str(np.array(ids)), lambda ids: repr(np.array(ids))),
        *(lambda ids: str(tuple(ids)), lambda ids: f"{{{','.join(ids)}}}", "|".join, " ".join),
    ],
)
def test_a_basket_is_not_one_item(spell):
    baskets = [(f"u{k}", "web", spell([i for u, i in LIKES if u == f"u{k}"])) for k in range(7)]
    data = table(baskets, "user channel items")
    for reader in (read, read_events):
        with pytest.raises(InputError, match=r"'items'.*lists"):
            reader(data)
    with pytest.raises(InputError, match="lists"):
        read_links(data[["user", "items"]])


@pytest.mark.parametrize(
    "form", ["[{}]", "{{{}}}", "({}, 9]", "{}, The", "The {} of The", "shop|{}"]
)
def test_ids_may_have_brackets_and_commas(form):
    assert len(read(table([(u, form.format(i)) for u, i in LIKES], "user items")).targets) == 7


def test_nodes_may_be_tuples():
    assert len(read_links(as_text(NUMBERED, "(0, {})")).targets) == 7


@pytest.mark.parametrize(("order", "place"), [((0, 2, 1), 2), ((1, 0, 2), 0)])
def test_a_relation_outside_the_middle_must_be_named(order, place):
    rows = [tuple(fact[k] for k in order) for fact in FACTS]
    with pytest.raises(InputError, match=f"column_{place}.*--relation"):
        read_links(rows)
    assert [len(ids) for ids in read_links(rows, relation=place).ids] == [9, 2, 9]
    with pytest.raises(InputError, match="swapped"):
        read_links(FACTS).read_alike(rows, "test")


@pytest.mark.parametrize("name", ["type", "edge_type"])
def test_kinds_of_link_are_not_dropped(name):
    data = table(FACTS, f"source {name} target")
    with pytest.raises(InputError, match=f"'{name}'.*--no-relation"):
        read_links(data)
    with pytest.warns(DataWarning, match="left out"):
        read_links(data, source="source", target="target")
    assert read_links(data, relation=False).pairs.links.size == 18
    assert len(read_links(data, relation=name).ids[1]) == 2


@pytest.mark.parametrize("answers", [(1, 0), (True, False), ("yes", "no"), (1, -1)])
def test_a_no_is_not_a_like(answers):
    column = [answers[k % 3 > 0] for k in range(21)]
    for name in ("label", "is_clicked"):
        data = table(EVENTS, "user item tag", **{name: column})
        assert read(data).pairs.links.size == np.sum(read_events(data).events.marks > 0) == 7
        assert read(data, weight=False).pairs.links.size == 21
    data = table(EVENTS, "user item tag", bought=column)
    with pytest.raises(InputError, match=r"'bought'.*--no-weight"):
        read(data)
    with pytest.warns(DataWarning, match="'bought'"):
        read_events(data, context=["user", "item"], target="tag")
    with pytest.raises(InputError, match="'bought' holds yes and no"):
        read_events(data.drop(columns="tag"))
    assert read(data, weight="bought").pairs.links.size == 7


def test_test_rows_may_be_labelled_though_training_was_not(model):
    test = table([(1, 22, 1), (1, 24, 0)], "user item label")
    assert model.evaluate(test)["n_pairs"] == 1


def test_an_id_written_as_a_float_is_the_known_one(model):
    new = pl.DataFrame({"item": ["21.0", "30.0"], "price": [1.0, 2.0]})
    with pytest.warns(DataWarning, match="took ids such as"):
        # A respelled id takes the path of batches, whose sums round differently.
        assert_frame_equal(
            model.recommend("1.0", block=["22.0"]), model.recommend("1", block=["22"])
        )
        assert_frame_equal(model.recommend(history=["20.0"]), model.recommend(history=["20"]))
        assert model.score_pairs([("1.0", "22.0")]) == model.score_pairs([(1, 22)])
        assert model.evaluate([("1.0", "22.0")]) == model.evaluate([(1, 22)])
        assert model.similar_items(k=1, item_features=new)["item"].to_list() == ["21", "30"]
        later = read(as_text(NUMBERED, "{}.0")).read_alike([(1, 22), (9, 22)], "new")
        assert later.users.ids.to_list() == ["1.0", "9.0"]
        events = read_events([(*pair, "a") for pair in NUMBERED])
        assert events.read_alike([("1.0", "20.0", "a")], "new").ids[1].to_list() == ["20"]
        ring = [(f"{k}", f"{(k + 1) % 6}.0") for k in range(6)]
        assert len(read_links(ring, symmetric=True).targets) == 6


def test_an_update_points_at_lost_leading_zeros():
    fitted = Recommender(lam=0.5).fit(as_text(NUMBERED, "{:03}"))
    with pytest.warns(DataWarning, match="'7' count as new"):
        fitted.update([("7", "020")])


def test_later_tables_are_checked_against_the_known_ids(model):
    with pytest.raises(InputError, match="swapped"):
        model.score_pairs([(item, user) for user, item in NUMBERED])
    with pytest.raises(InputError, match="row number"):
        model.evaluate([(k, *pair) for k, pair in enumerate(NUMBERED)])
    with pytest.raises(InputError, match="'title' stands for"):
        model.update(table([(1, "Dune")], "user title"))
    assert model.score_pairs([(user, 20, 5) for user in range(1, 8)]).size == 7


@pytest.mark.parametrize("names", ["id movie_id", "row film"])
def test_the_ids_of_features_are_not_guessed(names):
    features = table([(20 + k, 26 - k) for k in range(7)], names, price=1.5)
    with pytest.raises(InputError, match="the id column could be"):
        Recommender().fit(NUMBERED, item_features=features)


def test_the_last_repeat_is_the_latest():
    rows = [("a", "x", 5, "2024-06-01"), ("a", "x", 2, "2024-02-01"), ("b", "y", 3, "2024-01-01")]
    worded = table(rows, "a b c rated_at", rated_at=["Jun 1, 2024", "Feb 1, 2024", "Jan 1, 2024"])
    for data in (table(rows, "a b c order_date", ship_date="2024-07-01"), worded):
        pairs = read(data, user=0, item=1, weight=2, duplicates="last").pairs
        links = read_links(data, source=0, target=1, weight=2, duplicates="last").pairs
        events = read_events(data, context=0, target=1, weight=2, duplicates="last").events
        assert pairs.marks.data.tolist() == links.marks.data.tolist() == [5, 3]
        assert events.marks.tolist() == [5, 3]
    fitted = Recommender(lam=0.1, duplicates="last").fit(table(rows, "user item weight date"))
    fitted.update(table([("a", "x", 1, "2024-03-01")], "user item weight date"))
    fitted.update(table([("b", "y", 4)], "user item weight"))
    assert fitted._fitted.data.pairs.marks.data.tolist() == [5, 4]


@pytest.mark.parametrize(
    ("day", "arguments"),
    [
        ("2199-01-05", {"validation": "time"}),
        ("9999-12-31", {"half_life": "30d"}),
        ("1970-01-01", {"half_life": "30d"}),
        ("2021-01-05", {"half_life": "30d"}),
    ],
)
def test_a_stray_date_is_refused(day, arguments):
    data = table(EVENTS, "user item tag", date=[day, *["2012-01-05", "2012-02-05"] * 10])
    for reader in (read, read_events):
        with pytest.raises(InputError, match=f"the time {day}"):
            reader(data, **arguments)


def test_a_stray_date_is_refused_later_too():
    data = table(EVENTS, "user item tag", date="2012-01-05")
    stray = data[:2].assign(date=["2012-01-06", "2199-01-05"])
    fitted = Recommender(lam=0.5, half_life="30d").fit(data)
    for call in (fitted.update, lambda rows: fitted.recommend(history=rows)):
        with pytest.raises(InputError, match="2199-01-05"):
            call(stray)
    assert len(fitted.recommend(history=data[:1].assign(date="2015-01-01"), k=1)) == 1


def test_a_bare_half_life_is_in_the_unit_as_written():
    grouped = table(LIKES, "user item", time=[f"1,700,000,{100 + k}" for k in range(21)])
    assert read(grouped, half_life=30).source.rules.half_life == 30
    with pytest.warns(DataWarning, match="30 seconds"):
        read(grouped.assign(time=1_700_000_000 + 9000 * np.arange(21)), half_life=30)


def test_a_cart_is_not_the_user_called_visitor():
    renamed = [("visitor" if user == "u6" else user, item) for user, item in LIKES]
    plain, named = (Recommender(lam=0.5).fit(rows) for rows in (LIKES, renamed))
    assert named.recommend(history=["s1"]).equals(plain.recommend(history=["s1"]))
    assert len(named.recommend("visitor", history=["s1"])) == 3


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (Recommender, table(LIKES, "user item")),
        (LinkPredictor, table(FACTS, "source relation target")),
        (ContextRecommender, table(EVENTS, "user item tag")),
    ],
)
def test_an_empty_batch_changes_nothing_and_a_repeat_is_asked_for(kind, data, write):
    fitted = kind(lam=0.2, tol=0.1).fit(data)
    state = fitted._fitted
    for empty in ([], data[:0], pd.DataFrame(), "", ",".join(data) + "\n"):
        rows = write(empty) if isinstance(empty, str) else empty
        with pytest.warns(DataWarning, match="no rows"):
            assert fitted.update(rows)._fitted is state
        with pytest.raises(InputError):
            fitted.update(rows, replace=True)
    with pytest.raises(InputError, match="allow_repeat"):
        fitted.update(data)
    assert fitted.update(data, allow_repeat=True).n_duplicates_ == len(data)


def test_features_apply_without_rows():
    prices = pl.DataFrame({"item": range(20, 28), "price": np.arange(8.0)})
    fitted = Recommender(lam=0.5).fit(NUMBERED, item_features=prices[:7])
    assert fitted.update([], item_features=prices[7:]).item_ids_[-1] == 27
    with pytest.warns(DataWarning, match="no rows"):
        fitted.update(sparse.csr_array((3, 3)))


@pytest.mark.parametrize("form", ["{};p3;p{}", "{}|p{}", "['{}', 'p{}']"])
def test_lists_in_some_cells_are_not_ids(form):
    rows = [(u, form.format(f"p{k}", 900 + k) if k % 3 else i) for k, (u, i) in enumerate(LIKES)]
    with pytest.raises(InputError, match="lists"):
        read(table(rows, "user product"))


def test_lists_from_a_large_catalogue_are_refused_and_possible_keys_flagged():
    cells = [f"p{k}|p{100 + k}|p{200 + k}" for k in range(21)]
    with pytest.raises(InputError, match="lists"):
        read(pd.DataFrame({"user": range(21), "items": cells}))
    with pytest.warns(DataWarning, match="lists"):
        assert len(read(table(LIKES, "user item").assign(item=cells)).targets) == 21


@pytest.mark.parametrize("name", ["", "id", "row"])
def test_a_row_number_as_the_user_is_flagged(name, write):
    text = f"{name},product\n" + "".join(f"{k},{item}\n" for k, (_, item) in enumerate(LIKES))
    with pytest.warns(DataWarning, match="row number"):
        read(write(text))


@pytest.mark.parametrize("spare", [lambda k, _: k % 2, lambda _, i: i > "s3", lambda _, i: f"x{i}"])
@pytest.mark.parametrize("names", ["user_id title category_id", "username product_name store_id"])
def test_an_id_that_is_no_finer_is_no_rival(names, spare):
    data = table([(u, i, f"c{spare(k, i)}") for k, (u, i) in enumerate(LIKES)], names)
    assert list(read(data).source.layout.positions.values()) == [0, 1]


def test_circumstances_stop_no_fit():
    data = table(LIKES, "user item")
    assert read(data.assign(member=data.user > "u3", stock=data.item > "s3")).pairs.links.size == 21
    for name, cells in (("is_weekend", [0, 1, 1]), ("thumbs", ["up", "down", "up"])):
        with pytest.warns(DataWarning, match=f"'{name}'.*left out"):
            assert read(data.assign(**{name: cells * 7})).pairs.links.size == 21
    for name, cells in (("country", ["fr", "de"]), ("sign", ["+", "-"])):
        with pytest.warns(DataWarning, match=f"'{name}'"):
            links = read_links(table(LIKES, "source target", **{name: (cells * 11)[:21]}))
        assert links.pairs.links.size == 21


@pytest.mark.parametrize("name", ["expiry_date", "birth_date", "on"])
def test_only_the_time_of_an_event_orders_repeats(name):
    rows = [("a", "x", 5, "2024-06-01"), ("a", "x", 2, "1900-01-01"), ("b", "y", 3, None)]
    with pytest.warns(DataWarning, match="order of the rows"):
        pairs = read(table(rows, f"user item weight {name}"), duplicates="last").pairs
    assert pairs.marks.data.tolist() == [2, 3]
