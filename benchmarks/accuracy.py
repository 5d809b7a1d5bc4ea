"""NDCG on test pairs that no method's tuning has seen, and what `lam="auto"` costs."""

import time

import numpy as np

from benchmarks import peers
from benchmarks.datasets import Split, ndcg
from coembed import Recommender

Table = list[dict[str, str]]


def run(splits: dict[str, Split]) -> dict[str, Table]:
    """Return the tables of scores and of chosen settings."""
    tables: dict[str, Table] = {"accuracy": [], "choices": [], "peer-choices": []}
    Recommender().fit(next(iter(splits.values())).train[:300]).recommend(0)  # Compiles.
    for name, split in splits.items():
        for table, row in zip(tables.values(), _measure(split), strict=True):
            table.append({"Data": name} | row)
            print(table[-1], flush=True)
    return tables


def _measure(split: Split) -> tuple[dict[str, str], ...]:
    began = time.perf_counter()
    model = Recommender(n_jobs=peers.THREADS).fit(split.train)
    searched = time.perf_counter()
    chosen = {n: getattr(model, f"{n}_") for n in ("lam", "confidence", "frequency_exponent")}
    Recommender(n_jobs=peers.THREADS, **chosen).fit(split.train)
    auto, single = searched - began, time.perf_counter() - searched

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
    certificate = model.certificate_
    choices = {f"`{name}`": f"{value:g}" for name, value in chosen.items()} | {
        "Rank": str(model.rank_),
        "Status": f"`{certificate.status}`",
        "Gap": f"{certificate.gap:.2g}",
        "Seconds": f"{auto:.0f}",
        "Cost in fits": f"{auto / single:.1f}",
    }
    peer_choices = {"implicit": als_words, "LightFM": warp_words}
    return {"Metric": f"NDCG@{split.k}"} | scores, choices, peer_choices
