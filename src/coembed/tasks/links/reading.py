"""Reading what a link predictor's `fit` was given."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from coembed.core.errors import InputError
from coembed.data.ages import refuse_stray_times
from coembed.data.events import graph_layout, has_relations, read_events
from coembed.data.header import Expectation
from coembed.data.interactions import ReadOptions
from coembed.data.links import ONE_TIME, flag_spare_kinds, read_links, refuse_unnamed_labels
from coembed.data.matrices import read_pairs_source
from coembed.data.time_columns import with_order
from coembed.evaluation.ranking import parse_metric
from coembed.tables.columns import Column
from coembed.tables.table import Table
from coembed.tasks.pairs.dataset import Dataset, Source, assemble
from coembed.tasks.triples.dataset import EventData, EventSource, Features
from coembed.tasks.triples.validation import metric_of
from coembed.training.parameters import Arguments
from coembed.training.table import Kind


def read_dataset(
    links: Any, y: Any, features: tuple[Any, Any, Any], closer: Any, arguments: Arguments
) -> Dataset | EventData:
    """Return pairs, or triples if there are relations, which the last `features` describe."""
    asked = arguments.columns("source", "target", "label", "weight", "relation")
    if y is not None and "label" in asked:
        raise InputError("The labels are given twice. Give y or label=, not both.")
    kinds = bool(arguments.same_entities or arguments.symmetric), bool(arguments.symmetric)
    rules = ReadOptions(
        arguments.weight is not False,
        None,
        arguments.duplicates,
        arguments.label is not False,
        *kinds,
    )
    names = tuple(c for c in asked.values() if isinstance(c, str) and not c.isdecimal())
    table = read_pairs_source(links, "links", Expectation(names))
    if isinstance(table, Table) and arguments.relation is not False and has_relations(table, asked):
        if closer is not None:
            raise InputError("closer= does not apply to links with relations. Leave it out.")
        return _read_graph(table, asked, rules, y, features, arguments).logged()
    of_graphs = [n for n in ("penalty", "mode_weights", "negatives") if not arguments.is_auto(n)]
    if odd := of_graphs + ["relation_features"] * (features[2] is not None):
        raise InputError(
            f"{table.source}: {odd[0]} is for links with relations, and no column of them was "
            "found. Choose one with --relation (relation= in Python), or leave it out."
        )
    arguments.check(Kind.Recommender, "feature_weight", "max_rank")
    parse_metric(arguments.metric)
    asked.pop("relation", None)
    read = read_links(table, "links", rules, asked, Expectation.of_columns(*asked.values()), y)
    if asked and read.layout is None:
        raise InputError(f"A matrix has no columns to choose. Leave out {', '.join(asked)}.")
    if not read.weights.any():
        raise InputError(
            f"{read.source}: no pair is a link, so there is nothing to learn. If its "
            "column named 'label' means something else, give --no-label (label=False)."
        )
    if isinstance(table, Table) and read.layout and arguments.relation is not False:
        flag_spare_kinds(table, read.layout, {"source", "target"} <= set(asked))
    if "time" in read.ledger:
        rules = replace(rules, use_times=True)
        refuse_stray_times(read.ledger["time"], None, read.source)
    source = Source(rules, read.layout, read.backend, read.n_merged, of_links=True)
    return assemble(read, source, features[:2], closer, arguments).logged()


def graph_features(source: EventSource, sources: Any, targets: Any, relations: Any) -> Features:
    """Read the features of the entities, given for either side, and those of the relations."""
    if not (sources is None or targets is None or _same(sources, targets)):
        raise InputError(
            "With relations, sources and targets are one set. Give source_features alone."
        )
    entities = None
    if sources is not None or targets is not None:
        entities = source.feature_table(*((targets, 2) if sources is None else (sources, 0)))
    return entities, None if relations is None else source.feature_table(relations, 1), entities


def _same(first: Any, second: Any) -> bool:
    with suppress(TypeError, ValueError):  # Dicts of arrays cannot be compared.
        tables = hasattr(first, "shape") or hasattr(second, "shape")
        return first is second or (not tables and bool(first == second))
    return False


def _read_graph(
    table: Table,
    asked: Mapping[str, Column],
    rules: ReadOptions,
    labels: Any,
    features: tuple[Any, Any, Any],
    arguments: Arguments,
) -> EventData:
    """Return the links, numbered, with their features."""
    arguments.check(Kind.ContextRecommender, "kernel", "solver")
    metric_of(arguments.metric, graph=True)
    if odd := [
        n for n in ("confidence", "weight_exponent") if getattr(arguments, n) not in ("auto", 1)
    ]:
        raise InputError(f"{odd[0]} does not apply to links with relations. Leave it out.")
    takes_labels = rules.use_labels and labels is None
    layout = graph_layout(table, asked, ["weight"] * rules.use_weights + ["label"] * takes_labels)
    if takes_labels and "label" not in layout.positions:
        refuse_unnamed_labels(table, layout)
    if rules.duplicates == "last":
        layout = with_order(table, layout, ONE_TIME)
    read = read_events(table, layout, None, labels)
    refusals = "label" in read.numbers and bool((read.numbers["label"] < 0).any())
    negative = not refusals if arguments.unlisted == "auto" else arguments.unlisted == "negative"
    source = EventSource(layout, table.backend, rules, None, negative)
    return EventData.of(read, source, graph_features(source, *features), arguments)
