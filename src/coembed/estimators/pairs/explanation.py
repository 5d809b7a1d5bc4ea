"""One score as a sum of contributions.

The item's vector is split into its own part and one for each feature. Each feature's part meets the
user's whole point. The own part meets the shares of that point: by past item and by user feature.
A past item's contribution includes its share of the item-to-item term.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import DOUBLE, FloatArray, Matrix
from coembed.core.errors import InputError
from coembed.data.descriptions import Describer
from coembed.data.kept import feature_names
from coembed.estimators.pairs.view import View
from coembed.estimators.pairs.visitors import Question

Part = tuple[str, str, float]  # Kind, name and contribution.

_NOISE = 1e-12


def explain(question: Question, pair: pl.DataFrame) -> pl.DataFrame:
    """Split the score of `pair`, which is one row of user, item and score."""
    view, score = question.view, float(pair["score"][0])
    row, column = view.who(view.queries.find(pair["user"]))[0], view.targets.find(pair["item"])[0]
    if column < 0:
        raise InputError(f"The item {pair['item'][0]!r} is unknown. Check how it is spelled.")
    parts = [("other", "popularity", score)]
    if row >= 0:
        parts = list(_parts(question, pair, int(row), int(column))) if question.fitted.rank else []
        parts = _with_lift(parts, view, int(row), int(column))
        parts = [part for part in parts if part[0] == "item" or abs(part[2]) > _NOISE]
        parts.append(("other", "remainder", score - sum(part[2] for part in parts)))
    schema = {"kind": pl.String, "name": pl.String, "contribution": pl.Float64}
    table = pl.DataFrame(parts, schema, orient="row")
    return table.sort("contribution", descending=True, maintain_order=True)


def _with_lift(parts: list[Part], view: View, row: int, column: int) -> list[Part]:
    if (lift := view.scorer.lift) is None:
        return parts
    liked = lift.likes.take(np.array([row])).columns
    names = view.targets.ids.gather(liked).cast(pl.String)
    by_item = dict(zip(names, lift.shares(liked, column).tolist(), strict=True))
    for kind, name, contribution in parts:
        if kind == "item":
            by_item[name] = by_item.get(name, 0.0) + contribution
    others = [part for part in parts if part[0] != "item"]
    return [*(("item", *each) for each in by_item.items()), *others]


def _parts(question: Question, pair: pl.DataFrame, row: int, column: int) -> Iterator[Part]:
    fitted, scorer = question.fitted, question.view.scorer
    query, own = scorer.queries[row].astype(DOUBLE), scorer.targets[column].astype(DOUBLE)
    point, stretch = query, 1.0
    if fitted.outcome.settings.geometry == "distance":  # The score is 2 u v - |u|^2 - |v|^2.
        yield "other", "lengths", float(query[-2:] @ own[-2:])
        point, own, stretch = query[:-2] / 2, 2 * own[:-2], 2.0
    features, describer = question.features(1, pair["item"])[0], fitted.data.describers[1]
    side = fitted.frame.sides[1]
    trained = column < side.trained.size and side.trained[column]
    if features is not None and describer is not None and (side.weight or not trained):
        mapping = fitted.feature_map(1) * (stretch / side.level if trained else stretch)
        yield from _by_feature("item", describer, features, mapping @ point[: fitted.rank])
        own[: fitted.rank] -= (features @ mapping)[0]
    yield from _of_user(question, pair["user"], row, own)


def _of_user(question: Question, user: pl.Series, row: int, own: FloatArray) -> Iterator[Part]:
    """Split the product of the user's point with `own`."""
    fitted, view = question.fitted, question.view
    data, features = fitted.data, question.features(0, user)[0]
    history, known = question.folded.get(row), int(data.queries.find(user)[0])
    side = fitted.frame.sides[0]
    if history is None and known >= 0 and side.trained[known] and side.weight < 1:
        if data.ledger is None and data.source.layout and "weight" in data.source.layout.positions:
            raise InputError(
                "This model was saved without the weights of its pairs, which explain needs. "
                "Give it its data again with `coembed update --replace`."
            )
        marks = data.pairs.marks[[known]]
        history = question.history(marks.indices, marks.data, features)
    if history is not None:
        shares = fitted.fold_in.contributions(history)
        names = view.targets.ids.gather(history.columns).cast(pl.String)
        yield from (
            ("item", n, float(c)) for n, c in zip(names, shares.of_pairs @ own, strict=True)
        )
        yield "other", "unseen items", float(shares.of_others @ own)
        own, features = own @ shares.transfer, features if side.weight else None
    if features is not None and (describer := data.describers[0]) is not None:
        yield from _by_feature("user", describer, features, fitted.feature_map(0) @ own)


def _by_feature(role: str, describer: Describer, row: Matrix, slopes: FloatArray) -> Iterator[Part]:
    """Split ``row @ slopes`` by the features that were encoded into `row`."""
    kind, encoder, kernel_map = f"{role}_feature", describer.encoder, describer.kernel_map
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
