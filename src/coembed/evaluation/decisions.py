"""A tagger's held-out scores, and the cut-offs that are tuned on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.evaluation.labels import (
    Calibration,
    Judged,
    Signs,
    log_losses,
    or_neutral,
    ratio,
)

_MOST_CELLS = 1 << 22
_N_BEST, _N_OTHERS = 192, 64
_STEP = 0.1
_CUTS = np.arange(-120, 61) * _STEP
_TRUST = 0.1  # In a cell's probability, beside its label.
_BLUR = 0.7  # In log-odds. One label's few rows give a ragged curve, whose peak is chance.
_POOLED_BLUR = 0.1
_BORROWED_ROWS = 10  # A label's curve is averaged with that of all, as if that had so many.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """(rows, cells) scores, with each cell's sign and label.

    Of very many labels a row keeps the true and the best, and a sample of the others. Then `counts`
    says for how many labels each column stands.
    """

    scores: FloatArray
    signs: Signs
    labels: IntArray
    counts: FloatArray | None
    n_labels: int
    levels: FloatArray | None  # Of each cell's label, in the rows that its score was fitted on.

    @classmethod
    def of(
        cls,
        blocks: Iterable[tuple[FloatArray, Signs, FloatArray]],
        shape: tuple[int, int],
        tilted: bool,
    ) -> Self:
        """Join blocks of scores, each with its signs and `label_levels`, into one of `shape`."""
        n_labels, parts = shape[1], []
        thin = shape[0] * n_labels > _MOST_CELLS and n_labels > 2 * (_N_BEST + _N_OTHERS)
        for scores, signs, levels in blocks:
            labels = (
                _thinned(scores, signs)
                if thin
                else np.tile(np.arange(n_labels, dtype=np.int32), (len(scores), 1))
            )
            cells = (np.take_along_axis(each, labels, 1) for each in (scores, signs))
            parts.append((*cells, labels, levels[labels]))
        scores, signs, labels, levels = map(np.vstack, zip(*parts, strict=True))
        counts = np.repeat([1, (n_labels - _N_BEST) / _N_OTHERS], [_N_BEST, _N_OTHERS])
        return cls(
            scores, signs, labels, counts if thin else None, n_labels, levels if tilted else None
        )

    def calibration(self, single: bool, keep_threshold: bool) -> Calibration:
        cells = self.scores, self.signs
        return Calibration.of(*cells, single, keep_threshold, self.counts, self.levels)

    def values(self, calibration: Calibration, name: str, k: int) -> FloatArray:
        """Return the values whose mean is the measure `name`."""
        margins = calibration.margins(self.scores, self.levels)
        if name == "log_loss":
            return log_losses(margins, self.signs, calibration.single, self.counts)
        return or_neutral(name, Judged(margins, self.signs, calibration.single).values(name, k))

    def cutoffs(
        self, calibration: Calibration, decision: str, frequencies: FloatArray
    ) -> FloatArray | None:
        """Return the margin that each label must exceed, or None where that is 0 for all."""
        margins = calibration.margins(self.scores.astype(np.float64), self.levels)
        if calibration.single:  # Micro-F1 is then the accuracy, which the best label maximises.
            return self._handicaps(margins, frequencies) if decision == "macro_f1" else None
        if decision == "hamming":
            return None
        known = self.signs != 0
        margins, labels = margins[known], self.labels[known]
        truth = (1 - _TRUST) * (self.signs[known] > 0) + _TRUST * calibration.probabilities(margins)
        if decision == "micro_f1":
            curve = _f1_curves(margins, truth, np.zeros_like(labels), 1, _POOLED_BLUR)
            return np.full(self.n_labels, _CUTS[curve.argmax()])
        curves = _f1_curves(margins, truth, labels, self.n_labels, _BLUR)
        sizes = np.bincount(labels, truth, self.n_labels)[:, None]
        best = (sizes * curves + _BORROWED_ROWS * curves.mean(axis=0)).argmax(axis=1)
        return np.asarray(_CUTS[best])

    def _handicaps(self, margins: FloatArray, frequencies: FloatArray) -> FloatArray:
        """Hold back frequent classes, by the power of their frequency that is best for macro-F1."""
        logs = np.log(np.maximum(frequencies, 1e-9) / frequencies.max())
        rows = np.arange(len(margins))
        n_yes = np.bincount(self.labels[self.signs > 0], minlength=self.n_labels)

        def macro_f1(power: float) -> float:
            best = rows, (margins - power * logs[self.labels]).argmax(axis=1)
            hits = np.bincount(self.labels[best], self.signs[best] > 0, self.n_labels)
            n_chosen = np.bincount(self.labels[best], minlength=self.n_labels)
            return float(ratio(2 * hits, n_yes + n_chosen).mean())

        handicaps: FloatArray = max(np.linspace(0, 1, 11), key=macro_f1) * logs
        return handicaps


def _thinned(scores: FloatArray, signs: Signs) -> IntArray:
    """Return the labels that each row keeps."""
    n_rows, n_labels = scores.shape
    keys = np.where(signs > 0, np.inf, scores)
    best = np.argpartition(keys, -_N_BEST, axis=1)[:, -_N_BEST:]
    # The others are evenly spaced in their own order, from a start that moves with the row.
    spaced = np.arange(_N_OTHERS) + (np.arange(n_rows)[:, None] * 0.618034) % 1
    others = (spaced * (n_labels - _N_BEST) / _N_OTHERS).astype(np.int64)
    for taken in np.sort(best, axis=1).T:
        others += others >= taken[:, None]
    return np.hstack([best, others])


def _f1_curves(
    margins: FloatArray, truth: FloatArray, groups: IntArray, n_groups: int, blur: float
) -> FloatArray:
    """Return each group's F1 at each of `_CUTS`, blurred along them."""
    from scipy.ndimage import gaussian_filter1d

    width = _CUTS.size + 1
    bins = groups.astype(np.int64) * width + np.searchsorted(_CUTS, margins)

    def from_each_bin(values: FloatArray | None) -> FloatArray:
        sums = np.bincount(bins, values, n_groups * width).reshape(n_groups, width)
        return np.cumsum(sums[:, ::-1], axis=1, dtype=np.float64)[:, ::-1]

    hits, chosen = from_each_bin(truth), from_each_bin(None)
    f1 = ratio(2 * hits[:, 1:], chosen[:, 1:] + hits[:, :1])
    curves: FloatArray = gaussian_filter1d(f1, blur / _STEP, axis=1, mode="nearest")
    return curves
