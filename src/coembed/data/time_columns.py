"""Finding the column that says when each row happened."""

import re

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.data.ages import are_dated, refuse_stray_times
from coembed.tables import contents
from coembed.tables.columns import Column, Layout, locate, object_to, only_candidate
from coembed.tables.names import USER_SIDES, plain
from coembed.tables.table import Table
from coembed.tables.times import time_column

_USUAL = ("time", "timestamp", "date", "datetime", "ts", "day")
_USUAL_ENDINGS = ("time", "timestamp", "date", "edat")
_OF_EVENTS = r"(event|order|purchase|transaction|invoice|rating|review|click|unix|unixreview)?"
_OF_EVENTS += rf"({'|'.join(_USUAL)})|(created|updated|rated|reviewed|ordered|purchased)(at|on)"


def time_position(table: Table) -> int | None:
    """Return the column with a usual name for times, if there is one."""
    names = list(map(plain, table.names))
    found = [k for k, name in enumerate(names) if name in _USUAL]
    found = found or [k for k, name in enumerate(names) if name.endswith(_USUAL_ENDINGS)]
    return only_candidate(table, "time", found) if found else None


def recognised_time(table: Table, layout: Layout) -> int | None:
    """Return the spare column that plainly says when each row happened, if there is one."""
    names = {k: plain(table.names[k]) for k in layout.spare}
    found = [k for k, name in names.items() if re.fullmatch(_OF_EVENTS, name)]
    if len(found) > 1:  # As a date beside a time of day.
        found = [k for k in found if contents.holds_times(table, k)] or found
    if not found:  # A date of release or of birth describes an item or a user.
        found = [k for k, name in names.items() if name.endswith(_USUAL_ENDINGS) or not table.named]
        sides = [place for role, place in layout.positions.items() if role in USER_SIDES]
        found = [k for k in found if contents.holds_times(table, k)]
        found = [k for k in found if not any(contents.settles(table, side, k) for side in sides)]
    return only_candidate(table, "time", found) if found else None


def found_times(
    table: Table, layout: Layout, column: Column | None, latest: float | None
) -> tuple[int, FloatArray] | None:
    """Return a column of times that nobody asked for, or raise `InputError` if it is unusable.

    `column` is the one that a model was fitted with, and `latest` is that model's last time.
    """
    place = recognised_time(table, layout) if column is None else locate(table, "time", column)
    if place is None or place not in layout.spare or not len(table):
        return None
    times = time_column(table, place)
    if latest is not None and are_dated(times) != are_dated(np.array([latest])):
        raise table.error(place, None, "it is on another scale than the model's times.")
    refuse_stray_times(times if latest is None else np.append(times, latest), None, table.source)
    return place, times


def flag_spare_times(table: Table, layout: Layout) -> None:
    """Point at a column of times that is left out, while order is taken from the rows."""
    for place in [k for k in layout.spare if contents.holds_times(table, k)][:1]:
        problem = (
            "it is left out, so the order is that of the rows. To go by it, choose it with --time "
            "(time= in Python); to agree, give --no-time (time=False)."
        )
        object_to(table.error(place, None, problem))


def with_order(table: Table, layout: Layout, option: str = "--time (time= in Python)") -> Layout:
    """Add the spare column that says which repeat is the last, if one is named as events' times."""
    if "time" in layout.positions or not {"weight", "value"} & set(layout.positions):
        return layout  # Without numbers, repeats are all alike.
    found = [k for k in layout.spare if re.fullmatch(_OF_EVENTS, plain(table.names[k]))]
    # A column named "day" may hold weekdays.
    found = [k for k in found if contents.text_in(table, k).str.contains(r"\d").any()]
    if len(found) == 1:
        return layout.with_role("time", found[0])
    for place in (found or [k for k in layout.spare if contents.holds_times(table, k)])[:1]:
        problem = (
            f"repeats go by the order of the rows. To go by this column, choose it with {option}."
        )
        object_to(table.error(place, None, problem))
    return layout


def no_times(source: str) -> InputError:
    """Return the error for data whose times are needed and cannot be found."""
    return InputError(
        f"{source}: it needs a column of times, and none has a usual name. Choose one with --time "
        "(time= in Python)."
    )
