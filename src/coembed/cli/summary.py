"""What the commands say about a model."""

from typing import Any

from coembed.cli.output import show_table
from coembed.cli.terminal import say, say_fields, say_json


def describe(model: Any) -> dict[str, Any]:
    """Return the certificate, the settings and the sizes."""
    from coembed.estimators import description

    return description.describe(model)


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
    for name in ("n_values", "columns"):
        if isinstance(readable.get(name), dict):
            readable[name] = columns_in_words(readable[name])
    say_fields(readable)


def print_race(model: Any) -> None:
    """Print how a tensor's penalties compared, if several were tried."""
    if hasattr(model, "race_") and len(race := model.race_) > 1:
        say()
        say(f"Each penalty's best trial, scored by {model.metric} on validation:")
        show_table(race)
