"""A fitted model as its answers need it: ids, vectors and known pairs."""

from dataclasses import dataclass, replace

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.data.header import Expectation
from coembed.data.interactions import expectation_from
from coembed.linalg.sparse import Pattern
from coembed.ranking.rows import Rows
from coembed.ranking.scorer import Scorer, popularity
from coembed.ranking.selection import discount_logs
from coembed.ranking.similarity import Similarity
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.dataset import Dataset


@dataclass(frozen=True, eq=False)
class PairScores:
    """It may have more objects than `data`, and its sides may be exchanged."""

    data: Dataset
    roles: tuple[str, str]
    queries: IdMap
    targets: IdMap
    seen: Pattern
    links: Pattern
    scorer: Scorer
    embedded: tuple[BoolArray, BoolArray]  # Whose vectors mean something.
    target_points: FloatArray
    unscaled: FloatArray | None = None  # The targets' vectors, if the scorer's differ.
    follows_trend: bool = False

    @property
    def plain_targets(self) -> FloatArray:
        """The targets' vectors as they were fitted, which a fold-in needs."""
        return self.scorer.targets if self.unscaled is None else self.unscaled

    def similarity(self, geometry: str) -> Similarity:
        """Return how alike the targets are."""
        parts = self.scorer.sparse_scores.parts if self.scorer.sparse_scores else {}
        term, weights = parts.get("item_to_item"), None
        if term is not None:
            weights = Rows(*term.weights.pattern.cells, term.weights.values)
        return Similarity.of(self.target_points, self.embedded[1], weights, geometry)

    @property
    def expectation(self) -> Expectation:
        return expectation_from(self.data.source.layout, self.queries, self.targets)

    def who(self, rows: IntArray) -> IntArray:
        """Return query rows, with -1 for those who must fall back on popularity."""
        return np.where((rows >= 0) & self.embedded[0][rows], rows, -1)

    def excluded(self, rows: IntArray, exclude_seen: bool) -> Pattern:
        """Return what each of the query `rows` is not to be offered."""
        excluded = self.seen.take(rows if exclude_seen else np.full_like(rows, -1))
        if self.data.pairs.one_set:
            return excluded.union(Pattern.of_diagonal(len(self.targets)).take(rows))
        return excluded

    def discounted(self, discount: float, linear: bool) -> "PairScores":
        """Divide each target's odds by ``(1 + links / mean links) ** discount``.

        `linear` scores stand for the odds themselves, and others for their logarithms.
        """
        if not discount:
            return self
        scorer = self.scorer
        logs = discount_logs(self.links.column_counts, discount).astype(scorer.targets.dtype)
        if linear:
            factors = np.exp(logs)
            targets = scorer.targets * factors[:, None]
            sparse_scores = scorer.sparse_scores and scorer.sparse_scores.scaled(factors)
            return replace(
                self, scorer=replace(scorer, targets=targets, sparse_scores=sparse_scores)
            )
        queries = np.column_stack([scorer.queries, np.ones(len(scorer.queries), logs.dtype)])
        targets = np.column_stack([scorer.targets, logs])
        return replace(self, scorer=replace(scorer, queries=queries, targets=targets))

    def transposed(self) -> "PairScores":
        links, scorer = self.links.transposed[0], self.scorer
        return replace(
            self,
            roles=self.roles[::-1],
            queries=self.targets,
            targets=self.queries,
            seen=self.seen.transposed[0],
            links=links,
            scorer=Scorer(scorer.targets, scorer.queries, fallback_scores(links, self.data)),
            embedded=self.embedded[::-1],
            unscaled=None,
        )


def fallback_scores(links: Pattern, data: Dataset) -> FloatArray:
    """Return each target's popularity; for links as a logarithm, which never says yes."""
    shares, n_queries = popularity(links), links.shape[0]
    return np.log((shares * n_queries + 0.5) / (n_queries + 1)) if data.source.of_links else shares
