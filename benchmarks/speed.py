"""Time to equal quality, as ratios of medians with both sides taking turns in one run."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.accuracy import Table
from benchmarks.datasets import splits_in
from coembed import Progress, Recommender


def objective(
    users: np.ndarray, items: np.ndarray, train: sparse.csr_matrix, c: float, lam: float
) -> float:
    """Return the objective that both libraries minimise, in plain NumPy."""
    users, items = users.astype(np.float64), items.astype(np.float64)
    scores = np.concatenate([items[train[row].indices] @ user for row, user in enumerate(users)])
    everywhere = np.vdot(users.T @ users, items.T @ items)
    loss = everywhere + np.sum(c * (scores - 1) ** 2 - scores**2)
    return float(loss + lam * (np.sum(users**2) + np.sum(items**2))) / 2


def race(ours: Callable[[], object], theirs: Callable[[], object], turns: int) -> list[float]:
    """Return each side's median time."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(turns):
        for work, times in zip((ours, theirs), seconds, strict=True):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in seconds]


def _row(work: str, ours: float, theirs: float) -> dict[str, str]:
    times = {"coembed": f"{ours:.2f} s", "implicit": f"{theirs:.2f} s"}
    row = {"Work": work, **times, "Speed-up": f"{theirs / ours:.1f}x"}
    print(row, flush=True)
    return row


def _model(**arguments: float) -> Recommender:
    return Recommender(frequency_exponent=0, n_jobs=peers.THREADS, **arguments)


def _movielens(train: sparse.csr_matrix) -> Table:
    best = _model(lam=32, confidence=4, tol=1e-7).fit(train)
    settings = {"factors": 128, "regularization": 32, "alpha": 4}

    def close_enough(sweeps: int) -> bool:
        vectors = peers.factors_of(peers.als(train, iterations=sweeps, **settings))
        return objective(*vectors, train, 4, 32) <= best.certificate_.objective * (1 + 1e-4)

    sweeps = next(count for count in range(15, 200) if close_enough(count))
    model = _model(lam=32, confidence=4, tol=1e-4).fit(train)  # Also compiles for float32.
    if model.certificate_.status != "optimal":
        raise RuntimeError("The timed fit is not certified.")
    times = race(
        lambda: model.fit(train), lambda: peers.als(train, iterations=sweeps, **settings), 15
    )
    work = (
        f"ml-100k to within 1e-4 of the optimum ({best.certificate_.objective:,.0f}, rank "
        f"{best.rank_}). coembed finds rank {model.rank_} and certifies it; implicit takes "
        f"{sweeps} sweeps at 128 factors"
    )
    return [_row(work, *times)]


def _gowalla(train: sparse.csr_matrix) -> Table:
    settings = {"factors": 256, "regularization": 30, "alpha": 20, "iterations": 15}
    peer = peers.als(train, **settings)
    target = objective(*peers.factors_of(peer), train, 20, 30)
    model, passed = _model(lam=30, confidence=20, max_rank=256), []

    def fit() -> None:
        began, first = time.perf_counter(), math.inf

        def watch(step: Progress) -> None:
            nonlocal first
            if step.objective <= target:
                first = min(first, time.perf_counter() - began)

        model.fit(train, progress=watch)
        passed.append(first)

    fit()  # Compiles.
    ours, theirs = race(fit, lambda: peers.als(train, **settings), 3)
    reached = objective(model.user_embeddings_, model.item_embeddings_, train, 20, 30)
    everyone = np.arange(train.shape[0])

    def peer_top() -> None:
        peer.recommend(everyone, train, N=20)

    def peer_top_on_one_blas_thread() -> None:
        with threadpool_limits(1, "blas"):
            peer_top()

    model.recommend(0)  # Compiles.
    # The peer's ranking may gain from BLAS threads where its fit does not: take its better time.
    races = [
        race(lambda: model.recommend(k=20), top, 3)
        for top in (peer_top, peer_top_on_one_blas_thread)
    ]
    return [
        _row(
            f"Gowalla at rank 256, to the objective of implicit's 15 sweeps ({target:,.0f})",
            statistics.median(passed[1:]),
            theirs,
        ),
        _row(
            f"The same, but coembed's whole fit (to {reached:,.0f}) and certificate", ours, theirs
        ),
        _row("Top 20 unseen items for all Gowalla users", *min(races, key=lambda times: times[1])),
    ]


def run(folder: Path) -> dict[str, Table]:
    """Return the table of speed-ups."""
    splits = splits_in(folder)
    jobs = {"ml-100k": _movielens, "gowalla": _gowalla}
    return {
        "speed": [row for n, job in jobs.items() if n in splits for row in job(splits[n].train)]
    }
