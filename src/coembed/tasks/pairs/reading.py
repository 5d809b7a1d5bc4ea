"""Reading what a recommender's `fit` was given."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coembed.core.errors import InputError
from coembed.data.ages import refuse_stray_times
from coembed.data.header import Expectation
from coembed.data.interaction_reader import read_interactions
from coembed.data.interactions import Interactions, ReadOptions
from coembed.data.time_columns import no_times
from coembed.evaluation.ranking import parse_metric
from coembed.tasks.pairs.dataset import Dataset, Source, assemble
from coembed.tasks.pairs.distributed.reading import first_rows, folder_of, read_on_workers
from coembed.training.checks import is_word
from coembed.training.parameters import Arguments

_SWITCHES = ("sequential", "repeats", "skip_incomplete")


def read_dataset(interactions: Any, features: tuple[Any, Any], arguments: Arguments) -> Dataset:
    """Return the pairs, numbered, with the `features` of users and of items."""
    parse_metric(arguments.metric)
    asked = arguments.columns("user", "item", "weight", "value", "time", "basket", "quantity")
    expected = Expectation.of_columns(*asked.values())
    folder = None if arguments.client is None else folder_of(interactions)
    rules = _rules(arguments, folder)
    data = first_rows(folder) if folder else interactions
    read = read_interactions(data, "interactions", rules, asked, expected, arguments.half_life)
    if asked and read.layout is None:
        raise InputError(f"A matrix has no named columns. Leave out {', '.join(asked)}.")
    timed = "time" in read.ledger
    if rules.use_times and not (timed or rules.time_found):
        raise no_times(read.source)
    if timed:
        refuse_stray_times(read.ledger["time"], read.half_life, read.source)
    if rules.positive_threshold is not None and read.lacks_values:
        raise InputError(
            f"{read.source}: positive_threshold needs a column of ratings, and none has a "
            "usual name. Choose one with --value (value= in Python)."
        )
    if not folder:
        _check_likes(read, rules)
    rules = replace(rules, use_times=timed, time_found=timed and rules.time_found)
    rules = replace(rules, half_life=read.half_life)
    source = Source(rules, read.layout, read.backend, read.n_merged)
    if folder:
        return read_on_workers(folder, source, features, arguments).logged()
    return assemble(read, source, features, None, arguments).logged()


def _rules(arguments: Arguments, folder: Path | None) -> ReadOptions:
    least, weighted = arguments.positive_threshold, arguments.weight is not False
    if arguments.value is not None and least is None:
        raise InputError(
            "value= names the ratings that positive_threshold applies to. Set "
            "positive_threshold too, or name the column as weight= to weigh pairs by it."
        )
    ignored = arguments.time is False
    needed = is_word(arguments.validation, "time") or arguments.half_life is not None
    if needed and ignored:
        raise InputError(
            "half_life and validation='time' need times, which time=False ignores. Leave one out."
        )
    given = [
        *arguments.columns("basket", "quantity"),
        *(s for s in _SWITCHES if getattr(arguments, s)),
    ]
    if folder and given:
        raise InputError(
            f"{folder}: where workers read a folder, {given[0]} cannot be used. Leave it out, or "
            "fit without a cluster."
        )
    needed |= bool(arguments.columns("time"))
    wanted = arguments.lam == "auto" or bool({*given} - {"skip_incomplete"})
    optional = wanted and not (needed or ignored or folder)
    return ReadOptions(
        weighted,
        None if least is None else float(least),
        arguments.duplicates,
        weighted,
        use_times=needed or optional,
        time_found=optional,
        ignore_times=ignored,
        keep_rows=not folder,
        sequential=bool(arguments.sequential),
        repeats=bool(arguments.repeats),
        skip_incomplete=bool(arguments.skip_incomplete),
    )


def _check_likes(read: Interactions, rules: ReadOptions) -> None:
    """Refuse data that has nothing to teach, or cannot show the order or repeats asked for."""
    if not read.weights.any():
        remedy = (
            "Check that it has entries, that not all weights are 0, and that positive_threshold "
            "is low enough."
        )
        if read.counts.get("n_netted_out"):
            remedy = "Check that purchases have positive quantities."
        elif read.counts.get("n_guest_rows") and not len(read.users):
            remedy = "All rows are guests'. To take each basket for a user, give it as user too."
        elif read.counts.get("n_incomplete") and not len(read.users):
            remedy = "Every row lacks an id. Check which columns are the user and the item."
        raise InputError(f"{read.source}: no pair is liked, so there is nothing to learn. {remedy}")
    if not (rules.sequential or rules.repeats):
        return
    name = "sequential" if rules.sequential else "repeats"
    if read.log is None:
        raise InputError(
            f"{read.source}: {name} needs events in order, which a matrix does not have. Give a "
            f"table with a row for each event, or leave out {name}."
        )
    if rules.sequential and np.diff(read.log.starts).max() < 2:
        raise InputError(
            f"{read.source}: sequential needs users with several events, and each has one at most. "
            "Check which column is the user or the session, or leave out sequential."
        )
    if rules.repeats and read.log.starts[-1] == np.count_nonzero(read.weights):
        raise InputError(
            f"{read.source}: repeats needs users who take an item again, and none does, counting "
            "the rows of one order once. Give a row for each purchase, or leave out repeats."
        )
