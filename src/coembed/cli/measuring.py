"""Evaluating a model as a command's options ask."""

from pathlib import Path
from typing import Any

from typer import Context

from coembed.cli import options, rules, saved
from coembed.cli.terminal import busy, note


def measure(estimator: Any, test: Path, context: Context) -> dict[str, Any]:
    """Return what `evaluate` says of the file `test`. The command has all of its options."""
    given = context.params
    if saved.has_tensor(estimator):
        options.refuse(context, ["k"], "a tensor")
    how = saved.features_for(estimator, context)
    how |= options.given(context, "k", "exclude_seen", "popularity_discount")
    if saved.summary_of(estimator).kind != "Recommender":
        options.refuse(context, list(rules.FILTERS), "this model's metrics")
    how |= rules.given_rules(context, *rules.FILTERS)
    if getattr(estimator, "repeats", False) and "exclude_seen" not in how:
        note("Seen items count, as the model has repeats. For new ones alone, add --exclude-seen.")
        how["exclude_seen"] = False
    for name in filter(given.get, ("history", "known")):
        how[name] = options.table_file({**given, "sheet": None}, Path(given[name]))
    with busy("evaluating"):
        result: dict[str, Any] = estimator.evaluate(options.table_file(given, test), **how)
    return result
