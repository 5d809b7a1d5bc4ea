"""Choosing settings on held-out pairs: a warm-started path in `lam`, then steps along each axis."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from coembed.core.arrays import FloatArray
from coembed.core.certificate import ProgressCallback
from coembed.models.parameters import Parameters
from coembed.objective.catalogue import PairSettings, pair_objective
from coembed.selection.space import Candidate, Space, rounded
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options

Judge = Callable[[FloatArray, FloatArray], FloatArray]  # From vectors to each query's score.

_TRIAL_TOL = 1e-3
_PATH_LENGTH = 12
_CLEAR_DROP = 0.03  # A relative fall of the score that noise does not explain.
_CLEAR_GAIN = 0.002  # The least relative gain that is worth a further step.
# Scores are flat along the other axes, so there a gain must exceed this many standard errors.
_ERRORS_TO_MOVE = 1.0


@dataclass(frozen=True, slots=True)
class Trial:
    """One fit to the training part, and its score on the held-out part."""

    settings: PairSettings
    lam: float
    rank: int
    score: float


@dataclass(frozen=True, eq=False)
class Choice:
    """The best trial with its query and target vectors, and all trials in order."""

    best: Trial
    vectors: tuple[FloatArray, FloatArray]
    trials: list[Trial]
    cut_short: bool


def search(space: Space, judge: Judge, options: Options, report: ProgressCallback | None) -> Choice:
    """Maximise `judge` over `space`. Past `options.deadline` no further trial is begun."""
    state = _Search(space, judge, replace(options, tol=_TRIAL_TOL), report)
    state.descend_path()
    state.tune_lam(math.sqrt(2))
    for axis in space.axes:
        start = state.leader
        if not state.follow(space.walk(start, axis, +1), _ERRORS_TO_MOVE):
            state.follow(space.walk(start, axis, -1), _ERRORS_TO_MOVE)
    state.tune_lam(2**0.25)
    return Choice(state.best, state.vectors, state.trials, state.cut_short)


def _beats(scores: FloatArray, rival: FloatArray, errors: float) -> bool:
    """Say whether the mean gain over `rival` exceeds `errors` times its standard error."""
    gains = scores - rival
    return bool(gains.mean() > errors * gains.std() / math.sqrt(gains.size))


class _Search:
    def __init__(
        self, space: Space, judge: Judge, options: Options, report: ProgressCallback | None
    ) -> None:
        self.space, self.judge, self.options, self.report = space, judge, options, report
        self.trials: list[Trial] = []
        self.best: Trial
        self.vectors: tuple[FloatArray, FloatArray]
        self.cut_short = False
        self._best_scores: FloatArray
        self._settings = space.first_settings()
        self._problem = FactoredProblem(pair_objective(space.weights, self._settings))

    @property
    def leader(self) -> Candidate:
        return Candidate(self.best.settings, self.best.lam)

    def descend_path(self) -> None:
        """Halve `lam` from where the rank leaves zero, until the score turns down or levels off."""
        lam, parameters, misses = self._problem.lam_max(self.options.seed), None, 0
        for _ in range(_PATH_LENGTH):
            lam /= 2
            before = self.best.score if self.trials else -math.inf
            last_rank = self.trials[-1].rank if self.trials else 0
            parameters = self._try(Candidate(self._settings, lam), parameters)
            rank, score = self.trials[-1].rank, self.trials[-1].score
            capped = rank >= min(self.options.max_rank, *self.space.weights.shape)
            if score > before * (1 + _CLEAR_GAIN):
                misses = 0
            elif capped or (score < before * (1 - _CLEAR_DROP) and rank > 8):
                return
            elif rank > last_rank:  # A plateau in the rank says nothing about what lies beyond.
                misses += 1
            if misses == 2 or self._out_of_time():
                return

    def tune_lam(self, factor: float) -> None:
        settings, lam = self.best.settings, self.best.lam
        for step in (factor, 1 / factor):
            if self.follow(Candidate(settings, lam * step**k) for k in (1, 2, 3)):
                return

    def follow(self, candidates: Iterable[Candidate], errors: float = 0.0) -> bool:
        """Try candidates while each clearly beats the best; say whether any beat it at all."""
        start = self.best
        for candidate in candidates:
            before = self.best.score
            if self._tried(candidate) or self._out_of_time():
                break
            self._try(candidate, None, errors)
            if self.best.score <= before * (1 + _CLEAR_GAIN):
                break
        return self.best is not start

    def _tried(self, candidate: Candidate) -> bool:
        return any(
            trial.settings == candidate.settings
            and math.isclose(trial.lam, candidate.lam, rel_tol=0.02)
            for trial in self.trials
        )

    def _out_of_time(self) -> bool:
        self.cut_short = time.monotonic() >= self.options.deadline
        return self.cut_short

    def _try(
        self, candidate: Candidate, start: Parameters | None, errors: float = 0.0
    ) -> Parameters:
        """Fit `candidate` from `start`, or else from the best vectors so far, and score it."""
        if candidate.settings != self._settings:
            self._settings = candidate.settings
            self._problem = FactoredProblem(pair_objective(self.space.weights, self._settings))
        model, lam = self._problem.objective.model, rounded(candidate.lam)
        if start is None and self.trials:
            start = model.from_vectors(*self.vectors)
        report, stage = self.report, f"trial {len(self.trials) + 1}"
        staged = None if report is None else lambda each: report(replace(each, stage=stage))
        parameters = self._problem.approach(lam, start, self.options, staged)
        vectors = model.embed(parameters)
        scores = self.judge(*vectors)
        trial = Trial(self._settings, lam, parameters.rank, float(scores.mean()))
        if not self.trials or _beats(scores, self._best_scores, errors):
            self.best, self.vectors, self._best_scores = trial, vectors, scores
        self.trials.append(trial)
        return parameters
