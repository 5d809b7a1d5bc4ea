"""A fitted model of events: its answers, from ids to tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.fork import require_polars
from coembed.data.events import layout_like, read_events
from coembed.data.reader import as_table
from coembed.linalg.keys import distinct_rows, find_rows
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import nearest
from coembed.ranking.tiles import Tiles
from coembed.ranking.topk import Ranking
from coembed.tables.columns import Layout, refuse_swapped
from coembed.tables.ids import IdMap, some_of
from coembed.tasks.predictor import ranking_frame
from coembed.tasks.triples.dataset import Features
from coembed.tasks.triples.evaluation import EventTest, measure, read_test
from coembed.tasks.triples.fitted import FittedEvents
from coembed.tasks.triples.paths.explanation import Wording, of_fact, other, table_of, unknown_id
from coembed.tasks.triples.validation import never_proposed


@dataclass(frozen=True, eq=False)
class _Queries:
    """What was asked, column by column, and its keys."""

    ids: dict[int, pl.Series]
    keys: IntArray
    times: FloatArray | None


class EventAnswers:
    """`unknown` says whether an id that the model lacks is an error. `given` adds new objects.

    With ``side="source"`` a graph's queries are a relation and a target, and sources are ranked.
    """

    def __init__(
        self, fitted: FittedEvents, unknown: str, given: Features = (), side: str = "target"
    ) -> None:
        self._fitted, self._data, self._unknown = fitted, fitted.data, unknown
        self._events, self._source = fitted.data.events, fitted.data.source
        self._ids, sides = fitted.data.ids[:], fitted.scores.sides[:]
        for column, each in enumerate(given):
            feature_map = fitted.data.feature_maps[column]
            if each and feature_map and (new := self._ids[column].find(each.ids) < 0).any():
                sides[column] = sides[column].with_new(feature_map.rows(each)[np.flatnonzero(new)])
                self._ids[column] = self._ids[column].extended(each.ids)
        paths = fitted.paths and fitted.paths.with_entities(len(self._ids[-1]))
        self._scores = replace(fitted.scores, sides=sides, paths=paths)
        self._backwards, last = side == "source", len(sides) - 1
        self._ranked = 0 if self._backwards else last
        self._asked = [column for column in range(last + 1) if column != self._ranked]

    def _flag(self, column: int, ids: pl.Series, fallback: str) -> None:
        if not len(ids):
            return
        problem = f"Unknown values of {self._source.names[column]!r}: {some_of(ids)}."
        if self._unknown == "error":
            raise InputError(f"{problem} Remove them, or set unknown='fallback'.")
        warn(f"{problem} {fallback}", DataWarning)

    def _read(
        self, data: Any, what: str, columns: list[int], may_lack: bool = False
    ) -> tuple[dict[int, pl.Series], FloatArray | None]:
        """Return the ids of those of the `columns` that a table has, and any times."""
        source, table = self._source, self._data.table(_as_rows(data, len(columns)), what)
        if not len(table):
            return {column: self._ids[column].ids.clear() for column in columns}, None
        found = layout_like(table, source.layout, [source.roles[c] for c in columns], may_lack)
        columns = [column for column in columns if source.roles[column] in found.positions]
        roles = [source.roles[c] for c in columns] + ["time"] * self._fitted.record.settings.recency
        positions = {role: found.positions[role] for role in roles if role in found.positions}
        known = [self._ids[column] for column in columns]
        if not table.named:
            refuse_swapped(table, [found.positions[source.roles[c]] for c in columns], known)
        markers = source.markers and [[*source.markers, []][column] for column in columns]
        read = read_events(table, Layout(found.names, positions), markers, known=known)
        return dict(zip(columns, read.ids, strict=True)), read.numbers.get("time")

    def _numbered(self, ids: dict[int, pl.Series], flagged: bool) -> IntArray:
        """Return keys with their targets, with -1 for whatever is lacking."""
        rows = np.full((len(next(iter(ids.values()))), len(self._ids)), -1, np.int32)
        fallback = "They get popularity." if self._source.graph else "They count as missing."
        for column, own in ids.items():
            rows[:, column] = self._ids[column].find(own)
            if flagged:
                advice = "They get the least score." if column == self._ranked else fallback
                self._flag(column, own.filter(rows[:, column] < 0).drop_nulls(), advice)
        return self._events.directed(rows, self._backwards)

    def keys(self, queries: Any) -> IntArray:
        """Return the key of each row of `queries`."""
        ids = self._read(queries, "queries", self._asked, may_lack=not self._source.graph)[0]
        return self._numbered(ids, flagged=True)[:, :-1]

    def _queries(self, data: Any) -> _Queries:
        """Read queries. Those of a wider table, or by default of the training data, come once."""
        require_polars()
        if data is None:
            rows = distinct_rows(self._events.rows[:, self._asked])[0]
            picks = (pl.Series(own).replace(-1, None) for own in rows.T)
            ids = {c: self._ids[c].ids.gather(at) for c, at in zip(self._asked, picks, strict=True)}
            return _Queries(ids, self._numbered(ids, flagged=False)[:, :-1], None)
        table = self._data.table(_as_rows(data, len(self._asked)), "queries")
        ids, times = self._read(table, "queries", self._asked, may_lack=not self._source.graph)
        if len(table) and (absent := [self._source.names[c] for c in self._asked if c not in ids]):
            warn(
                f"{table.source} has no column {absent[0]!r}, so it counts as missing.", DataWarning
            )
        if len(table.names) > len(ids) + (times is not None):
            frame = pl.DataFrame({str(column): own for column, own in ids.items()})
            firsts = frame.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
            ids = {column: own.filter(firsts) for column, own in ids.items()}
            times = None if times is None else times[firsts]
        return _Queries(ids, self._numbered(ids, flagged=True)[:, :-1], times)

    def _filter(self, data: Any, what: str, asked: _Queries) -> tuple[Pattern, IntArray]:
        """Read targets, alone or beside some query columns; return them, and each query's row."""
        table = as_table(
            [data] if isinstance(data, str | int) and str(data) in self._ids[-1] else data,
            what,
            replace(self._data.expectation, one_column=True),
        )
        alone = len(table.names) == 1
        columns = [self._ranked] if alone else list(range(len(self._ids)))
        ids = self._read(replace(table, names=["0"]) if alone else table, what, columns, True)[0]
        if self._ranked not in ids:
            raise InputError(
                f"{table.source}: it needs the column {self._source.names[self._ranked]!r}."
            )
        targets = self._ids[-1].find(named := ids.pop(self._ranked))
        if np.any(targets < 0):
            warn(
                f"{what} names unknown targets: {some_of(named.filter(targets < 0))}.", DataWarning
            )
        for column, own in ids.items():
            odd = own.drop_nulls().filter(self._ids[column].find(own.drop_nulls()) < 0)
            if len(odd) and column in asked.ids:  # Those that are asked about are flagged already.
                odd = odd.filter(IdMap.of(asked.ids[column].drop_nulls()).find(odd) < 0)
            if len(odd):
                name = self._source.names[column]
                warn(f"{what} names unknown values of {name!r}: {some_of(odd)}.", DataWarning)
        # Ids are matched as given, so that a filter also holds for a user whom the model lacks.
        both = [
            pl.concat([own.cast(pl.String), asked.ids[c].cast(pl.String)])
            .rank("dense")
            .fill_null(0)
            for c, own in ids.items()
            if c in asked.ids
        ]
        codes = np.column_stack([np.zeros(targets.size + len(asked.keys), np.int64), *both])
        groups, places = distinct_rows(codes)
        cells = places[: targets.size][targets >= 0], targets[targets >= 0]
        return Pattern.of_cells(*cells, (len(groups), len(self._ids[-1]))), places[targets.size :]

    def _tiles(self, asked: _Queries, allow: Any = None, block: Any = None) -> Tiles:
        allowed = None if allow is None else self._filter(allow, "allow", asked)
        blocked = None if block is None else self._filter(block, "block", asked)

        def of_rows(rows: IntArray) -> FloatArray:
            times = None if asked.times is None else asked.times[rows]
            scores = self._scores(asked.keys[rows], times)
            if blocked is not None:
                cells = blocked[0].take(blocked[1][rows])
                scores[cells.rows, cells.columns] = -np.inf
            if allowed is None:
                return scores
            cells, only = allowed[0].take(allowed[1][rows]), np.full_like(scores, -np.inf)
            only[cells.rows, cells.columns] = scores[cells.rows, cells.columns]
            return only

        return Tiles(of_rows, (len(asked.keys), len(self._ids[-1])))

    def _excluded(self, keys: IntArray, exclude_seen: bool) -> Pattern:
        queries, width = self._events.queries, len(self._ids[-1])
        rows = queries.rows_of(keys) if exclude_seen else np.full(len(keys), -1)
        seen = queries.seen.take(rows).padded((len(keys), width))
        return seen.union(never_proposed(self._events, keys, width))

    def _ranking_table(self, asked: _Queries, ranking: Ranking) -> pl.DataFrame:
        ids = {
            c: self._ids[c].like_own(own).gather(ranking.queries) for c, own in asked.ids.items()
        }
        ids[self._ranked] = self._ids[-1].ids.gather(ranking.targets)
        columns: dict[str, Any] = {self._source.names[c]: ids[c] for c in sorted(ids)}
        ranks = ranking.ranks.astype(np.int64) + 1
        return pl.DataFrame({**columns, "rank": ranks, "score": ranking.scores})

    def top_k(
        self, queries: Any, k: int, exclude_seen: bool, allow: Any, block: Any
    ) -> pl.DataFrame:
        asked = self._queries(queries)
        excluded = self._excluded(asked.keys, exclude_seen)
        return self._ranking_table(asked, self._tiles(asked, allow, block).top_k(k, excluded))

    def above_zero(self, queries: Any, exclude_seen: bool) -> pl.DataFrame:
        asked = self._queries(queries)
        excluded = self._excluded(asked.keys, exclude_seen)
        return self._ranking_table(asked, self._tiles(asked).above_zero(excluded))

    def score_pairs(self, events: Any) -> pl.DataFrame:
        ids, times = self._read(events, "rows", list(range(len(self._ids))))
        cells = self._numbered(ids, flagged=True)
        when = np.zeros(len(cells)) if times is None else times
        moments, ticks = np.unique(when, return_inverse=True)
        keys, places = distinct_rows(np.column_stack([cells[:, :-1], ticks]))
        asked = _Queries(ids, keys[:, :-1], None if times is None else moments[keys[:, -1]])
        pairs, known = np.column_stack([places, cells[:, -1]]), cells[:, -1] >= 0
        listed = Pattern.of_cells(places[known], cells[known, -1], (len(keys), len(self._ids[-1])))
        found = self._tiles(asked).at(listed)
        entries = find_rows(np.column_stack([listed.rows, listed.columns]), pairs)
        if not self._events.self_links:
            known &= cells[:, 0] != cells[:, -1]
        scores = np.full(len(cells), found.min(initial=0) - 1, np.float64)
        scores[known] = found[entries[known]]
        columns = {self._source.names[column]: own for column, own in ids.items()}
        return pl.DataFrame({**columns, "score": scores})

    def explain(self, fact: tuple[Any, ...], reasons: int | None) -> pl.DataFrame:
        ids = self._read([fact], "the fact", [0, 1, 2])[0]
        for column, own in ids.items():
            if self._ids[column].find(own)[0] < 0:
                raise unknown_id(self._source.names[column], own[0])
        source, relation, target = self._numbered(ids, flagged=False)[0].tolist()
        score, paths = float(self.score_pairs([fact])["score"][0]), self._scores.paths
        if source == target and not self._events.self_links:
            return table_of([other("no self-links", score)], reasons)
        if paths is None or relation >= len(paths.mix):
            return table_of([other("low rank", score)], reasons)
        logits = self._scores.logits(np.array([[source, relation]]))
        wording = Wording(paths.graph, self._ids[0].ids, self._ids[1].ids)
        parts = of_fact(paths, wording, (source, relation, target), logits, self._scores.cut)
        return table_of(parts, reasons)

    def similar(self, targets: Any, k: int, geometry: str) -> pl.DataFrame:
        ids, name, last = self._data.ids[-1], self._source.names[-1], len(self._ids) - 1
        asked = ids.ids if targets is None else self._read(targets, "targets", [last])[0][last]
        rows = ids.find(asked)
        self._flag(last, asked.filter(rows < 0), "They have no neighbours.")
        rows = rows[rows >= 0]
        ranking = nearest(self._fitted.target_points, rows, min(k, len(ids)), geometry)[0]
        return ranking_frame((name, f"similar_{name}"), ids.ids.gather(rows), ids.ids, ranking)

    def _test(self, test: Any, labels: Any, exclude_seen: bool, known: Any = None) -> EventTest:
        read = read_test(self._data, self._ids, test, "test", exclude_seen, labels, known)
        if read.n_unknown and self._unknown == "error":
            raise InputError(
                f"{read.source}: {read.n_unknown:,} rows have an id that the model lacks. Remove "
                "them, or set unknown='fallback'."
            )
        # New entities are usual in a test, and are only counted.
        self._flag(1, read.unknown_relations, "Their facts count as misses.")
        return read

    def evaluate(
        self, test: Any, labels: Any, k: int, exclude_seen: bool, known: Any = None
    ) -> dict[str, Any]:
        graph = self._source.graph
        result = measure(self._scores, self._test(test, labels, exclude_seen, known), k, graph)
        filters = ["test", *["training"] * exclude_seen, *["known"] * (known is not None)]
        return result | {"filter": filters} if graph else result

    def score(self, test: Any, labels: Any, name: str, k: int) -> float:
        held_out = self._test(test, labels, self._source.graph).held_out
        return float(held_out.judged(self._scores, name, k, listed=False).mean())


def _as_rows(data: Any, width: int) -> Any:
    """Take one tuple, one dict of values or, for one column, one id as a table of one row."""
    if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
        return [data]
    if isinstance(data, tuple) and width > 1 and not any(map(np.ndim, data)):
        return [data]
    return [data] if width == 1 and isinstance(data, str | int) else data
