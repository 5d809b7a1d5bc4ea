"""Every measure of a tagger, added up over blocks of rows."""

import math
from collections import defaultdict

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, places_within
from coembed.evaluation.labels import Judged, or_neutral, ratio

_OF_ROWS = "exact_match", "log_loss", "auc", "owa_error", "owa_prediction_error"
_POWER, _SHIFT = 0.55, 1.5


def inverse_propensities(counts: FloatArray, n_rows: int) -> FloatArray:
    """Return each label's worth, from its count in training (Jain, Prabhu and Varma 2016)."""
    scale = max(math.log(n_rows) - 1, 0) * (_SHIFT + 1) ** _POWER
    worths: FloatArray = 1 + scale * (counts + _SHIFT) ** -_POWER
    return worths


class LabelMeasures:
    """`worths` are the labels' inverse propensities."""

    def __init__(self, k: int, worths: FloatArray) -> None:
        self._cuts, self._worths = sorted({1, k}), worths
        self._values: defaultdict[str, list[FloatArray]] = defaultdict(list)
        self._by_row: list[IntArray] = []
        self._by_label = np.zeros((3, worths.size), np.int64)
        self._gains = np.zeros((len(self._cuts), 2))  # Found, and the most that could be.
        self._n_cells = 0

    def add(self, block: Judged) -> None:
        for name in _OF_ROWS:
            self._values[name].append(block.values(name, 1))
        rows, columns, _ = block.ranked
        worths = self._worths[columns]
        ideal, places = worths[np.lexsort((-worths, rows))], places_within(rows)
        for gains, k in zip(self._gains, self._cuts, strict=True):
            self._values[f"precision@{k}"].append(block.values("precision", k))
            gains += worths[block.among_best(k)].sum(), ideal[places < k].sum()
        self._by_row.append(block.by_row)
        self._by_label += block.counted(axis=0)
        self._n_cells += int(np.count_nonzero(block.signs))

    def results(self) -> dict[str, float]:
        def mean(name: str) -> float:
            return float(or_neutral(name, np.concatenate(self._values[name])).mean())

        in_all = self._by_label.sum(axis=1)
        results = {"hamming": float(ratio(in_all @ [1, 1, -2], self._n_cells))}
        names = *_OF_ROWS[:3], *(f"precision@{k}" for k in self._cuts), *_OF_ROWS[3:]
        results |= {name: mean(name) for name in names}
        averages = {"micro": in_all, "macro": self._by_label, "row": np.hstack(self._by_row)}
        for average, (n_yes, n_chosen, hits) in averages.items():
            results[f"precision_{average}"] = float(np.mean(ratio(hits, n_chosen)))
            results[f"recall_{average}"] = float(np.mean(ratio(hits, n_yes)))
            results[f"f1_{average}"] = float(np.mean(ratio(2 * hits, n_yes + n_chosen)))
        pairs = zip(self._cuts, self._gains, strict=True)
        return results | {f"psp@{k}": float(ratio(*gains)) for k, gains in pairs}
