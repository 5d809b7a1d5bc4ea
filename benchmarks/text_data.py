"""GoEmotions and citeulike-t's tags."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.datasets import lines_of

_LEAST_ARTICLES = 5


def goemotions(folder: Path, part: str) -> tuple[list[str], np.ndarray]:
    """Return the texts of a part, and their labels as indicators."""
    rows = [line.split("\t") for line in lines_of(folder / f"{part}.tsv")]
    labels = np.zeros((len(rows), len(lines_of(folder / "labels.txt"))), int)
    for place, row in enumerate(rows):
        labels[place, list(map(int, row[1].split(",")))] = 1
    return [row[0] for row in rows], labels


def _lists(path: Path) -> sparse.csr_array:
    cells = [
        (row, *map(int, f"{entry}:1".split(":")[:2]))
        for row, line in enumerate(lines_of(path))
        for entry in line.split()[1:]
    ]
    rows, columns, values = np.array(cells, np.int32).T
    return sparse.csr_array((values.astype(float), (rows, columns)))


def citeulike_tags(folder: Path) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    """Return the training and the test articles: TF-IDF of their words, and their tags."""
    words, tags = _lists(folder / "mult.dat"), _lists(folder / "tag-item.dat").sign()
    tags = tags[np.diff(tags.indptr) >= _LEAST_ARTICLES].T.tocsr()
    tags.resize(words.shape[0], tags.shape[1])
    held = np.random.default_rng(0).random(words.shape[0]) < 0.2
    weighting = TfidfTransformer().fit(words[~held])
    return [(sparse.csr_array(weighting.transform(words[p])), tags[p]) for p in (~held, held)]
