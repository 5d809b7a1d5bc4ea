"""The cost of an update, of answering a visitor, and of coverage."""

import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from benchmarks.datasets import LOADERS, Split
from benchmarks.peers import THREADS
from benchmarks.results import Table
from coembed import (
    ContextRecommender,
    LinkPredictor,
    MultiLabelClassifier,
    Recommender,
    TensorCompleter,
    TensorRegressor,
)

_NEW_SHARE = 0.01
_RECOMMENDING = ("ml-100k", "hetrec2011-lastfm-2k")

Take = Callable[[np.ndarray], tuple[tuple[Any, ...], dict[str, Any]]]  # From rows to arguments.


def _seconds(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def _update_row(name: str, model: Any, n_rows: int, take: Take) -> dict[str, str]:
    """Fit most rows automatically, add the rest, and fit all afresh at the chosen settings."""
    order, n_new = np.random.default_rng(0).permutation(n_rows), round(_NEW_SHARE * n_rows)
    old, new, everything = take(order[:-n_new]), take(order[-n_new:]), take(order)
    automatic = _seconds(model.fit, *old[0], **old[1])
    copy(model).update(*new[0], **new[1])  # So that no kernel is loaded in the timed one.
    update = _seconds(model.update, *new[0], **new[1])
    open_settings = [key for key, value in model.get_params().items() if value == "auto"]
    settings = {**asdict(model._fitted.record.settings), "lam": model.lam_}
    chosen = {key: settings[key] for key in open_settings if key in settings}
    # A setting that does not apply is stored as 0, which is no argument.
    chosen = {k: v for k, v in chosen.items() if v or k not in ("alpha", "delta", "negatives")}
    fresh = clone(model).set_params(**chosen)
    one_fit = _seconds(fresh.fit, *everything[0], **everything[1])
    ratio = model.certificate_.objective / fresh.certificate_.objective
    row = {
        "Data": name,
        "Update": f"{update:.2f} s",
        "Share of an automatic fit": f"{update / automatic:.2f}",
        "Share of one fit at its settings": f"{update / one_fit:.2f}",
        "Objective over that fit's": f"{ratio:.4f}",
    }
    print(row, flush=True)
    return row


def _generated() -> Iterator[dict[str, str]]:
    random = np.random.default_rng(0)
    rows, tasks = random.normal(size=(4000, 40)), random.integers(12, size=(4000, 2))
    scores = rows @ random.normal(size=(40, 8)) @ random.normal(size=(8, 60)) / 6
    labels = (scores + random.logistic(size=scores.shape) > 3).astype(int)
    tagger = MultiLabelClassifier(kernel="linear", n_jobs=THREADS)
    yield _update_row("Generated tags", tagger, len(rows), lambda at: ((rows[at], labels[at]), {}))
    tensor = np.einsum("ia,ja,ka->ijk", *(random.normal(size=(n, 4)) for n in (40, 12, 12)))
    values = np.sum(rows * tensor[:, *tasks.T].T, axis=1) + 4 * random.normal(size=len(rows))
    regressor = TensorRegressor(penalty="overlapped", n_jobs=THREADS)
    yield _update_row(
        "Generated regressions",
        regressor,
        len(rows),
        lambda at: ((rows[at], values[at]), {"tasks": tasks[at]}),
    )
    tensor = np.einsum("ia,ja,ka->ijk", *(random.normal(size=(n, 5)) for n in (60, 50, 40)))
    places = np.argwhere(random.random(tensor.shape) < 0.2)
    cells = pl.DataFrame(places, ["a", "b", "c"], orient="row")
    cells = cells.with_columns(value=tensor[*places.T] + random.normal(size=len(places)))
    completer = TensorCompleter(penalty="overlapped", n_jobs=THREADS)
    yield _update_row("Generated tensor", completer, len(cells), lambda at: ((cells[at],), {}))
    tensor = np.einsum("ia,ja,ka->ijk", *(random.normal(size=(n, 4)) for n in (80, 12, 80)))
    places = np.argwhere(tensor + random.logistic(size=tensor.shape) > 5)
    facts = pl.DataFrame(places, ["source", "relation", "target"], orient="row")
    for name, model in (
        ("Generated events", ContextRecommender(n_jobs=THREADS)),
        ("Generated relations", LinkPredictor(penalty="overlapped", n_jobs=THREADS)),
    ):
        yield _update_row(name, model, len(facts), lambda at: ((facts[at],), {}))


def _of_pairs(name: str, split: Split) -> dict[str, dict[str, str]]:
    pairs, test = (
        pl.DataFrame(list(part.nonzero()), ["user", "item"]) for part in (split.train, split.test)
    )
    # No argument gives the term's searched settings, so a fresh fit could not have them.
    model = Recommender(item_to_item=0, n_jobs=THREADS)
    life = _update_row(name, model, len(pairs), lambda at: ((pairs[at],), {}))
    random = np.random.default_rng(0)
    visits = (random.choice(model.item_ids_, 20, replace=False).tolist() for _ in range(101))
    waits = [1000 * _seconds(model.recommend, history=items) for items in visits][1:]
    history = {"Data": name, "Items": f"{len(model.item_ids_):,}", "Rank": str(model.rank_)}
    history |= {"Median": f"{np.median(waits):.1f} ms", "Slowest of 100": f"{max(waits):.1f} ms"}
    popularity, test = {"Data": name}, test.filter(pl.col("user").is_in(model.user_ids_))
    for discount in (0, 0.1, 0.25, 0.5):
        result = model.evaluate(test, popularity_discount=discount)
        popularity[f"Discount {discount}"] = f"{result['ndcg']:.3f}, {result['coverage']:.1%}"
    return {"life": life, "history": history, "popularity": popularity}


def run(data: Path) -> dict[str, Table]:
    """Return the tables of docs/updating.md."""
    Recommender(lam=1).fit([(k % 7, k % 5) for k in range(20)]).recommend(history=[1])  # Compile.
    names = (name for name in _RECOMMENDING if (data / name).is_dir())
    rows = [_of_pairs(name, LOADERS[name](data / name)) for name in names]
    tables = {table: [each[table] for each in rows] for table in ("life", "history", "popularity")}
    return tables | {"life": [*tables["life"], *_generated()]}
