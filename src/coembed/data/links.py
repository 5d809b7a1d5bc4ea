"""From a table or a matrix to links, must-not-links and unknown pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.header import Expectation
from coembed.data.interactions import Interactions, ReadOptions, distinct_pairs
from coembed.data.matrices import Cells, read_pairs_source
from coembed.data.time_columns import with_order
from coembed.linalg.sparse import Pattern
from coembed.tables import contents
from coembed.tables.columns import Column, Layout, choose_columns, object_to, only_candidate
from coembed.tables.ids import IdMap, ids_like, of_one_set
from coembed.tables.names import LINK_SIDES, hints_at_feedback, names_kind, role_of
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import time_column

ONE_TIME = "the name 'time', and keep no other column of times"  # Links have no option for times.


def label_signs(table: Table, index: int) -> FloatArray:
    """Return 1 for yes, -1 for no and 0 for unknown."""
    signs = contents.signs_in(table, index)
    if (odd := np.flatnonzero(np.isnan(signs))).size:
        cell = table.column(index)[int(odd[0])]
        problem = f"{cell!r} is not yes or no. Use 1 and 0, and leave unknown pairs empty."
        raise table.error(index, int(odd[0]), problem)
    if {"0", "-1", "1"} <= {str(cell).removesuffix(".0") for cell in table.column(index).unique()}:
        problem = "it has both 0 and -1, so either could mean unknown. Leave unknown pairs empty."
        raise table.error(index, None, problem)
    return signs


def given_signs(labels: Any, count: int, noun: str) -> FloatArray:
    """Read labels that came apart from their `count` rows."""
    signs = label_signs(Table.of_rows(np.ravel(labels).tolist(), "y"), 0)
    if signs.size != count:
        raise InputError(f"y has {signs.size} labels for {count} {noun}. Give one each.")
    return signs


def _layout(
    table: Table,
    asked: Mapping[str, Column],
    rules: ReadOptions,
    labelled: bool,
    known: Sequence[IdMap],
) -> Layout:
    optional = [*["weight"] * rules.use_weights, *["label"] * (rules.use_labels and not labelled)]
    layout = choose_columns(table, asked, LINK_SIDES, optional, known)
    spare = layout.spare
    if "label" in optional and "label" not in layout.positions:
        third = not table.named and len(table.names) == 3 and spare
        if third and -1 in contents.answers_in(table, spare[0]):
            return layout.with_role("label", spare[0])
        refuse_unnamed_labels(table, layout)
    if "target" not in asked:  # A column named just "target" may hold labels.
        rivals = [k for k in spare if role_of(table.names[k]) == "target"]
        only_candidate(table, "target", [layout.positions["target"], *rivals])
    if spare and not table.named and not set(LINK_SIDES) <= set(asked):
        raise InputError(
            f"{table.source}: it has {len(table.names)} columns without names, so it is not clear "
            "which are the source and the target. Choose with --source and --target, and any "
            "--relation or --weight (source=, ... in Python)."
        )
    return layout


def flag_spare_kinds(table: Table, layout: Layout, asked: bool) -> None:
    """Point at a column that is left out, though it may tell kinds of link apart."""
    ends = [layout.positions[role] for role in LINK_SIDES]
    for place in layout.spare:
        name = table.names[place]
        if role_of(name) or not (names_kind(name) or contents.holds_words(table, place)):
            continue
        n_kinds = contents.text_in(table, place, None).n_unique()
        # What goes with one end describes a node, and what seldom repeats is a remark.
        if n_kinds < 2 or (
            not names_kind(name)
            and (n_kinds > len(table) / 2 or any(contents.settles(table, k, place) for k in ends))
        ):
            continue
        problem = (
            "it is left out, but could tell kinds of link apart. If so, choose it with "
            "--relation (relation= in Python); if not, give --no-relation (relation=False)."
        )
        object_to(table.error(place, None, problem), refuse=names_kind(name) and not asked)


def refuse_unnamed_labels(table: Table, layout: Layout) -> None:
    """Raise `InputError` if a column that is not used holds yes and no. Warn if so named."""
    for place in layout.spare:
        plainly = -1 in contents.answers_in(table, place) or _is_signed_rating(table, place)
        if plainly or hints_at_feedback(table.names[place]):
            problem = (
                "it could say which pairs are links. If so, choose it with --label (label= in "
                "Python); if not, give --no-label (label=False)."
            )
            object_to(table.error(place, None, problem), refuse=plainly)


def _is_signed_rating(table: Table, index: int) -> bool:
    if table.named and role_of(table.names[index]) != "value":
        return False
    try:
        return bool(np.any(number_column(table, index, allow_missing=True) < 0))
    except InputError:
        return False


def read_links(
    data: Any,
    what: str,
    rules: ReadOptions,
    columns: Mapping[str, Column] | Layout,
    expected: Expectation,
    labels: Any = None,
    known: Sequence[IdMap] = (),
) -> Interactions:
    """Read pairs as `read_interactions` does. A must-not-link gets weight 0."""
    source = data if isinstance(data, Cells) else read_pairs_source(data, what, expected)
    if isinstance(source, Cells):
        if labels is not None:
            raise InputError("y goes with a table of pairs. In a matrix, write -1 for no.")
        return _of_cells(source, rules)
    asked = columns.carried_to(source) if isinstance(columns, Layout) else columns
    layout = _layout(source, asked, rules, labels is not None, known)
    if rules.duplicates == "last" and (rules.use_times or not known):
        layout = with_order(source, layout, ONE_TIME)
    positions = layout.positions
    signs: FloatArray = np.ones(len(source))
    if labels is not None:
        signs = given_signs(labels, len(source), "pairs")
    elif "label" in positions:
        signs = label_signs(source, positions["label"])
    weights = np.abs(signs)
    if "weight" in positions:
        weights = number_column(source, positions["weight"], allow_missing=True)
    if (odd := np.flatnonzero((signs > 0) & ~(weights > 0))).size:
        problem = (
            "a link's weight must be above 0. For pairs that are no links, add a label column."
        )
        raise source.error(positions["weight"], int(odd[0]), problem)
    names = [
        ids_like(source, positions[role], known[side] if known else None)
        for side, role in enumerate(LINK_SIDES)
    ]
    if rules.same_entities and not known:
        names = list(of_one_set(names[0], names[1], source.source))
    ids = [IdMap.of(*names)] * 2 if rules.same_entities else [IdMap.of(each) for each in names]
    cells = ids[0].find(names[0]), ids[1].find(names[1])

    def error(row: int, problem: str) -> InputError:
        return source.error(positions["target"], row, problem)

    times = time_column(source, positions["time"]) if "time" in positions else None
    pairs = _merged(ids, cells, np.where(signs > 0, weights, signs), rules, error, times)
    return replace(pairs, source=source.source, layout=layout, backend=source.backend)


def _of_cells(matrix: Cells, rules: ReadOptions) -> Interactions:
    values = np.nan_to_num(matrix.values, posinf=np.inf)
    marks = np.where(values > 0, values if rules.use_weights else 1.0, np.sign(values))
    ids, cells = [matrix.row_ids, matrix.column_ids], (matrix.rows, matrix.columns)
    if rules.same_entities:
        both = IdMap.of(*(side.ids for side in ids))
        cells = both.find(ids[0].ids)[cells[0]], both.find(ids[1].ids)[cells[1]]
        ids = [both, both]
    pairs = _merged(ids, cells, marks, rules, matrix.error)
    return replace(pairs, source=matrix.source, backend=matrix.backend)


def _merged(
    ids: list[IdMap],
    cells: tuple[IntArray, IntArray],
    marks: FloatArray,
    rules: ReadOptions,
    error: Callable[[int, str], InputError],
    times: FloatArray | None = None,
) -> Interactions:
    """Merge repeats. `marks` is a link's weight, -1 for no and 0 for unknown."""
    (rows, columns), shape = cells, (len(ids[0]), len(ids[1]))
    proper = (rows != columns) | (not rules.same_entities)
    if n_loops := np.count_nonzero(~proper & (marks > 0)):
        warn(f"Left out {n_loops:,} links from an object to itself.", DataWarning)
    if rules.symmetric:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    yes, unsure = (
        Pattern.of_cells(rows[m], columns[m], shape) for m in (marks > 0, proper & (marks == 0))
    )
    if (clash := np.flatnonzero(proper & (marks < 0) & yes.contains(rows, columns))).size:
        raise error(int(clash[0]), "this pair is marked both yes and no. Remove one of the two.")
    known = np.flatnonzero(proper & (marks != 0))
    numbers = {"weight": np.maximum(marks[known], 0)}
    numbers |= {} if times is None else {"time": times[known]}

    def located(_: str, place: int, problem: str) -> InputError:
        return error(int(known[place]), problem)

    pairs = distinct_pairs(ids[0], ids[1], (rows[known], columns[known]), numbers, rules, located)
    seen, weights, unsure = pairs.seen, pairs.weights, unsure.without(pairs.seen)
    if rules.symmetric:
        ends = np.append(seen.columns, seen.rows), np.append(seen.rows, seen.columns)
        weights = np.tile(weights, 2)[np.lexsort(ends)]
        seen, unsure = (each.union(each.transposed[0]) for each in (seen, unsure))
    return replace(pairs, seen=seen, weights=weights, unknown=unsure)
