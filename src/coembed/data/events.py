"""From a table to events: rows of several ids, of which the last is the one to be ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.interactions import check_weights
from coembed.data.links import given_signs, label_signs
from coembed.tables import contents
from coembed.tables.columns import (
    Column,
    Layout,
    by_name,
    choose_columns,
    feedback_column,
    flag_spare_answers,
    listing,
    locate,
    refuse_lists,
    unclear,
)
from coembed.tables.ids import IdMap, id_column, of_one_set, some_of
from coembed.tables.names import is_unnamed, role_of, stem
from coembed.tables.numbers import MISSING, number_column
from coembed.tables.table import NoRows, Table
from coembed.tables.times import time_column

GRAPH_ROLES = ("source", "relation", "target")
NUMBER_ROLES = ("weight", "value", "time", "label")
_MOST_CONTEXT_COLUMNS = 30


def id_roles(layout: Layout) -> list[str]:
    """Return the roles of the query columns in order, and then "target"."""
    return [role for role in layout.positions if role not in NUMBER_ROLES]


def context_layout(
    table: Table, context: Sequence[Column] | None, asked: Mapping[str, Column], wanted: list[str]
) -> Layout:
    """Find the columns of a table of events. The `wanted` optional roles may go by usual names.

    Wanting "label" lets a column of yes and no be the weight, unless there are ratings.
    Only where exactly three columns are left, or one beside the context, are any chosen unasked.
    """
    found = {role: locate(table, role, column) for role, column in asked.items()}
    queries = [locate(table, "context", column) for column in context or ()]
    for role in (role for role in wanted if role not in found and role != "label"):
        if (position := by_name(table, role, {*found.values(), *queries})) is not None:
            found[role] = position
    answered = "label" in wanted and "weight" not in asked and "value" not in found
    taken = [*queries, *(place for role, place in found.items() if role != "weight")]
    if answered and (position := feedback_column(table, taken)) is not None:
        found["weight"] = position
    spare = [k for k in range(len(table.names)) if k not in (*found.values(), *queries)]
    lacking = [*["context"] * (not queries), *["target"] * ("target" not in found)]
    n_wanted = 2 * ("context" in lacking) + ("target" in lacking)
    usual = [role_of(table.names[k]) for k in spare]
    odd_target = len(lacking) == 2 and usual[-1:] in (["user"], ["other"])
    if lacking and (len(spare) != n_wanted or "value" in usual or odd_target):
        raise unclear(table, lacking)
    target = found.pop("target") if "target" in found else spare.pop()
    ids = [*(queries or spare), target]
    if len(set(ids)) < len(ids) or set(ids) & {k for r, k in found.items() if r != "time"}:
        raise InputError(f"{table.source}: one column was chosen twice. It has {listing(table)}.")
    if len(ids) > _MOST_CONTEXT_COLUMNS + 1:
        raise InputError(f"context can have up to {_MOST_CONTEXT_COLUMNS} columns. Choose fewer.")
    roles = [*(f"context {k + 1}" for k in range(len(ids) - 1)), "target"]
    if cause := _against(table, ids, lacking):
        raise unclear(table, lacking, cause)
    refuse_lists(table, ids[0], target, "target" in asked)
    layout = Layout(table.names, dict(zip(roles, ids, strict=True)) | found)
    if answered:
        flag_spare_answers(table, layout, asked=True)  # Or no column would be spare.
    return layout


def _against(table: Table, ids: list[int], guessed: list[str]) -> str:
    """Say what in their cells speaks against the columns that were taken by position."""
    first, last = ids[0], ids[-1]
    name = table.names[first]
    if "context" in guessed and role_of(name) not in ("user", "item"):
        shifted = table.named or not contents.numbers_rows(table, ids[1])
        if shifted and contents.numbers_rows(table, first):
            return f"{name!r} never repeats, like a row number"
    if (
        "target" not in guessed
        or role_of(table.names[last]) == "item"
        or stem(table.names[last]) in ("tag", "target")
    ):
        return ""
    if len(table) >= contents.FEWEST_TELLING_ROWS and len(contents.answers_in(table, last)) == 2:
        return f"{table.names[last]!r} holds yes and no, like a label"
    stamps_or_stars = contents.holds_times(table, last) or contents.holds_stars(table, last)
    if contents.holds_measures(table, last) or (stamps_or_stars and not table.named):
        return f"{table.names[last]!r} looks like times or ratings"
    return ""


def has_relations(table: Table, asked: Mapping[str, Column]) -> bool:
    """Say whether a table of links has a relation column, by its name or as the middle of three."""
    if "relation" in asked:
        return True
    taken = {locate(table, role, column) for role, column in asked.items()}
    if table.named:
        return by_name(table, "relation", taken) is not None
    if len(table.names) != 3 or taken or not np.isnan(contents.signs_in(table, 2)).any():
        return False
    first, middle, last = (table.column(k).cast(pl.String) for k in range(3))

    def wordy(cells: pl.Series) -> bool:
        return bool(cells.str.contains(r"\p{L}").any())

    if wordy(last):
        return not last.str.contains(r"^(\d{4}-\d\d-\d\d|[-+]?[\d.]+([eE][-+]?\d+)?$)").all()
    # Numbered entities are told from weights by turning up as sources too.
    one_set = 2 * last.unique().is_in(first.implode()).sum() > last.n_unique() > middle.n_unique()
    return wordy(middle) and not wordy(first) and bool(one_set)


def graph_layout(table: Table, asked: Mapping[str, Column], optional: Sequence[str]) -> Layout:
    """Find the source, relation and target, and those `optional` roles that the table has."""
    n_spare = len(table.names) - len({*asked, *GRAPH_ROLES})
    if n_spare < 0 or (n_spare and not table.named and set(GRAPH_ROLES) - set(asked)):
        raise InputError(
            f"{table.source}: it has {listing(table)}, and needs a source, a relation and a "
            "target. Choose with --source, --relation and --target (source=, ... in Python)."
        )
    layout = choose_columns(table, asked, GRAPH_ROLES, optional)
    if "relation" not in asked and not table.named and (odd := _other_relation(table)) is not None:
        cause = f"{table.names[odd]!r} looks more like relations than {table.names[1]!r} does"
        raise unclear(table, ["relation"], cause)
    return layout


def _other_relation(table: Table) -> int | None:
    """Return the first or last of three columns, if it is likelier the relation than the middle."""
    values = [contents.text_in(table, k, None).unique() for k in range(3)]
    # The two columns of entities share values, and there are seldom fewer of them than relations.
    shared = [values[k - 1].is_in(values[k - 2].implode()).sum() for k in range(3)]
    sizes = [-len(own) for own in values]
    evidence = shared if any(shared) else sizes
    best = max((1, 2, 0), key=lambda k: evidence[k])
    telling = len(table) >= (2 if any(shared) else 2 * contents.FEWEST_TELLING_ROWS)
    return best if best != 1 and telling else None


def layout_like(
    table: Table, model: Layout, roles: Sequence[str], may_lack: bool = False
) -> Layout:
    """Find in another table the columns of these id `roles`, and any optional ones of `model`.

    If it `may_lack` some, a table with names need have only one of them.
    """
    found = {role: locate(table, role, own) for role, own in model.carried_to(table).items()}
    if table.named:
        for role in (role for role in model.positions if role not in found):
            if (position := by_name(table, role, set(found.values()))) is not None:
                found[role] = position
    if not set(roles) & set(found) and not (table.named and not is_unnamed(model.names[0])):
        # By position: as in the training table, or else in the order of the roles.
        for own in (roles, id_roles(model)):
            if len(own) == len(table.names):
                found = {role: k for k, role in enumerate(own)}
    lacking = [role for role in roles if role not in found]
    if lacking and not (may_lack and len(lacking) < len(roles)):
        names = [role if is_unnamed(model.chosen[role]) else model.chosen[role] for role in roles]
        raise InputError(
            f"{table.source}: it needs the columns {', '.join(map(repr, names))}, by name or in "
            f"this order, and has {listing(table)}."
        )
    kept = (*roles, *NUMBER_ROLES)
    return Layout(table.names, {role: found[role] for role in kept if role in found})


def missing_markers(table: Table, layout: Layout, given: Any) -> list[list[str]]:
    """Return the lower-case spellings of a missing value in each context column.

    Unless some are `given`, the usual ones count in all but the columns of users and items.
    """
    places = [layout.positions[role] for role in id_roles(layout)[:-1]]
    if given is not None:
        listed = given if isinstance(given, list | tuple) else [given]
        return [[str(each).strip().lower() for each in listed]] * len(places)
    markers = []
    for count, place in enumerate(places):
        of_ids = role_of(table.names[place]) in ("user", "item") if table.named else count < 2
        usual, cells = [each for each in MISSING if each not in ("", "none")], table.column(place)
        markers.append([] if of_ids else usual)
        if cells.dtype != pl.String or not len(odd := cells.filter(_marked(cells, usual))):
            continue
        if of_ids and not table.named:
            warn(
                f"{table.source}, column {place + 1}: took {some_of(odd)} for a user or an item. "
                "If it marks a missing value, give --missing-values (missing_values= in Python).",
                DataWarning,
            )
        elif not of_ids:
            warn(
                f"{table.source}, column {table.names[place]!r}: took {some_of(odd)} for a missing "
                "value. If it is a value, give --missing-values '' (missing_values=[] in Python).",
                DataWarning,
            )
    return markers


def _marked(cells: pl.Series, markers: list[str]) -> pl.Series:
    return cells.cast(pl.String).str.to_lowercase().is_in(markers).fill_null(False)


def optional_ids(table: Table, position: int, markers: list[str]) -> pl.Series:
    """Return a column of ids, with null for an empty cell or one of the `markers`."""
    cells = table.column(position)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return id_column(table, position)
    missing = cells.is_null() | _marked(cells, ["", *markers])
    if not missing.any():
        return id_column(table, position)
    if missing.all():
        return pl.Series([None] * len(cells), dtype=pl.String)
    gaps = pl.select(pl.when(~missing).then(cells)).to_series()
    own = replace(table.keeping([position]), columns=[nw.from_native(gaps, series_only=True)])
    return id_column(own, 0, allow_missing=True)


@dataclass(frozen=True, eq=False)
class EventRows:
    """A table's events, one for each row. `numbers` has those of `NUMBER_ROLES` that it gave."""

    table: Table
    layout: Layout
    ids: list[pl.Series]
    numbers: dict[str, FloatArray]


def read_events(
    table: Table,
    layout: Layout,
    markers: list[list[str]] | None,
    labels: Any = None,
    known: Sequence[IdMap] = (),
) -> EventRows:
    """Read the columns of `layout`. Without `markers`, no id may be missing.

    `known` are a fitted model's ids for each of those columns.
    """
    positions, roles = layout.positions, id_roles(layout)
    if not len(table):
        raise NoRows(f"{table.source}: it has no rows. It needs one row for each event.")
    ids = [
        id_column(table, positions[role])
        if markers is None or role == "target"
        else optional_ids(table, positions[role], markers[place])
        for place, role in enumerate(roles)
    ]
    if known:
        ids = [own.respelled(each, table.source) for own, each in zip(known, ids, strict=True)]
    elif markers is None:
        ids[0], ids[-1] = of_one_set(ids[0], ids[-1], table.source)
    numbers: dict[str, FloatArray] = {}
    if labels is not None:
        numbers["label"] = given_signs(labels, len(table), "rows")
    elif "label" in positions:
        numbers["label"] = label_signs(table, positions["label"])
    for role, read in (("weight", contents.weight_column), ("value", number_column)):
        if role in positions:
            numbers[role] = read(table, positions[role])
    if "weight" in numbers:
        check_weights(numbers["weight"], lambda role, *rest: table.error(positions[role], *rest))
    if "time" in positions:
        numbers["time"] = time_column(table, positions["time"])
    return EventRows(table, layout, ids, numbers)
