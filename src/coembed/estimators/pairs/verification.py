"""Recomputing a stored certificate from the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import SparseRows, sparse_rows
from coembed.core.certificate import Verification
from coembed.estimators.pairs.fitted import FittedPairs
from coembed.estimators.pairs.folder_pairs import FolderPairs
from coembed.estimators.pairs.from_folder import read_again
from coembed.linalg.sparse import Pattern
from coembed.objective.pairs import PairFrame
from coembed.solvers.neighbours import with_item_term


def verify(fitted: FittedPairs, data: Any, labels: Any = None) -> Verification:
    """Trust nothing of the model but its parameters and the problem that it claims to solve."""
    if isinstance(fitted.data.pairs, FolderPairs):
        if (pairs := read_again(fitted.data, fitted.data.pairs, data)) is None:
            reason = "This is not the training data: its ids, or their numbers of pairs, differ."
            return Verification(False, fitted.outcome.certificate, None, reason)
        objective = PairFrame(pairs, fitted.outcome.settings).objective()
        return fitted.outcome.verify(objective, fitted.parameters)
    timed = fitted.data.source.rules.use_times
    own, read = fitted.data, fitted.data.read_alike(data, "data", labels, use_times=timed)
    given, stored = read.marks_in(read.users, read.items).tocoo(), own.pairs.marks
    rows = own.queries.find(read.users.ids)[given.row]
    columns = own.targets.find(read.items.ids)[given.col]
    known = (rows >= 0) & (columns >= 0)
    marks = sparse_rows(rows[known], columns[known], given.data[known], stored.shape)
    shared = _n_alike(marks, stored)
    if shared < max(given.nnz, stored.nnz):
        reason = (
            f"This is not the training data: it has {given.nnz - shared:,} pairs that the model "
            f"was not fitted on, and lacks {stored.nnz - shared:,} that it was."
        )
        return Verification(False, fitted.outcome.certificate, None, reason)
    frame = PairFrame(replace(own.pairs, marks=marks), fitted.outcome.settings)
    objective = with_item_term(frame.objective(), frame.pairs.links, fitted.item_weights)
    return fitted.outcome.verify(objective, fitted.parameters)


def _n_alike(first: SparseRows, second: SparseRows) -> int:
    """Count the cells that both store with the same sign: as a link, as none, or as unknown."""
    count = 0
    for sign in (1, -1, 0):
        own, other = (Pattern.of(m).where(np.sign(m.data) == sign) for m in (first, second))
        count += int(own.contains(other.rows, other.columns).sum())
    return count
