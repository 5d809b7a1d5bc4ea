"""Reading the features of named objects: users, items, nodes or labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from coembed.core.errors import InputError
from coembed.data.example_reader import read_features
from coembed.data.header import Expectation
from coembed.data.matrices import bare_matrix
from coembed.tables import contents
from coembed.tables.column_kinds import kind_of
from coembed.tables.columns import only_candidate
from coembed.tables.examples import Examples
from coembed.tables.ids import IdMap, id_column
from coembed.tables.names import is_id_name, is_unnamed, plain, role_of
from coembed.tables.table import Table, with_index


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """One row of features for each id. A matrix's ids are its row numbers."""

    ids: pl.Series
    examples: Examples
    what: str

    @property
    def table(self) -> Table | None:
        return self.examples.features if isinstance(self.examples.features, Table) else None

    @property
    def names_own_ids(self) -> bool:
        """Whether the columns are named by the ids of the rows, as in a table of similarities."""
        names = [] if self.table is None else self.table.names
        return len(names) > 1 and sorted(names) == sorted(self.ids.cast(pl.String))

    def like(self, known: IdMap) -> "FeatureTable":
        """Return these with their ids spelled as the `known` ones are."""
        if self.table is None or self.names_own_ids:
            return self
        ids = known.respelled(self.ids, self.table.source)
        return replace(self, ids=ids) if ids is not self.ids and ids.is_unique().all() else self


def id_position(table: Table, role: str, names: Sequence[str]) -> int:
    """Find the ids: under one of `names`, under a usual name, or else in the first column."""
    own, option = table.names, f"a header that names it {role!r}"
    for name in names:
        if found := [k for k, each in enumerate(own) if plain(each) == plain(name)]:
            return only_candidate(table, "id", found, option)
    found = [
        k
        for k, name in enumerate(own)
        if plain(name) == "id" or (role_of(name) == role and plain(name).endswith("id"))
    ]
    if not found and not (is_id_name(own[0]) or role_of(own[0]) == role):
        # A wrong column of text would match no id, but row numbers match integers by chance.
        named = (k for k in range(1, len(own)) if is_id_name(own[k]) or role_of(own[k]) == role)
        found = [0, *(k for k in named if _could_be_ids(table, 0) and _could_be_ids(table, k))]
    distinct = [k for k in found if contents.text_in(table, k, None).is_unique().all()]
    return only_candidate(table, "id", distinct or found or [0], option)


def _could_be_ids(table: Table, index: int) -> bool:
    cells = contents.text_in(table, index, None)
    return bool(cells.str.contains(r"^\d+$").all() and cells.is_unique().all())


def read_feature_table(data: Any, what: str, role: str, column: str | None = None) -> FeatureTable:
    """Read features. A table's ids are in `column`, a column with a usual name, or the first."""
    # A name that was made up for a column of the pairs says nothing about this table.
    names = (*([column] if column and not is_unnamed(column) else []), role)
    data = Table.of_columns(data, what) if isinstance(data, Mapping) else with_index(data)
    examples = read_features(data, what, Expectation((*names, "id")), [])
    if isinstance(examples.features, Table):
        bare = bare_matrix(indexed := with_index(examples.features))
        examples = replace(examples, features=indexed) if bare is None else Examples(bare)
    if not isinstance(table := examples.features, Table):
        return FeatureTable(pl.Series("id", np.arange(len(examples))), examples, what)
    if len(table.names) < 2 or not len(table):
        raise InputError(f"{table.source}: it needs rows, each with an id and some features.")
    position = id_position(table, role, names)
    ids = id_column(table, position).alias("id")
    rest = table.keeping([k for k in range(len(table.names)) if k != position])
    if len(repeats := ids.is_first_distinct().not_().arg_true()):
        if (terms := _as_terms(rest, len(repeats))) is None:
            problem = f"{ids[repeats[0]]!r} is described twice. Give one row for each id."
            raise table.error(position, repeats[0], problem)
        grouped = pl.DataFrame([ids, *terms]).group_by("id", maintain_order=True)
        ids, *lists = grouped.agg(pl.all().drop_nulls())
        rest = replace(Table.of_frame(pl.DataFrame(lists), table.source), names=rest.names)
    else:
        rest = replace(rest, row_ids=ids)
    return FeatureTable(ids, Examples(rest), what)


def _as_terms(table: Table, n_repeats: int) -> list[pl.Series] | None:
    """Return the columns of a table with several rows for an id, unless that seems a mistake."""
    places = range(len(table.names))
    if len(places) > 1 and n_repeats < len(table) / 4:
        return None
    if not table.of_lists and any(
        table.column(k).dtype.is_nested() or kind_of(table, k, None) == "number" for k in places
    ):
        return None
    return [table.column(k).cast(pl.String).alias(str(k)) for k in places]
