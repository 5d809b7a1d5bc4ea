"""Indexed pairs of users and items, and how rows merge into them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, SparseRows, sparse_rows
from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.core.text import columns_sentence, data_log
from coembed.data.ages import decay
from coembed.data.event_log import GUEST, EventLog
from coembed.data.header import Expectation
from coembed.data.netting import shares_kept
from coembed.data.rows import Rows
from coembed.linalg.sparse import Pattern
from coembed.tables.columns import Layout
from coembed.tables.ids import IdMap

# Beyond these, squares of weights leave the range of float32.
_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-12, 1e12

Blame = Callable[[str, int, str], InputError]  # From a role, a row and its problem.


@saved_as(
    "use_weights positive_threshold duplicates use_labels same_entities symmetric "
    "use_times half_life time_found? ignore_times? keep_rows? sequential? repeats? "
    "skip_incomplete?"
)
@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How rows become pairs."""

    use_weights: bool
    positive_threshold: float | None
    duplicates: str
    use_labels: bool = False  # For a recommender: a column of yes and no may be the weight.
    same_entities: bool = False
    symmetric: bool = False
    use_times: bool = False
    half_life: float | None = None  # On the scale of the times.
    time_found: bool = False  # Nobody asked for times, so a table may lack usable ones.
    ignore_times: bool = False
    keep_rows: bool = False  # As `Interactions.rows`, and with them the log.
    sequential: bool = False
    repeats: bool = False
    skip_incomplete: bool = False

    def log(self, layout: Layout | None, what: str, n_merged: int) -> None:
        """Say which column became what, and how much was read by these options."""
        if layout is not None:
            data_log.info(columns_sentence(layout.chosen, layout.unused))
        merged = f" Merged {n_merged:,} repeated rows by {self.duplicates}." if n_merged else ""
        data_log.info(f"Read {what}.{merged}")

    def needs_rows(self, layout: Layout) -> bool:
        """Say whether more than its pairs matters of a table without times."""
        orders = {"basket", "quantity"} & layout.positions.keys()
        return self.sequential or self.repeats or bool(orders)

    @property
    def needed(self) -> tuple[str, ...]:
        """The roles that new rows must have if training did. Mere order can do without times."""
        only_order = self.duplicates == "last" and not self.half_life
        return ("value",) if only_order or self.time_found else ("time", "value")


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct pairs. One of weight 0 was seen but not liked, or is known to be no link.

    The `ledger` has what else of each pair is needed to merge it with later rows: its "time", its
    "value", the "count" of rows in a mean, and its "weight" before any threshold or decay.
    `counts` are of the rows that were dropped, kept as guests', netted or counted once.
    """

    users: IdMap
    items: IdMap
    seen: Pattern
    weights: FloatArray  # One for each entry of `seen`.
    source: str = ""
    layout: Layout | None = None
    backend: str = "polars"
    n_merged: int = 0
    unknown: Pattern | None = None  # Pairs to ignore. They are not among `seen`.
    ledger: dict[str, FloatArray] = field(default_factory=dict)
    half_life: float | None = None
    log: EventLog | None = None
    rows: Rows | None = None
    counts: dict[str, int] = field(default_factory=dict)

    def with_rows(self, rows: Rows) -> "Interactions":
        return replace(self, rows=rows, log=rows.log)

    def rows_in(self, users: IdMap, items: IdMap) -> Rows | None:
        """Return the rows under maps that have all the ids."""
        if self.rows is None or (users is self.users and items is self.items):
            return self.rows
        places = users.find(self.users.ids), items.find(self.items.ids)
        return self.rows.renumbered(*places, (len(users), len(items)))

    @property
    def lacks_values(self) -> bool:
        """Whether this is a table in which no column of ratings was read."""
        return self.layout is not None and "value" not in self.layout.positions

    def marks_in(self, users: IdMap, items: IdMap) -> SparseRows:
        """Return weights, with -1 for 0 and 0 for unknown, under maps that have all the ids."""
        seen, values = self.seen, np.where(self.weights > 0, self.weights, -1.0)
        rows, columns = seen.rows, seen.columns
        if self.unknown is not None:
            rows = np.append(rows, self.unknown.rows)
            columns = np.append(columns, self.unknown.columns)
            values = np.append(values, np.zeros(self.unknown.columns.size))
        if users is not self.users or items is not self.items:
            rows, columns = users.find(self.users.ids)[rows], items.find(self.items.ids)[columns]
        return sparse_rows(rows, columns, values, (len(users), len(items)))

    def ledger_in(self, users: IdMap, items: IdMap) -> dict[str, FloatArray]:
        """Return the ledger in the order of the pairs under maps that have all the ids."""
        ledger, seen = self.ledger, self.seen
        if not ledger:
            return {}
        if len(next(iter(ledger.values()))) < seen.columns.size:  # Links were mirrored since.
            upper = seen.rows < seen.columns
            places = np.cumsum(upper) - 1
            places = np.where(upper, places, places[seen.transposed[1]])
            ledger = {name: each[places] for name, each in ledger.items()}
        if users is self.users and items is self.items:
            return ledger
        order = np.lexsort(self.cells_in(users, items)[::-1])
        return {name: each[order] for name, each in ledger.items()}

    def cells_in(self, users: IdMap, items: IdMap) -> tuple[IntArray, IntArray]:
        """Return each pair's row and column under other id maps, -1 where they lack the id."""
        rows, columns = users.find(self.users.ids), items.find(self.items.ids)
        return rows[self.seen.rows], columns[self.seen.columns]


def expectation_from(layout: Layout | None, users: IdMap, items: IdMap) -> Expectation:
    """Return what one table's columns and ids tell the reader about another of the same kind."""
    names = () if layout is None else tuple(layout.chosen.values())
    return Expectation(names, lambda text: text in users or text in items)


def pairs_of_rows(
    users: IdMap, items: IdMap, rows: Rows, rules: ReadOptions, error: Blame
) -> Interactions:
    """Net the returns, count the rows of an order once, merge the pairs, and find the events."""
    events, numbers, (order, firsts) = rows.events, rows.numbers, rows.by_pair()
    netted = "quantity" in numbers
    shares = shares_kept(numbers["quantity"][order], firsts) if netted else np.ones(order.size)
    kept = shares > 0
    emptied = firsts[~np.logical_or.reduceat(kept, firsts)]
    liked = kept.copy()
    if "value" in numbers and rules.positive_threshold is not None:
        liked &= numbers["value"][order] >= rules.positive_threshold
    elif "weight" in numbers:
        liked &= numbers["weight"][order] > 0
    further = np.flatnonzero(liked)[rows.further_lines(order[liked], rules.sequential)]
    liked[further], guests = False, events.users[order] == GUEST
    if events.baskets is not None and not numbers.keys() & {"weight", "value"}:
        kept[further] = False  # Otherwise each has its own number to be merged.
    kept[emptied] = True  # With weight 0: it was seen, and is no like.
    kept &= ~guests
    places = order[kept]
    own = {name: each[places] for name, each in numbers.items() if name != "quantity"}
    own["weight"] = own["weight"] * shares[kept] if "weight" in own else np.sign(shares[kept])
    own |= {"time": events.times[places]} if rows.timed else {}
    del shares
    cells = events.users[places], events.items[places]
    pairs = distinct_pairs(
        users, items, cells, own, rules, lambda role, row, text: error(role, int(places[row]), text)
    )
    lengths = np.diff(firsts, append=order.size)[: pairs.weights.size]
    liked[~guests] &= (pairs.weights > 0).repeat(lengths)
    counts = {}
    if events.baskets is not None:
        of_guests = events.baskets[events.users == GUEST]
        counts["n_guest_rows"], counts["n_guest_baskets"] = (
            of_guests.size,
            np.unique(of_guests).size,
        )
        counts["n_further_lines"] = further.size
    if netted:
        counts["n_returns"] = int(np.sum(numbers["quantity"] < 0))
        counts["n_netted_out"] = int(np.sum(~guests[emptied]))
    by_row = np.empty_like(liked)
    by_row[order] = liked
    return replace(pairs, counts=counts).with_rows(replace(rows, liked=by_row))


def distinct_pairs(
    users: IdMap,
    items: IdMap,
    cells: tuple[IntArray, IntArray],
    numbers: Mapping[str, FloatArray],
    rules: ReadOptions,
    error: Blame,
) -> Interactions:
    """Merge repeats and apply the threshold. `numbers` has any columns of a ledger, by row."""
    flat = cells[0] * np.int64(len(items)) + cells[1]
    order = _by_pair(flat, numbers.get("time"))
    firsts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    n_merged = order.size - firsts.size
    if n_merged and rules.duplicates == "error":
        row = int(np.delete(order, firsts).min())
        pair = f"({users.ids[int(cells[0][row])]!r}, {items.ids[int(cells[1][row])]!r})"
        problem = f"the pair {pair} is a repeat. Remove it, or choose another rule for duplicates."
        raise error("item", row, problem)
    weights = numbers.get("weight", np.ones(order.size))
    check_weights(weights, error)
    ordered = {name: each[order] for name, each in {**numbers, "weight": weights}.items()}
    ledger = _merged(ordered, firsts, rules)
    weights = ledger["weight"]
    if "value" in ledger and rules.positive_threshold is not None:
        weights = np.where(ledger["value"] >= rules.positive_threshold, weights, 0.0)
    if "time" in ledger and rules.half_life:
        weights = faded(
            weights, ledger["time"].max(initial=-np.inf) - ledger["time"], rules.half_life
        )
    if weights is ledger["weight"]:
        del ledger["weight"]
    kept = order[firsts]
    seen = Pattern.of_cells(cells[0][kept], cells[1][kept], (len(users), len(items)))
    details: dict[str, Any] = {"ledger": ledger, "half_life": rules.half_life}
    return Interactions(users, items, seen, weights, n_merged=n_merged, **details)


def _by_pair(pairs: IntArray, times: FloatArray | None) -> IntArray:
    """Return the order of rows by pair, then by time, then as they came."""
    if times is None:
        return np.argsort(pairs, kind="stable")
    later = (pairs[1:] > pairs[:-1]) | ((pairs[1:] == pairs[:-1]) & (times[1:] >= times[:-1]))
    return np.arange(pairs.size) if later.all() else np.lexsort((times, pairs))


def check_weights(weights: FloatArray, error: Blame) -> None:
    """Refuse a number that cannot weigh a pair."""
    usable = (weights == 0) | ((weights >= _LEAST_WEIGHT) & (weights <= _GREATEST_WEIGHT))
    if not usable.all():
        row = int(np.argmin(usable))
        problem = (
            f"{weights[row]:g} cannot be a weight, which is 0 (seen but not liked) or between "
            f"{_LEAST_WEIGHT:g} and {_GREATEST_WEIGHT:g}. For ratings, set positive_threshold."
        )
        raise error("weight", row, problem)


def faded(weights: FloatArray, ages: FloatArray, half_life: float) -> FloatArray:
    """Weigh by age. However old, a like stays one."""
    return np.where(weights > 0, np.maximum(weights * decay(ages, half_life), _LEAST_WEIGHT), 0.0)


def _merged(
    rows: Mapping[str, FloatArray], firsts: IntArray, rules: ReadOptions
) -> dict[str, FloatArray]:
    """Merge runs of rows, so that merging the result with further rows is as merging them all."""
    ledger, weights, rule = {}, rows["weight"], rules.duplicates
    counts = rows.get("count", np.ones(weights.size))
    if "time" in rows:
        ledger["time"] = latest = _merge(rows["time"], firsts, "last", counts)
        if rules.half_life:
            ages = latest.repeat(np.diff(firsts, append=weights.size)) - rows["time"]
            weights = faded(weights, ages, rules.half_life)
    ledger["weight"] = _merge(weights, firsts, rule, counts)
    if "value" in rows:  # Two ratings of 2 are not a rating of 4.
        ledger["value"] = _merge(rows["value"], firsts, "max" if rule == "sum" else rule, counts)
    if rule == "mean" and counts.sum() > firsts.size:
        ledger["count"] = _merge(counts, firsts, "sum", counts)
    return ledger


def _merge(values: FloatArray, firsts: IntArray, rule: str, counts: FloatArray) -> FloatArray:
    """Combine each run of `values` that begins at one of `firsts`."""
    ends: IntArray = np.append(firsts, values.size)[1:]
    if rule == "last":
        return values.take(ends - 1)
    if rule == "mean":
        return np.divide(*(np.add.reduceat(each, firsts) for each in (values * counts, counts)))
    merged: FloatArray = (np.maximum if rule == "max" else np.add).reduceat(values, firsts)
    return merged
