"""Whose each row of a table is: a user's, a guest's with a basket, or nobody's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import InputError
from coembed.data.baskets import numbered_baskets, of_two_users
from coembed.tables import contents
from coembed.tables.columns import Column, Layout, by_name, locate, unclear
from coembed.tables.ids import IdMap, id_column, missing_id
from coembed.tables.names import USER_SIDES, is_id_name
from coembed.tables.numbers import are_missing
from coembed.tables.table import Table

_SKIP = "--skip-incomplete (skip_incomplete=True in Python)"
_GUESTS = (
    " If these are guests, name the column of orders with --basket (basket= in Python) when you "
    f"fit. To drop such rows, fit with {_SKIP}."
)
_COUNTED = {
    "n_incomplete": ("row that lacks", "rows that lack"),
    "n_guest_rows": ("row", "rows"),
    "n_guest_baskets": ("basket", "baskets"),
    "n_returns": ("return", "returns"),
    "n_netted_out": ("pair that nets", "pairs that net"),
    "n_further_lines": ("row", "rows"),
}
_SENTENCES = {
    "n_incomplete": "Dropped {n_incomplete} an id.",
    "n_guest_rows": "Kept {n_guest_rows} of guests, in {n_guest_baskets}.",
    "n_returns": "Netted {n_returns} against purchases.",
    "n_netted_out": "Took no like from {n_netted_out} to 0 or less.",
    "n_further_lines": "Merged {n_further_lines} with an earlier one of the same order and item.",
}


def with_sessions(table: Table, asked: Mapping[str, Column]) -> dict[str, Column]:
    """Return the columns `asked` for. Where there are baskets and no users, each basket is one."""
    if "basket" not in asked:
        return dict(asked)
    taken = {role: locate(table, role, column) for role, column in asked.items()}
    user = taken["user"] if "user" in taken else by_name(table, "user", {*taken.values()})
    if user is None:
        spare = [k for k in range(len(table.names)) if k not in taken.values()]
        if not table.named and len(spare) > ("item" not in taken):
            return dict(asked)  # The user is known by position.
        item = taken.get("item", by_name(table, "item", {*taken.values()}))
        for k in (k for k in spare if k != item and is_id_name(table.names[k])):
            if contents.settles(table, taken["basket"], k):
                raise unclear(table, ["user"], f"it could be {table.names[k]!r}, or each basket")
    elif user != taken["basket"]:
        return dict(asked)
    others = {role: column for role, column in asked.items() if role != "basket"}
    return others | {"user": taken["basket"]}


@dataclass(frozen=True, eq=False)
class RowIds:
    """A table without the rows that were dropped, and its ids. A guest's user is null."""

    table: Table
    users: pl.Series
    items: pl.Series
    baskets: pl.Series | None
    n_dropped: int

    @classmethod
    def read(cls, table: Table, layout: Layout, skip: bool, known: Sequence[IdMap]) -> Self:
        """Read the ids, spelled as the `known` ones are. Refuse or `skip` rows without one."""
        places = layout.positions
        ids = {
            role: id_column(table, places[role], allow_missing=True)
            for role in (*USER_SIDES, "basket")
            if role in places
        }
        if skip or "basket" in ids:
            ids = {role: _without_placeholders(each) for role, each in ids.items()}
        nobody = ids["user"].is_null() & (ids["basket"].is_null() if "basket" in ids else True)
        for role, lacking in (("user", nobody), ("item", ids["item"].is_null())):
            if not skip and lacking.any():
                guests = role == "user" and "basket" not in ids
                remedy = _GUESTS if guests else f" To drop such rows, fit with {_SKIP}."
                raise missing_id(table, places[role], lacking, remedy)
        dropped = nobody | ids["item"].is_null()
        if dropped.any():
            table = table.where(~dropped.to_numpy())
            ids = {role: each.filter(~dropped) for role, each in ids.items()}
        for role, own in zip(USER_SIDES, known, strict=False):
            ids[role] = own.respelled(ids[role], table.source)
        return cls(table, ids["user"], ids["item"], ids.get("basket"), int(dropped.sum()))

    def basket_numbers(self, users: IntArray, place: int) -> tuple[IntArray, pl.Series] | None:
        """Do as `numbered_baskets` does, if there are baskets. `users` are the rows' numbers."""
        if (baskets := self.baskets) is None:
            return None

        def error(row: int, other: int) -> InputError:
            problem = of_two_users(baskets[row], self.users[row], self.users[other])
            return self.table.error(place, other, problem)

        return numbered_baskets(baskets, users, error)


def _without_placeholders(ids: pl.Series) -> pl.Series:
    """Take NA, NULL and the like for missing, if every other id has a digit."""
    if ids.dtype != pl.String:
        return ids
    distinct = ids.unique().drop_nulls()
    words = distinct.filter(~distinct.str.contains(r"\d"))
    blank = are_missing(words)
    return ids.set(ids.is_in(words.implode()), None) if len(words) and blank.all() else ids


def in_words(counts: Mapping[str, int]) -> list[str]:
    """Return a sentence for each kind of row that was dropped, kept apart, merged or netted."""
    words = {
        name: f"{count:,} {_COUNTED[name][count != 1]}" for name, count in counts.items() if count
    }
    return [sentence.format(**words) for name, sentence in _SENTENCES.items() if name in words]
