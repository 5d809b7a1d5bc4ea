"""`coembed evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

from coembed.cli import cluster, options, saved
from coembed.cli.measuring import measure
from coembed.cli.output import write_table
from coembed.cli.terminal import note, say_json


def evaluate(
    context: Context,
    model: options.Model,
    test: Annotated[Path, Argument(metavar="TEST", help="Data that the model was not fitted on.")],
    k: options.Count = None,
    user_features: options.Features = None,
    item_features: options.Features = None,
    source_features: options.Features = None,
    target_features: options.Features = None,
    relation_features: options.Features = None,
    features: options.ColumnFeatures = None,
    label_features: options.Features = None,
    history: options.History = None,
    popularity_discount: options.PopularityDiscount = 0.0,
    known: options.Known = None,
    mask: options.Mask = None,
    exclude_seen: options.ExcludeSeen = None,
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
    from coembed.estimators.description import metric_table

    estimator = saved.open_model(model, context)
    result = measure(estimator, test, context)
    if saved.has_events(estimator):
        filtered = f" Filtered by: {', '.join(result['filter'])}." if "filter" in result else ""
        note(
            f"Read {result['n_rows']:,} rows and ranked for {result['n_queries']:,} queries. "
            f"{result['n_unknown_rows']:,} rows have an unknown id.{filtered}"
        )
    if saved.has_pairs(estimator):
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
