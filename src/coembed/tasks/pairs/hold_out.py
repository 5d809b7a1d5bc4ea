"""Which validation the arguments and the data call for."""

from pathlib import Path
from typing import Any

import numpy as np

from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import data_log
from coembed.linalg.sparse import Pattern
from coembed.tasks.pairs.answers import check_test
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.later_events import LaterEvents, last_events, latest_events, window_start
from coembed.tasks.pairs.matching import align_test
from coembed.tasks.pairs.settings import past_of
from coembed.tasks.pairs.validation import Validation, never_proposed, random_pairs, whole_objects

_LEAST_PAIRS = 12
_LEAST_USERS = 30  # In a window that nobody asked for.


def hold_out(data: Dataset, scheme: Any, seed: int) -> Validation | None:
    """Return what to run trials on and judge them by, if there is enough."""
    groups = [f"{role}s" for role in data.source.roles]
    named = isinstance(scheme, str) and scheme.isalpha()
    if not named or (scheme not in ("auto", "random", "time", *groups) and Path(scheme).exists()):
        return _given_validation(data, scheme, seed)
    if scheme == "auto" or (scheme == "time" and "time" in (data.ledger or {})):
        validation = _later_events(data, scheme == "time", seed) or random_pairs(data.pairs, seed)
    elif scheme not in ("random", *groups):
        timed = "" if data.source.of_links else "'time', "
        raise InputError(
            f"validation={scheme!r} cannot be used. Give 'random', {timed}{groups[0]!r}, "
            f"{groups[1]!r} or a table."
        )
    elif ordered := _ordered(data):
        raise InputError(
            f"validation={scheme!r} would show the future to {ordered}. Leave it out, or give "
            "'time' or a table of later events."
        )
    elif scheme == "random":
        validation = random_pairs(data.pairs, seed)
    elif data.pairs.described[groups.index(scheme)] is None:
        raise InputError(
            f"validation={scheme!r} scores {scheme} from their features. "
            f"Give {scheme[:-1]}_features."
        )
    else:
        validation = whole_objects(data.pairs, groups.index(scheme), seed)
    return validation if is_enough(validation) else None


def _ordered(data: Dataset) -> str | None:
    """Name the argument that calls for later events, if one does."""
    rules = data.source.rules
    return "sequential" if rules.sequential else "repeats" if rules.repeats else None


def is_enough(validation: Validation) -> bool:
    """Say whether there are enough pairs to fit on and to judge by."""
    n_pairs = validation.held_out.n_relevant.sum()
    return bool(min(n_pairs, validation.rest.links.size) >= _LEAST_PAIRS)


def _later_events(data: Dataset, asked: bool, seed: int) -> LaterEvents | None:
    """Hold out a last window of time, or else users' last events, where the data calls for it."""
    if data.log is None:
        return None
    if asked or past_of(data).by_time:
        if (start := window_start(data)) is not None:
            later = latest_events(data, start, seed)
            if is_enough(later) and (asked or later.taken.who.size >= _LEAST_USERS):
                when = np.datetime64(int(start), "s").item() if data.log.dated else f"{start:.12g}"
                data_log.info(f"Validation is by time, on the events from {when} on.")
                return later
        instead = "each user's last events" if _ordered(data) else "random ones"
        problem = (
            "Too few of the latest pairs are of users and items that occur earlier, so "
            f"validation holds out {instead}."
        )
        warn(problem, DataWarning) if asked else data_log.info(problem)
    elif _ordered(data):
        data_log.info("Validation is on users' last events.")
    return last_events(data, seed) if _ordered(data) else None


def _given_validation(data: Dataset, table: Any, seed: int) -> Validation:
    pairs, by_time = data.pairs, past_of(data).by_time
    test = data.read_alike(table, "validation", duplicates="max", use_times=by_time)
    times = test.ledger.get("time") if by_time else None
    follows = times is not None and data.rows and times.min(initial=np.inf) >= data.rows.latest
    if follows or _ordered(data):
        rows, columns = test.cells_in(data.queries, data.targets)
        usable = (test.weights > 0) & (rows >= 0) & (columns >= 0)
        later = LaterEvents.of(data, (rows[usable], columns[usable]), by_time, seed)
        if not later.held_out.who.size:
            raise InputError(
                f"{test.source}: validation needs later events of known users and items, and has "
                "none. Give other events, or leave it out."
            )
        return later
    aligned = align_test(test, data.queries, data.targets, never_proposed(pairs, pairs.seen), True)
    if aligned.n_pairs and (aligned.n_seen == aligned.n_pairs or np.all(aligned.held_out.who < 0)):
        raise InputError(
            f"{test.source}: validation needs pairs of known {data.source.roles[0]}s that are not "
            "in the training data, and has none. Give other pairs, or use validation='random'."
        )
    check_test(aligned, test.source, data.source.roles, exclude_seen=True)
    rows, columns = test.cells_in(data.queries, data.targets)
    refused = (test.weights == 0) & (rows >= 0) & (columns >= 0)
    if pairs.unlisted_are_negative or not refused.any():
        return Validation(pairs, aligned.held_out)
    negatives = Pattern.of_cells(rows[refused], columns[refused], pairs.marks.shape)
    return Validation(pairs, aligned.held_out, negatives=negatives)
