"""What the commands say about a model."""

from typing import Any

from coembed.cli.output import show_table
from coembed.cli.terminal import say, say_fields, say_json
from coembed.core.text import assignments, some_names


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Print a description as JSON or for reading."""
    if as_json:
        say_json(summary)
        return
    readable = {name: value for name, value in summary.items() if value not in (None, [])}
    if not readable.get("violation"):
        readable.pop("violation", None)
    readable |= {name: f"{v:.3g}" for name, v in readable.items() if name.split(".")[-1] == "gap"}
    for name in ("n_values", "columns"):
        if isinstance(readable.get(name), dict):
            readable[name] = assignments(readable[name])
    if "unused_columns" in readable:
        readable["unused_columns"] = some_names(readable["unused_columns"])
    say_fields(readable)


def print_race(model: Any) -> None:
    """Print how a tensor's penalties compared, if several were tried."""
    if hasattr(model, "race_") and len(race := model.race_) > 1:
        say()
        say(f"Each penalty's best trial, scored by {model.metric} on validation:")
        show_table(race)
