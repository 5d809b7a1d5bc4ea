"""A table from any source, which knows how to point at its own rows in an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from numbers import Integral, Real
from typing import Any, Self, cast

import narwhals as nw
import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.arrays import BoolArray, IntArray
from coembed.core.errors import InputError
from coembed.core.fork import require_polars
from coembed.tables.names import are_unnamed, unnamed


class NoRows(InputError):
    """A file holds no rows, and perhaps no columns either. To some callers that is no fault."""

    @classmethod
    def of(cls, source: str) -> Self:
        return cls(f"{source}: the file is empty. It needs at least one row.")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are converted one at a time, so those that are not used may hold anything."""

    names: list[str]
    columns: Sequence[Any]  # Narwhals series, or plain lists.
    source: str
    backend: str = "polars"  # The kind of frame to answer with.
    lines: IntArray | None = None
    separator: str | None = None
    of_tuples: bool = False
    of_lists: bool = False  # Its pairs came from a list for each id.
    row_ids: pl.Series | None = None  # What each row describes.
    n_index: int = 0  # How many of the first columns were a frame's index.
    index: pl.Series | None = None  # A saved pandas index without a name. See `with_index`.
    rows: IntArray | None = None  # Each row's place before some were dropped.

    @classmethod
    def of_frame(cls, frame: Any, source: str, **details: Any) -> Self:
        """Take any data frame that Narwhals knows."""
        index = frame.index.names if nw.dependencies.is_pandas_like_dataframe(frame) else []
        if levels := [name for name in index if name is not None and name not in frame.columns]:
            frame = frame.reset_index(levels)
        try:
            wrapped = nw.from_native(frame)
        except nw.exceptions.DuplicateError:
            raise InputError(f"{source}: two columns have the same name. Rename one.") from None
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        names = [str(name) for name in wrapped.columns]
        columns = [wrapped.get_column(name) for name in wrapped.columns]
        return cls(names, columns, source, wrapped.implementation.value, **details)

    @classmethod
    def of_columns(cls, columns: Mapping[Any, Any], source: str) -> Self:
        try:
            lists = [list(column) for column in columns.values()]
        except TypeError:
            lists = []
        if len({len(column) for column in lists}) != 1:
            raise InputError(f"{source}: a dict must map column names to equally long lists.")
        return cls([str(name) for name in columns], lists, source)

    @classmethod
    def of_rows(cls, rows: Sequence[Any], source: str) -> Self:
        """Take tuples or dicts as rows, or single values as one column."""
        if rows and all(isinstance(row, Mapping) for row in rows):
            keys = dict.fromkeys(chain.from_iterable(rows))
            if 8 * len(keys) * len(rows) > limits.unpacked_limit(8 * sum(map(len, rows))):
                raise InputError(
                    f"{source}: its dicts have few keys in common. Give a sparse matrix, or a dict "
                    "of the same columns for each row."
                )
            return cls.of_columns({key: [row.get(key) for row in rows] for key in keys}, source)
        nested = [isinstance(row, tuple | list | np.ndarray) for row in rows]
        if not any(nested):
            return cls([unnamed(0)], [list(rows)], source)
        if not all(nested) or len({len(row) for row in rows}) != 1:
            raise InputError(f"{source}: its rows differ in length. Give (user, item) tuples.")
        columns = [list(column) for column in zip(*rows, strict=True)]
        names = getattr(rows[0], "_fields", None) or map(unnamed, range(len(columns)))
        return cls(list(names), columns, source, of_tuples=True)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def named(self) -> bool:
        return not are_unnamed(self.names)

    @property
    def quoted_names(self) -> str:
        """The first columns, for a message."""
        return ", ".join(map(repr, self.names[:30]))

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def keeping(self, columns: Sequence[int]) -> "Table":
        names = [self.names[k] for k in columns]
        return replace(self, names=names, columns=[self.columns[k] for k in columns])

    def where(self, keep: BoolArray) -> "Table":
        """Return some of the rows. Errors still point at their places in the whole."""
        places = np.flatnonzero(keep)
        columns = [
            list(compress(each, keep)) if isinstance(each, list) else each[places]
            for each in self.columns
        ]
        lines = None if self.lines is None else self.lines[places]
        rows = places if self.rows is None else self.rows[places]
        row_ids, index = (None if s is None else s[places] for s in (self.row_ids, self.index))
        return replace(self, columns=columns, lines=lines, row_ids=row_ids, index=index, rows=rows)

    def error(self, column: int, row: int | None, problem: str) -> InputError:
        """Return an error that says where `problem` is."""
        place = ""
        if row is not None:
            own = row if self.rows is None else self.rows[row]
            place = f", row {own} (from 0)" if self.lines is None else f", line {self.lines[row]}"
        whose = "" if row is None or self.row_ids is None else f" of {self.row_ids[row]!r}"
        return InputError(f"{self.source}{place}, column {self.names[column]!r}{whose}: {problem}")

    def column(self, index: int) -> pl.Series:
        """Return a column as Polars, with None and NaN as null."""
        require_polars()
        column = self.columns[index]
        if isinstance(column, list):
            series = self._of_objects(column, index)
        elif column.implementation.is_polars():
            series = column.to_native()
        elif (column.dtype.is_integer() or column.dtype.is_float()) and not column.null_count():
            series = pl.Series(column.to_numpy())
        elif column.dtype.is_float():
            series = pl.Series(np.asarray(column.to_numpy(), np.float64))
        else:
            cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
            series = self._of_objects([None if null else cell for cell, null in cells], index)
        return series.fill_nan(None) if series.dtype.is_float() else series

    def _of_objects(self, cells: list[Any], index: int) -> pl.Series:
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
        kinds = {type(cell) for cell in cells} - {type(None)}
        if kinds and kinds <= {list, tuple, set, np.ndarray}:
            rows = [None if cell is None else [str(part) for part in cell] for cell in cells]
            return pl.Series(rows, dtype=pl.List(pl.String))
        if kinds and all(issubclass(kind, Integral) for kind in kinds):
            whole = [None if cell is None else int(cell) for cell in cells]
            if all(-(2**63) <= cell < 2**63 for cell in whole if cell is not None):
                return pl.Series(whole, dtype=pl.Int64)
        elif kinds and all(issubclass(kind, Real) for kind in kinds):
            return pl.Series([None if c is None else float(c) for c in cells], dtype=pl.Float64)
        elif len({str if issubclass(kind, str) else kind for kind in kinds}) > 1:
            # As text, 7 and "7" would silently become one id.
            listed = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise self.error(index, None, f"it mixes {listed}. Convert it to one type.")
        try:
            return pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)
        except UnicodeEncodeError as error:
            raise self.error(
                index, None, f"{error.object!r} is not valid text. Correct it."
            ) from None


def distinct_cells(text: pl.Series) -> tuple[pl.Series, IntArray]:
    """Return the distinct texts of a column without gaps, and each cell's place among them."""
    distinct = text.unique(maintain_order=True)
    return distinct, text.cast(pl.Enum(distinct)).to_physical().to_numpy()


def is_frame(data: Any) -> bool:
    """Say whether this is a data frame. A lazy one is not asked for its columns, which warns."""
    return hasattr(data, "collect_schema") or hasattr(data, "columns")


def to_frame(frame: pl.DataFrame, backend: str) -> Any:
    """Convert a result to the kind of frame that the user works with."""
    if backend == "polars":
        return frame
    columns = {column.name: column.to_numpy() for column in frame}
    for column in frame:
        if column.dtype.is_integer() and column.has_nulls():  # Else ids would turn into floats.
            columns[column.name] = np.array(column.to_list(), object)
    try:
        return nw.from_dict(columns, backend=cast(Any, backend)).to_native()
    except ImportError:  # A saved model was opened where that library is absent.
        return frame


def with_index(data: Any) -> Any:
    """Make an unnamed pandas index the first column, unless it could be mere row numbers."""
    if isinstance(data, Table) and (index := data.index) is not None:
        if index.dtype.is_integer() and (len(index) < 2 or {*index.cast(str)} != {*data.names}):
            return data
        columns = [nw.from_native(index, series_only=True), *data.columns]
        return replace(
            data, names=[unnamed(0), *data.names], columns=columns, n_index=1, index=None
        )
    if not nw.dependencies.is_pandas_like_dataframe(data) or data.index.names != [None]:
        return data
    square = len(data.index) > 1 and set(data.index) == set(data.columns)
    return (
        data.reset_index(names=unnamed(0)) if square or data.index.dtype.kind not in "iu" else data
    )
