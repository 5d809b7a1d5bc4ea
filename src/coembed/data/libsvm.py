"""Multi-label LIBSVM, and the extreme-classification format, which adds a line of sizes."""

import math
import re

import numpy as np

from coembed.core import limits
from coembed.core.arrays import sparse_rows
from coembed.core.errors import InputError
from coembed.data.examples import Examples, Labels

_SIZES = re.compile(r"\s*+(\d{1,18})[ \t]+(\d+)[ \t]+(\d+)[ \t]*\n")
_ROW = re.compile(r"[-+\d.,]*([ \t]+\d+:[-+\d.eE]+)+[ \t]*(#.*)?")


def is_libsvm(text: str) -> bool:
    """Say whether one of the first rows is labels followed by ``index:value`` pairs."""
    lines = [line for line in text[: 1 << 20].split("\n", 20)[:20] if line.strip()]
    return any(_ROW.fullmatch(line) or _ROW.fullmatch(" " + line) for line in lines)


def read_libsvm(text: str, name: str) -> Examples:
    """Read the rows. An index is used as it stands, so files may count from 0 or from 1."""
    sizes = _SIZES.match(text)
    skipped = sizes[0].count("\n") if sizes else 0
    owners, names, rows, columns = (list[int]() for _ in range(4))
    values, n_rows = list[float](), 0
    for number, line in enumerate(text.split("\n")[skipped:], skipped + 1):
        if not (words := line.split("#")[0].split()):
            continue
        first_pair = next((k for k, word in enumerate(words) if ":" in word), len(words))
        try:
            own = {_whole(each) for each in " ".join(words[:first_pair]).replace(",", " ").split()}
            pairs = {int(k): float(v) for k, v in (w.split(":") for w in words[first_pair:])}
            usable = all(0 <= k < limits.SIDE and math.isfinite(v) for k, v in pairs.items())
            if len(pairs) < len(words) - first_pair or not usable:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{name}, line {number}: a row must be whole labels joined by commas, then "
                f"index:value pairs with distinct indices below {limits.SIDE:,} and finite "
                "values. Correct or remove it."
            ) from None
        owners += [n_rows] * len(own)
        names += own
        rows += [n_rows] * len(pairs)
        columns += pairs
        values += pairs.values()
        n_rows += 1
    if sizes and int(sizes[1]) != n_rows:
        raise InputError(
            f"{name}: its first line announces {sizes[1]} rows, and {n_rows} follow. "
            "Check that the file is whole."
        )
    shape = (n_rows, max(columns, default=0) + 1)
    features = sparse_rows(
        np.array(rows, np.int64), np.array(columns, np.int64), np.array(values), shape
    )
    classes, codes = np.unique(np.array(names, np.int64), return_inverse=True)
    marks = sparse_rows(
        np.array(owners, np.int64), codes, np.ones(codes.size), (n_rows, classes.size)
    )
    single = owners == list(range(n_rows))
    # In the LDA-C format, what looks like a label is the number of pairs that follow.
    counts = single and classes.size > 4 and np.array_equal(names, np.diff(features.indptr))
    labels = Labels(marks, classes, single) if names and not counts else None
    return Examples(features, labels, open_width=True)


def _whole(text: str) -> int:
    if not (number := float(text)).is_integer() or abs(number) >= 2**53:
        raise ValueError
    return int(number)
