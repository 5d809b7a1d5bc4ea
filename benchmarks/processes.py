"""Work in a process of its own, and the peak of a process's memory."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


def in_new_process(work: Callable[..., Result], *given: Any) -> Result:
    """Call `work` in a process whose peak owes nothing to earlier work."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *given).result()


def peak_bytes(process: int | str = "self") -> float:
    """Read Linux's own record, since `getrusage` starts from the parent's peak."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024.0 * int(status.partition("VmHWM:")[2].split()[0])


def gigabytes(size: float) -> str:
    """Write a number of bytes."""
    return f"{size / 1e9:,.2f} GB" if size < 1e10 else f"{size / 1e9:,.0f} GB"
