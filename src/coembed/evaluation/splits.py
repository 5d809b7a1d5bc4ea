"""Splitting a user's pairs into a part to fit and a part to test on.

Each function returns (train, test): two frames of the kind given, with all columns and in the
order of the rows, or two sparse matrices of the same shape. Files and tuples give Polars frames.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import BoolArray, IntArray, sparse_rows
from coembed.core.errors import InputError
from coembed.data.ages import no_times, time_position
from coembed.data.columns import Column, choose_columns, locate
from coembed.data.header import Expectation
from coembed.data.ids import IdMap, id_column
from coembed.data.matrices import Cells, read_pairs_source
from coembed.data.names import USER_SIDES
from coembed.data.table import Table
from coembed.data.times import time_column


def split_by_time(
    data: Any, test_size: float = 0.2, *, time: Column | None = None, at: Any = None
) -> tuple[Any, Any]:
    """Test on the latest share `test_size` of the rows, or on all from the moment `at` on.

    Rows of the same moment stay together.
    """
    rows = Rows.of(data, test_size, time)
    if not isinstance(table := rows.source, Table):
        raise InputError("A matrix has no times. Give a table with a row for each event.")
    if (place := time_position(table) if time is None else locate(table, "time", time)) is None:
        raise no_times(table.source)
    times = time_column(table, place)
    if at is not None:
        return rows.split(times >= time_column(Table.of_rows([str(at)], "at"), 0)[0])
    cut = np.sort(times)[-rows.count(times.size)]
    return rows.split(times >= cut if cut > times.min() else times > cut)


def split_by_user(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on all rows of a random share of the users, who are then new to the model."""
    rows = Rows.of(data, test_size, user, item)
    return rows.split(rows.drawn(rows.numbers(user, item)[0], random_state))


def split_by_item(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on all rows of a random share of the items, which are then new to the model."""
    rows = Rows.of(data, test_size, user, item)
    return rows.split(rows.drawn(rows.numbers(user, item)[1], random_state))


def split_by_pair(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on a random share of each user's items. Every user keeps one; repeats stay together."""
    rows, random = Rows.of(data, test_size, user, item), np.random.default_rng(random_state)
    users, items = rows.numbers(user, item)
    width = np.int64(items.max() + 1)
    pairs, which = np.unique(users * width + items, return_inverse=True)
    owners = pairs // width
    counts = np.bincount(owners)
    wanted = np.minimum(np.floor(counts * test_size + random.random(counts.size)), counts - 1)
    hidden = np.empty(pairs.size, np.bool_)
    turns = np.arange(pairs.size) - np.searchsorted(owners, owners)
    hidden[np.lexsort((random.random(pairs.size), owners))] = turns < wanted[owners]
    return rows.split(hidden[which])


@dataclass(frozen=True, eq=False)
class Rows:
    """Data as it was `given` and as it was read, and the share to test on."""

    given: Any
    source: Table | Cells
    share: float

    @classmethod
    def of(cls, data: Any, share: Any, *columns: Column | None) -> Self:
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise InputError(f"test_size={share!r} cannot be used. It must be between 0 and 1.")
        source = read_pairs_source(data, "data", Expectation.of_columns(*columns))
        return cls(data, source, float(share))

    def count(self, size: int) -> int:
        return max(min(round(size * self.share), size - 1), 1)

    def numbers(self, user: Column | None, item: Column | None) -> tuple[IntArray, IntArray]:
        """Return each row's user and item, numbered alike whatever the order of the rows."""
        if isinstance(source := self.source, Cells):
            return source.rows, source.columns
        asked = {role: c for role, c in zip(USER_SIDES, (user, item), strict=True) if c is not None}
        positions = choose_columns(source, asked, USER_SIDES).positions
        users, items = (id_column(source, positions[role]) for role in USER_SIDES)
        return IdMap.of(users).find(users), IdMap.of(items).find(items)

    def drawn(self, numbers: IntArray, seed: int) -> BoolArray:
        present = np.random.default_rng(seed).permutation(np.unique(numbers))
        return np.isin(numbers, present[: self.count(present.size)])

    def split(self, hidden: BoolArray) -> tuple[Any, Any]:
        if hidden.all() or not hidden.any():
            raise InputError(
                f"{self.source.source}: this split leaves one part empty. Give more varied rows, "
                "or another test_size or moment."
            )
        return self.take(np.flatnonzero(~hidden)), self.take(np.flatnonzero(hidden))

    def take(self, places: IntArray) -> Any:
        if isinstance(source := self.source, Cells):
            rows, columns = source.rows[places], source.columns[places]
            values = source.values[places]
            if sparse.issparse(self.given):
                shape = len(source.row_ids), len(source.column_ids)
                return sparse_rows(rows, columns, values, shape)
            ids = source.row_ids.ids.gather(rows), source.column_ids.ids.gather(columns)
            return pl.DataFrame({"user": ids[0], "item": ids[1], "weight": values})
        if nw.dependencies.is_into_dataframe(self.given):
            return nw.from_native(self.given, eager_only=True)[places].to_native()
        if len(set(source.names)) < len(source.names):
            raise InputError(f"{source.source}: two columns have the same name. Rename one.")
        return pl.DataFrame({name: source.column(k) for k, name in enumerate(source.names)})[places]
