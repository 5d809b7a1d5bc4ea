"""Deciding on held-out cells whether a Gaussian mixture helps a table, and by what weight."""

import numpy as np

from coembed.models.measurements import Probes
from coembed.models.mixture import Mixture
from coembed.solvers.options import Options
from coembed.tasks.tensors.completion.row_model import RowModel, table_of
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.intervals import Calibration
from coembed.tasks.tensors.series.mixing import best_mix
from coembed.tasks.tensors.task import TensorTask
from coembed.tasks.tensors.validation import held_out_fits
from coembed.training.parameters import Arguments

_MOST_COLUMNS = 50
_ROWS_PER_COLUMN, _LEAST_ROWS = 5, 50
_LEAST_OBSERVED = 0.4
_WORTH_IT = 0.995  # Of the low-rank part's error.
_CLIFF = 4.0  # Of one singular value over the next.


def _suits(read: Observations, arguments: Arguments) -> bool:
    if len(read.shape) != 2:
        return False
    (height, width), asked = read.shape, arguments
    narrow = 1 < width <= _MOST_COLUMNS and height >= max(_ROWS_PER_COLUMN * width, _LEAST_ROWS)
    free = asked.penalty == "auto" and asked.loss == "squared" and asked.standardize
    bound = asked.certified or asked.nonnegative or asked.max_time is not None
    counts = np.bincount(read.places[1], minlength=width)
    full = bool(counts.min() and counts.mean() >= _LEAST_OBSERVED * height)
    return narrow and full and free and not bound


def _has_low_rank(fit: FittedTensor) -> bool:
    """Say whether the singular values fall off a cliff within their first half."""
    sizes = np.linalg.svd(fit.estimate.dense(), compute_uv=False)[: fit.shape[1] // 2 + 1]
    return bool(np.any(sizes[:-1] > _CLIFF * sizes[1:]))


def row_model(read: Observations, task: TensorTask, fit: FittedTensor) -> RowModel | None:
    """Return the mixture, if the table suits one and it helps the low-rank `fit` of `task`."""
    arguments, cells, parts = task.arguments, Probes(read.places, read.shape), []
    if not (task.trial_fits and _suits(read, arguments)) or fit.record.settings.smooth_modes:
        return None
    if _has_low_rank(fit):  # The convex model then suits it, and keeps its certificate.
        return None
    folds = task.folds(arguments.seed) or []
    others = held_out_fits(fit, cells, read.values, folds, task.trial_fits, Options())
    for rows, other in zip(folds, others, strict=True):
        table, held = table_of(read, rows), cells.take(rows)
        own = Mixture.of(table, arguments.seed).filled(table)[held.modes], other.predict(held)
        spreads = fit.spreads(held.modes, own[1])
        parts.append((own - read.values[rows]) / np.where(spreads > 0, spreads, np.inf))
    errors = np.hstack(parts)
    mix = best_mix(errors, np.ones(errors.shape[1]), arguments.metric, [0, 1])
    if not mix.score < _WORTH_IT * mix.scores[1]:
        return None
    scores = {"mix": mix.score, "gaussian_mixture": mix.scores[0]}
    mixture = Mixture.of(table_of(read), arguments.seed)
    return RowModel(mixture, mix.weights[0], scores, Calibration.of(mix.of(list(errors))))
