"""What workers gain and cost, and an estimate for sizes that were not run."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
from sklearn.base import clone

import coembed
from benchmarks import scale_data
from benchmarks.processes import gigabytes, peak_bytes
from benchmarks.results import Table
from benchmarks.scale import LAMS, LARGEST, RANK, THREADS
from coembed.data.shop import generate_shop

_FEW_USERS, _THEIR_PAIRS, _THEIR_ITEMS = 40_000, 5, 5_000
_ROW_BYTES = 4 * RANK
_CATALOGUE, _CORES, _LINK = 1_000_000, 16, 1.25e9  # Assumed. The link is in bytes a second.


@dataclass(frozen=True)
class Measured:
    """One fit from a folder to a saved model. Memory is the peak above idle."""

    users: int
    items: int
    rank: int
    objective: float
    gap: float
    seconds: float
    driver_cpu: float
    messages_cpu: float  # The part of `driver_cpu` in Dask's event loop, scheduler included.
    workers_cpu: float
    moved: float  # Bytes over loopback.
    workers_memory: float
    memory: float
    memory_to_rank: float  # After also ranking for every user, if that was asked for.


async def _thread_seconds() -> float:
    return time.thread_time()


def _fit(path: str, arguments: dict[str, Any], n_workers: int, to_rank: bool) -> Measured:
    with coembed.local_cluster(n_workers) if n_workers else nullcontext() as client:
        model = coembed.Recommender(**arguments, max_rank=RANK, n_jobs=THREADS, client=client)
        # Importing and compiling are not the fit's cost.
        small = clone(model).set_params(lam=5, max_rank=16, tol=0.1, bound="probabilistic")
        small.fit(generate_shop(n_customers=600)).recommend()
        workers = [psutil.Process(w.pid) for w in client.cluster.workers.values()] if client else []

        def counters() -> list[float]:
            return [
                time.perf_counter(),
                time.process_time(),
                client.sync(_thread_seconds) if client else 0.0,
                sum(sum(each.cpu_times()[:2]) for each in workers),
                psutil.net_io_counters(pernic=True)["lo"].bytes_sent if client else 0.0,
                sum(peak_bytes(each.pid) for each in workers),
                peak_bytes(),
            ]

        before = counters()
        model.fit(path).save(f"{path}.coembed")
        spent = [after - first for first, after in zip(before, counters(), strict=True)]
        if to_rank:
            model.recommend(k=1)
    sizes, ours = (len(model.user_ids_), len(model.item_ids_), model.rank_), model.certificate_
    return Measured(*sizes, ours.objective, ours.gap, *spent, peak_bytes() - before[-1])


def _measure(path: Path, n_workers: int, to_rank: bool = False, **arguments: Any) -> Measured:
    """Fit in a new process, whose workers have one thread each."""
    job = json.dumps([str(path), arguments, n_workers, to_rank])
    command = [sys.executable, "-m", "benchmarks.cluster", job]
    printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
    print(path.name, n_workers, measured := Measured(**json.loads(printed)), flush=True)
    return measured


def _speed(fits: list[Measured], n_pairs: int) -> Table:
    names = f"{THREADS} threads", "1 worker", f"{THREADS} workers"
    return [
        {
            "Pairs": f"{n_pairs:,}",
            "On": name,
            "File to model": f"{fit.seconds:.1f} s",
            "Against the threads": f"{fit.seconds / fits[0].seconds:.2f}",
            "Speed against 1 worker": f"{fits[1].seconds / fit.seconds:.2f}",
            "CPU, driver + workers": f"{fit.driver_cpu:.0f} + {fit.workers_cpu:.0f} s",
            "Moved": gigabytes(fit.moved),
            "Driver's memory": gigabytes(fit.memory),
            "Objective, gap": f"{fit.objective:,.0f}, {fit.gap:.3g}",
        }
        for name, fit in zip(names, fits, strict=True)
    ]


def _memory(fits: dict[str, list[Measured]]) -> Table:
    rows = []
    for name, (few, many) in fits.items():
        for work, field in (("Fit and save", "memory"), ("Then rank", "memory_to_rank")):
            low, high = getattr(few, field), getattr(many, field)
            rows.append(
                {
                    "On": name,
                    "Work": work,
                    f"{_FEW_USERS:,} users": f"{low / 1e6:.0f} MB",
                    f"{10 * _FEW_USERS:,} users": f"{high / 1e6:.0f} MB",
                    "For each further user": f"{(high - low) / (many.users - few.users):,.0f} B",
                }
            )
    return rows


def _estimate(
    alone: Measured, spread: Measured, few: Measured, many: Measured, n_pairs: int
) -> dict[str, Table]:
    """Scale up what each pair, item and user costs."""
    more = many.users - few.users
    user_cpu = max(many.driver_cpu - few.driver_cpu, 0.0) / more
    user_bytes = max(many.memory - few.memory, 0.0) / more
    # The users' factors come back once. All else crosses loopback twice with two workers.
    item_moved = (spread.moved - spread.users * _ROW_BYTES) / 2 / spread.items
    own_cpu = spread.driver_cpu - spread.messages_cpu
    item_cpu, item_bytes = own_cpu / spread.items, spread.memory / spread.items
    pair_cpu, local_cpu = spread.workers_cpu / n_pairs, alone.driver_cpu / n_pairs
    costs = {
        "A pair, on one machine": (
            f"{local_cpu * 1e6:.1f} µs of CPU, {alone.memory / n_pairs:.0f} B"
        ),
        "A pair, on a worker": (
            f"{pair_cpu * 1e6:.1f} µs of CPU, {spread.workers_memory / n_pairs:.0f} B"
        ),
        "An item, on the driver": f"{item_cpu * 1e6:.0f} µs of CPU, {item_bytes:,.0f} B",
        "An item, on the network": f"{item_moved / 1e3:.0f} kB, over two links in turn",
        "A user, on the driver": (
            f"{user_cpu * 1e6:.0f} µs of one core, {user_bytes:.0f} B; {_ROW_BYTES} B over its link"
        ),
    }
    for_items = _CATALOGUE * (2 * item_moved / _LINK + item_cpu / _CORES)
    for_users = (user_cpu + _ROW_BYTES / _LINK) / scale_data.PAIRS_PER_USER
    rows = []
    for n_workers in (16, 64):
        for_pairs = pair_cpu / (n_workers * _CORES)
        saved = local_cpu / _CORES - for_pairs - for_users
        for size in (10**9, 10**10):
            parts = size * for_pairs, for_items, size * for_users
            of_items, n_users = item_bytes * _CATALOGUE, size / scale_data.PAIRS_PER_USER
            worker = spread.workers_memory / n_pairs * size / n_workers + of_items
            rows.append(
                {
                    "Workers": str(n_workers),
                    "Pairs": f"{size // 10**9} billion",
                    "Pairs + items + users": " + ".join(f"{each:,.0f}" for each in parts) + " s",
                    "A fit": f"{sum(parts) / 60:.1f} min",
                    "Each worker": gigabytes(worker),
                    "The driver": gigabytes(of_items + user_bytes * n_users),
                    "One machine": (
                        f"{size * local_cpu / _CORES / 60:.1f} min, "
                        + gigabytes(alone.memory / n_pairs * size)
                    ),
                    "The cluster is faster from": (
                        f"{for_items / saved / 1e9:.1f} billion pairs" if saved > 0 else "never"
                    ),
                }
            )
    return {"costs": [{"Of": of, "In one fit": it} for of, it in costs.items()], "billion": rows}


def run(_: Path, n_pairs: int = LARGEST) -> dict[str, Table]:
    """Return the tables of speed, of the driver's memory, and of the estimate."""
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), (_THEIR_PAIRS, _THEIR_ITEMS)
        sizes = (_THEIR_PAIRS * _FEW_USERS * times for times in (1, 10))
        paths = [scale_data.interactions(folder, size, *shape) for size in sizes]
        memory = {
            on: [_measure(path, n_workers, True, lam=5, tol=0.05) for path in paths]
            for on, n_workers in ((f"{THREADS} threads", 0), (f"{THREADS} workers", THREADS))
        }
    with tempfile.TemporaryDirectory() as name:
        path = scale_data.interactions(Path(name), n_pairs)
        fits = [_measure(path, n_workers, lam=LAMS[n_pairs]) for n_workers in (0, 1, THREADS)]
    estimate = _estimate(fits[0], fits[-1], *memory[f"{THREADS} workers"], n_pairs)
    return {"cluster": _speed(fits, n_pairs), "driver-memory": _memory(memory), **estimate}


if __name__ == "__main__":
    warnings.simplefilter("ignore", coembed.NotOptimalWarning)  # The table gives each gap.
    print(json.dumps(asdict(_fit(*json.loads(sys.argv[1])))))
