"""Fitting a regressor to rows, and adding more."""

from collections.abc import Mapping, Sequence
from typing import Any

from coembed.core.certificate import ProgressCallback
from coembed.core.errors import InputError
from coembed.core.text import data_log
from coembed.tables.table import NoRows
from coembed.tasks.tensors.dataset.design import Design
from coembed.tasks.tensors.dataset.sample import Sample, TaskColumns, read_sample
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.model import modes_named
from coembed.tasks.tensors.regression.fitted import FittedRegressor, RawSample, mode_names
from coembed.tasks.tensors.task import TensorTask
from coembed.training import driver
from coembed.training.batches import Batch, cannot_append, warn_of_empty_batch, with_batch
from coembed.training.checks import as_list
from coembed.training.parameters import Arguments


def read_rows(X: Any, y: Any, tasks: Any, arguments: Arguments) -> Sample:
    """Read the rows, with their values and tasks."""
    columns = TaskColumns(as_list(arguments.task_columns), arguments.value)
    sample = read_sample(X, y, tasks, columns, True)
    data_log.info(f"Read {len(sample):,} rows.")
    return sample


def fit(
    sample: Sample, arguments: Arguments, previous: FittedRegressor | None, report: ProgressCallback
) -> FittedRegressor:
    """Fit to the rows."""
    design = _design(sample, (), None, arguments)
    found = driver.fit(_task(sample, design, arguments, previous.fit if previous else None), report)
    raw = RawSample.of(sample, design)
    return FittedRegressor.of(found, design, sample.backend, raw, (raw.digest,) if raw else ())


def update(
    state: FittedRegressor, batch: Batch, tasks: Any, arguments: Arguments, report: ProgressCallback
) -> FittedRegressor:
    """Refit with `batch`. An empty one changes nothing."""
    kinds, batches = [], tuple[str, ...]()
    try:
        sample = read_sample(batch.rows, batch.labels, tasks, state.design.columns, True)
    except NoRows:
        if batch.is_whole:
            raise
        warn_of_empty_batch(batch.name)
        return state
    if not batch.is_whole:
        rows, batches = _appended(state, sample, batch.allow_repeat)
        sample = rows.sample(state.design, state.backend)
        kinds = [each.kinds for each in rows.features]
    design = _design(sample, kinds, None if batch.is_whole else state.design, arguments)
    task = _task(sample, design, arguments, state.moved_to(design))
    found, raw = driver.refit(task, state.record, report), RawSample.of(sample, design)
    batches = batches or ((raw.digest,) if raw else ())
    return FittedRegressor.of(found, design, state.backend, raw, batches)


def _task(
    sample: Sample, design: Design, arguments: Arguments, start: FittedTensor | None
) -> TensorTask:
    measurement = design.measurement(sample)
    return TensorTask(measurement, sample.values, mode_names(design), arguments, start)


def _design(
    sample: Sample, kinds: Sequence[Mapping[str, str]], earlier: Design | None, arguments: Arguments
) -> Design:
    design = Design.of(sample, arguments, kinds)
    smooth = modes_named(arguments.smooth_modes, mode_names(design), "smooth_modes")
    return design.with_order(sample, smooth, earlier)


def _appended(
    state: FittedRegressor, sample: Sample, allow_repeat: bool
) -> tuple[RawSample, tuple[str, ...]]:
    design = state.design
    if state.raw is None:
        raise cannot_append()
    alike = sample.n_modes == design.n_modes and sample.cell_shape in (None, design.shape)
    if (new := RawSample.of(sample, design, own=False) if alike else None) is None:
        raise InputError(
            "These rows have other modes than the model. Give X and tasks as in training."
        )
    batches = with_batch(state.batches, new.digest, "new_rows", allow_repeat)
    return state.raw.followed_by(new), batches
