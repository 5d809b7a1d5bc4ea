"""The weights of the score terms, by least squares on events that none of them has seen."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from coembed.core.arrays import DOUBLE, FloatArray, IntArray, rounded
from coembed.core.certificate import LOW_RANK
from coembed.evaluation.ranking import HeldOut
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import Scorer
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.tasks.pairs.later_events import LaterEvents

_CANDIDATES = 100  # For each user. Items far down the list say nothing of how to order its top.
_LEAST_SHARE = 0.02  # Of the held-out pairs' scores, for a signal that has to stay.
_OF_SEEN_PAIRS = "repeats"


@dataclass(frozen=True, eq=False)
class Signals:
    """The embeddings with the terms whose weights are given, and the terms to weigh beside them."""

    base: Scorer
    terms: Mapping[str, SparseProduct]

    def listed(self, who: IntArray, listed: Pattern) -> dict[str, FloatArray]:
        """Return each signal's scores of the `listed` items of the users `who`."""
        found = {LOW_RANK: self.base.pairs(who[listed.rows], listed.columns).astype(DOUBLE)}
        for name, term in self.terms.items():
            scores = np.zeros(listed.size, term.weights.values.dtype)
            replace(term, inputs=term.inputs.take(who)).add_to_listed(scores, listed)
            found[name] = scores.astype(DOUBLE)
        return found

    def mixed(self, weights: Mapping[str, float]) -> Scorer:
        """Return the scorer that adds the terms to `base`, with these weights."""
        parts = dict(self.base.sparse_scores.parts) if self.base.sparse_scores else {}
        for name, term in self.terms.items():
            inputs = term.inputs.with_values(term.inputs.values * weights[name])
            parts[name] = replace(term, inputs=inputs)
        return replace(self.base, sparse_scores=TermScores(parts) if parts else None)


def learnt_weights(signals: Signals, later: LaterEvents, kept: Collection[str]) -> dict[str, float]:
    """Return each term's weight, where the embeddings have 1. Those `kept` get more than 0.

    Unseen pairs set the weights that all pairs share. Seen pairs are taken far more often, and
    would drown them. They set only the weight of the repeat term, which unseen pairs lack.
    """
    shared = {name: term for name, term in signals.terms.items() if name != _OF_SEEN_PAIRS}
    weights = _of_unseen_pairs(replace(signals, terms=shared), later.unseen, kept)
    if _OF_SEEN_PAIRS in signals.terms:
        seen = later.rest.links.take(later.taken.who)
        scores, (hits, roots) = signals.listed(later.taken.who, seen), _outcomes(later.taken, seen)
        left = hits - sum(weight * scores[name] for name, weight in weights.items())
        found = nnls((scores[_OF_SEEN_PAIRS] * roots)[:, None], left * roots)[0]
        weights[_OF_SEEN_PAIRS] = max(float(found[0]), _LEAST_SHARE)
    unit = weights.pop(LOW_RANK)
    return {name: rounded(weight / unit) for name, weight in weights.items()}


def _of_unseen_pairs(signals: Signals, unseen: HeldOut, kept: Collection[str]) -> dict[str, float]:
    """Regress whether a candidate was taken on the signals, with no weight below 0.

    The candidates are each user's first ones, when all signals are brought to one level.
    """
    names = [LOW_RANK, *signals.terms]
    if not unseen.who.size:
        return dict.fromkeys(names, _LEAST_SHARE)
    hits = signals.listed(unseen.who, unseen.relevant)
    levels = np.array([np.abs(hits[name]).mean() for name in names])
    heard = levels > 1e-6 * levels.max()
    levels[~heard] = 1.0
    level = signals.mixed(dict(zip(names, levels[0] / levels * heard, strict=True)))
    top = level.top_k(unseen.who, _CANDIDATES, unseen.excluded)
    candidates = Pattern.of_cells(top.queries, top.targets, unseen.relevant.shape)
    scores, (taken, roots) = signals.listed(unseen.who, candidates), _outcomes(unseen, candidates)
    inputs = np.column_stack([scores[name] * roots for name in names]) / levels * heard
    shares = nnls(inputs, taken * roots)[0]
    least = _LEAST_SHARE * (shares.sum() or 1.0) * np.isin(names, [LOW_RANK, *kept])
    return dict(zip(names, (np.maximum(shares, least) / levels).tolist(), strict=True))


def _outcomes(held_out: HeldOut, listed: Pattern) -> tuple[FloatArray, FloatArray]:
    """Return 1 for each listed pair that was taken, and the root of each one's weight in the fit.

    As in the metrics, a user who took much counts no more than one who took little.
    """
    taken = held_out.relevant.contains(listed.rows, listed.columns)
    return taken.astype(DOUBLE), held_out.n_relevant[listed.rows] ** -0.5
