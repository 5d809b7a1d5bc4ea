"""A Parquet folder of pairs, from which any machine reads the users that it needs.

Nothing is shuffled between workers, so a lost share is made again from the files alone.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import IntArray, SparseRows, sparse_rows
from coembed.core.errors import InputError
from coembed.data.ages import refuse_stray_times
from coembed.data.header import Expectation
from coembed.data.interaction_reader import read_interactions
from coembed.data.interactions import Interactions, ReadOptions, faded
from coembed.io.parquet import read_part
from coembed.tables.ids import IdMap, id_column
from coembed.tables.names import USER_SIDES
from coembed.tables.table import Table


@lru_cache(maxsize=1 << 16)
def _checksum(file: Path, *_state: int) -> str:
    """Read a part once for as long as it is untouched, and not for every question."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Reading:
    """How the rows of the folder at `path` become pairs. `columns` names one for each role."""

    path: Path
    rules: ReadOptions
    columns: dict[str, str]

    def rows(self, name: str) -> pl.DataFrame:
        """Return the columns that matter of one part."""
        file = self.path / name
        if not file.is_file():
            raise InputError(
                f"{file}: a worker cannot see this file. Mount the folder at the same path on "
                "every machine."
            )
        frame, wanted = read_part(self.path, file), list(dict.fromkeys(self.columns.values()))
        if lacking := [column for column in wanted if column not in frame.columns]:
            raise InputError(f"{file}: it has no column {lacking[0]!r}. Write all parts alike.")
        return frame[wanted]

    def checksum(self, name: str) -> str:
        status = (file := self.path / name).stat()
        return _checksum(file, status.st_ino, status.st_ctime_ns)

    def pairs(self, rows: pl.DataFrame, source: str) -> Interactions:
        table = Table.of_frame(rows, source)
        rules = replace(self.rules, use_labels=False)  # The columns are settled.
        return read_interactions(table, source, rules, self.columns, Expectation())


@dataclass(frozen=True, eq=False)
class FolderCounts:
    """What some parts hold, but for the pairs themselves."""

    names: list[str]  # Of the parts that have rows.
    checksums: list[str]
    schemas: list[pl.Schema]
    bounds: list[pl.Series]  # The first and the last user of each, in the order of `IdMap`.
    counts: tuple[pl.DataFrame, pl.DataFrame]  # Columns id and count, for users and for items.
    latest: float

    @classmethod
    def take(cls, reading: Reading, names: Sequence[str]) -> "FolderCounts":
        """Read and check the parts one by one."""
        counted = cls([], [], [], [], (pl.DataFrame(), pl.DataFrame()), -np.inf)
        for name in names:
            if (rows := reading.rows(name)).is_empty():
                continue
            read = reading.pairs(rows, str(reading.path / name))
            users = pl.DataFrame({"id": read.users.ids, "count": read.seen.counts})
            items = pl.DataFrame({"id": read.items.ids, "count": read.seen.column_counts})
            latest = -np.inf
            if "time" in read.ledger:
                refuse_stray_times(read.ledger["time"], None, read.source)
                latest = float(read.ledger["time"].max())
            own = [name], [reading.checksum(name)], [rows.schema], [read.users.ids[[0, -1]]]
            counted = counted.joined(cls(*own, (users, items), latest))
        return counted

    def joined(self, other: "FolderCounts") -> "FolderCounts":
        if not (self.names and other.names):
            return self if self.names else other
        if self.schemas[0] != other.schemas[0]:
            raise InputError(
                f"The parts {self.names[0]} and {other.names[0]} differ in a column's type. "
                "Write every part with the same columns and types."
            )
        users, items = (
            pl.concat(both).group_by("id").sum()
            for both in zip(self.counts, other.counts, strict=True)
        )
        return FolderCounts(
            self.names + other.names,
            self.checksums + other.checksums,
            self.schemas[:1],
            self.bounds + other.bounds,
            (users, items),
            max(self.latest, other.latest),
        )

    def ids(self, side: int) -> IdMap:
        return IdMap.of(self.counts[side]["id"])

    def counts_of(self, ids: IdMap, side: int) -> IntArray:
        """Return each id's number of pairs. One that several parts repeat counts in each."""
        own = self.counts[side]
        return own["count"].to_numpy()[IdMap(own["id"]).find(ids.ids)]


@dataclass(frozen=True, eq=False)
class PairFolder:
    """The parts that a fit read, with their sizes in bytes. Later ones are ignored."""

    reading: Reading
    sizes: dict[str, int]
    checksums: dict[str, str]  # An older model file has none.
    bounds: pl.Series  # As in `FolderCounts`, one after the other.
    latest: float | None  # The time from which ages count, if weights fade.

    @classmethod
    def of(cls, reading: Reading, counted: FolderCounts) -> "PairFolder":
        sizes = {name: (reading.path / name).stat().st_size for name in counted.names}
        latest = counted.latest if reading.rules.half_life else None
        checksums = dict(zip(counted.names, counted.checksums, strict=True))
        return cls(reading, sizes, checksums, pl.concat(counted.bounds), latest)

    def changed(self, part: str = "") -> InputError:
        """Return the error for a folder that is not as it was, naming the `part` if it is known."""
        return InputError(
            f"{self.reading.path / part}: the model's pairs stayed here, but it is missing or has "
            "changed. Put it back as it was (a link will do), or fit again. To recommend without "
            "it, give --no-exclude-seen (exclude_seen=False in Python), and any pairs to block."
        )

    def _parts_with(self, users: pl.Series) -> list[str]:
        order = IdMap.of(self.bounds, users)
        wanted, ends = np.sort(order.find(users)), order.find(self.bounds)
        holds = np.searchsorted(wanted, ends[::2]) < np.searchsorted(wanted, ends[1::2], "right")
        return [name for name, some in zip(self.sizes, holds, strict=True) if some]

    def _rows_with(self, name: str, wanted: pl.Series) -> pl.DataFrame:
        file = self.reading.path / name
        if not file.is_file() or file.stat().st_size != self.sizes[name]:
            raise self.changed(name)
        if self.checksums and self.reading.checksum(name) != self.checksums[name]:
            raise self.changed(name)
        rows = self.reading.rows(name)
        place = rows.columns.index(self.reading.columns[USER_SIDES[0]])
        ids = id_column(Table.of_frame(rows, str(file)), place)
        return rows.filter(ids.is_in(wanted.cast(ids.dtype, strict=False).implode()))

    def marks(self, users: IdMap, items: IdMap) -> tuple[SparseRows, int]:
        """Read the pairs of `users`, all of whose items must be among `items`.

        Return marks as `Pairs` has them, and how many repeated rows were merged.
        """
        wanted, shape = users.ids, (len(users), len(items))
        frames = [self._rows_with(name, wanted) for name in self._parts_with(wanted)]
        if not any(map(len, frames)):
            return sparse.csr_array(shape), 0
        whose = f"users {wanted[0]!r} to {wanted[-1]!r}"
        read = self.reading.pairs(pl.concat(frames), f"{self.reading.path}, among the {whose}")
        del frames
        weights = read.weights
        if self.latest is not None and read.half_life:  # They faded only up to their own latest.
            weights = faded(weights, self.latest - read.ledger["time"].max(), read.half_life)
        rows, columns = read.cells_in(users, items)
        if min(rows.min(), columns.min()) < 0:
            raise self.changed()
        marks = sparse_rows(rows, columns, np.where(weights > 0, weights, -1.0), shape)
        return marks, read.n_merged
