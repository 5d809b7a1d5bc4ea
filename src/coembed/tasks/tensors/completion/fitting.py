"""Fitting a completer to cells, and adding more."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.certificate import LOW_RANK, ProgressCallback, joined
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import data_log
from coembed.io.frostt import is_frostt
from coembed.models.measurements import Probes
from coembed.models.mixture import Mixture
from coembed.tables.ids import IdMap, some_of
from coembed.tables.table import NoRows
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.completion.row_fitting import row_model
from coembed.tasks.tensors.completion.row_model import MIXTURE_PART, RowModel, table_of
from coembed.tasks.tensors.dataset.observations import Observations, Reading, read_observations
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.model import modes_named
from coembed.tasks.tensors.series.fitting import SeriesFit
from coembed.tasks.tensors.series.folding import folded, with_time
from coembed.tasks.tensors.series.timeline import Timeline
from coembed.tasks.tensors.task import TensorTask
from coembed.tasks.tensors.update import appended, moved_to_levels
from coembed.training import driver
from coembed.training.batches import Batch, digest, warn_of_empty_batch, with_batch
from coembed.training.checks import as_list
from coembed.training.parameters import Arguments


def read_cells(
    data: Any, mask: Any, arguments: Arguments, wide: bool = False, named_rows: bool = False
) -> Observations:
    """Read the observed cells. If `wide`, a table is a matrix unless it is plainly a long one."""
    index, missing = as_list(arguments.index), as_list(arguments.missing_values)
    reading = Reading(index, arguments.value, missing, wide, named_rows=named_rows)
    read = read_observations(data, "data", reading, mask)
    _require_cells(read)
    return _ordered(read, arguments)


def fit(
    read: Observations,
    arguments: Arguments,
    previous: FittedCompleter | None,
    report: ProgressCallback,
) -> FittedCompleter:
    """Fit to the observed cells."""
    modes = " by ".join(f"{n:,} ({name})" for name, n in zip(read.names, read.shape, strict=True))
    data_log.info(f"Read {read.values.size:,} values in {modes}.")
    start, batches, series = previous.fit if previous else None, [_digest_of(read)], None
    (read, timeline), rows = with_time(read, arguments), None
    _flag_empty(read, arguments, timeline)
    if timeline is None:
        found = driver.fit(task := _task(read, arguments, start), report)
        rows = row_model(read, task, found)
    else:
        names = " and ".join(repr(read.names[mode]) for mode in timeline.modes)
        n_cycles, n_slots = timeline.shape(read.shape)[-2:]
        data_log.info(f"Took {names} as time, in {n_cycles:,} cycles of {n_slots:,} slots.")
        found, series = SeriesFit(read, timeline, arguments, report).fit(start)
        data_log.info(series.verdict(arguments.metric))
    return _with_rows(FittedCompleter.of(found, read, read.backend, batches, series), rows)


def update(
    state: FittedCompleter, batch: Batch, mask: Any, arguments: Arguments, report: ProgressCallback
) -> FittedCompleter:
    """Refit with `batch`. An empty one changes nothing."""
    if batch.is_whole:
        own = state.observed
        read = read_cells(batch.rows, mask, arguments, own.is_wide, bool(own.row_names))
        if len(read.shape) != len(state.names):
            raise InputError(
                f"{read.source}: it has {len(read.shape)} modes, and the model "
                f"{len(state.names)}. Give the same ones, or fit a new model."
            )
        batches: tuple[str, ...] = (_digest_of(read),)
    else:
        missing, given = as_list(arguments.missing_values), batch.rows
        along = state.series.timeline.modes[0] if state.series else 0
        if state.series and isinstance(given, np.ndarray) and given.ndim == len(state.names) - 1:
            given, mask = (x if x is None else np.expand_dims(x, along) for x in (given, mask))
        try:
            new = state.read_alike(given, "new_rows", missing, mask, grown=True)
        except NoRows:
            warn_of_empty_batch(batch.name)
            return state
        _require_cells(new)
        batches = with_batch(state.batches, _digest_of(new), new.source, batch.allow_repeat)
        by_position = is_frostt(given) and state.observed.value_name is None
        read = _ordered(appended(state.observed, new, by_position, along), arguments, state.levels)
    timeline, series = None, state.series
    if series is not None:
        read, timeline = folded(read, series.timeline.modes, None, earlier=series.timeline)
    _flag_empty(read, arguments, timeline)
    start = moved_to_levels(state.fit, state.observed.levels, read.levels)
    if timeline is None or series is None:
        found = driver.refit(_task(read, arguments, start), state.record, report)
    else:
        found, series = SeriesFit(read, timeline, arguments, report).refit(start, series)
    if (rows := state.row_model) is not None:
        rows = replace(rows, mixture=Mixture.of(table_of(read), arguments.seed))
    return _with_rows(FittedCompleter.of(found, read, state.backend, batches, series), rows)


def _with_rows(state: FittedCompleter, rows: RowModel | None) -> FittedCompleter:
    """Add any mixture. It shares in every answer, so the model is then no longer "optimal"."""
    if rows is None:
        return state
    parts = {LOW_RANK: state.record.certificate, MIXTURE_PART: rows.certificate(state.observed)}
    record = replace(state.record, certificate=joined(parts))
    return replace(state, fit=replace(state.fit, record=record), row_model=rows)


def _task(read: Observations, arguments: Arguments, start: FittedTensor | None) -> TensorTask:
    return TensorTask(Probes(read.places, read.shape), read.values, read.names, arguments, start)


def _ordered(
    read: Observations, arguments: Arguments, earlier: dict[int, IdMap] | None = None
) -> Observations:
    for mode in modes_named(arguments.smooth_modes, read.names, "smooth_modes"):
        read = read.in_order(mode, earlier[mode] if earlier else None)
    return read


def _flag_empty(read: Observations, arguments: Arguments, timeline: Timeline | None) -> None:
    """Flag the indices that have no cell, unless their mode has an order to fill them by."""
    ordered = modes_named(arguments.smooth_modes, read.names, "smooth_modes")
    ordered += timeline.modes if timeline else []
    for mode, (name, levels) in enumerate(zip(read.names, read.levels, strict=True)):
        empty = levels.ids.filter(np.bincount(read.places[mode], minlength=len(levels)) == 0)
        if len(empty) and mode not in ordered:
            warn(
                f"{name!r} has no observed cell at {some_of(empty)}. Those get the mean and "
                "the other modes' biases.",
                DataWarning,
            )


def _require_cells(read: Observations) -> None:
    if not read.values.size:
        raise InputError(f"{read.source}: no cell is observed. Check any mask and missing_values.")


def _digest_of(read: Observations) -> str:
    order = np.lexsort((read.values, *read.places))
    return digest(read.levels, [at[order] for at in read.places], read.values[order])
