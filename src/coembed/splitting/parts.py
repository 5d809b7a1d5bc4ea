"""Data that is to be split, and its parts in the form in which it was given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import BoolArray, IntArray, sparse_rows
from coembed.core.errors import InputError
from coembed.core.fork import require_polars
from coembed.data.header import Expectation
from coembed.data.matrices import Cells, read_pairs_source
from coembed.splitting.row_roles import Columns, Keys, split_layout
from coembed.splitting.spellings import respelled
from coembed.tables.columns import Column, Layout
from coembed.tables.table import Table


@dataclass(frozen=True, eq=False)
class SplitInput:
    """Data as it was `given` and as it was read, and a table's id columns."""

    given: Any
    source: Table | Cells
    layout: Layout | None = None

    @classmethod
    def of(cls, data: Any, *columns: Column | None) -> Self:
        """Read `data`, in which these `columns` were asked for."""
        require_polars()
        if isinstance(data, cls):  # The command has read it already.
            return data
        return cls(data, read_pairs_source(data, "data", Expectation.of_columns(*columns)))

    def with_roles(self, user: Column | None, item: Column | None, context: Columns) -> Self:
        if isinstance(self.source, Cells):
            return self
        return replace(self, layout=split_layout(self.source, user, item, context))

    @property
    def keys(self) -> Keys:
        if isinstance(self.source, Cells):
            return Keys.of_cells(self.source)
        assert self.layout is not None
        return Keys.of_table(self.source, self.layout)

    def split(self, hidden: BoolArray) -> tuple[Any, Any]:
        if hidden.all() or not hidden.any():
            raise InputError(
                f"{self.source.source}: this split leaves one part empty. Give more varied rows, "
                "or change any test_size or moment."
            )
        train, test = self.take(np.flatnonzero(~hidden), np.flatnonzero(hidden))
        return train, test

    def take(self, *parts: IntArray) -> list[Any]:
        """Return the rows of each part, in the kind that was given."""
        if isinstance(source := self.source, Cells):
            return [self._of_cells(source, part) for part in parts]
        if nw.dependencies.is_into_dataframe(self.given):
            frame = nw.from_native(self.given, eager_only=True)
        elif len(set(source.names)) < len(source.names):
            raise InputError(f"{source.source}: two columns have the same name. Rename one.")
        else:
            columns = {name: source.column(k) for k, name in enumerate(source.names)}
            frame = nw.from_native(pl.DataFrame(columns), eager_only=True)
        ids = () if self.layout is None else self.layout.positions.values()
        labels = {str(label): label for label in frame.columns}  # In pandas they need not be text.
        for place, cells in respelled(source, parts, ids):
            if (label := labels.get(source.names[place])) is not None:
                new = nw.new_series("", cells.to_list(), backend=frame.implementation)
                frame = frame.with_columns(new.alias(label))
        return [frame[part].to_native() for part in parts]

    def _of_cells(self, source: Cells, places: IntArray) -> Any:
        rows, columns, values = source.rows[places], source.columns[places], source.values[places]
        if sparse.issparse(self.given):
            return sparse_rows(rows, columns, values, (len(source.row_ids), len(source.column_ids)))
        ids = source.row_ids.ids.gather(rows), source.column_ids.ids.gather(columns)
        return pl.DataFrame({"user": ids[0], "item": ids[1], "weight": values})
