"""Matching a table of test pairs with a model's ids."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import IntArray
from coembed.data.interactions import Interactions
from coembed.evaluation.ranking import HeldOut
from coembed.linalg.sparse import Pattern
from coembed.tables.ids import IdMap


@dataclass(frozen=True, eq=False)
class AlignedTest:
    """A test table in a model's numbering, with what did not carry over."""

    held_out: HeldOut
    places: IntArray  # The test table's user of each held-out query.
    n_pairs: int  # Liked pairs, all told.
    n_unknown_users: int  # Pairs whose user the model lacks.
    n_unknown_items: int
    n_seen: int  # Pairs that the model was trained on.


def align_test(
    test: Interactions, users: IdMap, items: IdMap, seen: Pattern, exclude_seen: bool
) -> AlignedTest:
    """Match the liked pairs of `test` with a model's ids and its `seen` pairs.

    With `exclude_seen` a pair that was seen could never be recommended, so it is left out,
    unless all are such pairs: then they are ranked, as a measure of the fit to training data.
    """
    liked = test.weights > 0
    rows, columns = (cells[liked] for cells in test.cells_in(users, items))
    owners = test.seen.rows[liked]
    repeated = (rows >= 0) & (columns >= 0) & seen.contains(rows, columns)
    counted = ~repeated if exclude_seen and not repeated.all() else np.ones_like(repeated)
    places, queries = np.unique(owners[counted], return_inverse=True)
    targets = columns[counted]
    shape = (places.size, len(items))
    relevant = Pattern.of_cells(queries[targets >= 0], targets[targets >= 0], shape)
    who = users.find(test.users.ids)[places]
    excluded = seen.take(who if exclude_seen else np.full_like(who, -1)).without(relevant)
    held_out = HeldOut(who, relevant, excluded, np.bincount(queries))
    counts = (int(np.sum(each)) for each in (liked, rows < 0, columns < 0, repeated))
    return AlignedTest(held_out, places, *counts)
