"""Users' own ids, and the row numbers that stand for them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, IntArray, packed_texts, unpacked_texts
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.fork import require_polars
from coembed.tables.table import Table

_WHOLE, _FLOAT = r"^(0|-?[1-9]\d*)$", r"^(0|-?[1-9]\d*)\.00?$"


def several_in_a_cell(table: Table, index: int, otherwise: str = "") -> InputError:
    """Return the error for a column that has a list where one id belongs."""
    problem = "its cells hold lists of several ids. Give each id a row of its own, as explode does"
    return table.error(index, None, f"{problem} in pandas and Polars.{otherwise}")


def missing_id(table: Table, index: int, lacking: pl.Series, otherwise: str = "") -> InputError:
    """Return the error for the rows that are `lacking` an id in this column."""
    rows = lacking.arg_true()
    others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
    problem = f"the id is missing{others}. Fill in or remove the row.{otherwise}"
    return table.error(index, rows[0], problem)


def id_column(table: Table, index: int, allow_missing: bool = False) -> pl.Series:
    """Return a column as integers or text. With `allow_missing`, an empty cell is null."""
    ids = table.column(index)
    if ids.dtype in (pl.List, pl.Array):
        raise several_in_a_cell(table, index)
    if ids.dtype.is_nested() or ids.dtype in (pl.Object, pl.Binary):
        raise table.error(index, None, f"it holds {ids.dtype}. Ids must be text or integers.")
    if ids.dtype.is_float():
        # Beyond this, neighbouring integers were already rounded to one float.
        exact = 2.0 ** (53 if ids.dtype == pl.Float64 else 24)
        if len(bad := ((ids != ids.floor()) | (ids.abs() >= exact)).arg_true()):
            problem = f"the float {ids[bad[0]]} cannot be an id. Load ids as text or integers."
            raise table.error(index, bad[0], problem)
        ids = ids.cast(pl.Int64)
    elif not ids.dtype.is_integer() or ids.dtype.base_type().__name__.endswith("128"):
        ids = ids.cast(pl.String).replace("", None)
    if ids.has_nulls() and not allow_missing:
        raise missing_id(table, index, ids.is_null())
    # Two stray quotation marks can swallow the rows between them.
    from_text = table.separator is not None and ids.dtype == pl.String
    if from_text and len(broken := ids.str.contains("\n", literal=True).arg_true()):
        problem = "the id runs over several lines. Look for a stray quotation mark."
        raise table.error(index, broken[0], problem)
    return ids


def flag_lookalikes(ids: pl.Series) -> None:
    """Warn of distinct ids that differ only in ways that a reader cannot see."""
    if ids.dtype != pl.String or not ids.str.contains(r"[^ -~]|^ | $|  ").any():
        return
    looks = ids.str.normalize("NFKC").str.replace_all("[\u2018\u2019]", "'")
    looks = looks.str.replace_all(r"\p{Cf}", "").str.replace_all(r"\s+", " ").str.strip_chars()
    if len(later := looks.is_first_distinct().not_().arg_true()):
        first, second, *_ = map(ascii, ids.filter(looks == looks[later[0]]))
        more = f", as do {len(later) - 1:,} more" if len(later) > 1 else ""
        warn(
            f"{first} and {second} look alike{more}, but count as different. If they are the "
            "same, spell them the same way.",
            DataWarning,
        )


@dataclass(frozen=True, eq=False)
class IdMap:
    """Distinct ids in a fixed order. They are matched as text: 7 finds "7" but not "007"."""

    ids: pl.Series

    @classmethod
    def of(cls, *columns: pl.Series) -> Self:
        """Take the ids of columns, in an order that neither their rows nor their type can change.

        They get the first column's type, unless that would change the text of one.
        """
        require_polars()
        alike = [cls(columns[0]).like_own(column.unique()) for column in columns]
        if any(column.dtype != columns[0].dtype for column in alike):
            alike = [column.cast(pl.String) for column in alike]
        ids = pl.concat(alike).unique().alias("id")
        keys = [] if ids.dtype.is_integer() else [pl.col("id").str.len_bytes()]
        ids = ids.to_frame().sort([*keys, pl.col("id")]).to_series()
        flag_lookalikes(ids)
        return cls(ids)

    @classmethod
    def of_range(cls, size: int) -> Self:
        return cls(pl.Series("id", np.arange(size, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _text(self) -> pl.Series:
        return self.ids.cast(pl.String)

    def __contains__(self, text: object) -> bool:
        return bool((self._text == str(text).encode(errors="replace").decode()).any())

    def find(self, wanted: pl.Series) -> IntArray:
        """Return the row of each id, or -1 for one that is unknown or missing."""
        require_polars()
        if not len(wanted):
            return np.zeros(0, np.int32)
        own = self.ids
        if wanted.dtype != own.dtype:
            own, wanted = self._text, wanted.cast(pl.String)
        rows = pl.Series(np.arange(len(own), dtype=np.int32))
        return wanted.replace_strict(own, rows, default=-1, return_dtype=pl.Int32).to_numpy()

    @cached_property
    def _spellings(self) -> tuple[float, float]:
        """The shares of the ids that are written like 7, and like 7.0."""
        if self.ids.dtype.is_integer() or not len(self):
            return 1.0, 0.0
        whole, floats = (int(self._text.str.contains(form).sum()) for form in (_WHOLE, _FLOAT))
        return whole / len(self), floats / len(self)

    def respelled(self, ids: pl.Series, source: str) -> pl.Series:
        """Return `ids` with 7.0 as 7, or the reverse, if this map writes numbers only that way.

        One gap in a column is enough for pandas to write all its integers as floats.
        """
        whole, floats = self._spellings
        if floats == 1:
            text = ids.cast(pl.String)
            own = text.str.replace(_WHOLE, "${1}." + self._text[0].partition(".")[2])
        elif whole and not floats and ids.dtype == pl.String:
            text, own = ids, ids.str.replace(_FLOAT, "$1")
        else:
            return ids
        changed = (own != text).arg_true()
        if not len(changed) or (0 < whole < 1 and self.find(own.gather(changed)).max() < 0):
            return ids
        warn(
            f"{source}: took ids such as {text[changed[0]]!r} for {own[changed[0]]!r}, as the "
            "other ids are written.",
            DataWarning,
        )
        return own

    def like_own(self, ids: pl.Series) -> pl.Series:
        """Return `ids` in the type of this map, if that changes the text of none."""
        if ids.dtype == self.ids.dtype:
            return ids
        cast = ids.cast(self.ids.dtype, strict=False)
        return cast if cast.cast(pl.String).equals(ids.cast(pl.String)) else ids

    def extended(self, ids: pl.Series) -> "IdMap":
        """Return this map with those of the distinct `ids` that it lacks added at the end."""
        new = self.like_own(ids.filter(self.find(ids) < 0))
        parts = (
            [self.ids, new] if new.dtype == self.ids.dtype else [self._text, new.cast(pl.String)]
        )
        return IdMap(pl.concat(parts)) if len(new) else self

    @property
    def codes(self) -> IntArray:
        """A 64-bit hash of each id's text. Stored certificates depend on it."""
        hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in self._text)
        return np.frombuffer(b"".join(hashes), "<i8").astype(np.int64)

    def to_arrays(self, name: str) -> Arrays:
        """Return plain arrays: the integers, or UTF-8 bytes with the end of each id."""
        if self.ids.dtype.is_integer():
            return {name: self.ids.to_numpy()}
        return packed_texts(name, self.ids.to_list())

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError."""
        if (own := arrays[name]).ndim != 1 or own.dtype.kind not in "iu":
            raise ValueError("Ids are integers, or the bytes of text.")
        if f"{name}_ends" not in arrays:
            return cls(pl.Series("id", own))
        return cls(pl.Series("id", unpacked_texts(name, arrays), pl.String))


def ids_like(table: Table, index: int, known: IdMap | None) -> pl.Series:
    """Return a column of ids, spelled as the `known` ones are."""
    ids = id_column(table, index)
    return ids if known is None else known.respelled(ids, table.source)


def flag_repadded(known: IdMap, ids: pl.Series, source: str) -> None:
    """Warn of new ids that are `known` ones but for leading zeros, which spreadsheets drop."""
    new = ids.filter(known.find(ids) < 0).cast(pl.String)
    new, own = (
        each.filter(each.str.contains(r"^\d+$")) for each in (new, known.ids.cast(pl.String))
    )
    alike = new.filter(
        new.str.strip_chars_start("0").is_in(own.str.strip_chars_start("0").implode())
    )
    if len(alike):
        warn(
            f"{source}: {some_of(alike)} count as new ids, though only leading zeros set them "
            "apart from known ones. If they are the same, spell them the same way.",
            DataWarning,
        )


def of_one_set(sources: pl.Series, targets: pl.Series, source: str) -> tuple[pl.Series, pl.Series]:
    """Return two columns of ids of one set, of which one may have been written as floats."""
    if sources.dtype == pl.String and sources.str.contains(_FLOAT).all():
        if targets.cast(pl.String).str.contains(_WHOLE).all():
            return IdMap(targets.unique()).respelled(sources, source), targets
    elif targets.dtype == pl.String and targets.str.contains(_FLOAT).all():
        return sources, IdMap(sources.unique()).respelled(targets, source)
    return sources, targets


def some_of(ids: pl.Series) -> str:
    """Quote the first few distinct ids for a message."""
    distinct = ids.unique(maintain_order=True)
    more = f" and {len(distinct) - 5:,} more" if len(distinct) > 5 else ""
    return ", ".join(map(repr, distinct.head(5).to_list())) + more
