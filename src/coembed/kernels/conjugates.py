"""How far a loss stays above `scale` times its tangent plane, for a `scale` between 0 and 1.

With f one query's loss, z its scores and g its gradient, the gain is the least value over all y of
``f(y) - scale * (f(z) + <g, y - z>)``. For a log-loss whose chances are p at z, the least is where
they are ``q = scale * p + (1 - scale) * truth``, and it is ``(1 - scale) f(z) - KL(q, p)``.

`cells` and `weights` are as in `query_losses`.
"""

import math
from typing import Any

from coembed.core.arrays import FloatArray
from coembed.kernels.compile import kernel
from coembed.kernels.elementary import decay, log1p_small
from coembed.kernels.query_losses import Cells, peak_of


@kernel
def logistic_gain(cells: Cells, weights: FloatArray, scale: float) -> float:
    """Return the gain of `threshold_rows` for a sum of logistic losses."""
    starts, all_scores, all_labels = cells
    real: Any = all_scores.dtype.type
    kept, rest = real(scale), real(1 - scale)
    log_kept, log_rest = real(math.log(scale)), real(math.log1p(-scale))
    gain = 0.0
    for query in range(starts.size - 1):
        last = starts[query + 1] - 1
        own, threshold, total = slice(starts[query], last), all_scores[last], real(0)
        scores, labels = all_scores[own], all_labels[own]
        for j in range(scores.size):
            wrong = threshold - scores[j] if labels[j] > 0 else scores[j] - threshold  # Log-odds.
            small, shifted = decay(abs(wrong)), wrong + log_rest
            loss = max(wrong, real(0)) + log1p_small(small)
            q = kept * (real(1) if wrong > 0 else small) / (real(1) + small)
            # (1 - q) / (1 - p) is 1 + exp(shifted).
            log_ratio = max(shifted, real(0)) + log1p_small(decay(abs(shifted)))
            total += abs(labels[j]) * (rest * loss - q * log_kept - (real(1) - q) * log_ratio)
        gain += weights[query] * total
    return gain


@kernel
def softmax_gain(cells: Cells, weights: FloatArray, scale: float) -> float:
    """Return the gain of `softmax_rows`."""
    starts, all_scores, all_labels = cells
    real: Any = all_scores.dtype.type
    gain = 0.0
    for query in range(starts.size - 1):
        own = slice(starts[query], starts[query + 1])
        scores, labels = all_scores[own], all_labels[own]
        peak = peak_of(scores, labels)
        negatives, positives, mass = real(0), real(0), real(0)
        for j in range(scores.size):
            odds = decay(peak - scores[j] if labels[j] != 0 else real(0))
            negatives += odds * max(-labels[j], real(0))
            positives += odds * real(labels[j] > 0)
            mass += max(labels[j], real(0))
        if mass == 0:
            continue
        total = float(negatives + positives)
        log_total, own_gain = math.log(total), -scale * math.log(scale) * negatives / total
        for j in range(scores.size):
            if labels[j] > 0:
                surprise = log_total + (peak - scores[j])
                from_model = scale * math.exp(-surprise)
                q = from_model + (1 - scale) * labels[j] / mass
                own_gain -= from_model * surprise + q * math.log(max(q, 1e-300))
        gain += weights[query] * mass * own_gain
    return gain
