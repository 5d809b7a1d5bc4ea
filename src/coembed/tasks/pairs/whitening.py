"""Choosing how far to whiten the embeddings of items that are known by features alone.

A `lam` that can be certified shrinks the weak directions almost to nothing. The score terms make
up for that among known items, but a new item has only its embedding to set it apart.
"""

import time
from dataclasses import replace

import numpy as np

from coembed.core.text import data_log
from coembed.ranking.scorer import Scorer, popularity
from coembed.solvers.factored import FactoredProblem
from coembed.tasks.pairs.hold_out import is_enough
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings
from coembed.tasks.pairs.search_space import PairSpace
from coembed.tasks.pairs.validation import Validation, whole_objects
from coembed.training.search import TRIAL_TOL, Candidate, beats, rounded

_POWERS = 0.5, 1.0, 1.5, 2.0
_SHARE_OF_TIME = 1 / 3  # Of what is left. The last fit needs the rest.
_HIGH = 0.95  # A quantile of users.


def whitened(pairs: Pairs, winner: Candidate[PairSettings], space: PairSpace) -> PairSettings:
    """Fit once more without some items, and keep the power that clearly ranks those best."""
    settings, options = winner.settings, replace(space.options, tol=TRIAL_TOL)
    regressed = pairs.described[1] is not None and not settings.target_feature_weight
    if not regressed or settings.loss != "squared" or pairs.in_model is not pairs or options.late:
        return settings
    validation = whole_objects(pairs, 1, options.seed)
    if validation.among is None or not is_enough(validation):
        return settings
    data_log.info("Fitting once more without some items, to choose how new items are scored.")
    rest, now = validation.rest, time.monotonic()
    options = replace(options, deadline=now + _SHARE_OF_TIME * (options.deadline - now))
    problem = FactoredProblem(PairObjective(rest, settings).objective())
    parameters = problem.approach(winner.lam, None, options, None)

    def scorer(power: float) -> Scorer:
        assembly = PairObjective(rest, replace(settings, whitening=power))
        vectors = assembly.vectors(assembly.embedding(parameters), None)
        return Scorer(*vectors, popularity(rest.links))

    best = plain = scorer(0.0)
    chosen, scores = 0.0, validation.scores(plain, *space.metric)
    for power in _POWERS:
        if options.late:
            break
        found = validation.scores(own := scorer(power), *space.metric)
        if not beats(found, scores, errors=1.0):
            break
        best, chosen, scores = own, power, found
    if not chosen:
        return settings
    before, after = (_level(each, validation, space.metric[1]) for each in (plain, best))
    if min(before, after) <= 0:
        return settings
    return replace(settings, whitening=chosen, whitened_gain=rounded(before / after))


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
