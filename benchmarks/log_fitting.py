"""Time and memory of fitting a generated dated log, with repeats and baskets."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.processes import gigabytes, in_new_process, peak_bytes
from benchmarks.results import Table
from coembed import Recommender

_SIZES = 2_000_000, 20_000_000
_LAM = 106  # For a million rows. It grows as their root.
_THREADS = 2
_ITEMS, _TASTES = 20_000, 40
_ROWS_PER_ORDER, _ROWS_PER_USER = 8, 50
_YEAR = 365 * 86_400


def _write(path: Path, n_rows: int) -> None:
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


def _fit(path: Path, n_rows: int) -> dict[str, str]:
    lam, began = _LAM * (n_rows / 1e6) ** 0.5, time.process_time()
    model = Recommender(basket="order", repeats=True, lam=lam, n_jobs=_THREADS).fit(path)
    return {
        "Rows": f"{n_rows:,}",
        "`lam`": f"{lam:.0f}",
        "CPU seconds": f"{time.process_time() - began:.0f}",
        "Peak memory": gigabytes(peak_bytes()),
        "Result": f"rank {model.rank_}, `{model.certificate_.status}`",
    }


def _row(n_rows: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(_write, path := Path(folder, "log.parquet"), n_rows)
        return in_new_process(_fit, path, n_rows)


def run(_: Path) -> dict[str, Table]:
    """Return the cost from the file to the model, at each size."""
    _row(_SIZES[0] // 20)  # Compiles.
    return {"log-fitting": list(map(_row, _SIZES))}
