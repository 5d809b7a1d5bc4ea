"""Measuring a model's lists against held-out pairs."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.errors import DataWarning, warn
from coembed.data.interactions import Interactions
from coembed.evaluation.ranking import HeldOut, measure, measure_listed, measure_predicted
from coembed.tasks.pairs.answers import PairAnswers, check_test
from coembed.tasks.pairs.held_out import align_test
from coembed.tasks.pairs.rules import NO_RULES, RuleArguments
from coembed.tasks.pairs.scores import PairScores


def evaluate(
    answers: PairAnswers,
    test: Any,
    labels: Any,
    k: int,
    exclude_seen: bool,
    metrics: tuple[str, ...],
    decisions: bool = False,
    rules: RuleArguments = NO_RULES,
) -> dict[str, Any]:
    """Measure the model and popularity, both under `rules`. AUC has no list, so it heeds none."""
    view, (role, other) = answers.view, answers.view.roles
    pairs = view.data.read_alike(test, "test", labels, duplicates="max")
    if view.data.source.rules.positive_threshold is not None and pairs.lacks_values:
        warn(f"{pairs.source} has no ratings, so all its pairs count as liked.", DataWarning)
    aligned = align_test(pairs, view.queries, view.targets, view.seen, exclude_seen)
    check_test(aligned, pairs.source, view.roles, exclude_seen)
    held_out = aligned.held_out
    excluded = view.excluded(held_out.who, exclude_seen).without(held_out.relevant)
    users = pairs.users.ids.gather(aligned.places)
    who, ranker = answers.embedded(users, held_out.who), answers.ranker(rules, users)
    results = []
    for rows in (who, np.full_like(who, -1)):
        own = replace(held_out, who=rows, excluded=excluded)
        results.append(measure(ranker.over(view.scorer), own, k, metrics))
        if decisions:
            results[-1] |= _decisions(view, pairs, own, popular=rows is not who)
    copies = 1 + view.data.pairs.symmetric
    return {
        **results[0],
        "baseline": results[1],
        "k": k,
        f"n_{role}s": who.size,
        "n_pairs": aligned.n_pairs // copies,
        f"n_unknown_{role}_pairs": aligned.n_unknown_users,
        f"n_unknown_{other}_pairs": aligned.n_unknown_items,
        "n_seen_pairs": aligned.n_seen // copies,
    }


def _decisions(
    view: PairScores, test: Interactions, held_out: HeldOut, popular: bool
) -> dict[str, float]:
    """Measure yes and no: on the test's own pairs if some are no link, else on all unseen."""
    if test.weights.all():
        return measure_predicted(view.scorer, held_out)
    rows, columns = test.cells_in(view.queries, view.targets)
    who = np.full_like(rows, -1) if popular else view.who(rows)
    return measure_listed(view.scorer.pairs(who, columns), test.weights > 0)
