"""How near the main kernels come to the machine's limits, on generated float32 data."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.results import Table
from coembed.core.parallel import run_chunks, use_threads
from coembed.linalg.dense import multiply
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.losses.base import RowStep
from coembed.losses.query import QueryLoss
from coembed.losses.squared import SquaredLoss
from coembed.objective.sharded import sharded_loss
from coembed.ranking.topk import top_k

_RANK = 128
_FLOPS, _BYTES = "GFLOP/s", "GB/s"

_random = np.random.default_rng(0)


@dataclass(frozen=True)
class _Work:
    """A call, and the arithmetic or the reading that it cannot do without."""

    name: str
    call: Callable[[], object]
    amount: float
    unit: str

    def rates(self) -> np.ndarray:
        """Return billions of units a second on one thread and on two, each the best of five."""
        seconds = np.empty((5, 2))
        for turn, column in np.ndindex(seconds.shape):
            with use_threads(column + 1):
                began = time.perf_counter()
                self.call()
                seconds[turn, column] = time.perf_counter() - began
        return self.amount / seconds.min(axis=0) / 1e9


def _vectors(n_rows: int, width: int = _RANK) -> np.ndarray:
    return _random.standard_normal((n_rows, width), np.float32) / np.float32(width**0.5)


def _pairs(n_rows: int, n_columns: int, per_row: int) -> SparseMatrix:
    rows = np.arange(n_rows).repeat(per_row)
    cells = Pattern.of_cells(rows, _random.integers(n_columns, size=rows.size), (n_rows, n_columns))
    return SparseMatrix(cells, np.full(cells.size, 4.0))


def _limits() -> list[_Work]:
    squares, long = [_vectors(2048, 2048) for _ in range(2)], _vectors(1 << 20).reshape(4, -1)
    product = partial(run_chunks, lambda each: each @ each, squares)
    read = partial(run_chunks, lambda each: np.dot(each, each), list(long))  # `@` holds the GIL.
    return [
        _Work(
            "Limit: BLAS's product of square matrices of side 2,048", product, 4 * 2048**3, _FLOPS
        ),
        _Work("Limit: reading 512 MB in order", read, long.nbytes, _BYTES),
    ]


def _dense() -> Iterator[_Work]:
    tall, small = _vectors(200_000), _vectors(_RANK)
    yield _Work("Rotating factors", partial(multiply, tall, small), 2 * tall.size * _RANK, _FLOPS)
    queries, targets, listed = _vectors(4096), _vectors(40_000), _pairs(4096, 40_000, 30)
    call = partial(top_k, queries, targets, 20, listed.pattern)
    yield _Work("Top 20 of 40,000 targets", call, 2 * len(queries) * targets.size, _FLOPS)
    queries, targets = _vectors(16_384), _vectors(1000)
    labels = sparse.csr_array(_pairs(len(queries), len(targets), 5).to_scipy() / 4)
    for name, rule in (
        ("logistic", QueryLoss("threshold")),
        ("softmax", QueryLoss("softmax")),
        ("auc", QueryLoss("ranking")),
    ):
        loss = sharded_loss(rule, labels, np.ones(len(queries)))
        call = partial(loss.value_and_gradients, queries, targets)
        label = f"`{name}` loss and gradients, 1,000 targets"
        yield _Work(label, call, 6 * len(queries) * targets.size, _FLOPS)


def _sparse() -> Iterator[_Work]:
    # The targets take 512 MB, so that no cache holds the rows that are gathered.
    queries, targets, pairs = _vectors(50_000), _vectors(1 << 20), _pairs(50_000, 1 << 20, 40)
    gathered, loss = pairs.pattern.size * _RANK * 4, SquaredLoss(pairs)
    step = RowStep(np.full(_RANK, len(targets) / _RANK, np.float32), _vectors(_RANK))
    sweep = partial(
        loss.improve_queries, queries.copy(), targets, np.ones_like(queries[:, 0]), step
    )
    for name, call in (
        ("Scores of listed pairs", partial(pairs.pattern.scores, queries, targets)),
        ("Sparse times dense", partial(pairs.product, targets)),
        ("A sweep of row steps", sweep),
    ):
        yield _Work(name, call, gathered, _BYTES)


def run(_: Path) -> dict[str, Table]:
    """Return each kernel's rate, its share of the limit, and what a second thread gains."""
    limits, table = {}, []
    for group in (_limits, _dense, _sparse):
        for work in group():
            rates = work.rates()
            limit = limits.setdefault(work.unit, rates)
            table.append(
                {
                    "Kernel": work.name,
                    "One thread": f"{rates[0]:.1f} {work.unit}",
                    "Share of the limit": f"{rates[0] / limit[0]:.0%}",
                    "Two threads over one": f"{rates[1] / rates[0]:.2f}x",
                }
            )
            print(table[-1], flush=True)
    return {"kernels": table}
