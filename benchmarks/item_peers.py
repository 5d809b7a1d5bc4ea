"""EASE and irspack's RP3beta, the peers that weigh pairs of items, tuned on validation data."""

from pathlib import Path

import numpy as np
from irspack import RP3betaRecommender
from scipy import linalg, sparse

from benchmarks.datasets import Split, ndcg, splits_in
from benchmarks.peers import THREADS, climb, validation_of
from benchmarks.results import Table

_LARGEST_INVERSE = 10_000


def _ease(split: Split, ridge: float) -> float:
    """Score EASE (Steck 2019). With P = inv(X'X + ridge I), unseen items get -X P / diag(P).

    X P is also inv(X X' + ridge I) X, which is smaller where items outnumber users.
    """
    likes = split.train
    gram = (likes @ likes.T).toarray() + np.float32(ridge) * np.eye(likes.shape[0], dtype="f")
    inverse = linalg.inv(gram, overwrite_a=True)
    explained = np.asarray(likes.T.multiply(likes.T @ inverse).sum(axis=1)).ravel()
    return ndcg(inverse, sparse.diags_array(-ridge / (1 - explained)) @ likes.T, split)


def _rp3beta(split: Split, alpha: float, beta: float, top_k: int, normalize_weight: bool) -> float:
    model = RP3betaRecommender(split.train, alpha, beta, top_k, normalize_weight, THREADS).learn()
    nothing = (np.zeros((size, 0), np.float32) for size in split.train.shape)
    return ndcg(*nothing, split, sparse.csr_array(model.W))


def _tuned_ease(split: Split) -> dict[str, str]:
    if split.train.shape[0] > _LARGEST_INVERSE:
        return {"EASE, tuned": "Not run", "Its ridge": ""}
    inner = validation_of(split)
    ridge = 128 * 2.0 ** climb(lambda step: _ease(inner, 128 * 2.0**step), 1)[0]
    return {"EASE, tuned": f"{_ease(split, ridge):.4f}", "Its ridge": f"{ridge:g}"}


def _tuned_rp3beta(split: Split) -> dict[str, str]:
    def settings(
        alpha: int, normalise: int, size: int, beta: int
    ) -> tuple[float, float, int, bool]:
        top_k = min(max(round(200 * 2.0**size), 1), split.train.shape[1])
        return max(1 + alpha / 4, 0.25), max(0.3 + beta / 10, 0), top_k, normalise > 0

    inner = validation_of(split)
    chosen = settings(*climb(lambda *steps: _rp3beta(inner, *settings(*steps)), 4))
    words = "alpha {:g}, beta {:g}, top_k {}, normalize_weight {}".format(*chosen)
    return {"RP3beta, tuned": f"{_rp3beta(split, *chosen):.4f}", "Its choice": words}


def run(folder: Path) -> dict[str, Table]:
    """Return both peers' scores."""
    table = []
    for name, split in splits_in(folder).items():
        table.append({"Data": name} | _tuned_ease(split) | _tuned_rp3beta(split))
        print(table[-1], flush=True)
    return {"item-peers": table}
