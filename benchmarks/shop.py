"""Logs in order: a shop's next month, its baskets, and the next item. Nothing here is timed.

Every method's lists are scored by the same NumPy code. The simple rules and implicit are tuned on
the end of the training part, and co-occurrence in baskets on the test orders themselves.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks import peers
from benchmarks.datasets import lines_of
from benchmarks.results import Table
from coembed import Recommender

K = 10
SEQUENCES = {"Beauty": "Beauty", "Sports": "Sports_and_Outdoors", "LastFM": "LastFM"}
_CUT, _MONTH = datetime(2011, 11, 10), timedelta(30)
_JUDGED_IN_TUNING = 3000

Scores = Callable[[np.ndarray], np.ndarray]  # From some rows, to a score for each item.


@dataclass(frozen=True)
class Job:
    """Frames of `user`, `item` and `age`, and matrices with a row for each user or cart."""

    train: pl.DataFrame
    history: pl.DataFrame  # What is known when the question is asked.
    wanted: sparse.csr_array
    excluded: sparse.csr_array

    @property
    def rows(self) -> np.ndarray:
        """Those that are judged."""
        return np.flatnonzero(np.diff(self.wanted.indptr))

    def unseen_only(self) -> "Job":
        """Exclude each user's history, from the lists and from what is wanted."""
        seen = counts(self.history, self.wanted.shape).sign()
        wanted = self.wanted - self.wanted * seen
        wanted.eliminate_zeros()
        return replace(self, wanted=wanted, excluded=seen)

    def of_lists(self, lists: np.ndarray, rows: np.ndarray) -> float:
        """Return the mean NDCG of `K` items for each of the `rows`."""
        discounts, wanted = 1 / np.log2(np.arange(K) + 2), self.wanted[rows]
        hits = wanted[np.arange(rows.size)[:, None], lists].toarray()
        ideal = np.cumsum(discounts)[np.minimum(np.diff(wanted.indptr), K) - 1]
        return float(np.mean(hits @ discounts / ideal))

    def of_scores(self, scores: Scores, most: int | None = None) -> float:
        """Return the NDCG of some scores, for `most` rows at most."""
        judged, lists = np.random.default_rng(0).permutation(self.rows)[:most], []
        for rows in np.array_split(judged, -(-judged.size // 500)):
            own = -np.broadcast_to(scores(rows), (rows.size, self.wanted.shape[1])).astype(float)
            own[self.excluded[rows].nonzero()] = np.inf
            top = np.argpartition(own, K)[:, :K]
            lists.append(np.take_along_axis(top, np.argsort(np.take_along_axis(own, top, 1)), 1))
        return self.of_lists(np.vstack(lists), judged)

    def of_table(self, table: pl.DataFrame) -> float:
        """Return the NDCG of coembed's lists for `rows`."""
        return self.of_lists(table["item"].to_numpy().reshape(-1, K), self.rows)


def counts(
    events: pl.DataFrame, shape: tuple[int, int], half_life: float = np.inf
) -> sparse.csr_array:
    """Count each user's events of each item, halved for each `half_life` of their age."""
    values = np.exp2(-events["age"].to_numpy() / half_life)
    return sparse.csr_array((values, (events["user"], events["item"])), shape)


def _popular(job: Job, window: float = np.inf) -> Scores:
    sales = counts(job.train.filter(pl.col("age") <= window), job.wanted.shape).sum(axis=0)
    return lambda _: sales


def _buy_again(job: Job, half_life: float) -> Scores:
    own, filler = counts(job.history, job.wanted.shape, half_life), _popular(job, 14)
    return lambda rows: own[rows].toarray() + 1e-9 * filler(rows)


def _what_follows(job: Job, reach: int) -> Scores:
    """Count what came up to `reach` steps after each of a user's last `reach` items."""
    train, size = job.train, job.wanted.shape[1]
    users, items, follows = train["user"].to_numpy(), train["item"].to_numpy(), 0
    for steps in range(1, reach + 1):
        own = np.flatnonzero(users[steps:] == users[:-steps])
        cells = items[own], items[own + steps]
        follows += sparse.csr_array((np.full(own.size, 1 / steps), cells), (size, size))
    last, filler = job.history.filter(pl.col("age") < reach), _popular(job)
    given = sparse.csr_array(
        (1 / (last["age"] + 1), (last["user"], last["item"])), job.wanted.shape
    )
    return lambda rows: (given[rows] @ follows).toarray() + 1e-9 * filler(rows)


def _implicit(job: Job, alpha: float, lam: float, half_life: float) -> Scores:
    def weights(events: pl.DataFrame) -> sparse.csr_matrix:
        own = counts(events, job.wanted.shape, half_life)
        own.data = 1 + alpha * own.data / own.data.mean()
        return sparse.csr_matrix(own, dtype=np.float32)

    model = peers.als(weights(job.train), factors=128, regularization=lam, iterations=15)
    if job.history is job.train:
        return lambda rows: model.user_factors[rows] @ model.item_factors.T
    history = weights(job.history)
    return lambda rows: model.recalculate_user(rows, history[rows]) @ model.item_factors.T


def _tuned(
    method: Callable[..., Scores],
    ladders: Sequence[Sequence[float]],
    jobs: Iterable[tuple[Job, Job]],
) -> list[float]:
    """Climb from the middle of the `ladders` on each pair's first job, and score on its second."""
    results, fitted = [], {}
    for inner, outer in jobs:

        def scores(job: Job, point: tuple[int, ...]) -> Scores:
            if (key := (id(job.train), point)) not in fitted:
                fitted[key] = method(
                    job, *(each[k] for each, k in zip(ladders, point, strict=True))
                )
            return fitted[key]

        judged = cache(lambda at, job=inner: job.of_scores(scores(job, at), _JUDGED_IN_TUNING))
        best, previous = tuple(len(ladder) // 2 for ladder in ladders), None
        while best != previous:
            previous = best
            for axis, sign in product(range(len(ladders)), (1, -1)):
                while 0 <= best[axis] + sign < len(ladders[axis]):
                    step = (*best[:axis], best[axis] + sign, *best[axis + 1 :])
                    if judged(step) <= judged(best):
                        break
                    best = step
        results.append(outer.of_scores(scores(outer, best)))
    return results


def retail_events(folder: Path) -> pl.DataFrame:
    """Return customers' purchases of products, once for each invoice, with ids from 0."""
    text = "\n".join(lines_of(folder / "online-retail" / "online-retail.csv"))
    raw = pl.read_csv(text.encode(), infer_schema=False, null_values=["NA"])
    rows = raw.filter(
        pl.col("CustomerID").is_not_null(),
        pl.col("Quantity").cast(float) > 0,
        pl.col("StockCode").str.contains(r"^\d{5}"),
    ).unique(["InvoiceNo", "StockCode"], keep="first", maintain_order=True)
    names = {"user": "CustomerID", "item": "StockCode", "order": "InvoiceNo"}
    ids = {name: pl.col(column).rank("dense").cast(int) - 1 for name, column in names.items()}
    return rows.select(**ids, time=pl.col("InvoiceDate").str.to_datetime())


def _month_after(events: pl.DataFrame, cut: datetime, shape: tuple[int, int]) -> Job:
    aged = events.with_columns(age=(cut - pl.col("time")).dt.total_seconds() / 86_400)
    train = aged.filter(pl.col("age") > 0)
    test = aged.filter(pl.col("age") <= 0, pl.col("user").is_in(train["user"].implode()))
    return Job(train, train, counts(test, shape).sign(), sparse.csr_array(shape))


def _row(name: str, ours: float, model: Recommender, others: dict[str, float]) -> dict[str, str]:
    figures = {label: f"{each:.4f}" for label, each in ({"coembed": ours} | others).items()}
    row = {"Job": name} | figures | {"Status": f"`{model.certificate_.status}`"}
    print(row, flush=True)
    return row


def retail(folder: Path) -> dict[str, Table]:
    """Return the tables of the next month and of baskets, both from one fit."""
    if not (folder / "online-retail").is_dir():
        return {}
    events = retail_events(folder)
    shape = events["user"].max() + 1, events["item"].max() + 1
    job = _month_after(events, _CUT, shape)
    inner = _month_after(job.train, _CUT - _MONTH, shape)
    model = Recommender(basket="order", repeats=True, n_jobs=peers.THREADS)
    model.fit(job.train.drop("age"))
    jobs = [(inner, job), (inner.unseen_only(), job.unseen_only())]
    powers = 2.0 ** np.arange(-3, 4)
    others = {
        "implicit with decay": _tuned(_implicit, (8 * powers, 64 * powers, 60 * powers), jobs),
        "Buy again": _tuned(_buy_again, [(15, 30, 60, 120, 240, np.inf)], jobs),
        "Trending": _tuned(_popular, [(3, 7, 14, 28, 56)], jobs),
        "Popularity": _tuned(_popular, [], jobs),
    }
    table = []
    for k, name in enumerate(("Seen items allowed", "Unseen items only")):
        own = jobs[k][1]
        ours = own.of_table(model.recommend(own.rows, K, exclude_seen=bool(k)))
        table.append(_row(name, ours, model, {label: each[k] for label, each in others.items()}))
    test = events.filter(pl.col("time") >= _CUT)
    return {"retail": table, "baskets": _baskets(model, job.train, test, shape[1])}


def _orders(events: pl.DataFrame, n_items: int) -> sparse.csr_array:
    orders = events["order"].rank("dense").cast(int) - 1
    return sparse.csr_array(
        (np.ones(len(events)), (orders, events["item"])), (orders.max() + 1, n_items)
    )


def _baskets(model: Recommender, train: pl.DataFrame, test: pl.DataFrame, n_items: int) -> Table:
    """Give one or three items of each test order of four or more, and rank the rest."""
    earlier, orders = _orders(train, n_items), _orders(test, n_items)
    sales, together = earlier.sum(axis=0), (earlier.T @ earlier).toarray().astype(np.float32)
    orders = orders[(orders.sum(axis=1) >= 4) & (orders @ (sales > 0) >= 3)]
    random, table = np.random.default_rng(0), []
    for size in (1, 3):
        known = (own[sales[own] > 0] for own in np.split(orders.indices, orders.indptr[1:-1]))
        carts = np.array([random.choice(own, size, replace=False) for own in known])
        cells = np.arange(len(carts)).repeat(size), carts.ravel()
        given = sparse.csr_array((np.ones(carts.size), cells), orders.shape)
        job = Job(train, train, orders - given, given)
        job.wanted.eliminate_zeros()
        ours = job.of_table(pl.concat([model.complete_basket(cart, K) for cart in carts.tolist()]))
        found = {}
        for source, target in product((0, 0.5, 0.75, 1)[: 1 + 3 * (size > 1)], np.arange(7) / 10):
            summed = (given * (sales + 1) ** -source) @ together * (sales + 1) ** -target
            found[source, target] = job.of_scores(summed.__getitem__)
        jaccard = given @ (together / (sales[:, None] + sales - together + 1))
        best = max(*found.values(), job.of_scores(jaccard.__getitem__))
        others = {
            "Co-occurrence at its best": best,
            "Popularity": job.of_scores(lambda _, s=sales: s),
        }
        table.append(_row(f"Given {size}", ours, model, others))
    return table


def _next_item(events: pl.DataFrame, later: int, shape: tuple[int, int]) -> Job:
    """Ask for the event that has `later` ones after it. The one before it is history alone."""

    def up_to(n: int) -> pl.DataFrame:
        return events.filter(pl.col("age") >= n).with_columns(pl.col("age") - n)

    wanted, history = counts(events.filter(age=later), shape).sign(), up_to(later + 1)
    return Job(up_to(later + 2), history, wanted, counts(history, shape))


def sequence_events(path: Path) -> pl.DataFrame:
    """Return each user's items in order, with `age` counting the events that follow."""
    lists = pl.DataFrame({"item": [list(map(int, line.split()[1:])) for line in lines_of(path)]})
    events = lists.with_row_index("user").explode("item").with_columns(pl.col("user").cast(int))
    return events.with_columns(age=pl.int_range(pl.len()).reverse().over("user"))


def sequences(folder: Path) -> dict[str, Table]:
    """Fit without each user's last two items, and give all but the last as history."""
    table = []
    for name, stem in SEQUENCES.items() if (folder / "sequences").is_dir() else ():
        events = sequence_events(folder / "sequences" / f"{stem}.txt")
        shape = events["user"].max() + 1, events["item"].max() + 1
        job = _next_item(events, 0, shape)
        # Tuning sees what coembed sees: it predicts the last event of the training part.
        inner = _next_item(events, 2, shape)
        jobs = [(replace(inner, train=inner.history), job)]
        model = Recommender(sequential=True, n_jobs=peers.THREADS).fit(job.train.drop("age"))
        ours = job.of_table(model.recommend(job.rows, K, history=job.history.drop("age")))
        powers = 2.0 ** np.arange(-4, 5)
        others = {
            "implicit with decay": _tuned(_implicit, (32 * powers, 64 * powers, 2 * powers), jobs),
            "What follows": _tuned(_what_follows, [(1, 2, 3, 5, 10, 20)], jobs),
            "Popularity": _tuned(_popular, [], jobs),
        }
        table.append(_row(name, ours, model, {label: each[0] for label, each in others.items()}))
    return {"sequences": table}
