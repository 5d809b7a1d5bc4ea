"""`TensorRegressor` and its command, as their user sees them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from coembed import DataWarning, InputError, TensorRegressor, load
from coembed.cli.main import run
from coembed.linalg.unfolding import unfold
from coembed.training.parameters import TENSOR_PENALTIES as PENALTIES

RANDOM = np.random.default_rng(0)
TRUTH = np.einsum("ar,br,cr->abc", *(RANDOM.normal(size=(n, 2)) for n in (4, 7, 6)))
X, TASKS = RANDOM.normal(size=(900, 4)), RANDOM.integers([7, 6], size=(900, 2))
Y = np.einsum("za,az->z", X, TRUTH[:, *TASKS.T]) + 3 + RANDOM.normal(0, 0.1, 900)
NEW = TASKS.sum(axis=1) % 5 == 0  # Whole combinations.
TABLE = (
    pd.DataFrame(X)
    .add_prefix("x")
    .assign(who=[f"p{k}" for k in TASKS[:, 0]], aspect=TASKS[:, 1], y=Y)
)


def model_of(**arguments):
    return TensorRegressor(**{"penalty": "overlapped", "lam": 0.2, **arguments})


@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_penalty_learns_survives_saving_and_verifies(penalty, tmp_path):
    model = model_of(penalty=penalty).fit(X[:700], Y[:700], tasks=TASKS[:700])
    assert model.score(X[700:], Y[700:], tasks=TASKS[700:]) > 0.85
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert np.array_equal(loaded.predict(X, tasks=TASKS), model.predict(X, tasks=TASKS))
    assert loaded.verify(X[:700], Y[:700], tasks=TASKS[:700])
    assert not loaded.verify(X[:700], -Y[:700], tasks=TASKS[:700])


def test_the_objective_can_be_recomputed_by_hand():
    model = model_of(standardize=False, lam=2).fit(X, Y, tasks=TASKS)
    errors = Y - np.einsum("za,az->z", X, model.coef_[:, *TASKS.T])
    norms = sum(np.linalg.norm(unfold(model.coef_, (mode,)), "nuc") for mode in range(3))
    assert model.certificate_.objective == pytest.approx(errors @ errors / 2 + 2 * norms, rel=1e-10)


def test_auto_hides_whole_tasks_and_transfers_to_unseen_ones():
    model = TensorRegressor(task_columns=["who", "aspect"]).fit(TABLE[~NEW], "y")
    assert model._fitted.fit.held_out == ["who", "aspect"]
    assert model.score(TABLE[NEW]) > 0.7


def test_an_unknown_index_gets_the_shared_model():
    table = TABLE.assign(y=Y + 5 * X[:, 0])
    model = model_of(task_columns=["who", "aspect"]).fit(table)
    with pytest.warns(DataWarning, match="Unknown tasks in 'who': 'new'"):
        assert model.score(table.assign(who="new")) > 0.5


def test_task_columns_of_a_matrix_are_tasks():
    joined = model_of(task_columns=[4, 5]).fit(np.hstack([X, TASKS]), Y)
    apart = model_of().fit(X, Y, tasks=TASKS)
    assert joined.certificate_.objective == pytest.approx(apart.certificate_.objective)


def test_product_kernels_learn_a_product_of_curves():
    sides = [RANDOM.uniform(-2, 2, (400, 1)) for _ in range(2)]
    values = (np.sin(2 * sides[0]) * np.cos(sides[1]))[:, 0]
    train, test = ([side[part] for side in sides] for part in (slice(300), slice(300, None)))
    assert (
        model_of(kernel="rbf", gamma=2, lam=0.02).fit(train, values[:300]).score(test, values[300:])
        > 0.98
    )
    assert model_of().fit(train, values[:300]).score(test, values[300:]) < 0.5


def test_an_operator_recovers_its_tensor_and_needs_a_true_adjoint():
    matrix = RANDOM.normal(size=(150, TRUTH.size))
    operator, values = aslinearoperator(matrix), matrix @ TRUTH.ravel()
    model = model_of(shape=TRUTH.shape, lam="auto").fit(operator, values)
    assert np.linalg.norm(model.coef_ - TRUTH) < 0.05 * np.linalg.norm(TRUTH)
    stacked = model_of(lam=model.lam_).fit(matrix.reshape(-1, *TRUTH.shape), values)
    assert stacked.certificate_.objective == pytest.approx(model.certificate_.objective, rel=2e-3)
    for back, message in (
        (None, "needs an adjoint"),
        (lambda u: 1.01 * u @ matrix, "not the adjoint"),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(LinearOperator(matrix.shape, operator.matvec, back), values)


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        ({}, (X, Y), "makes no tensor"),
        ({"task_columns": "who"}, (X, Y), "X does not have"),
        ({"task_columns": "who"}, (TABLE, Y[1:]), "899 and 900 rows"),
        ({"task_columns": "who"}, (TABLE.rename(columns={"y": "z"}),), "holds the values"),
        ({"task_columns": "who"}, (TABLE, Y), "y itself"),
        ({}, (X, X), "one column"),
        ({}, (X, 5), "one column"),
        ({}, (X, [[1, 2], [3]]), "with a sequence"),
        ({}, (aslinearoperator(X), Y), "needs shape="),
        ({"shape": (3, 3)}, (aslinearoperator(X), Y), "Make them agree"),
    ],
)
def test_what_cannot_be_used_is_named(arguments, given, message):
    with pytest.raises(InputError, match=message):
        model_of(**arguments).fit(*given)


def test_every_command_works(tmp_path, monkeypatch, capsys):
    def cli(line):
        assert run(line.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv")
    cli("fit regress rows.csv -o m --task-columns who,aspect --lam 0.2")
    assert len(cli("predict m rows.csv").splitlines()) == 901
    assert cli("evaluate m rows.csv").startswith("metric,model,mean\nrmse,")
    assert json.loads(cli("verify m rows.csv --json"))["status"] == "optimal"
    assert cli("similar m p1 -k 1").startswith("level,similar_level,rank,score\np1,")
    cells = {name: np.empty((1, 7), object) for name in "XY"}
    for task in range(7):
        cells["X"][0, task], cells["Y"][0, task] = (
            X[TASKS[:, 0] == task],
            Y[TASKS[:, 0] == task, None],
        )
    savemat("tasks.mat", cells)
    assert json.loads(cli("fit regress tasks.mat -o m --lam 1 --json"))["shape"] == [5, 7]


def test_format_1_still_opens_and_verifies():
    folder = Path(__file__).parents[2] / "fixtures"
    model = load(folder / "regressor-format-1.coembed")
    assert model.verify(folder / "generated-readings.csv")
    assert model.score(folder / "generated-readings.csv") > 0.5
