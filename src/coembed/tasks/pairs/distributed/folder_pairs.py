"""A model's pairs that stayed in their Parquet folder. Counts are kept, and the rest is read."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, IntArray, SparseRows
from coembed.core.codec import from_plain, saved_as, to_plain
from coembed.features.side_features import EncodedFeatures
from coembed.linalg.sparse import Pattern
from coembed.storage.packing import inside, nested
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.dataset import Source
from coembed.tasks.pairs.distributed.folder import PairFolder, Reading
from coembed.tasks.pairs.objective import Pairs
from coembed.training.memory import check_memory

_READING_BYTES = 90  # For each pair, at the peak.


@saved_as("seen_by_user seen_by_item liked_by_user liked_by_item")
@dataclass(frozen=True, eq=False)
class PairCounts:
    """How many pairs each user and each item has, and how many of those are liked."""

    seen_by_user: IntArray
    seen_by_item: IntArray
    liked_by_user: IntArray
    liked_by_item: IntArray

    @classmethod
    def of(cls, marks: SparseRows) -> "PairCounts":
        seen = Pattern.of(marks)
        liked = seen.where(marks.data > 0)
        return cls(seen.counts, seen.column_counts, liked.counts, liked.column_counts)

    @property
    def arrays(self) -> list[IntArray]:
        """By user and by item in turn."""
        return [getattr(self, each.name) for each in fields(self)]

    def equals(self, other: "PairCounts") -> bool:
        return all(map(np.array_equal, self.arrays, other.arrays))


def _read(folder: PairFolder, users: IdMap, items: IdMap, n_pairs: int) -> SparseRows:
    remedy = "Ask about fewer users, or rank on a cluster with --scheduler (client= in Python)."
    check_memory(_READING_BYTES * n_pairs, f"Reading {n_pairs:,} of the model's pairs", remedy)
    return folder.marks(users, items)[0]


class _FolderPattern(Pattern):
    """The seen or the `liked` pairs of `users`, read when `columns` is first used.

    Taking rows reads nothing, so a worker that is sent some rows reads just those.
    """

    _folder: PairFolder
    _users: pl.Series
    _items: IdMap
    _liked: bool
    _by_item: IntArray | None

    def __init__(self, counts: IntArray, n_columns: int, **own: Any) -> None:
        starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        vars(self).update({f"_{name}": value for name, value in own.items()})
        vars(self).update(starts=starts, n_columns=n_columns)

    @cached_property
    def columns(self) -> IntArray:
        if not self.size:
            return np.zeros(0, np.int32)
        users = IdMap.of(self._users.filter(self.counts > 0))
        marks = _read(self._folder, users, self._items, self.size)
        pattern = Pattern.of(marks).where(marks.data > 0) if self._liked else Pattern.of(marks)
        pattern = pattern.take(np.where(self.counts > 0, users.find(self._users), -1))
        if not np.array_equal(pattern.starts, self.starts):
            raise self._folder.changed()
        return pattern.columns

    @property
    def column_counts(self) -> IntArray:
        return super().column_counts if self._by_item is None else self._by_item

    def _taken(self, rows: IntArray, n_columns: int, by_item: IntArray | None) -> Pattern:
        return _FolderPattern(
            np.where(rows >= 0, self.starts[rows + 1] - self.starts[rows], 0),
            n_columns,
            folder=self._folder,
            users=self._users.gather(np.maximum(rows, 0)),
            items=self._items,
            liked=self._liked,
            by_item=by_item,
        )

    def take(self, rows: IntArray) -> Pattern:
        if "columns" in vars(self):
            return super().take(rows)
        return self._taken(rows, self.n_columns, None)

    def padded(self, shape: tuple[int, int]) -> Pattern:
        rows = np.arange(shape[0])
        by_item = np.pad(self.column_counts, (0, shape[1] - self.shape[1]))
        return self._taken(np.where(rows < self.shape[0], rows, -1), shape[1], by_item)


class FolderPairs(Pairs):
    """Pairs whose `marks` are read only if something needs all of them."""

    folder: PairFolder
    ids: tuple[IdMap, IdMap]
    tally: PairCounts

    def __init__(
        self,
        folder: PairFolder,
        ids: tuple[IdMap, IdMap],
        tally: PairCounts,
        described: tuple[EncodedFeatures | None, EncodedFeatures | None],
    ) -> None:
        vars(self).update(folder=folder, ids=ids, tally=tally, described=described)

    def __repr__(self) -> str:
        return f"FolderPairs({self.folder.reading}, {self.folder.checksums})"

    @cached_property
    def marks(self) -> SparseRows:
        marks = _read(self.folder, *self.ids, self.seen.size)
        if not PairCounts.of(marks).equals(self.tally):
            raise self.folder.changed()
        return marks

    def _pattern(self, by_user: IntArray, by_item: IntArray, liked: bool) -> Pattern:
        (users, items), own = self.ids, {"liked": liked, "by_item": by_item}
        return _FolderPattern(
            by_user, len(items), folder=self.folder, users=users.ids, items=items, **own
        )

    @cached_property
    def seen(self) -> Pattern:
        return self._pattern(self.tally.seen_by_user, self.tally.seen_by_item, liked=False)

    @cached_property
    def links(self) -> Pattern:
        return self._pattern(self.tally.liked_by_user, self.tally.liked_by_item, liked=True)

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        """Return entries for a model file's header and arrays."""
        folder = self.folder
        about = {name: getattr(folder, name) for name in ("sizes", "checksums", "latest")}
        about["path"] = str(folder.reading.path)
        arrays = to_plain(self.tally) | IdMap(folder.bounds).to_arrays("bounds")
        return {"folder": about}, nested("folder", arrays)

    @classmethod
    def from_file(
        cls,
        header: dict[str, Any],
        arrays: Arrays,
        source: Source,
        ids: tuple[IdMap, IdMap],
        described: tuple[EncodedFeatures | None, EncodedFeatures | None],
    ) -> "FolderPairs":
        """Undo `to_file`, without opening the folder."""
        about, own = header["folder"], inside("folder", arrays)
        tally = from_plain(
            PairCounts, {k: v.astype(np.int64) for k, v in own.items() if "_by_" in k}
        )
        bounds, sizes = IdMap.from_arrays(own, "bounds").ids, dict(about["sizes"])
        checksums = dict(about.get("checksums", {}))
        if checksums and checksums.keys() != sizes.keys():
            raise ValueError("The checksums do not fit the parts of the folder.")
        fitting = (
            counts.shape == (len(side),) and counts.min() >= 0
            for counts, side in zip(tally.arrays, ids * 2, strict=True)
        )
        if not all(fitting) or len(bounds) != 2 * len(sizes) or source.layout is None:
            raise ValueError("The counts or the parts of the folder do not fit the ids.")
        reading = Reading(Path(about["path"]), source.rules, source.layout.chosen)
        folder = PairFolder(reading, sizes, checksums, bounds, about["latest"])
        return cls(folder, ids, tally, described)
