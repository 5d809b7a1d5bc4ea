"""The objective for rows of features with labels."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows
from coembed.linalg.features import DenseFeatures, Rows, features_of
from coembed.models.base import Model
from coembed.models.distance import Distance
from coembed.models.free import FreeTerm
from coembed.models.parameters import Parameters
from coembed.objective.assembly import (
    FREE_SCALE,
    Form,
    closer_constraints,
    threshold_terms,
    two_set_model,
    with_null,
)
from coembed.objective.objective import Objective
from coembed.objective.sharded import sharded_loss


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Form):
    """Everything but `lam` that defines the objective for given rows.

    The residual R adds ``|R|^2 / (2 residual)``, and is absent at 0.
    """

    kernel: str
    gamma: float
    ridge: float
    residual: float


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels as the model sees them. Both matrices have a row for each label to be scored."""

    features: SparseRows  # What is embedded.
    own: SparseRows  # (labels, trained labels): whose bias and residual each gets.
    closer: IntArray | None = None  # Rows of (a, b, c): a is closer to b than to c.


def label_model(rows: Rows, targets: Targets, settings: LabelSettings) -> Model:
    """Return the score model of these rows and labels."""
    queries, terms = features_of(rows), []
    if settings.biases:
        ones = DenseFeatures(np.full((queries.shape[0], 1), FREE_SCALE))
        terms.append(FreeTerm(ones, with_null(features_of(targets.own), settings)))
    terms += threshold_terms(queries, targets.own.shape[0], settings)
    if settings.residual:
        scaled = with_null(features_of(targets.own * math.sqrt(settings.residual)), settings)
        terms.append(FreeTerm(queries, scaled, resident=not isinstance(rows, np.ndarray)))
    return two_set_model(queries, features_of(targets.features), terms, settings)


def label_objective(
    rows: Rows, marks: SparseRows, weights: FloatArray, targets: Targets, settings: LabelSettings
) -> Objective:
    """Return the objective. `marks` stores 1 for a label that applies and 0 for an unknown one."""
    model, (n_rows, n_labels) = label_model(rows, targets, settings), marks.shape
    shape = (n_rows, n_labels + settings.thresholded)
    labels = sparse.csr_array((marks.data, marks.indices, marks.indptr), shape=shape)
    resident = rows if settings.residual and not isinstance(rows, np.ndarray) else None
    closer = None
    if targets.closer is not None and isinstance(model, Distance):
        closer = closer_constraints(model.targets, targets.closer)
    loss = sharded_loss(settings.rule(n_labels), labels, weights, resident=resident)
    return Objective(model, loss, settings.ridge, closer=closer)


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
