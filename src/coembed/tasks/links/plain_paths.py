"""Paths in a graph without relations, as a term of a pair's score.

A pair has one score, whichever end asks. So it gets the mean of what its source says of its target
and its target of its source, and those are computed for all entities at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from coembed.core.arrays import DOUBLE, Arrays, FloatArray, IntArray, SparseRows, sparse_rows
from coembed.core.parallel import even_chunks, run_chunks
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.scorer import Scorer
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.ranking.tiles import Tiles
from coembed.ranking.topk import Ranking
from coembed.storage.packing import packed, unpacked
from coembed.tasks.pairs.objective import Pairs
from coembed.tasks.triples.paths.graph import Graph
from coembed.tasks.triples.paths.term import PATHS, PathTerm

_MOST_KEPT, _MOST_ENTRIES = 256, 1 << 24  # For each source, and for all of them.


def even_mix(loss: str) -> FloatArray:
    """Return the weights of the low-rank margin, the ends' own counts, the paths, and a constant.

    The squared loss's margins are chances, which vary about a tenth as much as logits.
    """
    return np.array([5.0 if loss == "squared" else 0.5, 0.5, 0.5, 0.0])


def graph_of(pairs: Pairs, codes: IntArray) -> Graph:
    """Return the links within one set, whose ids have these `codes`."""
    links, weights = pairs.links, pairs.likes.values
    facts = np.column_stack([links.rows, np.zeros_like(links.rows), links.columns])
    if not pairs.symmetric:
        facts, weights = np.vstack([facts, facts[:, ::-1] + [0, 1, 0]]), np.tile(weights, 2)
    return Graph(facts, weights, codes, 2, pairs.symmetric)


def strongest(graph: Graph, term: PathTerm, relation: int, sources: IntArray) -> SparseRows:
    """Return the paths' (sources, entities) scores, each source's weightiest alone."""
    room, found = min(_MOST_KEPT, _MOST_ENTRIES // graph.size + 1), []
    for rows, targets, parts in term.evidence(graph, relation, sources):
        scores = parts.sum(axis=1) * (targets != sources[rows])
        sizes, starts = np.abs(scores), np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
        for row in np.flatnonzero(np.diff(starts) > room):
            own = sizes[starts[row] : starts[row + 1]]
            own[own <= np.partition(own, -room - 1)[-room - 1]] = 0  # Ties go together.
        found.append([each[sizes > 0] for each in (rows, targets, scores)])
    rows, targets, scores = map(np.concatenate, zip(*found, strict=True))
    return sparse_rows(rows, targets, scores, (sources.size, graph.size))


class MixedScorer(Scorer):
    """Its sparse scores count for yes and no too."""

    def above_zero(self, who: IntArray, excluded: Pattern) -> Ranking:
        shape = who.size, len(self.targets)
        return Tiles(lambda rows: self.rows(who[rows]), shape).above_zero(excluded)


def scorer_with(scorer: Scorer, evidence: SparseMatrix) -> MixedScorer:
    """Return the vectors of `scorer`, with the (queries, targets) `evidence` added."""
    size = evidence.shape[0]
    product = SparseProduct(SparseMatrix(Pattern.of_diagonal(size), np.ones(size)), evidence)
    vectors = scorer.queries, scorer.targets
    return MixedScorer(*vectors, scorer.popularity, TermScores({PATHS: product}))


@dataclass(frozen=True, eq=False)
class PlainPaths:
    """`evidence` follows from the `term`, and is kept because it takes long to compute."""

    graph: Graph
    longest: int
    term: PathTerm
    evidence: SparseRows  # (sources, targets)
    mix: FloatArray

    @classmethod
    def of(cls, graph: Graph, longest: int, term: PathTerm, mix: FloatArray) -> Self:
        def one_way(relation: int) -> Any:
            chunks = [np.arange(c.start, c.stop) for c in even_chunks(graph.size, 1e4)]
            return sparse.vstack(run_chunks(lambda c: strongest(graph, term, relation, c), chunks))

        forwards = one_way(0)
        both = sparse.csr_array(forwards + (forwards if graph.symmetric else one_way(1)).T)
        both.data /= 2
        return cls(graph, longest, term, both.sorted_indices(), mix)

    @cached_property
    def levels(self) -> list[FloatArray]:
        """Half of what speaks for each entity as a source, and as a target, less the mean."""
        relations = self.graph.inverse(0), 0
        found = (self.graph.levels(own, self.term.prior_weights[own]) for own in relations)
        linked = self.graph.degrees > 0  # The weights have learnt nothing of the others.
        return [linked * (own - own[linked].mean()) / 2 for own in found]

    def mixed(self, scorer: Scorer) -> MixedScorer:
        """Add the paths to the low-rank `scorer`. Any further entities count as average ones."""
        (low_rank, prior, paths, constant), size = self.mix.tolist(), len(scorer.targets)
        sources, targets = (np.pad(own, (0, size - own.size)) * prior for own in self.levels)
        ones, kind = np.ones(size), scorer.targets.dtype
        left = np.column_stack([low_rank * scorer.queries, sources + constant, ones])
        right = np.column_stack([scorer.targets, ones, targets])
        vectors = replace(scorer, queries=left.astype(kind), targets=right.astype(kind))
        return scorer_with(vectors, SparseMatrix.of(paths * self.evidence).padded((size, size)))

    def to_arrays(self) -> Arrays:
        return self.term.to_arrays() | packed("evidence", self.evidence) | {"mix": self.mix}

    @classmethod
    def from_arrays(cls, arrays: Arrays, graph: Graph, longest: int) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError."""
        evidence, mix = unpacked("evidence", arrays), arrays["mix"]
        if not (
            isinstance(evidence, sparse.csr_array)
            and (evidence.shape, mix.shape) == ((graph.size, graph.size), (4,))
            and evidence.has_canonical_format
            and all(own.dtype == DOUBLE and np.isfinite(own).all() for own in (evidence.data, mix))
        ):
            raise ValueError("The paths do not fit the model.")
        return cls(graph, longest, PathTerm.from_arrays(arrays, graph.n_relations), evidence, mix)
