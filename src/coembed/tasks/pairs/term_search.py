"""The score terms' part of the search: their weights, and their own settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from coembed.core.arrays import rounded
from coembed.evaluation.ranking import HeldOut
from coembed.ranking.term_scores import TermScores
from coembed.solvers.options import Options
from coembed.tasks.pairs.objective import PairSettings
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import Mix, Past, ScoreTerm, TermSettings

_TOL = 1e-2
_FIRST_LEVEL = 0.05  # A term's mean score of held-out pairs, at the first weight that is tried.
_WEIGHT_STEP = 2.0
_MAX_STEPS = 6
_KEPT_FITS = 2  # Of each term: the best so far, and its challenger.


@dataclass(frozen=True, eq=False)
class TermSearch:
    """Fits terms to `past` as trials need them. An axis is ``term``, or ``term.setting``."""

    past: Past
    held_out: HeldOut
    options: Options
    _fits: dict[str, list[tuple[TermSettings, ScoreTerm]]] = field(default_factory=dict)
    _levels: dict[object, float] = field(default_factory=dict)

    def axes(self, name: str) -> list[str]:
        """Return the weight, then the term's own settings and the weight again, if it has any."""
        own = [f"{name}.{axis}" for axis in TERMS[name].axes]
        return [name, *own, name] if own else [name]

    def scores(self, settings: PairSettings) -> TermScores | None:
        weights, own = settings.term_weights, settings.term_settings
        terms = {name: self.fitted(name, own.get(name, {})) for name in weights if weights[name]}
        return Mix(terms, weights).scores(self.past)

    def walk(self, start: PairSettings, axis: str, sign: int) -> Iterator[PairSettings]:
        """Yield the settings along `axis`. A term's weight moves to keep its mean score."""
        name, _, key = axis.partition(".")
        kind, weight, own = TERMS[name], start.term_weights[name], start.term_settings.get(name, {})
        steps = range(sign, sign * (_MAX_STEPS + 1), sign)
        if self.options.late or (key and not weight):
            return
        if not weight:
            own = kind.first_settings(self.past, start.weight_exponent)
            if (level := self._level(name, own)) <= 0:
                return
            weight = _FIRST_LEVEL / level / _WEIGHT_STEP ** (sign > 0)
        if not key:
            yield from (_with(start, name, weight * _WEIGHT_STEP**step, own) for step in steps)
            return
        wanted = None
        for step in steps:
            if (moved := kind.stepped(self.past, own, key, step)) is None:
                return
            wanted = wanted or weight * self._level(name, own)
            if (level := self._level(name, moved)) <= 0:
                return
            yield _with(start, name, wanted / level, moved)

    def _level(self, name: str, own: TermSettings) -> float:
        """Return the term's mean score of the held-out pairs."""
        if (key := (name, *sorted(own.items()))) in self._levels:
            return self._levels[key]
        product = self.fitted(name, own).product(self.past)
        product = replace(product, inputs=product.inputs.take(self.held_out.who))
        scores = np.zeros(self.held_out.relevant.size, product.weights.values.dtype)
        product.add_to_listed(scores, self.held_out.relevant)
        return self._levels.setdefault(key, float(scores.mean()))

    def fitted(self, name: str, own: TermSettings) -> ScoreTerm:
        """Return a term at its `own` settings. The last two are remembered."""
        fits, options = self._fits.setdefault(name, []), replace(self.options, tol=_TOL)
        if same := [each for each in fits if each[0] == own]:
            fits.remove(same[0])
            term = same[0][1]
        elif fits:
            del fits[: 1 - _KEPT_FITS]
            term = fits[-1][1].refitted(self.past, own, options)
        else:
            term = TERMS[name].fit(self.past, own, options)
        fits.append((own, term))
        return term


def _with(start: PairSettings, name: str, weight: float, own: TermSettings) -> PairSettings:
    return replace(
        start,
        term_weights=start.term_weights | {name: rounded(weight)},
        term_settings=start.term_settings | {name: dict(own)},
    )
