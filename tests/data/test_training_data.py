"""What `fit` makes of ids, columns, weights, ratings and repeats."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from coembed import InputError, Recommender, read_table
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.tasks.pairs.reading import read_dataset
from coembed.training.parameters import Arguments


def fit(data, **arguments):
    return Recommender(lam=0.2, **arguments).fit(data)


def weights_of(data, **arguments):
    read = read_dataset(data, (None, None), Arguments(**arguments))
    return read.pairs.marks.data.clip(min=0).tolist()


def test_every_kind_of_input_gives_the_same_bits(tmp_path):
    users, items = np.nonzero(np.random.default_rng(0).random((30, 12)) < 0.5)
    frame = pl.DataFrame({"user": users, "item": items})
    frame.write_csv(tmp_path / "pairs.csv")
    frame.write_parquet(tmp_path / "pairs.parquet")
    matrix = sparse.coo_matrix((np.ones(users.size), (users, items)))
    sources = [
        *(str(tmp_path / "pairs.csv"), tmp_path / "pairs.parquet"),
        *(read_table(tmp_path / "pairs.csv"), frame.reverse(), frame.lazy(), frame.to_arrow()),
        *(frame.to_pandas(), frame.to_pandas().astype(float), frame.to_pandas().astype("category")),
        *(frame.to_pandas().set_index("user"), frame.to_pandas().itertuples(), frame.to_dicts()),
        *(frame.rows(), frame.to_dict(as_series=False), matrix, matrix.tocsc().astype(bool)),
    ]
    expected = fit(frame).user_embeddings_
    for source in sources:
        assert np.array_equal(fit(source).user_embeddings_, expected)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_and_ids_come_back_as_they_went_in(kind):
    frame = kind({"user": [7, 8, 8], "item": ["x", "x", "y"]})
    table = fit(frame).recommend(["7"])
    assert type(table) is type(frame)
    assert pl.DataFrame(table).select("user", "item").rows() == [(7, "y")]


@pytest.mark.parametrize(
    ("names", "arguments", "expected"),
    [
        (["movieId", "userId", "rating"], {}, {"user": "userId", "item": "movieId"}),
        (["a", "b"], {}, {"user": "a", "item": "b"}),
        (["SKU", "b"], {}, {"user": "b", "item": "SKU"}),
        (["timestamp", "a", "b"], {}, {"user": "a", "item": "b"}),
        (["a", "b", "Weight"], {}, {"user": "a", "item": "b", "weight": "Weight"}),
        (["a", "b", "weight"], {"weight": False, "user": 0, "item": 1}, {"user": "a", "item": "b"}),
        (["a", "b", "c"], {"user": "C", "item": 0}, {"user": "c", "item": "a"}),
        ([0, 1, 2], {"positive_threshold": 1}, {"user": "0", "item": "1", "value": "2"}),
    ],
)
def test_columns_are_chosen(names, arguments, expected):
    assert fit(pd.DataFrame(1, range(2), names), **arguments).columns_ == expected


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        (["a", "b", "c"], {}, "not clear.*'a', 'b', 'c'"),
        (["customer_id", "session_id", "item"], {}, "could be 'customer_id' or 'session_id'"),
        (["user", "item"], {"item": "thing"}, "'thing' does not pick.*'user', 'item'"),
        (["user", "item"], {"user": 0, "item": 0}, "two roles"),
        (["user", "item"], {"positive_threshold": 3}, "needs a column of ratings"),
        (["user", "date"], {}, "not clear which column is the item"),
        ([0, 1, 2, 3], {"weight": 2, "positive_threshold": 1}, "needs a column of ratings"),
        (["user"], {}, "only the column 'user'"),
    ],
)
def test_doubtful_columns_are_refused(names, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(pd.DataFrame(1, range(2), names), **arguments)


def test_repeated_clicks_stay_binary_and_are_counted():
    clicks = [("a", "x")] * 3 + [("b", "y")]
    assert weights_of(clicks) == [1, 1]
    assert weights_of(clicks, duplicates="sum") == [3, 1]
    assert fit(clicks).n_duplicates_ == 2
    with pytest.raises(InputError, match=r"row 1.*\('a', 'x'\) is a repeat"):
        fit(clicks, duplicates="error")


@pytest.mark.parametrize(("rule", "merged"), [("max", 4), ("mean", 3), ("sum", 6), ("last", 2)])
def test_repeated_weights_merge_by_the_rule_but_ratings_never_add(rule, merged):
    rows = [("a", "x", 4), ("b", "x", 5), ("a", "x", 2)]
    assert weights_of(rows, weight=2, duplicates=rule) == [merged, 5]
    assert weights_of(rows, positive_threshold=5, duplicates=rule) == [0, 1]
    matrix = sparse.coo_array(([4, 5, 2], ([0, 1, 0], [0, 0, 0])))
    assert weights_of(matrix, duplicates=rule) == [merged, 5]
    assert weights_of(matrix, positive_threshold=5, duplicates=rule) == [0, 1]


def test_a_rating_is_never_a_weight_unasked():
    assert weights_of({"user": ["a", "b"], "item": ["x", "x"], "rating": [2, 5]}) == [1, 1]


def test_a_low_rating_is_seen_but_not_liked():
    rows = [("a", "x", 5), ("a", "y", 1), ("b", "x", 5), ("b", "y", 5), ("b", "z", 4)]
    model = fit(rows, positive_threshold=4)
    assert model.recommend("a")["item"].to_list() == ["z"]
    assert model.certificate_ == fit([row for row in rows if row[2] >= 4]).certificate_


def test_a_sparse_matrix_holds_weights_or_ratings_and_is_left_alone():
    matrix = sparse.csr_array(([2.0, 0.0, 5.0], ([0, 0, 1], [0, 1, 1])), shape=(3, 2))
    assert weights_of(matrix) == [2, 5]
    assert weights_of(matrix, weight=False) == [1, 1]
    assert weights_of(matrix, positive_threshold=3) == [0, 1]
    assert matrix.data.tolist() == [2, 0, 5]
    assert fit(matrix).user_ids_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("user,item\na,x\n\n,y\n", r"data.csv, line 4, column 'user': the id is missing"),
        ("user,item,weight\na,x,1\nb,y,-2\n", r"line 3, column 'weight': -2 cannot be a weight"),
        ("user,item,weight\na,x,0\n", "no pair is liked"),
        ({"ann": ["tea", "jam"], "bob": ["tea", "milk"]}, "keys of a dict must be column names"),
        (pd.crosstab(pd.Series([1, 2], name="user"), pd.Series([5, 6])), "not clear"),
        (pd.DataFrame(2 * np.eye(20, 25)), "not clear"),
        ([("\udcff", "x")], "not valid text"),
        ('user,item\na,"x\ny"\nc,z\n', "line 2.*several lines"),
        ("user,item\n", "no rows"),
        (pd.DataFrame({"user": [7, "7"], "item": [1, 2]}), "mixes int and str"),
        (pd.DataFrame({"user": [1, None], "item": [1, 2]}), "row 1.*missing"),
        (pl.DataFrame({"user": [1.5], "item": [1]}), "1.5 cannot be an id"),
        (pl.DataFrame({"user": [2.0**60], "item": [1]}), "cannot be an id"),
        (sparse.csr_array([[1, np.nan]]), r"cell \(0, 1\).*not finite"),
        (sparse.csr_array((3, 3)), "no pair is liked"),
        (np.ones((3, 2)), "dense array"),
        (7, "int is not a table"),
    ],
)
def test_bad_data_is_refused_with_its_place(data, message, write):
    with pytest.raises(InputError, match=message):
        fit(write(data) if isinstance(data, str) else data)


@pytest.mark.parametrize(
    "arguments",
    [
        *({"lam": bad} for bad in (0, -1, np.nan, np.inf, "best", None, True)),
        *({"tol": 0}, {"max_rank": 2.5}, {"loss": "cubic"}, {"metric": "ndcg@0"}, {"n_jobs": 0}),
        *({"confidence": 4, "loss": "softmax"}, {"value": 2}, {"random_state": -1}),
    ],
    ids=str,
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Recommender(**arguments).fit([("a", "x", 1)])


def test_dicts_keep_the_keys_that_the_first_lacks():
    rows = [{"item": "tea", "price": 2}, {"item": "jam", "price": 3, "aisle": "spreads"}]
    assert as_table(rows, "rows", Expectation()).column(2).to_list() == [None, "spreads"]
    with pytest.raises(InputError, match="few keys in common"):
        as_table([{k: 1} for k in range(10_000)], "rows", Expectation())
