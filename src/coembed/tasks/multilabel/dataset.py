"""What a classifier's `fit` was given: read, and checked for features that give labels away."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coembed.core.errors import DataWarning, warn
from coembed.core.text import data_log
from coembed.data.example_reader import LabelColumns, read_examples, with_vectors
from coembed.evaluation.labels import SELECTION_METRICS
from coembed.evaluation.ranking import parse_metric
from coembed.features.encoder import Encoder
from coembed.tables.column_kinds import text_of
from coembed.tables.columns import Column, locate_exact_first
from coembed.tables.examples import Examples, Labels, label_ids
from coembed.tables.table import Table
from coembed.tasks.multilabel.objective import Targets
from coembed.training.parameters import Arguments

_LEAST_ROWS = 30  # With fewer, a column may match the labels by chance.
_REMEDY = "Remove it, or set its kind with --feature-types (feature_types= in Python)."


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What `fit` was given, with X and Y read."""

    examples: Examples
    labels: Labels
    columns: LabelColumns
    label_features: Any
    closer: Any
    targets: tuple[Targets, Encoder | None] | None = None  # Of an earlier fit, with these labels.
    batches: tuple[str, ...] = ()  # Of an update, with the earlier ones.


def read_training(
    X: Any, Y: Any, weights: Any, label_features: Any, closer: Any, arguments: Arguments
) -> TrainingData:
    """Read the rows and their labels."""
    parse_metric(arguments.metric, SELECTION_METRICS)
    wanted = LabelColumns(separator=arguments.label_separator)
    examples, labels, columns = read_examples(X, Y, weights, wanted)
    examples = with_vectors(examples, (), arguments.feature_types or ())
    if not examples.of_texts:
        _check_for_copies(examples, labels, columns.names, arguments.feature_types or {})
    where = f", in {', '.join(map(str, columns.names[:12]))}" if columns.names else ""
    where += f", split at {columns.separator!r}" * (columns.separator != wanted.separator)
    data_log.info(f"Read {len(examples):,} rows with {len(labels.classes):,} labels{where}.")
    return TrainingData(examples, labels, columns, label_features, closer)


def _check_for_copies(
    examples: Examples, labels: Labels, names: Sequence[Column], settled: Iterable[Column]
) -> None:
    """Refuse a column that is the labels again, and flag one that stands for them one to one.

    `names` are the labels' own columns. The user has decided about those that are `settled`.
    """
    if not isinstance(table := examples.features, Table):
        return
    decided = {locate_exact_first(table, "feature_types", name) for name in settled}
    classes = label_ids(labels.classes).ids
    sets = pl.Series(labels.marks @ np.random.default_rng(0).random(len(classes)))
    n_sets, label_words = sets.n_unique(), _words(*map(str, names[:1]), "label labels target tags")
    indicators = {name: k for k, name in enumerate(classes)} if labels.by_column else {}
    for place, name in enumerate(table.names):
        if place in decided or (cells := table.column(place)).dtype in (pl.Object, pl.Struct):
            continue
        if name in indicators:
            own = labels.marks[:, [indicators[name]]].toarray().ravel()
            is_copy = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
            is_copy = is_copy and np.array_equal(
                (cells.cast(pl.Float64) == 1).fill_null(False), own
            )
        elif 1 < n_sets <= len(table) / 2 and _match(cells, sets, n_sets):
            is_copy = bool(_words(name) & label_words) or (
                labels.single
                and not cells.dtype.is_nested()
                and not classes.is_in(["0", "1"]).all()
                and text_of(table, place).equals(classes.gather(labels.marks.indices))
            )
            if not is_copy and len(table) >= _LEAST_ROWS:
                finding = f"the column {name!r} matches the labels one to one, and is a feature"
                warn(f"{table.source}: {finding}. {_REMEDY}", DataWarning)
        else:
            continue
        if is_copy:
            raise table.error(place, None, f"it repeats the labels, so it is no feature. {_REMEDY}")


def _words(*names: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", " ".join(names).lower()))


def _match(cells: pl.Series, sets: pl.Series, n_sets: int) -> bool:
    return cells.n_unique() == n_sets == pl.DataFrame({"cells": cells, "sets": sets}).n_unique()
