"""Recomputing a stored certificate from the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import sparse_rows
from coembed.core.certificate import Verification
from coembed.estimators.pairs.fitted import Fitted
from coembed.estimators.pairs.folder_pairs import FolderPairs
from coembed.estimators.pairs.from_folder import read_again
from coembed.objective.pairs import PairFrame
from coembed.solvers.neighbours import with_item_term


def verify(fitted: Fitted, data: Any, labels: Any = None) -> Verification:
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
    codes = [each.astype(np.float64) for each in (marks, stored)]
    for each in codes:  # Three codes, of which only equal ones multiply to 1, 4 or 25.
        each.data = np.select([each.data > 0, each.data < 0], [1.0, 2.0], 5.0)
    shared = int(np.isin(codes[0].multiply(codes[1]).data, (1, 4, 25)).sum())
    if shared < max(given.nnz, stored.nnz):
        reason = (
            f"This is not the training data: it has {given.nnz - shared:,} pairs that the model "
            f"was not fitted on, and lacks {stored.nnz - shared:,} that it was."
        )
        return Verification(False, fitted.outcome.certificate, None, reason)
    frame = PairFrame(replace(own.pairs, marks=marks), fitted.outcome.settings)
    objective = with_item_term(frame.objective(), frame.pairs.links, fitted.item_weights)
    return fitted.outcome.verify(objective, fitted.parameters)
