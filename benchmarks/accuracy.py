"""NDCG on test pairs that no method's tuning has seen. Only `certified` is timed."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.datasets import Split, ndcg, splits_in
from benchmarks.results import Table
from coembed import Recommender

_splits = cache(splits_in)


@cache
def _timed_fit(folder: Path, name: str, certified: bool) -> tuple[Recommender, float]:
    train, began = _splits(folder)[name].train, time.perf_counter()
    model = Recommender(certified=certified, n_jobs=peers.THREADS).fit(train)
    return model, time.perf_counter() - began


def _fitted(folder: Path, name: str) -> Recommender:
    return _timed_fit(folder, name, True)[0]


def _choices(model: Recommender) -> dict[str, str]:
    names = ("lam", "confidence", "frequency_exponent", "item_to_item")
    return {f"`{name}`": f"{getattr(model, f'{name}_'):g}" for name in names} | {
        "Rank": str(model.rank_),
        "Status": f"`{model.certificate_.status}`",
        "Gap": f"{model.certificate_.gap:.2g}",
    }


def run(folder: Path) -> dict[str, Table]:
    """Return the tables of settings and of scores, computed by the same code as the peers'."""
    tables: dict[str, Table] = {"accuracy": [], "choices": []}
    for name, split in _splits(folder).items():
        model = _fitted(folder, name)
        vectors = model.user_embeddings_, model.item_embeddings_
        counts = np.asarray(split.train.sum(axis=0), np.float32).T
        scores = {
            "coembed, no tuning": ndcg(*vectors, split, model.item_weights_),
            "Its low-rank part alone": ndcg(*vectors, split),
            "Popularity": ndcg(np.ones((split.train.shape[0], 1), np.float32), counts, split),
        }
        row = {"Data": name, "Metric": f"NDCG@{split.k}"}
        tables["accuracy"].append(row | {label: f"{each:.4f}" for label, each in scores.items()})
        tables["choices"].append({"Data": name} | _choices(model))
        print(tables["accuracy"][-1], tables["choices"][-1], flush=True)
    return tables


def certified(folder: Path) -> dict[str, Table]:
    """Return what the certificate costs on Gowalla, in accuracy and in fits of implicit."""
    if (split := _splits(folder).get("gowalla")) is None:
        return {}
    began, table = time.perf_counter(), []
    peers.by_implicit(split.train, peers.Job(256, 20, 30))
    peer = time.perf_counter() - began
    for wanted in (True, False):
        model, seconds = _timed_fit(folder, "gowalla", wanted)
        score = ndcg(model.user_embeddings_, model.item_embeddings_, split, model.item_weights_)
        row = {"`certified`": str(wanted), "NDCG@20": f"{score:.4f}"} | _choices(model)
        times = {"Time": f"{seconds:.0f} s", "In fits of implicit": f"{seconds / peer:.1f}"}
        times = times if wanted else dict.fromkeys(times, "")
        table.append({key: row[key] for key in (*list(row)[:3], "Rank", "Status", "Gap")} | times)
        print(table[-1], flush=True)
    return {"certified": table}


def _by_data(folder: Path, row_of: Callable[[str, Split], dict[str, str]]) -> Table:
    table = []
    for name, split in _splits(folder).items():
        table.append({"Data": name} | row_of(name, split))
        print(table[-1], flush=True)
    return table


def implicit(folder: Path) -> dict[str, Table]:
    """Return implicit's scores. It gets at least our rank, and climbs from our settings."""

    def row(name: str, split: Split) -> dict[str, str]:
        model = _fitted(folder, name)
        factors = max(128, -(-model.rank_ // 32) * 32)
        tuned, words = peers.tuned_als(split, peers.Job(factors, model.confidence_, model.lam_))
        return {
            "implicit, tuned": f"{ndcg(*tuned, split):.4f}",
            "Its choice": words,
            "implicit, defaults": f"{ndcg(*peers.factors_of(peers.als(split.train)), split):.4f}",
        }

    return {"implicit": _by_data(folder, row)}


def lightfm(folder: Path) -> dict[str, Table]:
    """Return LightFM's scores, whose search is the slowest."""

    def row(_: str, split: Split) -> dict[str, str]:
        tuned, words = peers.tuned_lightfm(split)
        return {"LightFM, tuned": f"{ndcg(*tuned, split):.4f}", "Its choice": words}

    return {"lightfm": _by_data(folder, row)}
