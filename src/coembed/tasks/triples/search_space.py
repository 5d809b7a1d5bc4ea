"""The score models and settings that `"auto"` may choose for events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from coembed.core.arrays import FloatArray, rounded
from coembed.core.certificate import ProgressCallback
from coembed.solvers.options import Options
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.settings import TripleSettings
from coembed.tasks.triples.paths.mix import MixedPaths
from coembed.tasks.triples.paths.shortlist import Shortlist
from coembed.tasks.triples.paths.term import PathTerm
from coembed.tasks.triples.problems.base import Fit, TripleProblem
from coembed.tasks.triples.problems.catalogue import problem_of
from coembed.tasks.triples.problems.scores import Scores
from coembed.tasks.triples.problems.unfolding import LEAST_LAM, Unfolding
from coembed.tasks.triples.validation import HeldOutEvents, by_rank
from coembed.training.search import Candidate, TrialFit

_FEATURE_LADDERS = {+1: (0.8, 0.95, 1.0), -1: (0.2, 0.05, 0.01)}
_EXPONENT_STEP = 0.25
_LOW_RANK, _HIGH_RANK, _CHALLENGERS_RANK, _WORTH_A_HIGH_RANK = 32, 128, 64, 0.003
_CHALLENGES = 1 / 8, 1 / 16, 1 / 32  # As shares of the `lam` at which the rank leaves zero.


@dataclass(frozen=True, eq=False)
class TripleTrial:
    """A trial's result."""

    settings: TripleSettings
    fit: Fit
    paths: MixedPaths | None = None


@dataclass(eq=False)
class TripleSpace:
    """Each of `candidate_settings` gets a path in `lam`, and the best is then moved along `axes`.

    An axis that ends in a number is that entry of a list of weights.
    """

    rest: Events
    held_out: HeldOutEvents
    candidate_settings: list[TripleSettings]
    axes: list[str]
    metric: tuple[str, int]
    max_rank: int | None
    growth: float
    deadline: float = math.inf  # Of the whole fit.
    paths: tuple[PathTerm, Shortlist] | None = None  # Of `rest`, if any settings have paths.
    challenger: TripleSettings | None = None  # Another score model, along the axis "penalty".
    unfolding_rank: int | None = None  # A lower cap than the problem's own.
    _built: TripleProblem | None = None
    unrelated_starts = True

    @property
    def judged_on(self) -> object:
        return self.held_out

    def _problem(self, settings: TripleSettings) -> TripleProblem:
        if self._built is None or self._built.assembly.settings != settings:
            self._built = problem_of(self.rest, settings)
        return self._built

    def starts(self) -> list[TripleSettings]:
        return self.candidate_settings

    def lam_max(self, settings: TripleSettings, seed: int) -> float:
        if settings.thresholded:  # There the first direction only sets the threshold's level.
            settings = replace(settings, loss="softmax", surrogate=None, owa_weights=None)
        return self._problem(settings).lam_max(seed, self.deadline)

    def scores(self, trial: TripleTrial) -> Scores:
        problem = self._problem(trial.settings)
        return Scores(problem, trial.fit, problem.assembly.sides, paths=trial.paths)

    def walk(
        self, start: Candidate[TripleSettings], axis: str, sign: int
    ) -> Iterator[Candidate[TripleSettings]]:
        settings, lam, (name, _, place) = start.settings, start.lam, axis.partition(" ")
        if name == "feature_weights":
            ends = {0, 2} if self.rest.graph and place == "0" else {int(place)}
            for weight in _FEATURE_LADDERS[sign]:
                weights = [
                    weight if k in ends else w for k, w in enumerate(settings.feature_weights)
                ]
                yield Candidate(replace(settings, feature_weights=weights), lam)
        elif name == "mode_weights" and int(place) < len(settings.mode_weights):
            step = 2.0 if settings.penalty != "overlapped" else 3.0
            for steps in (sign, 2 * sign):
                weights = list(settings.mode_weights)
                weights[int(place)] = rounded(weights[int(place)] * step**steps)
                # Overlapped norms add up, so their sum is kept. Other blocks stand alone.
                added = sum(weights) / sum(settings.mode_weights)
                own = lam / added if settings.penalty == "overlapped" else lam
                yield Candidate(replace(settings, mode_weights=weights), own)
        elif name == "frequency_exponent":
            for steps in range(sign, 5 * sign, sign):
                if 0 <= (exponent := settings.frequency_exponent + _EXPONENT_STEP * steps) <= 1:
                    moved = replace(settings, frequency_exponent=exponent)
                    yield Candidate(moved, lam * 0.8**steps)
        elif name == "frequency" and settings.frequency and sign < 0:
            yield Candidate(replace(settings, frequency=False), lam)
        elif name == "recency" and settings.recency and sign < 0:
            yield Candidate(replace(settings, recency=False), lam)
        elif name == "penalty" and self.challenger is not None and sign > 0:
            other = replace(self.challenger, feature_weights=settings.feature_weights)
            largest = self.lam_max(other, other.seed)
            yield from (Candidate(other, largest * share) for share in _CHALLENGES if largest)
        elif name == "paths" and sign < 0:
            yield Candidate(replace(settings, paths=0), lam)

    def attempt(
        self,
        candidate: Candidate[TripleSettings],
        start: TripleTrial | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[TripleTrial]:
        settings, problem = candidate.settings, self._problem(candidate.settings)
        options = replace(options, max_rank=self.trial_rank(settings))
        start = start if start and start.settings.penalty == settings.penalty else None
        warm = None if start is None else start.fit
        if start is not None and _n_terms(start.settings) != _n_terms(settings):
            # The history's weights come last, and are few enough to be found again.
            warm = start.fit[:-1] + [start.fit[-1][:, :0]] * bool(_n_terms(settings))
        trial = TripleTrial(settings, problem.approach(candidate.lam, warm, options, report))
        trial, scores = self._judged(trial)
        ranks, overflow = problem.ranks(trial.fit), 0.0
        if (full := max(ranks) >= options.max_rank) and isinstance(problem, Unfolding):
            overflow = problem.overflow(trial.fit)
        full |= isinstance(problem, Unfolding) and candidate.lam <= LEAST_LAM
        return TrialFit(sum(ranks), full, scores, trial, overflow)

    def limit_ranks(self, settings: TripleSettings, options: Options, large: bool) -> None:
        """Keep trials to a low rank, unless a higher one scores clearly better at one `lam`.

        Where the paths do the work, a high rank would take most of the time and add nothing.
        """
        candidate = Candidate(settings, self.lam_max(settings, options.seed) / 4)
        low = replace(self, max_rank=_LOW_RANK).attempt(candidate, None, options, None)
        high = replace(self, max_rank=_HIGH_RANK).attempt(candidate, low.state, options, None)
        if high.scores.mean() <= (1 + _WORTH_A_HIGH_RANK) * low.scores.mean():
            self.unfolding_rank = _LOW_RANK
        elif not large:
            self.unfolding_rank = _HIGH_RANK

    def trial_rank(self, settings: TripleSettings) -> int:
        """Return the rank cap of a trial."""
        own = self._problem(settings).trial_rank()
        if self.challenger is not None and settings.penalty == self.challenger.penalty:
            own = min(own, _CHALLENGERS_RANK)
        elif settings.penalty == "unfolding":
            own = self.unfolding_rank or own
        return self.max_rank or own

    def _judged(self, trial: TripleTrial) -> tuple[TripleTrial, FloatArray]:
        """Mix in any paths, and return values whose mean is the metric."""
        name, k = self.metric
        if self.paths is not None:
            term, shortlist = self.paths
            mix, ranks = shortlist.judge(self.scores(trial).logits, bool(trial.settings.paths))
            if trial.settings.paths:
                trial = replace(trial, paths=MixedPaths(shortlist.graph, term, mix))
            if name in ("mrr", "hits"):
                return trial, by_rank(ranks, k)[f"hits@{k}" if name == "hits" else name]
        listed = not self.rest.unlisted_are_negative
        return trial, self.held_out.judged(self.scores(trial), name, k, listed)


def _n_terms(settings: TripleSettings) -> int:
    return settings.frequency + settings.recency
