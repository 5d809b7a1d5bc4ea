"""`MultiLabelClassifier`, as its user sees it."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import getitem

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import cvxpy_loss, distance_scores, minimum
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from coembed import DataWarning, InputError, MultiLabelClassifier, load
from coembed.linalg.features import centred
from coembed.objective.catalogue import LOSSES
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.multilabel.objective import label_objective

RULE_LOSSES = [name for name in LOSSES if name != "squared"]


def tagged(n_rows, n_features=8, n_labels=6, seed=0):
    """Return rows and labels drawn from one logistic model of rank 2."""
    model = np.random.default_rng(99)
    weights = model.normal(size=(n_features, 2)) @ model.normal(size=(2, n_labels))
    random = np.random.default_rng(seed)
    rows = random.normal(size=(n_rows, n_features))
    return rows, (rows @ weights - 1 + random.logistic(size=(n_rows, n_labels)) > 0).astype(int)


X, Y = tagged(150)
X_TEST, Y_TEST = tagged(2000, seed=1)


def fit(rows=X, labels=Y, lam=0.5, **arguments):
    given = {
        n: arguments.pop(n) for n in ("sample_weight", "label_features", "closer") if n in arguments
    }
    return MultiLabelClassifier(lam=lam, **arguments).fit(rows, labels, **given)


def expected_failures(_):
    reason = "features are scaled without weights, and fits agree only to within tol"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MultiLabelClassifier(lam=0.1)], expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("geometry", ["alignment", "distance"])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_documented_objective_is_what_is_certified(geometry, kind):
    rows, labels = X[:14, :4] * (X[:14, :4] > -0.5), Y[:14, :3].astype(float)
    labels[3, 1], weights = np.nan, np.linspace(0.5, 2, 14)
    arguments = {"ridge": 0.2, "residual": 0.3, "standardize": False, "tol": 1e-6}
    model = fit(kind(rows), labels, geometry=geometry, sample_weight=weights, **arguments)
    residual = cp.Variable((4, 3))
    if geometry == "alignment":
        block = cp.Variable((4, 4))  # The last column is the null label's.
        scores, norm = rows @ block, cp.normNuc(block)
    else:
        block, joint = cp.Variable((8, 8), PSD=True), sparse.block_diag([rows, np.eye(4)]).toarray()
        scores, norm = distance_scores(joint[:14], joint[14:], block), cp.trace(block)
    signs = np.column_stack([np.nan_to_num(2 * labels - 1), np.zeros(14)])
    loss = cvxpy_loss("logistic", signs, scores + rows @ residual @ np.eye(3, 4), weights)
    optimum = minimum(
        loss + 0.5 * norm + 0.1 * cp.sum_squares(block) + cp.sum_squares(residual) / 0.6
    )
    assert model.certificate_.lower_bound <= optimum * (1 + 1e-7)
    assert model.certificate_.objective == pytest.approx(optimum, rel=2e-6)
    fitted = scores.value + rows @ residual.value @ np.eye(3, 4)
    np.testing.assert_allclose(
        model.decision_function(rows), fitted[:, :3] - fitted[:, 3:], atol=0.02
    )


@pytest.mark.parametrize("geometry", ["alignment", "distance"])
@pytest.mark.parametrize("loss", RULE_LOSSES)
def test_every_loss_learns_survives_saving_and_verifies(loss, geometry, tmp_path):
    model = fit(loss=loss, geometry=geometry, tol=0.01)
    result = model.evaluate(X_TEST, Y_TEST)
    assert result["auc"] > 0.8 > result["baseline"]["auc"]
    assert result["log_loss"] < result["baseline"]["log_loss"]
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert np.array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))
    assert loaded.verify(X, Y)
    assert not loaded.verify(X, 1 - Y)


def test_sparse_rows_are_centred_like_dense_ones():
    rows, labels, settings = np.abs(X) * (X > 0.3), sparse.csr_array(Y * 1.0), fit()._fitted
    form = replace(settings.record.settings, residual=2.0)
    objectives = [
        label_objective(centred(each, rows.mean(0)), labels, np.ones(150), settings.targets, form)
        for each in (rows, sparse.csr_array(rows))
    ]
    dense, thin = (FactoredProblem(o).solve(0.5, None, Options(tol=1e-6)) for o in objectives)
    assert thin.certificate.status == "optimal"
    assert thin.certificate.objective == pytest.approx(dense.certificate.objective, rel=2e-6)
    model = fit(sparse.csr_array(rows), residual=2.0)
    assert model.predict_proba(rows).mean(axis=0) == pytest.approx(Y.mean(axis=0), abs=0.01)


def test_whole_weights_are_repeated_rows():
    weights = np.arange(len(X)) % 3
    weighted = fit(sample_weight=weights, standardize=False, tol=1e-6)
    repeated = fit(X.repeat(weights, 0), Y.repeat(weights, 0), standardize=False, tol=1e-6)
    assert weighted.certificate_.objective == pytest.approx(
        repeated.certificate_.objective, rel=2e-6
    )


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_automatic_settings_give_calibrated_probabilities(loss):
    model = MultiLabelClassifier(loss=loss, kernel="linear", tol=0.01).fit(X, Y)
    chances = model.predict_proba(X_TEST)
    assert np.array_equal(model.predict(X_TEST), chances > 0.5)
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        inside = (low < chances) & (chances <= low + 0.2)
        assert Y_TEST[inside].mean() == pytest.approx(chances[inside].mean(), abs=0.1)


def test_auto_finds_the_kernel_that_circles_need(tmp_path):
    (rows, labels), test = (
        make_circles(120, noise=0.1, factor=0.4, random_state=s) for s in (0, 1)
    )
    model = MultiLabelClassifier().fit(rows, np.array(["in", "out"])[labels])
    assert set(model.path_["kernel"]) == {"linear", model.kernel_} == {"linear", "rbf"}
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").score(test[0], np.array(["in", "out"])[test[1]]) > 0.95


def test_a_precomputed_kernel_is_the_same_problem_and_is_repaired_if_need_be():
    gamma = 1 / (2 * X.var(axis=0).sum())
    own = fit(kernel="rbf", standardize=False, tol=1e-5)
    given = fit(rbf_kernel(X, gamma=gamma), kernel="precomputed", standardize=False, tol=1e-5)
    new = given.decision_function(rbf_kernel(X_TEST, X, gamma=gamma))
    np.testing.assert_allclose(new, own.decision_function(X_TEST), atol=0.02)
    noisy = rbf_kernel(X) + np.random.default_rng(0).normal(0, 0.2, (len(X), len(X)))
    with pytest.warns(DataWarning) as caught:
        fit(noisy, kernel="precomputed")
    assert ["symmetric" in str(caught[0].message), "negative" in str(caught[1].message)] == [
        True,
        True,
    ]


def test_a_sample_of_landmarks_stands_in_for_many_rows(monkeypatch, tmp_path):
    monkeypatch.setattr("coembed.features.kernel_map._MAX_LANDMARKS", 40)
    fit(sparse.csr_array(X), kernel="polynomial").save(tmp_path / "m")
    assert load(tmp_path / "m").evaluate(X_TEST, Y_TEST)["auc"] > 0.8


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_badly_scaled_constant_and_repeated_columns_are_certified(kind):
    def spoiled(rows):
        return kind(np.column_stack([rows * [1e12, 1e-9, *[1] * 6], 0 * rows[:, 0], rows[:, 2]]))

    assert fit(spoiled(X)).evaluate(spoiled(X_TEST), Y_TEST)["auc"] > 0.85


def test_every_form_of_labels_gives_the_same_fit():
    names = np.array(list("abcdef"))
    sets = [set(names[row > 0]) for row in Y]
    table = pd.DataFrame(X).add_prefix("x")
    expected = fit(table).certificate_
    forms = [
        *((table, form) for form in (2 * Y - 1, sparse.csr_array(Y), Y.tolist(), sets)),
        (table, pd.DataFrame(Y > 0, columns=names)),
        (table.assign(**dict(zip(names, Y.T, strict=True))), names.tolist()),
        (table.assign(topic=[sorted(row) for row in sets]), "topic"),
        (table.assign(tags=["; ".join(row) for row in sets]), None),
        (table.assign(tags=[str(sorted(map(str, row))) for row in sets]), None),
        (table.assign(row_id=range(150)), pd.Series([";".join(row) for row in sets])),
    ]
    for rows, labels in forms:
        assert fit(rows, labels, label_separator=";").certificate_ == expected


def test_tables_are_encoded_aligned_by_name_and_saved(tmp_path):
    random = np.random.default_rng(0)
    words, colours = random.choice(["cheap", "fresh"], 80), random.choice(["red", "blue"], 80)
    sizes, toppings = random.normal(size=80), random.choice(["nuts;jam", "jam", "nuts"], 80)
    table = pd.DataFrame(
        {
            "id": [f"p{k}" for k in range(80)],
            "note": [f"very {word} item number {k}" for k, word in enumerate(words)],
            "colour": colours,
            "size": np.where(np.arange(80) == 3, np.nan, sizes),
            "toppings": toppings,
        }
    )
    labels = np.column_stack([words == "fresh", colours == "red", sizes > 0, toppings != "jam"])
    fit(table, labels, lam=0.02, label_separator=";").save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert list(model.feature_types_.values()) == ["ignore", "text", "category", "number", "list"]
    shuffled = table[table.columns[::-1]].drop(columns="id").assign(spare=0)
    assert (model.predict(shuffled) == labels).mean() > 0.98
    assert isinstance(model.predict_labels(table.assign(colour="green"), k=2), pd.DataFrame)
    with pytest.raises(InputError, match="'colour'"):
        model.predict(table.drop(columns="colour"))


def test_grouped_digits_are_numbers_and_units_are_flagged():
    sizes = [f"{k} 000,5" for k in range(1, 151)]
    table = pl.DataFrame({"size": sizes, "mass": [f"{k}kg" for k in range(150)]})
    with pytest.warns(DataWarning, match="'mass' is not used"):
        assert fit(table, lam=5).feature_types_ == {"size": "number", "mass": "ignore"}


def test_sets_of_names_are_sorted_as_scikit_learn_sorts_them():
    names = np.array(["rock", "pop", "blues", "folk", "jazz", "metal"])
    assert fit(labels=[set(names[row > 0]) for row in Y]).classes_.tolist() == sorted(names)


def test_an_absent_indicator_column_is_unknown_and_no_rows_are_refused():
    table, labels = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y, columns=list("abcdef"))
    model = fit(table, labels)
    assert model.evaluate(table, labels.drop(columns="c")) == model.evaluate(
        table, labels.assign(c=np.nan)
    )
    assert model.feature_names_in_.tolist() == list(table)
    with pytest.raises(InputError, match="no rows"):
        model.predict(table[:0])


def test_predict_labels_lists_the_predicted_or_the_best():
    model = fit(labels=pd.DataFrame(Y, columns=list("abcdef")))
    chances, listed = model.predict_proba(X[:20]), model.predict_labels(X[:20])
    rows, columns = np.nonzero(chances > 0.5)
    assert set(listed.select("row", "label").rows()) == set(
        zip(rows, model.classes_[columns], strict=True)
    )
    assert model.predict_labels(X[:20], k=1)["score"].to_list() == chances.max(axis=1).tolist()


@pytest.mark.parametrize("geometry", ["alignment", "distance"])
def test_embeddings_give_the_scores(geometry):
    model = fit(loss="softmax", labels=Y.argmax(axis=1), geometry=geometry, standardize=False)
    u, v = model.transform(X), model.label_embeddings_
    scores = u @ v.T if geometry == "alignment" else -((u[:, None] - v) ** 2).sum(axis=2)
    np.testing.assert_allclose(
        model.decision_function(X), scores - scores.mean(1)[:, None], atol=1e-9
    )


def test_new_labels_are_scored_from_their_features(tmp_path):
    described = np.random.default_rng(0).normal(size=(14, 3))
    truth, test_truth = (rows[:, :3] @ described.T > 0 for rows in (X, X_TEST))
    model = fit(labels=truth[:, :10], label_features=described[:10])
    assert (model.predict(X_TEST, label_features=described[10:]) == test_truth[:, 10:]).mean() > 0.9
    result = model.evaluate(X_TEST, test_truth[:, 10:], label_features=described[10:])
    assert result["hamming"] < 0.1 < result["baseline"]["hamming"]
    table = pl.DataFrame(described).insert_column(0, pl.Series("label", range(14))).reverse()
    fit(labels=truth[:, :10], label_features=table).save(tmp_path / "m")
    model = load(tmp_path / "m")
    everything = model.decision_function(X, label_features=table)
    np.testing.assert_allclose(everything[:, ::-1][:, :10], model.decision_function(X), atol=1e-9)


def test_closer_reverses_an_order_and_is_certified(tmp_path):
    def squares(model):
        return ((model.label_embeddings_ - model.label_embeddings_[0]) ** 2).sum(axis=1)

    free = fit(geometry="distance")
    _, near, *_, far = np.argsort(squares(free))
    model = fit(geometry="distance", closer=[(0, far, near)])
    assert squares(model)[far] + 0.0999 <= squares(model)[near]
    assert model.certificate_.lower_bound > free.certificate_.objective
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").verify(X, Y)


def test_it_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), MultiLabelClassifier()).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"multilabelclassifier__lam": [0.5, 1e4]}, cv=2).fit(X, Y)
    assert search.best_estimator_[-1].lam_ == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "squared"}, "loss='squared' cannot be used"),
        ({"loss": "auc", "surrogate": "hinge"}, "does not go with"),
        ({"geometry": "distance", "threshold": "free"}, "needs geometry='alignment'"),
        ({"loss": "owa", "owa_weights": [1, 2]}, "never rise"),
        ({"loss": "owa", "owa_weights": [1, -1]}, "never go below 0"),
        ({"owa_weights": "top1"}, "has no owa_weights"),
        ({"closer": [(0, 1, 2)], "geometry": "alignment"}, "needs geometry='distance'"),
        ({"closer": [(0, 1, 9)], "geometry": "distance"}, "9 is not a label"),
        (
            {"closer": [(0, 1, 2), (3, 4, 5), (2, 0, 1), (1, 2, 0)], "geometry": "distance"},
            "cannot all hold: 0 closer to 1 than to 2; 2 closer to 0 than to 1; 1 closer",
        ),
        ({"labels": 2 * Y}, "2 is not an indicator"),
        ({"labels": np.where(Y, 1, np.nan)}, "Write 0 where"),
        ({"labels": ["a,b", "a", "b, c"] * 50}, "'a,b' could be one label or several"),
        ({"labels": ["a", "", "b"] * 50}, "row 1.*label is missing"),
        ({"labels": Y[1:]}, "X has 150 rows and Y has 149"),
        ({"label_features": np.eye(5)}, "5 rows for 6 labels"),
        ({"sample_weight": -np.ones(150)}, "none of them negative"),
        ({"kernel": "precomputed"}, "square"),
        ({"rows": pl.DataFrame({"size": [1.0, np.inf] * 75})}, "row 1.*'size'.*not a finite"),
        (
            {"rows": pl.DataFrame({"x": [1, 2], "t": ["a;b", "a"]}), "labels": "t"},
            "one label or several",
        ),
    ],
)
def test_what_cannot_be_used_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**arguments)


TAGS = pl.DataFrame(
    {
        "id": [f"p{k}" for k in range(40)],
        "size": X[:40, 0],
        "note": [f"an item of batch{k % 7} and lot{k}" for k in range(40)],
        "colour": ["red", "blue", "red", "green"] * 10,
        "parts": [["lid"], ["lid", "cup"], [], ["cup"], ["tray"]] * 8,
        "tags": [[f"t{k}" for k in np.flatnonzero(row)] for row in Y[:40]],
        "trust": np.linspace(0.5, 2, 40),
    }
)


def test_the_roles_of_columns_are_reported():
    model = fit(TAGS, None, sample_weight="trust")
    assert (model.columns_, model.unused_columns_) == ({"label": "tags", "weight": "trust"}, ["id"])
    assert (fit().columns_, fit().unused_columns_) == ({}, [])


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (TAGS.rename({"colour": "class"}), None, "could be 'class' or 'tags'.*--label"),
        (TAGS.drop("tags"), None, "not clear which column is the label.*--label"),
        (TAGS.select("colour", x="size", y=Y[:40, 0]), None, "could be 'y' or 'colour'"),
        (TAGS.drop("tags"), TAGS["colour"], "'colour': it repeats the labels"),
        (TAGS.with_columns(colour_id=TAGS["colour"].rank("dense")), "colour", "'colour_id': it"),
        (pd.DataFrame(Y, columns=[*"abcdef"]), pd.DataFrame(Y[:, :2], columns=[*"ab"]), "'a': it"),
    ],
)
def test_doubt_about_the_label_column_is_an_error(rows, labels, message):
    with pytest.raises(InputError, match=message):
        fit(rows, labels)


def test_a_feature_that_matches_the_labels_is_flagged_until_its_kind_is_set():
    table = TAGS.select("size", "colour", shade=pl.col("colour").str.head(1))
    with pytest.warns(DataWarning, match="'shade' matches the labels"):
        fit(table, "colour")
    assert fit(table, "colour", feature_types={"shade": "ignore"}).unused_columns_ == ["shade"]


def test_an_update_without_rows_changes_nothing(tmp_path):
    model = fit(TAGS, None)
    before = model.predict_proba(TAGS)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "header.csv").write_text(",".join(TAGS.columns) + "\n")
    files = [(tmp_path / "empty.csv",), (tmp_path / "header.csv",)]
    for batch in [(TAGS[:0],), (pd.DataFrame(),), ([],), ([], []), (X[:0], Y[:0]), *files]:
        with pytest.warns(DataWarning, match="no rows"):
            assert model.update(*batch) is model
        with pytest.raises(InputError, match=r"no rows|empty"):
            model.update(*batch, replace=True)
    with pytest.raises(InputError, match="but Y has"):
        model.update(X[:0], Y)
    assert np.array_equal(model.predict_proba(TAGS), before)


def test_a_batch_is_added_again_only_when_asked():
    model = fit(TAGS, None, sample_weight="trust")
    with pytest.raises(InputError, match="allow_repeat"):
        model.update(TAGS)
    assert model.update(TAGS, allow_repeat=True).verify(pl.concat([TAGS, TAGS]))


def altered_files(path):
    """Yield a name, a header and arrays for each way to alter what follows from the data."""
    header, arrays = read_model(path)
    for name, array in arrays.items():
        if array.size and (array.dtype.kind == "f" or array.dtype == np.uint8):
            other = array.copy()
            other.flat[0] += 1
            yield name, header, {**arrays, name: other}
    places = [("calibration", "slope"), ("calibration", "offset"), ("n_rows",)]
    places += [("kernel_map", "gamma")] * (header["kernel_map"]["kind"] == "rbf")
    for k, code in enumerate(header["encoder"]["columns"] or ()):
        places += [
            ("encoder", "columns", k, part, 0) for part in ("terms", "numbers") if code[part]
        ]
    for *parents, last in places:
        holder = reduce(getitem, parents, other := deepcopy(header))
        holder[last] += "x" if isinstance(holder[last], str) else 1
        yield (*parents, last), other, arrays


@pytest.mark.parametrize(
    ("rows", "labels", "arguments"),
    [
        (TAGS, None, {"sample_weight": "trust", "loss": "auc"}),
        (TAGS, None, {"standardize": False, "lam": 1e4}),  # All scores are 0, whatever the rows.
        (X[:40], Y[:40], {"kernel": "rbf", "lam": 1e4}),
        (X[:40], Y[:40], {"lam": 1e4}),
        (sparse.csr_array(X[:40]), Y[:40], {"lam": 1e4}),
        (rbf_kernel(X[:40]), Y[:40], {"kernel": "precomputed", "lam": 1e4}),
    ],
)
def test_verify_recomputes_what_the_objective_does_not_show(rows, labels, arguments, tmp_path):
    fit(rows, labels, **arguments).save(path := tmp_path / "model")
    assert load(path).verify(rows, labels)
    if arguments.get("kernel") != "precomputed":
        order = np.arange(40)[::-1]
        assert load(path).verify(rows[order], None if labels is None else labels[order])
    passed = []
    for name, header, arrays in altered_files(path):
        write_model(tmp_path / "altered", header, arrays)
        with suppress(InputError):
            passed += [name] * bool(load(tmp_path / "altered").verify(rows, labels))
    assert passed == []


def test_it_routes_metadata_and_shows_itself_as_scikit_learn_expects():
    weights = np.linspace(0.5, 2, len(X))
    with config_context(enable_metadata_routing=True):
        model = MultiLabelClassifier(lam=0.5).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model.set_score_request(sample_weight=True))
        assert pipeline.fit(X, Y, sample_weight=weights).score(X, Y) == model.score(X, Y)
        assert pipeline.score(X, Y, sample_weight=weights) == model.score(X, Y, weights)
        assert make_pipeline(MultiLabelClassifier(lam=0.5)).fit(X, Y).score(X, Y) > 0
    assert model.verify(X, Y, sample_weight=weights)
    for each in (model, MultiLabelClassifier(), fit(TAGS, None)):
        assert "fit" in dir(each)
        assert "MultiLabelClassifier" in each._repr_mimebundle_()["text/html"]


def test_the_weights_in_an_arff_file_are_fitted_kept_and_verified(tmp_path):
    top, weights = "@relation r\n@attribute x real\n@attribute class {a,b}\n@data\n", [1, 2, 4] * 4
    rows = [f"{X[k, 0]},{'ab'[Y[k, 0]]}" for k in range(12)]
    marked = [f"{row},{{{weight}}}" for row, weight in zip(rows, weights, strict=True)]
    for name, lines in {"plain": rows, "marked": marked, "twice": 2 * marked}.items():
        (tmp_path / name).write_text(top + "\n".join(lines))
    model = fit(tmp_path / "marked", "class")
    assert (
        model.certificate_ == fit(tmp_path / "plain", "class", sample_weight=weights).certificate_
    )
    assert model.verify(tmp_path / "marked")
    assert not model.verify(tmp_path / "plain")
    assert model.update(tmp_path / "marked", allow_repeat=True).verify(tmp_path / "twice")
