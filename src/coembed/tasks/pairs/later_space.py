"""The search where validation holds out later events: decay, and terms that read the log."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from coembed.objective.catalogue import LOSSES
from coembed.ranking.scorer import Scorer, popularity
from coembed.ranking.term_scores import TermScores
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.later_events import LaterEvents
from coembed.tasks.pairs.mixing import Signals, learnt_weights
from coembed.tasks.pairs.objective import Pairs, PairSettings
from coembed.tasks.pairs.search_space import PairFit, PairSpace
from coembed.tasks.pairs.term_search import TermSearch
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import Mix, Past
from coembed.training.search import Candidate, RankBudget

_DAY = 86_400.0
_DECAY = "half_life"
_HALF_LIVES = {+1: (1 / 4, 1 / 10, 1 / 25, 1 / 60), -1: (2 / 3,)}  # As shares of the log's span.
_AFTER_DECAY = ("item_to_item.weight_exponent", "trend.exponent")
_BESIDE_OTHERS = ("item_to_item.popularity_exponent",)
_MAX_STEPS = 6


def faded(data: Dataset, settings: PairSettings) -> Dataset:
    """Return the data under the half-life that the search has chosen, if it has chosen one."""
    if not settings.searched_half_life or data.log is None:
        return data
    return data.with_half_life(settings.searched_half_life * (_DAY if data.log.dated else 1.0))


@dataclass(frozen=True, eq=False)
class _Faded:
    """The training part under one half-life."""

    pairs: Pairs
    terms: TermSearch
    asked: Past  # Without the events of users who are not judged by.


@dataclass(frozen=True, eq=False)
class LaterSpace(PairSpace):
    """Each trial learns its open terms' weights. In a candidate, 1 only says that one is on."""

    validation: LaterEvents
    _by_half_life: dict[float, _Faded] = field(default_factory=dict)

    def _faded(self, settings: PairSettings) -> _Faded:
        known, key = self._by_half_life, settings.searched_half_life
        if (found := known.pop(key, None)) is None:
            for stale in [each for each in known if each][:-1]:
                del known[stale]
            data, who = faded(self.validation.earlier, settings), self.validation.taken.who
            past = Past(data.pairs.likes, self.validation.earlier.log, self.validation.by_time)
            judged = np.zeros(len(data.queries) + 1, np.bool_)
            judged[who] = True
            likes = past.likes.where(judged[past.likes.pattern.rows])
            asked = Past(likes, past.events.where(judged[past.events.users]))
            terms = TermSearch(past, self.validation.held_out, self.options)
            found = _Faded(data.pairs, terms, asked)
        return known.setdefault(key, found)

    def _rest(self, settings: PairSettings) -> Pairs:
        return self._faded(settings).pairs

    def _term_search(self, settings: PairSettings, name: str) -> TermSearch:
        """Return what fits a term. One that ignores the likes' weights serves all half-lives."""
        heeds = settings.term_settings.get(name, {}).get("weight_exponent")
        return self._faded(settings if heeds else self.fixed).terms

    def scorer(self, fit: PairFit) -> Scorer:
        settings = fit.settings
        weights, own = settings.term_weights, settings.term_settings
        on = (name for name, weight in weights.items() if weight)
        mix = Mix(
            {n: self._term_search(settings, n).fitted(n, own.get(n, {})) for n in on}, weights
        )
        queries, targets = self._assembly(settings).vectors(fit.embedding, self.cut)
        scores = mix.scores(self._faded(settings).asked)
        return Scorer(queries, mix.scaled(targets), popularity(self.validation.rest.links), scores)

    def _mixed(self, fit: PairFit) -> PairFit:
        whole, weights = self.scorer(fit), fit.settings.term_weights
        given = dict(whole.sparse_scores.parts) if whole.sparse_scores else {}
        if not (open_ := {name: given.pop(name) for name in self._open_terms if name in given}):
            return fit
        signals = Signals(replace(whole, sparse_scores=TermScores(given) if given else None), open_)
        kept = [name for name in open_ if TERMS[name].of_events]
        weights = weights | learnt_weights(signals, self.validation, kept)
        return replace(fit, settings=replace(fit.settings, term_weights=weights))

    @property
    def _open_terms(self) -> list[str]:
        return [name for name in TERMS if name in self.open_settings and not TERMS[name].of_carts]

    @cached_property
    def _span(self) -> float:
        """The time that the training part covers, in the unit of half-lives, if one is searched."""
        data, log = self.validation.earlier, self._faded(self.fixed).terms.past.events
        weighed = LOSSES[self.fixed.loss].uses_pair_weights and not data.source.rules.half_life
        if not (weighed and self.validation.by_time):
            return 0.0
        return float(np.ptp(log.times)) / (_DAY if log.dated else 1.0)

    @property
    def axes(self) -> list[str]:
        """The terms come first, since the embeddings are best tuned to what they leave."""
        names = self._open_terms
        own = [f"{name}.{axis}" for name in reversed(names) for axis in TERMS[name].axes]
        if any(TERMS[name].unsearched_weight for name in names):  # Little is left for this term.
            own = [a for a in dict.fromkeys(own) if "item_to_item" not in a or a in _BESIDE_OTHERS]
        optional = [name for name in names if not TERMS[name].unsearched_weight]
        decay = [_DECAY, *(axis for axis in _AFTER_DECAY if axis in own)] if self._span else []
        return [*own, *self._own_axes, *decay, *optional]

    @property
    def rank_budget(self) -> RankBudget | None:
        """Raising `lam` is enough, since every trial mixes anew."""
        return RankBudget(self.options.max_rank, (), ()) if self.within_rank else None

    def starts(self) -> list[PairSettings]:
        (start,), past = super().starts(), self._faded(self.fixed).terms.past
        exponent = start.weight_exponent if np.ptp(past.likes.values) else 0.0
        own = {name: TERMS[name].first_settings(past, exponent) for name in self._open_terms}
        weights = start.term_weights | dict.fromkeys(own, 1.0)
        return [replace(start, term_weights=weights, term_settings=own)]

    def walk(
        self, start: Candidate[PairSettings], axis: str, sign: int
    ) -> Iterator[Candidate[PairSettings]]:
        if axis == _DECAY:
            return self._decays(start, sign)
        if axis.partition(".")[0] in TERMS:
            return (Candidate(s, start.lam) for s in self._along_term(start.settings, axis, sign))
        return super().walk(start, axis, sign)

    def _along_term(self, start: PairSettings, axis: str, sign: int) -> Iterator[PairSettings]:
        name, _, key = axis.partition(".")
        if not start.term_weights[name] or self.options.late:
            return
        if not key:
            if sign < 0:
                yield replace(start, term_weights=start.term_weights | {name: 0.0})
            return
        own, past = start.term_settings[name], self._faded(start).terms.past
        self._term_search(start, name).fitted(name, own)  # So that it outlives its rivals.
        for steps in range(sign, sign * (_MAX_STEPS + 1), sign):
            if (moved := TERMS[name].stepped(past, own, key, steps)) is None:
                return
            yield replace(start, term_settings=start.term_settings | {name: moved})

    def _decays(
        self, start: Candidate[PairSettings], sign: int
    ) -> Iterator[Candidate[PairSettings]]:
        # Weights are raised to `weight_exponent` after they have faded.
        span = self._span * start.settings.weight_exponent
        for share in _HALF_LIVES[sign] if span else ():
            settings = replace(start.settings, searched_half_life=float(f"{span * share:.2g}"))
            yield self._reweighed(start, settings, start.lam, True)

    def in_words(self, settings: PairSettings) -> str:
        """Say what was chosen of time and of the terms."""
        choices, weights = [], settings.term_weights
        if self._span:
            dated = self._faded(self.fixed).asked.events.dated
            half_life = settings.searched_half_life
            length = f"a half-life of {half_life:g}{' days' * dated}"
            choices.append(length if half_life else "no decay")
        if "trend" in self._open_terms:
            power = settings.term_settings["trend"]["exponent"]
            choices.append(f"the trend to the power {power:g}" if weights["trend"] else "no trend")
        if on := [f"{name} {weights[name]:g}" for name in self._open_terms if weights[name]]:
            choices.append(f"beside the embeddings, {', '.join(on)}")
        return f"Validation chose: {'; '.join(choices) or 'the embeddings alone'}."
