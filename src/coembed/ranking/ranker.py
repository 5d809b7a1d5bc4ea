"""Lists for many queries under filters and rules, which act before the lists are cut."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import BoolArray, IntArray
from coembed.core.parallel import run_chunks
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import Scorer
from coembed.ranking.selection import Rules
from coembed.ranking.topk import Ranking, whole_row_blocks


@dataclass(frozen=True, eq=False)
class Ranker:
    """Only targets that are `offered` are listed. Patterns have a row for each query asked."""

    offered: BoolArray | None = None
    allowed: Pattern | None = None
    blocked: Pattern | None = None
    rules: Rules | None = None

    def top_k(self, scorer: Scorer, who: IntArray, k: int, excluded: Pattern) -> Ranking:
        """Do as `Scorer.top_k` does, within the filters and the rules."""
        k, listed = min(k, excluded.n_columns), None
        if self.blocked is not None:
            excluded = excluded.union(self.blocked)
        if self.allowed is not None:
            listed = self.allowed.without(excluded)
            if self.offered is not None:
                listed = listed.where(self.offered[listed.columns])
        if self.rules is not None:
            return self._by_rows(self.rules, scorer, who, k, excluded, listed)
        if listed is not None:
            return scorer.top_k_listed(who, k, listed)
        candidates = None if self.offered is None else np.flatnonzero(self.offered)
        return scorer.top_k(who, k, excluded, candidates)

    def _by_rows(
        self,
        rules: Rules,
        scorer: Scorer,
        who: IntArray,
        k: int,
        excluded: Pattern,
        listed: Pattern | None,
    ) -> Ranking:
        """Score whole rows, since a rule may reach any way down a row."""

        def rank_block(rows: slice) -> tuple[IntArray, Ranking]:
            places = np.arange(rows.start, rows.stop)
            tile = scorer.rows(who[places])
            if listed is None:
                skipped = excluded.take(places)
                tile[skipped.rows, skipped.columns] = -np.inf
                if self.offered is not None:
                    np.copyto(tile, -np.inf, where=~self.offered)
            else:
                own = listed.take(places)
                kept, tile[:] = tile[own.rows, own.columns], -np.inf
                tile[own.rows, own.columns] = kept
            lists = [rules.select(row, k) for row in tile]
            queries = np.repeat(np.arange(len(lists)), [each.size for each in lists])
            targets = np.concatenate([np.zeros(0, np.intp), *lists])
            return places, Ranking.of_lists(queries, targets, tile[queries, targets])

        blocks = whole_row_blocks(who.size, excluded.n_columns) or [slice(0, 0)]
        return Ranking.merged(run_chunks(rank_block, blocks))
