"""A completer's answers as tables."""

from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from coembed.tasks.tensors.completion.answers import Block
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.series.fitted import LONG, SHORT, Series
from coembed.tasks.tensors.series.mixing import METHODS


def missing_table(state: FittedCompleter, level: float | None) -> pl.DataFrame:
    """Return a row for each missing cell."""
    block = state.answers.whole(level, skipped=True)
    return state.answers.table(block, ~block.seen)


def long_table(state: FittedCompleter, block: Block) -> pl.DataFrame:
    """Return a row for each cell of a block."""
    return state.answers.table(block, np.ones_like(block.seen))


def filled_table(state: FittedCompleter, level: float | None, steps: int | None) -> pl.DataFrame:
    """Return a row for each cell and for any forecast, with where its value comes from."""
    ahead = [] if steps is None else [state.answers.ahead(steps, level)]
    blocks, name = [state.answers.whole(level, skipped=True), *ahead], state.free_name("source")
    return pl.concat(
        long_table(state, block).with_columns(
            pl.Series(name, ["observed", word]).gather((~block.seen).ravel().astype(np.int8))
        )
        for block, word in zip(blocks, ("filled", "forecast"), strict=False)
    )


def like_input(state: FittedCompleter, series: Series, block: Block) -> pl.DataFrame:
    """Return a forecast as wide or long as the training table, with its type of dates."""
    mode, own = series.timeline.modes[0], state.observed
    if own.is_wide and len(block.band) == 1:
        first = [block.ids[0].alias(own.names[0])] * bool(own.row_names or mode == 0)
        table = pl.DataFrame([*first, *map(pl.Series, block.ids[1].cast(str), block.band[0].T)])
        if mode:
            return table
    else:
        table = long_table(state, block)
    labels, typed = block.ids[mode], series.timeline.clock.typed(block.ids[mode])
    return table.with_columns(table[own.names[mode]].replace_strict(labels, typed))


def with_zones(converted: Any, table: pl.DataFrame) -> Any:
    """Restore the time zones that `table` lost on its way through NumPy to another frame."""
    frame = nw.from_native(converted, eager_only=True)
    for name, dtype in table.schema.items():
        zone = getattr(dtype, "time_zone", None)
        if zone and frame.schema[name] == nw.Datetime(time_zone=None):
            in_utc = nw.col(name).dt.replace_time_zone("UTC")
            frame = frame.with_columns(in_utc.dt.convert_time_zone(zone))
    return frame.to_native()


def outlier_table(state: FittedCompleter, threshold: float) -> pl.DataFrame:
    """Return the observed cells that lie far from their estimates, the furthest first."""
    (estimates, scores), own = state.answers.residuals(), state.observed
    rows = np.flatnonzero(np.abs(scores) > threshold)
    rows = rows[np.argsort(-np.abs(scores[rows]), kind="stable")]
    table = state.frame([ids.gather(rows) for ids in own.indices()], own.values[rows])
    more = {"estimate": estimates[rows], "deviations": scores[rows]}
    return table.with_columns(pl.Series(state.free_name(n), each) for n, each in more.items())


def validation_table(series: Series | None) -> pl.DataFrame:
    """Return each method's weight and held-out error, for each kind of gap."""
    mixes = dict(series.mixes) if series else {}
    if mixes and mixes[SHORT] == mixes[LONG]:
        mixes = {"gaps": mixes.pop(SHORT), **{k: mix for k, mix in mixes.items() if k != LONG}}
    rows = [
        (kind, *row, mix.n_values)
        for kind, mix in mixes.items()
        for row in zip(
            ("mix", *METHODS), [1.0, *mix.weights], [mix.score, *mix.scores], strict=True
        )
        if kind.endswith("gaps") or row[0] != "low_rank"
    ]
    schema = {"hidden": str, "method": str, "weight": float, "score": float, "n_values": int}
    return pl.DataFrame(rows, schema, orient="row")


def with_methods(race: pl.DataFrame, state: FittedCompleter, metric: str) -> pl.DataFrame:
    """Add to the penalties' race any other methods, and their mix."""
    if state.series is not None:
        mix = state.series.overall(metric)
        scores = {"mix": mix.score, **dict(zip(METHODS, mix.scores, strict=True))}
        if len(race):
            del scores["low_rank"]
    elif state.row_model is not None:
        scores = state.row_model.scores
    else:
        return race
    rows = {"penalty": list(scores), "score": list(scores.values())}
    rows["convex"] = [{"time_term": True, "gaussian_mixture": False}.get(name) for name in scores]
    both = pl.concat([pl.DataFrame(rows), race], how="diagonal").select(race.columns)
    return both.sort("score", maintain_order=True)
