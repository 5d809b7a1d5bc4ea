"""The penalties and settings that `"auto"` may choose for a tensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, rounded
from coembed.core.certificate import ProgressCallback
from coembed.models.offsets import Offsets
from coembed.models.tensors import Estimate
from coembed.solvers.options import Options
from coembed.solvers.problem import Problem
from coembed.tasks.tensors.model import FIXED_RANK, TensorSettings
from coembed.tasks.tensors.objective import default_rank
from coembed.tasks.tensors.values import Values
from coembed.training.search import Candidate, TrialFit

_MOST_GAIN = 3.0
_WORTH_RESCALING = 0.998  # Of the squared error without it.
_STEP = {"alpha": 1.25, "smoothness": 4.0, "delta": 3.0, "mode_weights": 3.0}


@dataclass(frozen=True, eq=False)
class TensorFits:
    """One candidate's estimate on each fold, and the factor that best undoes its shrinkage."""

    estimates: list[Estimate]
    gain: float


@dataclass(eq=False)
class TensorSpace:
    """Each of `candidate_settings` gets a path in `lam`, and the best is then tuned on `axes`."""

    data: Values
    folds: list[IntArray]
    candidate_settings: list[TensorSettings]
    axes: list[str]
    metric: str
    rescale: bool
    max_rank: int | None
    _built: tuple[TensorSettings, list[tuple[Problem[Estimate], Values, Offsets]]] | None = None
    unrelated_starts = True
    judged_on = None

    @property
    def growth(self) -> float:
        return self.data.values.size / (self.data.values.size - self.folds[0].size)

    def _parts(self, settings: TensorSettings) -> list[tuple[Problem[Estimate], Values, Offsets]]:
        """Return each fold's problem, held-out values and offsets."""
        if self._built is None or self._built[0] != settings:
            self._built = settings, []
            for held_out in self.folds:
                rest = self.data.take(np.delete(np.arange(self.data.values.size), held_out))
                offsets = rest.offsets(settings)
                problem = rest.problem(offsets, settings)
                self._built[1].append((problem, self.data.take(held_out), offsets))
        return self._built[1]

    def starts(self) -> list[TensorSettings]:
        return self.candidate_settings

    def lam_max(self, settings: TensorSettings, seed: int) -> float:
        top = self._parts(settings)[0][0].lam_max(seed)
        return 4 * top if settings.penalty in FIXED_RANK else top

    def walk(
        self, start: Candidate[TensorSettings], axis: str, sign: int
    ) -> Iterator[Candidate[TensorSettings]]:
        settings, lam = start.settings, start.lam
        if axis == "biases":
            yield Candidate(replace(settings, biases=sign < 0), lam)
            return
        if axis == "mode_weights":
            yield from self._pair_weights(start, _STEP[axis] ** sign)
            return
        for _ in range(4 * bool(getattr(settings, axis))):
            factor = _STEP[axis] ** sign
            if axis == "alpha":
                settings = replace(settings, alpha=rounded(settings.alpha * factor))
                lam *= factor
            elif axis == "delta":  # The loss's slopes, which lam stands against, grow with it.
                settings = replace(settings, delta=rounded(settings.delta * factor))
                lam *= math.sqrt(factor)
            else:
                settings = replace(settings, smoothness=rounded(settings.smoothness * factor))
            yield Candidate(settings, lam)

    def _pair_weights(
        self, start: Candidate[TensorSettings], factor: float
    ) -> Iterator[Candidate[TensorSettings]]:
        """Charge more, or less, for all pairs of modes but the largest."""
        if start.settings.penalty != "pairwise":
            return
        weights = list(start.settings.weights(self.data.measurement.shape).values())
        main = int(np.argmin(weights))
        for _ in range(3):
            weights = [w if k == main else rounded(w * factor) for k, w in enumerate(weights)]
            yield Candidate(replace(start.settings, mode_weights=weights), start.lam)

    def attempt(
        self,
        candidate: Candidate[TensorSettings],
        start: TensorFits | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[TensorFits]:
        settings, measurement = candidate.settings, self.data.measurement
        options = replace(options, max_rank=self.max_rank or default_rank(measurement, settings))
        estimates, truths, guesses = [], [], []
        for fold, (problem, held_out, offsets) in enumerate(self._parts(settings)):
            warm = None if start is None else start.estimates[fold]
            estimates.append(problem.approach(candidate.lam, warm, options, report))
            truths.append(held_out.left_by(offsets))
            guesses.append(held_out.guess(estimates[-1], offsets))
        truth, guess = np.concatenate(truths), np.concatenate(guesses).astype(np.float64)
        gain = _best_gain(truth, guess) if self.rescale else 1.0
        errors = np.abs(truth - gain * guess)
        # Held-out outliers would drown the differences between candidates.
        errors = (errors.clip(max=1) if self.data.loss.robust else errors) * self.data.scale
        ranks, shape = estimates[0].ranks, measurement.shape
        if settings.penalty in FIXED_RANK:
            full = bool(np.abs(guess).max() > 1e-3 * np.abs(truth).max())
            rank = max(ranks) * full
        else:
            rank, room = sum(ranks), sum(map(min, settings.blocks(shape)))
            full = settings.is_convex(len(shape)) and rank >= room
            full |= max(ranks) >= options.max_rank
        scores = -(errors**2) if self.metric == "rmse" else -errors
        return TrialFit(rank, full, scores, TensorFits(estimates, gain))


def _best_gain(truth: FloatArray, guess: FloatArray) -> float:
    """Return the factor that best undoes the shrinkage of `guess`, or 1 if that hardly helps."""
    gain = min(max(float(truth @ guess) / max(float(guess @ guess), 1e-300), 1.0), _MOST_GAIN)
    before, after = np.sum((truth - guess) ** 2), np.sum((truth - gain * guess) ** 2)
    return rounded(gain) if after < _WORTH_RESCALING * before else 1.0
