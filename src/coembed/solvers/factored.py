"""The driver: grow, refine, and certify once an estimate says that the gap will close."""

import math
import time
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, Precision
from coembed.core.certificate import Bound, Certificate, Progress, ProgressCallback, Status
from coembed.linalg.subspace import SingularPairs
from coembed.models.parameters import Parameters
from coembed.objective.objective import Linearisation, Objective
from coembed.objective.placement import fix, placed, returned
from coembed.solvers.certify import MAX_CHECKS, certify, choose_bound
from coembed.solvers.grow import GradientSpectrum, SubspaceIteration, estimate_gap, reweigh
from coembed.solvers.options import MAX_ROUNDS, Options
from coembed.solvers.problem import Solution, Stage
from coembed.solvers.refine import Plan, refine
from coembed.solvers.sweeps import with_queries

_SINGLE_PRECISION_TOL = 1e-5  # A smaller gap is lost in float32 rounding.
_STEPS_WHILE_GROWING = 2
_STEPS_PER_ROUND = 4
_LONG_ROUND = 6  # Where only the first-order bound holds, L-BFGS can tell when to end sooner.
_STEPS_AT_CAP = 50
_SETTLED = 0.1  # At the rank cap, stop when a step gains less than this share of `tol`.
_ROUGHLY_SETTLED = 1.0
_SLOW_ROUND = 0.5  # A trial ends on a round that gains less than this share of the gap it wants.
_LAST_ROUND = 2.0  # The same share for a trial by rows, whose gains fall far more quickly.
_SHARE_OF_GAP = 0.5  # L-BFGS ends a round where its own guess is this share of the wanted gap.
_FIRST_STAGE_GAP = 0.02
_LEAST_SHARPENING = 0.25
_FREE_SETTLED = 1e-5
_FILTERS, _ROUGH_FILTERS = 2, 1
_SWEEPS_IN_A_TRIAL, _MOST_SWEEPS = 3, 16
_PATIENCE = 4  # Rounds without progress that count as a stall.


@dataclass(frozen=True, eq=False)
class FactoredProblem:
    """An objective, solved for any `lam` by growing and refining its factors."""

    objective: Objective

    def lam_max(self, seed: int, deadline: float = math.inf) -> float:
        """Estimate the least `lam` at which every block is zero."""
        zero = self.objective.model.zero(working_precision(self.objective, tol=1.0))
        zero = placed(self.objective, zero)
        if zero.free.size:
            zero = self._with_free_fitted(zero, deadline)
        gradients = self.objective.linearise(zero).block_gradients
        largest = 0.0
        for gradient, block in zip(gradients, zero.blocks, strict=True):
            finder = SubspaceIteration(1, np.random.default_rng(seed))
            finder.n_iterations = 4
            largest = max(largest, finder.survey(gradient, block, 0).outside.values.max(initial=0))
        return float(largest)

    def _with_free_fitted(self, zero: Parameters, deadline: float) -> Parameters:
        gains: list[float] = []

        def keep_going(decrease: float) -> bool:
            gains.append(decrease)
            return len(gains) < _STEPS_AT_CAP and decrease > _FREE_SETTLED * sum(gains)

        return refine(self.objective, zero, 1.0, keep_going, Plan(deadline))

    def solve(
        self,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback | None = None,
    ) -> Solution[Parameters]:
        """Minimise the objective from `start` (or zero), and certify the result."""
        return _Run(self.objective, lam, start, options, report, rough=False).to_certificate()

    def approach(
        self,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback | None = None,
    ) -> Parameters:
        """Get near the optimum without proving it, as a search over settings needs."""
        return _Run(self.objective, lam, start, options, report, rough=True).to_estimate()

    def certify(
        self, lam: float, at: Parameters, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        """Judge any parameters, under the objective at this `stage`."""
        staged = self.objective if stage is None else self.objective.at_stage(stage)
        return certify(staged, placed(staged, at), lam, options).judged(options.tol, stop)


def working_precision(objective: Objective, tol: float) -> Precision:
    """Choose float32 unless the gap, or the fourth power of the gradient, would be lost in it."""
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):  # An overflow is out of range, too.
        gradients = objective.linearise(objective.model.zero(SINGLE)).block_gradients
        probes = (g.product(random.standard_normal((g.shape[1], 1), SINGLE)) for g in gradients)
        in_range = 1e-4 < max(np.linalg.norm(probe) for probe in probes) < 1e7
    return SINGLE if in_range and tol >= _SINGLE_PRECISION_TOL else DOUBLE


class _StallCounter:
    """Counts the rounds since the objective or the estimated gap last improved."""

    def __init__(self) -> None:
        self.idle_rounds = 0
        self._best_value = self._best_gap = math.inf

    def note(self, value: float, gap: float, noise: float) -> None:
        if value < self._best_value - noise or gap < 0.95 * self._best_gap:
            self.idle_rounds = 0
            self._best_value = min(self._best_value, value)
            self._best_gap = min(self._best_gap, gap)
        else:
            self.idle_rounds += 1


class _Run:
    """The state of one solve."""

    def __init__(
        self,
        objective: Objective,
        lam: float,
        start: Parameters | None,
        options: Options,
        report: ProgressCallback | None,
        rough: bool,
    ) -> None:
        self.rough = rough
        self.least_gain = (_ROUGHLY_SETTLED if rough else _SETTLED) * options.tol
        # The gap lags far behind the objective without the loss's own curvature, and in sweeps.
        flat = objective.strong_convexity <= objective.ridge
        self.ends_on_progress = rough and (flat or objective.sum_of_squares)
        # Such a trial estimates no gap, and ends without a last survey.
        self.quick = rough and objective.by_rows
        self.objective, self.lam, self.options, self.report = objective, lam, options, report
        self.precision = working_precision(objective, options.tol)
        self.parameters = placed(objective, objective.model.zero(self.precision))
        random = np.random.default_rng(options.seed)
        how = options.max_rank, random, not self.quick
        self.finders = [SubspaceIteration(*how) for _ in self.parameters.blocks]
        self.watch = _StallCounter()
        self.rounds = 0
        self.value = self.gap = math.inf  # Running estimates; the gap is unknown while growing.
        self.reserve = 0.0  # Seconds to keep for the last certificate.
        self.timed_out = False
        self.stage_gap = _FIRST_STAGE_GAP if objective.staged else 0.0
        self.outside: list[SingularPairs] | None = None  # Of the survey that ended a descent.
        self.share_of_gap = _SHARE_OF_GAP
        self.settled = False  # The last step of refinement gained too little to matter.
        if start is not None:
            if len(start.blocks[0].left) < len(self.parameters.blocks[0].left):
                start = with_queries(objective, start, lam)
            start = placed(objective, start).astype(self.precision)
            self.parameters = start.balanced().truncated(options.max_rank)
        if (start is not None or self.parameters.free.size) and not (rough and options.late):
            # Unfitted biases would make many directions look useful that are not.
            self.value = objective.value(self.parameters, lam)
            self._refine(self._steps_towards(options.tol))

    def to_estimate(self) -> Parameters:
        self._descend_in_stages(self.options.tol)
        return returned(self.objective, self.parameters, lasting=False)

    def to_certificate(self) -> Solution[Parameters]:
        target = tol = self.options.tol
        checks = 0
        while True:
            stop, checks = self._descend_in_stages(target), checks + 1
            estimate, began = self.gap, time.monotonic()
            fix(self.parameters)
            hints = None if stop else self.outside
            bracket = certify(self.objective, self.parameters, self.lam, self.options, hints)
            self.reserve = time.monotonic() - began
            self.value, self.gap = bracket.objective, bracket.gap
            self._tell()
            if not (stop or bracket.meets(tol)) and (self._out_of_time() or checks == MAX_CHECKS):
                stop = "budget"
            if status := "optimal" if bracket.meets(tol) else stop:
                stalled = self.watch.idle_rounds >= _PATIENCE
                certificate = bracket.certificate(status)
                stage = self.objective.stage() if self.objective.staged else None
                point = returned(self.objective, self.parameters, lasting=True)
                return Solution(point, certificate, stalled, self.timed_out, stage)
            # The estimate was too hopeful, perhaps because the scouts missed a direction.
            share = min(0.7 * tol / max(bracket.gap, tol), 0.5)
            # A probabilistic bound that cannot close stays coarse, and overstates the gap.
            target = estimate * (share if bracket.bound == "exact" else 0.7)
            for finder in self.finders:
                finder.n_iterations = min(2 * finder.n_iterations, 16)

    def _descend_in_stages(self, target: float) -> Status | None:
        """Descend, sharpening the objective until it is within half of `tol` of the true one."""
        allowed = self.options.tol / 2
        while True:
            # A stage that is not the last need only be solved about as well as it is posed.
            stop = self._descend(max(target, self.stage_gap))
            if stop == "budget" and (self.timed_out or self.watch.idle_rounds < _PATIENCE):
                return stop
            distortion = self.objective.distortion(self.parameters)
            value = max(self.value + distortion.to_true, 1e-300)
            error = abs(distortion.to_true - distortion.to_floor) / value
            if max(error, distortion.violation) <= allowed:
                if stop or self.stage_gap <= target:
                    return stop
                self.stage_gap = 0.0
                continue
            if self._out_of_time():
                return "budget"
            # What smoothing adds to the gap falls about as the square of its width.
            wanted = math.sqrt(0.7 * allowed * value / max(distortion.smoothing_gap, 1e-300))
            share = min(max(wanted, _LEAST_SHARPENING), 1.0)
            self.objective = self.objective.sharpened(self.parameters, share, allowed)
            self.stage_gap = min(max(error, distortion.violation) / 4, _FIRST_STAGE_GAP)
            self.watch = _StallCounter()
            self._refine(_STEPS_PER_ROUND)

    def _descend(self, target: float) -> Status | None:
        """Run rounds until the estimated gap is below `target` (None), or say what stopped them."""
        before = math.inf
        # However late it is, a last fit gets one round, rather than no directions at all.
        bare = not (self.rough or self.rounds or self.parameters.rank)
        while self.rounds < MAX_ROUNDS and (not self._out_of_time() or bare):
            bare = False
            self.rounds += 1
            point, surveys = self._survey()
            growing = math.isinf(self.gap)
            capped = any(survey.capped for survey in surveys)
            self.outside = None
            if self.gap < target:
                self.outside = [survey.outside for survey in surveys]
                return None
            gain, before = before - self.value, self.value
            if self.ends_on_progress and not growing and gain < _SLOW_ROUND * target * self.value:
                return None
            if capped and self.settled and not any(survey.n_new for survey in surveys):
                return "rank_limit"
            if self._stalled():
                return "rank_limit" if capped else "budget"
            moved, self.value = reweigh(self.objective, self.lam, point, surveys)
            self.parameters = moved.astype(self.precision)
            del point, surveys, moved  # Several copies of the factors.
            full = any(block.rank >= self.options.max_rank for block in self.parameters.blocks)
            if self._out_of_time():
                self.parameters = self.parameters.balanced()
                self._keep()
            elif full and (growing or capped):
                self._refine(_STEPS_AT_CAP, until_settled=True)
            else:
                self._refine(self._steps_towards(target), target=0.0 if growing else target)
            if self.quick and not self.timed_out:
                if full and self.parameters.rank >= self.options.max_rank:
                    return "rank_limit"
                if before - self.value < _LAST_ROUND * target * self.value:
                    return None
        return "budget"

    def _steps_towards(self, target: float) -> int:
        """Plan the steps of a round."""
        if self.quick:
            return _SWEEPS_IN_A_TRIAL
        if math.isinf(self.gap):
            return _STEPS_PER_ROUND if self.objective.by_rows else _STEPS_WHILE_GROWING
        if self.objective.by_rows:  # A sweep costs far less than a survey, and halves the gap.
            excess = self.gap / target if target > 0 else math.inf
            return round(min(2 + math.log2(max(excess, 1.0)), _MOST_SWEEPS))
        # Many rounds mean a hard problem, where L-BFGS should keep its memory longer.
        guesses = not (self.objective.sum_of_squares or self.objective.strong_convexity)
        steps = _LONG_ROUND if guesses else _STEPS_PER_ROUND
        return min(steps << self.rounds // 8, _STEPS_AT_CAP)

    def _survey(self) -> tuple[Linearisation, list[GradientSpectrum]]:
        """Look at the gradient in every block, and bring the running estimates up to date."""
        began = time.monotonic()
        point = self.objective.linearise(self.parameters)
        self.value = point.smooth + self.objective.penalty(self.parameters, self.lam)
        large = choose_bound(point, self.options) == "probabilistic"
        filters = (
            _ROUGH_FILTERS * large if self.rough else _FILTERS * (large or self.objective.by_rows)
        )
        blocks = zip(self.finders, point.block_gradients, self.parameters.blocks, strict=True)
        surveys = [finder.survey(g, block, self.lam, filters) for finder, g, block in blocks]
        bound: Bound | None = None if self.rough else "probabilistic" if large else "exact"
        self.gap = estimate_gap(self.objective, self.lam, point, surveys, bound, self.options.tol)
        if not self.rough:
            self.reserve = max(self.reserve, 3 * (time.monotonic() - began))
        self._tell()
        return point, surveys

    def _stalled(self) -> bool:
        """Say whether rounding has stopped progress. In float32, change to float64 instead."""
        noise = 16 * float(np.finfo(self.precision).eps) * self.value
        self.watch.note(self.value, self.gap, noise)
        if self.precision == SINGLE and self.watch.idle_rounds >= _PATIENCE // 2:
            self.precision, self.watch = DOUBLE, _StallCounter()
        return self.watch.idle_rounds >= _PATIENCE

    def _refine(self, max_steps: int, until_settled: bool = False, target: float = 0.0) -> None:
        steps = 0

        def keep_going(decrease: float) -> bool:
            nonlocal steps
            steps += 1
            self.value -= decrease
            self.settled = decrease < self.least_gain * self.value
            self._tell()
            return not (steps >= max_steps or (until_settled and self.settled))

        if self.parameters.rank or self.parameters.free.size:
            plan = Plan(
                deadline=self.options.deadline - self.reserve,
                n_steps=None if until_settled else max_steps,
                slack=self.share_of_gap * target * self.value if target else -math.inf,
            )
            self.parameters = refine(self.objective, self.parameters, self.lam, keep_going, plan)
            if target and steps < max_steps:  # If another round follows, that was too soon.
                self.share_of_gap /= 4
            self._keep()

    def _out_of_time(self) -> bool:
        self.timed_out = time.monotonic() + self.reserve >= self.options.deadline
        return self.timed_out

    def _keep(self) -> None:
        if self.options.keep is not None:
            self.options.keep(self.parameters)

    def _tell(self) -> None:
        if self.report is not None:
            gap = None if math.isinf(self.gap) else self.gap
            self.report(Progress("fit", self.lam, self.parameters.rank, self.value, gap))
