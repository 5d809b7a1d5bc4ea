"""How well labels are ranked and predicted, and turning margins into probabilities.

`margins` is (rows, labels), above its cut-off, or else 0, where a label is predicted. `signs` is 1
where it applies, -1 where it does not, and 0 where that is unknown, which no measure counts. Ties
are errors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coembed.core.arrays import BoolArray, FloatArray, IntArray, places_within
from coembed.core.codec import saved_as

Signs: TypeAlias = NDArray[np.int8]

SELECTION_METRICS = ("log_loss", "hamming", "exact_match", "f1", "precision", "auc")
LOWER_IS_BETTER = ("log_loss", "hamming")
_CALIBRATION_CELLS = 1 << 19


def calibration_stride(n_cells: int) -> int:
    """Return the step between the rows that suffice to calibrate on."""
    return -(-n_cells // _CALIBRATION_CELLS)


def label_levels(frequencies: FloatArray, n_rows: int) -> FloatArray:
    """Return the log of each label's frequency, kept off 0 by half a row."""
    levels: FloatArray = np.log(frequencies + 0.5 / n_rows)
    return levels


@saved_as("slope offset single tilt?")
@dataclass(frozen=True, slots=True)
class Calibration:
    """``slope * scores + offset + tilt * levels`` are log-odds, or for a `single` label, logits.

    The `label_levels` correct a penalty's way of holding back rare labels more than frequent ones.
    """

    slope: float
    offset: float
    single: bool
    tilt: float = 0.0

    @classmethod
    def of(
        cls,
        scores: FloatArray,
        signs: Signs,
        single: bool,
        keep_threshold: bool,
        counts: FloatArray | None = None,
        levels: FloatArray | None = None,
    ) -> Self:
        """Maximise the likelihood (Platt scaling), with a weak pull towards slope 1.

        `counts` says for how many labels each column stands. `levels` is shaped like `scores`.
        """
        from scipy.optimize import minimize

        stride = calibration_stride(scores.size)
        scores, signs = scores[::stride].astype(np.float64), signs[::stride]
        levels = None if levels is None else levels[::stride].astype(np.float64)

        def at(point: FloatArray) -> Any:
            return cls(float(np.exp(point[0])), float(point[1]), single, float(point[2:].sum()))

        def loss(point: FloatArray) -> tuple[float, FloatArray]:
            margins = (trial := at(point)).margins(scores, levels)
            if counts is None:
                chances = trial.probabilities(margins)
            elif single:
                chances = trial.probabilities(margins + np.log(counts))
            else:
                chances = trial.probabilities(margins) * counts
            errors = (chances - (signs > 0)) * (signs != 0)
            gradient = [trial.slope * np.vdot(errors, scores), errors.sum()]
            gradient += [] if levels is None else [np.vdot(errors, levels)]
            losses = log_losses(margins, signs, single, counts)
            return float(losses.sum() + point @ point / 2), np.array(gradient) + point

        bounds = [(-15.0, 8.0), (0.0, 0.0) if single or keep_threshold else (-50.0, 50.0)]
        bounds += [] if levels is None else [(-5.0, 5.0)]
        best: Self = at(
            minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
        )
        return best

    def margins(self, scores: FloatArray, levels: FloatArray | None = None) -> FloatArray:
        margins = self.slope * scores + self.offset
        return margins if levels is None or not self.tilt else margins + self.tilt * levels

    def probabilities(self, margins: FloatArray) -> FloatArray:
        from scipy.special import expit, softmax

        chances: FloatArray = softmax(margins, axis=1) if self.single else expit(margins)
        return chances


def log_losses(
    margins: FloatArray, signs: Signs, single: bool, counts: FloatArray | None = None
) -> FloatArray:
    """Return each row's negative log-likelihood. Columns that count for several are negatives."""
    from scipy.special import log_softmax

    if single:
        logits = margins if counts is None else margins + np.log(counts)
        cells = -log_softmax(logits, axis=1) * (signs > 0)
    else:
        cells = np.maximum(-signs * margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        cells *= signs != 0 if counts is None else (signs != 0) * counts
    totals: FloatArray = cells.sum(axis=1, dtype=np.float64)
    return totals


def predicted(margins: FloatArray, single: bool, cutoffs: FloatArray | None = None) -> BoolArray:
    """Return the labels that are predicted: all above their cut-offs, or the one furthest above."""
    margins = margins if cutoffs is None else margins - cutoffs
    if single:
        best: BoolArray = np.arange(margins.shape[1]) == margins.argmax(axis=1)[:, None]
        return best
    return margins > 0


def ratio(top: Any, bottom: Any) -> FloatArray:
    """Divide by a count, with 0 / 0 as 0."""
    shares: FloatArray = top / np.maximum(bottom, 1)
    return shares


@dataclass(frozen=True, eq=False)
class Judged:
    """Some rows' margins beside the truth."""

    margins: FloatArray
    signs: Signs
    single: bool
    cutoffs: FloatArray | None = None

    @cached_property
    def yes(self) -> BoolArray:
        return self.signs > 0

    @cached_property
    def chosen(self) -> BoolArray:
        chosen: BoolArray = predicted(self.margins, self.single, self.cutoffs) & (self.signs != 0)
        return chosen

    @cached_property
    def by_row(self) -> IntArray:
        """For each row, how many labels apply, are predicted, and both."""
        return self.counted(axis=1)

    def counted(self, axis: int) -> IntArray:
        cells = self.yes, self.chosen, self.yes & self.chosen
        return np.array([np.count_nonzero(each, axis=axis) for each in cells])

    @cached_property
    def ranked(self) -> tuple[IntArray, IntArray, IntArray]:
        """Each true label's row, column, and the false labels above it; a row's best come first."""
        rows, columns = np.nonzero(self.yes)
        order = np.lexsort((-self.margins[rows, columns], rows))
        rows, columns, width = rows[order], columns[order], self.signs.shape[1]
        false = np.sort(np.where(self.signs < 0, self.margins, -np.inf), axis=1)
        own, below = self.margins[rows, columns], np.zeros(rows.size, np.int64)
        for power in reversed(range(width.bit_length())):  # A binary search in each row.
            further = np.minimum(below + (1 << power), width)
            below = np.where(false[rows, further - 1] < own, further, below)
        return rows, columns, width - below

    def among_best(self, k: int) -> BoolArray:
        """Say which of the `ranked` labels are among their row's first `k`."""
        rows, _, above = self.ranked
        return places_within(rows) + above < k

    def values(self, name: str, k: int) -> FloatArray:
        """Return the values whose mean is the measure `name`. A row may have none."""
        if name == "log_loss":
            return log_losses(self.margins, self.signs, self.single)
        n_yes, n_chosen, hits = self.by_row
        wrong, n_rows = n_yes + n_chosen - 2 * hits, len(self.signs)
        if name == "hamming":
            return ratio(wrong * n_rows, np.count_nonzero(self.signs))
        if name == "exact_match":
            return np.where(wrong == 0, 1.0, 0.0)
        if name == "f1":
            return ratio(2 * hits, n_yes + n_chosen)
        harmonic = np.append(0, np.cumsum(1 / np.arange(1, self.signs.shape[1] + 1)))
        if name == "owa_prediction_error":  # A side's errors are its worst: they take 1, 1/2, ...
            errors: FloatArray = harmonic[n_yes - hits] + harmonic[n_chosen - hits]
            return errors
        rows, _, above = self.ranked
        if name == "precision":
            return ratio(np.bincount(rows, self.among_best(k), n_rows), k)
        n_no = np.count_nonzero(self.signs < 0, axis=1)
        both = n_yes * n_no > 0
        if name == "auc":
            shares: FloatArray = ratio(np.bincount(rows, above, n_rows), n_yes * n_no)[both]
            return 1 - shares
        owa: FloatArray = ratio(np.bincount(rows, harmonic[above], n_rows), harmonic[n_no])[both]
        return owa


def or_neutral(name: str, values: FloatArray) -> FloatArray:
    """Return the values of a measure, or where no row has one, what stands for them."""
    return values if values.size else np.array([0.5 if name == "auc" else 0.0])
