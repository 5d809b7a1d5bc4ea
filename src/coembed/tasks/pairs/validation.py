"""Holding out some of the training pairs, and judging a fit of the rest by them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.evaluation.ranking import HeldOut, beaten_shares, best_threshold, by_query
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import Scorer
from coembed.tasks.pairs.objective import Pairs

MAX_QUERIES = 5000  # Enough to tell settings apart; more would only slow each trial.
_DEEPEST_CUT = 200


@dataclass(frozen=True, eq=False)
class Validation:
    """`held_out` is ranked among all targets, or numbered and ranked `among` some of them.

    Where unlisted pairs are unknown, it is compared with the held-out `negatives` instead.
    """

    rest: Pairs
    held_out: HeldOut
    among: IntArray | None = None
    negatives: Pattern | None = None

    def narrowed(self, scorer: Scorer) -> Scorer:
        """Return the scorer of the targets that are ranked."""
        if self.among is None:
            return scorer
        return Scorer(scorer.queries, scorer.targets[self.among], scorer.popularity[self.among])

    def _listed_scores(self, scorer: Scorer, negatives: Pattern) -> tuple[FloatArray, FloatArray]:
        relevant, who = self.held_out.relevant, self.held_out.who
        yes = scorer.pairs(who[relevant.rows], relevant.columns)
        return yes, scorer.pairs(negatives.rows, negatives.columns)

    def scores(self, scorer: Scorer, name: str, k: int) -> FloatArray:
        """Return values whose mean is the metric, or with `negatives`, the AUC of listed pairs."""
        if self.negatives is None:
            return by_query(self.narrowed(scorer), self.held_out, k, name)
        return beaten_shares(*self._listed_scores(scorer, self.negatives))

    def best_cut(self, scorer: Scorer) -> float:
        """Return the threshold at which the held-out links get the highest F1."""
        held_out = self.held_out
        if self.negatives is None:
            depth = max(_DEEPEST_CUT, 2 * int(held_out.n_relevant.mean()))
            ranking = self.narrowed(scorer).top_k(held_out.who, depth, held_out.excluded)
            scores = ranking.scores
            hit = held_out.relevant.contains(ranking.queries, ranking.targets)
        else:
            yes, no = self._listed_scores(scorer, self.negatives)
            scores, hit = np.append(yes, no), np.arange(yes.size + no.size) < yes.size
        return best_threshold(scores, hit, int(held_out.n_relevant.sum()))


def never_proposed(pairs: Pairs, seen: Pattern) -> Pattern:
    """Add the self-links to `seen`, if both sides are one set."""
    return seen.union(Pattern.of_diagonal(seen.n_columns)) if pairs.one_set else seen


def _judged_on(
    pairs: Pairs, rest: Pairs, judged: BoolArray, known: Pattern, seed: int
) -> Validation:
    """Judge by the entries `judged` of `pairs`, never ranking other pairs that are `known`."""
    pattern, marks = Pattern.of(pairs.marks), pairs.marks.data
    hidden = pattern.where(judged & (marks > 0))
    who = np.sort(
        np.random.default_rng(seed).permutation(np.flatnonzero(hidden.counts))[:MAX_QUERIES]
    )
    relevant = hidden.take(who)
    excluded = never_proposed(pairs, known).take(who).without(relevant)
    negatives = pattern.where(judged & (marks < 0))
    compared = not pairs.unlisted_are_negative and negatives.columns.size > 0
    held_out = HeldOut(who, relevant, excluded, relevant.counts)
    return Validation(rest, held_out, negatives=negatives if compared else None)


def share_to_hold_out(pairs: Pairs) -> float:
    """Hold out 15%, or of few links up to a third, so that there are some to judge by."""
    return min(max(40 / pairs.links.columns.size, 0.15), 1 / 3)


def _without(pairs: Pairs, hide: BoolArray) -> Pairs:
    kept = Pattern.of(pairs.marks).where(~hide)
    parts = pairs.marks.data[~hide], kept.columns, kept.starts
    return replace(pairs, marks=sparse.csr_array(parts, shape=kept.shape))


def on_training_pairs(pairs: Pairs, seed: int) -> Validation:
    """Hold out nothing, and judge by the training pairs themselves."""
    nothing = pairs.seen.where(np.zeros(pairs.seen.columns.size, np.bool_))
    return _judged_on(pairs, pairs, pairs.marks.data != 0, nothing, seed)


def random_pairs(pairs: Pairs, seed: int) -> Validation:
    """Hide a random share of some queries' links, and of the must-not-links if they are needed."""
    random, marks = np.random.default_rng(seed), pairs.marks.data
    if pairs.symmetric or not pairs.unlisted_are_negative:
        pattern = Pattern.of(pairs.marks)
        hide = random.random(marks.size) < share_to_hold_out(pairs)
        if pairs.symmetric:
            hide = np.where(pattern.rows < pattern.columns, hide, hide[pattern.transposed[1]])
        hide &= (marks > 0) | ((marks < 0) & (not pairs.unlisted_are_negative))
    else:  # Every query keeps a link, since one without any says nothing about the settings.
        links, hide = pairs.links, marks > 0
        chosen = np.zeros(links.shape[0], np.bool_)
        chosen[random.permutation(np.flatnonzero(links.counts > 1))[:MAX_QUERIES]] = True
        drawn = chosen[links.rows] & (random.random(links.rows.size) < share_to_hold_out(pairs))
        emptied = chosen & (links.where(~drawn).counts == 0)
        drawn[links.starts[:-1][emptied] + random.integers(links.counts[emptied])] = False
        hide[marks > 0] = drawn
    return _judged_on(pairs, _without(pairs, hide), hide, pairs.seen, seed)


def whole_objects(pairs: Pairs, side: int, seed: int) -> Validation:
    """Hide all pairs of some described queries (0) or targets (1), as if they were new."""
    pattern, described = Pattern.of(pairs.marks), pairs.described[side]
    # A stream of its own: users split off their new objects with `default_rng(0)` too.
    new = np.random.default_rng([seed, 1]).random(pattern.shape[side]) < share_to_hold_out(pairs)
    new &= pairs.trained[side] & (described is not None and described.present)
    judged = new[(pattern.rows, pattern.columns)[side]]
    hide = new[pattern.rows] | new[pattern.columns] if pairs.one_set else judged
    validation = _judged_on(pairs, _without(pairs, hide), judged, pairs.seen, seed)
    if side == 0 or validation.negatives is not None:
        return validation
    places, held_out = (np.cumsum(new) - 1).astype(np.int32), validation.held_out

    def narrowed(whole: Pattern) -> Pattern:
        kept = whole.where(new[whole.columns])
        return Pattern(kept.starts, places[kept.columns], int(new.sum()))

    relevant, excluded = narrowed(held_out.relevant), narrowed(held_out.excluded)
    return Validation(
        validation.rest,
        replace(held_out, relevant=relevant, excluded=excluded),
        np.flatnonzero(new),
    )
