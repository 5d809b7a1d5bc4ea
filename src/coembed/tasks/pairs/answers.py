"""A fitted model's answers, from ids to tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.evaluation.ranking import parse_metric
from coembed.linalg.sparse import Pattern
from coembed.ranking.ranker import Ranker
from coembed.ranking.scorer import scorer_of
from coembed.ranking.topk import Ranking
from coembed.tables.ids import some_of
from coembed.tasks.pairs.catalog import Column, names_in
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.matching import AlignedTest
from coembed.tasks.pairs.plain_ids import flag
from coembed.tasks.pairs.requests import finder, read_filter, read_ids, read_pairs
from coembed.tasks.pairs.rules import NO_RULES, RuleArguments, RuleReader
from coembed.tasks.pairs.scores import PairScores
from coembed.tasks.predictor import ranking_frame
from coembed.training.parameters import check_arguments


@dataclass(frozen=True, eq=False)
class PairAnswers:
    """`unknown` says whether an id without an embedding is an error or gets a fallback.

    `described` holds each side's ids, if their features came with the question. `columns` are
    those of a catalog of the targets.
    """

    view: PairScores
    unknown: str
    described: tuple[pl.Series | None, pl.Series | None]
    columns: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, fitted: FittedPairs, unknown: str, *features: Any) -> "PairAnswers":
        """Answer from `fitted`, with any `features` of new queries and of new targets."""
        check_arguments(unknown=unknown)
        given = fitted.feature_tables(*features)
        queries, targets = (None if each is None else each.ids for each in given)
        return cls(fitted.view_with(given), unknown, (queries, targets))

    def score(self, test: Any, labels: Any, metric: str, exclude_seen: bool = True) -> float:
        name, k = parse_metric(metric)
        return float(self.evaluate(test, labels, k, exclude_seen, (name,))[name])

    def ranking(self, role: str) -> "PairAnswers":
        """Return the answers that rank the side with this role."""
        if role == self.view.roles[1]:
            return self
        return PairAnswers(self.view.transposed(), self.unknown, self.described[::-1])

    def _flag(self, ids: pl.Series, problem: str, fallback: str) -> None:
        if len(ids):
            flag(self.unknown, problem, some_of(ids), fallback)

    def embedded(self, ids: pl.Series, rows: IntArray) -> IntArray:
        """Return the rows for the scorer, and flag the queries that get popularity instead."""
        view, fallback = self.view, "They get popularity as the score."
        who, strangers = view.who(rows), ids.filter(rows < 0)
        if view.data.source.of_links and len(strangers) and min(view.targets.find(strangers)) >= 0:
            fallback += f" They are known as {view.roles[1]}s: see --side (side= in Python)."
        self._flag(strangers, f"Unknown {view.roles[0]}s", fallback)
        ranked = view.target_points.shape[1]
        cause = "Users who liked nothing" if ranked else f"Rank 0 serves no {view.roles[0]}"
        self._flag(ids.filter((rows >= 0) & (who < 0)), cause, fallback)
        return who

    def _asked(self, data: Any, side: int) -> pl.Series:
        view = self.view
        if data is not None:
            return read_ids(view, data, view.roles[side])
        described = self.described[side]
        return (view.queries, view.targets)[side].ids if described is None else described

    def ranker(self, rules: RuleArguments, queries: pl.Series | None) -> Ranker:
        """Read the `rules` for a question about these `queries`, or about none."""
        view = self.view
        allowed = read_filter(view, rules.allow, "allow", queries)
        blocked = read_filter(view, rules.block, "block", queries)
        # Diversity compares directions, whatever the geometry.
        similarity = partial(view.similarity, "alignment")
        reader = RuleReader(self.columns, len(view.targets), finder(view.targets), similarity)
        offered = reader.offered(rules.where, allowed.items, blocked.items)
        return Ranker(offered, allowed.pairs, blocked.pairs, reader.rules(rules))

    def top_k(
        self,
        queries: Any,
        k: int,
        exclude_seen: bool,
        allow: Any = None,
        block: Any = None,
        rules: RuleArguments | None = None,
    ) -> pl.DataFrame:
        """Rank under `rules`, or else under `allow` and `block` alone."""
        view, ids = self.view, self._asked(queries, 0)
        rows = view.queries.find(ids)
        who, excluded = self.embedded(ids, rows), view.excluded(rows, exclude_seen)
        ranker = self.ranker(rules or RuleArguments(allow, block), ids)
        ranking = ranker.top_k(view.scorer, who, k, excluded)
        return self.frame(view.roles, view.queries.like_own(ids), ranking)

    def above_zero(self, queries: Any, exclude_seen: bool) -> pl.DataFrame:
        view, ids = self.view, self._asked(queries, 0)
        rows = view.queries.find(ids)
        ranking = view.scorer.above_zero(
            self.embedded(ids, rows), view.excluded(rows, exclude_seen)
        )
        return self.frame(view.roles, view.queries.like_own(ids), ranking)

    def frame(self, names: tuple[str, str], asked: pl.Series, ranking: Ranking) -> pl.DataFrame:
        """Return the table of a ranking, with the targets' names if the catalog has them."""
        table = ranking_frame(names, asked, self.view.targets.ids, ranking)
        if (labels := names_in(self.columns, len(self.view.targets))) is None:
            return table
        return table.with_columns(pl.Series("name", labels, pl.String).gather(ranking.targets))

    def score_pairs(self, pairs: Any) -> pl.DataFrame:
        view = self.view
        queries, targets = read_pairs(view, pairs)
        who = self.embedded(queries, view.queries.find(queries))
        columns = view.targets.find(targets)
        fallback = "They are taken for no link." if view.data.source.of_links else "They score 0."
        self._flag(targets.filter(columns < 0), f"Unknown {view.roles[1]}s", fallback)
        if view.data.pairs.one_set:
            columns = np.where(columns == who, -1, columns)  # A self-link is never proposed.
        scores = view.scorer.pairs(who, columns)
        return pl.DataFrame({view.roles[0]: queries, view.roles[1]: targets, "score": scores})

    def known_targets(self, targets: Any, fallback: str) -> tuple[pl.Series, IntArray]:
        """Return the ids and rows of those of `targets` that the model has, and flag the others."""
        ids = self._asked(targets, 1)
        rows = self.view.targets.find(ids)
        self._flag(ids.filter(rows < 0), f"Unknown {self.view.roles[1]}s", fallback)
        return ids.filter(rows >= 0), rows[rows >= 0]

    def similar(
        self, targets: Any, k: int, geometry: str, rules: RuleArguments = NO_RULES
    ) -> pl.DataFrame:
        view, role, fallback = self.view, self.view.roles[1], "They have no neighbours."
        ids, rows = self.known_targets(targets, fallback)
        similarity, ranker = view.similarity(geometry), self.ranker(rules, None)
        placed = similarity.placed
        if len(others := ids.filter(~placed[rows])):
            flag("fallback", f"{role.title()}s without an embedding", some_of(others), fallback)
        ids, rows = ids.filter(placed[rows]), rows[placed[rows]]
        offered = placed if ranker.offered is None else placed & ranker.offered
        itself = Pattern.of_diagonal(placed.size).take(rows)
        ranking = replace(ranker, offered=offered).top_k(scorer_of(similarity), rows, k, itself)
        if rules.boost is None:
            np.clip(ranking.scores, *similarity.limits, out=ranking.scores)
        return self.frame((role, f"similar_{role}"), view.targets.like_own(ids), ranking)

    def evaluate(self, *how: Any, **options: Any) -> dict[str, Any]:
        """Call `evaluation.evaluate`, which only those who measure need to import."""
        from coembed.tasks.pairs.evaluation import evaluate

        return evaluate(self, *how, **options)


def check_test(
    aligned: AlignedTest, source: str, roles: tuple[str, str], exclude_seen: bool
) -> None:
    """Refuse a test table that can measure nothing, and flag pairs that are not held out."""
    if not aligned.n_pairs:
        raise InputError(
            f"{source}: it has no liked pair or link. Check its ratings, weights or labels."
        )
    if aligned.n_unknown_items == aligned.n_pairs:
        raise InputError(
            f"{source}: the model knows none of its {roles[1]}s. Check that the {roles[0]} and "
            f"{roles[1]} columns are not swapped, and that ids are spelled as in the training data."
        )
    if exclude_seen and aligned.n_seen == aligned.n_pairs:
        warn(
            f"Every pair of {source} is in the training data, so the metrics show how well that "
            "data is fitted, not how well new pairs are predicted.",
            DataWarning,
        )
    elif exclude_seen and aligned.n_seen:
        warn(
            f"Left out {aligned.n_seen:,} of the {aligned.n_pairs:,} pairs of {source}, which are "
            "in the training data and so are never recommended.",
            DataWarning,
        )
