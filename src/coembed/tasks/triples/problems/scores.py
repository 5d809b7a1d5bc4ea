"""A fit's scores for any queries."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.linalg.dense import multiply
from coembed.tasks.triples.objective.assembly import QueryBatch, history_terms
from coembed.tasks.triples.objective.columns import ColumnBasis
from coembed.tasks.triples.objective.recency import popularity_mix
from coembed.tasks.triples.paths.mix import MixedPaths, as_logits
from coembed.tasks.triples.problems.base import Fit, TripleProblem


@dataclass(frozen=True, eq=False)
class Scores:
    """Margins: a score less its query's threshold, or mean if the loss has none, less `cut`.

    `sides` may have more objects than the problem's own. With `paths`, those define the margins.
    """

    problem: TripleProblem
    fit: Fit
    sides: list[ColumnBasis]
    cut: float = 0.0
    paths: MixedPaths | None = None

    @property
    def n_targets(self) -> int:
        return self.sides[-1].size

    def asked(self, keys: IntArray, times: FloatArray | None = None) -> QueryBatch:
        """Without `times`, the queries come just after the last event."""
        events, settings = self.problem.assembly.events, self.problem.assembly.settings
        if times is None and events.times is not None:
            times = np.full(len(keys), np.nextafter(events.times.max(), np.inf))
        targets = np.append(np.arange(self.n_targets), [-1] * settings.thresholded)
        terms = history_terms(events, settings, keys, times)
        return QueryBatch(self.sides, keys, targets.astype(np.int64), terms)

    def lacks(self, keys: IntArray) -> IntArray:
        """Return the queries of which too little is known, and which get `popular` instead."""
        missing, graph = keys < 0, self.problem.assembly.events.graph
        return np.flatnonzero(missing.any(1) if graph else missing.all(1))

    def popular(self, keys: IntArray) -> FloatArray:
        """Return the popularity mix, lowered so that it says yes to nothing."""
        return popularity_mix(self.problem.assembly.events, keys, self.n_targets) - np.float32(1.01)

    def _of_low_rank(self, keys: IntArray, times: FloatArray | None) -> FloatArray:
        assembly, asked = self.problem.assembly, self.asked(keys, times)
        queries, targets = self.problem.vectors(self.fit, asked)
        scores = multiply(queries, targets.T)
        self.problem.rest(self.fit, asked, scores)
        if assembly.settings.thresholded:
            scores = scores[:, :-1] - scores[:, -1:]
        elif assembly.settings.loss != "squared":
            trained = assembly.events.trained_targets
            shares = np.bincount(trained, minlength=self.n_targets) / trained.size
            scores -= scores @ shares.astype(scores.dtype)[:, None]
        return scores

    def logits(self, keys: IntArray) -> FloatArray:
        """Return the low-rank part of what is mixed with paths."""
        return as_logits(self._of_low_rank(keys, None), self.problem.assembly.settings.loss)

    def __call__(self, keys: IntArray, times: FloatArray | None = None) -> FloatArray:
        if self.paths is None:
            scores = self._of_low_rank(keys, times)
            scores -= self.cut
        else:
            self.paths.mix_into(scores := self.logits(keys), keys, self.cut)
        if (others := self.lacks(keys)).size:
            scores[others] = self.popular(keys[others])
        return scores
