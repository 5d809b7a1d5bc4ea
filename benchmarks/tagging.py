"""Multi-label accuracy beside one-vs-rest logistic regression, and speed beside CVXPY."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.speed import race, speed_row
from coembed import MultiLabelClassifier
from coembed.data.example_reader import LabelColumns, read_examples
from coembed.objective.objective import Objective

NAMES = ("emotions", "scene", "yeast", "bibtex", "delicious")
_WANTED_PRECISION = 0.665

Part = tuple[np.ndarray | sparse.csr_array, np.ndarray]


def read_parts(folder: Path) -> list[Part]:
    """Return the training and test rows of a set in Mulan's layout."""
    parts = []
    for part in ("train", "test"):
        path = next(folder.glob(f"*-{part}*.arff*"))
        examples, labels, _ = read_examples(path, None, None, LabelColumns())
        rows = examples.features
        if not sparse.issparse(rows):
            rows = np.column_stack([rows.column(k) for k in range(len(rows.names))])
        else:  # liblinear takes 32-bit indices only.
            rows = sparse.csr_array(
                (rows.data, rows.indices.astype("i4"), rows.indptr.astype("i4")), rows.shape
            )
        parts.append((rows, labels.marks.toarray().astype(int)))
    return parts


def _load(folder: Path) -> list[Part]:
    """Return both parts: standardised if dense, and as TF-IDF if sparse."""
    parts = read_parts(folder)
    rows = parts[0][0]
    scaler = (TfidfTransformer() if sparse.issparse(rows) else StandardScaler()).fit(parts[0][0])
    return [(scaler.transform(rows), labels) for rows, labels in parts]


def _quality(margins: np.ndarray, part: Part) -> float:
    """Return precision at 1 for sparse rows, and otherwise minus the Hamming loss."""
    rows, labels = part
    if sparse.issparse(rows):
        return float(labels[np.arange(len(labels)), margins.argmax(axis=1)].mean())
    return -float(np.mean((margins > 0) != labels))


def _one_vs_rest(part: Part, c: float) -> OneVsRestClassifier:
    # A scaled intercept is all but unpenalised.
    each = LogisticRegression(C=c, solver="liblinear", intercept_scaling=3, random_state=0)
    return OneVsRestClassifier(each, n_jobs=THREADS).fit(*part)


def _tuned_one_vs_rest(part: Part) -> OneVsRestClassifier:
    rows, labels = part
    held = np.random.default_rng(1).random(len(labels)) < 0.2
    inner, validation = ((rows[np.flatnonzero(p)], labels[p]) for p in (~held, held))

    def score(c: float) -> float:
        return _quality(_one_vs_rest(inner, c).decision_function(validation[0]), validation)

    grid = (1, 3, 10, 30) if sparse.issparse(rows) else (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
    return _one_vs_rest(part, max(grid, key=score))


def _searches(folder: Path) -> list[tuple[Any, float]]:
    """Return coembed's model and the peer's, each with the seconds that its search took."""
    train, results = _load(folder)[0], []
    MultiLabelClassifier(lam=1, residual=1).fit(train[0][:100], train[1][:100])  # Compiles.
    MultiLabelClassifier(lam=0.1, per_label=True).fit(train[0][:100], train[1][:100])
    for fit in (lambda part: MultiLabelClassifier(n_jobs=THREADS).fit(*part), _tuned_one_vs_rest):
        began = time.perf_counter()
        results.append((fit(train), time.perf_counter() - began))
    return results


def _accuracy(folder: Path) -> dict[str, str]:
    test, searches = _load(folder)[1], _searches(folder)
    metric = "Precision at 1" if sparse.issparse(test[0]) else "Hamming loss"
    row = {"Data": folder.name, "Metric": metric}
    labels = ("coembed, no tuning", "One-vs-rest, tuned")
    for label, (fitted, seconds) in zip(labels, searches, strict=True):
        quality = abs(_quality(fitted.decision_function(test[0]), test))
        row[label] = f"{quality:.4f} in {seconds:.0f} s"
    model = searches[0][0]
    form = "per label" if model.per_label_ else model.kernel_
    choice = f"{form}, lam {model.lam_:g}, rank {model.rank_}, residual {model.residual_:g}"
    row["coembed's choice"] = f"{choice}, `{model.certificate_.status}`"
    row["The peer's C"] = f"{searches[1][0].estimator.C:g}"
    print(row, flush=True)
    return row


def _against_cvxpy(folder: Path) -> Table:
    rows, labels = _load(folder)[0]
    model = MultiLabelClassifier(lam=10, tol=1e-4, standardize=False, n_jobs=THREADS)
    optimum = clone(model).set_params(tol=1e-8).fit(rows, labels).certificate_.objective
    model.fit(rows, labels)  # Compiles.

    def solve(eps: float) -> float:
        block = cp.Variable((rows.shape[1], labels.shape[1] + 1))
        against_null = np.vstack([np.eye(labels.shape[1]), -np.ones(labels.shape[1])])
        loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * labels, rows @ (block @ against_null))))
        objective = loss + 10 * cp.normNuc(block)
        cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps_abs=eps, eps_rel=eps)
        return objective.value

    eps = next(
        eps for eps in (3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5) if solve(eps) <= optimum * (1 + 1e-4)
    )
    works = {
        f"emotions, logistic, `lam=10`, gap 1e-4; CVXPY with SCS at `eps` {eps:g}": eps,
        "The same, with CVXPY's default `eps` of 1e-5": 1e-5,
    }
    return [
        speed_row(work, *race(lambda: model.fit(rows, labels), partial(solve, own), turns=3))
        for work, own in works.items()
    ]


def _against_one_vs_rest(folder: Path) -> Table:
    """Time one fit of each, at the settings that its own search chose."""
    (train, test), ((searched, _), (tuned, _)) = _load(folder), _searches(folder)
    chosen = {
        name: getattr(searched, f"{name}_") for name in ("lam", "ridge", "residual", "per_label")
    }

    def ours(tol: float) -> Any:
        return MultiLabelClassifier(**chosen, tol=tol, n_jobs=THREADS).fit(*train)

    def theirs(tol: float) -> Any:
        return clone(tuned).set_params(estimator__tol=tol).fit(*train)

    def loosest(fit: Callable[[float], Any]) -> float:
        for tol in (0.9, 0.5, 0.1, 0.01, 0.001, 0.0001):
            if _quality(fit(tol).decision_function(test[0]), test) >= _WANTED_PRECISION:
                return tol
        raise RuntimeError("The wanted precision is never reached.")

    own, other = loosest(ours), loosest(theirs)
    work = (
        f"delicious, one fit to a precision at 1 of {_WANTED_PRECISION}: coembed at `tol` {own:g}, "
        f"one-vs-rest at `tol` {other:g}"
    )
    return [
        speed_row(work, *race(lambda: ours(own), lambda: theirs(other), turns=3)),
        speed_row(
            "The same, each at its default `tol`",
            *race(lambda: ours(searched.tol), lambda: theirs(tuned.estimator.tol), turns=1),
        ),
    ]


def _evaluations(part: Part, **arguments: Any) -> int:
    """Count the evaluations of the loss and its gradient that L-BFGS takes in one fit."""
    own = Objective.value_and_gradient
    with mock.patch.object(Objective, own.__name__, autospec=True, side_effect=own) as calls:
        MultiLabelClassifier(**arguments, tol=1e-4).fit(*part)
    return calls.call_count


def _preconditioners(folder: Path) -> Table:
    """Hold the Kronecker preconditioner against the Hessian's diagonal, on training rows."""
    parts = [read_parts(folder / name)[0] for name in NAMES[:3] if (folder / name).is_dir()]
    forms: dict[str, dict[str, Any]] = {
        "The default, logistic": {},
        '`loss="softmax"`': {"loss": "softmax"},
        '`threshold="free"`': {"threshold": "free"},
        "`standardize=False`": {"standardize": False},
    }

    def counts(form: dict[str, Any]) -> np.ndarray:
        return np.array([_evaluations(p, lam=lam, **form) for p in parts for lam in (1, 3, 10, 30)])

    def diagonal(objective: Objective, at: Any, lam: float) -> np.ndarray:
        return objective.curvature(at, lam).flatten()

    table = []
    for name, form in forms.items() if parts else ():
        ours = counts(form)
        with mock.patch.object(Objective, "preconditioner", diagonal):
            plain = counts(form)
        sums = {"Kronecker": f"{ours.sum():,}", "Diagonal": f"{plain.sum():,}"}
        table.append({"Setting": name, **sums, "Worst ratio": f"{(ours / plain).max():.2f}"})
    return table


def accuracy(folder: Path) -> dict[str, Table]:
    """Return the table of accuracy, for the data sets that `folder` has."""
    return {"tagging": [_accuracy(folder / name) for name in NAMES if (folder / name).is_dir()]}


def speed(folder: Path) -> dict[str, Table]:
    """Return the tables of speed-ups and of preconditioners."""
    jobs = {"emotions": _against_cvxpy, "delicious": _against_one_vs_rest}
    found = ((job, folder / name) for name, job in jobs.items() if (folder / name).is_dir())
    speed_ups = [row for job, path in found for row in job(path)]
    return {"tagging-speed": speed_ups, "preconditioners": _preconditioners(folder)}
