"""A graph's facts, laid out for walking along paths of relations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows, sparse_rows
from coembed.linalg.keys import runs, scrambled

if TYPE_CHECKING:
    from coembed.kernels.paths import Edges


Numbers = TypeVar("Numbers", int, IntArray)

LONGEST = 3  # As in the kernels, which are slow to import.
N_OWN_PRIORS = 4

# Saved certificates depend on these.
CAP = 10_000  # The largest fan of a path.
_ALL_BATCHES, _LEAST_BATCH, _LARGEST_BATCH = 1 << 28, 1 << 21, 1 << 23  # In entries.

_FEWEST_ENTRIES, _MOST_ENTRIES, _FACTS_PER_ENTRY = 500, 2500, 50  # Entries are of one query.
_PATHS_PER_ENTRY = 10  # That take as long to follow.
_MOST_SEARCHED, _PROBES, _STEPS_PER_ENTRY, _MOST_STEPS = 10_000, 32, 8, 1 << 24
_TABLE_SIZE = 1 << 17


def evidence_of(chances: FloatArray) -> FloatArray:
    """Return a type's feature, given the chance that a random walk of it ends at the target."""
    return np.log1p(1000 * chances) / 2.5


@dataclass(frozen=True, eq=False)
class Reach:
    """The entities that some queries reach, as cells, and each cell's evidence by type of path."""

    starts: IntArray  # Each query's first cell, and the number of cells.
    targets: IntArray
    evidence: SparseRows  # (cells, types)
    n_paths: IntArray  # Of each type.


@dataclass(frozen=True, eq=False)
class Graph:
    """`facts` are rows of source, relation and target, each also listed backwards.

    Relation r is numbered 2r, and its inverse 2r + 1, or if `symmetric` also 2r. The `codes` hash
    the entities' ids, so that what is drawn does not depend on how they are numbered.
    """

    facts: IntArray
    weights: FloatArray
    codes: IntArray
    n_relations: int  # With the inverses.
    symmetric: bool

    @property
    def size(self) -> int:
        return self.codes.size

    def inverse(self, relations: Numbers) -> Numbers:
        return relations ^ int(not self.symmetric)

    @cached_property
    def _sorted(self) -> IntArray:
        found: IntArray = self.facts[np.lexsort(self.facts.T[::-1])]
        return found

    @cached_property
    def counts(self) -> SparseRows:
        """(entities, relations): how many edges of each relation leave each entity."""
        rows, columns = self.facts[:, 0], self.facts[:, 1]
        return sparse_rows(rows, columns, np.ones(rows.size), (self.size, self.n_relations))

    @cached_property
    def degrees(self) -> IntArray:
        return np.bincount(self.facts[:, 0], minlength=self.size)

    @cached_property
    def edges(self) -> "Edges":
        counts = self.counts
        first_edges = np.append(0, np.cumsum(counts.data)).astype(np.int64)
        ends = self._sorted[:, 2].astype(np.int32)
        return counts.indptr.astype(np.int64), counts.indices.astype(np.int32), first_edges, ends

    def _runs(self, entities: IntArray, relations: IntArray | int) -> IntArray:
        """Return the run of each entity and relation, or -1."""
        wanted = entities * np.int64(self.n_relations) + relations
        places = np.searchsorted(self._run_keys, wanted)
        return np.where(self._run_keys[places] == wanted, places, -1)

    @cached_property
    def _run_keys(self) -> IntArray:
        entities = np.arange(self.size, dtype=np.int64).repeat(np.diff(self.counts.indptr))
        return np.append(entities * self.n_relations + self.counts.indices, np.iinfo(np.int64).max)

    @cached_property
    def _backward_fans(self) -> IntArray:
        own = self._runs(self._sorted[:, 2], self.inverse(self._sorted[:, 1]))
        return self.counts.data[own].astype(np.int64)

    def fans(self, sources: IntArray, relation: int) -> IntArray:
        """Return how many answers each source has."""
        own, first_edges = self._runs(sources, relation), self.edges[2]
        return np.where(own >= 0, first_edges[own + 1] - first_edges[own], 0)

    def answers(self, sources: IntArray, relation: int) -> SparseRows:
        """Return (sources, entities), with a one for each fact."""
        (_, _, first_edges, ends), counts = self.edges, self.fans(sources, relation)
        own = self._runs(sources, relation)
        parts = ends[runs(first_edges[own], counts)], np.append(0, np.cumsum(counts))
        return sparse.csr_array((np.ones(parts[0].size), *parts), shape=(own.size, self.size))

    @cached_property
    def _by_relation(self) -> list[IntArray]:
        (sources, relations, targets), codes = self.facts.T, self.codes
        # Without its only fact an entity is unknown, and could be neither asked about nor found.
        kept = np.flatnonzero(np.minimum(self.degrees[sources], self.degrees[targets]) > 1)
        turns = scrambled(scrambled(codes[sources[kept]]) + codes[targets[kept]])
        order = kept[np.lexsort((turns, relations[kept]))]
        return np.split(order, np.searchsorted(relations[order], np.arange(1, self.n_relations)))

    def examples(self, relation: int) -> IntArray:
        """Return the rows of `facts` that a relation can learn from, in a shuffled order."""
        return self._by_relation[relation]

    @cached_property
    def _logs(self) -> SparseRows:
        return _logs_of(self.counts)

    @cached_property
    def _by_column(self) -> SparseRows:
        return sparse.csr_array(self.counts.T)

    def _times_answered(self, relation: int) -> FloatArray:
        found: FloatArray = self._by_column[[self.inverse(relation)]].toarray()[0]
        return found

    def priors(self, relation: int) -> SparseRows:
        """Return what speaks for each entity as an answer of `relation`, whatever the source."""
        return _joined(self._logs, _own_priors(self.degrees, self._times_answered(relation)))

    def levels(self, relation: int, weights: FloatArray) -> FloatArray:
        """Return ``priors(relation) @ weights``."""
        own = _own_priors(self.degrees, self._times_answered(relation))
        found: FloatArray = self._logs @ weights[:-N_OWN_PRIORS] + own @ weights[-N_OWN_PRIORS:]
        return found

    def priors_without(self, relation: int, facts: IntArray) -> SparseRows:
        """Return the `priors` of each fact's target, as they would be without that fact."""
        rows, (sources, _, targets) = np.arange(len(facts)), facts.T
        loops = rows[(sources == targets) & (not self.symmetric)]
        columns = np.repeat([self.inverse(relation), relation], [rows.size, loops.size])
        shape = rows.size, self.n_relations
        own = sparse_rows(np.append(rows, loops), columns, np.ones(columns.size), shape)
        counts = sparse.csr_array(self.counts[targets] - own)
        counts.eliminate_zeros()
        times = self._times_answered(relation)[targets] - 1
        return _joined(_logs_of(counts), _own_priors(counts.sum(axis=1), times))

    @cached_property
    def _neighbours(self) -> SparseRows:
        rows, columns = self.facts[:, 0], self.facts[:, 2]
        return sparse_rows(rows, columns, np.ones(rows.size), (self.size, self.size))

    def linked(self, sources: IntArray, relation: int) -> SparseRows:
        """Return (sources, entities), with a one where a fact of another kind joins the two."""
        return sparse.csr_array(self._neighbours[sources] - self.answers(sources, relation) > 0)

    def instance(self, source: int, steps: IntArray, target: int) -> tuple[list[int], int]:
        """Return the entities on the path of least fan along `steps`, and how many paths count."""
        paths, fans = np.array([[source]]), np.ones(1, np.int64)
        for relation in steps[steps >= 0]:
            fans = fans * self.fans(paths[:, -1], relation)
            paths, fans = paths[fans <= CAP], fans[fans <= CAP]
            onward = self.answers(paths[:, -1], relation).tocoo()
            kept = (paths[onward.row] != onward.col[:, None]).all(axis=1)
            paths = np.column_stack([paths[onward.row], onward.col])[kept]
            fans = fans[onward.row[kept]]
        arriving = np.flatnonzero(paths[:, -1] == target)
        return paths[arriving[fans[arriving].argmin()]].tolist(), arriving.size

    def _rule(self, relation: int) -> tuple[int, int, int]:
        return int(relation), int(not self.symmetric), CAP

    def likely_types(self, relation: int, longest: int, count: int) -> IntArray:
        """Return the empty type of path, and up to `count` that best find a relation's answers.

        A type is a row of relations that ends in -1s. Rows are sorted. Types are taken by what they
        gain for the entities that they reach, until a query has as many as the graph's size allows.
        """
        facts = self.facts[self.examples(relation)[:_MOST_SEARCHED]]
        if not (count and len(facts)):
            return self._types(np.zeros(0, np.int64))
        room = min(max(len(self.facts) // _FACTS_PER_ENTRY, _FEWEST_ENTRIES), _MOST_ENTRIES)
        steps = min(_STEPS_PER_ENTRY * room * len(facts), _MOST_STEPS)
        codes, gains = self._joining(relation, facts, longest, steps)
        best = np.lexsort((codes, -gains))[: 2 * count]
        best = best[np.argsort(codes[best])]
        codes, gains = codes[best], gains[best]
        probe = next(self.reach(relation, self._types(codes), *facts[:_PROBES, ::2].T))
        entries = np.bincount(probe.evidence.indices, minlength=codes.size + 1)[1:]
        costs = (entries + probe.n_paths[1:] / _PATHS_PER_ENTRY) / (probe.starts.size - 1)
        best = np.argsort(-gains / np.sqrt(costs + 10), kind="stable")[:count]
        return self._types(np.sort(codes[best[np.cumsum(costs[best]) - costs[best] < room]]))

    def _joining(
        self, relation: int, facts: IntArray, longest: int, steps: int
    ) -> tuple[IntArray, FloatArray]:
        """Return the types that join two `facts` or more, as numbers, and their gains."""
        from coembed.kernels.paths import find_types

        times, base = self._times_answered(relation), self.n_relations + 1
        sources, answers = (own.astype(np.int64) for own in facts.T[::2])
        priors = ((times[answers] - 1) / times.sum() + 1 / self.size) / 2
        table = np.full(_TABLE_SIZE, -1), np.zeros(_TABLE_SIZE, np.int64), np.zeros(_TABLE_SIZE)
        how = (sources, answers, priors), self._rule(relation), (longest, base, steps), table
        find_types(self.edges, self._backward_fans, *how)
        codes, gains = table[0][table[1] > 1], table[2][table[1] > 1]
        for _ in range(LONGEST - 1):  # With zeros at the end, numbers sort as their types do.
            codes = np.where(codes < base ** (LONGEST - 1), codes * base, codes)
        return codes, gains

    def _types(self, codes: IntArray) -> IntArray:
        base = self.n_relations + 1
        digits: IntArray = np.append(0, codes)[:, None] // base ** np.arange(LONGEST)[::-1] % base
        return (digits - 1).astype(np.int32)

    def reach(
        self, relation: int, types: IntArray, sources: IntArray, answers: IntArray | None = None
    ) -> Iterator[Reach]:
        """Follow `types` from the `sources`, in batches of a bounded size.

        With `answers` the queries are training facts, whose cells are as `follow_types` says.
        """
        from coembed.kernels.paths import follow_types

        answers = np.full(sources.size, -1) if answers is None else answers
        queries = sources.astype(np.int64), answers.astype(np.int64)
        each = len(types) * min(CAP, self.size) + 2
        batch = min(max(_ALL_BATCHES // self.n_relations, _LEAST_BATCH), _LARGEST_BATCH)
        room = min(each * sources.size, each + batch)
        while queries[0].size:
            cells = np.empty(queries[0].size + 1, np.int64), np.empty(room, np.int32)
            entries: Any = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
            n_paths = np.zeros(len(types), np.int64)
            how = queries, self._rule(relation), cells, entries, n_paths
            done, size = follow_types(self.edges, np.array(types, np.int32), *how)
            rows, columns, chances = (own[:size] for own in entries)
            shape = int(cells[0][done]), len(types)
            evidence = sparse.csr_array((evidence_of(chances), (rows, columns)), shape=shape)
            targets = cells[1][: shape[0]].astype(np.intp)
            yield Reach(cells[0][: done + 1], targets, evidence, n_paths)
            queries = queries[0][done:], queries[1][done:]


def _logs_of(counts: SparseRows) -> SparseRows:
    return sparse.csr_array((1 + np.log(counts.data), counts.indices, counts.indptr), counts.shape)


def _own_priors(degrees: IntArray | FloatArray, times: FloatArray) -> FloatArray:
    """Return `N_OWN_PRIORS` columns, of entities that are so many `times` a relation's answer."""
    return np.column_stack([np.log1p(degrees), times == 0, times == 1, np.log1p(times)])


def _joined(logs: SparseRows, own: FloatArray) -> SparseRows:
    return sparse.csr_array(sparse.hstack([logs, sparse.csr_array(own)], format="csr"))
