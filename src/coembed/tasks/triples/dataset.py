"""Every row that a model of events was given, numbered, with its ids and features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.codec import saved_as
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.ages import refuse_stray_times
from coembed.data.events import EventRows, id_roles, layout_like, read_events
from coembed.data.header import Expectation
from coembed.data.interactions import ReadOptions, distinct_pairs
from coembed.data.reader import as_table
from coembed.features.feature_map import FeatureMap
from coembed.features.feature_table import FeatureTable, read_feature_table
from coembed.features.side_features import EncodedFeatures, SideFeatures, check_match
from coembed.linalg.keys import distinct_rows, find_rows
from coembed.tables.columns import (
    Layout,
    by_name,
    feedback_column,
    flag_spare_answers,
    refuse_lists,
    refuse_swapped,
)
from coembed.tables.ids import IdMap
from coembed.tables.names import is_unnamed, plain, role_of
from coembed.tables.table import NoRows, Table
from coembed.tasks.triples.objective.events import Events
from coembed.training.batches import digest, with_batch
from coembed.training.parameters import Arguments

Features = Sequence[FeatureTable | None]  # Of each query column, and of the targets.


@saved_as("layout backend rules markers unlisted_are_negative")
@dataclass(frozen=True, slots=True)
class EventSource:
    """How the training data was read. Only a graph has no `markers` of missing values."""

    layout: Layout
    backend: str
    rules: ReadOptions
    markers: list[list[str]] | None
    unlisted_are_negative: bool = True

    @property
    def graph(self) -> bool:
        return self.markers is None

    @property
    def roles(self) -> list[str]:
        return id_roles(self.layout)

    @property
    def names(self) -> list[str]:
        """What the query columns and the target are called in answers."""
        if self.graph:
            return self.roles
        own = (self.layout.chosen[role].strip() for role in self.roles)
        return [f"{name}_" if name in ("rank", "score") else name for name in own]

    def feature_table(self, data: Any, column: int) -> FeatureTable:
        role, name = self.roles[column], self.layout.chosen[self.roles[column]]
        what = f"{role}_features" if self.graph else f"the features of {name!r}"
        return read_feature_table(data, what, role_of(name) or role, name)


@dataclass(frozen=True, eq=False)
class EventData:
    """`rows` and `numbers` are unmerged, so that more can be added. Later ids come last."""

    source: EventSource
    ids: list[IdMap]
    rows: IntArray
    numbers: dict[str, FloatArray]
    features: list[SideFeatures]
    batches: tuple[str, ...] = ()

    @property
    def feature_maps(self) -> list[FeatureMap | None]:
        return [each.feature_map for each in self.features]

    @property
    def encoded_features(self) -> list[EncodedFeatures | None]:
        return [each.described for each in self.features]

    @classmethod
    def of(
        cls, read: EventRows, source: EventSource, given: Features, arguments: Arguments
    ) -> Self:
        """Give the ids numbers. Features may describe further objects."""
        listed = [IdMap.of(*own) for own in _by_set(read.ids, source.graph)]
        ids, features, kernel = listed[:], list[SideFeatures](), str(arguments.kernel)
        given = [each and each.like(own) for each, own in zip(given, listed, strict=True)]
        columns = {
            plain(name) for each in given if each and each.table for name in each.table.names
        }
        if odd := [n for n in arguments.feature_types or () if plain(str(n)) not in columns]:
            raise InputError(f"feature_types names {odd[0]!r}, which is no column of the features.")
        for column, each in enumerate(given[:2] if source.graph else given):
            if each is None:
                features.append(SideFeatures())
                continue
            check_match(each, listed[column], source.names[column])
            ids[column] = IdMap.of(listed[column].ids, each.ids)
            features.append(SideFeatures.fit(each, ids[column], kernel, {}, arguments))
        if source.graph:
            ids[2], features = ids[0], [*features, features[0]]
        empty = cls(source, ids, np.zeros((0, len(ids)), np.int32), {}, features)
        return empty.followed_by(read).with_checked_times(read.table.source)

    def logged(self) -> Self:
        """Say what was read."""
        source, counts = self.source, [f"{len(ids):,}" for ids in self.ids]
        graph = f"{counts[0]} entities and {counts[1]} relations"
        rows = f"{len(self.events.rows):,} rows of {graph if source.graph else ' x '.join(counts)}"
        source.rules.log(source.layout, rows, self.n_merged)
        return self

    def usable(self, given: Features) -> Features:
        """Refuse features for a column that had none in training, and match the others' ids."""
        for each, feature_map in zip(given, self.feature_maps, strict=True):
            if each is not None and feature_map is None:
                raise InputError(
                    f"This model was fitted without {each.what}, and cannot use any. "
                    "Refit with them."
                )
        return [each and each.like(ids) for each, ids in zip(given, self.ids, strict=True)]

    def with_checked_times(self, source: str) -> Self:
        """Return this data, unless some of its times are far from all the rest."""
        if "time" in self.numbers:
            refuse_stray_times(self.numbers["time"], self.source.rules.half_life, source)
        return self

    @property
    def expectation(self) -> Expectation:
        names = tuple(name for name in self.source.layout.chosen.values() if not is_unnamed(name))
        return Expectation(names, lambda text: any(text in own for own in self.ids))

    def table(self, data: Any, what: str) -> Table:
        return as_table(data, what, self.expectation)

    def read_alike(self, data: Any, what: str, labels: Any = None) -> EventRows:
        """Read more events as the training data was read."""
        source, table = self.source, self.table(data, what)
        if not len(table):
            raise NoRows(f"{table.source}: it has no rows. It needs one row for each event.")
        layout = layout_like(table, source.layout, source.roles)
        places = [layout.positions[role] for role in source.roles]
        if not table.named:
            refuse_swapped(table, places, self.ids)
        refuse_lists(table, places[0], places[-1], True, self.ids)
        if source.rules.use_labels and labels is None:
            layout = _with_label(table, layout) if source.graph else _with_feedback(table, layout)
        return read_events(table, layout, source.markers, labels, self.ids)

    def _numbers_of(self, read: EventRows) -> dict[str, FloatArray]:
        """Return the numbers of further rows. Rows without times are the latest."""
        layout, numbers = self.source.layout, dict(read.numbers)
        for role in self.source.rules.needed:
            if role in layout.positions and role not in numbers:
                raise InputError(
                    f"{read.table.source}: the model was fitted with the column "
                    f"{layout.chosen[role]!r}, which these rows lack. Add it."
                )
        if "time" in layout.positions and "time" not in numbers:
            numbers["time"] = np.full(len(read.ids[0]), self.numbers.get("time", np.zeros(1)).max())
        return numbers

    def followed_by(self, read: EventRows, allow_repeat: bool = False) -> Self:
        """Add rows. A later yes or no overrules the opposite one."""
        source, ids = self.source, self.ids[:]
        for column, own in enumerate(_by_set(read.ids, source.graph)):
            ids[column] = ids[column].extended(IdMap.of(*own).ids)
        ids[-1] = ids[0] if source.graph else ids[-1]
        rows = np.column_stack([own.find(each) for own, each in zip(ids, read.ids, strict=True)])
        if source.rules.symmetric:
            rows[:, ::2] = np.sort(rows[:, ::2], axis=1)
        numbers = self._numbers_of(read)
        signs = numbers.get("label", np.ones(len(rows)))
        _check_repeats(read, rows, signs, source.rules)
        if source.rules.same_entities and (n_loops := int(np.sum(rows[:, 0] == rows[:, 2]))):
            warn(f"Left out {n_loops:,} links from an object to itself.", DataWarning)
        stays, before = np.ones(len(self.rows), np.bool_), self.numbers.get("label", 1.0)
        for sign in (1, -1) if "label" in {*numbers, *self.numbers} else ():
            overruled = find_rows(distinct_rows(rows[signs == sign])[0], self.rows) >= 0
            stays &= ~(overruled & (before == -sign))
        joined = {
            role: np.append(
                self.numbers.get(role, np.ones(stays.size))[stays],
                numbers.get(role, np.ones(len(rows))),
            )
            for role in {**self.numbers, **numbers}
        }
        batch = digest(pl.DataFrame(_as_text(read)).sort(pl.all()))
        return replace(
            self,
            ids=ids,
            rows=np.vstack([self.rows[stays], rows]).astype(np.int32),
            numbers=joined,
            features=[_grown(each, len(own)) for each, own in zip(self.features, ids, strict=True)],
            batches=with_batch(self.batches, batch, read.table.source, allow_repeat),
        )

    def without_rows(self) -> Self:
        return replace(self, rows=self.rows[:0], numbers={}, batches=())

    def pruned(self) -> Self:
        """Forget the ids that have neither rows nor features."""
        ids, features, rows = self.ids[:], self.features[:], self.rows.copy()
        for column, own in enumerate(self.encoded_features):
            ends = [0, 2] if self.source.graph and column != 1 else [column]
            used = np.isin(np.arange(len(ids[column])), self.rows[:, ends])
            stay = np.flatnonzero(used if own is None else used | own.present)
            ids[column] = IdMap(ids[column].ids.gather(stay))
            fewer = own and EncodedFeatures(own.matrix[stay], own.present[stay])
            features[column] = replace(features[column], described=fewer)
            old = self.rows[:, column]
            rows[:, column] = np.where(old < 0, -1, np.searchsorted(stay, old))
        return replace(self, ids=ids, rows=rows, features=features)

    def with_features(self, given: Features, arguments: Arguments) -> Self:
        """Take features of new objects, or anew of known ones, and encode their column afresh."""
        ids, features, graph = self.ids[:], self.features[:], self.source.graph
        for column, each in enumerate(given[:2] if graph else given):
            whole, kinds = features[column].joined(each, "features") if each else (None, {})
            if whole is not None:
                ids[column] = ids[column].extended(whole.ids)
                how = str(arguments.kernel), kinds, arguments
                features[column] = SideFeatures.fit(whole, ids[column], *how)
        if graph:
            ids[2], features[2] = ids[0], features[0]
        return replace(self, ids=ids, features=features)

    @cached_property
    def _merged(self) -> tuple[Events, int]:
        source, rules, rows = self.source, self.source.rules, self.rows
        signs = self.numbers.get("label", np.ones(len(rows)))
        proper = (rows[:, 0] != rows[:, -1]) | (not rules.same_entities)
        known = proper & (signs != 0)
        numbers = {role: own[known] for role, own in self.numbers.items() if role != "label"}
        numbers["weight"] = numbers.get("weight", 1.0) * (signs[known] > 0)
        keys, places = distinct_rows(rows[known, :-1])
        if rules.duplicates == "error":  # Repeats within a batch were refused when it was added.
            rules = replace(rules, duplicates="max")
        cells, numbered = (places, rows[known, -1]), IdMap.of_range(len(keys))
        pairs = distinct_pairs(
            numbered, self.ids[-1], cells, numbers, rules, lambda *where: InputError(where[-1])
        )
        merged = np.column_stack([keys[pairs.seen.rows], pairs.seen.columns])
        unknown = distinct_rows(rows[proper & ~known])[0]
        unknown = unknown[find_rows(merged, unknown) < 0]
        events = Events(
            np.vstack([merged, unknown]).astype(np.int32),
            np.pad(np.where(pairs.weights > 0, pairs.weights, -1.0), (0, len(unknown))),
            pairs.ledger.get("time"),
            tuple(map(len, self.ids)),
            tuple(self.encoded_features),
            tuple(own.codes for own in self.ids),
            source.unlisted_are_negative,
            source.graph,
            rules.symmetric,
            not rules.same_entities,
        )
        return events, pairs.n_merged

    @property
    def events(self) -> Events:
        return self._merged[0]

    @property
    def n_merged(self) -> int:
        return self._merged[1]


def _by_set(columns: list[pl.Series], graph: bool) -> list[list[pl.Series]]:
    """Return, for each column, all the columns that hold ids of its set."""
    sets = [[column.drop_nulls()] for column in columns]
    return [sets[0] + sets[2], sets[1], sets[0] + sets[2]] if graph else sets


def _as_text(read: EventRows) -> dict[str, Any]:
    return {str(k): ids.cast(pl.String) for k, ids in enumerate(read.ids)} | read.numbers


def _with_label(table: Table, layout: Layout) -> Layout:
    """Test links may be labelled, even if the training links were not."""
    place = by_name(table, "label", set(layout.positions.values()))
    return layout if "label" in layout.positions else layout.with_role("label", place)


def _with_feedback(table: Table, layout: Layout) -> Layout:
    """Later events may say which are liked, even if all the training events were."""
    if {"weight", "value"} & set(layout.positions):
        return layout
    layout = layout.with_role("weight", feedback_column(table, list(layout.positions.values())))
    flag_spare_answers(table, layout, asked=True)
    return layout


def _check_repeats(read: EventRows, rows: IntArray, signs: FloatArray, rules: ReadOptions) -> None:
    places, column = distinct_rows(rows)[1], read.layout.positions["target"]
    if (clash := np.flatnonzero((signs < 0) & np.isin(places, places[signs > 0]))).size:
        problem = "this link is marked both yes and no. Remove one of the two."
        raise read.table.error(column, int(clash[0]), problem)
    if rules.duplicates == "error" and not (first := pl.Series(places).is_first_distinct()).all():
        problem = "this row is a repeat. Remove it, or choose another rule for duplicates."
        raise read.table.error(column, first.not_().arg_true()[0], problem)


def _grown(features: SideFeatures, size: int) -> SideFeatures:
    """Add rows of zeros for objects that have no features."""
    if (encoded := features.described) is None or not (lack := size - encoded.present.size):
        return features
    matrix: Any = encoded.matrix
    if isinstance(matrix, np.ndarray):
        matrix = np.pad(matrix, ((0, lack), (0, 0)))
    else:
        zeros = sparse.csr_array((lack, matrix.shape[1]))
        matrix = sparse.csr_array(sparse.vstack([matrix, zeros]))
    return replace(features, described=EncodedFeatures(matrix, np.pad(encoded.present, (0, lack))))
