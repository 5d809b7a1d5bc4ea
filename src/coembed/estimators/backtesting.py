"""Rolling fits of a recommender, each measured on the period after its training rows."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sklearn.base import clone

from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError
from coembed.core.text import data_log
from coembed.data.header import Expectation
from coembed.data.matrices import read_pairs_source
from coembed.estimators.recommender import Recommender
from coembed.evaluation.table import method_table
from coembed.splitting.periods import Period, TimedRows
from coembed.tables.table import Table, to_frame
from coembed.tasks.pairs.baselines import inform_baselines
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.reading import read_dataset
from coembed.training.checks import is_word
from coembed.training.parameters import VALIDATION_SCHEMES, Arguments, check_arguments
from coembed.training.table import Kind

_OF_FIT = ("user_features", "item_features", "catalog")
# Every real period has new users and repeats. The result counts them.
_EXPECTED = "Unknown users|Users who liked nothing|Left out [\\d,]+ of|.* has unknown items"


@dataclass(frozen=True, eq=False)
class Round:
    """One period's model, and what its `evaluate` returned."""

    number: int
    period: Period
    model: Recommender
    result: dict[str, Any]

    def table(self) -> pl.DataFrame:
        own = {"period": self.number, "start": self.period.start, "end": self.period.end}
        sizes = {name: self.result[name] for name in ("n_users", "k")}
        first = [pl.lit(value).alias(name) for name, value in (own | sizes).items()]
        model = self.model
        setup = f"lam {model.lam_:g}, rank {model.rank_}, {model.certificate_.status}"
        table = method_table(self.result).with_columns(pl.col("setup").fill_null(setup))
        return table.select(*first, pl.all())


def backtest(
    estimator: Recommender,
    data: Any,
    *,
    periods: int = 3,
    length: Any = "30d",
    k: int = 10,
    exclude_seen: bool | None = None,
    progress: ProgressCallback | None = None,
    **further: Any,
) -> Any:
    """Measure how a recommender would have done in the latest periods, beside the baselines.

    For each period, a copy of `estimator` is fitted to the rows before it, and evaluated on those
    within it. No fit, search or baseline sees a later row, not even a return. A `sequential` model
    is asked for each user's last order of the period, with the earlier ones as `history`.

    Parameters
    ----------
    estimator : Recommender
        Its arguments say how to read and fit the data. It is left as it is.
    data : table or path
        A file or a data frame with a row for each event, and a column of times.
    periods : int, default=3
        How many periods. The last one ends with the data.
    length : str, timedelta or float, default='30d'
        The length of each. Whole days begin at midnight. For times that are counts, a number.
    k : int, default=10
        The cut-off of the metrics.
    exclude_seen : bool, optional
        Leave out the items that a user already has. By default yes, unless the model has `repeats`.
    progress : callable, optional
        Called with a `Progress` after each step of each fit.
    **further : any
        `user_features`, `item_features` and `catalog` for `fit`, and keywords of `evaluate` such as
        rules. They hold in every period, so they must not tell of later events.

    Returns
    -------
    DataFrame
        A row for each period and `method`, the best of a period first: `"model"`, `"popularity"`,
        `"trending"`, `"co_occurrence"`, and where seen items are allowed, `"buy_again"`. The
        columns are `period` (from 1), `start`, `end`, `n_users` and `k`; `ndcg`, and the model's
        `lift` over it, each with the ends of a 95% interval; whether that difference is `clear`;
        `precision`, `recall`, `map`, `coverage` and `novelty`; NDCG by users' activity; recall by
        items' popularity; and the `setup` in words.

    Raises
    ------
    InputError
        If the data has no times, a period is empty, or none of the data is left to fit on.

    Examples
    --------
    >>> from coembed import Recommender, backtest
    >>> sales = {
    ...     "user": ["ann", "ann", "bob", "cy", "cy", "bob"],
    ...     "item": ["tea", "jam", "tea", "ale", "rum", "jam"],
    ...     "date": [f"2024-0{month}-05" for month in range(1, 7)],
    ... }
    >>> table = backtest(Recommender(lam=0.5), sales, periods=1, k=1)
    >>> table.filter(method="model").select("ndcg", "n_users").row(0)
    (1.0, 1)
    """
    how = further | {"k": k} | ({} if exclude_seen is None else {"exclude_seen": exclude_seen})
    tables, backend = [], "polars"
    for each in rounds(estimator, data, (periods, length), how, progress):
        tables.append(each.table())
        backend = each.period.train.backend
    return to_frame(pl.concat(tables), backend)


def rounds(
    estimator: Recommender,
    data: Any,
    periods: tuple[int, Any],
    further: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> Iterator[Round]:
    """Fit and evaluate for each period in turn. `periods` is their number and their length."""
    arguments = _arguments_of(estimator)
    of_fit = {name: further[name] for name in _OF_FIT if further.get(name) is not None}
    how = {"exclude_seen": not arguments.repeats}
    how |= {name: value for name, value in further.items() if name not in _OF_FIT}
    check_arguments(periods=periods[0], length=periods[1])
    check_arguments(k=how.get("k", 1), exclude_seen=how["exclude_seen"])
    taken = inspect.signature(estimator.evaluate).parameters.keys() - {"test", "history"}
    if odd := how.keys() - taken:
        raise TypeError(f"backtest() got an unexpected keyword argument {odd.pop()!r}")
    named = arguments.columns("user", "item", "weight", "value", "time", "basket", "quantity")
    table = read_pairs_source(data, "data", Expectation.of_columns(*named.values()))
    if not isinstance(table, Table):
        raise InputError("A matrix has no times. Give a table with a row for each event.")
    rows = _timed_rows(table, arguments)
    for number, period in enumerate(rows.periods(rows.edges(*periods), arguments.sequential), 1):
        model = clone(estimator).set_params(checkpoint=None)
        with _quietly():
            model.fit(period.train, **of_fit, progress=progress)
            if "time" not in (model._fitted.data.ledger or {}):
                inform_baselines(model._fitted.data, _with_times(period.train, arguments))
            result = model.evaluate(period.test, history=period.history, **how)
        yield Round(number, period, model, result)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back what was said of the whole data, and warnings of what every period has."""
    level = data_log.level
    data_log.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _EXPECTED, DataWarning)
            yield
    finally:
        data_log.setLevel(level)


def _arguments_of(estimator: Any) -> Arguments:
    if not isinstance(estimator, Recommender):
        raise InputError(
            f"estimator is a {type(estimator).__name__}. Give a Recommender to back-test."
        )
    arguments = Arguments.of(Kind.Recommender, estimator._arguments())
    if not is_word(arguments.validation, *VALIDATION_SCHEMES):
        raise InputError(
            "A table as validation could show a fit its future. Leave it out, and each period's "
            "search validates within its own training rows."
        )
    return arguments


def _with_times(table: Table, arguments: Arguments) -> Dataset:
    """Read the table with its times, even if the model is to ignore them."""
    time = None if arguments.time is False else arguments.time
    timed = replace(arguments, time=time, validation="time", client=None)
    return read_dataset(table, (None, None), timed)


def _timed_rows(table: Table, arguments: Arguments) -> TimedRows:
    """Find the columns, and any fault in the data, before the first fit."""
    whole = _with_times(table, arguments)
    assert whole.source.layout is not None and whole.log is not None
    return TimedRows.of(table, whole.source.layout, arguments.skip_incomplete, whole.log.dated)
