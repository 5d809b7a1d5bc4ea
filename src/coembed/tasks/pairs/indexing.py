"""Deriving from a fitted recommender what its single questions read, and checking a stored copy."""

import math
from typing import Any

import numpy as np

from coembed.core.arrays import Arrays
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.rows import Rows
from coembed.storage.packing import nested
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.single.index import Index
from coembed.tasks.pairs.terms.base import Past

_ROUNDING = 1e-4  # Relative to an array's largest entry, for float32 on another machine.
_OF_THE_FOLD_IN = ("spread", "confidence", "weight_exponent", "frequency_exponent")


def index_of(fitted: FittedPairs) -> Index:
    """Take everything from the view that batches are answered from, so the two agree."""
    view, settings, marks = fitted.view, fitted.record.settings, fitted.data.pairs.marks
    scorer = view.scorer
    parts = scorer.sparse_scores.parts if scorer.sparse_scores else {}
    similarity = view.similarity(settings.geometry)
    arrays = view.queries.to_arrays("user_ids") | view.targets.to_arrays("item_ids")
    arrays |= _user_vectors(fitted) | {"embedded": view.embedded[0]}
    arrays |= {"item_vectors": scorer.targets, "plain_vectors": view.plain_targets}
    arrays |= {"item_points": similarity.points, "item_scales": similarity.scales}
    arrays |= {"popularity": scorer.popularity, "counts": view.links.column_counts}
    matrices = {"marks": SparseMatrix(view.seen, marks.data[marks.data != 0])}
    for name, part in parts.items():
        matrices |= {f"inputs/{name}": part.inputs, f"weights/{name}": part.weights}
    of_carts = {name: term for name, term in fitted.terms.items() if term.of_carts}
    nobody = Past(fitted.data.pairs.likes.rows_in(slice(0, 0)))
    matrices |= {f"weights/{n}": term.product(nobody).weights for n, term in of_carts.items()}
    log, rows = fitted.data.log, fitted.data.rows
    clock = None
    if log and rows and any(term.needs_log for term in fitted.terms.values()):
        clock = {"latest": rows.latest, "timed": rows.timed, "dated": log.dated}
        matrices["events"] = SparseMatrix(Pattern(log.starts, log.items, log.n_items), log.times)
    for name, matrix in matrices.items():
        arrays |= nested(name, Rows(*matrix.pattern.cells, matrix.values).to_arrays())
    about: dict[str, Any] = {
        "backend": fitted.backend,
        "geometry": settings.geometry,
        "linear": settings.loss == "squared",
        "has_priors": bool(settings.query_feature_weight),
        "inputs": list(parts),
        "weights": [*parts, *of_carts],
        "clock": clock,
        "term_settings": {name: dict(settings.term_settings.get(name, {})) for name in parts},
        "term_weights": {name: float(settings.term_weights[name]) for name in parts},
        "fold_in": None,
    }
    if about["linear"] and scorer.targets.shape[1] == fitted.rank > 0:
        own = fitted.fold_in
        about["fold_in"] = {name: float(getattr(own, name)) for name in _OF_THE_FOLD_IN}
        arrays |= nested("fold_in", {n: getattr(own, n) for n in ("trained", "gram", "penalty")})
    return Index(about, {name: np.ascontiguousarray(each) for name, each in arrays.items()})


def _user_vectors(fitted: FittedPairs) -> Arrays:
    """Without features they are multiples of the stored factors, which need no second copy."""
    vectors, factors = fitted.view.scorer.queries, fitted.parameters.blocks[0].left
    scales = fitted.assembly.sides[0].indicators.scale.astype(vectors.dtype)
    alike = vectors.shape == factors.shape and len(scales) == len(factors)
    if alike and np.array_equal(vectors, factors * scales[:, None]):
        return {"user_vectors": factors, "user_scales": scales}
    return {"user_vectors": vectors}


def agrees(stored: Index, derived: Index) -> bool:
    """Say whether a file's index is the one that follows from its model, but for rounding."""
    return _close(stored.about, derived.about) and _close(_expanded(stored), _expanded(derived))


def _expanded(index: Index) -> Arrays:
    """Undo the savings that depend on an exact equality."""
    arrays = dict(index.arrays)
    if (scales := arrays.pop("user_scales", None)) is not None:
        if scales.shape != arrays.get("user_vectors", scales).shape[:1]:
            return {}
        arrays["user_vectors"] = arrays.get("user_vectors", 0) * scales.reshape(-1, 1)
    return arrays


def _close(stored: Any, derived: Any) -> bool:
    if isinstance(derived, dict):
        same_keys = isinstance(stored, dict) and stored.keys() == derived.keys()
        return same_keys and all(_close(stored[key], derived[key]) for key in derived)
    if isinstance(derived, float):
        return isinstance(stored, float) and math.isclose(stored, derived, rel_tol=_ROUNDING)
    if not isinstance(derived, np.ndarray):
        return bool(stored == derived)
    if stored.shape != derived.shape or stored.dtype.kind != derived.dtype.kind:
        return False
    if derived.dtype.kind != "f":
        return np.array_equal(stored, derived)
    allowed = _ROUNDING * np.abs(derived).max(initial=0)
    return bool(np.abs(stored - derived).max(initial=0) <= allowed)
