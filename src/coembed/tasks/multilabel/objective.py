"""The objective for rows of features with labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows
from coembed.core.codec import saved_as
from coembed.core.parallel import fixed_chunks
from coembed.evaluation.labels import Calibration, calibration_stride
from coembed.linalg.axes import PrincipalAxes
from coembed.linalg.features import (
    Centred,
    DenseFeatures,
    Features,
    Indicators,
    Joined,
    Rows,
    Zeros,
    features_of,
)
from coembed.models.alignment import Alignment
from coembed.models.base import Model
from coembed.models.distance import Distance
from coembed.models.free import FreeTerm
from coembed.models.parameters import Parameters
from coembed.objective.assembly import (
    FREE_SCALE,
    ModelSpec,
    closer_constraints,
    threshold_terms,
    two_set_model,
    with_null,
)
from coembed.objective.by_features import LossByFeatures
from coembed.objective.kronecker import Kronecker
from coembed.objective.objective import Objective
from coembed.objective.sharded import sharded_loss
from coembed.tables.examples import Labels

# What "auto" means when nothing is searched.
FIXED: dict[str, Any] = {"kernel": "linear", "gamma": 1.0, "ridge": 0.0, "residual": 0.0}
FIRST_RESIDUAL = 3.0  # For rows of length 1.

_RANK_PER_ENTRY = 4  # How far the largest rank must exceed a row's entries for those to cost less.
_MOST_WEIGHTS = 1 << 22
_BLOCK_ROWS, _BLOCK_CELLS = 4096, 1 << 22  # Bound the kernel features and scores held at once.
_MOST_AXES = 1000  # More would take longer to find than they save.


@saved_as("kernel gamma ridge residual per_label? negatives?")
@dataclass(frozen=True, kw_only=True)
class LabelSettings(ModelSpec):
    """Everything but `lam` that defines the objective for given rows.

    The residual R adds ``|R|^2 / (2 residual)``, and is absent at 0. If `per_label`, the
    objective is another, which that package states.
    """

    kernel: str
    gamma: float
    ridge: float
    residual: float
    per_label: bool = False
    negatives: int | str = "all"

    @property
    def keeps_threshold(self) -> bool:
        """Whether calibration must leave a score of 0 where it is."""
        return self.thresholded and not self.per_label


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels as the model sees them. Both matrices have a row for each label to be scored."""

    features: SparseRows  # What is embedded.
    own: SparseRows  # (labels, trained labels): whose bias and residual each gets.
    closer: IntArray | None = None  # Rows of (a, b, c): a is closer to b than to c.


def label_model(rows: Rows, targets: Targets, settings: LabelSettings) -> Model:
    """Return the score model of these rows and labels."""
    queries = features_of(rows)
    constant = np.ones((queries.shape[0], 1))
    return _model(queries, constant, not isinstance(rows, np.ndarray), targets, settings)


def _model(
    queries: Features,
    constant: FloatArray,
    resident: bool,
    targets: Targets,
    settings: LabelSettings,
) -> Model:
    terms = []
    if settings.biases or settings.per_label:
        scaled = DenseFeatures(FREE_SCALE * constant)
        terms.append(FreeTerm(scaled, with_null(features_of(targets.own), settings)))
    terms += threshold_terms(queries, targets.own.shape[0], settings)
    if settings.residual and not settings.per_label:
        own = with_null(features_of(targets.own * math.sqrt(settings.residual)), settings)
        terms.append(FreeTerm(queries, own, resident=resident))
    return two_set_model(queries, features_of(targets.features), terms, settings)


def _cheaper_by_features(
    rows: "SparseRows | Centred", n_labels: int, settings: LabelSettings
) -> bool:
    """Say whether the rows are many and short, and a weight for each feature and label is small."""
    if settings.geometry != "alignment":
        return False
    n_rows, n_features = rows.shape
    length = (rows.matrix if isinstance(rows, Centred) else rows).nnz / n_rows
    short = bool(settings.residual) or _RANK_PER_ENTRY * length <= min(n_features, n_labels)
    return short and 2 * n_features <= n_rows and n_features * n_labels <= _MOST_WEIGHTS


def label_objective(
    rows: Rows, marks: SparseRows, weights: FloatArray, targets: Targets, settings: LabelSettings
) -> Objective:
    """Return the objective. `marks` stores 1 for a label that applies and 0 for an unknown one.

    Its parameters are those of `label_model`, but its model's queries may be features, not rows.
    """
    (n_rows, n_labels), n_features = marks.shape, rows.shape[1]
    shape, query_loss = (n_rows, n_labels + settings.thresholded), settings.query_loss(n_labels)
    labels = sparse.csr_array((marks.data, marks.indices, marks.indptr), shape=shape)
    sparse_rows = None if isinstance(rows, np.ndarray) else rows
    if sparse_rows is not None and _cheaper_by_features(sparse_rows, n_labels, settings):
        each = Joined((Zeros((1, n_features)), Indicators(np.ones(n_features))), stacked=True)
        model = _model(each, np.eye(1 + n_features, 1), True, targets, settings)
        by_features = LossByFeatures.of(query_loss, labels, weights, sparse_rows)
        axes = PrincipalAxes(by_features.rows, sparse_rows if n_features <= _MOST_AXES else None)
        kronecker = _kronecker(axes, targets, settings)
        return Objective(model, by_features, settings.ridge, kronecker=kronecker)
    model, closer = label_model(rows, targets, settings), None
    if targets.closer is not None and isinstance(model, Distance):
        closer = closer_constraints(model.targets, targets.closer)
    loss = sharded_loss(
        query_loss, labels, weights, resident=sparse_rows if settings.residual else None
    )
    if not isinstance(model, Alignment):
        return Objective(model, loss, settings.ridge, closer=closer)
    kronecker = _kronecker(PrincipalAxes(model.blocks[0].queries), targets, settings)
    return Objective(model, loss, settings.ridge, kronecker=kronecker)


def _kronecker(axes: PrincipalAxes, targets: Targets, settings: LabelSettings) -> Kronecker:
    # Only where the factor's rows are the labels' own does a shift of them shift all scores.
    own = features_of(targets.features)
    if not (isinstance(own, Indicators) and own.unscaled):
        return Kronecker(axes, "zero")
    if settings.frees_threshold:
        n_biases = targets.own.shape[1] * settings.biases
        return Kronecker(axes, "zero", slice(n_biases, n_biases + axes.features.shape[1]))
    return Kronecker(axes, "last" if settings.embeds_null else "mean")


def label_scores(model: Model, parameters: Parameters, settings: LabelSettings) -> FloatArray:
    """Return (rows, labels) scores, less each row's threshold, or its mean if there is none."""
    queries, targets = model.embed(parameters)
    width = queries.shape[1]
    scores = queries @ targets[:, :width].T
    if width < targets.shape[1]:
        scores += model.free.terms[-1].queries.product(targets[:, width:].T)
    if settings.thresholded:
        return scores[:, :-1] - scores[:, -1:]
    scores -= scores.mean(axis=1, keepdims=True)
    return scores


def row_blocks(n_rows: int, n_labels: int) -> list[slice]:
    """Cut rows into blocks whose scores may be written out."""
    return fixed_chunks(n_rows, min(max(_BLOCK_CELLS // n_labels, 1), _BLOCK_ROWS))


def calibration_of(
    rows: Rows,
    targets: Targets,
    parameters: Parameters,
    labels: Labels,
    weights: FloatArray,
    settings: LabelSettings,
) -> Calibration:
    """Calibrate on the training rows, for want of held-out ones."""
    single, n_labels = labels.single, len(labels.classes)
    if settings.per_label and single:  # Of two classes, each one's log-odds is the whole margin.
        return Calibration(1 - 1 / n_labels, 0.0, single)
    if settings.loss == ("softmax" if single else "logistic"):
        return Calibration(1.0, 0.0, single)  # The scores are log-odds already.
    counted = np.flatnonzero(weights > 0)
    counted = counted[:: calibration_stride(counted.size * n_labels)]
    scores = label_scores(label_model(rows[counted], targets, settings), parameters, settings)
    return Calibration.of(scores, labels.signs(counted), single, settings.thresholded)
