"""Holding out some of a tensor's values, and fitting the model again without them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.evaluation.folds import folds_of, group_numbers, missing_pattern
from coembed.linalg.unfolding import Modes
from coembed.models.measurements import Measurement, Probes
from coembed.models.tensors import Estimate
from coembed.solvers.options import Options
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.model import modes_named
from coembed.tasks.tensors.objective import default_rank
from coembed.training.checks import as_list

_LEAST_GROUPS = 8
ONE_FOLD_FROM = 8000  # With fewer values, one held-out part is too small to judge by.
_MOST_HELD_OUT = 50_000


def held_out_fits(
    fit: FittedTensor,
    measurement: Measurement,
    values: FloatArray,
    folds: list[IntArray],
    starts: Sequence[Estimate],
    options: Options,
) -> Iterator[FittedTensor]:
    """Yield the model as it would be without each fold. `starts` are the search's first fits."""
    data, settings = fit.standardized(measurement, values), fit.record.settings
    cap = max(fit.rank, default_rank(measurement, settings))
    options = replace(options, tol=1e-3, max_rank=cap)
    for count, rows in enumerate(folds):
        rest = data.take(np.delete(np.arange(values.size), rows))
        offsets = rest.offsets(settings)
        if count < len(starts):
            own = starts[count]
        else:  # Another fold's fit has seen these rows, so it is no start for a rough one.
            lam = fit.record.lam * math.sqrt(1 - rows.size / values.size)
            own = rest.problem(offsets, settings).approach(lam, None, options, None)
        yield replace(fit, estimate=own, offsets=offsets)


def held_out_predictions(
    fit: FittedTensor, cells: Probes, values: FloatArray, names: Sequence[str]
) -> tuple[IntArray, FloatArray]:
    """Return rows that are held out in the pattern of the gaps, and predictions without them."""
    record, hidden = fit.record, tuple(map(names.index, fit.held_out))
    hidden = hidden if record.trials else missing_pattern(cells, (*record.settings.smooth_modes,))
    # Another seed than the search's, whose choice flatters its own held-out values.
    if (folds := fold_rows(cells, hidden, record.seed + 1)) is None:
        raise InputError("There are too few values to hold some out and measure errors. Give more.")
    others = held_out_fits(fit, cells, values, folds, (), Options(seed=record.seed))
    found = [own.predict(cells.take(rows)) for own, rows in zip(others, folds, strict=True)]
    return np.concatenate(folds), np.concatenate(found)


def hidden_modes(
    measurement: Measurement, scheme: Any, names: Sequence[str], smooth: Modes
) -> Modes:
    """Return the modes whose combinations validation hides whole, or none for single values."""
    words = as_list(scheme)
    if words in (["random"], []):
        return ()
    if words == ["auto"]:
        return missing_pattern(measurement, smooth) if isinstance(measurement, Probes) else ()
    indexed = measurement.indexed
    modes = indexed if words == ["tasks"] else tuple(modes_named(scheme, names, "validation"))
    if not modes or set(modes) - set(indexed):
        raise InputError(f"validation={scheme!r} names no index. Give 'auto', 'random' or indices.")
    return modes


def fold_rows(measurement: Measurement, hidden: Modes, seed: int) -> list[IntArray] | None:
    """Return the rows that each fold holds out, unless there are too few."""
    groups: IntArray = np.arange(measurement.size)
    if hidden and isinstance(measurement, Probes):
        groups = group_numbers(measurement, hidden)
    if (n_groups := int(groups.max()) + 1) < _LEAST_GROUPS:
        return None
    share = n_groups / groups.size
    held = folds_of(
        n_groups, seed, max(int(ONE_FOLD_FROM * share), 50), int(_MOST_HELD_OUT * share) + 10
    )
    return [np.flatnonzero(np.isin(groups, part)) for part in held]
