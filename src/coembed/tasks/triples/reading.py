"""Reading what a context recommender's `fit` was given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from coembed.core.errors import InputError
from coembed.data.ages import half_life_in
from coembed.data.events import context_layout, missing_markers, read_events
from coembed.data.header import Expectation
from coembed.data.interactions import ReadOptions
from coembed.data.reader import as_table
from coembed.data.time_columns import no_times, time_position, with_order
from coembed.tables.names import plain
from coembed.tasks.triples.dataset import EventData, EventSource, Features
from coembed.tasks.triples.validation import metric_of
from coembed.training.checks import as_list, is_word
from coembed.training.parameters import Arguments


def read_dataset(events: Any, features: Any, arguments: Arguments) -> EventData:
    """Return the events, numbered, with their `features`."""
    metric_of(arguments.metric, graph=False)
    context = None if arguments.context is None else as_list(arguments.context)
    asked = arguments.columns("target", "weight", "value", "time")
    least = arguments.positive_threshold
    if "value" in asked and least is None:
        raise InputError("value= names the ratings for positive_threshold. Set that too.")
    names = (c for c in (*(context or ()), *asked.values()) if not str(c).isdecimal())
    table = as_table(events, "events", Expectation(tuple(map(str, names))))
    by_time = is_word(arguments.validation, "time")
    if "time" not in asked and (by_time or arguments.recency is True or arguments.half_life):
        if (position := time_position(table)) is None:
            raise no_times(table.source)
        asked["time"] = position
    weighted = arguments.weight is not False
    wanted = ["weight", "label"] * weighted + ["value"] * (least is not None)
    layout = context_layout(table, context, asked, wanted)
    if arguments.duplicates == "last":
        layout = with_order(table, layout)
    if least is not None and "value" not in layout.positions:
        raise InputError(
            f"{table.source}: positive_threshold needs a column of ratings, and none has a "
            "usual name. Choose one with --value (value= in Python)."
        )
    markers = missing_markers(table, layout, arguments.missing_values)
    read = read_events(table, layout, markers)
    for position, ids in zip(layout.positions.values(), read.ids, strict=False):
        if ids.is_null().all():
            raise table.error(position, None, "every value is missing. Leave it out of context.")
    rules = ReadOptions(
        weighted, None if least is None else float(least), arguments.duplicates, weighted
    )
    if arguments.half_life is not None:
        times = table, layout.positions["time"], read.numbers["time"]
        rules = replace(rules, half_life=half_life_in(arguments.half_life, *times))
    source = EventSource(layout, table.backend, rules, markers, arguments.unlisted != "unknown")
    return EventData.of(read, source, by_column(source, features), arguments).logged()


def by_column(source: EventSource, features: Any) -> Features:
    """Read a mapping from columns, by name or position in the training table, to features."""
    given: list[Any] = [None] * len(source.roles)
    if features is not None and not isinstance(features, Mapping):
        raise InputError(
            f"features must say which column it describes, as in {{{source.names[0]!r}: table}}."
        )
    for key, table in (features or {}).items():
        places = [source.layout.positions[role] for role in source.roles]
        names = [plain(source.layout.names[place]) for place in places]
        spellings = names if plain(str(key)) in names else list(map(str, places))
        if plain(str(key)) not in spellings:
            raise InputError(
                f"features has the key {key!r}, which is none of the columns "
                f"{', '.join(map(repr, source.names))}."
            )
        column = spellings.index(plain(str(key)))
        given[column] = None if table is None else source.feature_table(table, column)
    return given
