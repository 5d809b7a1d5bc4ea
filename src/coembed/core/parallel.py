"""Threads that never change a result.

Work is cut into chunks that depend on its size alone, and results are combined in chunk order.
BLAS is held to one thread meanwhile, since its own threading would both compete and reorder sums.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from coembed.core.arrays import IntArray

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_MIN_CHUNK_WORK = 4e6  # Multiply-adds that outweigh handing a chunk to another thread.
_MAX_CHUNKS = 64


class _Helpers:
    """The threads beside the caller's. Work that is one chunk never counts or starts them."""

    def __init__(self, n_jobs: int | None, cleanup: ExitStack) -> None:
        self._n_jobs, self._cleanup = n_jobs, cleanup

    @cached_property
    def count(self) -> int:
        return thread_count(self._n_jobs) - 1

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        return self._cleanup.enter_context(ThreadPoolExecutor(self.count, "coembed"))


_helpers: ContextVar[_Helpers | None] = ContextVar("helpers", default=None)


class _BlasLimit:
    """The process-wide limit, lifted when the last of several concurrent users leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._restore.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore.close()


@cache
def _libraries() -> Any:
    return ThreadpoolController()


_blas_limit = _BlasLimit()


def _forget_other_threads() -> None:
    """Let a forked child wait for none of the threads that stayed behind in its parent."""
    _blas_limit.renew_lock()
    _helpers.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core within OMP_NUM_THREADS, -1 all, -2 all but one."""
    import joblib

    cores = int(joblib.cpu_count())
    if n_jobs is None:
        # joblib sets this variable in its workers, so a parallel search does not oversubscribe.
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        return min(cores, int(allowed)) if allowed.isdecimal() and int(allowed) > 0 else cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `run_chunks` use `n_jobs` threads, the caller's included, inside the block."""
    with _blas_limit, ExitStack() as cleanup:
        token = _helpers.set(_Helpers(n_jobs, cleanup))
        try:
            yield
        finally:
            _helpers.reset(token)


def run_chunks(function: Callable[[Chunk], Result], chunks: Sequence[Chunk]) -> list[Result]:
    """Return ``[function(chunk) for chunk in chunks]``. Calls nested in `function` run serially."""
    helpers = _helpers.get()
    if helpers is None or len(chunks) < 2 or not helpers.count:
        return [function(chunk) for chunk in chunks]
    waiting = list(reversed(range(len(chunks))))
    results: dict[int, Result] = {}

    def drain() -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            results[index] = function(chunks[index])

    futures = [helpers.pool.submit(drain) for _ in range(min(helpers.count, len(chunks) - 1))]
    token = _helpers.set(None)
    try:
        drain()
    finally:
        waiting.clear()  # After Ctrl-C or an error, helpers finish only the chunk in hand.
        _helpers.reset(token)
        wait([future for future in futures if not future.cancel()])
    for future in futures:
        if not future.cancelled():
            future.result()
    return [results[index] for index in range(len(chunks))]


def stream_chunks(function: Callable[[Chunk], Result], chunks: Sequence[Chunk]) -> Iterator[Result]:
    """Yield the results of `run_chunks`, holding only a few for each thread at a time."""
    helpers = _helpers.get()
    wave = 2 * (helpers.count + 1) if helpers and helpers.count else 1
    for first in range(0, len(chunks), wave):
        yield from run_chunks(function, chunks[first : first + wave])


def _chunk_count(n_rows: int, work: float) -> int:
    """Return a power of two, which the usual numbers of cores share evenly."""
    wanted = int(min(work / _MIN_CHUNK_WORK, _MAX_CHUNKS, n_rows))
    return 1 << (max(wanted, 1).bit_length() - 1)


def fixed_chunks(n_rows: int, height: int) -> list[slice]:
    """Cut rows into slices of `height`, with any rest in the last."""
    return [slice(first, min(first + height, n_rows)) for first in range(0, n_rows, height)]


def even_chunks(n_rows: int, work_per_row: float, min_rows: int = 1) -> list[slice]:
    """Cut rows of equal cost into slices."""
    count = _chunk_count(n_rows // min_rows, n_rows * work_per_row)
    return [slice(n_rows * k // count, n_rows * (k + 1) // count) for k in range(count)]


def sparse_chunks(starts: IntArray, work_per_entry: float) -> list[slice]:
    """Cut the rows of a CSR matrix into slices with about equally many entries."""
    n_rows, n_entries = starts.size - 1, int(starts[-1])
    count = _chunk_count(n_rows, n_entries * work_per_entry)
    if count == 1:
        return [slice(0, n_rows)]
    cuts = np.searchsorted(starts, np.arange(1, count) * n_entries // count).tolist()
    return [slice(first, last) for first, last in pairwise([0, *cuts, n_rows])]
