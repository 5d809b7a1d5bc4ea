"""What the rows to be split are: pairs, edges of a graph, facts, or events with a context."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from coembed.core.arrays import BoolArray, IntArray
from coembed.core.errors import InputError
from coembed.data.events import has_relations, optional_ids
from coembed.data.matrices import Cells
from coembed.linalg.keys import distinct_rows, find_rows
from coembed.tables.columns import Column, Layout, by_name, choose_columns, listing, locate
from coembed.tables.ids import IdMap, id_column
from coembed.tables.names import LINK_SIDES, USER_SIDES, role_of
from coembed.tables.table import Table

Columns = Column | Sequence[Column] | None


def as_columns(columns: Columns) -> list[Column]:
    """Return one column, several or none as a list."""
    return [columns] if isinstance(columns, str | int) else list(columns or ())


def split_layout(
    table: Table, user: Column | None, item: Column | None, context: Columns
) -> Layout:
    """Find the user or source, the item or target, and any relation or context columns."""
    given = zip(USER_SIDES, (user, item), strict=True)
    found = {role: locate(table, role, column) for role, column in given if column is not None}
    further = [locate(table, "context", column) for column in as_columns(context)]
    if not further and (relation := _relation(table, found)) is not None:
        further = [relation]
    for role, link_role in zip(USER_SIDES, LINK_SIDES, strict=True):
        taken = set(found.values())
        if role not in found and by_name(table, role, taken) is None:
            # Beside a user, a column named "source" or "target" seldom is a node.
            others = set(map(role_of, table.names)) & set(USER_SIDES)
            if not others and (place := by_name(table, link_role, taken)) is not None:
                found[role] = place
    n_spare = len(table.names) - len({*found.values(), *further})
    if "user" not in found and further and n_spare < 2 - len(found):
        found["user"] = further[0]  # As for `ContextRecommender`, whose context has the user.
    elif "user" not in found and (place := by_name(table, "user", set(found.values()))) in further:
        found["user"] = further[further.index(place)]
    further = [place for place in dict.fromkeys(further) if place not in found.values()]
    named = {f"context {k + 1}": place for k, place in enumerate(further)}
    sides = choose_columns(table, found | named, USER_SIDES).positions
    return Layout(table.names, {"user": sides["user"], **named, "item": sides["item"]})


def _relation(table: Table, found: dict[str, int]) -> int | None:
    """Return the relation column if the rows are facts, or raise if they might be."""
    if table.named:
        return by_name(table, "relation", set(found.values()))
    if len(table.names) < 3 or 1 in found.values():
        return None
    try:
        first, middle, last = (id_column(table, k).cast(pl.String) for k in range(3))
    except InputError:  # Facts are made of ids.
        return None
    worded, chosen = False, len(found) == 2
    with suppress(InputError):
        worded = has_relations(table.keeping(range(3)), {})
    also_heads = last.unique().is_in(first.implode())
    if worded and (also_heads.any() or (chosen and not _are_numbers(middle))):
        return 1
    numbered = 2 * also_heads.sum() > len(also_heads) > middle.n_unique()
    if (worded or numbered) and len(table.names) == 3 and not chosen:
        raise InputError(
            f"{table.source}: its rows could be triples, or pairs and a further column. It has "
            f"{listing(table)}. For (head, relation, tail) give --context 1, and for pairs "
            "--item 1 (context= or item= in Python)."
        )
    return None


@dataclass(frozen=True, eq=False)
class Keys:
    """Each row's user, context and item, numbered alike whatever the order of the rows."""

    users: IntArray
    contexts: IntArray
    items: IntArray
    shared: IntArray  # For each item, the user with the same id, or -1.
    certain: bool  # That the same id on both sides is the same thing. Numbers may merely overlap.

    @classmethod
    def of_cells(cls, cells: Cells) -> Self:
        users, items = cells.row_ids, cells.column_ids
        numbered, shared = _are_numbers(items.ids), users.find(items.ids)
        if numbered and len(users) != len(items):
            shared = np.full_like(shared, -1)
        return cls(cells.rows, np.zeros_like(cells.rows), cells.columns, shared, not numbered)

    @classmethod
    def of_table(cls, table: Table, layout: Layout) -> Self:
        first, *further, last = layout.positions.values()
        columns = id_column(table, first), id_column(table, last)
        users, items = map(IdMap.of, columns)
        contexts = np.zeros(len(table), np.int64)
        if further:
            ids = [optional_ids(table, place, []) for place in further]
            numbers = [IdMap.of(own.drop_nulls()).find(own) for own in ids]
            contexts = distinct_rows(np.column_stack(numbers))[1]
        roles = role_of(table.names[first]), role_of(table.names[last])
        numbered, shared = _are_numbers(items.ids), users.find(items.ids)
        if numbered and roles == USER_SIDES:
            shared = np.full_like(shared, -1)
        certain = not numbered or roles == LINK_SIDES or (bool(further) and roles[0] != "user")
        return cls(users.find(columns[0]), contexts, items.find(columns[1]), shared, certain)

    @cached_property
    def _distinct(self) -> tuple[IntArray, IntArray]:
        return distinct_rows(np.column_stack([self.users, self.contexts, self.items]))

    @property
    def cells(self) -> IntArray:
        """The distinct (user, context, item), sorted."""
        return self._distinct[0]

    @property
    def cell_of_row(self) -> IntArray:
        return self._distinct[1]

    @cached_property
    def reverses(self) -> IntArray:
        """For each cell, the one with its ends exchanged, or else itself."""
        users, contexts, items = self.cells.T
        own = np.arange(len(users))
        if self.shared.max() < 0:
            return own
        as_user, as_item = self.shared[items], np.full(max(users.max(), self.shared.max()) + 1, -1)
        as_item[self.shared[self.shared >= 0]] = np.flatnonzero(self.shared >= 0)
        turned = np.column_stack([as_user, contexts, as_item[users]])
        reverses = np.where((found := find_rows(self.cells, turned)) < 0, own, found)
        if self.certain:
            return reverses
        # Numbers are one set if reverses are far commoner than the ids' frequencies explain.
        proper, possible = as_user != users, (turned[:, ::2] >= 0).all(axis=1)
        ends = turned[proper & possible]
        n_out = np.bincount(users, minlength=as_item.size)[ends[:, 0]]
        n_in = np.bincount(items, minlength=self.shared.size)[ends[:, 2]]
        chance = np.minimum(n_out * n_in / own.size, 1).sum()
        n_found = np.count_nonzero(reverses != own)
        one_set = n_found > min(0.9 * proper.sum(), 2 * chance + 5 * np.sqrt(chance) + 2)
        return reverses if one_set else own

    @property
    def undirected(self) -> bool:
        """Whether the rows are edges that are all listed in both directions."""
        loops = self.shared[self.cells[:, 2]] == self.cells[:, 0]
        return bool(np.all(loops | (self.reverses != np.arange(loops.size))))

    def with_reverses(self, hidden: BoolArray) -> BoolArray:
        """Return the rows `hidden`, their repeats and their reverses."""
        marked = np.zeros(len(self.cells), np.bool_)
        marked[self.cell_of_row[hidden]] = True
        both: BoolArray = marked | marked[self.reverses]
        return both[self.cell_of_row]


def _are_numbers(ids: pl.Series) -> bool:
    return ids.dtype.is_integer() or bool(ids.cast(pl.String).str.contains(r"^-?\d+$").all())
