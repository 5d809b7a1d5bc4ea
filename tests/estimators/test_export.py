"""Exported vectors, held against each model's own answers and against FAISS."""

import faiss
import numpy as np
import polars as pl
import pytest
from fitted_models import (
    NASTY,
    events,
    example,
    facts,
    links,
    nasty_pairs,
    pairs,
    rough,
    tagged,
    tensor,
)
from scipy import sparse

from coembed import (
    ContextRecommender,
    DataWarning,
    InputError,
    LinkPredictor,
    MultiLabelClassifier,
    Recommender,
    TensorCompleter,
    export,
)
from coembed.cli.main import run


def assert_index_agrees(asking, indexed, table, k):
    """FAISS's top k are the table's, but for the order of scores that float32 cannot part."""
    index = faiss.IndexFlatIP(indexed.vectors.shape[1])
    index.add(indexed.vectors)
    scores, found = index.search(asking.vectors, k + 1)
    ids, own = (table[:, column].to_numpy().reshape(-1, k) for column in (1, 3))
    assert table[:, 0].to_list()[::k] == asking.ids.tolist()
    np.testing.assert_allclose(scores[:, :k], own, atol=1e-4)
    apart = np.pad(-np.diff(scores) > 1e-4, ((0, 0), (1, 0)), constant_values=True)
    clear = apart[:, :-1] & apart[:, 1:]
    assert clear.mean() > 0.7
    assert (indexed.ids[found[:, :k]] == ids)[clear].all()


@pytest.mark.parametrize(
    "settings", [{}, {"geometry": "distance", "lam": 1}, {"loss": "logistic", "lam": 1}], ids=str
)
def test_an_index_recommends_alike(settings):
    model = rough(Recommender(**{"lam": 4, "tol": 0.02} | settings), pairs())
    sides = export(model)
    assert_index_agrees(sides["user"], sides["item"], model.recommend(k=5, exclude_seen=False), 5)


@pytest.mark.parametrize("suffix", [".parquet", ".npz"])
def test_score_terms_become_sparse_vectors(suffix, tmp_path):
    model, path = Recommender(lam=4, item_to_item=0.5).fit(pairs()), tmp_path / f"out{suffix}"
    with pytest.warns(DataWarning, match="item_to_item=0"):
        sides = export(model, path)
    (users, left), (items, right) = sides.values()
    np.testing.assert_allclose(
        left @ right.T, model.user_embeddings_ @ model.item_embeddings_.T, atol=1e-5
    )
    scores = left @ right.T + sides["user"].sparse @ sides["item"].sparse.T
    own = model.score_pairs([(user, item) for user in users for item in items])
    np.testing.assert_allclose(scores.ravel(), own, atol=1e-5)
    for name, side in sides.items():
        if suffix == ".npz":
            with np.load(path) as file:
                *parts, shape = (
                    file[f"{name}_sparse_{p}"] for p in ("data", "indices", "indptr", "shape")
                )
            stored = sparse.csr_array(tuple(parts), tuple(shape)).toarray()
        else:
            stored, table = np.zeros(side.sparse.shape), pl.read_parquet(path).filter(side=name)
            for row, (columns, values) in zip(stored, table[:, -2:].rows(), strict=True):
                row[columns] = values
        np.testing.assert_array_equal(stored, side.sparse.toarray())


def test_a_user_without_a_like_gets_popular_items_from_the_index_too():
    rated = pairs().with_columns(rating=pl.when(pl.col("user") == "u3").then(1).otherwise(5))
    model = Recommender(lam=4, positive_threshold=3).fit(rated)
    sides = export(model)
    with pytest.warns(DataWarning, match="u3"):
        table = model.recommend(k=5, exclude_seen=False)
    assert_index_agrees(sides["user"], sides["item"], table, 5)


@pytest.mark.parametrize(
    "settings", [{}, {"threshold": "free"}, {"geometry": "distance", "loss": "logistic"}], ids=str
)
def test_an_index_ranks_links_both_ways(settings):
    model = rough(LinkPredictor(lam=1, tol=0.05, **settings), links())
    sources, targets = export(model).values()
    assert_index_agrees(sources, targets, model.rank(k=4, exclude_seen=False), 4)
    back = model.rank(k=1, side="source", exclude_seen=False)
    best = (targets.vectors @ sources.vectors.T).max(axis=1)
    np.testing.assert_allclose(best, back["score"], atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "n_features", "as_sparse"),
    [
        ({}, 6, False),
        ({"geometry": "distance"}, 6, False),
        ({"loss": "softmax", "kernel": "rbf"}, 6, False),
        ({"residual": 1.0, "threshold": "free"}, 20, False),
        ({"residual": 1.0}, 6, True),
        ({"residual": 1.0, "loss": "softmax"}, 20, True),
    ],
    ids=str,
)
def test_rows_and_labels_give_the_log_odds(settings, n_features, as_sparse):
    X, Y = tagged(n_features)
    X = sparse.csr_array(X * (X > 0.8)) if as_sparse else X
    model = rough(MultiLabelClassifier(lam=1, tol=0.05, **settings), X, Y)
    rows, labels = export(model, queries=X).values()
    np.testing.assert_allclose(
        rows.vectors @ labels.vectors.T, model.decision_function(X), atol=2e-4
    )
    np.testing.assert_array_equal(export(model)["label"].vectors, labels.vectors)


@pytest.mark.parametrize("penalty", ["overlapped", "latent", "nuclear", "tucker", "ring"])
@pytest.mark.parametrize("shape", [(12, 9), (8, 7, 5)], ids=str)
def test_vectors_give_a_tensors_predictions(penalty, shape):
    model = rough(
        TensorCompleter(penalty=penalty, lam=0.5, tol=0.02, biases=True), tensor(shape)[1]
    )
    cells = np.indices(shape).reshape(len(shape), -1).T
    predicted, last = model.predict(cells).reshape(shape), model.index_names_[-1]
    queries = None if len(shape) == 2 else cells[:: shape[-1], :-1]
    sides = export(model, queries=queries)
    assert list(sides)[-1] == last
    rows, levels = sides.values()
    np.testing.assert_allclose(
        (rows.vectors @ levels.vectors.T).reshape(shape), predicted, atol=1e-3
    )


def assert_scores_agree(model, table):
    rows, targets = export(model, queries=table[:, :-1]).values()
    places = [targets.ids.tolist().index(each) for each in table[:, -1]]
    products = np.sum(rows.vectors * targets.vectors[places], axis=1)
    assert products.std() > 0.01
    np.testing.assert_allclose(products, model.score_pairs(table), atol=1e-4)
    (alone,) = export(model).values()
    np.testing.assert_array_equal(alone.vectors, targets.vectors)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"geometry": "distance"},
        {"loss": "logistic", "threshold": "free"},
        {"penalty": "nuclear"},
        {"penalty": "overlapped"},
    ],
    ids=str,
)
def test_vectors_give_the_scores_of_events(settings):
    model = rough(ContextRecommender(lam=0.5, tol=0.05, **settings), events())
    assert_scores_agree(model, events())


def test_vectors_give_the_scores_of_relations():
    assert_scores_agree(example("relations")[0], facts())
    with pytest.warns(DataWarning), pytest.raises(InputError, match="such as row 1"):
        export(example("relations")[0], queries=[("e1", "r0"), ("nobody", "r0")])


def test_what_vectors_of_events_cannot_carry_is_said():
    with pytest.warns(DataWarning, match="frequency=False"):
        export(example("context")[0])
    with pytest.raises(InputError, match="another vector in each context"):
        export(rough(ContextRecommender(lam=1, tol=0.1, penalty="latent"), events()))


def test_named_queries_choose_the_mode_that_is_ranked():
    model = example("complete")[0]
    first, second, third = model.index_names_
    sides = export(model, queries=pl.DataFrame({third: [4], first: [2]}))
    expected = model.predict([(2, level, 4) for level in range(10)])
    np.testing.assert_allclose(sides[second].vectors @ sides["row"].vectors[0], expected, atol=1e-4)
    np.testing.assert_array_equal(export(model, side=second)[second].vectors, sides[second].vectors)
    with pytest.raises(InputError, match="has no level 99"):
        export(model, queries=[(99, 0)])


def test_every_format_holds_the_same_ids_and_vectors(tmp_path):
    model = Recommender(lam=4).fit(nasty_pairs())
    for name in ("v.parquet", "v.npz", "v.tsv"):
        users, items = export(model, tmp_path / name).values()
    ids, vectors = [*users.ids, *items.ids], np.vstack([users.vectors, items.vectors])
    table = pl.read_parquet(tmp_path / "v.parquet")
    assert table["id"].to_list() == ids and set(NASTY) < set(ids)
    assert table["side"].to_list() == ["user"] * len(users.ids) + ["item"] * len(items.ids)
    np.testing.assert_array_equal(table["vector"].to_numpy(), vectors)
    with np.load(tmp_path / "v.npz", allow_pickle=False) as arrays:
        assert arrays["item_ids"].tolist() == items.ids.tolist()
        np.testing.assert_array_equal(arrays["user_vectors"], users.vectors)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "v.tsv", np.float32), vectors)
    header, *lines = (tmp_path / "v-metadata.tsv").read_text("utf-8").splitlines()
    assert header == "id\tside" and len(lines) == len(ids)
    assert all(line.count("\t") == 1 and "\x1b" not in line for line in lines)


def test_plain_embeddings_are_the_models_own():
    model = example("link")[0]
    (targets,) = export(model, side="target", embeddings=True).values()
    np.testing.assert_allclose(targets.vectors, model.target_embeddings_, rtol=1e-6)
    (own,) = export(example("regress")[0], embeddings=True).values()
    assert own.ids.tolist() == list(range(8))


@pytest.mark.parametrize(
    ("kind", "name", "arguments", "message"),
    [
        ("regress", "v.npz", {}, "ranks nothing"),
        ("recommend", "v.csv", {}, r"\.parquet, \.npz, \.tsv"),
        ("recommend", "v.npz", {"side": "film"}, "'user' or 'item'"),
        ("recommend", "v.npz", {"queries": ["u1"]}, "leave out the queries"),
        ("multilabel", "v.npz", {"side": "row"}, "needs queries"),
    ],
)
def test_a_refusal_writes_nothing(kind, name, arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export(example(kind)[0], tmp_path / name, **arguments)
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    example("multilabel")[0].save("m.npz")
    np.savetxt("rows.csv", tagged()[0], delimiter=",")
    assert run(["export", "m.npz", "rows.csv", "--side", "row", "-o", "v.parquet"]) == 0
    assert pl.read_parquet("v.parquet")["id"].to_list() == list(range(80))
    assert run(["export", "m.npz", "-o", "m.npz"]) == 2
    assert "also an input" in capsys.readouterr().err
