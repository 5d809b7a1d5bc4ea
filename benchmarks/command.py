"""Wall time and peak memory of the command, from file to file, each in a new process."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import coembed
from benchmarks.datasets import splits_in
from benchmarks.peers import THREADS
from benchmarks.results import Table

# A child starts with its parent's peak memory, so a small go-between starts the command.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_QUICK_SECONDS, _QUICK_RUNS = 3, 5


def measure(work: str, line: str, folder: str) -> dict[str, str]:
    """Run one command line in `folder`, and return its row. A quick one is timed several times."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "coembed", *line.split()]
    environment = os.environ | {"NUMBA_CACHE_DIR": folder, "OMP_NUM_THREADS": str(THREADS)}

    def once() -> list[float]:
        return [*map(float, subprocess.check_output(command, cwd=folder, env=environment).split())]

    (seconds, peak), unit = once(), 1 if sys.platform == "darwin" else 1024
    if is_quick := seconds < _QUICK_SECONDS:
        seconds = statistics.median(once()[0] for _ in range(_QUICK_RUNS))
    row = {
        "Command": work,
        "Seconds": f"{seconds:.{1 + is_quick}f}",
        "Peak memory": f"{peak * unit / 1e9:.2f} GB",
    }
    print(row, flush=True)
    return row


def run(data: Path) -> dict[str, Table]:
    """Return the table of commands. The first fit starts with no compiled kernels."""
    plans = {
        "ml-100k": {
            "`fit`, all automatic, on a new install (it compiles)": "fit recommend data.csv -o m",
            "The same again": "fit recommend data.csv -o m",
            "`predict` for one user": "predict m 1",
        },
        "gowalla": {
            "`fit --max-rank 256`, else automatic": "fit recommend data.csv -o m --max-rank 256",
            "`verify`": "verify m data.csv",
            "`predict -k 20` for all users": "predict m -k 20 -o top.parquet",
        },
    }
    compileall.compile_dir(Path(coembed.__file__).parent, quiet=1)  # As pip does on installing.
    splits = splits_in(data)
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"Data": ""} | measure("`--help`", "--help", folder)]
        for name in (name for name in plans if name in splits):
            users, items = (splits[name].train + splits[name].test).nonzero()
            pl.DataFrame({"user": users, "item": items}).write_csv(Path(folder) / "data.csv")
            about = {"Data": f"{name}, {users.size:,} pairs"}
            rows += [about | measure(work, line, folder) for work, line in plans[name].items()]
    return {"command": rows}
