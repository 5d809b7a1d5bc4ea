"""`coembed fit multilabel`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from coembed.cli import cluster, options
from coembed.cli import fit_options as shared
from coembed.cli.fitting import configured, finish, fit_with_progress
from coembed.cli.output import check_destination
from coembed.cli.terminal import busy, note


def multilabel(
    context: typer.Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A table, ARFF or LIBSVM file.")],
    output: shared.NewModel,
    label: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The labels. Repeat it for 0/1 columns.")
    ] = None,
    label_separator: shared.LabelSeparator = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    feature_types: shared.FeatureTypes = None,
    label_features: options.Features = None,
    closer: shared.Closer = None,
    kernel: shared.Kernel = "auto",
    gamma: shared.Gamma = "auto",
    standardize: shared.Standardize = True,
    loss: shared.Loss = "auto",
    geometry: shared.Geometry = "auto",
    threshold: shared.Threshold = "null",
    surrogate: shared.Surrogate = None,
    owa_weights: shared.OwaWeights = None,
    lam: shared.Lam = "auto",
    ridge: shared.Ridge = "auto",
    residual: Annotated[str, Option(metavar="X", help="Each label's own freedom, or 0.")] = "auto",
    metric: shared.Metric = "log_loss",
    solver: shared.Solver = "auto",
    init: shared.Init = "random",
    max_rank: shared.MaxRank = "auto",
    tol: shared.Tol = 1e-3,
    max_time: shared.MaxTime = None,
    checkpoint: shared.Checkpoint = None,
    bound: shared.Bound = "auto",
    random_state: shared.Seed = 0,
    n_jobs: options.Jobs = None,
    scheduler: cluster.Scheduler = None,
    workers: cluster.Workers = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    verbose: shared.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Fit a tagger to rows of features with labels."""
    from coembed.data.reader import TableFile
    from coembed.estimators.multilabel.estimator import MultiLabelClassifier

    check_destination(output, data, label_features, closer)
    model = configured(MultiLabelClassifier(), context)
    with busy("reading"):
        file = TableFile(data, header, separator, encoding, sheet)
        rows = model._read(file, label or None, weight, label_features, closer)
    where = f", in {', '.join(map(str, rows.columns.names[:12]))}" if rows.columns.names else ""
    note(f"Read {len(rows.examples):,} rows with {len(rows.labels.classes):,} labels{where}.")
    fit_with_progress(model, rows, verbose)
    finish(model, output, as_json)
