"""Fits that are cut off and go on, and fitted models under threads and joblib."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from fitted_models import events, facts

from coembed import (
    ContextRecommender,
    DataWarning,
    InputError,
    LinkPredictor,
    MultiLabelClassifier,
    Recommender,
    TensorCompleter,
    TensorRegressor,
    load,
)
from coembed.cli.main import run
from coembed.data.shop import generate_shop
from coembed.training import checkpoint

RANDOM = np.random.default_rng(0)
SHOP = generate_shop(n_customers=80)
X, TASKS = RANDOM.normal(size=(90, 4)), np.arange(90) % 5
Y = (X @ RANDOM.normal(size=(4, 5)) > 0).astype(int)
TENSOR = np.einsum("ia,ja,ka->ijk", *(RANDOM.normal(size=(n, 2)) for n in (8, 6, 5)))
TENSOR[RANDOM.random(TENSOR.shape) < 0.3] = np.nan


class Relations(LinkPredictor):
    """Stands for a link predictor that is given relations."""


# How to fit each estimator, and something to ask it.
CASES = {
    Recommender: (
        lambda model, **how: model.fit(SHOP, **how),
        lambda model: np.append(
            model.recommend(k=3)["score"],
            model.explain("u1", "coffee/cups", history=["music/capo"])["contribution"],
        ),
    ),
    LinkPredictor: (
        lambda model, **how: model.fit(SHOP.rows(), **how),
        lambda model: model.rank(k=3, side="source")["score"].to_numpy(),
    ),
    Relations: (
        lambda model, **how: model.fit(facts(), **how),
        lambda model: model.rank(facts()["source", "relation"], k=3)["score"].to_numpy(),
    ),
    ContextRecommender: (
        lambda model, **how: model.fit(events(), **how),
        lambda model: model.recommend(events()["user", "item"], k=3)["score"].to_numpy(),
    ),
    MultiLabelClassifier: (
        lambda model, **how: model.fit(X, Y, **how),
        lambda model: model.predict_proba(X),
    ),
    TensorCompleter: (
        lambda model, **how: model.fit(TENSOR, **how),
        lambda model: model.complete(),
    ),
    TensorRegressor: (
        lambda model, **how: model.fit(X, X[:, 0] * TASKS, tasks=TASKS, **how),
        lambda model: model.predict(X, tasks=TASKS),
    ),
}


class CutOffError(Exception):
    pass


def cut_off(model, when):
    steps = []

    def progress(step):
        steps.append(step)
        if when(steps):
            raise CutOffError

    with pytest.raises(CutOffError):
        CASES[type(model)][0](model, progress=progress)
    return steps


@pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in (Recommender, LinkPredictor, MultiLabelClassifier, TensorRegressor)),
        *(TensorCompleter(penalty=name) for name in ("overlapped", "latent", "nuclear", "tucker")),
        *(ContextRecommender(), Relations(penalty="overlapped")),
    ],
    ids=repr,
)
def test_the_last_solve_goes_on_from_its_iterate(model, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    fit, path, whole, resumed = CASES[type(model)][0], tmp_path / "progress", [], []
    best = fit(model.set_params(lam=1, tol=1e-5), progress=whole.append).certificate_
    cut_off(model.set_params(checkpoint=path), lambda steps: len(steps) == len(whole))
    assert path.exists()
    assert fit(model, progress=resumed.append).certificate_.objective < 1.001 * best.objective
    assert abs(resumed[0].objective - best.objective) < abs(whole[0].objective - best.objective) / 2
    assert not path.exists()


@pytest.mark.parametrize(
    "model",
    [
        Recommender(),
        MultiLabelClassifier(kernel="linear"),
        TensorCompleter(penalty="latent"),
        ContextRecommender(),
    ],
    ids=repr,
)
def test_a_search_does_not_repeat_its_finished_trials(model, tmp_path):
    model.set_params(checkpoint=tmp_path / "progress")
    before, after = cut_off(model, lambda steps: steps[-1].stage == "trial 5"), []
    CASES[type(model)][0](model, progress=after.append)
    assert after[0].stage == "trial 5"
    lams = {step.stage: step.lam for step in before}
    assert model.path_["lam"][:5].to_list() == list(lams.values())


def test_a_checkpoint_of_another_fit_is_ignored_and_another_file_is_left_alone(tmp_path):
    path = tmp_path / "progress"
    for other, data in (({"ridge": 1}, SHOP), ({}, SHOP[1:])):
        cut_off(Recommender(checkpoint=path), lambda steps: steps[-1].stage == "trial 2")
        with pytest.warns(DataWarning, match="of other data or settings"):
            Recommender(checkpoint=path, **other).fit(data)
    Recommender(lam=5).fit(SHOP).save(path)
    with pytest.raises(InputError, match="no checkpoint"):
        Recommender(checkpoint=path).fit(SHOP)
    assert load(path).lam_ == 5


def test_the_command_goes_on_after_being_killed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generate_shop(n_customers=1500).write_csv("shop.csv")
    line = ["fit", "recommend", "shop.csv", "-o", "m", "--checkpoint", "progress", "--verbose"]
    with subprocess.Popen(
        [sys.executable, "-m", "coembed", *line], stderr=subprocess.PIPE
    ) as child:
        next(text for text in child.stderr if b"trial 3" in text)
        child.kill()
    assert not (tmp_path / "m").exists()
    assert run(line) == 0
    assert "trial 2:" not in capsys.readouterr().err
    assert load("m").verify("shop.csv")
    assert not (tmp_path / "progress").exists()


@pytest.mark.parametrize("kind", CASES)
def test_a_model_serves_threads_and_survives_joblib(kind, tmp_path):
    fit, ask = CASES[kind]
    expected, model = ask(fit(kind(lam=1))), fit(kind(lam=1))
    with ThreadPoolExecutor(8) as pool:  # Its caches are still empty, so they are raced for too.
        answers = list(pool.map(ask, [model] * 24))
    joblib.dump(model, tmp_path / "m")
    answers += [ask(joblib.load(tmp_path / "m", mode)) for mode in (None, "r")]
    for answer in answers:
        np.testing.assert_array_equal(answer, expected)
