"""Text as TF-IDF of its words, of pairs of them, and of the character n-grams within words."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import BoolArray, FloatArray, IntArray, SparseRows, sparse_rows
from coembed.tables.table import distinct_cells
from coembed.tables.tokens import words_and_signs

_SIZES = (2, 3, 4, 5)
_OF_CHARACTERS = " "  # Starts the name of a character n-gram, and no other term's.
_MAX_TERMS = 1 << 18
_RARE_FROM = 1000  # With this many rows, a term must be in two of them.
_MAX_CHARACTER_ENTRIES = 60_000_000  # Past this, they would take gigabytes.
_BATCH_ROWS = 20_000


def _ngrams(word: str) -> list[str]:
    if len(word) < 2:
        return []
    marked = f"<{word}>"
    return [_OF_CHARACTERS + marked[k : k + n] for n in _SIZES for k in range(len(marked) - n + 1)]


def _counts(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> SparseRows:
    """Count cells. Those in column -1 are left out."""
    kept = columns >= 0
    cells = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    return sparse_rows(*cells, np.ones(np.count_nonzero(kept), np.float32), shape)


@dataclass(frozen=True, eq=False)
class _Phrases:
    """How often each text has each of `names`: its `n_words` words, and then pairs of them."""

    counts: SparseRows
    names: list[str]
    n_words: int

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        lists = words_and_signs(cells)
        lengths = lists.list.len().to_numpy()
        owners = np.repeat(np.arange(len(cells)), lengths)
        words, codes = distinct_cells(lists.filter(lengths > 0).explode().drop_nulls())
        codes, size, follows = codes.astype(np.int64), len(words), np.diff(owners) == 0
        keys, pairs = np.unique((codes[:-1] * size + codes[1:])[follows], return_inverse=True)
        spelled = words.gather(keys // max(size, 1)) + " " + words.gather(keys % max(size, 1))
        places = np.append(owners, owners[1:][follows]), np.append(codes, size + pairs)
        counts = _counts(*places, (len(cells), size + keys.size))
        return cls(counts, [*words.to_list(), *spelled.to_list()], size)

    def terms(self, places: dict[str, int], with_characters: bool) -> SparseRows:
        """Return how often each phrase holds each term that has a place."""
        words = self.names[: self.n_words * with_characters]
        ngrams = list(map(_ngrams, words))
        owners = np.repeat(np.arange(len(words)), np.fromiter(map(len, ngrams), int))
        found = np.fromiter((places.get(term, -1) for term in chain(self.names, *ngrams)), int)
        owners = np.append(np.arange(len(self.names)), owners)
        return _counts(owners, found, (len(self.names), len(places)))


@dataclass(frozen=True, eq=False)
class Ngrams:
    """A vocabulary, with each term's inverse document frequency.

    A text's row has length 1, shared equally by its character n-grams and its other terms.
    """

    terms: list[str]
    idf: FloatArray

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        """Keep the terms that are in most texts. The order of the texts makes no difference."""
        phrases = _Phrases.of(cells)
        least = 1 + (len(cells) >= _RARE_FROM)
        in_texts, words = phrases.counts.count_nonzero(axis=0), phrases.names[: phrases.n_words]
        terms = {phrases.names[k] for k in np.flatnonzero(in_texts >= least)}
        n_characters = in_texts[: len(words)] @ np.fromiter(map(len, words), int)
        with_characters = bool(len(_SIZES) * n_characters <= _MAX_CHARACTER_ENTRIES)
        if with_characters:
            terms.update(chain.from_iterable(map(_ngrams, words)))
        names = sorted(terms)
        holds = phrases.terms({name: k for k, name in enumerate(names)}, with_characters)
        counts = np.zeros(len(names), np.int64)
        for first in range(0, len(cells), _BATCH_ROWS):
            found = phrases.counts[first : first + _BATCH_ROWS] @ holds
            counts += np.bincount(found.indices, minlength=len(names))
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_TERMS])
        kept = kept[counts[kept] >= least]
        return cls([names[k] for k in kept], 1 + np.log((1 + len(cells)) / (1 + counts[kept])))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    @cached_property
    def _of_characters(self) -> BoolArray:
        return np.array([term.startswith(_OF_CHARACTERS) for term in self.terms], np.bool_)

    def _holdings(self, cells: pl.Series) -> tuple[_Phrases, SparseRows]:
        phrases = _Phrases.of(cells)
        return phrases, phrases.terms(self._places, bool(self._of_characters.any()))

    def encode(self, cells: pl.Series) -> SparseRows:
        """Return a row for each text. Terms outside the vocabulary are left out."""
        phrases, holds = self._holdings(cells)
        firsts = range(0, len(cells), _BATCH_ROWS)
        parts = [self._weighted(phrases.counts[k : k + _BATCH_ROWS] @ holds) for k in firsts]
        return sparse.csr_array(sparse.vstack(parts))

    def _weighted(self, counts: SparseRows) -> SparseRows:
        counts.sort_indices()
        values = (1 + np.log(counts.data, dtype=np.float64)) * self.idf[counts.indices]
        n_rows = counts.shape[0]
        halves = np.repeat(2 * np.arange(n_rows), np.diff(counts.indptr))
        halves += self._of_characters[counts.indices]
        squares = np.bincount(halves, values**2, 2 * n_rows).reshape(-1, 2)
        squares = squares * np.count_nonzero(squares, axis=1)[:, None]
        values /= np.sqrt(squares).ravel()[halves]
        return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)

    def by_phrase(self, text: str, by_term: FloatArray) -> dict[str, float]:
        """Share out a number for each term among the text's words and pairs that hold the term."""
        phrases, holds = self._holdings(pl.Series([text], dtype=pl.String))
        times = phrases.counts.toarray()[0].astype(np.float64)
        shares = times * (holds @ (by_term / np.maximum(times @ holds, 1)))
        return {name: float(own) for name, own in zip(phrases.names, shares, strict=True) if own}
