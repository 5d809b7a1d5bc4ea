"""NDCG on test pairs that no method's tuning has seen, and what `lam="auto"` costs."""

import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.datasets import Split, ndcg, splits_in
from coembed import Recommender

Table = list[dict[str, str]]


def run(folder: Path) -> dict[str, Table]:
    """Return the tables of scores and of chosen settings."""
    tables: dict[str, Table] = {"accuracy": [], "choices": [], "peer-choices": []}
    splits, models = splits_in(folder), {}
    # The timed work comes first, so the machine need not stay idle while the peers are tuned.
    for name, split in splits.items():
        models[name], choices = _fit(split)
        tables["choices"].append({"Data": name} | choices)
        print(tables["choices"][-1], flush=True)
    for name, split in splits.items():
        scores, peer_choices = _compare(models[name], split)
        tables["accuracy"].append({"Data": name} | scores)
        tables["peer-choices"].append({"Data": name} | peer_choices)
        print(tables["accuracy"][-1], peer_choices, flush=True)
    return tables


def _fit(split: Split) -> tuple[Recommender, dict[str, str]]:
    Recommender().fit(split.train[:100]).recommend(0)  # Compiles.
    began = time.perf_counter()
    model = Recommender(n_jobs=peers.THREADS).fit(split.train)
    searched = time.perf_counter()
    chosen = {n: getattr(model, f"{n}_") for n in ("lam", "confidence", "frequency_exponent")}
    Recommender(n_jobs=peers.THREADS, **chosen).fit(split.train)
    auto, single = searched - began, time.perf_counter() - searched
    return model, {f"`{name}`": f"{value:g}" for name, value in chosen.items()} | {
        "Rank": str(model.rank_),
        "Status": f"`{model.certificate_.status}`",
        "Gap": f"{model.certificate_.gap:.2g}",
        "Seconds": f"{auto:.0f}",
        "Cost in fits": f"{auto / single:.1f}",
    }


def _compare(model: Recommender, split: Split) -> tuple[dict[str, str], dict[str, str]]:
    # The peer gets at least our rank, and starts its search at the settings that we found.
    factors = max(128, -(-model.rank_ // 32) * 32)
    als, als_words = peers.tuned_als(split, factors, (model.confidence_, model.lam_))
    warp, warp_words = peers.tuned_lightfm(split)
    counts = np.asarray(split.train.sum(axis=0), np.float32).T
    embeddings = {
        "coembed, no tuning": (model.user_embeddings_, model.item_embeddings_),
        "implicit, tuned": als,
        "implicit, defaults": peers.factors_of(peers.als(split.train)),
        "LightFM, tuned": warp,
        "Popularity": (np.ones((split.train.shape[0], 1), np.float32), counts),
    }
    scores = {label: f"{ndcg(*each, split):.4f}" for label, each in embeddings.items()}
    return {"Metric": f"NDCG@{split.k}"} | scores, {"implicit": als_words, "LightFM": warp_words}
