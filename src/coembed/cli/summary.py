"""What the commands say about a model."""

from dataclasses import asdict
from typing import Any

from coembed.cli.terminal import say_fields, say_json


def describe(model: Any) -> dict[str, Any]:
    """Return the certificate, the settings and the sizes."""
    outcome = model._fitted.outcome
    return {
        **asdict(outcome.certificate),
        "tol": outcome.tol,
        "rank": model.rank_,
        "lam": model.lam_,
        **asdict(outcome.settings),
        "n_trials": len(outcome.trials),
        **model._fitted.sizes(),
    }


def columns_in_words(columns: dict[str, str]) -> str:
    """Return the choice of columns as one phrase."""
    return ", ".join(f"{role} = {name}" for role, name in columns.items()) or "none (a matrix)"


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Print a description as JSON or for reading."""
    if as_json:
        say_json(summary)
        return
    readable = {name: value for name, value in summary.items() if value not in (None, [])}
    if not readable.get("violation"):
        readable.pop("violation", None)
    if "gap" in readable:
        readable["gap"] = f"{readable['gap']:.3g}"
    if "columns" in readable:
        readable["columns"] = columns_in_words(readable["columns"])
    say_fields(readable)
