"""Carrying weights on features from one encoding to another, as the start of a refit."""

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, SparseRows, sparse_rows
from coembed.features.encoder import Encoder
from coembed.features.feature_map import FeatureMap
from coembed.features.raw_features import feature_names


def selection(places: IntArray, n_old: int) -> SparseRows:
    """Return the matrix that picks the old row at each of `places`, or zeros for -1."""
    rows = np.flatnonzero(places >= 0)
    return sparse_rows(rows, places[rows], np.ones(rows.size), (places.size, n_old))


def alike_features(old: Encoder, new: Encoder) -> SparseRows:
    """Return the matrix that carries weights on `old` features to the `new` of the same names."""
    before = {name: place for place, name in enumerate(feature_names(old))}
    places = np.array([before.get(name, -1) for name in feature_names(new)])
    alike = selection(places, old.spread.size)
    alike.data *= (new.spread / old.spread[places])[places >= 0]
    return alike


def transferred(weights: FloatArray, old: FeatureMap, new: FeatureMap) -> FloatArray:
    """Return weights under which `new` features give about what `weights` gave the `old` ones.

    Both must have the same kind of kernel, and not a precomputed one.
    """
    alike = alike_features(old.encoder, new.encoder)
    if new.kernel_map.kind != "linear":  # Match the function's values at the new landmarks.
        values = old.kernel_map.apply(new.kernel_map.landmarks @ alike) @ weights
    elif old.kernel_map.projection is None:
        values = alike @ weights
    else:
        values = alike @ (old.kernel_map.projection @ weights)
    projection = new.kernel_map.projection
    return np.asarray(values if projection is None else projection.T @ values, weights.dtype)
