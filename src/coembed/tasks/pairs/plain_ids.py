"""Ids as plain Python values, for questions that are too small to pay for a data frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from coembed.core.arrays import Arrays, IntArray, unpacked_texts
from coembed.core.errors import DataWarning, InputError, warn

Id: TypeAlias = str | int

_NUMBER = re.compile(r"(-?\d+)(\.00?)?")


def is_id(value: Any) -> bool:
    """Say whether this is text or a 64-bit integer."""
    if isinstance(value, str):
        return True
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return whole and -(2**63) <= int(value) < 2**64


def quoted(ids: Sequence[Any]) -> str:
    """Quote the first few distinct ids for a message."""
    distinct = [
        each.item() if isinstance(each, np.generic) else each for each in dict.fromkeys(ids)
    ]
    more = f" and {len(distinct) - 5:,} more" if len(distinct) > 5 else ""
    return ", ".join(map(repr, distinct[:5])) + more


def flag(unknown: str, problem: str, ids: str, fallback: str) -> None:
    """Warn that the quoted `ids` get a fallback, or raise if `unknown` is "error"."""
    if unknown == "error":
        raise InputError(f"{problem}: {ids}. Remove them, or set unknown='fallback'.")
    warn(f"{problem}: {ids}. {fallback}", DataWarning)


@dataclass(frozen=True, eq=False)
class PlainIds:
    """What an `IdMap` wrote under `name`. It finds the same ids."""

    arrays: Arrays
    name: str

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """That of integer ids, or None for text."""
        return None if f"{self.name}_ends" in self.arrays else self.arrays[self.name].dtype

    @cached_property
    def ids(self) -> list[Any]:
        if self.dtype is None:
            return unpacked_texts(self.name, self.arrays)
        return list(self.arrays[self.name].tolist())

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each id's text."""
        return {text: row for row, text in enumerate(map(str, self.ids))}

    def find(self, wanted: Sequence[Id], source: str | None = None) -> IntArray:
        """Return the row of each id, or -1. Given their `source`, take 7.0 for 7 as tables do."""
        rows = self.rows
        found = [rows.get(str(each), -1) for each in wanted]
        if source and -1 in found:
            lost = (each for each, row in zip(wanted, found, strict=True) if row < 0)
            if any(map(self.has_other_spelling, lost)):
                return self.find(self._respelled(wanted, source))
        return np.array(found, np.intp)

    def find_one(self, id: Id, source: str) -> int:
        """Do as `find` does, for one id."""
        row = self.rows.get(str(id))
        return int(self.find([id], source)[0]) if row is None else row

    def has_other_spelling(self, id: Id) -> bool:
        """Say whether it is a number that is known with or without a decimal point."""
        number = _NUMBER.fullmatch(str(id))
        return bool(number and any(number[1] + end in self.rows for end in ("", ".0", ".00")))

    def _respelled(self, wanted: Sequence[Id], source: str) -> list[Id]:
        import polars as pl

        from coembed.tables.ids import IdMap

        texts = pl.Series([str(each).encode(errors="replace").decode() for each in wanted])
        return IdMap.from_arrays(self.arrays, self.name).respelled(texts, source).to_list()
