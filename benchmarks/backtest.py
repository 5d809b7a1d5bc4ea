"""The back-test of docs/shop.md, on the raw export of Online Retail."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.command import measure
from benchmarks.results import Table
from benchmarks.triples import find_file

_OPTIONS = "--basket InvoiceNo --quantity Quantity --repeats --item-name Description"
_METHODS = {
    "model": "Model",
    "buy_again": "Buy-again",
    "co_occurrence": "Co-occurrence",
    "trending": "Trending",
    "popularity": "Popularity",
}


def run(data: Path) -> dict[str, Table]:
    """Return each period's NDCG@10 by method, and whether the model's lead is beyond chance."""
    if not (data / "online-retail").is_dir():
        return {}
    export = find_file(data / "online-retail", "online-retail.csv")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, export.name).symlink_to(export.resolve())
        measure("backtest", f"backtest {export.name} {_OPTIONS} -o periods.parquet", folder)
        found, table = pl.read_parquet(Path(folder, "periods.parquet")), []
    for (start,), own in found.group_by("start", maintain_order=True):
        scores = dict(own.select("method", "ndcg").iter_rows())
        row = {"Period from": str(start)[:10]}
        row |= {label: f"{scores[method]:.3f}" for method, label in _METHODS.items()}
        rival = own.filter(pl.col("method") != "model").row(0, named=True)  # The best is first.
        doubt = "" if rival["clear"] else ", which could be chance"
        table.append(row | {"Model against the best baseline": f"{rival['lift']:+.1%}{doubt}"})
    return {"backtest": table}
