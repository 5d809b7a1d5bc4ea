"""The settings that `"auto"` may choose for pairs, and how the best `lam` shifts with each."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, rounded
from coembed.core.certificate import ProgressCallback
from coembed.models.embedding import Embedding
from coembed.models.parameters import Parameters
from coembed.objective.catalogue import LOSSES
from coembed.ranking.scorer import Scorer, popularity
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.grow import rank_needed
from coembed.solvers.options import Options
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings
from coembed.tasks.pairs.settings import FEATURE_WEIGHTS
from coembed.tasks.pairs.term_search import TermSearch
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import Past
from coembed.tasks.pairs.validation import Validation
from coembed.tasks.pairs.whitening import NewItems, can_whiten
from coembed.training.search import Candidate, RankBudget, TrialFit

_FEATURE_LADDER = (0.5, 0.8, 0.95, 1.0)
_LIGHT_FEATURES = 0.3
_CONFIDENCE_STEP = 2.5
_EXPONENT_STEP = 0.25
_LAM_PER_FREQUENCY_STEP = 0.8
_LAM_POWER_OF_CONFIDENCE = 0.75


@dataclass(frozen=True, eq=False)
class PairFit:
    """A trial's result. It keeps parameters only where its embedding does not give them back."""

    settings: PairSettings
    embedding: Embedding
    parameters: Parameters | None
    lam: float
    full: bool
    overflow: float


@dataclass(frozen=True, eq=False)
class PairSpace:
    """Candidates that differ from `fixed` only in the `open_settings`."""

    validation: Validation
    fixed: PairSettings
    open_settings: Collection[str]
    metric: tuple[str, int]
    cut: float | None  # As `PairObjective.vectors` takes it.
    growth: float
    options: Options  # Of the whole fit.
    within_rank: bool = False  # Whether the choice must have a rank near the trials' cap at most.
    unrelated_starts = False

    @property
    def judged_on(self) -> object:
        return self.validation.held_out

    @cached_property
    def _weights(self) -> FloatArray:
        marks: FloatArray = self.validation.rest.marks.data
        return marks[marks > 0]

    @cached_property
    def terms(self) -> TermSearch:
        return TermSearch(Past(self.validation.rest.likes), self.validation.held_out, self.options)

    def _rest(self, settings: PairSettings) -> Pairs:
        return self.validation.rest

    def _assembly(self, settings: PairSettings) -> PairObjective:
        return PairObjective(self._rest(settings), settings)

    def lam_max(self, settings: PairSettings, seed: int) -> float:
        return FactoredProblem(self._assembly(settings).objective()).lam_max(
            seed, self.options.deadline
        )

    def scorer(self, fit: PairFit) -> Scorer:
        vectors = self._assembly(fit.settings).vectors(fit.embedding, self.cut)
        return Scorer(
            *vectors, popularity(self.validation.rest.links), self.terms.scores(fit.settings)
        )

    def new_target_gain(self, fit: PairFit) -> float:
        """Return the mean held-out score over that of the embeddings, if targets have features."""
        if self.validation.rest.described[1] is None or not any(fit.settings.term_weights.values()):
            return 1.0
        if self.validation.among is not None:  # No term scores targets that are held out whole.
            return 1.0
        scorer, held_out = self.scorer(fit), self.validation.held_out
        cells = held_out.who[held_out.relevant.rows], held_out.relevant.columns
        whole, own = (
            float(s.pairs(*cells).mean()) for s in (scorer, replace(scorer, sparse_scores=None))
        )
        return rounded(whole / own) if whole > own > 0 else 1.0

    def attempt(
        self,
        candidate: Candidate[PairSettings],
        start: PairFit | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[PairFit]:
        settings, options = candidate.settings, replace(options, max_rank=self.options.max_rank)
        mix: Any = {"term_weights": settings.term_weights, "term_settings": settings.term_settings}
        if start and start.lam == candidate.lam and replace(start.settings, **mix) == settings:
            fit = replace(start, settings=settings)  # Terms are solved apart.
        else:
            fit = self._fit(candidate, start, options, report)
        weights = (fit := self._mixed(fit)).settings.term_weights
        learnt = {} if weights == settings.term_weights else {"term_weights": weights}
        return TrialFit(fit.embedding.rank, fit.full, self._scores(fit), fit, fit.overflow, learnt)

    def new_items(self, fit: PairFit) -> NewItems | None:
        """Return the held-out items, if they are new and the final model may whiten such ones."""
        of_new_items = self.validation.among is not None and self.cut is None
        if self.within_rank and of_new_items and can_whiten(self.validation.rest, fit.settings):
            return NewItems(self.validation, fit.settings, fit.embedding)
        return None

    def _scores(self, fit: PairFit) -> FloatArray:
        if (new := self.new_items(fit)) is not None:
            return new.best_power(self.metric)[1]
        return self.validation.scores(self.scorer(fit), *self.metric)

    def _mixed(self, fit: PairFit) -> PairFit:
        """Return the fit with the terms' weights that are to be judged."""
        return fit

    def _fit(
        self,
        candidate: Candidate[PairSettings],
        start: PairFit | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> PairFit:
        settings, assembly, warm = candidate.settings, self._assembly(candidate.settings), None
        if start is not None:
            alike = start.settings.feature_weights == settings.feature_weights
            warm = start.parameters if alike else None
            warm = warm or assembly.parameters_for(start.embedding, options.deadline)
        problem, lam = FactoredProblem(assembly.objective()), candidate.lam
        found = problem.approach(lam, warm, options, report)
        whole = min(len(side) for side in found.arrays()[:-1])
        full, overflow = found.rank >= min(options.max_rank, whole), 0.0
        kept = found if any(settings.feature_weights) else None
        if full and found.rank:
            overflow = min(rank_needed(found.blocks[0].singular_values()), whole) / found.rank
        return PairFit(settings, assembly.embedding(found), kept, lam, full, overflow)

    @property
    def axes(self) -> list[str]:
        return self._own_axes + [a for name in self._open_terms for a in self.terms.axes(name)]

    @property
    def _own_axes(self) -> list[str]:
        matters = {
            "weight_exponent": bool(np.ptp(self._weights) > 0),
            "confidence": LOSSES[self.fixed.loss].uses_confidence,
            "frequency_exponent": True,
            # Last, since trials without features are several times cheaper.
            "query_feature_weight": True,
            "target_feature_weight": not self.validation.rest.symmetric,
        }
        return [name for name, it in matters.items() if it and name in self.open_settings]

    @property
    def _open_terms(self) -> list[str]:
        # No term says anything of targets that are held out whole.
        names = () if self.validation.among is not None else TERMS
        return [name for name in names if name in self.open_settings and not TERMS[name].of_events]

    @property
    def rank_budget(self) -> RankBudget | None:
        """The best confidence and frequency weights depend on the rank that is allowed."""
        axes = [axis for axis in ("confidence", "frequency_exponent") if axis in self.axes]
        rank, of_terms = self.options.max_rank, self.axes[len(self._own_axes) :]
        budget = RankBudget(rank, axes, self._open_terms, ["frequency_exponent"], of_terms)
        return budget if self.within_rank else None

    def starts(self) -> list[PairSettings]:
        """Return a likely start: the sparser the pairs, the more each must weigh to be heard.

        Features begin with no weight, so that they get some only by doing better.
        """
        axes, unweighted = self.axes, (n for n in FEATURE_WEIGHTS if n in self.open_settings)
        settings = _with(self.fixed, unweighted, 0.0)
        if "frequency_exponent" in axes:
            settings = replace(settings, frequency_exponent=_EXPONENT_STEP)
        if "weight_exponent" in axes:
            # Temper heavy tails until a typical pair is within a factor of 2 of the others.
            steps = int(math.log(2) / max(np.log(self._weights).std(), 1e-9) / _EXPONENT_STEP)
            settings = replace(settings, weight_exponent=min(steps * _EXPONENT_STEP, 1.0))
        if "confidence" in axes:
            cells = math.prod(int(side.sum()) for side in self.validation.rest.trained)
            wanted = 0.6 / math.sqrt(self.validation.rest.counts[0].sum() / cells)
            settings = self._with_mean_weight(settings, max(wanted, 1.0))
        return [settings]

    def walk(
        self, start: Candidate[PairSettings], axis: str, sign: int
    ) -> Iterator[Candidate[PairSettings]]:
        if axis.split(".")[0] in TERMS:
            yield from (
                Candidate(s, start.lam) for s in self.terms.walk(start.settings, axis, sign)
            )
            return
        if axis in FEATURE_WEIGHTS:
            pairs = self.validation.rest
            names = FEATURE_WEIGHTS if pairs.symmetric else (axis,)
            if sign < 0:  # Light features, on top of indicators that are as free as before.
                lam = start.lam * (1 - _LIGHT_FEATURES) ** (len(names) / 2)
                yield Candidate(_with(start.settings, names, _LIGHT_FEATURES), lam)
                return
            # Constraints can always be met only while every object has an indicator.
            for weight in _FEATURE_LADDER[: None if pairs.closer is None else -1]:
                yield Candidate(_with(start.settings, names, weight), start.lam)
            return
        for steps in range(sign, 5 * sign, sign):
            settings, lam = start.settings, start.lam
            if axis == "confidence":
                factor = _CONFIDENCE_STEP**steps
                settings = replace(settings, confidence=rounded(settings.confidence * factor))
            else:
                exponent = getattr(settings, axis) + _EXPONENT_STEP * steps
                if not 0 <= exponent <= 1:
                    return
                settings = replace(settings, **{axis: exponent})
            if axis == "frequency_exponent":
                lam *= _LAM_PER_FREQUENCY_STEP**steps
            yield self._reweighed(start, settings, lam, axis == "weight_exponent")

    def _reweighed(
        self, start: Candidate[PairSettings], settings: PairSettings, lam: float, level: bool
    ) -> Candidate[PairSettings]:
        """Move `lam` with the likes' mean weight. If that may be kept `level`, keep it so."""
        if level and "confidence" in self.axes:
            settings = self._with_mean_weight(settings, self._mean_weight(start.settings))
        power = _LAM_POWER_OF_CONFIDENCE if LOSSES[self.fixed.loss].uses_confidence else 1.0
        lam *= (self._mean_weight(settings) / self._mean_weight(start.settings)) ** power
        return Candidate(settings, lam)

    def _mean_weight(self, settings: PairSettings) -> float:
        weights = self._rest(settings).likes.values
        return settings.confidence * float(np.mean(weights**settings.weight_exponent))

    def _with_mean_weight(self, settings: PairSettings, wanted: float) -> PairSettings:
        confidence = settings.confidence * wanted / self._mean_weight(settings)
        return replace(settings, confidence=rounded(confidence))


def _with(settings: PairSettings, names: Iterable[str], value: Any) -> PairSettings:
    return replace(settings, **dict.fromkeys(names, value))
