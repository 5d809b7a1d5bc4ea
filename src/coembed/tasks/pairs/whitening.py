"""Choosing how far to whiten the embeddings of items that are known by features alone.

A `lam` that can be certified shrinks the weak directions almost to nothing. The score terms make
up for that among known items, but a new item has only its embedding to set it apart.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from coembed.core.arrays import FloatArray, rounded
from coembed.core.text import data_log
from coembed.linalg.dense import multiply, whitener
from coembed.models.embedding import Embedding
from coembed.ranking.scorer import Scorer, popularity
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.tasks.pairs.hold_out import is_enough
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings
from coembed.tasks.pairs.validation import Validation, whole_objects
from coembed.training.search import TRIAL_TOL, Candidate, beats

_POWERS = 0.5, 1.0, 1.5, 2.0
_SHARE_OF_TIME = 1 / 3  # Of what is left. The last fit needs the rest.
_HIGH = 0.95  # A quantile of users.


def can_whiten(pairs: Pairs, settings: PairSettings) -> bool:
    """Say whether new items' embeddings come from a regression after the fit."""
    regressed = pairs.described[1] is not None and not settings.target_feature_weight
    return regressed and settings.loss == "squared" and pairs.in_model is pairs


@dataclass(frozen=True, eq=False)
class NewItems:
    """The `embedding` of a fit without the items that `validation` holds out whole."""

    validation: Validation
    settings: PairSettings
    embedding: Embedding

    def scorer(self, power: float) -> Scorer:
        assembly, points = PairObjective(self.validation.rest, self.settings), self.embedding
        if power:
            side, targets = assembly.sides[1], points.targets.copy()
            matrix = whitener(side.rows_for(targets), power)
            targets[~side.trained] = multiply(targets[~side.trained], matrix)
            points = replace(points, targets=targets)
        return Scorer(*assembly.vectors(points, None), popularity(self.validation.rest.links))

    def best_power(self, metric: tuple[str, int]) -> tuple[float, FloatArray]:
        """Raise the power while that clearly ranks them better. Return it, with its scores."""
        chosen, scores = 0.0, self.validation.scores(self.scorer(0.0), *metric)
        for power in _POWERS:
            found = self.validation.scores(self.scorer(power), *metric)
            if not beats(found, scores, errors=1.0):
                break
            chosen, scores = power, found
        return chosen, scores

    def whitened(self, settings: PairSettings, metric: tuple[str, int]) -> PairSettings:
        """Return `settings` with the best power, and the gain that goes with it."""
        if not (power := self.best_power(metric)[0]):
            return settings
        before, after = (_level(self.scorer(p), self.validation, metric[1]) for p in (0.0, power))
        if min(before, after) <= 0:
            return settings
        return replace(settings, whitening=power, whitened_gain=rounded(before / after))


def whitened(
    pairs: Pairs, winner: Candidate[PairSettings], metric: tuple[str, int], options: Options
) -> PairSettings:
    """Fit once more without some items, and keep the power that ranks those best."""
    settings = winner.settings
    if not can_whiten(pairs, settings) or options.late:
        return settings
    validation, now = whole_objects(pairs, 1, options.seed), time.monotonic()
    if validation.among is None or not is_enough(validation):
        return settings
    data_log.info("Fitting once more without some items, to choose how new items are scored.")
    deadline = now + _SHARE_OF_TIME * (options.deadline - now)
    options = replace(options, tol=TRIAL_TOL, deadline=deadline)
    assembly = PairObjective(validation.rest, settings)
    parameters = FactoredProblem(assembly.objective()).approach(winner.lam, None, options, None)
    new = NewItems(validation, settings, assembly.embedding(parameters))
    return settings if options.late else new.whitened(settings, metric)


def _level(scorer: Scorer, validation: Validation, k: int) -> float:
    """Return how high new items reach, over the last of each user's best `k` known ones.

    It is kept as it was, so that new items crowd out known ones no more than before.
    """
    held_out, rest = validation.held_out, validation.rest
    who = held_out.who
    new = validation.narrowed(scorer).top_k(who, 1, held_out.excluded)
    others = replace(scorer, targets=scorer.targets * rest.trained[1][:, None])
    known, least = others.top_k(who, k, rest.seen.take(who)), np.full(who.size, np.inf)
    np.minimum.at(least, known.queries, known.scores)
    bars = least[new.queries]
    ratios = new.scores[bars > 0] / bars[bars > 0]
    return float(np.quantile(ratios, _HIGH)) if ratios.size else 0.0
