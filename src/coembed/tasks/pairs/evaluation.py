"""Measuring a model's lists against held-out pairs."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.interactions import Interactions
from coembed.data.matrices import read_pairs_source
from coembed.evaluation.ranking import HeldOut, measure, measure_listed, measure_predicted
from coembed.tasks.pairs.answers import PairAnswers, check_test
from coembed.tasks.pairs.matching import align_test
from coembed.tasks.pairs.scores import PairScores


def evaluate(
    answers: PairAnswers,
    test: Any,
    labels: Any,
    k: int,
    exclude_seen: bool,
    metrics: tuple[str, ...],
    decisions: bool = False,
) -> dict[str, Any]:
    """Measure the model and popularity."""
    trial, results = Trial.of(answers, test, labels, exclude_seen), []
    for popular in (False, True):
        own = trial.held_out
        own = replace(own, who=np.full_like(own.who, -1)) if popular else own
        results.append(measure(answers.view.scorer, own, k, metrics))
        if decisions:
            results[-1] |= _decisions(answers.view, trial.pairs, own, popular)
    return {**results[0], "baseline": results[1], "k": k, **trial.counts}


@dataclass(frozen=True, eq=False)
class Trial:
    """A test table, read and matched with a model."""

    pairs: Interactions
    users: pl.Series  # The id of each query of `held_out`,
    rows: IntArray  # and its row in the model's view, or -1.
    held_out: HeldOut
    counts: dict[str, int]

    @classmethod
    def of(cls, answers: PairAnswers, test: Any, labels: Any, exclude_seen: bool) -> Self:
        view, (role, other) = answers.view, answers.view.roles
        pairs = _read_test(view, test, labels)
        if view.data.source.rules.positive_threshold is not None and pairs.lacks_values:
            warn(f"{pairs.source} has no ratings, so all its pairs count as liked.", DataWarning)
        aligned = align_test(pairs, view.queries, view.targets, view.seen, exclude_seen)
        check_test(aligned, pairs.source, view.roles, exclude_seen)
        rows, users = aligned.held_out.who, pairs.users.ids.gather(aligned.places)
        excluded = view.excluded(rows, exclude_seen).without(aligned.held_out.relevant)
        held_out = replace(aligned.held_out, who=answers.embedded(users, rows), excluded=excluded)
        copies = 1 + view.data.pairs.symmetric
        counts = {
            f"n_{role}s": rows.size,
            "n_pairs": aligned.n_pairs // copies,
            f"n_unknown_{role}_pairs": aligned.n_unknown_users,
            f"n_unknown_{other}_pairs": aligned.n_unknown_items,
            "n_seen_pairs": aligned.n_seen // copies,
        }
        return cls(pairs, users, rows, held_out, counts)


def _read_test(view: PairScores, test: Any, labels: Any) -> Interactions:
    """Read test pairs, and warn if they are of the past while the model is tuned for the future."""
    data = view.data
    if not view.follows_trend or data.rows is None or data.source.rules.sequential:
        return data.read_alike(test, "test", labels, duplicates="max")
    test = read_pairs_source(test, "test", data.expectation)  # A pipe can be read only once.
    pairs, times = data.read_alike(test, "test", labels, duplicates="max"), None
    # The measures need no times, so faulty ones are no reason to refuse.
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        rules = {"use_times": True, "time_found": True, "half_life": None, "duplicates": "max"}
        times = data.read_alike(test, "test", labels, **rules).ledger.get("time")
    if times is not None and (earlier := np.mean(times < data.rows.latest)) > 0.5:
        warn(
            f"The model follows the trend to predict what comes after its data, but {earlier:.0%} "
            "of the test pairs are from before that data's end, so it will score poorly. Split by "
            'time, or fit with validation="random" (--validation random).',
            DataWarning,
        )
    return pairs


def _decisions(
    view: PairScores, test: Interactions, held_out: HeldOut, popular: bool
) -> dict[str, float]:
    """Measure yes and no: on the test's own pairs if some are no link, else on all unseen."""
    if test.weights.all():
        return measure_predicted(view.scorer, held_out)
    rows, columns = test.cells_in(view.queries, view.targets)
    who = np.full_like(rows, -1) if popular else view.who(rows)
    return measure_listed(view.scorer.pairs(who, columns), test.weights > 0)
