"""A question to a recommender, with the new objects and the histories that come with it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import DOUBLE, FloatArray, IntArray, Matrix, SparseRows, sparse_rows
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.ages import refuse_stray_times
from coembed.data.event_log import EventLog
from coembed.data.interactions import Interactions, faded
from coembed.features.feature_table import FeatureTable
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.tables.ids import IdMap, ids_like, some_of
from coembed.tables.table import Table
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.least_squares import History
from coembed.tasks.pairs.requests import read_ids, request_table
from coembed.tasks.pairs.scores import PairScores
from coembed.tasks.pairs.single.answers import ANONYMOUS
from coembed.tasks.pairs.single.scoring import times_after
from coembed.tasks.pairs.terms.base import Past


@dataclass(frozen=True, eq=False)
class Request:
    """`named` are the ids that are asked about by default, and `folded` the histories."""

    fitted: FittedPairs
    given: tuple[FeatureTable | None, FeatureTable | None]
    view: PairScores
    named: tuple[pl.Series | None, pl.Series | None]
    folded: dict[int, History] = field(default_factory=dict)  # By row of the view.
    past: Past | None = None  # Of the view's users, training included, if there is a history.

    @classmethod
    def of(cls, fitted: FittedPairs, user_features: Any, item_features: Any) -> Self:
        given = fitted.feature_tables(user_features, item_features)
        users, items = (None if each is None else each.ids for each in given)
        return cls(fitted, given, fitted.view_with(given), (users, items))

    def features(self, side: int, ids: pl.Series) -> list["Matrix | None"]:
        """Return the row of features of each id that has one, as the model takes it."""
        data, given = self.fitted.data, self.given[side]
        described, feature_map = data.pairs.described[side], data.feature_maps[side]
        if described is None or feature_map is None:
            return [None] * len(ids)
        known = (data.queries, data.targets)[side].find(ids)
        rows = [described.matrix[[k]] if k >= 0 and described.present[k] else None for k in known]
        if given is not None:
            new, places = feature_map.rows(given), IdMap(given.ids).find(ids)
            for k in np.flatnonzero((known < 0) & (places >= 0)):
                rows[k] = new[[places[k]]]
        return rows

    def prior(self, features: "Matrix | None") -> FloatArray:
        """Return the part of a user's point that comes from features."""
        fitted = self.fitted
        if features is None or not fitted.record.settings.query_feature_weight:
            return np.zeros(fitted.embedding.queries.shape[1])
        return np.asarray(features @ fitted.projection(0), DOUBLE).ravel()

    def history(self, columns: IntArray, marks: FloatArray, features: "Matrix | None") -> History:
        return History(columns, marks, self.view.plain_targets[columns], self.prior(features))

    def with_history(self, history: Any, users: Any = None, narrow: bool = False) -> Self:
        """Embed the users of `history`. A `narrow` view has no others but `users`, and is quick."""
        if history is None:
            return self
        view, fitted = self.view, self.fitted
        asked = None if users is None else read_ids(view, users, "user").unique(maintain_order=True)
        if not sparse.issparse(history):
            history = request_table(view, history, "history", one_column=True)
        alone = isinstance(history, Table) and (len(history.names) == 1 or not len(history))
        read = _of_one_user(view, history, asked) if alone else _read(view, history)
        history_users = view.queries.like_own(read.users.ids)
        if not narrow:
            ids = view.queries.extended(history_users)
        elif asked is None:
            ids = IdMap(history_users)
        else:
            known = (view.queries.find(asked) >= 0) | (read.users.find(asked) >= 0)
            ids = IdMap(view.queries.like_own(asked.filter(known)))
        before, places = view.queries.find(ids.ids), read.users.find(ids.ids)
        rows = np.flatnonzero(places >= 0)
        described = self.features(0, ids.ids.gather(rows))
        if alone and asked is None and ANONYMOUS in fitted.data.queries:
            # The owner of a bare list is not the user who happens to have that name.
            before, described = np.where(places >= 0, -1, before), [None]
            if not narrow:
                warn(
                    f"{ANONYMOUS!r} stands for the owner of history here, not for the user of that "
                    "name. To ask about both, give history as (user, item) pairs.",
                    DataWarning,
                )
        marks = _marks(view, read, before, places)
        folded = {}
        for row, features in zip(rows.tolist(), described, strict=True):
            own = slice(marks.indptr[row], marks.indptr[row + 1])
            if fitted.rank and np.any(marks.data[own] > 0):
                folded[row] = self.history(marks.indices[own], marks.data[own], features)
        queries, embedded = view.scorer.queries[before], view.who(before) >= 0
        if folded:
            points = np.array([fitted.fold_in.point(each) for each in folded.values()])
            queries[list(folded)], embedded[list(folded)] = _vectors(fitted, points), True
        seen, sparse_scores = Pattern.of(marks), view.scorer.sparse_scores
        log = _log(view, read, before, places)
        past = Past(SparseMatrix.of(marks).where(marks.data > 0), log)
        if sparse_scores:
            sparse_scores = fitted.mix.scores(past)
            embedded |= past.likes.pattern.counts > 0
        view = replace(
            view,
            queries=ids,
            seen=seen,
            scorer=replace(view.scorer, queries=queries, sparse_scores=sparse_scores),
            embedded=(embedded, view.embedded[1]),
        )
        named = history_users, self.named[1]
        return replace(self, view=view, named=named, folded=folded, past=past)


def vector_of(fitted: FittedPairs, user: int, columns: IntArray, marks: FloatArray) -> FloatArray:
    """Embed one user, or for -1 a new one, from these pairs and any features."""
    request = Request.of(fitted, None, None)
    features = (
        None if user < 0 else request.features(0, fitted.data.queries.ids[user : user + 1])[0]
    )
    point = fitted.fold_in.point(request.history(columns, marks, features))
    vector: FloatArray = _vectors(fitted, point[None])[0]
    return vector


def _vectors(fitted: FittedPairs, points: FloatArray) -> FloatArray:
    own = fitted.embedding
    alone = replace(own, queries=points, targets=own.targets[:1], biases=own.biases[:1])
    return fitted.assembly.vectors(alone, fitted.cut)[0]


def _read(view: PairScores, history: Any) -> Interactions:
    data, rules = view.data, view.data.source.rules
    duplicates = "max" if rules.duplicates == "error" else rules.duplicates
    read = data.read_alike(history, "history", duplicates=duplicates, use_times=rules.use_times)
    if n_guests := read.counts.get("n_guest_rows"):
        warn(
            f"{read.source} has rows without a user, which are left out ({n_guests:,} here). To "
            "ask about a guest, give those rows any id as their user.",
            DataWarning,
        )
    if rules.half_life and "time" in read.ledger:
        # Ages count from the end of training, or from a user's own later event.
        now = np.full(len(read.users), (data.ledger or read.ledger)["time"].max())
        # A user may well return after a long break, so the half-life is no test here.
        refuse_stray_times(np.append(read.ledger["time"], now[0]), None, read.source)
        np.maximum.at(now, read.seen.rows, read.ledger["time"])
        weights = np.where(read.weights > 0, read.ledger["weight"], 0.0)
        ages = now[read.seen.rows] - read.ledger["time"]
        return replace(read, weights=faded(weights, ages, rules.half_life))
    return read


def _of_one_user(view: PairScores, table: Table, asked: pl.Series | None) -> Interactions:
    if len(table) and asked is not None and len(asked) != 1:
        raise InputError(
            f"{table.source}: a list of items is one user's history, and {len(asked):,} users are "
            "asked for. Give a table with a user and an item in each row."
        )
    user = IdMap(pl.Series("id", [ANONYMOUS]) if asked is None else asked)
    listed = ids_like(table, 0, view.targets) if len(table) else pl.Series("id", [], pl.String)
    items = IdMap.of(listed)
    columns, shape = np.arange(len(items)), (len(user), len(items))
    seen = Pattern.of_cells(np.zeros_like(columns), columns, shape)
    read = Interactions(user, items, seen, np.ones(len(items)), table.source)
    if (rows := view.data.rows) is None:
        return read
    times = times_after(rows.latest, rows.timed, len(listed))
    events = np.zeros(len(listed), np.int32), items.find(listed), times
    return replace(read, log=EventLog.of(*events, None, shape))


def _log(
    view: PairScores, read: Interactions, before: IntArray, places: IntArray
) -> EventLog | None:
    """Return the events of the users whom `_marks` takes: those of training, then those read."""
    if (stored := view.data.log) is None or read.log is None:
        return None
    known = np.where(before < stored.n_users, before, -1)
    old = SparseMatrix(Pattern(stored.starts, stored.items, stored.n_items), stored.times).take(
        known
    )
    owners, new = np.full(len(read.users) + 1, -1), read.log  # The last stands for guests.
    owners[places[places >= 0]] = np.flatnonzero(places >= 0)
    users, items = owners[new.users], view.targets.find(read.items.ids)[new.items]
    kept = (users >= 0) & (items >= 0)
    if "time" in read.ledger:  # A user's whole record may be given, training events and all.
        given = pl.DataFrame([users, items, new.times]).cast(pl.Float64).with_row_index()
        trained = pl.DataFrame([old.pattern.rows, old.pattern.columns, old.values]).cast(pl.Float64)
        kept[given.join(trained, on=trained.columns, how="semi")["index"].to_numpy()] = False
    return EventLog.of(
        np.append(old.pattern.rows, users[kept]),
        np.append(old.pattern.columns, items[kept]),
        np.append(old.values, new.times[kept]),
        None,
        (before.size, len(view.targets)),
        stored.dated,
    )


def _marks(view: PairScores, read: Interactions, before: IntArray, places: IntArray) -> SparseRows:
    """Return the pairs of users who had these rows `before`, and have these `places` in `read`."""
    columns, shape = view.targets.find(read.items.ids), (before.size, len(view.targets))
    listed = np.bincount(read.seen.columns, minlength=columns.size) > 0
    if len(strange := read.items.ids.filter(listed & (columns < 0))):
        warn(
            f"{read.source} has unknown items, which are left out: {some_of(strange)}.", DataWarning
        )
    new = SparseMatrix(read.seen, np.where(read.weights > 0, read.weights, -1.0)).take(places)
    new = new.where(columns[new.pattern.columns] >= 0)
    rows, found, values = new.pattern.rows, columns[new.pattern.columns], new.values
    own = view.data.pairs
    kept = SparseMatrix(own.seen, own.marks.data).take(
        np.where(before < own.seen.shape[0], before, -1)
    )
    old, earlier = kept.pattern, kept.values
    stays = ~Pattern.of_cells(rows, found, shape).contains(old.rows, old.columns)
    cells = np.append(rows, old.rows[stays]), np.append(found, old.columns[stays])
    return sparse_rows(*cells, np.append(values, earlier[stays]), shape)
