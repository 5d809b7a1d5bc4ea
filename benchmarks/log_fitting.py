"""Time and memory of fitting a generated dated log, with repeats and baskets.

python -m benchmarks.log_fitting 2000000 20000000 [--lam 300] [--max-time SECONDS]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from coembed import Recommender

_ITEMS, _TASTES = 20_000, 40
_ROWS_PER_ORDER, _ROWS_PER_USER = 8, 50
_YEAR = 365 * 86_400


def write(path: Path, n_rows: int) -> None:
    """Write a year of orders. Half of the picks follow a taste, and a third drift with time."""
    random, orders = np.random.default_rng(0), np.arange(n_rows) // _ROWS_PER_ORDER
    users = random.integers(n_rows // _ROWS_PER_USER, size=orders[-1] + 1)[orders]
    seconds = orders * _YEAR // (orders[-1] + 1)
    ranks = (3 * (1 + _ITEMS / _TASTES / 3) ** random.random(n_rows) - 3).astype(int)
    ranks += (random.random(n_rows) < 1 / 3) * (seconds * 50 // _YEAR)
    tastes = np.where(random.random(n_rows) < 0.5, users, random.integers(_TASTES, size=n_rows))
    items = (ranks * _TASTES + tastes % _TASTES) % _ITEMS
    columns = {"user": users, "item": items, "order": orders, "time": 1_600_000_000 + seconds}
    pl.DataFrame(columns).write_parquet(path)


def fit(path: Path, lam: float | str, max_time: float | None) -> str:
    """Fit from the file, and describe the cost."""
    started = time.process_time()
    model = Recommender(basket="order", repeats=True, lam=lam, max_time=max_time, n_jobs=2).fit(
        path
    )
    seconds, certificate = time.process_time() - started, model.certificate_
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"{seconds:.0f} CPU seconds, at most {peak / 1e9:.2f} GB, {len(model.path_)} trials, "
        f"rank {model.rank_}, {certificate.status} in {', '.join(certificate.parts)}"
    )


def main() -> None:
    """Measure each size in a process of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+")
    parser.add_argument("--lam", type=float, help="for a million rows; it grows as their root")
    parser.add_argument("--max-time", type=float)
    arguments = parser.parse_args()
    for n_rows in arguments.rows:
        lam = arguments.lam * (n_rows / 1e6) ** 0.5 if arguments.lam else "auto"
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            pool.submit(write, path := Path(folder, "log.parquet"), n_rows).result()
            cost = pool.submit(fit, path, lam, arguments.max_time).result()
            print(f"{n_rows:,} rows: {cost}", flush=True)


if __name__ == "__main__":
    main()
