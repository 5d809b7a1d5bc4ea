"""Adding the paths to the low-rank scores, with weights for each relation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coembed.core.arrays import DOUBLE, Arrays, FloatArray, IntArray
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.paths.graph import Graph
from coembed.tasks.triples.paths.term import PathTerm

# What is mixed: the target's own counts, single steps, longer paths, whether some other fact joins
# the two ends, and the low-rank score.
PRIOR, DIRECT, LONGER, LINKED, LOW_RANK = range(5)
EVEN_MIX = np.array([0.5, 0.5, 0.5, 0.0, 0.5])  # Where nothing is held out.
EVEN_ODDS = -0.7  # The threshold then: about the logarithm of a half.
KNOWN = 1.0  # The least score of a fact of the training data.

_SMALL_CHANCE = 0.1


def graph_of(events: Events) -> Graph:
    """Return the links of a graph's events."""
    cells, origins = events.cells
    linked = events.marks[origins] > 0
    facts, weights = cells[linked], events.marks[origins][linked]
    return Graph(facts, weights, events.codes[0], 2 * events.sizes[1], events.symmetric)


def as_logits(scores: FloatArray, loss: str) -> FloatArray:
    """Return low-rank scores on the scale of the paths'. The squared loss's estimate chances."""
    return np.arcsinh(scores / scores.dtype.type(_SMALL_CHANCE)) if loss == "squared" else scores


def by_relation(keys: IntArray) -> Iterator[tuple[int, IntArray]]:
    """Yield each relation with its queries, of those whose source and relation are known."""
    known = keys.min(axis=1) >= 0
    for relation in np.unique(keys[known, 1]):
        yield int(relation), np.flatnonzero(known & (keys[:, 1] == relation))


@dataclass(frozen=True, eq=False)
class MixedPaths:
    """`mix` has a row for each relation and direction, and a column for each thing that is mixed.

    A score is the logarithm of the target's share in the softmax of the mix, times one more than
    the number of the query's known answers. So it estimates a chance, and compares across queries.
    """

    graph: Graph
    term: PathTerm
    mix: FloatArray

    def log_chances(self, relation: int, sources: IntArray, logits: FloatArray) -> FloatArray:
        """Return (sources, entities) scores, given the `logits` of the low-rank part."""
        graph, mix = self.graph, self.mix[relation]
        tile = logits * logits.dtype.type(mix[LOW_RANK])
        levels = graph.levels(relation, self.term.prior_weights[relation])
        tile += (mix[PRIOR] * levels).astype(tile.dtype)
        for rows, targets, scores in self.term.evidence(graph, relation, sources):
            tile[rows, targets] += scores @ mix[[DIRECT, LONGER]]
        tile[graph.linked(sources, relation).nonzero()] += mix[LINKED]
        tile -= tile.max(axis=1, keepdims=True)
        odds = np.maximum(tile, -60)  # Numbers that are almost too small for float32 are slow.
        sums = np.exp(odds, out=odds).sum(axis=1) / (graph.fans(sources, relation) + 1)
        tile -= np.log(sums).astype(tile.dtype)[:, None]
        return tile

    def mix_into(self, logits: FloatArray, keys: IntArray, cut: float) -> None:
        """Turn the low-rank part's `logits` into margins over `cut`."""
        for relation, rows in by_relation(keys):
            if relation >= len(self.mix):  # It is known by its features alone.
                logits[rows] -= logits[rows].max(axis=1, keepdims=True) + cut
                continue
            tile = self.log_chances(relation, keys[rows, 0], logits[rows])
            tile -= cut
            known = self.graph.answers(keys[rows, 0], relation).nonzero()
            tile[known] = np.maximum(tile[known], KNOWN)
            logits[rows] = tile

    def with_entities(self, size: int) -> Self:
        """Return the same paths in a graph with further entities, which have no facts."""
        if not (lack := size - self.graph.size):
            return self
        return replace(self, graph=replace(self.graph, codes=np.pad(self.graph.codes, (0, lack))))

    def to_arrays(self) -> Arrays:
        return self.term.to_arrays() | {"mix": self.mix}

    @classmethod
    def from_arrays(cls, arrays: Arrays, graph: Graph) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError."""
        mix, shape = arrays["mix"], (graph.n_relations, EVEN_MIX.size)
        if mix.shape != shape or mix.dtype != DOUBLE or not np.isfinite(mix).all():
            raise ValueError("The mix does not fit the model.")
        return cls(graph, PathTerm.from_arrays(arrays, graph.n_relations), mix)
