"""Netting returns against purchases."""

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray

_ROUNDING = 1e-9  # So that 0.1 + 0.2 - 0.3 kilograms are nothing.


def shares_kept(quantities: FloatArray, firsts: IntArray) -> FloatArray:
    """Return the share of each purchase that was not returned, and 0 for the returns themselves.

    Rows are sorted by pair and then by time, and each pair's begin at one of `firsts`. A return
    undoes the latest purchases before it. Of a pair that nets to 0 or less, nothing is kept.
    """
    shares, counts = (quantities > 0).astype(np.float64), np.diff(firsts, append=quantities.size)
    returned = np.minimum.reduceat(quantities, firsts) < 0
    places = np.flatnonzero(returned.repeat(counts))
    own, pairs = quantities[places], np.flatnonzero(returned).repeat(counts[returned])
    held = pl.col("quantity").cum_sum()
    # What stays of a purchase is how far the amount held never again falls below it.
    kept = (held.cum_min(reverse=True) - held + pl.col("quantity")).over("pair")
    noise = _ROUNDING * pl.col("quantity").abs().max().over("pair")
    stays = (kept > noise) & (pl.col("quantity").sum().over("pair") > noise)
    frame = pl.DataFrame({"pair": pairs, "quantity": own})
    amounts = frame.select(pl.when(stays).then(kept).otherwise(0.0)).to_series().to_numpy()
    shares[places] = np.divide(amounts, own, out=np.zeros(own.size), where=own > 0)
    return shares
