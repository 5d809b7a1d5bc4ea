"""One list from one row of scores, under a shop's rules. It needs NumPy alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from coembed.core.arrays import DOUBLE, BoolArray, FloatArray, IntArray
from coembed.ranking.exchange import lengthened

Closeness: TypeAlias = Callable[[int, IntArray], FloatArray]  # Of one target to others, up to 1.

CHOICES = 100  # With diversity, each place goes to one of so many best targets that still fit.
_GROWTH = 8
_SLICES = 256


def best(scores: FloatArray, k: int) -> IntArray:
    """Return where the `k` highest scores above -inf are, from the best. Ties go to the lower."""
    # The k-th highest of some slices' maxima bounds the k-th highest score. Partitioning all scores
    # would take longer, and ten times as long where most of them are equal.
    width = max(_SLICES, 4 * k)
    maxima = scores.copy() if scores.size < 2 * width else _maxima(scores, width)
    least = -np.inf
    if k < maxima.size:
        maxima.partition(-k)
        least = maxima[-k]
    (places,) = (scores >= least if least > -np.inf else scores > least).nonzero()
    if places.size > 2 * width:  # Of so many ties, only the first can be in the list.
        tied = scores[places] == least
        places = np.concatenate([places[~tied], places[tied][:k]])
    return places[(-scores[places]).argsort(kind="stable")[:k]]


def _maxima(scores: FloatArray, width: int) -> FloatArray:
    whole = scores[: scores.size - scores.size % width]
    maxima: FloatArray = np.maximum.reduce(whole.reshape(-1, width))
    return maxima


def discount_logs(counts: IntArray, discount: float) -> FloatArray:
    """Return the logarithms of ``(1 + counts / mean counts) ** -discount``."""
    # Not the count alone, or the few rarest targets would be offered to everyone.
    logs: FloatArray = -discount * np.log1p(counts / counts.mean())
    return logs


@dataclass(frozen=True, eq=False)
class Rules:
    """What shapes a list, beyond which targets may be in it. Arrays run over the targets."""

    boost: FloatArray | None = None
    groups: Sequence[tuple[IntArray, int]] = ()  # Each one's group or -1, and the most of a group.
    reserved: Sequence[tuple[BoolArray, int]] = ()  # Which count, and the least number of those.
    diversity: float = 0.0
    closeness: Closeness | None = None

    def select(self, scores: FloatArray, k: int) -> IntArray:
        """Add any boost to `scores`, and return the list. Targets that score -inf are left out."""
        if self.boost is not None:
            scores += self.boost
        if not (self.groups or self.reserved or self.diversity):
            return best(scores, k)
        # Reserved slots go first, or better targets could use up the groups that they need.
        booked: list[int] = []
        for counts, slots in self.reserved:
            n_missing = min(slots - int(counts[booked].sum()), k - len(booked))
            if n_missing > 0:
                own = np.where(counts, scores, -np.inf)
                booked = self._filled(own, booked, len(booked) + n_missing, 0.0)
        return np.array(self._filled(scores, booked, k, self.diversity), np.intp)

    def _filled(self, scores: FloatArray, booked: list[int], k: int, diversity: float) -> list[int]:
        """Look at ever more of the best targets, until those further down cannot matter."""
        size = 4 * k + 2 * CHOICES * bool(diversity)
        while True:
            pool = best(scores, size)
            whole = pool.size < size
            if booked:
                pool = np.union1d(pool, booked)
                pool = pool[np.argsort(-scores[pool], kind="stable")]
            if (found := self._from_pool(pool, whole, scores, booked, k, diversity)) is not None:
                break
            size *= _GROWTH
        # With one kind of group, taking the best first gives the longest list.
        if len(found) < k and len(self.groups) > 1:
            longer = lengthened(pool, found, booked, self.groups, k)
            if len(longer) > len(found):
                return self._filled(scores, longer, len(longer), diversity)
        return found

    def _from_pool(
        self,
        pool: IntArray,
        whole: bool,
        scores: FloatArray,
        booked: list[int],
        k: int,
        diversity: float,
    ) -> list[int] | None:
        """Fill the list from the top. Return None if `pool`, unless it is `whole`, runs short."""
        room, nearest, chosen = _Room(pool, self.groups), np.zeros(pool.size), list[int]()
        waiting = np.isin(pool, booked) if booked else np.zeros(pool.size, np.bool_)
        for place in waiting.nonzero()[0].tolist():
            room.take(place)
        width, n_free, gains = CHOICES if diversity else 1, k - len(booked), None
        while len(chosen) < k:
            choices = room.fits.nonzero()[0][: width if n_free else 0]
            if n_free and choices.size < width and not whole:
                return None
            if booked:
                choices = np.sort(np.concatenate([choices, waiting.nonzero()[0]]))
            if not choices.size:
                break
            place = choices[0]
            if diversity and self.closeness is not None:
                if gains is None:  # From 1 for the best of the first choices to 0 for their worst.
                    own = scores[pool].astype(DOUBLE)
                    high, low = own[choices[[0, -1]]]
                    gains = (1 - diversity) * (own - low) / (high - low or 1.0)
                place = choices[np.argmax(gains[choices] - diversity * nearest[choices])]
                np.maximum(nearest, self.closeness(int(pool[place]), pool), out=nearest)
            if waiting[place]:
                waiting[place] = False
            else:
                room.take(place)
                n_free -= 1
            chosen.append(int(pool[place]))
        return chosen


class _Room:
    """Which targets of a pool still fit in the list."""

    def __init__(self, pool: IntArray, groups: Sequence[tuple[IntArray, int]]) -> None:
        self.fits = np.ones(pool.size, np.bool_)
        self._groups = [(each[pool], most, dict[int, int]()) for each, most in groups]

    def take(self, place: int) -> None:
        self.fits[place] = False
        for groups, most, counts in self._groups:
            if (group := int(groups[place])) >= 0:
                counts[group] = counts.get(group, 0) + 1
                if counts[group] >= most:
                    self.fits &= groups != group
