"""Everything that `fit` was given, read and numbered alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray
from coembed.core.codec import saved_as
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import data_log
from coembed.data.baskets import of_two_users
from coembed.data.event_log import GUEST, EventLog
from coembed.data.header import Expectation
from coembed.data.interaction_reader import read_interactions
from coembed.data.interactions import Interactions, ReadOptions, expectation_from, pairs_of_rows
from coembed.data.links import read_links
from coembed.data.orders import in_words
from coembed.data.rows import Rows
from coembed.features.feature_map import FeatureMap
from coembed.features.feature_table import FeatureTable, read_feature_table
from coembed.features.side_features import RawFeatureTable, SideFeatures, check_match
from coembed.tables.columns import Layout
from coembed.tables.ids import IdMap
from coembed.tables.names import LINK_SIDES, USER_SIDES, plain
from coembed.tasks.pairs.objective import Pairs
from coembed.training.batches import digest
from coembed.training.constraints import read_closer
from coembed.training.parameters import Arguments


@saved_as("rules layout backend n_merged of_links counts?")
@dataclass(frozen=True, slots=True)
class Source:
    """How the training data was read, so that later tables are read alike."""

    rules: ReadOptions
    layout: Layout | None
    backend: str
    n_merged: int
    of_links: bool = False
    counts: dict[str, int] | None = None  # As `Interactions` has them.

    @property
    def anonymous(self) -> bool:
        """Whether there is no column of users, so that each basket stands for one."""
        positions = {} if self.layout is None else self.layout.positions
        return "basket" in positions and positions["basket"] == positions["user"]

    @property
    def roles(self) -> tuple[str, str]:
        return LINK_SIDES if self.of_links else USER_SIDES

    def feature_table(self, data: Any, side: int) -> FeatureTable:
        if isinstance(data, FeatureTable):
            return data
        role = self.roles[side]
        column = None if self.layout is None else self.layout.chosen[role]
        return read_feature_table(data, f"{role}_features", role, column)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`pairs`, with the ids and the feature map of each side's objects.

    The rest is for `update`. `ledger` is that of `Interactions`, in the order of `pairs.seen`. It
    is None for an early model file, whose marks are signs without weights. `log` has the liked ones
    among `rows`, and both are None unless times, order, baskets or quantities were read.
    """

    queries: IdMap
    targets: IdMap
    pairs: Pairs
    source: Source
    feature_maps: tuple[FeatureMap | None, FeatureMap | None] = (None, None)
    ledger: dict[str, FloatArray] | None = None
    raw_tables: tuple[RawFeatureTable | None, RawFeatureTable | None] = (None, None)
    batches: tuple[str, ...] = ()
    log: EventLog | None = None
    rows: Rows | None = None

    @property
    def expectation(self) -> Expectation:
        """What this data can tell the reader about another table of its pairs."""
        return expectation_from(self.source.layout, self.queries, self.targets)

    def logged(self) -> Self:
        """Say what was read."""
        source, pairs, roles = self.source, self.pairs, self.source.roles
        sizes = f"{len(self.queries):,} {roles[0]}s and {len(self.targets):,} {roles[1]}s"
        sizes = f"one set of {len(self.queries):,}" if pairs.one_set else sizes
        n_pairs = pairs.in_model.seen.size // (1 + pairs.symmetric)
        source.rules.log(source.layout, f"{n_pairs:,} pairs of {sizes}", source.n_merged)
        for sentence in in_words(source.counts or {}):
            data_log.info(sentence)
        return self

    def with_half_life(self, half_life: float | None) -> Self:
        """Return the same events, with weights that fade by a `half_life` on the times' scale."""
        if half_life == self.source.rules.half_life:
            return self
        if not self._rows.timed:
            raise ValueError("Weights cannot fade without times.")
        source = replace(self.source, rules=replace(self.source.rules, half_life=half_life))
        return replace(self, source=source)._of_rows(self._rows)

    def before(self, time: float) -> Self:
        """Return the data as it stood just before `time`, with the same numbers for all ids.

        No later row has any effect on it: a purchase that is returned later is still a like.
        """
        return self._of_rows(self._rows.taken(self._rows.events.times < time))

    def without(self, hidden: BoolArray) -> Self:
        """Return the data with each user's rows up to the first event of `log` that is `hidden`.

        All ids keep their numbers, and guests keep their rows.
        """
        rows = self._rows
        users, places = rows.events.users, np.flatnonzero(rows.liked)[hidden]
        places = places[users[places] != GUEST]
        ends = np.full(len(self.queries) + 1, users.size)
        np.minimum.at(ends, users[places], places)
        return self._of_rows(rows.taken(np.arange(users.size) < ends[users]))

    @property
    def _rows(self) -> Rows:
        if self.rows is None:
            raise ValueError("The data has no log.")
        return self.rows

    def _of_rows(self, rows: Rows) -> Self:
        ids = self.queries, self.targets
        read = pairs_of_rows(*ids, rows, self.source.rules, lambda *fault: InputError(fault[-1]))
        pairs = replace(self.pairs, marks=read.marks_in(*ids))
        return replace(self, pairs=pairs, ledger=read.ledger, log=read.log, rows=read.rows)

    def with_rows(self, new: Interactions, whole: bool) -> Interactions:
        """Return the pairs of this data's rows and those of `new`, or of the `whole` new ones."""
        users, items, rows, counts = new.users, new.items, new.rows, new.counts
        if rows is None:
            raise ValueError("The batch was not read alike.")

        def error(_: str, __: int, problem: str) -> InputError:
            return InputError(f"{new.source}, together with the model's pairs: {problem}")

        def shared(basket: str, *owners: int) -> InputError:
            return error("basket", 0, of_two_users(basket, *users.ids.gather(list(owners))))

        if not whole:
            users = IdMap.of(self.queries.ids, users.ids)
            items = IdMap.of(self.targets.ids, items.ids)
            shape = len(users), len(items)
            old = self._rows.renumbered(
                users.find(self.queries.ids), items.find(self.targets.ids), shape
            )
            rows = old.joined(
                rows.renumbered(users.find(new.users.ids), items.find(new.items.ids), shape), shared
            )
            if "n_incomplete" in (before := self.source.counts or {}):
                counts = {"n_incomplete": before["n_incomplete"] + counts.get("n_incomplete", 0)}
        if self.source.anonymous:  # A session may go on in a later batch.
            events = replace(rows.events, baskets=rows.events.users)
            rows = replace(rows, events=events, basket_ids=None)
        rows = replace(rows, timed=self._rows.timed)
        both = pairs_of_rows(users, items, rows, self.source.rules, error)
        return replace(both, source=new.source, counts=counts | both.counts)

    def read_alike(self, data: Any, what: str, labels: Any = None, **rules: Any) -> Interactions:
        """Read more pairs as the training data was read, but for the `rules` given.

        Times are read only if `use_times` is among those. Rows without any come after this
        data's in the log.
        """
        rules.setdefault("use_times", False)
        source = self.source
        columns: Layout | dict[str, int] = source.layout or {}
        how = replace(source.rules, **rules), columns, self.expectation
        known = self.queries, self.targets
        if source.of_links:
            return read_links(data, what, *how, labels, known)
        if self.rows is None:
            return read_interactions(data, what, *how, known=known)
        read = read_interactions(data, what, *how, known=known, latest=self.rows.latest)
        return read if read.rows is None else read.with_rows(read.rows.after(self.rows))


def respelled(
    given: tuple[FeatureTable | None, FeatureTable | None], ids: tuple[IdMap, IdMap]
) -> tuple[FeatureTable | None, FeatureTable | None]:
    """Return each side's features with their ids spelled as `ids` are."""
    first = given[0] and given[0].like(ids[0])
    return first, first if given[1] is given[0] else given[1] and given[1].like(ids[1])


def for_each_side(value: Any) -> tuple[Any, Any]:
    """Return an argument that is one for both sides, or a pair, as a pair."""
    return (value[0], value[1]) if isinstance(value, list | tuple) else (value, value)


def digest_of(read: Interactions) -> str:
    """Fingerprint pairs, whatever their order and the form that they came in."""
    parts: list[Any] = [read.users, read.items, read.seen, read.weights, read.ledger]
    if read.rows is not None and read.counts:  # Batches may differ in guests or returns alone.
        own = read.rows.events
        columns = [own.items, *[own.times] * read.rows.timed, *read.rows.numbers.values()]
        parts += map(np.sort, columns)
    return digest(*parts)


def assemble(
    read: Interactions,
    source: Source,
    features: tuple[Any, Any],
    closer: Any,
    arguments: Arguments,
    kinds: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {}),
) -> Dataset:
    """Join pairs with each side's features, which may describe further objects.

    `kinds` are each side's `feature_types`, where an earlier fit has settled them.
    """
    rules, listed = source.rules, (read.users, read.items)
    n_possible = len(read.users) * (len(read.items) - rules.same_entities)
    if np.count_nonzero(read.weights) == n_possible > 25 and np.ptp(read.weights) == 0:
        warn(
            f"{read.source}: every possible pair counts as positive. If a column tells them "
            "apart, choose it as the weight or the label.",
            DataWarning,
        )
    given = respelled(_feature_tables(source, features, arguments.feature_types), listed)
    ids = []
    for side, own in enumerate(listed):
        others = [each.ids for each in (given if rules.same_entities else [given[side]]) if each]
        ids.append(IdMap.of(own.ids, *others) if others else own)

    def encoded(side: int) -> SideFeatures:
        if (each := given[side]) is None:
            return SideFeatures()
        check_match(each, listed[side], source.roles[side])
        kernel = for_each_side(arguments.kernel)[side]
        return SideFeatures.fit(each, ids[side], kernel, kinds[side], arguments)

    first = encoded(0)
    second = first if given[1] is given[0] else encoded(1)
    feature_maps = first.feature_map, second.feature_map
    described, kept = (first.described, second.described), (first.raw_table, second.raw_table)
    marks, unlisted = read.marks_in(*ids), arguments.unlisted
    negative = not np.any(marks.data < 0) if unlisted == "auto" else unlisted == "negative"
    triples = read_closer(closer, ids[rules.same_entities :], "a source or a target")
    if triples is not None and rules.same_entities:
        triples = triples + len(ids[0])
    pairs = Pairs(marks, described, negative, rules.same_entities, rules.symmetric, triples)
    ledger, batches = read.ledger_in(*ids), (digest_of(read),)
    rows = read.rows_in(*ids)
    rules = replace(rules, keep_rows=rows is not None)
    source = replace(source, rules=rules, counts=read.counts or None)
    log = None if rows is None else rows.log
    return Dataset(ids[0], ids[1], pairs, source, feature_maps, ledger, kept, batches, log, rows)


def _feature_tables(
    source: Source, features: tuple[Any, Any], feature_types: Mapping[Any, str] | None
) -> tuple[FeatureTable | None, FeatureTable | None]:
    """Read each side's features. Within one set, a side without any has the other's."""
    first, second = (
        None if each is None else source.feature_table(each, k) for k, each in enumerate(features)
    )
    if source.rules.symmetric and first and second and features[0] is not features[1]:
        raise InputError(
            "Links without direction have one set of features. Give source_features alone."
        )
    if source.rules.same_entities:
        first = first or second
        second = first if source.rules.symmetric else second or first
    tables = [each.table for each in (first, second) if each and each.table is not None]
    columns = {plain(name) for table in tables for name in table.names}
    if odd := [name for name in feature_types or () if plain(str(name)) not in columns]:
        raise InputError(f"feature_types names {odd[0]!r}, which is no column of the features.")
    return first, second
