"""A small generated shop for demonstrations. Nothing in it is real."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray

_AISLES = {
    "baking": "flour, yeast, loaf tin, rolling pin, whisk, scales, icing sugar, vanilla, apron",
    "camping": "tent, sleeping bag, stove, head torch, rucksack, map, flask, mat, compass",
    "coffee": "beans, grinder, filters, kettle, cups, milk jug, moka pot, tamper, descaler",
    "cycling": "helmet, pump, inner tube, lock, lights, chain oil, panniers, bell, saddle",
    "garden": "seeds, trowel, compost, hose, secateurs, gloves, twine, pots, rake",
    "music": "strings, capo, tuner, picks, metronome, stand, cable, strap, songbook",
    "painting": "brushes, canvas, easel, palette, acrylics, sketchbook, charcoal, varnish, pastels",
    "running": "trainers, socks, watch, bottle, shorts, gels, cap, foam roller, rain jacket",
}
_SHELVES = [(k, name) for k, names in enumerate(_AISLES.values()) for name in names.split(", ")]
_SIZES = ("small", "medium", "large")
_OPENING = np.datetime64("2024-01-01T00:00", "s")
_MINUTES = 24 * 60


def generate_shop(n_customers: int = 600, seed: int = 0) -> pl.DataFrame:
    """Return purchases by customers who each favour two aisles, and now and then stray."""
    random = np.random.default_rng(seed)
    aisles = np.array([aisle for aisle, _ in _SHELVES])
    products = pl.Series([f"{list(_AISLES)[aisle]}/{name}" for aisle, name in _SHELVES])
    favourites = random.random((n_customers, len(_AISLES))).argsort(axis=1)[:, :2]
    favoured = (favourites[:, :, None] == aisles).any(axis=1)
    chances = np.where(favoured, 0.5, 0.01) * random.uniform(0.5, 1.5, aisles.size)
    rows, columns = np.nonzero(random.random(chances.shape) < chances)
    customers = [f"u{row + 1}" for row in rows.tolist()]
    return pl.DataFrame({"customer": customers, "product": products.gather(columns)})


def generate_export(n_customers: int = 300, n_days: int = 240, seed: int = 0) -> pl.DataFrame:
    """Return a shop's raw export, with a row for each line of an invoice, in the order of time.

    Customers favour two aisles and buy some products again at intervals. Products come into
    fashion and go out of it, and some are bought together. About a fifth of the invoices are
    guests', a few lines are repeated, and an invoice that starts with C is a return.
    """
    random = np.random.default_rng(seed)
    names = pl.Series([f"{size} {name}" for _, name in _SHELVES for size in _SIZES])
    codes = pl.Series(
        [f"{20000 + k}{size[0].upper()}" for k in range(len(_SHELVES)) for size in _SIZES]
    )
    prices = np.round(random.lognormal(1.5, 0.7, len(names)), 2)
    invoices = []
    for customer, minute, distinct in _orders(random, n_customers, n_days):
        items = np.append(distinct, distinct[: int(random.random() < 0.1)])
        amounts = random.choice([1, 2, 3, 6, 12], items.size)
        invoices.append((minute, customer, items, amounts))
        later = minute + _MINUTES * int(random.integers(1, 15))
        if random.random() < 0.12 and later < n_days * _MINUTES:
            returned = slice(None if random.random() < 0.2 else 1)
            invoices.append((later, customer, items[returned], -amounts[returned]))
    minutes, customers, lines, quantities = zip(
        *sorted(invoices, key=lambda each: each[0]), strict=True
    )
    numbers = np.arange(len(lines)).repeat([each.size for each in lines])
    products, signed = np.concatenate(lines), np.concatenate(quantities)
    moments = _OPENING + 60 * np.array(minutes)[numbers]
    whose = pl.Series(customers, dtype=pl.Int64).gather(numbers)
    return pl.DataFrame(
        {
            "InvoiceNo": np.char.add(np.where(signed < 0, "C", ""), (500000 + numbers).astype(str)),
            "StockCode": codes.gather(products),
            "Description": names.gather(products),
            "Quantity": signed,
            "InvoiceDate": np.char.replace(np.datetime_as_string(moments), "T", " "),
            "UnitPrice": prices[products],
            "CustomerID": whose + 12000,
            "Country": np.where(whose.fill_null(1).to_numpy() % 9, "Ireland", "France"),
        }
    )


def _orders(
    random: np.random.Generator, n_customers: int, n_days: int
) -> Iterator[tuple[int | None, int, IntArray]]:
    """Yield each order's customer (None for a guest), its minute and its products."""
    aisles = np.repeat([aisle for aisle, _ in _SHELVES], len(_SIZES))
    size = aisles.size
    appeal = random.lognormal(0, 0.6, size)
    seasonal, peaks = random.random(size) < 0.3, random.uniform(0, 1.1 * n_days, size)
    intervals = np.where(random.random(size) < 0.3, random.uniform(14, 60, size), np.inf)
    companions = np.lexsort((random.random(size), aisles))  # In one aisle, with no other pattern.
    for visitor in range(3 * n_customers):
        known = visitor < n_customers
        favoured = np.isin(aisles, random.choice(len(_AISLES), 2, replace=False))
        taste, last = appeal * np.where(favoured, 1, 0.04), np.full(size, np.nan)
        n_orders = 1 + random.poisson(random.gamma(2, 3.5)) if known else 1
        for day in np.sort(random.integers(n_days, size=n_orders)).tolist():
            fashion = np.where(seasonal, 0.1 + 8 * np.exp(-(((day - peaks) / 20) ** 2)), 1)
            again = 0.3 + 12 * np.minimum((day - last) / intervals, 1) ** 2
            chances = taste * fashion * np.nan_to_num(again, nan=1)
            chosen = random.choice(size, 1 + random.poisson(3), False, chances / chances.sum())
            items = np.union1d(chosen, companions[chosen[random.random(chosen.size) < 0.4]])
            last[items] = day
            minute = day * _MINUTES + int(random.integers(8 * 60, 20 * 60))
            yield visitor if known else None, minute, random.permutation(items)
