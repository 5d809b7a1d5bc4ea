"""Events at some settings: which cells the loss visits, with which labels, terms and features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows, sparse_rows
from coembed.core.parallel import fixed_chunks
from coembed.linalg.features import Features
from coembed.linalg.keys import scrambled
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.losses.base import Loss
from coembed.losses.query_cells import QueryCells
from coembed.losses.terms import CellTerms
from coembed.objective.catalogue import LOSSES
from coembed.objective.sharded import sharded_loss
from coembed.tasks.triples.objective.columns import ColumnBasis
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.recency import histories
from coembed.tasks.triples.objective.settings import TripleSettings

Cached = TypeVar("Cached")

MOST_CELLS = 30_000_000  # Beyond this, "auto" draws negatives.
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class QueryBatch:
    """Queries and targets to be scored. If there is a null object, it is the last target, -1."""

    sides: list[ColumnBasis]
    keys: IntArray  # (n, columns)
    targets: IntArray
    terms: tuple[CellTerms, ...] = ()

    @cached_property
    def query_features(self) -> list[Features]:
        return [side.rows(own) for side, own in zip(self.sides, self.keys.T, strict=False)]

    @cached_property
    def target_features(self) -> Features:
        return self.sides[-1].rows(self.targets)


def history_terms(
    events: Events,
    settings: TripleSettings,
    keys: IntArray,
    times: FloatArray | None,
    training: bool = False,
) -> tuple[CellTerms, ...]:
    """Return the frequency and recency terms. A query's own training events never count."""
    if not (settings.frequency or settings.recency):
        return ()
    queries, rows = events.queries, events.queries.rows_of(keys)
    before = events.turns[rows] if training else queries.positives.take(rows)
    return tuple(
        history.terms(values, before, settings.frequency, times if settings.recency else None)
        for history, values in zip(histories(events), keys.T, strict=True)
    )


@dataclass(frozen=True, eq=False)
class TripleObjective:
    """What every score model builds its objective from."""

    events: Events
    settings: TripleSettings

    @cached_property
    def sides(self) -> list[ColumnBasis]:
        columns = (*range(self.events.n_columns), -1)
        return [ColumnBasis.of(self.events, self.settings, column) for column in columns]

    def _shared(self, name: str, build: Callable[[], Cached]) -> Cached:
        """Build once for all the trials of a search, which differ in nothing that matters here."""
        own, cache = self.settings, self.events.derived
        key = own.thresholded, own.negatives, own.seed, own.frequency, own.recency
        if cache.get(name, (None,))[0] != key:
            cache.pop(name, None)
            cache[name] = key, build()
        found: Cached = cache[name][1]
        return found

    @cached_property
    def _keys(self) -> IntArray:
        """The queries that have a loss.

        In a graph, a threshold also has to learn that a source has no target in some relation.
        """
        events, queries = self.events, self.events.queries
        if not self.settings.thresholded:
            return queries.keys[queries.positives.counts > 0]
        if events.graph and events.unlisted_are_negative and not self.settings.negatives:
            parts = events.trained_targets, np.unique(queries.keys[:, 1])
            if math.prod(map(len, parts)) * len(parts[0]) <= MOST_CELLS:
                return np.stack(np.meshgrid(*parts, indexing="ij"), -1).reshape(-1, 2)
        return queries.keys

    @cached_property
    def asked(self) -> QueryBatch:
        targets = np.append(self.events.trained_targets, [-1] * self.settings.thresholded)
        terms = self._shared("terms", self._terms)
        return QueryBatch(self.sides, self._keys, targets.astype(np.int64), terms)

    @cached_property
    def _places(self) -> IntArray:
        """The column of each target in the loss."""
        places = np.full(self.events.sizes[-1], -1, np.int32)
        places[self.events.trained_targets] = np.arange(self.events.trained_targets.size)
        return places

    def _terms(self) -> tuple[CellTerms, ...]:
        queries, width = self.events.queries, self.events.trained_targets.size
        times = None if queries.times is None else queries.times[queries.rows_of(self._keys)]
        return tuple(
            CellTerms(Pattern(t.pattern.starts, self._places[t.pattern.columns], width), t.values)
            for t in history_terms(self.events, self.settings, self._keys, times, training=True)
        )

    @property
    def visits_all(self) -> bool:
        """Whether cells that `labels` does not store are negatives."""
        return self.events.unlisted_are_negative and not self.settings.negatives

    @cached_property
    def labels(self) -> SparseRows:
        """(queries, targets), as `Shard` takes them."""
        return self._shared("labels", self._labels)

    def _labels(self) -> SparseRows:
        events, keys, shape = self.events, self._keys, (len(self._keys), self.asked.targets.size)
        marks, rows = events.queries.marks, events.queries.rows_of(keys)
        given = sparse.coo_array(marks[rows[rows >= 0]])
        everyone = np.arange(len(keys))
        # Of two entries for one cell, the earlier counts.
        parts: list[tuple[Any, ...]] = [
            (everyone[rows >= 0][given.row], self._places[given.col], given.data)
        ]
        if self.settings.thresholded:
            parts.append((everyone, shape[1] - 1, 0.0))
        if not events.self_links and events.unlisted_are_negative:
            parts.append((everyone, self._places[keys[:, 0]], 0.0))
        labels = _first_entries(parts, shape)
        return self._with_draws(labels) if self.settings.negatives else labels

    def _with_draws(self, labels: SparseRows) -> SparseRows:
        """Add each query's history as negatives, and a sample that stands for all the others.

        A drawn cell weighs the inverse of its chance, so that sums over targets are unbiased.
        """
        n_draws, targets = self.settings.negatives, self.events.trained_targets
        chances = np.sqrt(self.events.counts(-1)[targets] + 1.0)
        order = np.argsort(self.events.codes[-1][targets])
        ends = np.cumsum(chances[order]) / chances[order].sum()
        seeds = scrambled(self.events.codes_of(self._keys) + self.settings.seed % (1 << 63))
        weights = -1 / (1 - (1 - chances / chances.sum()) ** n_draws)
        if not LOSSES[self.settings.loss].uses_pair_weights:
            weights[:] = -1
        height, blocks = max(_BLOCK_CELLS // (4 * n_draws), 1), []
        for rows in fixed_chunks(labels.shape[0], height):
            given = sparse.coo_array(labels[rows])
            uniform = scrambled(seeds[rows, None] + np.arange(n_draws)).ravel() / 2.0**64 + 0.5
            drawn = order[np.searchsorted(ends[:-1], uniform)]
            past = [term[rows].pattern for term in self.asked.terms]
            parts = [
                (given.row, given.col, given.data),
                *((each.rows, each.columns, -1.0) for each in past),
                (np.arange(given.shape[0]).repeat(n_draws), drawn, weights[drawn]),
            ]
            blocks.append(_first_entries(parts, (given.shape[0], labels.shape[1])))
        return sparse.csr_array(sparse.vstack(blocks, format="csr"))

    def loss(self) -> Loss:
        """Return the loss of the scores ``queries @ targets.T``."""
        loss, weights = self.settings.query_loss(self.events.sizes[-1]), np.ones(len(self._keys))
        return sharded_loss(loss, self.labels, weights, self.visits_all, terms=self.asked.terms)

    def cells(self) -> QueryCells:
        """Return the same loss, of scores that are given cell by cell."""
        labels = SparseMatrix.of(self.labels)
        if self.visits_all:
            (height, width), given = labels.shape, labels.pattern
            whole = np.full((height, width), -1.0)
            whole[given.rows, given.columns] = labels.values
            starts = np.arange(height + 1, dtype=np.int64) * width
            pattern = Pattern(starts, np.tile(np.arange(width, dtype=np.int32), height), width)
            labels = SparseMatrix(pattern, whole.ravel())
        return QueryCells(self.settings.query_loss(self.events.sizes[-1]), labels)

    @property
    def n_cells(self) -> float:
        """About how many cells the loss visits."""
        if self.visits_all:
            return float(len(self._keys)) * self.events.trained_targets.size
        return float(self.events.queries.marks.nnz + len(self._keys) * self.settings.negatives)


def _first_entries(parts: list[tuple[Any, ...]], shape: tuple[int, int]) -> SparseRows:
    """Build a matrix from (rows, columns, values), keeping the first value given for each cell."""
    rows, columns, values = map(
        np.concatenate, zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    )
    firsts = np.unique(rows * np.int64(shape[1]) + columns, return_index=True)[1]
    cells = rows[firsts].astype(np.int32), columns[firsts].astype(np.int32)
    return sparse_rows(*cells, values[firsts].astype(np.float64), shape)
