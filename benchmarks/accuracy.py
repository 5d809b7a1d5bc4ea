"""NDCG on test pairs that no method's tuning has seen. Nothing here is timed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.datasets import Split, ndcg, splits_in
from coembed import Recommender

Table = list[dict[str, str]]

_splits = cache(splits_in)


def _ndcg_of(model: Recommender, split: Split) -> float:
    """Score a model from its arrays, by the same code as the peers."""
    return ndcg(model.user_embeddings_, model.item_embeddings_, split, model.item_weights_)


@cache
def _low_rank(folder: Path, name: str) -> Recommender:
    return Recommender(item_to_item=0, n_jobs=peers.THREADS).fit(_splits(folder)[name].train)


def _choices(model: Recommender) -> dict[str, str]:
    names = ("lam", "confidence", "frequency_exponent", "item_to_item")
    return {f"`{name}`": f"{getattr(model, f'{name}_'):g}" for name in names} | {
        "Rank": str(model.rank_),
        "Status": f"`{model.certificate_.status}`",
        "Gap": f"{model.certificate_.gap:.2g}",
    }


def run(folder: Path) -> dict[str, Table]:
    """Return the tables of scores and of settings, with and without the item-to-item term."""
    tables: dict[str, Table] = {"accuracy": [], "choices": []}
    for name, split in _splits(folder).items():
        model, plain = Recommender(n_jobs=peers.THREADS).fit(split.train), _low_rank(folder, name)
        counts = np.asarray(split.train.sum(axis=0), np.float32).T
        scores = {
            "coembed, no tuning": _ndcg_of(model, split),
            "With `item_to_item=0`": _ndcg_of(plain, split),
            "Popularity": ndcg(np.ones((split.train.shape[0], 1), np.float32), counts, split),
        }
        row = {"Data": name, "Metric": f"NDCG@{split.k}"}
        tables["accuracy"].append(row | {label: f"{each:.4f}" for label, each in scores.items()})
        tables["choices"].append({"Data": name} | _choices(model))
        print(tables["accuracy"][-1], tables["choices"][-1], _choices(plain), flush=True)
    return tables


def _by_data(folder: Path, row_of: Callable[[str, Split], dict[str, str]]) -> Table:
    table = []
    for name, split in _splits(folder).items():
        table.append({"Data": name} | row_of(name, split))
        print(table[-1], flush=True)
    return table


def implicit(folder: Path) -> dict[str, Table]:
    """Return implicit's scores. It gets at least our rank, and climbs from our settings."""

    def row(name: str, split: Split) -> dict[str, str]:
        model = _low_rank(folder, name)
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
