"""Rows of whole numbers as keys, and products of feature matrices that are indexed by them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from coembed.core.arrays import IntArray, SparseRows


def distinct_rows(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Return the distinct rows of numbers from -1 up, sorted, and which of them each row is."""
    codes: IntArray = np.zeros(len(keys), np.int64)
    span = 1
    for column in keys.T:
        size = int(column.max(initial=0)) + 2
        if span * size >= 1 << 62:
            codes, span = np.unique(codes, return_inverse=True)[1], len(keys)
        codes, span = codes * size + column + 1, span * size
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    return keys[firsts], places


def find_rows(table: IntArray, wanted: IntArray) -> IntArray:
    """Return where each of the `wanted` rows is among the distinct rows of `table`, or -1."""
    distinct, places = distinct_rows(np.vstack([table, wanted]))
    rows = np.full(len(distinct), -1)
    rows[places[: len(table)]] = np.arange(len(table))
    return rows.take(places[len(table) :])


def runs(starts: IntArray, counts: IntArray) -> IntArray:
    """Return ``starts[k], starts[k] + 1, ...`` for `counts[k]` numbers each, in one array."""
    ends = np.cumsum(counts, dtype=np.int64)
    numbers: IntArray = np.arange(int(counts.sum())) + np.repeat(starts - (ends - counts), counts)
    return numbers


def joint_features(
    sides: Sequence[SparseRows], keys: IntArray, columns: IntArray | None = None
) -> tuple[SparseRows, IntArray]:
    """Return for each key the Kronecker product of its rows of `sides`, and its columns' keys.

    Only the given `columns` are kept, by default those that are used.
    """
    rows, values = np.arange(len(keys)), np.ones(len(keys))
    used = np.zeros((len(keys), 0), np.int32)
    for side, picks in zip(sides, keys.T, strict=True):
        own = picks[rows] % side.shape[0]
        counts = np.diff(side.indptr)[own]
        entries = runs(side.indptr[own], counts)
        rows, values = rows.repeat(counts), values.repeat(counts) * side.data[entries]
        used = np.column_stack([used.repeat(counts, axis=0), side.indices[entries]])
    if columns is None:
        columns, places = distinct_rows(used)
    else:
        places = find_rows(columns, used)
    kept = places >= 0
    shape = len(keys), len(columns)
    return sparse.csr_array((values[kept], (rows[kept], places[kept])), shape=shape), columns


def scrambled(codes: IntArray) -> IntArray:
    """Hash 64-bit numbers by the last step of SplitMix64 (Steele and others 2014)."""
    bits = codes.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits.astype(np.int64)
