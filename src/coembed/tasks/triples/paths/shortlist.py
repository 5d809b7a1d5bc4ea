"""Held-out facts with a sample of their rivals, on which each relation's mix is chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from coembed.core.arrays import SINGLE, BoolArray, FloatArray, IntArray
from coembed.core.parallel import fixed_chunks, run_chunks
from coembed.linalg.keys import distinct_rows
from coembed.linalg.sparse import Pattern
from coembed.tasks.triples.paths.graph import Graph
from coembed.tasks.triples.paths.mix import (
    DIRECT,
    EVEN_MIX,
    LINKED,
    LONGER,
    LOW_RANK,
    PRIOR,
    by_relation,
)
from coembed.tasks.triples.paths.term import PathTerm
from coembed.tasks.triples.validation import HeldOutEvents

_RIVALS = 200
_MOST_FACTS, _MOST_CELLS, _TILE_CELLS = 20_000, 400_000_000, 1 << 20
_SHARED_RIDGE, _OWN_RIDGE = 1.0, 10.0
_LOW_RANK_ALONE = np.eye(EVEN_MIX.size)[LOW_RANK]
_MAX_STEPS, _MAX_HALVINGS, _SETTLED = 20, 20, 1e-4


@dataclass(frozen=True, eq=False)
class _Part:
    """Some facts of one relation. Each one's cells are its answer and then its rivals."""

    relation: int
    sources: IntArray
    starts: IntArray
    targets: IntArray
    signals: FloatArray  # (all that is mixed, cells); the low-rank row is each trial's own.
    offsets: FloatArray  # The logarithm of how many entities a cell stands for.

    def newton_terms(self, mix: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Return the softmax loss of the answers, with its gradient and Hessian in `mix`."""
        answers, counts = self.starts[:-1], np.diff(self.starts)
        scores = mix.astype(SINGLE) @ self.signals + self.offsets
        scores -= np.maximum.reduceat(scores, answers).repeat(counts)
        odds = np.exp(np.maximum(scores, -60))
        sums = np.add.reduceat(odds, answers)
        weighted = self.signals * (odds / sums.repeat(counts))
        means = np.add.reduceat(weighted, answers, axis=1).astype(np.float64)
        loss = float(np.sum(np.log(sums) - scores[answers], dtype=np.float64))
        # Signals are relative to the answer's, which are thus zero.
        return loss, means.sum(axis=1), weighted @ self.signals.T - means @ means.T

    def ranks(self, mix: FloatArray) -> FloatArray:
        """Estimate each answer's rank. Ties average."""
        scores = mix.astype(SINGLE) @ self.signals
        ahead = np.exp(self.offsets) * ((scores > 0) + (scores == 0) / 2)
        found: FloatArray = np.add.reduceat(ahead, self.starts[:-1]) + 0.5
        return found


@dataclass(frozen=True, eq=False)
class Shortlist:
    """A rival is drawn the more surely, the likelier the paths make it, and weighs accordingly.

    That makes a trial's work follow the held-out facts. In a small graph every rival is taken.
    """

    parts: list[_Part]
    graph: Graph
    n_missed: int  # Facts with an entity or relation that the graph lacks.

    @classmethod
    def of(
        cls, held_out: HeldOutEvents, graph: Graph, term: PathTerm, placed: BoolArray, seed: int
    ) -> Self:
        """Take the facts between entities that are `placed`, or a sample if there are very many."""
        relevant, random = held_out.ranked.relevant, np.random.default_rng([seed, 2])
        room = min(_MOST_FACTS, _MOST_CELLS // graph.size)
        chosen = np.sort(random.permutation(relevant.size)[:room])
        n_facts = int(held_out.ranked.n_relevant.sum()) * chosen.size // max(relevant.size, 1)
        queries, answers = relevant.rows[chosen], relevant.columns[chosen]
        kept = placed[held_out.keys[queries, 0]] & placed[answers]
        queries, answers = queries[kept], answers[kept]
        no_rivals, height = held_out.ranked.excluded.union(relevant), _TILE_CELLS // graph.size + 1

        def draw(tile: tuple[int, IntArray]) -> _Part:
            (relation, rows), own = tile, queries[tile[1]]
            uniforms = np.random.default_rng([seed, 3, int(rows[0])]).random(graph.size, SINGLE)
            facts = held_out.keys[own, 0], relation, answers[rows]
            return _drawn(graph, term, facts, no_rivals.take(own), uniforms)

        tiles = [
            (relation, rows[chunk])
            for relation, rows in by_relation(held_out.keys[queries])
            for chunk in fixed_chunks(rows.size, height)
        ]
        parts = run_chunks(draw, tiles)
        return cls(parts, graph, n_facts - sum(part.sources.size for part in parts))

    def judge(
        self, logits: Callable[[IntArray], FloatArray], with_paths: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the best mix with the `logits` that some keys get, and each fact's rank under it.

        Each relation's weights are drawn towards those that suit all. A missed fact ranks last.
        """

        def fill(parts: list[_Part]) -> None:
            asked = [np.column_stack(np.broadcast_arrays(p.sources, p.relation)) for p in parts]
            keys, places = distinct_rows(np.vstack(asked))
            tile = logits(keys)
            for part, end in zip(parts, np.cumsum([*map(len, asked)]), strict=True):
                rows, counts = places[end - part.sources.size : end], np.diff(part.starts)
                own = tile[rows.repeat(counts), part.targets]
                part.signals[LOW_RANK] = own - own[part.starts[:-1]].repeat(counts)

        cells = np.cumsum([part.sources.size for part in self.parts]) * self.graph.size
        cuts = [*np.unique(cells // (4 * _TILE_CELLS), return_index=True)[1], len(self.parts)]
        run_chunks(fill, [self.parts[first:last] for first, last in pairwise(cuts)])
        shared = _best_mix(self.parts, EVEN_MIX, _SHARED_RIDGE) if with_paths else _LOW_RANK_ALONE
        mix = np.tile(shared, (self.graph.n_relations, 1))
        ends = np.searchsorted([part.relation for part in self.parts], np.arange(len(mix) + 1))
        for relation, (first, last) in enumerate(pairwise(ends) if with_paths else ()):
            mix[relation] = _best_mix(self.parts[first:last], shared, _OWN_RIDGE)
        ranks = [part.ranks(mix[part.relation]) for part in self.parts]
        return mix, np.concatenate([*ranks, np.full(self.n_missed, np.inf)])


def _drawn(
    graph: Graph,
    term: PathTerm,
    facts: tuple[IntArray, int, IntArray],
    skipped: Pattern,
    uniforms: FloatArray,
) -> _Part:
    """Draw the rivals of some `facts`: those not `skipped` whose chance is above `uniforms`."""
    sources, relation, answers = facts
    levels = graph.levels(relation, term.prior_weights[relation]).astype(SINGLE)
    paths = np.zeros((2, sources.size, graph.size), SINGLE)
    for rows, targets, scores in term.evidence(graph, relation, sources):
        paths[:, rows, targets] = scores.T
    # Half are drawn by halved scores, for the low-rank part may bring those forward.
    halves = (paths[0] + paths[1] + levels) / 2
    halves[skipped.rows, skipped.columns] = -np.inf
    halves = np.exp((halves - halves.max(axis=1, keepdims=True).clip(-1e30)).clip(-15))
    chances = halves * halves
    chances *= _RIVALS / 2 / chances.sum(axis=1, keepdims=True)
    chances += halves * (_RIVALS / 2 / halves.sum(axis=1, keepdims=True))
    chances += np.float32(_RIVALS / 8 / graph.size if graph.size > _RIVALS else 1)
    chances[skipped.rows, skipped.columns] = 0
    rows, targets = np.divmod(np.flatnonzero(chances > uniforms), graph.size)
    firsts = np.searchsorted(rows, each := np.arange(sources.size))
    offsets = np.insert(-np.log(np.minimum(chances[rows, targets], 1)), firsts, 0)
    rows, targets = np.insert(rows, firsts, each), np.insert(targets, firsts, answers)
    signals = np.zeros((EVEN_MIX.size, rows.size), SINGLE)
    signals[PRIOR], signals[[DIRECT, LONGER]] = levels[targets], paths[:, rows, targets]
    signals[LINKED] = graph.linked(sources, relation).toarray()[rows, targets]
    starts = np.append(firsts + each, rows.size)
    return _Part(relation, sources, starts, targets, signals - signals[:, starts[rows]], offsets)


def _best_mix(parts: list[_Part], centre: FloatArray, ridge: float) -> FloatArray:
    """Minimise the parts' losses plus ``ridge |mix - centre|^2 / 2``, by Newton's method."""

    def terms(mix: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        apart = mix - centre
        value, gradient = ridge * float(apart @ apart) / 2, ridge * apart
        hessian = ridge * np.eye(mix.size)
        for loss, slopes, bends in run_chunks(lambda part: part.newton_terms(mix), parts):
            value, gradient, hessian = value + loss, gradient + slopes, hessian + bends
        return value, gradient, hessian

    mix, (value, gradient, hessian) = centre, terms(centre)
    for _ in range(_MAX_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient <= _SETTLED * value:
            break
        for halvings in range(_MAX_HALVINGS):
            if (found := terms(moved := mix - step / 2**halvings))[0] < value:
                break
        else:
            break
        mix, (value, gradient, hessian) = moved, found
    return mix
