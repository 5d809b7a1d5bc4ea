"""The search and the last fit, where labels are fitted apart."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import SINGLE, IntArray, SparseRows
from coembed.features.encoder import Encoder
from coembed.features.kernel_map import KernelMap
from coembed.features.transfer import alike_features, selection
from coembed.models.parameters import Factors, Parameters
from coembed.tables.examples import label_ids
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.multilabel.objective import LabelSettings
from coembed.tasks.multilabel.per_label.problem import Design, LabelWeights, PerLabelProblem
from coembed.tasks.multilabel.search_space import FoldFits, LabelSpace, MappedRows
from coembed.training.parameters import Arguments

_LEAST_GROUPS = 16


@dataclass(eq=False)
class PerLabelSpace(LabelSpace[LabelWeights]):
    """Each fold has its own design, which no held-out label has a say in."""

    _designs: dict[int, Design] = field(default_factory=dict)
    most_held_out = 5000

    @cached_property
    def folds(self) -> list[IntArray]:
        """Equal rows share a fold, or else remembering them would pass for learning."""
        probe: Any = np.random.default_rng(0).random(self.rows.shape[1])
        keys = np.asarray(sparse.csr_array(self.rows) @ probe)  # BLAS rounds equal rows apart.
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if firsts.size < _LEAST_GROUPS:
            return self._folds_of(keys.size)
        firsts = np.sort(firsts)  # So that rows which all differ are split as usual.
        held = (groups[firsts[fold]] for fold in self._folds_of(firsts.size))
        return [np.flatnonzero(np.isin(groups, own)) for own in held]

    def mapped(self, settings: LabelSettings) -> MappedRows:
        return MappedRows(KernelMap("linear"), None, self.rows)

    def starts(self) -> list[LabelSettings]:
        return [self.fixed]

    @property
    def axes(self) -> list[str]:
        return [name for name in super().axes if name == "residual"]

    def _design(self, kept: IntArray | None = None) -> Design:
        rows, marks, weights = self.rows, self.labels.marks, self.weights
        if kept is not None:
            rows, marks, weights = rows[kept], marks[kept], weights[kept]
        return Design.of(rows, marks, weights, self.fixed.negatives, self.max_rank, self.seed)

    def last_problem(self, settings: LabelSettings, arguments: Arguments) -> PerLabelProblem:
        self._designs.clear()
        return PerLabelProblem(self._design(), settings.residual)

    def fold_problem(self, settings: LabelSettings, fold: int) -> PerLabelProblem:
        if fold not in self._designs:
            self._designs[fold] = self._design(self.outside(fold))
        return PerLabelProblem(self._designs[fold], settings.residual)

    def fold_start(
        self, start: FoldFits[LabelWeights], fold: int, settings: LabelSettings
    ) -> LabelWeights:
        return start.points[fold]

    def parts(self, point: LabelWeights) -> tuple[Parameters, SparseRows]:
        return point.shared, point.own

    def last_start(self, winner: FoldFits[LabelWeights], settings: LabelSettings) -> LabelWeights:
        return winner.points[0]

    def later_start(
        self, previous: FittedLabels, encoder: Encoder, settings: LabelSettings
    ) -> LabelWeights | None:
        if previous.own_weights is None:
            return None
        features = alike_features(previous.encoder, encoder).astype(SINGLE)
        places = label_ids(previous.classes).find(label_ids(self.labels.classes).ids)
        labels = selection(places, len(previous.classes)).astype(SINGLE)
        left, right, biases = previous.parameters.astype(SINGLE).arrays()
        block = Factors(features @ left, np.vstack([labels @ right[:-1], right[-1:]]))
        own = sparse.csr_array(labels @ previous.own_weights @ features.T).sorted_indices()
        return LabelWeights(Parameters((block,), labels @ biases), own)
