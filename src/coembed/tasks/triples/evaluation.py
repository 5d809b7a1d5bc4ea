"""Measuring a model of events on a table that it was not fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.events import EventRows
from coembed.linalg.keys import distinct_rows, find_rows
from coembed.tables.ids import IdMap
from coembed.tasks.triples.dataset import EventData
from coembed.tasks.triples.problems.scores import Scores
from coembed.tasks.triples.validation import HeldOutEvents, ScoresOf

_HITS = (1, 3, 10)


@dataclass(frozen=True, eq=False)
class EventTest:
    """A test table in a model's numbering, with counts of its distinct positive rows."""

    source: str
    held_out: HeldOutEvents
    n_positives: int
    n_unknown: int  # With an id that the model lacks.
    n_seen: int
    unknown_relations: pl.Series  # Empty unless the data is a graph.


def _numbered(ids: list[IdMap], columns: list[pl.Series]) -> IntArray:
    """Return rows in which -1 is a missing value, and each unknown id has a number below that."""
    places = []
    for own, column in zip(ids, columns, strict=True):
        found = own.extended(column.drop_nulls().unique(maintain_order=True)).find(column)
        places.append(np.where(found < len(own), found, len(own) - 2 - found))
    return np.column_stack(places)


def _labelled(read: EventRows, data: EventData) -> tuple[BoolArray, BoolArray]:
    """Return which rows are positives, and which have a known answer at all."""
    numbers, least = read.numbers, data.source.rules.positive_threshold
    if least is not None and "value" not in numbers:
        warn(f"{read.table.source} has no ratings, so all its rows count as liked.", DataWarning)
    signs = numbers.get("label", np.ones(len(read.table)))
    linked = (signs > 0) & (numbers.get("weight", 1.0) > 0)
    linked &= least is None or "value" not in numbers or numbers["value"] >= least
    return linked, signs != 0


def read_test(
    data: EventData,
    ids: list[IdMap],
    test: Any,
    what: str,
    exclude_seen: bool,
    labels: Any = None,
    known: Any = None,
) -> EventTest:
    """Read held-out rows. Those `known` are no rivals, nor if `exclude_seen` the training rows."""
    events, read = data.events, data.read_alike(test, what, labels)
    rows, (linked, counted) = _numbered(ids, read.ids), _labelled(read, data)
    if events.symmetric:
        rows[:, ::2] = np.sort(rows[:, ::2], axis=1)
    training = events.rows[events.marks > 0]
    seen = linked & (rows >= -1).all(axis=1) & (find_rows(training, rows.clip(-1)) >= 0)

    def count(which: BoolArray) -> int:
        return len(distinct_rows(rows[which] - rows.min())[0])

    n_positives, n_seen = count(linked), count(seen)
    if not n_positives or np.all(rows[linked, -1] < 0):
        problem = (
            "the model knows none of its targets" if n_positives else "no row is a link or like"
        )
        raise InputError(
            f"{read.table.source}: {problem}. Check its columns, and that ids are spelled as in "
            "the training data."
        )
    filtered = training if exclude_seen else training[:0]
    if n_seen == n_positives and what == "test":
        warn(
            f"Every row of {read.table.source} is in the training data, so the metrics show how "
            "well that data is fitted, not how well new rows are predicted.",
            DataWarning,
        )
    elif exclude_seen and 0 < n_seen < n_positives:
        warn(f"Left out {n_seen:,} rows of {read.table.source} that training had.", DataWarning)
        counted &= ~seen
    if known is not None:
        others = data.read_alike(known, "known")
        more = _numbered(ids, others.ids)
        usable = (more.min(axis=1) >= 0) & (others.numbers.get("label", 1.0) > 0)
        filtered = np.vstack([filtered, more[usable]])
    times = read.numbers["time"][counted] if "time" in read.numbers else None
    grouped = HeldOutEvents.of(
        events, rows[counted], linked[counted], times, filtered, len(ids[-1])
    )
    n_unknown = count(linked & (rows < -1).any(axis=1))
    unknown = read.ids[1].filter((rows[:, 1] < -1) & events.graph)
    return EventTest(read.table.source, grouped, n_positives, n_unknown, n_seen, unknown)


def _means(metrics: dict[str, FloatArray]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in metrics.items()}


def measure(scores: Scores, test: EventTest, k: int, graph: bool) -> dict[str, Any]:
    """Return the metrics of the model, and under "baseline" those of the popularity mix."""
    held_out = test.held_out

    def of(own: ScoresOf) -> dict[str, float]:
        if graph:
            ranks = held_out.of_ranks(own, *sorted({*_HITS, k}))
            return _means(ranks) | held_out.decisions(own)
        lists, coverage = held_out.of_lists(own, k)
        return _means(lists) | {"coverage": coverage}

    return {
        **of(scores),
        "baseline": of(lambda keys, _: scores.popular(keys)),
        "k": k,
        "n_queries": int(np.count_nonzero(held_out.ranked.n_relevant)),
        "n_rows": test.n_positives,
        "n_unknown_rows": test.n_unknown,
        "n_seen_rows": test.n_seen,
    }
