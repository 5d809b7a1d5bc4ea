"""`coembed evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from coembed.cli import options
from coembed.cli.output import write_table
from coembed.cli.terminal import busy, note, say_json

if TYPE_CHECKING:
    import polars as pl


def evaluate(
    model: options.Model,
    test: Annotated[Path, Argument(metavar="TEST", help="Pairs that the model was not fitted on.")],
    k: options.Count = 10,
    exclude_seen: options.ExcludeSeen = True,
    unknown: options.Unknown = None,
    n_jobs: options.Jobs = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model on held-out pairs, beside popularity."""
    from coembed.data.reader import TableFile

    recommender = options.open_model(model, n_jobs, unknown)
    with busy("evaluating"):
        file = TableFile(test, header, separator, encoding, sheet)
        result = recommender.evaluate(file, k, exclude_seen=exclude_seen)
    note(
        f"Read {result['n_pairs']:,} liked pairs and ranked for {result['n_users']:,} users. "
        f"{result['n_unknown_user_pairs']:,} pairs have an unknown user, and "
        f"{result['n_unknown_item_pairs']:,} an unknown item, which counts as a miss."
    )
    if as_json:
        say_json(result)
    else:
        write_table(metric_table(result), None)


def metric_table(result: dict[str, Any]) -> "pl.DataFrame":
    """Put the model's metrics beside the baseline's."""
    import polars as pl

    rows = [
        (name if name == "auc" else f"{name}@{result['k']}", result[name], popular)
        for name, popular in result["baseline"].items()
    ]
    return pl.DataFrame(rows, ["metric", "model", "popularity"], orient="row")
