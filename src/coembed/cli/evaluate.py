"""`coembed evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context

from coembed.cli import cluster, options
from coembed.cli.output import write_table
from coembed.cli.terminal import busy, note, say_json

if TYPE_CHECKING:
    import polars as pl

_CUT_OFF = ("precision", "recall", "ndcg", "map", "coverage")


def evaluate(
    context: Context,
    model: options.Model,
    test: Annotated[Path, Argument(metavar="TEST", help="Data that the model was not fitted on.")],
    k: options.Count = None,
    user_features: options.Features = None,
    item_features: options.Features = None,
    source_features: options.Features = None,
    target_features: options.Features = None,
    label_features: options.Features = None,
    mask: options.Mask = None,
    exclude_seen: options.ExcludeSeen = True,
    unknown: options.Unknown = None,
    n_jobs: options.Jobs = None,
    scheduler: cluster.Scheduler = None,
    workers: cluster.Workers = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model on held-out data, beside popularity or the mean."""
    from coembed.data.reader import TableFile

    estimator = options.open_model(model, context)
    file = TableFile(test, header, separator, encoding, sheet)
    if options.has_tensor(estimator):
        options.refuse(context, ["k"], "a tensor")
    how = options.count(k) | options.features_for(estimator, context)
    with busy("evaluating"):
        result = estimator.evaluate(
            file, **how, **({} if exclude_seen else {"exclude_seen": False})
        )
    if options.has_pairs(estimator):
        role, other = estimator._fitted.data.source.roles
        note(
            f"Read {result['n_pairs']:,} pairs and ranked for {result[f'n_{role}s']:,} {role}s. "
            f"{result[f'n_unknown_{role}_pairs']:,} pairs have an unknown {role}, and "
            f"{result[f'n_unknown_{other}_pairs']:,} an unknown {other}, which counts as a miss."
        )
    if as_json:
        say_json(result)
    else:
        write_table(metric_table(result), None)


def metric_table(result: dict[str, Any]) -> "pl.DataFrame":
    """Put the model's metrics beside the baseline's."""
    import polars as pl

    rows = [
        (f"{name}@{result['k']}" if name in _CUT_OFF else name, result[name], popular)
        for name, popular in result["baseline"].items()
    ]
    return pl.DataFrame(
        rows, ["metric", "model", "mean" if "rmse" in result else "popularity"], orient="row"
    )
