"""Generated files of any size, with more structure than the ranks that are fitted to them."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

PAIRS_PER_USER, PAIRS_PER_ITEM = 100, 400
_USERS_PER_FILE = 10_000
_TASTES = 200


def _zipf(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Draw numbers below `count`; the chance of k falls as 1 / (k + 10)."""
    return (10 * (1 + count / 10) ** random.random(size) - 10).astype(np.int64)


def interactions(
    folder: Path, n_pairs: int, per_user: int = PAIRS_PER_USER, n_items: int = 0
) -> Path:
    """Write distinct pairs as a Parquet folder. Users' and items' counts follow power laws."""
    random, path = np.random.default_rng(0), folder / f"pairs-{n_pairs}"
    n_users, n_items = n_pairs // per_user, n_items or n_pairs // PAIRS_PER_ITEM
    names = random.permutation(n_items)
    path.mkdir()
    for first in range(0, n_users, _USERS_PER_FILE):
        height = min(_USERS_PER_FILE, n_users - first)
        wanted, activity = height * per_user, np.minimum(random.pareto(1.5, height) + 1, 50)
        drawn = int(wanted * (2 + 2000 / n_items))  # Many draws repeat a pair.
        users = np.repeat(np.arange(height), random.multinomial(drawn, activity / sum(activity)))
        # Half of a user's picks are from the whole catalogue, and half from two tastes.
        tastes = random.integers(_TASTES, size=(height, 2))[users, np.arange(users.size) % 2]
        own = _zipf(random, n_items // _TASTES, users.size) * _TASTES + tastes
        items = np.where(random.random(users.size) < 0.5, own, _zipf(random, n_items, users.size))
        distinct = pl.Series(users * n_items + items).sort().unique(maintain_order=True).to_numpy()
        cells = random.choice(distinct, wanted, replace=False)
        table = pl.DataFrame({"user": first + cells // n_items, "item": names[cells % n_items]})
        table.write_parquet(path / f"part-{first // _USERS_PER_FILE:03}.parquet")
    return path


def tagged_rows(folder: Path, n_rows: int) -> Path:
    """Write rows of 40 of 2,000 words, with a few of 160 labels, as a LIBSVM file."""
    random, path = np.random.default_rng(0), folder / f"rows-{n_rows}.svm"
    places = np.arange(n_rows).repeat(40), _zipf(random, 2000, 40 * n_rows)
    words = sparse.csr_matrix((np.ones(40 * n_rows), places), (n_rows, 2000)).sign()
    scores = words @ random.normal(size=(2000, 40)) @ random.normal(size=(40, 160))
    labels = scores > np.quantile(scores, 0.98, axis=0)
    dump_svmlight_file(words, sparse.csr_matrix(labels), str(path), multilabel=True)
    return path


def triples(folder: Path, n_events: int) -> Path:
    """Write (user, item, tag) events with 200 tags, 25 to a user and 50 to an item."""
    random, path = np.random.default_rng(0), folder / f"triples-{n_events}.parquet"
    users, items = (_zipf(random, n_events // each, n_events) for each in (25, 50))
    topics = np.where(random.random(n_events) < 0.5, users, items * 7) % 40
    tags = (5 * topics + _zipf(random, 20, n_events)) % 200
    pl.DataFrame({"user": users, "item": items, "tag": tags}).write_parquet(path)
    return path


def cells(folder: Path, n_cells: int) -> Path:
    """Write noisy cells of a tensor of rank 12, with 100 cells for each index of its long modes."""
    random, path = np.random.default_rng(0), folder / f"cells-{n_cells}.parquet"
    shape = n_cells // 100, n_cells // 100, 100
    places = np.unravel_index(random.choice(np.prod(shape), n_cells, replace=False), shape)
    factors = [random.normal(size=(size, 12))[own] for size, own in zip(shape, places, strict=True)]
    values = np.prod(factors, axis=0).sum(axis=1) + random.normal(0, 0.5, n_cells)
    pl.DataFrame({**dict(zip("abc", places, strict=True)), "value": values}).write_parquet(path)
    return path
