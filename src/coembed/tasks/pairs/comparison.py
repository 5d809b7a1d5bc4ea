"""A fitted recommender beside the baselines, on the same users and under the same rules."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import IntArray
from coembed.evaluation.baselines import Events, scorer_of
from coembed.evaluation.comparison import Comparison
from coembed.evaluation.ranking import HeldOut, measure
from coembed.evaluation.verdict import MODEL, verdict_of
from coembed.ranking.scorer import Scorer, popularity
from coembed.tasks.pairs.answers import PairAnswers
from coembed.tasks.pairs.baselines import training_of
from coembed.tasks.pairs.distributed.folder_pairs import FolderPairs
from coembed.tasks.pairs.evaluation import Trial
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.scores import PairScores

_RELEASED = ("precision", "recall", "ndcg", "map", "auc", "coverage")
_SHOWN_PAST, _SHOWN_OFFERS = 5, 10
_SCALING_USERS = 200


def compare(
    request: Request,
    answers: PairAnswers,
    test: Any,
    k: int,
    exclude_seen: bool,
    rules: RuleArguments,
) -> dict[str, Any]:
    """Return what `Recommender.evaluate` does. AUC has no list, so it heeds no `rules`."""
    view, trial = answers.view, Trial.of(answers, test, None, exclude_seen)
    own, rows, ranker = trial.held_out, trial.rows, answers.ranker(rules, trial.users)
    theirs = replace(own, who=np.arange(rows.size))
    popular = scorer_of(popularity(view.links), rows.size)
    scorers = {"popularity": (popular, "the items with most users")}
    asked, left_out = None, {"buy_again": "seen items are excluded"} if exclude_seen else {}
    if isinstance(view.data.pairs, FolderPairs):
        others = "trending", "buy_again", "co_occurrence"
        left_out = dict.fromkeys(others, "the model holds no pairs") | left_out
    else:
        training = training_of(view.data)
        asked = training.of_users(request, rows)
        scorers |= training.baselines(k, exclude_seen).scorers(asked, exclude_seen)
        if not asked.timed:
            left_out["trending"] = "the model was fitted without times (--time, or time= in Python)"
    rankings = {MODEL: ranker.top_k(view.scorer, own.who, k, own.excluded)}
    for name, (scorer, _) in scorers.items():
        if rules.boost is not None:
            scorer = _scaled(scorer, _spread(view.scorer, own) / _spread(scorer, theirs))
        rankings[name] = ranker.top_k(scorer, theirs.who, k, own.excluded)
    activity = np.where(rows >= 0, view.seen.counts[rows], 0)
    counts = view.links.column_counts, len(view.data.queries)
    found = Comparison(rankings, own, k, activity, *counts)
    usual = found.metrics("popularity") | measure(popular, theirs, k, ["auc"])
    result = {
        **found.metrics(MODEL),
        **measure(view.scorer, own, k, ["auc"]),
        "baseline": {name: usual[name] for name in _RELEASED},
        "k": k,
        **trial.counts,
        "exclude_seen": bool(exclude_seen),
        "intervals": found.intervals(MODEL),
        "baselines": {
            name: found.metrics(name)
            | {"intervals": found.intervals(name), **found.against(name), "setup": setup}
            for name, (_, setup) in scorers.items()
        },
        "left_out": left_out,
        "by_activity": found.by_activity(),
        "by_popularity": found.by_popularity(),
        "examples": {
            kind: _example(view, found, asked, query, rows[[query]])
            for kind, query in found.examples().items()
        },
    }
    return {"verdict": str(verdict_of(result)), **result}


def _spread(scorer: Scorer, held_out: HeldOut) -> float:
    """Return how far apart a user's best scores typically lie."""
    some = np.arange(0, held_out.who.size, held_out.who.size // _SCALING_USERS + 1)
    best = scorer.top_k(held_out.who[some], 50, held_out.excluded.take(some))
    behind = best.scores[np.searchsorted(best.queries, best.queries)] - best.scores
    spread = float(behind.sum()) / max(behind.size, 1)
    return spread if spread > 1e-12 else 1.0


def _scaled(scorer: Scorer, factor: float) -> Scorer:
    """Put a baseline's scores in the model's units, so that a boost weighs the same in both."""
    factors = np.full(len(scorer.targets), factor, scorer.targets.dtype)
    terms = scorer.sparse_scores and scorer.sparse_scores.scaled(factors)
    return replace(scorer, targets=scorer.targets * factors[:, None], sparse_scores=terms)


def _example(
    view: PairScores, found: Comparison, asked: Events | None, query: int, row: IntArray
) -> dict[str, Any]:
    ranking, held_out, ids = found.rankings[MODEL], found.held_out, view.targets.ids
    offered = ranking.targets[ranking.queries == query][:_SHOWN_OFFERS]
    hits = offered[held_out.relevant.contains(np.full(offered.size, query), offered)]
    if asked is None:
        had = view.seen.take(row).columns
    else:
        had = asked.of_users(np.array([query])).log.items[::-1]
    return {
        "had": ids.gather(had).unique(maintain_order=True)[:_SHOWN_PAST].to_list(),
        "offered": ids.gather(offered).to_list(),
        "hits": ids.gather(hits).to_list(),
        "n_had": int(found.activity[query]),
        "n_taken": int(held_out.n_relevant[query]),
    }
