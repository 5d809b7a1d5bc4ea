"""A recommender beside its baselines, as the opening of the page shows it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw

from coembed.core.errors import InputError
from coembed.evaluation.table import method_table
from coembed.evaluation.verdict import LABELS, MODEL, percent, verdict_of, verdict_of_periods

_OF_A_BACKTEST = {"period", "start", "end", "n_users", "k", "method", "ndcg", "clear"}


def backtest_rows(table: Any) -> list[dict[str, Any]]:
    """Return the rows of what `backtest` returned."""
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not (isinstance(frame, nw.DataFrame) and len(frame) and {*frame.columns} >= _OF_A_BACKTEST):
        raise InputError("backtest must be the table that coembed.backtest returns. Give that.")
    return list(frame.iter_rows(named=True))


def opening(
    result: Mapping[str, Any] | None,
    periods: Sequence[Mapping[str, Any]],
    name_of: Callable[[Any], str] | None,
) -> dict[str, Any]:
    """Return what the page says of an evaluation, of a back-test, or of both.

    Examples are shown if there is a `name_of` their items.
    """
    verdict = verdict_of_periods(periods) if periods or not result else verdict_of(result)
    found = {"verdict": verdict, "periods": _periods(periods), "result": result, "labels": LABELS}
    if result is None:
        return found | {"examples": []}
    methods = method_table(result).to_dicts()
    return found | {
        "methods": methods,
        "widest": max(row["ndcg_high"] for row in methods) or 1.0,
        "latest": verdict_of(result) if periods else None,
        "lift": lambda share: "" if share is None else percent(share, True),
        "examples": [
            _example(kind, own, name_of) for kind, own in result["examples"].items() if name_of
        ],
    }


def _periods(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}
    for row in rows:
        own = found.setdefault(row["period"], {**row, "ndcg": {}})
        own["ndcg"][row["method"]] = row["ndcg"]
    for own in found.values():
        best = max(value for name, value in own["ndcg"].items() if name != MODEL)
        own["lift"] = percent(own["ndcg"][MODEL] / best - 1, True) if best else ""
        own["start"], own["end"] = (str(own[n]).removesuffix(" 00:00:00") for n in ("start", "end"))
    return list(found.values())


def _example(kind: str, own: Mapping[str, Any], name_of: Callable[[Any], str]) -> dict[str, Any]:
    offered = [(name_of(item), item in own["hits"]) for item in own["offered"]]
    return {**own, "kind": kind, "had": list(map(name_of, own["had"])), "offered": offered}
