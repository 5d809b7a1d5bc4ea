"""Scores from embeddings, with popularity standing in where a query has none."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.linalg.blocks import RowBlocks
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.linalg.stored import StoredRows
from coembed.models.distance import distance_columns
from coembed.ranking.similarity import Similarity
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.ranking.topk import (
    Ranking,
    above_zero,
    beaten_pairs,
    listed_scores,
    top_k,
    top_k_listed,
)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Methods take `who`: a row of `queries` for each query asked, or -1 for popularity.

    Patterns have one row for each query asked.
    """

    queries: FloatArray  # (n, width)
    targets: FloatArray  # (m, width)
    popularity: FloatArray  # (m,)
    # With a row for each of `queries`. Only recommenders have one.
    sparse_scores: TermScores | None = None

    def _taken(self, rows: IntArray) -> Any:
        """Return some queries' vectors. Those in files stay there, to be read tile by tile."""
        queries: Any = self.queries
        return queries.taken(rows) if isinstance(queries, StoredRows) else queries[rows]

    def _groups(
        self, who: IntArray
    ) -> Iterator[tuple[IntArray, FloatArray, FloatArray, TermScores | None]]:
        """Yield places in `who` with their query and target vectors, and their score terms."""
        known: BoolArray = who >= 0
        sparse_scores = self.sparse_scores and self.sparse_scores.take(who[known])
        yield np.flatnonzero(known), self._taken(who[known]), self.targets, sparse_scores
        if (others := np.flatnonzero(~known)).size:
            ones = np.ones((others.size, 1), self.targets.dtype)
            yield others, ones, self.popularity.astype(ones.dtype)[:, None], None

    def top_k(
        self, who: IntArray, k: int, excluded: Pattern, candidates: IntArray | None = None
    ) -> Ranking:
        """Rank all targets, or all `candidates`, but for each query's `excluded` ones."""
        return Ranking.merged(
            [
                (
                    places,
                    top_k(queries, targets, k, excluded.take(places), candidates, sparse_scores),
                )
                for places, queries, targets, sparse_scores in self._groups(who)
            ]
        )

    def rows(self, who: IntArray) -> FloatArray:
        """Return a new (queries asked, targets) array of scores."""
        queries = np.zeros((who.size, self.targets.shape[1]), self.targets.dtype)
        queries[who >= 0] = self.queries[who[who >= 0]]
        tile = queries @ self.targets.T
        if self.sparse_scores:
            self.sparse_scores.take(who).add_to_rows(tile, slice(0, who.size))
        tile[who < 0] = self.popularity
        return tile

    def top_k_listed(self, who: IntArray, k: int, listed: Pattern) -> Ranking:
        """Rank each query's `listed` targets."""
        return Ranking.merged(
            [
                (places, top_k_listed(queries, targets, k, listed.take(places), sparse_scores))
                for places, queries, targets, sparse_scores in self._groups(who)
            ]
        )

    def above_zero(self, who: IntArray, excluded: Pattern) -> Ranking:
        """Rank all targets whose score is above 0. Popularity puts none there."""
        places = np.flatnonzero(who >= 0)
        found = above_zero(self.queries[who[places]], self.targets, excluded.take(places))
        return Ranking.merged([(places, found)])

    def beaten_pairs(self, who: IntArray, positives: Pattern, excluded: Pattern) -> FloatArray:
        """Count each query's correctly ordered pairs of a positive and another target."""
        out = np.zeros(who.size)
        for places, queries, targets, sparse_scores in self._groups(who):
            own = positives.take(places), excluded.take(places)
            out[places] = beaten_pairs(queries, targets, *own, sparse_scores)
        return out

    def pairs(self, who: IntArray, targets: IntArray) -> FloatArray:
        """Score pairs in their order. A target of -1 scores as one without popularity."""
        out = np.where(targets >= 0, self.popularity[targets], self.popularity.min(initial=0))
        known = np.flatnonzero((who >= 0) & (targets >= 0))
        known = known[np.lexsort((targets[known], who[known]))]
        queries, terms, rows = self.queries, self.sparse_scores, np.arange(len(self.queries))
        if isinstance(queries, RowBlocks):  # Read only those who are asked about.
            rows = np.unique(who[known])
            queries, terms = queries[rows], terms and terms.take(rows)
        starts = np.append(np.searchsorted(who[known], rows), known.size).astype(np.int64)
        listed = Pattern(starts, targets[known].astype(np.int32), len(self.targets))
        out[known] = listed_scores(queries, self.targets, listed, terms)
        return out


def nearest(
    points: FloatArray, which: IntArray, k: int, geometry: str, among: int | None = None
) -> tuple[Ranking, BoolArray]:
    """Rank the other `points` for each of the rows `which`: by cosine, or by squared distance.

    A zero vector was not placed, so it is no neighbour and has none. Also return which of `which`
    were placed. If `among` is given, only that many of the first points are candidates.
    """
    similarity = Similarity.of(points, np.ones(len(points), np.bool_), None, geometry)
    real = similarity.placed
    places = np.flatnonzero(real[which])
    itself = Pattern.of_diagonal(len(points)).take(which[places])
    ranking = scorer_of(similarity).top_k(which[places], k, itself, np.flatnonzero(real[:among]))
    np.clip(ranking.scores, *similarity.limits, out=ranking.scores)
    return Ranking.merged([(places, ranking)]), real[which]


def scorer_of(similarity: Similarity) -> Scorer:
    """Return a scorer whose queries and targets are both the items, which it compares."""
    points, scales, size = similarity.points, similarity.scales, len(similarity.points)
    if similarity.geometry == "distance":
        queries, targets = map(np.hstack, distance_columns(points, points))
        return Scorer(queries, targets, np.zeros(size))
    units = points * scales[0][:, None]
    if (rows := similarity.weights) is None:
        return Scorer(units, units, np.zeros(size))
    inputs = SparseMatrix(Pattern.of_diagonal(size), similarity.share * scales[1])
    weights = SparseMatrix(Pattern(rows.starts, rows.columns, size), rows.values)
    term = SparseProduct(inputs, weights).scaled(scales[2])
    return Scorer(similarity.share * units, units, np.zeros(size), TermScores({"weights": term}))


def popularity(likes: Pattern) -> FloatArray:
    """Return the share of queries that like each target."""
    return likes.column_counts / likes.shape[0]
