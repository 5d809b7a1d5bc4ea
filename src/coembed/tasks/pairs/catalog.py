"""A table that describes items for the rules and for labels. It is no feature of the model.

Cells are kept as text, so a file and a frame give the same catalog. It needs NumPy alone.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray, packed_texts, unpacked_texts
from coembed.storage.packing import inside, nested

NAME = "name"
_FLAGS = dict.fromkeys(("true", "yes", "t", "y"), 1.0) | dict.fromkeys(
    ("false", "no", "f", "n"), 0.0
)
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0{1,2}$")


def number_in(text: str, kind: str) -> float | None:
    """Read text as a "number", of which yes is 1 and no is 0, or as an ISO "date", in seconds."""
    with suppress(ValueError, OverflowError):
        if kind == "date":
            moment = datetime.fromisoformat(text.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        flag = _FLAGS.get(text.strip().lower())
        number = float(text) if flag is None else flag
        return number if math.isfinite(number) else None
    return None


@dataclass(frozen=True, eq=False)
class Column:
    """One entry for each value of a cell: none for an empty cell, and several for a list."""

    rows: IntArray
    codes: IntArray  # Places in `values`.
    values: list[str]  # Distinct.
    kind: str  # "number", "date" or "text".
    numbers: FloatArray  # Of each value. NaN for text, and for a missing number.
    has_lists: bool

    def meaning(self, text: str) -> str | float:
        """Return what spellings of one value share: 7 and 7.0, True and yes, or a date's forms.

        Other numbers may be codes, so 007 is not 7, and 1.10 is not 1.1.
        """
        if self.kind == "date":
            return text if (moment := number_in(text, "date")) is None else moment
        if self.kind == "number":
            flag = _FLAGS.get(text.strip().lower())
            return _ZERO_DECIMALS.sub("", text.strip()) if flag is None else f"{flag:g}"
        return text

    @cached_property
    def places(self) -> dict[str | float, int]:
        """For each `meaning`, the place of one value that has it."""
        return {self.meaning(value): place for place, value in enumerate(self.values)}

    @cached_property
    def groups(self) -> IntArray:
        """For each value, the one of the `places` that stands for it."""
        return np.array([self.places[self.meaning(value)] for value in self.values], np.int32)

    def by_row(self, entries: Any, size: int, missing: float) -> Any:
        """Spread `entries` over `size` rows. Those of the row -1 are dropped."""
        out = np.full(size + 1, missing, entries.dtype)
        out[self.rows] = entries
        return out[:size]

    def renewed(self, rows: IntArray, new: "Column") -> "Column":
        """Return this column with the cells of `rows` replaced by those that `new` has."""
        kept = ~np.isin(self.rows, rows)
        texts = np.array([*self.values, *new.values], object)
        codes = np.append(self.codes[kept], new.codes + len(self.values))
        values, first, places = np.unique(texts[codes], return_index=True, return_inverse=True)
        kinds = {each.kind for each, used in ((self, kept.any()), (new, new.rows.size)) if used}
        return Column(
            np.append(self.rows[kept], new.rows).astype(np.int32),
            places.astype(np.int32),
            values.tolist(),
            kinds.pop() if len(kinds) == 1 else "text",
            np.append(self.numbers, new.numbers)[codes[first]],
            self.has_lists or new.has_lists,
        )


@dataclass(frozen=True, eq=False)
class Catalog:
    """`ids` are text. They may include items that the model does not have, or not yet."""

    ids: list[str]
    columns: dict[str, Column]

    def columns_for(self, find: Callable[[Sequence[str]], IntArray]) -> dict[str, Column]:
        """Return the columns with the rows that `find` gives the items: -1 for unknown ones."""
        places = find(self.ids).astype(np.intp)
        return {name: replace(each, rows=places[each.rows]) for name, each in self.columns.items()}

    def renewed(self, new: "Catalog") -> "Catalog":
        """Take every cell that `new` has, and keep the other rows and columns."""
        places = {item: row for row, item in enumerate(dict.fromkeys([*self.ids, *new.ids]))}
        rows, columns = np.array([places[item] for item in new.ids], np.int32), dict(self.columns)
        for name, column in new.columns.items():
            own = replace(column, rows=rows[column.rows])
            columns[name] = columns[name].renewed(rows, own) if name in columns else own
        return Catalog(list(places), columns)

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        about, arrays = [], packed_texts("ids", self.ids)
        for place, (name, column) in enumerate(self.columns.items()):
            about.append({"name": name, "kind": column.kind, "has_lists": column.has_lists})
            missing = np.isnan(column.numbers)  # No array of a model file holds NaN.
            own: Arrays = {"rows": column.rows, "codes": column.codes, "missing": missing}
            own |= {"numbers": np.where(missing, 0, column.numbers)}
            arrays |= nested(str(place), own | packed_texts("values", column.values))
        return {"catalog": about}, nested("catalog", arrays)

    @classmethod
    def from_file(cls, header: Mapping[str, Any], arrays: Arrays) -> Self | None:
        """Undo `to_file`, or raise KeyError, TypeError or ValueError."""
        if "catalog" not in header:
            return None
        arrays, columns = inside("catalog", arrays), {}
        ids = unpacked_texts("ids", arrays)
        for place, about in enumerate(header["catalog"]):
            own = inside(str(place), arrays)
            rows, codes, values = own["rows"], own["codes"], unpacked_texts("values", own)
            numbers = np.where(own["missing"], np.nan, own["numbers"]).reshape(len(values))
            for each, size in ((rows, len(ids)), (codes, len(values))):
                fits = each.dtype.kind == "i" and each.shape == (rows.size,)
                if not (fits and np.all((each >= 0) & (each < size))):
                    raise ValueError("A column does not fit the catalog.")
            kind, has_lists = str(about["kind"]), bool(about["has_lists"])
            columns[str(about["name"])] = Column(rows, codes, values, kind, numbers, has_lists)
        return cls(ids, columns)


def names_in(columns: Mapping[str, Column], n_items: int) -> list[str | None] | None:
    """Return each item's name, if a column holds names."""
    column = next((each for name, each in columns.items() if name.strip().lower() == NAME), None)
    if column is None:
        return None
    values = [*column.values, None]
    return [values[code] for code in column.by_row(column.codes, n_items, -1).tolist()]
