"""How hard a solver works."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from coembed.core.certificate import Bound

MAX_ROUNDS = 500


@dataclass(frozen=True, slots=True)
class Options:
    """`tol` is the relative gap, `max_rank` caps each block, `deadline` is a monotonic time."""

    tol: float = 1e-3
    max_rank: int = 256
    deadline: float = math.inf
    bound: Bound | Literal["auto"] = "auto"
    seed: int = 0
    keep: Callable[[Any], None] | None = None  # Is shown iterates that a solve could restart from.
    claimed_bound: float = -math.inf  # A lower bound that a certificate is to reach if it can.

    @property
    def late(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() >= self.deadline


def affordable_rank(n_rows: int, n_columns: int) -> int:
    """Return the default rank cap for a block.

    It is the rank at which a sweep takes about 2^32 multiply-adds, but at least 256 as long as
    the factors fit in 512 MB, and never below 32.
    """
    size = n_rows + n_columns
    rank = min(max(math.isqrt((1 << 32) // size), 256), (1 << 27) // size)
    return max(rank // 32 * 32, 32)


def certified_ranks(n_rows: int, n_columns: int) -> tuple[int, int]:
    """Return the rank cap of trials, and the higher one of a last fit that is to end optimal."""
    usual = affordable_rank(n_rows, n_columns)
    last = max(min(2 * usual, (1 << 26) // (n_rows + n_columns) // 32 * 32), usual)
    return min(usual, last * 2 // 3 // 8 * 8), last
