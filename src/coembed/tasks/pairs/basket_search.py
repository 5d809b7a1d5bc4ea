"""Choosing the basket term's settings, by how well it completes the latest baskets."""

from dataclasses import replace

import numpy as np

from coembed.core.arrays import SINGLE, FloatArray
from coembed.evaluation.ranking import HeldOut, by_query
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.scorer import Scorer
from coembed.ranking.term_scores import TermScores
from coembed.solvers.options import Options
from coembed.tasks.pairs.terms.base import Past, ScoreTerm
from coembed.tasks.pairs.terms.basket import Basket, baskets_of
from coembed.tasks.pairs.terms.clock import LATEST_SHARE
from coembed.training.search import beats

_CART_SIZES = (1, 3)
_MAX_BASKETS, _LEAST_BASKETS = 2500, 20
_MAX_EVENTS = 1_000_000  # The ridge grows with the counts, so a sample needs the same settings.
_CUT_OFF = 10


def basket_settings(past: Past, options: Options) -> dict[str, float]:
    """Walk along each setting while that gains. With too few baskets, return the first ones."""
    best = Basket.first_settings(past, 1.0)
    if options.late or (split := held_out_baskets(past, options.seed)) is None:
        return best
    earlier, held_out = split
    term = Basket.fit(earlier, best, options)
    scores = _scores(term, held_out)
    for axis in Basket.axes:
        for sign in (+1, -1):
            start = best
            while not options.late and (moved := Basket.stepped(earlier, best, axis, sign)):
                rival = term.refitted(earlier, moved, options)
                if not beats(found := _scores(rival, held_out), scores, 1.0):
                    break
                best, term, scores = moved, rival, found
            if best is not start:
                break
    return best


def held_out_baskets(past: Past, seed: int) -> tuple[Past, HeldOut] | None:
    """Return the events before the latest baskets, and those with a few items of each given.

    The given items are the `excluded` ones.
    """
    log, random = past.events, np.random.default_rng(seed)
    baskets, times = baskets_of(log)
    start = np.quantile(times, 1 - LATEST_SHARE, method="higher")
    latest = np.flatnonzero(times >= start)
    if min(latest.size, times.size - latest.size) < _LEAST_BASKETS or log.baskets is None:
        return None
    # A basket that is still open at the start is held out whole.
    closed = ~np.isin(log.baskets, log.baskets[log.times >= start])
    earlier = log.where(closed & (log.baskets % (1 + len(log) // _MAX_EVENTS) == 0))
    latest = random.permutation(latest)[:_MAX_BASKETS]
    asked = [latest[baskets.counts[latest] > size] for size in _CART_SIZES]
    whole, sizes = baskets.take(np.concatenate(asked)), np.repeat(_CART_SIZES, [*map(len, asked)])
    shuffled = np.lexsort((random.random(whole.size), whole.rows))
    given = shuffled - whole.starts[whole.rows] < sizes[whole.rows]
    rest = whole.where(~given)
    held_out = HeldOut(np.arange(sizes.size), rest, whole.where(given), rest.counts)
    return replace(past, log=earlier), held_out


def _scores(term: ScoreTerm, held_out: HeldOut) -> FloatArray:
    carts: Pattern = held_out.excluded
    product = term.product(Past(SparseMatrix(carts, np.ones(carts.size))))
    queries, targets = (np.zeros((size, 1), SINGLE) for size in carts.shape)
    scorer = Scorer(queries, targets, targets[:, 0], TermScores({"basket": product}))
    return by_query(scorer, held_out, _CUT_OFF, "ndcg")
