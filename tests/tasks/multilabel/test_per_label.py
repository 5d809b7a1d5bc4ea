"""Labels that are fitted apart: the stated problem, its bound, and very many labels."""

import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy import sparse
from scipy.special import expit, logit

from coembed import InputError, MultiLabelClassifier, NotOptimalWarning, export, load
from coembed.core.errors import DataWarning
from coembed.objective.assembly import FREE_SCALE
from coembed.solvers.options import Options
from coembed.storage.model_file import read_model, write_model
from coembed.tasks.multilabel.per_label import pattern
from coembed.tasks.multilabel.per_label.problem import Design, LabelWeights, PerLabelProblem


def tagged(n_rows, n_labels, seed=0, n_features=None):
    """Each row has two labels, a feature of each, and two others."""
    random, n_features = np.random.default_rng(seed), n_features or 2 * n_labels
    labels = random.integers(n_labels, size=(n_rows, 2))
    features = np.hstack([labels % n_features, random.integers(n_features, size=(n_rows, 2))])

    def matrix(columns, width):
        cells = np.arange(n_rows).repeat(columns.shape[1]), columns.ravel()
        return sparse.csr_array((np.ones(columns.size), cells), (n_rows, width)).sign()

    return matrix(features, n_features), matrix(labels, n_labels)


def fit(rows, labels, lam=0.3, sample_weight=None, **arguments):
    model = MultiLabelClassifier(lam=lam, per_label=True, **arguments)
    return model.fit(rows, labels, sample_weight=sample_weight)


@pytest.fixture(scope="module", params=["all", 1])
def small(request):
    """A model of rows with weights, a dense column and an unknown label, with its optimum."""
    rows, labels = (each.toarray() for each in tagged(70, 7, n_features=12))
    random = np.random.default_rng(1)
    rows[:, 11], weights, labels[3, 1] = random.normal(size=70), random.uniform(0.5, 2, 70), np.nan
    arguments = {"negatives": request.param, "residual": 2, "standardize": False, "tol": 1e-7}
    model = fit(sparse.csr_array(rows), labels, 1.5, weights, **arguments)
    fitted = model._fitted
    design = Design.of(rows, fitted.training_rows.labels.marks, weights, request.param, 0, 0)
    yes, known, unit = labels == 1, ~np.isnan(labels), weights.mean()
    rates = (weights @ yes / (weights @ known) * 70 + 0.5) / 71
    both, either = (yes.T * weights / unit) @ (rows != 0), weights / unit @ (rows != 0)
    ratios = (both + 0.5) / (np.outer(rates, either) + 0.5)
    ratios *= (np.outer(1 - rates, either) + 0.5) / (either - both + 0.5)
    shares = np.where((rows != 0).mean(axis=0) > 0.5, 1, 0.2 + np.abs(np.log(ratios)))
    shares *= (both > 0) * (rates / rates.mean())[:, None] ** -0.3
    counts = np.where(yes, 1, -1) * known * weights[:, None]
    if request.param != "all":
        counts[:] = 0
        for label in range(7):
            listed, own = design.shortlists.of(label)
            counts[listed, label] = own
        assert np.count_nonzero(counts) < 0.7 * counts.size
    basis = fitted.parameters.blocks[0].left.astype(float)
    shared, own, biases = cp.Variable((model.rank_, 7)), cp.Variable((12, 7)), cp.Variable((1, 7))
    scores = rows @ (basis @ shared + cp.multiply(np.sqrt(2 * shares.T), own))
    scores += np.ones((70, 1)) @ biases
    loss = cp.sum(cp.multiply(np.abs(counts), cp.logistic(cp.multiply(-np.sign(counts), scores))))
    penalty = cp.sum_squares(shared) + cp.sum_squares(own)
    penalty += 0.1 * cp.sum_squares(biases - logit(rates)[None])
    return model, rows, PerLabelProblem(design, 2.0), minimum(loss + penalty / 2), scores.value


def test_the_documented_objective_is_what_is_certified(small):
    model, rows, _, optimum, scores = small
    assert model.certificate_.status == "optimal" and 0 < model.rank_ < 7
    assert model.certificate_.lower_bound <= optimum * (1 + 1e-8)
    assert model.certificate_.objective == pytest.approx(optimum, rel=2e-7)
    np.testing.assert_allclose(model.decision_function(rows), scores, atol=0.01)


@pytest.mark.parametrize("noise", [1e-3, 0.03, 0.3, 30])
def test_the_bound_holds_at_any_weights(small, noise):
    (model, _, problem, optimum, _), random = small, np.random.default_rng(0)
    left, right, free = model._fitted.parameters.arrays()
    for _ in range(5):
        own = model._fitted.own_weights.copy()
        own.data, *moved = (a + random.normal(0, noise, a.shape) for a in (own.data, right, free))
        at = LabelWeights(model._fitted.parameters.with_arrays([left, *moved]), own)
        found = problem.certify(1.5, at, Options(), "budget")
        assert found.lower_bound <= optimum * (1 + 1e-8) <= found.objective * (1 + 2e-8)
        assert noise > 0.01 or found.lower_bound > 0.99 * optimum


def test_the_kernel_gives_the_objective_and_the_gradient_of_numpy(small):
    model, rows, problem, *_ = small
    regressions = problem._regressions(model._fitted.parameters.blocks[0].left)
    shared, values = (np.random.default_rng(0).normal(size=a.shape) for a in regressions.zero())
    ridges, own = regressions.ridges.to_scipy().toarray(), regressions.ridges.with_values(values)
    listed, counts = regressions.lists.of(2)
    used = ridges[2] > 0
    inputs = np.hstack([regressions.dense, rows[:, used]])[listed]
    weights = np.append(shared[2], own.to_scipy().toarray()[2, used])
    ridge = np.concatenate([[FREE_SCALE**-2], np.ones(model.rank_), ridges[2, used]])
    margins = np.sign(counts) * (inputs @ weights + regressions.offsets[2])
    gradient = ridge * weights - (counts * expit(-margins)) @ inputs
    value = np.abs(counts) @ np.logaddexp(0, -margins) + ridge @ weights**2 / 2
    found = regressions._run((shared, values), slice(2, 3), 0, 0.0, np.inf)
    assert found == pytest.approx((value, gradient @ (gradient / ridge) / 2), rel=1e-9)


def test_a_shortlist_has_the_alike_rows_and_stands_for_all():
    rows, labels = tagged(600, 60)
    weights = np.random.default_rng(0).uniform(0.5, 2, 600)
    lists = Design.of(rows, labels, weights, 3, 0, 0).shortlists
    for label in (0, 31, 59):
        (listed, counts), yes = lists.of(label), labels[:, [label]].toarray().ravel() > 0
        assert np.unique(listed).size == listed.size == yes.sum() + 3 * (yes.sum() + 10)
        assert np.array_equal(np.sort(listed[counts > 0]), np.flatnonzero(yes))
        assert np.abs(counts).sum() == pytest.approx(weights.sum())
        assert set(rows[:, [label]].nonzero()[0]) <= set(listed)


def test_a_label_past_its_room_keeps_the_telling_features(monkeypatch):
    monkeypatch.setattr(pattern, "_MAX_WEIGHTS", 3 * 20)
    own = fit(*tagged(300, 20))._fitted.own_weights
    assert np.all(np.diff(own.indptr) == 3) and own.diagonal().all()


def test_many_labels_need_no_array_of_rows_by_labels(monkeypatch):
    monkeypatch.setattr("coembed.tasks.multilabel.objective._BLOCK_CELLS", 1 << 16)
    (rows, labels), test = tagged(8000, 2000), tagged(1000, 2000, seed=1)
    fit(rows[:50], labels[:50, :9]).predict_labels(rows[:9])  # Imports and compiles.
    tracemalloc.start()
    model = fit(rows, labels, negatives=2, max_rank=4)
    result, listed = model.evaluate(*test, k=2), model.predict_labels(test[0], k=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8000 * 2000  # Half of a float32 for each pair.
    assert model.certificate_.status == "optimal"
    assert result["precision@2"] == test[1][listed["row"], listed["label"]].mean() > 0.5
    assert result["psp@2"] > 0.5 > 0.01 > result["baseline"]["psp@2"]


def test_auto_fits_a_large_problem_apart_and_calibrates_it(monkeypatch):
    monkeypatch.setattr("coembed.tasks.multilabel.settings._MOST_WEIGHTS_TO_SEARCH", 1000)
    (rows, labels), test = tagged(2000, 30), tagged(2000, 30, seed=1)
    model = MultiLabelClassifier().fit(rows, labels)
    assert (model.per_label_, model.decision_) == (True, "hamming")
    chances, truth = model.predict_proba(test[0]), test[1].toarray()
    assert chances[chances > 0.3].mean() == pytest.approx(truth[chances > 0.3].mean(), abs=0.03)
    assert model.verify(rows[::-1], labels[::-1])
    with pytest.warns(DataWarning, match="sparse"):
        queries, targets = export(model, queries=test[0]).values()
    scores = queries.vectors @ targets.vectors.T + queries.sparse @ targets.sparse.T
    np.testing.assert_allclose(scores, model.decision_function(test[0]), atol=1e-4)
    assert not MultiLabelClassifier(lam=1e4).fit(rows, labels).per_label_


def test_dense_rows_are_shortlisted_by_their_values():
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(40, 16)), random.integers(40, size=1200)
    rows = centres[labels] + random.normal(0, 0.5, (1200, 16))
    model = fit(rows[:900], labels[:900], negatives=3)
    assert model.score(rows[900:], labels[900:]) > 0.95
    assert model.verify(rows[:900], labels[:900])


def test_threads_change_nothing_and_a_deadline_leaves_a_true_certificate():
    rows, labels = tagged(1500, 40)
    one, two = (fit(rows, labels, negatives=5, n_jobs=n).certificate_ for n in (1, 2))
    with pytest.warns(NotOptimalWarning, match="time ran out"):
        late = fit(rows, labels, negatives=5, max_time=0).certificate_
    assert one == two
    assert late.status == "budget" and late.lower_bound <= one.lower_bound < late.objective


def test_verify_finds_other_data_and_every_altered_array(tmp_path):
    rows, labels = tagged(200, 12)
    fit(rows, labels, negatives=2).save(path := tmp_path / "model")
    assert load(path).verify(rows, labels)
    assert not load(path).verify(rows, labels[::-1])
    header, arrays = read_model(path)
    names = [name for name, array in arrays.items() if array.dtype.kind == "f" and array.size]
    for name in [*names, "own_weights/indices"]:
        other = arrays[name].copy()
        other.flat[0] += 1
        write_model(tmp_path / "altered", header, {**arrays, name: other})
        assert not load(tmp_path / "altered").verify(rows, labels), name
    model = load(path)
    record = model._state.record
    other = replace(record, settings=replace(record.settings, negatives=3))
    model._state = replace(model._state, record=other)
    assert not model.verify(rows, labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"per_label": True, "loss": "hinge"}, "do not go with loss='hinge'"),
        ({"negatives": 5, "kernel": "rbf"}, "do not go with kernel='rbf'"),
        ({"negatives": 5, "per_label": False}, "Set per_label=True"),
        ({"decision": "f1"}, "'micro_f1'"),
    ],
)
def test_what_does_not_go_with_it_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        MultiLabelClassifier(lam=1, **arguments).fit(*tagged(30, 4))


def test_an_earlier_model_is_a_start_for_other_labels_and_rows():
    rows, labels = tagged(600, 20)
    lists = [set(map(str, row.nonzero()[0])) for row in labels]
    model = fit(rows[:570], [own - {"12"} for own in lists[:570]], warm_start=True)
    with pytest.warns(NotOptimalWarning):  # Without time, a fit ends where it starts.
        starts = model.set_params(max_time=0).fit(rows, lists), fit(rows, lists, max_time=0)
    warm, cold, best = (each.certificate_.objective for each in (*starts, fit(rows, lists)))
    assert best < warm < best + 0.25 * (cold - best)
