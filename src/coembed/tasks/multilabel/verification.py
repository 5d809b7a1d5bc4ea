"""Holding a classifier against its training data, whose rows may come in any order."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, Matrix
from coembed.core.certificate import Verification
from coembed.features.raw_features import RawFeatures
from coembed.linalg.features import centred
from coembed.solvers.factored import FactoredProblem
from coembed.tables.examples import Examples, Labels
from coembed.tasks.multilabel.fitted import FittedLabels, targets_of
from coembed.tasks.multilabel.objective import calibration_of, label_objective
from coembed.tasks.multilabel.per_label.problem import Design, LabelWeights, PerLabelProblem
from coembed.training.record import first_difference, unless_altered


def verify(fitted: FittedLabels, examples: Examples, labels: Labels) -> Verification:
    """Recompute the certificate, and what answers depend on although the objective may not."""
    weights = examples.row_weights
    encoded = fitted.features(examples)
    mapped, settings = fitted.kernel_map.apply_to_own(encoded), fitted.record.settings
    if settings.per_label:
        result = _verified_apart(fitted)
    else:
        rows = centred(mapped, fitted.mean)
        objective = label_objective(rows, labels.marks, weights, fitted.targets, settings)
        result = fitted.record.verify(FactoredProblem(objective), fitted.parameters)
    if not result:
        return result
    kernel_map, scaled = fitted.kernel_map, settings.biases and settings.kernel != "precomputed"
    checks = {
        "terms or statistics of features": fitted.encoder.follows_from(examples, scaled),
        "kernel features": kernel_map.kind == settings.kernel
        and kernel_map.follows_from(encoded, settings.gamma),
        "means of features": _has_mean(fitted, mapped),
        "labels": _has_labels(fitted, labels),
        "kept rows, labels or weights": _has_rows(fitted, examples, encoded, labels, weights),
        "probabilities": _has_calibration(fitted, mapped, labels, weights),
    }
    wrong = next((name for name, holds in checks.items() if not holds), None)
    frequencies = {"frequencies of labels": (fitted.frequencies, labels.frequencies)}
    return unless_altered(result, wrong or first_difference(frequencies))


def _verified_apart(fitted: FittedLabels) -> Verification:
    """Use the kept rows, as the shortlists depend on their order. `_has_rows` vouches for them."""
    record, saved, own = fitted.record, fitted.training_rows, fitted.own_weights
    failed = Verification(True, record.certificate, None, "")
    if saved is None or own is None or fitted.mean is not None:
        return unless_altered(failed, "kept rows")
    rows = fitted.features(saved.rows.examples("the kept rows"))
    how = record.settings.negatives, fitted.rank, record.seed
    design = Design.of(rows, saved.labels.marks, saved.weights, *how)
    if not (problem := PerLabelProblem(design, record.settings.residual)).has_pattern(own):
        return unless_altered(failed, "features of each label")
    return record.verify(problem, LabelWeights(fitted.parameters, own))


def _has_mean(fitted: FittedLabels, mapped: Any) -> bool:
    if fitted.mean is None:
        return True  # Nothing is subtracted, in the objective as in the answers.
    mean, peak = np.asarray(mapped.mean(axis=0)), abs(mapped).max()
    return bool(np.abs(fitted.mean - mean).max() <= 1e-8 * peak)


def _has_labels(fitted: FittedLabels, labels: Labels) -> bool:
    n_labels, saved = len(fitted.classes), fitted.training_rows
    if fitted.calibration.single and np.any(labels.marks.sum(axis=1) != 1):
        return False
    if saved is not None:
        renamed = saved.labels.positional and fitted.classes.tolist() != list(range(n_labels))
        if renamed or saved.labels.single != fitted.calibration.single:
            return False
    if fitted.label_encoder is not None:  # Their features are not among what `verify` is given.
        return True
    own = targets_of(None, n_labels, None).features
    return first_difference({"targets": (fitted.targets.features, own)}) is None


def _has_rows(
    fitted: FittedLabels, examples: Examples, encoded: Any, labels: Labels, weights: FloatArray
) -> bool:
    """Compare rows by a random projection, whose sorted values ignore their order."""
    if (saved := fitted.training_rows) is None:
        return True
    if len(saved.rows) != len(examples):
        return False
    random = np.random.default_rng(0)
    sizes = np.asarray(abs(encoded).sum(axis=0)) / np.maximum((encoded != 0).sum(axis=0), 1)
    across: Any = random.uniform(1, 2, sizes.size) / np.where(sizes > 0, sizes, 1)
    for_yes, for_listed = random.random((2, len(fitted.classes)))

    def projected(rows: RawFeatures, own: Labels, counts: FloatArray) -> FloatArray:
        rows, marks, listed = rows.as_saved(), own.marks, own.marks.copy()
        listed.data[:] = 1  # An unknown label is stored as 0.
        features = fitted.features(rows.examples("the kept rows")) @ across + rows.fingerprints()
        return np.sort(features + marks @ for_yes + listed @ for_listed + counts / weights.max())

    stored = projected(saved.rows, saved.labels, saved.weights)
    given = projected(RawFeatures.of(examples, fitted.encoder, own=False), labels, weights)
    return bool(np.abs(stored - given).sum() <= 1e-11 * np.abs(given).sum())


def _has_calibration(
    fitted: FittedLabels, mapped: Matrix, labels: Labels, weights: FloatArray
) -> bool:
    stored, settings = fitted.calibration, fitted.record.settings
    if fitted.record.trials:  # It was fitted on held-out scores, which are gone.
        return stored.slope > 0 and not (
            stored.offset and (stored.single or settings.keeps_threshold)
        )

    def agrees(mapped: Matrix, labels: Labels, weights: FloatArray) -> bool:
        rows, labels = centred(mapped, fitted.mean), replace(labels, single=stored.single)
        own = calibration_of(rows, fitted.targets, fitted.parameters, labels, weights, settings)
        return np.allclose(astuple(stored), astuple(own), 1e-3, 1e-3)

    if (holds := agrees(mapped, labels, weights)) or (saved := fitted.training_rows) is None:
        return holds
    # Of many rows only every nth counts, so it may take the order of training.
    rows = fitted.kernel_map.apply(fitted.features(saved.rows.examples("the kept rows")))
    return agrees(rows, saved.labels, saved.weights)
