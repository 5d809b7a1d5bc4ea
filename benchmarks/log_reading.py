"""Time and memory of reading a generated raw export, without fitting it."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.processes import gigabytes, in_new_process, peak_bytes
from benchmarks.results import Table
from coembed import Recommender
from coembed.tasks.pairs.reading import read_dataset
from coembed.training.parameters import RECOMMEND, Arguments

_SIZES = 2_000_000, 20_000_000
_ROWS_AT_ONCE = 1_000_000


def _write(path: Path, n_rows: int) -> None:
    """Write eight columns as Online Retail has them: ten rows to an order, a fifth guests'."""
    random = np.random.default_rng(0)
    customers = random.integers(n_rows // 40 + 1, size=n_rows // 10 + 1)
    with path.open("wb") as file:
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            orders = np.arange(start, min(start + _ROWS_AT_ONCE, n_rows)) // 10
            columns = {
                "InvoiceNo": orders + 500_000,
                "StockCode": random.zipf(1.2, orders.size) % 20_000 + 10_000,
                "Quantity": random.choice([-1] + [1, 2, 6] * 16, orders.size),
                "InvoiceDate": 1000 * (1_600_000_000 + orders * (10**9 // n_rows)),
                "UnitPrice": random.integers(100, 999, orders.size) / 100,
                "CustomerID": customers[orders] + 10_000,
            }
            pl.DataFrame(columns).with_columns(
                pl.col("InvoiceDate").cast(pl.Datetime("ms")).dt.to_string("%F %T"),
                pl.when(pl.col("InvoiceNo") % 5 > 0).then("CustomerID"),
                Description=pl.format("GENERATED PRODUCT NO {}", "StockCode"),
                Country=pl.lit("United Kingdom"),
            ).write_csv(file, include_header=start == 0)


def _read(path: Path) -> dict[str, str]:
    """Read the file as `fit` does."""
    model = Recommender(basket="InvoiceNo", quantity="Quantity", repeats=True)
    began = time.process_time()
    read_dataset(path, (None, None), Arguments.of(RECOMMEND, model.get_params()))
    return {
        "File": gigabytes(path.stat().st_size),
        "CPU seconds": f"{time.process_time() - began:.0f}",
        "Peak memory": gigabytes(peak_bytes()),
    }


def _row(n_rows: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "export.csv"), n_rows)
        return {"Rows": f"{n_rows:,}"} | in_new_process(_read, path)


def run(_: Path) -> dict[str, Table]:
    """Return the cost at each size."""
    return {"log-reading": list(map(_row, _SIZES))}
