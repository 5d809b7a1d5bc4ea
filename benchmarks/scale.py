"""How time and memory grow with the data, and what a cluster adds. Each fit has its own process."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
from sklearn.base import clone

import coembed
from benchmarks import scale_data
from benchmarks.results import Table
from coembed.cluster.session import local_cluster, workers_of
from coembed.data.shop import generate_shop
from coembed.objective.executor import Workers

THREADS = 2
RANK = 128
_LARGEST = 20_000_000
_BILLION = 10**9
_WORKERS, _CORES, _LINK, _DRIVER_MEMORY = 16, 16, 1.25e9, 256e9  # Assumed; bytes a second; bytes.
_GROWTH = {
    "Recommending, pairs": (
        scale_data.interactions,
        "Recommender",
        {"max_rank": RANK},
        {2_000_000: 50, 6_000_000: 100, _LARGEST: 200},
    ),
    "Tagging, rows": (
        scale_data.tagged_rows,
        "MultiLabelClassifier",
        {"max_rank": 16, "tol": 0.01},
        {7_000: 10, 70_000: 100},
    ),
    "Triples, events": (
        scale_data.triples,
        "ContextRecommender",
        {"max_rank": 8, "tol": 0.01},
        {30_000: 5, 300_000: 15},
    ),
    "Tensor, cells": (
        scale_data.cells,
        "TensorCompleter",
        {"penalty": "scaled_latent", "max_rank": 4, "tol": 0.01},
        {100_000: 20, 1_000_000: 20},
    ),
}
_ON_CLUSTER = {
    "Squared, 2,000,000 pairs, rank 128": (2_000_000, {"lam": 50, "max_rank": RANK}),
    "Softmax, 400,000 pairs, rank 32": (400_000, {"loss": "softmax", "lam": 20, "max_rank": 32}),
}


@dataclass(frozen=True)
class Measured:
    """One fit from file to file. A step is one sweep of both sides, or four of L-BFGS."""

    seconds: float
    step_seconds: float  # The median at the last rank, as are the next two.
    step_bytes: float  # Over loopback.
    step_cpu: float  # Seconds of the fitting process alone, over all its threads.
    peak_bytes: float  # Of the fitting process alone.
    idle_bytes: float  # After the imports.
    worker_bytes: float  # The peaks of all workers, less what they had idle.
    call_seconds: float  # For an empty task on every worker.
    call_cpu: float  # Of the fitting process, which has the scheduler too.
    rank: int
    status: str
    gap: float


def _peak(process: int | str = "self") -> float:
    """Read Linux's own record, since `getrusage` starts from the parent's peak."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024.0 * int(status.partition("VmHWM:")[2].split()[0])


def _warm_up(model: Any) -> None:
    """Have the workers import and compile what they need, which is not the fit's cost."""
    clone(model).set_params(lam=5, max_rank=16, tol=0.1).fit(generate_shop(n_customers=100))


def _empty_call(workers: Workers, repeats: int = 50) -> tuple[float, float]:
    """Return the wall and CPU seconds of a call that does nothing."""
    began = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        workers.run([int] * workers.count)
    return (time.perf_counter() - began[0]) / repeats, (time.process_time() - began[1]) / repeats


def _fit(kind: str, path: str, arguments: dict[str, Any], n_workers: int) -> Measured:
    model, steps, call = getattr(coembed, kind)(**arguments, n_jobs=THREADS), [], (0.0, 0.0)

    def note(step: coembed.Progress) -> None:
        moved = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        steps.append((step.rank, time.perf_counter(), moved, time.process_time()))

    with local_cluster(n_workers) if n_workers else nullcontext() as client:
        pids = [each.pid for each in client.cluster.workers.values()] if client else []
        if (workers := workers_of(client)) is not None:
            _warm_up(model.set_params(client=client))
            call = _empty_call(workers)
        idle, idle_workers, began = _peak(), sum(map(_peak, pids)), time.perf_counter()
        model.fit(path, progress=note).save(f"{path}.coembed")
        seconds, on_workers = time.perf_counter() - began, sum(map(_peak, pids)) - idle_workers
    # The last two reports follow a survey and the certificate.
    last = [each for each in steps[:-2] if each[0] == steps[-1][0]]
    pairs = list(pairwise(last if len(last) > 1 else steps))
    each = [statistics.median(b[k] - a[k] for a, b in pairs) for k in (1, 2, 3)]
    memory, certificate = (_peak(), idle, on_workers), model.certificate_
    record = model.rank_, certificate.status, certificate.gap
    return Measured(seconds, *each, *memory, *call, *record)


def measure(kind: str, path: Path, arguments: dict[str, Any], n_workers: int = 0) -> Measured:
    """Fit in a new process."""
    job = json.dumps([kind, str(path), arguments, n_workers])
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.scale", job])
    print(kind, path.name, measured := Measured(**json.loads(printed)), flush=True)
    return measured


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size < 1e10 else f"{size / 1e9:,.0f} GB"


@cache
def _grown(task: str, size: int) -> Measured:
    write, kind, arguments, lams = _GROWTH[task]
    with tempfile.TemporaryDirectory() as folder:
        return measure(kind, write(Path(folder), size), {**arguments, "lam": lams[size]})


def growth(_: Path) -> dict[str, Table]:
    """Return the table of time and memory by size."""
    rows = []
    for task, (*__, lams) in _GROWTH.items():
        for size in lams:
            fit = _grown(task, size)
            rows.append(
                {
                    "Task": task,
                    "Size": f"{size:,}",
                    "Rank": str(fit.rank),
                    "File to model": f"{fit.seconds:.0f} s",
                    "A step": f"{fit.step_seconds:.2f} s",
                    "A step, for each": f"{fit.step_seconds / size * 1e6:.2f} µs",
                    "Peak memory": _gigabytes(fit.peak_bytes),
                    "Above idle, for each": f"{(fit.peak_bytes - fit.idle_bytes) / size:,.0f} B",
                    "Status, gap": f"`{fit.status}`, {fit.gap:.1g}",
                }
            )
    return {"growth": rows}


def optimum(_: Path) -> dict[str, Table]:
    """Return the cost of the largest size at a `lam` whose optimum fits under the default cap."""
    with tempfile.TemporaryDirectory() as folder:
        fit = measure("Recommender", scale_data.interactions(Path(folder), _LARGEST), {"lam": 330})
    row = {"Pairs": f"{_LARGEST:,}", "Rank": str(fit.rank)}
    ending = {
        "Peak memory": _gigabytes(fit.peak_bytes),
        "Status, gap": f"`{fit.status}`, {fit.gap:.1g}",
    }
    return {"large-optimum": [row | ending]}


def _objects(n_pairs: int) -> int:
    return n_pairs // scale_data.PAIRS_PER_USER + n_pairs // scale_data.PAIRS_PER_ITEM


def _billion(spread: Measured, n_pairs: int) -> Table:
    """Scale up the largest fit on one machine, and the one `spread` over two workers."""
    alone, more = _grown(next(iter(_GROWTH)), _LARGEST), _BILLION / n_pairs
    # Of the 2 + W copies of the factors that move in a sweep, 3 cross the driver's link.
    copy = spread.step_bytes / (2 + THREADS) * more
    kernels = alone.step_cpu * _BILLION / _LARGEST
    own_cpu = (
        spread.step_cpu - 2 * spread.call_cpu
    )  # A sweep's two calls cost the same at any size.
    parts = kernels / (_WORKERS * _CORES), 4 * copy / _LINK, own_cpu * more
    driver = (spread.peak_bytes - spread.idle_bytes) * more
    for_each = driver / _objects(_BILLION)
    worker = spread.worker_bytes * more / _WORKERS + 2 * copy
    n_steps = alone.seconds / alone.step_seconds
    whole = (alone.peak_bytes - alone.idle_bytes) * _BILLION / _LARGEST
    rows = {
        "One copy of the factors": (
            f"a quarter of what a step moved, times {more:.0f}",
            _gigabytes(copy),
        ),
        "A step: the workers' kernels": (
            f"{alone.step_cpu / _LARGEST * 1e6:.2f} µs of CPU a pair, on {_WORKERS * _CORES} cores",
            f"{parts[0]:.1f} s",
        ),
        "A step: the network": (
            "3 copies over the driver's link, then 1 over each worker's",
            f"{parts[1]:.0f} s",
        ),
        "A step: the driver's own work": (
            f"{own_cpu:.2f} s of CPU beyond its calls, times {more:.0f}, if on one core",
            f"{parts[2]:.0f} s",
        ),
        "A fit": (f"as long as {n_steps:.0f} steps", f"{n_steps * sum(parts) / 60:.0f} min"),
        "Each worker's memory": (
            f"{spread.worker_bytes / n_pairs:.0f} B a pair, and 2 copies",
            _gigabytes(worker),
        ),
        "The driver's memory": (
            f"{for_each / 1e3:.1f} kB for each user or item",
            _gigabytes(driver),
        ),
        "**The driver limits speed** below": (
            "kernels that take as long as the network and the driver",
            f"{round(scale_data.PAIRS_PER_USER * sum(parts[1:]) / parts[0], -2):,.0f} pairs a user",
        ),
        "**The driver limits size** at": (
            f"a driver with {_gigabytes(_DRIVER_MEMORY)}",
            f"{_DRIVER_MEMORY / for_each / 1e6:.0f} million users and items",
        ),
        "For comparison, one machine": (
            f"{_CORES} cores, if they scale and the pairs fit",
            f"{n_steps * kernels / _CORES / 60:.0f} min, {_gigabytes(whole)}",
        ),
    }
    return [{"What": what, "From": how, "Estimate": it} for what, (how, it) in rows.items()]


def cluster(_: Path) -> dict[str, Table]:
    """Return the table of what two local workers add, and an estimate for a billion pairs."""
    rows, fits = [], []
    with tempfile.TemporaryDirectory() as folder:
        for work, (n_pairs, arguments) in _ON_CLUSTER.items():
            path = scale_data.interactions(Path(folder), n_pairs)
            for n_workers in (0, THREADS):
                fits.append(fit := measure("Recommender", path, arguments, n_workers))
                rows.append(
                    {
                        "Loss": work,
                        "On": f"{n_workers} workers" if n_workers else f"{THREADS} threads",
                        "File to model": f"{fit.seconds:.1f} s",
                        "A step": f"{fit.step_seconds:.2f} s",
                        "Moved in a step": f"{fit.step_bytes / 1e6:.1f} MB" if n_workers else "",
                        "An empty call": f"{fit.call_seconds * 1e3:.0f} ms" if n_workers else "",
                        "Driver above idle": _gigabytes(fit.peak_bytes - fit.idle_bytes),
                        "Gap": f"{fit.gap:.3g}",
                    }
                )
    return {"cluster": rows, "billion": _billion(fits[1], next(iter(_ON_CLUSTER.values()))[0])}


if __name__ == "__main__":
    warnings.simplefilter("ignore", coembed.NotOptimalWarning)  # The tables give each status.
    print(json.dumps(asdict(_fit(*json.loads(sys.argv[1])))))
