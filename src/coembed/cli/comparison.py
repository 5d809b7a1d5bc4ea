"""A recommender beside its baselines, for reading."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from coembed.cli.terminal import aligned
from coembed.evaluation.table import method_table
from coembed.evaluation.verdict import LABELS, percent

Write = Callable[[str], None]


def _table(write: Write, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    write("")
    for line in aligned(names, rows, [place > 0 for place in range(len(names))]):
        write(line)


def _lift(row: Mapping[str, Any]) -> str:
    if row["lift"] is None:
        return ""
    ends = [percent(row[end], True) for end in ("lift_low", "lift_high") if row[end] is not None]
    return percent(row["lift"], True) + (f" ({' to '.join(ends)})" if ends else "")


def _span(ends: Sequence[int], unit: str) -> str:
    return f"{ends[0]:,}{f' to {ends[1]:,}' * (ends[1] > ends[0])} {unit}{'s' * (ends[1] != 1)}"


def write_methods(write: Write, result: Mapping[str, Any]) -> None:
    """Write a row for each method, the best first."""
    others = ("precision", "recall", "coverage", "novelty")
    rows = [
        (
            LABELS[row["method"]],
            f"{row['ndcg']:.4f} ({row['ndcg_low']:.3f} to {row['ndcg_high']:.3f})",
            _lift(row),
            *(row[name] for name in others),
        )
        for row in method_table(result).iter_rows(named=True)
    ]
    _table(write, ["method", f"ndcg@{result['k']}", "model against it", *others], rows)


def write_groups(write: Write, result: Mapping[str, Any]) -> None:
    """Write the results by users' activity and by items' popularity, and the baselines' set-ups."""
    order = [name for name in LABELS if name == "model" or name in result["baselines"]]
    views = ("activity", "ndcg", "users", "item"), ("popularity", "recall", "pairs", "user")
    for view, metric, counted, unit in views:
        rows = [
            [f"{name} ({_span(own['range'], unit)})", f"{own[f'n_{counted}']:,}"]
            + [own[metric][method] for method in order]
            for name, own in result[f"by_{view}"].items()
        ]
        _table(write, [f"{metric} by {view}", counted, *map(LABELS.__getitem__, order)], rows)
    write("")
    for name, baseline in result["baselines"].items():
        write(f"{LABELS[name].capitalize()}: {baseline['setup']}.")
    for name, reason in result["left_out"].items():
        write(f"{LABELS[name].capitalize()} is left out: {reason}.")
