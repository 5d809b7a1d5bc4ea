"""The summary of a multi-label classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.evaluation.labels import LOWER_IS_BETTER
from coembed.models.base import Model
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.summary import EmbeddingSpace, Objects, Summary, spectrum_of
from coembed.training.memory import check_memory


class LabelSummary(Summary[FittedLabels]):
    """The model keeps no rows, so only those asked about have vectors."""

    @property
    def _labels(self) -> pl.Series:
        return pl.Series(self.state.classes.tolist())

    def spectra(self) -> dict[str, FloatArray]:
        return {"model": spectrum_of(self.state.parameters.blocks[0])}

    def spaces(self) -> list[EmbeddingSpace]:
        state = self.state
        counts = np.round(state.frequencies * state.n_rows)
        labels = Objects("label", self._labels, state.label_points(), counts)
        return [EmbeddingSpace([labels], self.record.settings.geometry)]

    def trials(self) -> pl.DataFrame:
        sign = -1 if self.model.metric in LOWER_IS_BETTER else 1
        return super().trials().with_columns(pl.col("score") * sign)

    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        state = self.state
        targets = self._folded(state.blank_model)[1]
        own = None if state.own_weights is None else state.calibration.slope * state.own_weights
        labels = Objects("label", self._labels, targets, sparse=own)
        if queries is None:
            return [labels]
        rows = self.model._rows(queries)
        check_memory(16.0 * len(rows) * targets.shape[1], "The rows' vectors", "Give fewer rows.")
        encoded = state.features(rows)
        parts = [self._folded(each)[0] for _, each in state.models(encoded, state.targets)]
        more = None if state.own_weights is None else sparse.csr_array(encoded)
        return [replace(Objects.of_rows(np.vstack(parts)), sparse=more), labels]

    def beyond_vectors(self) -> str | None:
        if self.state.own_weights is None:
            return None
        return (
            "The dense vectors leave out each label's own weights, which carry most of a score. "
            "Add the inner products of the sparse ones."
        )

    def remarks(self) -> list[str]:
        remark = (
            "Each label was fitted apart. The certificate is for the shared directions, the "
            "features and the rows that were chosen for it."
        )
        return [remark] * self.record.settings.per_label

    def _folded(self, model: Model) -> tuple[FloatArray, FloatArray]:
        """Return the vectors of a batch of rows and of the labels, with calibration folded in."""
        rows, labels = model.embed(self.state.parameters.astype(DOUBLE))
        if self.record.settings.thresholded:
            labels = labels[:-1] - labels[-1]
        else:
            labels = labels - labels.mean(axis=0)
        if (residual := labels[:, rows.shape[1] :]).size:  # Of sparse features, not written out.
            features, labels = model.free.terms[-1].queries, labels[:, : rows.shape[1]]
            # Its product is exact in the narrower of two bases: the features', or the labels'.
            identity = np.eye(min(residual.shape))
            left, right = residual.T, identity
            if residual.shape[1] < len(residual):
                left, right = identity, residual
            rows, labels = np.hstack([rows, features.product(left)]), np.hstack([labels, right])
        calibration = self.state.calibration
        labels = calibration.slope * labels
        if calibration.offset or calibration.tilt:
            rows = np.column_stack([rows, np.ones(len(rows))])
            labels = np.column_stack(
                [labels, calibration.margins(np.zeros(len(labels)), self.state.levels)]
            )
        return rows, labels
