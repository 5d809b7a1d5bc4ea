"""One score as a sum of contributions.

The item's vector is split into its own part and one for each feature. Each feature's part meets the
user's whole point. The own part meets the shares of that point: by past item and by user feature.
A past item's contribution includes its share of each score term whose sources are items.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import DOUBLE, FloatArray, Matrix
from coembed.core.errors import InputError
from coembed.features.feature_map import FeatureMap
from coembed.features.raw_features import feature_names
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.recommender_state import FittedRecommender
from coembed.tasks.pairs.scores import PairScores
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.reasons import Part, reasons_table

_NOISE = 1e-12


def explain(request: Request, pair: pl.DataFrame, reasons: int | None = None) -> pl.DataFrame:
    """Split the score of `pair`, which is one row of user, item and score.

    Beyond the `reasons` that weigh most, for or against, the parts are added up in one row.
    """
    view, score = request.view, float(pair["score"][0])
    row, column = view.who(view.queries.find(pair["user"]))[0], view.targets.find(pair["item"])[0]
    if column < 0:
        raise InputError(f"The item {pair['item'][0]!r} is unknown. Check how it is spelled.")
    parts = [("other", "popularity", score)]
    if row >= 0:
        parts = list(_parts(request, pair, int(row), int(column))) if request.fitted.rank else []
        parts = _with_terms(parts, view, int(row), int(column))
        parts = [part for part in parts if part[0] == "item" or abs(part[2]) > _NOISE]
        parts.append(("other", "remainder", score - sum(part[2] for part in parts)))
    return _named(reasons_table(parts, reasons), request)


def _named(table: pl.DataFrame, request: Request) -> pl.DataFrame:
    """Call items as the catalog does, if it has names, and give their ids a column of their own."""
    fitted, items = request.fitted, request.view.targets
    names = fitted.names_of(table["name"]) if isinstance(fitted, FittedRecommender) else None
    if names is None:
        return table
    is_item = table["kind"] == "item"
    rows = pl.Series(items.find(table["name"])).set(~is_item, None)
    name = pl.when(is_item).then(names).fill_null(pl.col("name"))
    return table.with_columns(name=name, item=items.ids.gather(rows))


def _with_terms(parts: list[Part], view: PairScores, row: int, column: int) -> list[Part]:
    if (sparse_scores := view.scorer.sparse_scores) is None:
        return parts
    by_item: dict[str, float] = {}
    for term, part in sparse_scores.parts.items():
        liked, shares = part.shares(row, column)
        if (reason := TERMS[term].reason) is not None:
            parts = [*parts, ("other", reason, float(shares.sum()))]
            continue
        for name, share in zip(view.targets.ids.gather(liked).cast(pl.String), shares, strict=True):
            by_item[name] = by_item.get(name, 0.0) + float(share)
    for kind, name, contribution in parts:
        if kind == "item":
            by_item[name] = by_item.get(name, 0.0) + contribution
    others = [part for part in parts if part[0] != "item"]
    return [*(("item", *each) for each in by_item.items()), *others]


def _parts(request: Request, pair: pl.DataFrame, row: int, column: int) -> Iterator[Part]:
    fitted, scorer = request.fitted, request.view.scorer
    query, own = scorer.queries[row].astype(DOUBLE), scorer.targets[column].astype(DOUBLE)
    point, stretch = query, 1.0
    if fitted.record.settings.geometry == "distance":  # The score is 2 u v - |u|^2 - |v|^2.
        yield "other", "lengths", float(query[-2:] @ own[-2:])
        point, own, stretch = query[:-2] / 2, 2 * own[:-2], 2.0
    features, feature_map = request.features(1, pair["item"])[0], fitted.data.feature_maps[1]
    side = fitted.assembly.sides[1]
    trained = column < side.trained.size and side.trained[column]
    if features is not None and feature_map is not None and (side.weight or not trained):
        mapping = fitted.projection(1) * (stretch / side.level if trained else stretch)
        if (factors := fitted.mix.factors) is not None and column < factors.size:
            mapping = mapping * factors[column]
        yield from _by_feature("item", feature_map, features, mapping @ point[: fitted.rank])
        own[: fitted.rank] -= (features @ mapping)[0]
    yield from _of_user(request, pair["user"], row, own)


def _of_user(request: Request, user: pl.Series, row: int, own: FloatArray) -> Iterator[Part]:
    """Split the product of the user's point with `own`."""
    fitted, view = request.fitted, request.view
    data, features = fitted.data, request.features(0, user)[0]
    history, known = request.folded.get(row), int(data.queries.find(user)[0])
    side = fitted.assembly.sides[0]
    if history is None and known >= 0 and side.trained[known] and side.weight < 1:
        if data.ledger is None and data.source.layout and "weight" in data.source.layout.positions:
            raise InputError(
                "This model was saved without the weights of its pairs, which explain needs. "
                "Give it its data again with `coembed update --replace`."
            )
        marks = data.pairs.marks[[known]]
        history = request.history(marks.indices, marks.data, features)
    if history is not None:
        shares = fitted.fold_in.contributions(history)
        names = view.targets.ids.gather(history.columns).cast(pl.String)
        yield from (
            ("item", n, float(c)) for n, c in zip(names, shares.of_pairs @ own, strict=True)
        )
        yield "other", "unseen items", float(shares.of_others @ own)
        own, features = own @ shares.transfer, features if side.weight else None
    if features is not None and (feature_map := data.feature_maps[0]) is not None:
        yield from _by_feature("user", feature_map, features, fitted.projection(0) @ own)


def _by_feature(
    role: str, feature_map: FeatureMap, row: Matrix, slopes: FloatArray
) -> Iterator[Part]:
    """Split ``row @ slopes`` by the features that were encoded into `row`."""
    kind, encoder, kernel_map = f"{role}_feature", feature_map.encoder, feature_map.kernel_map
    values = sparse.csr_array(row).toarray()[0]
    if kernel_map.kind != "linear":  # A kernel mixes them all.
        yield kind, "all", float(values @ slopes)
        return
    if kernel_map.projection is not None:  # Its columns are orthonormal.
        values, slopes = kernel_map.projection @ values, kernel_map.projection @ slopes
    if encoder.columns is not None:
        # Undo the centring, so that a term which the object lacks contributes nothing.
        shift = encoder.centre / encoder.spread
        values = np.where(np.abs(values + shift) > 1e-9, values + shift, 0.0)
        yield "other", f"average {role}", -float(shift @ slopes)
    names = feature_names(encoder)
    yield from ((kind, names[k], float(values[k] * slopes[k])) for k in np.flatnonzero(values))
