"""A softmax over all entities for each query, at the cost of those that its paths reach."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows
from coembed.linalg.lbfgs import minimise
from coembed.solvers.certify import Bounds

_MAX_STEPS = 2000
_ROUNDING = 1e-12  # As a share of the sums that are rounded.
_MOST_DOMINANT, _DOMINANCE = 32, 1e4


@dataclass(frozen=True, eq=False)
class AnswerRegression:
    """``sum_q c_q (log sum_t exp(s_qt) - s_qa) + sum_k e_k w_k^2 / 2``, with scores linear in w.

    The sum runs over query q's answer a, and over the entities that are not `known` for it. An
    entity's score is its row of `priors` times the first weights. If the query lists it as a cell,
    that cell's row of `evidence` times the other weights is added. A query's first cell is its
    answer, which is `known` too, and has a row of `answer_priors` in place of its own. No other
    cell is `known`.
    """

    priors: SparseRows  # (entities, first weights)
    answer_priors: SparseRows  # (queries, first weights)
    evidence: SparseRows  # (cells, other weights)
    starts: IntArray  # Each query's first cell, and the number of cells.
    targets: IntArray  # Each cell's entity.
    known: SparseRows  # (groups, entities), of ones
    groups: IntArray  # Each query's row of `known`.
    weights: FloatArray  # c
    ridges: FloatArray  # e

    @cached_property
    def _transposed(self) -> tuple[Any, ...]:
        return self.priors.T, self.answer_priors.T, self.evidence.T, self.known.T

    @cached_property
    def _by_entity(self) -> tuple[SparseRows, SparseRows]:
        """Which queries list an entity, other than as their answer, and which groups know it."""
        marks = np.ones(self.targets.size)
        marks[self.starts[:-1]] = 0
        shape = self.groups.size, self.known.shape[1]
        listed = sparse.csr_array((marks, self.targets, self.starts), shape=shape)
        return sparse.csr_array(listed.T), sparse.csr_array(self.known.T)

    def _dominant(self, odds: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the entities whose odds dwarf the others', and where each is an unlisted rival.

        Such rivals are otherwise summed as all entities less the known and the listed, and
        subtracting one of these would leave only rounding.
        """
        place = max(odds.size - 1 - _MOST_DOMINANT, 0)
        found = np.flatnonzero(odds > _DOMINANCE * np.partition(odds, place)[place])
        if not found.size:
            return found, np.zeros((0, self.groups.size))
        listed, known = (own[found].toarray() for own in self._by_entity)
        return found, 1 - listed - known[:, self.groups]

    def linearise(self, weights: FloatArray) -> tuple[float, FloatArray, float]:
        """Return the objective, its gradient, and the size of what cancels in the two."""
        first, others = np.split(weights, [self.priors.shape[1]])
        answers, counts = self.starts[:-1], np.diff(self.starts)
        levels = self.priors @ first
        top = levels.max()
        odds = np.exp(levels - top)
        own, gains = self.answer_priors @ first - top, self.evidence @ others
        own += gains[answers]
        with np.errstate(all="ignore"):  # The line search shortens a step that overflows.
            plain = odds.take(self.targets)
            plain[answers] = 0
            listed = np.exp(gains, out=gains)
            listed *= plain
            listed[answers] = np.exp(own)
            dominant, are_rivals = self._dominant(odds)
            large, odds[dominant] = odds[dominant], 0
            if dominant.size:
                plain = odds.take(self.targets)
                plain[answers] = 0
            rest = odds.sum() - (self.known @ odds)[self.groups] - np.add.reduceat(plain, answers)
            sums = np.add.reduceat(listed, answers) + np.maximum(rest, 0) + large @ are_rivals
            shares = self.weights / sums
            loss = float(self.weights @ (np.log(sums) - own))
            spread = shares.repeat(counts)
            listed *= spread
            plain *= spread
            listed[answers] -= self.weights
            by_prior, by_answer, by_evidence, by_known = self._transposed
            in_others, in_first = by_evidence @ listed, by_answer @ listed[answers]
            listed[answers] = 0
            listed -= plain
            in_levels = np.bincount(self.targets, listed, odds.size)
            by_group = np.bincount(self.groups, shares, self.known.shape[0])
            in_levels += odds * (shares.sum() - by_known @ by_group)
            in_levels[dominant] += large * (are_rivals @ shares)
            gradient = np.append(in_first + by_prior @ in_levels, in_others)
            value = loss + float(self.ridges @ weights**2) / 2
            size = float(odds.sum() * shares.sum() + self.weights @ (1 + np.abs(own)))
        return value if math.isfinite(value) else math.inf, gradient + self.ridges * weights, size

    def _excess(self, gradient: FloatArray) -> float:
        with np.errstate(all="ignore"):
            return float(gradient @ (gradient / self.ridges)) / 2

    def solve(self, tol: float, deadline: float = math.inf) -> FloatArray:
        """Return weights within the relative gap `tol`, unless time or steps run out."""
        gaps: list[float] = []

        def function(weights: FloatArray) -> tuple[float, FloatArray]:
            value, gradient, _ = self.linearise(weights)
            gaps.append(self._excess(gradient) - tol * value if value < math.inf else value)
            return value, gradient

        # At the optimum the model expects the features to vary about as they do over the answers.
        at_answers = sparse.hstack([self.answer_priors, self.evidence[self.starts[:-1]]], "csr")
        used = np.unique(at_answers.indices)
        spread = at_answers[:, used].toarray()
        spread -= self.weights @ spread / self.weights.sum()
        spread *= np.sqrt(self.weights)[:, None]
        inverse = np.linalg.inv(spread.T @ spread + np.diag(self.ridges[used]))

        def precondition(vector: FloatArray) -> FloatArray:
            found = vector / self.ridges
            found[used] = inverse @ vector[used]
            return found

        return minimise(
            function,
            np.zeros(self.ridges.size),
            precondition,
            lambda _: gaps[-1] > 0 and len(gaps) < _MAX_STEPS,
            deadline,
        )

    def certify(self, weights: FloatArray) -> Bounds:
        """Bracket the optimum from any `weights`, by the strong convexity that the ridge gives."""
        value, gradient, size = self.linearise(weights)
        if not math.isfinite(value + size + (excess := self._excess(gradient))):
            return Bounds(value, 0.0, "exact", 0.0)
        rounding = _ROUNDING * (value + size) * (1 + excess)
        return Bounds(value, max(value - excess - rounding, 0.0), "exact", 0.0)
