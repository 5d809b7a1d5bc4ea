"""Time and memory of reading a generated raw export, without fitting it.

python -m benchmarks.log_reading 2000000 20000000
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
from coembed.tasks.pairs.reading import read_dataset
from coembed.training.parameters import RECOMMEND, Arguments

PART = 1_000_000


def write(path: Path, n_rows: int) -> None:
    """Write eight columns as Online Retail has them: ten rows to an order, a fifth guests'."""
    random = np.random.default_rng(0)
    customers = random.integers(n_rows // 40 + 1, size=n_rows // 10 + 1)
    with path.open("wb") as file:
        for start in range(0, n_rows, PART):
            orders = np.arange(start, min(start + PART, n_rows)) // 10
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


def read(path: Path) -> str:
    """Read the file as `fit` does, and describe the cost."""
    model = Recommender(basket="InvoiceNo", quantity="Quantity", repeats=True)
    started = time.process_time()
    data = read_dataset(path, (None, None), Arguments.of(RECOMMEND, model.get_params()))
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"{path.stat().st_size / 1e9:.2f} GB of CSV, {data.pairs.seen.size:,} pairs: "
        f"{seconds:.1f} CPU seconds, at most {peak / 1e9:.2f} GB of memory"
    )


def main() -> None:
    """Measure each size in a process of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+")
    for n_rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "export.csv"), n_rows)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print(f"{n_rows:,} rows, {pool.submit(read, path).result()}", flush=True)


if __name__ == "__main__":
    main()
