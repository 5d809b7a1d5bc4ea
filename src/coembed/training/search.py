"""Choosing settings on held-out data: a warm-started path in `lam`, then steps along each axis."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar

from coembed.core.arrays import FloatArray, rounded
from coembed.core.certificate import ProgressCallback
from coembed.core.codec import saved_as
from coembed.core.errors import NotOptimalWarning, warn
from coembed.solvers.options import Options

Settings = TypeVar("Settings")
State = TypeVar("State")

# A light ridge brings in the second-order bound, which closes in a third of the steps.
LEAST_RIDGE = 0.01

TRIAL_TOL = 1e-3
_SHARE_OF_TIME = 0.7  # The rest is for the last fit.
_PATH_LENGTH = 12
_HOPELESS = 4.0  # Steps like the last that a start would need to catch up.
_CLEAR_DROP = 0.03  # A relative fall of the score that noise does not explain.
_CLEAR_GAIN = 0.002  # The least relative gain that is worth a further step.
# Scores are flat along the other axes, so there a gain must exceed this many standard errors.
_ERRORS_TO_MOVE = 1.0
# Taking a term on opens its own axes, at a dozen trials. Below the rank cap that seldom pays.
_ERRORS_TO_OPEN = 2.0
# Ranks as shares of the trials' cap. The last fit has room for more than the most.
_LEAST_RANK, _WANTED_RANK, _MOST_RANK = 0.8, 1.1, 1.3
_POWER_OF_LAM = -3.0  # That the rank follows, until trials show better.
_MAX_LIFTS = 8
_COSTLY_RANK = 64  # From here on, a trial is left out if its neighbours show that it cannot gain.


@saved_as("settings lam")
@dataclass(frozen=True)
class Candidate(Generic[Settings]):
    """One convex problem."""

    settings: Settings
    lam: float


@saved_as("rank score")
@dataclass(frozen=True)
class Trial(Candidate[Settings]):
    """One fit to the training part, and its score on the held-out part."""

    rank: int
    score: float


@dataclass(frozen=True, eq=False)
class TrialFit(Generic[State]):
    """What a space reports of one fit."""

    rank: int
    full: bool  # The rank can grow no further.
    scores: FloatArray  # Of each held-out query; higher is better.
    state: State  # From which to start another fit.
    overflow: float = 0.0  # At the rank cap, an estimate of the optimum's rank over the cap.
    learnt: Mapping[str, Any] = field(default_factory=dict)  # Settings that the fit itself chose.


@dataclass(frozen=True)
class RankBudget:
    """Asks for settings whose optimum has a rank of about `rank` at most.

    Where the most accurate ones need more, `lam` is raised, and the `axes` are walked again. Each
    of their steps is judged after its own raise, and a walk along the `mixing` axes.
    """

    rank: int
    axes: Sequence[str]
    mixing: Sequence[str]
    same_lam: Sequence[str] = ()  # The axes along which one `lam` gives about one rank.
    retuned: Sequence[str] = ()  # They matter more after the first raise, and are walked then.


class SearchSpace(Protocol[Settings, State]):
    """The candidates of one task, and how to try one."""

    @property
    def growth(self) -> float:
        """The size of all the data over that of the part which trials are fitted to."""

    @property
    def judged_on(self) -> object:
        """What is held out, as `digest` takes it, unless the data and the seed settle that."""

    @property
    def unrelated_starts(self) -> bool:
        """Whether the starts have unrelated scales of `lam`. One that lags far is dropped."""

    @property
    def axes(self) -> list[str]:
        """The settings that are open and would make a difference.

        One named ``a.b`` matters only once the axis ``a`` has moved.
        """

    def starts(self) -> list[Settings]:
        """Return settings so different that each needs its own path in `lam`."""

    def lam_max(self, settings: Settings, seed: int) -> float:
        """Return where the rank leaves zero."""

    def walk(
        self, start: Candidate[Settings], axis: str, sign: int
    ) -> Iterator[Candidate[Settings]]:
        """Yield the candidates one, two, ... steps along `axis`, each with `lam` moved to suit."""

    def attempt(
        self,
        candidate: Candidate[Settings],
        start: State | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[State]:
        """Fit roughly, and score."""


@dataclass(frozen=True, eq=False)
class Choice(Generic[Settings, State]):
    """The best trial with its state, and all trials in order."""

    best: Trial[Settings]
    state: State
    trials: list[Trial[Settings]]
    given_up: float = 0.0  # The share of the best score that a `RankBudget` cost.

    def for_more_data(self, growth: float) -> Candidate[Settings]:
        """`lam` stands at the level of the noise, which grows as the root of the amount of data."""
        return Candidate(self.best.settings, rounded(self.best.lam * math.sqrt(growth)))


def search(
    space: SearchSpace[Settings, State],
    options: Options,
    report: ProgressCallback | None,
    budget: RankBudget | None = None,
) -> Choice[Settings, State]:
    """Maximise the held-out score, leaving some of the time before `options.deadline`."""
    now = time.monotonic()
    deadline = now + _SHARE_OF_TIME * (options.deadline - now)
    state = _Search(space, replace(options, tol=TRIAL_TOL, deadline=deadline), report)
    for settings in space.starts():
        if not state.cut_short:
            state.descend_path(settings, space.unrelated_starts)
    state.tune_lam(math.sqrt(2))
    for place, axis in enumerate(axes := space.axes):
        opens = any(later.startswith(f"{axis}.") for later in axes[place:])
        state.climb(
            axis, errors=_ERRORS_TO_OPEN if opens and not state.leader.full else _ERRORS_TO_MOVE
        )
    if not state.is_at_peak():
        state.tune_lam(2**0.25)
    most = state.best.score
    if budget is not None and state.leader.overflow > _MOST_RANK:
        state.keep_to(budget)
    if state.cut_short:
        message = "max_time ended the search for settings early. Raise it for a better choice."
        warn(message, NotOptimalWarning)
    given_up = max(1 - state.best.score / most, 0.0) if most > 0 else 0.0
    best = state.as_learnt[state.trials.index(state.best)]
    return Choice(best, state.leader.state, state.as_learnt, given_up)


def beats(scores: FloatArray, rival: FloatArray, errors: float) -> bool:
    """Say whether the mean gain over `rival` exceeds `errors` times its standard error."""
    gains = scores - rival
    return bool(gains.mean() > errors * gains.std() / math.sqrt(gains.size))


class _Search(Generic[Settings, State]):
    def __init__(
        self, space: SearchSpace[Settings, State], options: Options, report: ProgressCallback | None
    ) -> None:
        self.space, self.options, self.report = space, options, report
        self.trials: list[Trial[Settings]] = []
        self.as_learnt: list[Trial[Settings]] = []  # The same, with what each fit chose itself.
        self.best: Trial[Settings]
        self.leader: TrialFit[State]
        self.cut_short = False  # The deadline had passed when the last piece of work ended.

    def descend_path(self, settings: Settings, unrelated_starts: bool) -> None:
        """Halve `lam` from where the rank leaves zero, until the score turns down or levels off."""
        lam = self.space.lam_max(settings, self.options.seed) / 2 or 1.0
        if self.trials and self.options.late:
            self.cut_short = True
            return
        if self.trials and not unrelated_starts:  # The first path has shown roughly where to look.
            lam = min(lam, 4 * self.best.lam)
        last, misses = self._try(Candidate(settings, lam), None), 0
        best = self.trials[-1].score
        for step in range(1, _PATH_LENGTH):
            if misses == 2 or self.cut_short:
                return
            last_rank, last = last.rank, self._try(Candidate(settings, lam / 2**step), last.state)
            gain = self.trials[-1].score - best
            behind = self.best.score - max(best, self.trials[-1].score)
            if (
                unrelated_starts
                and step > 2
                and last.rank > last_rank
                and behind > _HOPELESS * max(gain, 0)
            ):
                return
            if gain > _CLEAR_GAIN * abs(best):
                misses = 0
            elif last.full or (gain < -_CLEAR_DROP * abs(best) and last.rank > 8):
                return
            elif last.rank > last_rank:  # A plateau in the rank says nothing of what lies beyond.
                misses += 1
            best += max(gain, 0)
            if step > 1 and last.rank >= _COSTLY_RANK and not last.full and self._turns_down():
                return

    def _turns_down(self) -> bool:
        """Say whether a parabola through the last three scores clearly falls at the next step."""
        first, second, third = (trial.score for trial in self.trials[-3:])
        return 2 * (third - second) - (second - first) < -_CLEAR_DROP * abs(third)

    def is_at_peak(self) -> bool:
        """Say whether a parabola through the best and its neighbours in `lam` promises nothing."""
        best = self.best
        near = {
            math.log2(each.lam / best.lam): each.score - best.score
            for each in self.trials
            if each.settings == best.settings and 0 < abs(math.log2(each.lam / best.lam)) < 0.6
        }
        if best.rank < _COSTLY_RANK or not min(near, default=0) < 0 < max(near, default=0):
            return False
        (low, at_low), (high, at_high) = min(near.items()), max(near.items())
        bend = (at_high / high - at_low / low) / (high - low)
        slope = at_high / high - bend * high
        return bend < 0 and slope**2 / (-4 * bend) < _CLEAR_GAIN * abs(best.score)

    def climb(
        self, axis: str, budget: RankBudget | None = None, errors: float = _ERRORS_TO_MOVE
    ) -> None:
        """Walk along `axis` one way, and if that gains nothing, the other."""
        start = self.best
        for sign in (+1, -1):
            steps = self.space.walk(start, axis, sign)
            if budget is not None and axis in budget.same_lam:
                steps = (Candidate(each.settings, self.best.lam) for each in steps)
            if self.follow(steps, errors, budget):
                return

    def keep_to(self, budget: RankBudget) -> None:
        """Give up the best so far for the best that is within `budget`."""
        self._lift(budget)
        for axis in budget.retuned:
            self.climb(axis)
        for axis in budget.axes:
            self.climb(axis, budget)

    def _lift(self, budget: RankBudget) -> None:
        """Move the best to about the least `lam` whose rank is within `budget`, and mix anew."""

        def share() -> float:
            return self.leader.overflow or max(self.best.rank, 1) / budget.rank

        power, within = _POWER_OF_LAM, None
        for lifts in range(_MAX_LIFTS):
            lam, before = self.best.lam, share()
            if before <= _MOST_RANK and (before >= _LEAST_RANK or lifts >= _MAX_LIFTS / 2):
                break
            if self.cut_short:
                break
            step = min(max((_WANTED_RANK / before) ** (1 / power), 0.5), 2.0)
            if before <= _MOST_RANK:
                within = self.best, self.leader
            elif within is not None and lam * step >= within[0].lam:
                break  # On a flat spectrum the rank leaps, and steps pass a lam that is enough.
            self._try(Candidate(self.best.settings, lam * step), self.leader.state, -math.inf)
            power = min(max(math.log(share() / before) / math.log(step), -6.0), -1.0)
        if within is not None and share() > _MOST_RANK:
            self.best, self.leader = within
        for axis in budget.mixing:
            self.climb(axis)

    def _try_within(self, candidate: Candidate[Settings], budget: RankBudget) -> None:
        before = self.best, self.leader
        self._try(candidate, self.leader.state, -math.inf)
        self._lift(budget)
        within = self.leader.overflow <= _MOST_RANK
        if not (within and beats(self.leader.scores, before[1].scores, _ERRORS_TO_MOVE)):
            self.best, self.leader = before

    def tune_lam(self, factor: float) -> None:
        settings, lam = self.best.settings, self.best.lam
        for step in (factor, 1 / factor):
            if self.follow(Candidate(settings, lam * step**k) for k in (1, 2, 3)):
                return

    def follow(
        self,
        candidates: Iterable[Candidate[Settings]],
        errors: float = 0.0,
        budget: RankBudget | None = None,
    ) -> bool:
        """Try candidates while each clearly beats the best; say whether any beat it at all."""
        start = self.best
        # Even proposing a candidate can be slow.
        for candidate in () if self.cut_short else candidates:
            before = self.best.score
            if self._tried(candidate):
                break
            if budget is None:
                self._try(candidate, self.leader.state, errors)
            else:
                self._try_within(candidate, budget)
            if self.cut_short or self.best.score <= before + _CLEAR_GAIN * abs(before):
                break
        return self.best is not start

    def _tried(self, candidate: Candidate[Settings]) -> bool:
        alike = (trial for trial in self.trials if trial.settings == candidate.settings)
        return any(math.isclose(trial.lam, candidate.lam, rel_tol=0.02) for trial in alike)

    def _try(
        self, candidate: Candidate[Settings], start: State | None, errors: float = 0.0
    ) -> TrialFit[State]:
        settings, lam = candidate.settings, rounded(candidate.lam)
        report, stage = self.report, f"trial {len(self.trials) + 1}"
        staged = None if report is None else lambda each: report(replace(each, stage=stage))
        attempt = self.space.attempt(Candidate(settings, lam), start, self.options, staged)
        trial = Trial(settings, lam, attempt.rank, float(attempt.scores.mean()))
        forced = not self.trials or errors == -math.inf
        if forced or beats(attempt.scores, self.leader.scores, errors):
            self.best, self.leader = trial, attempt
        self.trials.append(trial)
        own: Any = settings
        learnt = replace(own, **attempt.learnt) if attempt.learnt else settings
        self.as_learnt.append(replace(trial, settings=learnt))
        self.cut_short = self.options.late
        return attempt
