"""How time and memory grow with the data. Each fit has its own process."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import coembed
from benchmarks import scale_data
from benchmarks.processes import gigabytes, peak_bytes
from benchmarks.results import Table

THREADS = 2
RANK = 128
LARGEST = 20_000_000
LAMS = {2_000_000: 50, 6_000_000: 100, LARGEST: 200}  # By the number of pairs.
_GROWTH = {
    "Recommending, pairs": (
        scale_data.interactions,
        "Recommender",
        {"max_rank": RANK},
        LAMS,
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


@dataclass(frozen=True)
class Measured:
    """One fit from file to file. A step is one sweep of both sides, or four of L-BFGS."""

    seconds: float
    step_seconds: float  # The median at the last rank.
    peak_bytes: float
    idle_bytes: float  # After the imports.
    rank: int
    status: str
    gap: float


def _fit(kind: str, path: str, arguments: dict[str, Any]) -> Measured:
    model, steps = getattr(coembed, kind)(**arguments, n_jobs=THREADS), []
    idle, began = peak_bytes(), time.perf_counter()
    model.fit(path, progress=lambda step: steps.append((step.rank, time.perf_counter())))
    model.save(f"{path}.coembed")
    seconds = time.perf_counter() - began
    # The last two reports follow a survey and the certificate.
    last = [each for each in steps[:-2] if each[0] == steps[-1][0]]
    pairs = list(pairwise(last if len(last) > 1 else steps))
    step, certificate = statistics.median(b[1] - a[1] for a, b in pairs), model.certificate_
    return Measured(
        seconds, step, peak_bytes(), idle, model.rank_, certificate.status, certificate.gap
    )


def measure(kind: str, path: Path, arguments: dict[str, Any]) -> Measured:
    """Fit in a new process."""
    job = json.dumps([kind, str(path), arguments])
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.scale", job])
    print(kind, path.name, measured := Measured(**json.loads(printed)), flush=True)
    return measured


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
                    "Peak memory": gigabytes(fit.peak_bytes),
                    "Above idle, for each": f"{(fit.peak_bytes - fit.idle_bytes) / size:,.0f} B",
                    "Status, gap": f"`{fit.status}`, {fit.gap:.1g}",
                }
            )
    return {"growth": rows}


def optimum(_: Path) -> dict[str, Table]:
    """Return the cost of the largest size at a `lam` whose optimum fits under the default cap."""
    with tempfile.TemporaryDirectory() as folder:
        fit = measure("Recommender", scale_data.interactions(Path(folder), LARGEST), {"lam": 330})
    row = {"Pairs": f"{LARGEST:,}", "Rank": str(fit.rank)}
    ending = {
        "Peak memory": gigabytes(fit.peak_bytes),
        "Status, gap": f"`{fit.status}`, {fit.gap:.1g}",
    }
    return {"large-optimum": [row | ending]}


if __name__ == "__main__":
    warnings.simplefilter("ignore", coembed.NotOptimalWarning)  # The tables give each status.
    print(json.dumps(asdict(_fit(*json.loads(sys.argv[1])))))
