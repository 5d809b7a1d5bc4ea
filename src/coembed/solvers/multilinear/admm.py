"""ADMM on dense tensors, with one copy for each penalised unfolding.

Overlapped penalties make every copy equal W. Latent ones make the copies sum to W.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, Progress, ProgressCallback, Status
from coembed.core.parallel import run_chunks
from coembed.linalg.unfolding import (
    Modes,
    Shape,
    fold,
    map_spectrum,
    spectrum,
    spectrum_bounds,
    unfold,
)
from coembed.models.tensors import DenseTensor, Estimate
from coembed.penalties.envelope import Envelope
from coembed.penalties.norms import SupportNorm
from coembed.solvers.certify import Bounds
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution, Stage

_MAX_ITERATIONS = 20_000
_ADAPT_EVERY = 4
_MAX_ADAPTATIONS = 50
_IMBALANCE = 3.0
_RELAXATION = 1.6
_ROUGH_GAP = 0.02
_PATIENCE = 1000  # Iterations without a smaller gap that count as a stall.
_THREADED_CELLS = 20_000


def _total(tensors: list[FloatArray]) -> FloatArray:
    return reduce(np.add, tensors)


@dataclass(frozen=True, eq=False)
class ConsensusProblem(ABC):
    """``F(W) + lam R(W)`` for a convex F.

    R is the weighted sum of `penalty` over unfoldings: of W, or if `latent` of its best parts.
    """

    weights: dict[Modes, float]
    penalty: SupportNorm | Envelope
    latent: bool

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """Of W."""

    @abstractmethod
    def downhill(self, tensor: FloatArray) -> FloatArray:
        """Return minus the gradient of F."""

    @abstractmethod
    def first_beta(self, lam: float) -> float:
        """Return the weight with which copies are first held together."""

    @abstractmethod
    def nearest(self, pull: FloatArray, stiffness: float, start: FloatArray) -> FloatArray:
        """Minimise ``F(W) - <pull, W> + stiffness/2 |W|^2``, at least roughly."""

    def feasible(self, tensor: FloatArray) -> FloatArray:
        """Return the nearest tensor at which F is 0, which ``lam = 0`` asks for."""
        raise NotImplementedError

    @abstractmethod
    def bracket(self, lam: float, at: DenseTensor, exact: bool) -> Bounds:
        """Bracket the optimum from any estimate and multipliers."""

    def settled(self, at: DenseTensor, multipliers: list[FloatArray]) -> DenseTensor:
        """Return an iterate as it is judged and kept."""
        return at

    def spectra(self, tensors: list[FloatArray]) -> list[tuple[FloatArray, float]]:
        pairs = zip(tensors, self.weights.items(), strict=True)
        return [(spectrum_bounds(unfold(each, modes)), weight) for each, (modes, weight) in pairs]

    def dual_norms(self, tensors: list[FloatArray]) -> list[float]:
        """Return the dual norm of each tensor's unfolding over its weight."""
        norm = self.penalty if isinstance(self.penalty, SupportNorm) else SupportNorm()
        return [norm.dual(values) / weight for values, weight in self.spectra(tensors)]

    def lam_max(self, seed: int, deadline: float = math.inf) -> float:
        dual_norms = self.dual_norms([self.downhill(np.zeros(self.shape))] * len(self.weights))
        if self.latent or not min(dual_norms):
            return max(dual_norms)
        radius = self.penalty.alpha if isinstance(self.penalty, Envelope) else 1.0
        return radius / sum(1 / each for each in dual_norms)

    def shares(self, at: DenseTensor, gradient: FloatArray) -> list[FloatArray]:
        """Return each unfolding's `gradient`: if not `latent`, multipliers moved to sum to it."""
        if self.latent:
            return [gradient] * len(self.weights)
        lack = (gradient - _total(at.multipliers)) / len(at.multipliers)
        return [each + lack for each in at.multipliers]

    def size_of(self, at: DenseTensor, exact: bool) -> float:
        """Return R."""
        parts = at.parts if self.latent else at.parts * len(self.weights)
        return sum(
            weight * self.penalty.value(spectrum(unfold(part, modes), exact))
            for part, (modes, weight) in zip(parts, self.weights.items(), strict=True)
        )

    def certify(
        self, lam: float, at: Estimate, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        if not isinstance(at, DenseTensor):
            raise TypeError("The estimate is not dense.")
        return self.bracket(lam, at, exact=True).judged(options.tol, stop)

    def approach(
        self,
        lam: float,
        start: Estimate | None,
        options: Options,
        report: ProgressCallback | None,
        gap: float = _ROUGH_GAP,
    ) -> DenseTensor:
        iteration = _Iteration(self, lam, start)
        return iteration.estimate() if options.late else iteration.run(gap, options, report)[0]

    def solve(
        self, lam: float, start: Estimate | None, options: Options, report: ProgressCallback | None
    ) -> Solution[Estimate]:
        # The last check is exact, and may differ from the running ones in the eighth digit.
        at, stalled = _Iteration(self, lam, start).run(0.99 * options.tol, options, report)
        late, certificate = options.late, self.certify(lam, at, options, "budget")
        if late and report is not None:
            report(Progress("fit", lam, max(at.ranks), certificate.objective, certificate.gap))
        return Solution(at, certificate, stalled, late)


class _Iteration:
    """The state of one solve."""

    def __init__(self, problem: ConsensusProblem, lam: float, start: Estimate | None) -> None:
        self.problem, self.lam = problem, lam
        count = len(problem.weights)
        zero: FloatArray = np.zeros(problem.shape)
        self.tensor, self.ranks = zero, (0,) * count
        self.copies, self.multipliers = [zero] * count, [zero] * count
        if isinstance(start, DenseTensor) and start.parts[0].shape == zero.shape:
            self.tensor = start.dense()
            if problem.latent and len(start.parts) == count:
                gradient = problem.downhill(self.tensor)
                self.copies, self.multipliers = start.parts, [gradient] * count
            elif not problem.latent and len(start.multipliers) == count:
                self.copies, self.multipliers = [self.tensor] * count, start.multipliers
        self.beta: float

    def _update_tensor(self) -> list[FloatArray]:
        """Minimise over W, and return what each copy should equal."""
        problem, count = self.problem, len(self.copies)
        pulls = np.subtract(_total(self.copies), _total(self.multipliers) / self.beta)
        if not self.lam:
            self.tensor = problem.feasible(pulls / count)
            return [self.tensor] * count
        if not problem.latent:
            self.tensor = problem.nearest(self.beta * pulls, count * self.beta, self.tensor)
            return [self.tensor] * count
        self.tensor = problem.nearest(self.beta / count * pulls, self.beta / count, self.tensor)
        share = (self.tensor - pulls) / count
        pairs = zip(self.copies, self.multipliers, strict=True)
        return [copy - multiplier / self.beta + share for copy, multiplier in pairs]

    def _step(self, adapt: bool) -> bool:
        """Do one iteration, and say whether the penalty changed."""
        problem, beta, aims = self.problem, self.beta, self._update_tensor()
        splits = list(problem.weights.items())

        def shrink(k: int) -> tuple[FloatArray, FloatArray, int, list[float]]:
            (modes, weight), old = splits[k], self.copies[k]
            moved = _RELAXATION * aims[k]
            moved += (1 - _RELAXATION) * old
            moved += self.multipliers[k] / beta
            amount = (self.lam or 1.0) * weight / beta
            matrix, rank = map_spectrum(
                unfold(moved, modes), lambda v: problem.penalty.prox(v, amount)
            )
            copy = np.ascontiguousarray(fold(matrix, modes, moved.shape))
            moved -= copy
            gauged = (aims[k] - copy, aims[k], copy, copy - old, moved) if adapt else ()
            return copy, beta * moved, rank, [float(np.vdot(each, each)) for each in gauged]

        threaded, everyone = self.tensor.size >= _THREADED_CELLS, range(len(splits))
        results = run_chunks(shrink, everyone) if threaded else list(map(shrink, everyone))
        copies, multipliers, self.ranks, squares = zip(*results, strict=True)
        self.copies, self.multipliers = list(copies), list(multipliers)
        if adapt:
            apart, aim, copy, change, force = np.sqrt(np.sum(squares, axis=0))
            primal, dual = apart / max(aim, copy, 1e-300), change / max(force, 1e-300)
            if max(primal, dual) > _IMBALANCE * min(primal, dual):
                self.beta *= 2.0 if primal > dual else 0.5
        return self.beta != beta

    def estimate(self) -> DenseTensor:
        if self.problem.latent:
            return self.problem.settled(DenseTensor(self.copies, [], self.ranks), self.multipliers)
        tensor, penalty = np.ascontiguousarray(self.tensor), self.problem.penalty
        if isinstance(penalty, Envelope):  # On the sphere itself, rounding would count as rank.
            radius = penalty.alpha * (1 - 1e-10)
            tensor = tensor * (radius / max(float(np.linalg.norm(tensor)), radius))
        at = DenseTensor([tensor], self.multipliers, self.ranks)
        return self.problem.settled(at, self.multipliers)

    def run(
        self, tol: float, options: Options, report: ProgressCallback | None
    ) -> tuple[DenseTensor, bool]:
        """Return the best iterate that was checked, and whether progress had stalled.

        Past the deadline there is no time for a check, so the latest iterate is returned.
        """
        self.beta = self.problem.first_beta(self.lam)
        best, least, found_at, n_changes, next_check = self.estimate(), math.inf, 0, 0, 8
        for count in range(1, _MAX_ITERATIONS + 1):
            n_changes += self._step(count % _ADAPT_EVERY == 0 and n_changes < _MAX_ADAPTATIONS)
            if options.late:
                return self.estimate(), False
            if count < next_check:
                continue
            next_check, at = count + 6 + count // 16, self.estimate()
            bracket = self.problem.bracket(self.lam, at, exact=False)
            if bracket.gap <= least:
                found_at = count if bracket.gap < 0.99 * least else found_at
                best, least = at, bracket.gap
            if report is not None:
                report(Progress("fit", self.lam, max(at.ranks), bracket.objective, bracket.gap))
            if options.keep is not None:
                options.keep(at)
            if least <= tol or options.late or count > found_at + _PATIENCE:
                break
        return best, count > found_at + _PATIENCE
