"""What `evaluate` returned, as tables."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from coembed.evaluation.comparison import ACTIVITY, POPULARITY
from coembed.evaluation.verdict import MODEL

_CUT_OFF = ("f1", "precision", "recall", "ndcg", "map", "coverage")


def metric_table(result: Mapping[str, Any]) -> pl.DataFrame:
    """Put the model's metrics beside the baseline's."""
    rows = [
        (f"{name}@{result['k']}" if name in _CUT_OFF else name, result[name], popular)
        for name, popular in result["baseline"].items()
    ]
    return pl.DataFrame(
        rows, ["metric", "model", "mean" if "rmse" in result else "popularity"], orient="row"
    )


def method_table(result: Mapping[str, Any]) -> pl.DataFrame:
    """Return a row for a recommender and for each baseline, the best first; a tie goes against it.

    `lift` is by what share the model's NDCG is above that of the row.
    """
    activity, popularity, rows = result["by_activity"], result["by_popularity"], []
    for name, own in [*result["baselines"].items(), (MODEL, result)]:
        (low, high), ends = own["intervals"]["ndcg"], own.get("lift_interval") or (None, None)
        rows.append(
            {"method": name, "ndcg": own["ndcg"], "ndcg_low": low, "ndcg_high": high}
            | {"lift": own.get("lift"), "lift_low": ends[0], "lift_high": ends[1]}
            | {"clear": own.get("clear")}
            | {key: own[key] for key in ("precision", "recall", "map", "coverage", "novelty")}
            | {f"ndcg_{g}_users": activity.get(g, {}).get("ndcg", {}).get(name) for g in ACTIVITY}
            | {
                f"recall_{g}_items": popularity.get(g, {}).get("recall", {}).get(name)
                for g in POPULARITY
            }
            | {"setup": own.get("setup")}
        )
    types = {"method": pl.String, "clear": pl.Boolean, "setup": pl.String}
    table = pl.DataFrame(rows, {name: types.get(name, pl.Float64) for name in rows[0]})
    return table.sort("ndcg", descending=True, maintain_order=True)
