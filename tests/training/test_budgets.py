"""`max_time`: wherever the deadline falls, little follows it, and the result can be trusted."""

import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from coembed import (
    ContextRecommender,
    LinkPredictor,
    MultiLabelClassifier,
    NotOptimalWarning,
    Recommender,
    TensorCompleter,
    TensorRegressor,
    load,
)
from coembed.linalg import lbfgs
from coembed.linalg.features import DenseFeatures
from coembed.linalg.ridge import ridge_regression
from coembed.solvers import baselines, factored, sparse_regression, sweeps
from coembed.solvers.grow import SubspaceIteration
from coembed.solvers.multilinear import admm, dense, nuclear
from coembed.tasks.triples.problems import overlapped

FIXTURES = Path(__file__).parents[1] / "fixtures"
RATINGS = pl.read_csv(FIXTURES / "generated-ratings.csv").drop("rating")
READINGS = pl.read_csv(FIXTURES / "generated-readings.csv")
TAGS = pl.read_csv(FIXTURES / "generated-tags.csv").drop("trust")
ROLES = {"source": "a", "relation": "b", "target": "c"}
_cells = np.indices((12, 3, 12)).reshape(3, -1).T
GRAPH = pl.DataFrame(_cells[_cells.sum(axis=1) % 4 == 0], ["a", "b", "c"]).cast(str)

# One call of each is one tick of the clock.
WORK = {
    "iteration": [(lbfgs._History, "descent"), (admm._Iteration, "_step"), (baselines, "_shrunk")],
    "half sweep": [(sweeps._HalfSweep, "take")],
    "search for directions": [(SubspaceIteration, "survey"), (nuclear.GrownTerms, "_best_terms")],
    "items": [(sparse_regression, "regress_targets")],
    "certificate": [
        (factored, "certify"),
        (baselines, "certify"),
        (dense.DenseProblem, "bracket"),
        (overlapped._QueryObjective, "bracket"),
        (nuclear.GrownTerms, "certify"),
    ],
}


@pytest.fixture
def work(monkeypatch):
    """Return the log of work, whose length is the time."""
    log = []

    def counted(function, kind):
        def wrapper(*arguments, **named):
            log.append(kind)
            return function(*arguments, **named)

        return wrapper

    for kind, places in WORK.items():
        for owner, name in places:
            monkeypatch.setattr(owner, name, counted(getattr(owner, name), kind))
    monkeypatch.setattr(time, "monotonic", lambda: float(len(log)))
    return log


def tagger(**arguments):
    return MultiLabelClassifier(label_separator=";", **arguments), TAGS


def graph(**arguments):
    return LinkPredictor(**ROLES, **arguments), GRAPH


def regressor(**arguments):
    return TensorRegressor(task_columns=["site", "day"], **arguments), READINGS


KINDS = {
    "squared": (Recommender(), RATINGS),
    "item term": (Recommender(item_to_item=1), RATINGS),
    "links": (LinkPredictor(), RATINGS),
    **{loss: tagger(loss=loss) for loss in ("logistic", "hinge", "owa")},
    **{solver: tagger(solver=solver) for solver in baselines.SOLVERS},
    "events": (ContextRecommender(), GRAPH),
    "translation": graph(geometry="distance"),
    **{f"graph {p}": graph(penalty=p) for p in ("auto", "latent", "overlapped", "nuclear")},
    **{
        f"tensor {penalty}": (TensorCompleter(penalty=penalty), READINGS)
        for penalty in ("auto", "latent", "overlapped", "envelope", "nuclear", "tucker", "ring")
    },
    "regression": regressor(),
}


def answers(model, data):
    if hasattr(model, "score_pairs"):
        return model.score_pairs(data)
    if isinstance(model, MultiLabelClassifier):
        return model.decision_function(data.drop("tags"))
    return model.predict(data.drop("value"))


def run_until(deadline, work, model, action):
    """Run `action`, and check what followed the deadline, and that the user was told."""
    model.set_params(max_time=deadline)
    work.clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    late, told = Counter(work[deadline:]), [str(each.message) for each in caught]
    assert {each.category for each in caught} <= {NotOptimalWarning}, told
    if model.certificate_.status == "budget":
        assert any("stopped by max_time" in each or "time ran out" in each for each in told), told
    # The step in hand, the scale of lam, and the last fit's first step. A step of ADMM holds up to
    # two of L-BFGS, and a search for directions is made in each of up to three blocks.
    assert late["iteration"] + late["half sweep"] / 2 <= 5, late
    assert late["search for directions"] <= 6, late
    assert late["certificate"] <= 1, late
    assert late["items"] <= 1, late  # For their part of the certificate.


@pytest.mark.parametrize("lam", [0.05, "auto"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_deadline_is_kept_and_leaves_a_sound_model(kind, lam, work, tmp_path):
    template, data = KINDS[kind]
    certificates = []
    for deadline in (0, 2, 7, 30):
        model = type(template)(**template.get_params()).set_params(lam=lam, tol=1e-4, n_jobs=1)
        run_until(deadline, work, model, lambda model=model: model.fit(data))
        assert deadline or model.certificate_.status == "budget"
        assert np.isfinite(answers(model, data)).all()
        assert model.verify(data)
        certificates.append(model.certificate_)
    model.save(tmp_path / "cut")
    assert load(tmp_path / "cut").certificate_ == model.certificate_
    if lam != "auto":  # They are all of one problem.
        assert max(c.lower_bound or 0 for c in certificates) <= min(
            c.objective for c in certificates
        )


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_keeps_the_deadline(kind, work):
    template, data = KINDS[kind]
    model = type(template)(**template.get_params()).set_params(lam=0.05, tol=1e-4, n_jobs=1)
    run_until(20, work, model, lambda: model.fit(data[5:]))
    run_until(0, work, model, lambda: model.update(data[:5]))
    assert model.certificate_.status == "budget"
    assert model.verify(pl.concat([data[5:], data[:5]]))


@pytest.mark.parametrize("kind", ["squared", "links", "graph nuclear", "tensor nuclear"])
def test_without_any_time_a_fit_still_finds_directions(kind):
    template, data = KINDS[kind]
    model = type(template)(**template.get_params()).set_params(lam=0.05, max_time=0)
    with pytest.warns(NotOptimalWarning):
        assert model.fit(data).rank_ > 0


@pytest.mark.parametrize("penalty", ["tucker", "train", "ring"])
def test_a_random_start_is_left_no_worse_than_the_mean(penalty):
    with pytest.warns(NotOptimalWarning):
        model = TensorCompleter(penalty=penalty, lam=0.05, max_time=0, biases=False).fit(READINGS)
    errors = answers(model, READINGS) - READINGS["value"].to_numpy()
    assert np.mean(errors**2) <= READINGS["value"].var(ddof=0)


def test_conjugate_gradients_end_with_the_step_in_hand():
    random = np.random.default_rng(0)
    rows, wanted = random.normal(size=(30, 8)), random.normal(size=(30, 1))
    first = rows.T @ wanted / (1 + (rows**2).sum(axis=0))[:, None]
    found = ridge_regression(DenseFeatures(rows), wanted, np.ones(30), deadline=0.0)
    assert found / first == pytest.approx(found[0, 0] / first[0, 0])
