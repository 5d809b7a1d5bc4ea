"""The best targets of many queries, exactly, in memory that does not grow with their product."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, places_within
from coembed.core.parallel import fixed_chunks, run_chunks
from coembed.kernels.ranking import absorb_tile, count_beaten
from coembed.linalg.sparse import Pattern
from coembed.linalg.spread import Blocking, Each
from coembed.objective.executor import current_workers, equal_shares
from coembed.ranking.term_scores import TermScores

_TILE_QUERIES = 512
_TILE_TARGETS = 1024
WHOLE_ROW_CELLS = 1 << 23


@dataclass(frozen=True, slots=True, eq=False)
class Ranking:
    """One entry for each result, by query and then from the best. Ties go to the lower target."""

    queries: IntArray
    targets: IntArray
    ranks: IntArray  # From 0.
    scores: FloatArray

    @staticmethod
    def of_lists(queries: IntArray, targets: IntArray, scores: FloatArray) -> "Ranking":
        """Take cells that are sorted by query, and then in the order of its list."""
        return Ranking(queries, targets, places_within(queries), scores)

    @staticmethod
    def of_cells(queries: IntArray, targets: IntArray, scores: FloatArray) -> "Ranking":
        """Rank cells that are sorted by query."""
        order = np.lexsort((targets, -scores, queries))
        return Ranking.of_lists(queries, targets[order], scores[order])

    @staticmethod
    def merged(parts: list[tuple[IntArray, "Ranking"]]) -> "Ranking":
        """Join the rankings of disjoint groups, each with its queries' places in the whole."""
        queries = np.concatenate([places[part.queries] for places, part in parts])
        order = np.argsort(queries, kind="stable")
        return Ranking(
            queries[order],
            np.concatenate([part.targets for _, part in parts])[order],
            np.concatenate([part.ranks for _, part in parts])[order],
            np.concatenate([part.scores for _, part in parts])[order],
        )


def whole_row_blocks(n_queries: int, n_targets: int) -> list[slice]:
    """Cut the queries into blocks whose scores for all targets take little memory."""
    return fixed_chunks(n_queries, min(max(WHOLE_ROW_CELLS // n_targets, 1), _TILE_QUERIES))


def top_k(
    queries: FloatArray,
    targets: FloatArray,
    k: int,
    excluded: Pattern,
    candidates: IntArray | None = None,
    sparse_scores: TermScores | None = None,
) -> Ranking:
    """Rank `targets` by ``queries @ targets.T`` and any score terms, skipping `excluded` ones.

    `candidates`, in ascending order, limits the targets for every query. A query with fewer
    than `k` targets left gets a shorter list.
    """
    if len(queries) > _TILE_QUERIES and (workers := current_workers()) is not None:
        cuts = equal_shares(excluded.counts + len(targets), workers.count)
        blocking, shares = Blocking(workers, cuts), [np.arange(c.start, c.stop) for c in cuts]
        own_excluded = Each([excluded.take(own) for own in shares])
        own_scores = Each([sparse_scores and sparse_scores.take(own) for own in shares])
        given = blocking.spread(queries), targets, k, own_excluded, candidates, own_scores
        return Ranking.merged(list(zip(shares, blocking.map(top_k, *given), strict=True)))
    names = np.arange(len(targets)) if candidates is None else candidates
    pool = targets if candidates is None else targets[candidates]
    names, k = names.astype(np.int32), min(k, len(pool))
    scores = np.full((len(queries), k), -np.inf, queries.dtype)
    best = np.full((len(queries), k), np.iinfo(np.int32).max, np.int32)

    def rank_block(rows: slice) -> None:
        height, own = rows.stop - rows.start, np.asarray(queries[rows])
        # Few queries take wider tiles, to spread the cost of a call.
        width = _TILE_TARGETS * _TILE_QUERIES // height
        buffer = np.empty(height * min(width, len(pool)), queries.dtype)
        add_sparse = sparse_scores and sparse_scores.tiler(rows, names)
        for columns in fixed_chunks(len(pool), width):
            tile = buffer[: height * (columns.stop - columns.start)].reshape(height, -1)
            np.matmul(own, pool[columns].T, out=tile)
            if add_sparse:
                add_sparse(tile, columns)
            absorb_tile(tile, names[columns], excluded.cells_of(rows), scores[rows], best[rows])
        order = np.lexsort((best[rows], -scores[rows]))
        scores[rows] = np.take_along_axis(scores[rows], order, axis=1)
        best[rows] = np.take_along_axis(best[rows], order, axis=1)

    run_chunks(rank_block, fixed_chunks(len(queries), _TILE_QUERIES))
    filled = scores > -np.inf
    rows, ranks = np.nonzero(filled)
    return Ranking(rows, best[filled], ranks, scores[filled])


def listed_scores(
    queries: FloatArray, targets: FloatArray, listed: Pattern, sparse_scores: TermScores | None
) -> FloatArray:
    """Score each query's `listed` targets."""
    scores = listed.scores(np.asarray(queries), targets)
    if sparse_scores:
        sparse_scores.add_to_listed(scores, listed)
    return scores


def top_k_listed(
    queries: FloatArray,
    targets: FloatArray,
    k: int,
    listed: Pattern,
    sparse_scores: TermScores | None = None,
) -> Ranking:
    """Rank each query's `listed` targets, scoring no others."""
    scores = listed_scores(queries, targets, listed, sparse_scores)
    order = np.lexsort((-scores, listed.rows))
    ranks = np.arange(scores.size) - listed.starts[listed.rows]
    kept = order[ranks < k]
    return Ranking(listed.rows[kept], listed.columns[kept], ranks[ranks < k], scores[kept])


def beaten_pairs(
    queries: FloatArray,
    targets: FloatArray,
    positives: Pattern,
    excluded: Pattern,
    sparse_scores: TermScores | None = None,
) -> FloatArray:
    """Count, for each query, how often a positive outscores a target that is in neither pattern."""
    out = np.zeros(len(queries))

    def count_block(rows: slice) -> None:
        tile = np.asarray(queries[rows]) @ targets.T
        if sparse_scores:
            sparse_scores.add_to_rows(tile, rows)
        count_beaten(tile, positives.cells_of(rows), excluded.cells_of(rows), out[rows])

    run_chunks(count_block, whole_row_blocks(len(queries), len(targets)))
    return out


def above_zero(queries: FloatArray, targets: FloatArray, excluded: Pattern) -> Ranking:
    """Rank every target whose score is above 0, skipping each query's `excluded` ones."""

    def rank_block(rows: slice) -> tuple[IntArray, Ranking]:
        places = np.arange(rows.start, rows.stop)
        tile, skipped = queries[rows] @ targets.T, excluded.take(places)
        tile[skipped.rows, skipped.columns] = 0
        own, found = np.nonzero(tile > 0)
        return places, Ranking.of_cells(own, found, tile[own, found])

    blocks = whole_row_blocks(len(queries), len(targets)) or [slice(0, 0)]
    return Ranking.merged(run_chunks(rank_block, blocks))
