"""The benchmark splits, from a folder of public data sets, and a plain NumPy NDCG."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Split:
    """Binary users-by-items matrices, and the cut-off at which NDCG is taken."""

    train: sparse.csr_matrix
    test: sparse.csr_matrix
    k: int = 10


def lines_of(path: Path) -> list[str]:
    """Read a file that may have been gzipped."""
    packed = path.with_name(path.name + ".gz")
    content = gzip.decompress(packed.read_bytes()) if packed.exists() else path.read_bytes()
    return content.decode().splitlines()


def _matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix((np.ones(rows.size, np.float32), (rows, columns)), shape=shape)
    matrix.data[:] = 1
    return matrix


def draw(matrix: sparse.csr_matrix, seed: int, share: float, k: int = 10) -> Split:
    """Hold out the pairs, in order of user and item, whose uniform draw is below `share`."""
    cells = matrix.tocoo()
    held = np.random.default_rng(seed).random(cells.nnz) < share
    return Split(*(_matrix(cells.row[p], cells.col[p], cells.shape) for p in (~held, held)), k)


def _split_pairs(pairs: np.ndarray) -> Split:
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in pairs.T[:2])
    return draw(_matrix(rows, columns, (rows.max() + 1, columns.max() + 1)), seed=0, share=0.2)


def _movielens(folder: Path) -> Split:
    return _split_pairs(np.loadtxt(lines_of(folder / "u.data"), dtype=int))


def _lastfm(folder: Path) -> Split:
    return _split_pairs(np.loadtxt(lines_of(folder / "user_artists.dat"), dtype=int, skiprows=1))


def _citeulike(folder: Path) -> Split:
    lists = enumerate(lines_of(folder / "users.dat"))
    return _split_pairs(np.array([(u, int(i)) for u, line in lists for i in line.split()[1:]]))


def _gowalla(folder: Path) -> Split:
    shape = (29_858, 40_981)

    def listed(name: str) -> sparse.csr_matrix:
        rows = (line.split() for line in lines_of(folder / name))
        return _matrix(*np.array([(row[0], i) for row in rows for i in row[1:]], int).T, shape)

    if not (folder / "s_adj_mat.npz").exists():
        return Split(listed("train.txt"), listed("test.txt"), k=20)
    adjacency = sparse.load_npz(folder / "s_adj_mat.npz").tocsr()
    return Split(
        _matrix(*adjacency[: shape[0], shape[0] :].nonzero(), shape), listed("test.txt"), 20
    )


LOADERS = {
    "ml-100k": _movielens,
    "hetrec2011-lastfm-2k": _lastfm,
    "citeulike-t": _citeulike,
    "gowalla": _gowalla,
}


def splits_in(folder: Path) -> dict[str, Split]:
    """Return the splits of those data sets that `folder` has."""
    return {name: load(folder / name) for name, load in LOADERS.items() if (folder / name).is_dir()}


def ndcg(
    users: np.ndarray, items: np.ndarray, split: Split, item_weights: sparse.csr_array | None = None
) -> float:
    """Score any library's embeddings alike, over all unseen items of each user with test pairs.

    `item_weights` says what liking a row's item adds to the score of a column's.
    """
    discounts, gains = 1 / np.log2(np.arange(split.k) + 2), []
    tested = np.flatnonzero(np.diff(split.test.indptr))
    for rows in np.array_split(tested, -(-tested.size // 500)):
        scores = users[rows] @ items.T
        if item_weights is not None:
            scores += (split.train[rows] @ item_weights).toarray()
        scores[split.train[rows].nonzero()] = -np.inf
        top = np.argpartition(scores, -split.k)[:, -split.k :]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)
        relevant = split.test[rows]
        hits = relevant[np.arange(rows.size)[:, None], top].toarray()
        ideal = np.cumsum(discounts)[np.minimum(np.diff(relevant.indptr), split.k) - 1]
        gains.append(hits @ discounts / ideal)
    return float(np.concatenate(gains).mean())
