"""Time to equal quality, as ratios of medians with both sides taking turns in one run."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.datasets import splits_in
from benchmarks.plots import Curve, draw
from benchmarks.results import Table
from coembed import Progress, Recommender

_TILE_ROWS = 2048


def objective(
    users: np.ndarray, items: np.ndarray, train: sparse.csr_matrix, c: float, lam: float
) -> float:
    """Return the objective that both libraries minimise, in plain NumPy."""
    users, items = users.astype(np.float64), items.astype(np.float64)
    scores = np.concatenate([items[train[row].indices] @ user for row, user in enumerate(users)])
    everywhere = np.vdot(users.T @ users, items.T @ items)
    loss = everywhere + np.sum(c * (scores - 1) ** 2 - scores**2)
    return float(loss + lam * (np.sum(users**2) + np.sum(items**2))) / 2


def race(*works: Callable[[], object], turns: int) -> list[float]:
    """Return each side's median time."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(turns):
        for work, times in zip(works, seconds, strict=True):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in seconds]


def speed_row(work: str, ours: float, theirs: float) -> dict[str, str]:
    """Return one row of a table of speed-ups."""
    row = {
        "Work": work,
        "coembed": f"{ours:.3g} s",
        "Peer": f"{theirs:.3g} s",
        "Speed-up": f"{theirs / ours:.{1 + (theirs < ours)}f}x",
    }
    print(row, flush=True)
    return row


def _model(job: peers.Job, **arguments: float) -> Recommender:
    problem = {"lam": job.lam, "confidence": job.confidence, "frequency_exponent": 0}
    return Recommender(**problem, n_jobs=peers.THREADS, **arguments)


def _own_curve(model: Recommender, train: sparse.csr_matrix) -> Curve:
    """Return the seconds and the objective at each report, and when the fit ends."""
    began, curve = time.perf_counter(), []

    def watch(step: Progress) -> None:
        curve.append((time.perf_counter() - began, step.objective))

    model.fit(train, progress=watch)
    return np.array([*curve, (time.perf_counter() - began, model.certificate_.objective)])


def _peer_curve(name: str, train: sparse.csr_matrix, job: peers.Job, judged: bool) -> Curve:
    """Return the seconds after each sweep, and if `judged` the objective, which is not timed."""
    began, curve = time.perf_counter(), []

    def watch(vectors: peers.Embeddings) -> None:
        nonlocal began
        paused = time.perf_counter()
        value = objective(*vectors, train, job.confidence, job.lam) if judged else np.nan
        curve.append((paused - began, value))
        began += time.perf_counter() - paused

    peers.ALS[name](train, job, watch)
    return np.array(curve)


def _curves(
    model: Recommender, train: sparse.csr_matrix, job: peers.Job, turns: int
) -> dict[str, Curve]:
    """Let all take turns. Each repeats its steps exactly, so a step has a median time."""
    runs: dict[str, list[Curve]] = {name: [] for name in ("coembed", *peers.ALS)}
    for turn in range(turns):
        runs["coembed"].append(_own_curve(model, train))
        for name in peers.ALS:
            runs[name].append(_peer_curve(name, train, job, judged=turn == 0))
    return {
        name: np.column_stack([np.median([run[:, 0] for run in own], axis=0), own[0][:, 1]])
        for name, own in runs.items()
    }


def _against(name: str, curve: Curve, target: float, ours: float, work: str) -> dict[str, str]:
    """Return the row for a peer's first sweep that reaches `target`, or else for its last."""
    reached = np.flatnonzero(curve[:, 1] <= target)
    sweeps = reached[0] + 1 if reached.size else len(curve)
    record = "takes" if reached.size else "is not there after"
    return speed_row(f"{work}; {name} {record} {sweeps} sweeps", ours, curve[sweeps - 1, 0])


def _movielens(train: sparse.csr_matrix) -> tuple[Table, dict[str, Curve]]:
    job = peers.Job(factors=128, confidence=4, lam=32, sweeps=40)
    best = _model(job, tol=1e-7).fit(train)
    model = _model(job, tol=1e-4).fit(train)  # Also compiles for float32.
    if model.certificate_.status != "optimal":
        raise RuntimeError("The timed fit is not certified.")
    curves, optimum = _curves(model, train, job, turns=9), best.certificate_.objective
    first = (
        f"ml-100k to within 1e-4 of the optimum ({optimum:,.0f}, rank {best.rank_}). coembed finds "
        f"rank {model.rank_} and certifies it, and peers have {job.factors} factors"
    )
    rows = [
        _against(name, curves[name], optimum * (1 + 1e-4), curves["coembed"][-1, 0], work)
        for name, work in zip(peers.ALS, (first, "The same"), strict=True)
    ]
    return rows, {name: curve / (1, optimum) - (0, 1) for name, curve in curves.items()}


def _gowalla(train: sparse.csr_matrix) -> tuple[Table, dict[str, Curve]]:
    job = peers.Job(factors=256, confidence=20, lam=30)
    model = _model(job, max_rank=job.factors)
    _model(job, max_rank=8).fit(train[:3000]).recommend(k=20)  # Compiles.
    curves = _curves(model, train, job, turns=1)
    own, rows = curves["coembed"], []
    for name in peers.ALS:
        seconds, target = curves[name][-1]
        work = f"Gowalla at rank 256, to the objective of {name}'s 15 sweeps ({target:,.0f})"
        passed = own[own[:, 1] <= target, 0]
        work += "" if passed.size else ", which coembed stops short of"
        rows.append(speed_row(work, passed.min(initial=own[-1, 0]), seconds))
    reached = objective(model.user_embeddings_, model.item_embeddings_, train, 20, 30)
    work = f"coembed's whole fit (to {reached:,.0f}) and certificate, against implicit's 15 sweeps"
    rows += [speed_row(work, own[-1, 0], curves["implicit"][-1, 0]), *_top_twenty(model, train)]
    least = 0.999 * min(curve[:, 1].min() for curve in curves.values())
    return rows, {name: curve / (1, least) - (0, 1) for name, curve in curves.items()}


def _top_twenty(model: Recommender, train: sparse.csr_matrix) -> Table:
    with_term = clone(model).set_params(item_to_item=1).fit(train)
    with_term.recommend(np.arange(9), k=20)  # Compiles.
    peer = peers.als(train, factors=model.rank_, iterations=0)
    peer.user_factors, peer.item_factors = model.user_embeddings_, model.item_embeddings_

    def peer_top() -> None:
        peer.recommend(np.arange(train.shape[0]), train, N=20)

    def peer_top_on_one_blas_thread() -> None:
        with threadpool_limits(1, "blas"):
            peer_top()

    def bare_product() -> None:
        users, items = peer.user_factors, peer.item_factors
        tile = np.empty((_TILE_ROWS, len(items)), items.dtype)
        for first in range(0, len(users), _TILE_ROWS):
            own = users[first : first + _TILE_ROWS]
            np.matmul(own, items.T, out=tile[: len(own)])

    ours = (partial(each.recommend, k=20) for each in (model, with_term))
    plain, mixed, bare, *theirs = race(
        *ours, bare_product, peer_top, peer_top_on_one_blas_thread, turns=3
    )
    # The peer's ranking may gain from BLAS threads where its fit does not: take its better time.
    return [
        speed_row("Top 20 unseen items for all Gowalla users; implicit", plain, min(theirs)),
        speed_row("With coembed's item-to-item term added; implicit", mixed, min(theirs)),
        speed_row("Without that term; BLAS's product alone, which ranks nothing", plain, bare),
    ]


def run(folder: Path) -> dict[str, Table]:
    """Return the table of speed-ups, and draw the objective against time."""
    splits, table, panels = splits_in(folder), [], {}
    for name, job, level in (
        ("ml-100k", _movielens, "the optimum"),
        ("gowalla", _gowalla, "0.999 of the least seen"),
    ):
        if name in splits:
            rows, panels[name, f"Objective's excess over\n{level}"] = job(splits[name].train)
            table += rows
    draw("objective-times.png", panels, logarithmic=True)
    return {"speed": table}
