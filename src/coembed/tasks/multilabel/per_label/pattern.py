"""Which features each label may weigh, and how freely."""

import numpy as np
from scipy import sparse

from coembed.core.arrays import SparseRows, places_within
from coembed.linalg.sparse import SparseMatrix
from coembed.tasks.multilabel.per_label.evidence import Evidence

_MAX_WEIGHTS = 1 << 25
_FLOOR, _PRIOR_COUNT = 0.2, 0.5
_RARITY = 0.3  # A rare label has less to learn from, so each row may move it further.


def pattern_of(evidence: Evidence) -> SparseMatrix:
    """Return the (labels, features) shares of `residual`, for the features of each label's rows.

    A share grows with the log-odds ratio of the feature and the label, as in naive Bayes (Wang and
    Manning 2012). Past its room, a label keeps the features with most evidence.
    """
    rows, unit = evidence.rows, evidence.weights.mean()
    present = rows.with_values((rows.values != 0) / unit).to_scipy()
    in_rows, room = evidence.weights @ present, _MAX_WEIGHTS // evidence.positives.shape[0]
    by_label = (evidence.rates / evidence.rates.mean()) ** -_RARITY
    parts: list[SparseRows] = []
    for labels in evidence.blocks():
        found = (evidence.positives[labels] @ present).sorted_indices().tocoo()
        both, either, rates = found.data, in_rows[found.col], evidence.rates[labels][found.row]
        for_it = (both + _PRIOR_COUNT) / (either * rates + _PRIOR_COUNT)
        against = (np.maximum(either - both, 0) + _PRIOR_COUNT) / (
            either * (1 - rates) + _PRIOR_COUNT
        )
        strengths, is_dense = np.abs(np.log(for_it / against)), evidence.is_dense[found.col]
        shares = np.where(is_dense, 1.0, _FLOOR + strengths) * by_label[labels][found.row]
        kept = np.arange(both.size)
        if np.bincount(found.row, minlength=1).max() > room:
            worth = np.where(is_dense, np.inf, both * strengths).astype(np.float32)
            kept = np.sort(np.lexsort((-worth, found.row))[places_within(found.row) < room])
        cells = found.row[kept], found.col[kept]
        parts.append(sparse.csr_array((shares[kept], cells), found.shape))
    return SparseMatrix.of(sparse.csr_array(sparse.vstack(parts)))
