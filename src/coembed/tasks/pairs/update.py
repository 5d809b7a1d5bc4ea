"""A model's data with a batch added, just as if the two had been read as one."""

from dataclasses import replace

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.ages import refuse_stray_times
from coembed.data.interactions import Interactions, distinct_pairs
from coembed.features.feature_table import FeatureTable
from coembed.features.side_features import SideFeatures
from coembed.linalg.sparse import Pattern
from coembed.tables.ids import IdMap, flag_repadded
from coembed.tables.names import is_unnamed, names_description, plain
from coembed.tables.table import NoRows
from coembed.tasks.pairs.dataset import Dataset, assemble, digest_of
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.task import PairTask
from coembed.training.batches import (
    Batch,
    cannot_append,
    warn_of_empty_batch,
    with_batch,
)
from coembed.training.driver import refit
from coembed.training.parameters import Arguments

_WITHOUT = {
    "weight": "weighs 1",
    "quantity": "is a purchase of 1",
    "basket": "is an order by itself",
}


def update(
    fitted: FittedPairs, batch: Batch, arguments: Arguments, report: ProgressCallback
) -> FittedPairs:
    """Refit with `batch`, whose features are those of each side. An empty one changes nothing."""
    tables = fitted.feature_tables(*batch.features)
    if (data := _updated(fitted.data, replace(batch, features=tables), arguments)) is None:
        return fitted
    return refit(PairTask(data, arguments, fitted), fitted.record, report)


def _updated(old: Dataset, batch: Batch, arguments: Arguments) -> Dataset | None:
    source, rules, whole = old.source, old.source.rules, batch.is_whole
    if batch.rows is None and (whole or not any(batch.features)):
        raise InputError("update needs new rows, or new features. Give some.")
    if batch.labels is not None and not source.of_links:
        raise InputError("y is not used. Put weights or ratings in a column of the table.")
    new = None if batch.rows is None else _new_pairs(old, batch, whole)
    if new is None and not any(batch.features):
        warn_of_empty_batch(batch.name)
        return None
    if old.ledger is None and not whole:
        raise cannot_append()
    read, batches = _own_pairs(old), old.batches
    if new is not None:
        _check_columns(old, new)
        earlier = () if whole else batches
        batches = with_batch(earlier, digest_of(new), new.source, batch.allow_repeat)
        if "time" in read.ledger and "time" not in new.ledger:  # Undated rows are the latest.
            latest = np.full(new.weights.size, read.ledger["time"].max())
            new = replace(new, ledger={**new.ledger_in(new.users, new.items), "time": latest})
        if old.rows is not None:
            read = old.with_rows(new, whole)
        else:
            read = new if whole else _joined(old, read, new)
        if "time" in read.ledger and not rules.time_found:  # A searched half-life refuses nothing.
            half_life = None if arguments.half_life is None else rules.half_life
            refuse_stray_times(read.ledger["time"], half_life, new.source)
        if not read.weights.any():
            raise InputError(
                f"{new.source}: no pair is liked or linked, so nothing can be learned."
            )
    one_table = rules.same_entities and old.feature_maps[0] is old.feature_maps[1]
    first = _described(old, 0, batch.features[0] or (batch.features[1] if one_table else None))
    second = first if one_table else _described(old, 1, batch.features[1])
    source = replace(source, n_merged=read.n_merged)
    unlisted = "negative" if old.pairs.unlisted_are_negative else "unknown"
    settled = replace(arguments, unlisted=unlisted)
    features, kinds = (first[0], second[0]), (first[1], second[1])
    return replace(assemble(read, source, features, _closer(old), settled, kinds), batches=batches)


def _new_pairs(old: Dataset, batch: Batch, whole: bool) -> Interactions | None:
    """Read the rows of `batch`. Only an addition may have none."""
    timed = old.source.rules.use_times
    try:
        new = old.read_alike(batch.rows, "new_rows", batch.labels, use_times=timed)
    except NoRows:
        if whole:
            raise
        return None
    is_empty = new.layout is None and not (new.seen.size or (new.unknown and new.unknown.size))
    return None if is_empty and not whole else new


def _check_columns(old: Dataset, new: Interactions) -> None:
    columns = {} if old.source.layout is None else old.source.layout.chosen
    for role in old.source.rules.needed:
        if role in columns and role not in new.ledger:
            raise InputError(
                f"{new.source}: the model was fitted with the column {columns[role]!r}, which "
                "these rows lack. Add it."
            )
    for role, outcome in _WITHOUT.items():
        if role in columns and new.layout is not None and role not in new.layout.positions:
            warn(f"{new.source} has no column {columns[role]!r}, so each {outcome}.", DataWarning)
    flag_repadded(old.queries, new.users.ids, new.source)
    flag_repadded(old.targets, new.items.ids, new.source)
    known = old.queries.find(new.users.ids) >= 0, old.targets.find(new.items.ids) >= 0
    if new.layout is not None and columns:
        for role, found in zip(old.source.roles, known, strict=True):
            name, before = new.layout.chosen[role], columns[role]
            if found.any() or plain(name) in (role, plain(before)) or is_unnamed(name):
                continue
            doubt = (
                f"{new.source}: the column {name!r} stands for {before!r}, but the model knows "
                f"none of its ids. If it is the right column, name it {before!r}."
            )
            if names_description(name):
                raise InputError(doubt)
            warn(doubt, DataWarning)
    if not (known[0].any() or known[1].any()) and min(map(len, known)) > 5:
        warn(
            f"{new.source}: the model knows none of its ids. Check that they are spelled as "
            "before, and that the columns are in the same order.",
            DataWarning,
        )


def _own_pairs(data: Dataset) -> Interactions:
    """Undo `assemble`."""
    marks = data.pairs.marks
    return Interactions(
        data.queries,
        data.targets,
        data.pairs.seen,
        np.maximum(marks.data[marks.data != 0], 0),
        "the model",
        n_merged=data.source.n_merged,
        unknown=Pattern.of(marks).where(marks.data == 0),
        ledger=data.ledger or {},
        rows=data.rows,
        counts=data.source.counts or {},
    )


def _joined(data: Dataset, old: Interactions, new: Interactions) -> Interactions:
    rules = data.source.rules
    users = IdMap.of(old.users.ids, new.users.ids)
    items = users if rules.same_entities else IdMap.of(old.items.ids, new.items.ids)
    shape, parts = (len(users), len(items)), (old, new)
    rows, columns = np.hstack([part.cells_in(users, items) for part in parts])
    ledgers = [{"weight": p.weights, **p.ledger_in(p.users, p.items)} for p in parts]
    numbers: dict[str, FloatArray] = {
        name: np.concatenate([each.get(name, np.ones(each["weight"].size)) for each in ledgers])
        for name in sorted({*ledgers[0], *ledgers[1]})
    }
    if data.source.of_links:  # A later answer, yes or no, overrules the opposite one.
        yes, later = numbers["weight"] > 0, np.arange(rows.size) >= old.weights.size
        stands = np.ones(rows.size, np.bool_)
        for answer in (yes, ~yes):
            given = Pattern.of_cells(rows[later & answer], columns[later & answer], shape)
            stands &= answer | ~given.contains(rows, columns)
        rows, columns = rows[stands], columns[stands]
        numbers = {name: each[stands] for name, each in numbers.items()}

    def error(_: str, __: int, problem: str) -> InputError:
        return InputError(f"{new.source}, together with the model's pairs: {problem}")

    both = distinct_pairs(users, items, (rows, columns), numbers, rules, error)
    unknown = Pattern.of_cells(rows[:0], columns[:0], shape)
    for part in (each for each in parts if each.unknown is not None):
        cells = replace(part, seen=part.unknown or unknown).cells_in(users, items)
        unknown = unknown.union(Pattern.of_cells(*cells, shape))
    n_merged = old.n_merged + new.n_merged + both.n_merged // (1 + rules.symmetric)
    return replace(both, source=new.source, n_merged=n_merged, unknown=unknown.without(both.seen))


def _described(
    data: Dataset, side: int, given: FeatureTable | None
) -> tuple[FeatureTable | None, dict[str, str]]:
    """Return all of a side's features, with the kinds of their columns if those are settled."""
    own = SideFeatures(data.feature_maps[side], None, data.raw_tables[side])
    return own.joined(given, f"{data.source.roles[side]}_features")


def _closer(data: Dataset) -> pl.DataFrame | None:
    if (triples := data.pairs.closer) is None:
        return None
    ids = pl.concat([side.ids.cast(pl.String) for side in (data.queries, data.targets)])
    return pl.DataFrame({name: ids.gather(triples[:, k]) for k, name in enumerate("abc")})
