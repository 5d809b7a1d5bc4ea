"""Tagging raw text beside one-vs-rest, and thousands of labels beside Omikuji."""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import omikuji
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union

from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.text_data import citeulike_tags, goemotions
from coembed import MultiLabelClassifier
from coembed.evaluation.label_measures import inverse_propensities

_FEW_TEXTS = 5000

Texts = tuple[list[str], np.ndarray]
Rows = tuple[sparse.csr_array, sparse.csr_array]


def _timed(work: Callable[..., Any], *data: Any) -> tuple[Any, str]:
    began = time.process_time()
    return work(*data), f"{time.process_time() - began:.0f}"


def _ours(**arguments: Any) -> MultiLabelClassifier:
    MultiLabelClassifier(lam=0.1).fit(["a b", "b c"], [["x"], ["y"]])  # Compiles.
    return MultiLabelClassifier(n_jobs=THREADS, **arguments)


def _choice(model: MultiLabelClassifier) -> str:
    return f"rank {model.rank_}, `residual` {model.residual_:g}, `{model.certificate_.status}`"


def _best_cut(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, cuts = precision_recall_curve(truth, scores)
    return cuts[(precision * recall / np.maximum(precision + recall, 1e-9))[:-1].argmax()]


def _one_vs_rest(train: Texts, dev: Texts) -> tuple[Callable[..., Any], np.ndarray, float]:
    """Return the scorer and the thresholds of the C whose macro-F1 on the dev file is best."""
    common = {"sublinear_tf": True, "min_df": 2}
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), **common),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **common),
    )
    rows, judged, trials = terms.fit_transform(train[0]), terms.transform(dev[0]), []
    for c in (0.3, 1, 3, 10):
        # The dual solver at liblinear's own tolerance is quicker than the default.
        each = LogisticRegression(C=c, solver="liblinear", dual=True, tol=0.1, random_state=0)
        model = OneVsRestClassifier(each).fit(rows, train[1])
        scores = model.decision_function(judged)
        cuts = np.array(list(map(_best_cut, dev[1].T, scores.T)))
        trials.append((f1_score(dev[1], scores >= cuts, average="macro"), c, model, cuts))
    _, c, model, cuts = max(trials, key=lambda trial: trial[0])
    return lambda texts: model.decision_function(terms.transform(texts)), cuts, c


def emotions(folder: Path) -> dict[str, Table]:
    """Return the table for GoEmotions, on its first texts and on all."""
    if not (folder := folder / "goemotions").is_dir():
        return {}
    whole, dev, (texts, truth) = (goemotions(folder, part) for part in ("train", "dev", "test"))
    table = []

    def add(size: int, method: str, scores: Any, chosen: Any, seconds: str, choice: str) -> None:
        row = {"Texts": f"{size:,}", "Method": method}
        row["P@1"] = f"{truth[np.arange(len(truth)), scores.argmax(axis=1)].mean():.3f}"
        for average in ("macro", "micro"):
            row[f"{average.title()}-F1"] = f"{f1_score(truth, chosen, average=average):.3f}"
        table.append(row | {"CPU seconds": seconds, "Choice": choice})
        print(table[-1], flush=True)

    for size in (_FEW_TEXTS, len(whole[0])):
        train = whole[0][:size], whole[1][:size]
        model, seconds = _timed(_ours(decision="macro_f1").fit, *train)
        answers = model.decision_function(texts), model.predict(texts)
        add(size, "coembed", *answers, seconds, _choice(model))
        (score, cuts, c), seconds = _timed(_one_vs_rest, train, dev)
        add(size, "One-vs-rest", scores := score(texts), scores >= cuts, seconds, f"C {c:g}")
    return {"text": table}


def _omikuji(train: Rows, settings: dict[str, Any]) -> omikuji.Model:
    own = omikuji.Model.default_hyper_param()
    for name, value in settings.items():
        setattr(own, name, value)
    lines = ["{} {} {}".format(*train[0].shape, train[1].shape[1])]
    rows, labels = (each.tolil() for each in train)
    for tags, columns, values in zip(labels.rows, rows.rows, rows.data, strict=True):
        entries = (f"{column}:{value:.7g}" for column, value in zip(columns, values, strict=True))
        lines.append(" ".join([",".join(map(str, tags)), *entries]))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "rows").write_text("\n".join(lines) + "\n")
        return omikuji.Model.train_on_data(str(path), own, n_threads=THREADS)


def _best_five(model: omikuji.Model, rows: sparse.csr_array) -> np.ndarray:
    model.init_prediction_thread_pool(THREADS)
    entries = list(zip(rows.indices.tolist(), rows.data.tolist(), strict=True))
    lists = (model.predict(entries[a:b], top_k=5) for a, b in itertools.pairwise(rows.indptr))
    return np.array([[label for label, _ in each] for each in lists])


def _hits(best: np.ndarray, labels: sparse.csr_array) -> np.ndarray:
    return np.take_along_axis(labels.astype(bool).toarray(), best, axis=1)


def _tuned_omikuji(train: Rows) -> tuple[omikuji.Model, dict[str, Any]]:
    """Change one setting at a time, and keep what raises P@1 plus P@5 on a fifth of the rows."""
    held = np.random.default_rng(1).random(train[0].shape[0]) < 0.2
    inner, (rows, labels) = ((train[0][p], train[1][p]) for p in (~held, held))

    def score(settings: dict[str, Any]) -> float:
        hits = _hits(_best_five(_omikuji(inner, settings), rows), labels)
        return hits[:, 0].mean() + hits.mean()

    best, most = {}, score({})
    # Wide and shallow trees are Bonsai's, and the default ones are Parabel's.
    wide = {"cluster_k": 100, "cluster_balanced": False, "max_depth": 3}
    logistic = {"linear_loss_type": omikuji.LossType.LOG.value, "linear_c": 10.0}
    for change in (wide, {"linear_c": 0.5}, {"linear_c": 0.25}, {"linear_c": 2.0}, logistic):
        if (found := score(best | change)) > most:
            best, most = best | change, found
    return _omikuji(train, best), best


def many_labels(folder: Path) -> dict[str, Table]:
    """Return the table for citeulike-t's tags."""
    if not (folder := folder / "citeulike-t").is_dir():
        return {}
    train, (rows, labels) = citeulike_tags(folder)
    counts, table = train[1].sum(axis=0), []
    worths = inverse_propensities(counts, train[0].shape[0])
    ideal = np.sort(labels.multiply(worths).toarray(), axis=1)[:, -5:].sum()

    def add(method: str, best: np.ndarray, seconds: str, choice: str) -> None:
        hits = _hits(best, labels)
        row = {"Method": method, "P@1": f"{hits[:, 0].mean():.3f}", "P@5": f"{hits.mean():.3f}"}
        row["PSP@5"] = f"{(hits * worths[best]).sum() / ideal:.3f}"
        table.append(row | {"CPU seconds": seconds, "Choice": choice})
        print(table[-1], flush=True)

    model, seconds = _timed(_ours().fit, *train)
    best = model.predict_labels(rows, k=5)["label"].to_numpy().reshape(-1, 5)
    add("coembed", best, seconds, _choice(model))
    (peer, settings), seconds = _timed(_tuned_omikuji, train)
    choice = ", ".join(f"`{name}` {value}" for name, value in settings.items()) or "its defaults"
    add("Omikuji, tuned", _best_five(peer, rows), seconds, choice)
    peer, seconds = _timed(_omikuji, train, {})
    add("Omikuji, one fit", _best_five(peer, rows), seconds, "its defaults")
    add("The most frequent tags", np.tile(np.argsort(-counts)[:5], (len(best), 1)), "0", "")
    return {"many-labels": table}
