"""`coembed fit`. Each task declares its data; the rest of its options are the parameter table's."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import coembed
from coembed.cli import cluster, options, rules
from coembed.cli.fitting import finish, with_progress
from coembed.cli.item_names import ItemName, with_catalog
from coembed.cli.options import Command, Features, table_file, with_options
from coembed.cli.table_options import arguments_from, options_of
from coembed.training.table import Kind

Closer = Annotated[
    Path | None, Option(metavar="FILE", help="Rows a,b,c: a is closer to b than to c.")
]


def _task(kind: Kind, on_cluster: bool = True) -> Callable[[Command], Command]:
    machines = cluster.OPTIONS if on_cluster else {}
    return with_options(options_of(kind), machines, options.READING, options.TRAINING)


def _fit(kind: Kind, command: Context, data: Path, *labels: Any, **further: Any) -> None:
    given = command.params
    model = getattr(coembed, str(kind.name))(**arguments_from(kind, given))
    model.client, file = cluster.client_for(command), table_file(given, data)
    if given.get("item_name"):
        file, further["catalog"] = with_catalog(file, given)
    said = with_progress("Fitted", given["verbose"], model.fit, file, *labels, **further)
    form = options.given(command, "shards") if "shards" in given else {}
    finish(model, Path(given["output"]).expanduser(), given["as_json"], said, **form)


@_task(Kind.Recommender)
def recommend(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each user and item.")],
    output: options.NewModel,
    user_features: Features = None,
    item_features: Features = None,
    catalog: rules.Catalog = None,
    item_name: ItemName = None,
    shards: Annotated[
        int | None, Option(metavar="N", help="Write a folder, with the users in N files.")
    ] = None,
) -> None:
    """Fit a recommender to a table of who liked what."""
    further = {"user_features": user_features, "item_features": item_features, "catalog": catalog}
    _fit(Kind.Recommender, command, data, **further)


@_task(Kind.MultiLabelClassifier)
def multilabel(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A table, ARFF or LIBSVM file.")],
    output: options.NewModel,
    label: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The labels. Repeat it for 0/1 columns.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")] = None,
    label_features: Features = None,
    closer: Closer = None,
) -> None:
    """Fit a tagger to texts or rows of features with labels."""
    further = {"sample_weight": weight, "label_features": label_features, "closer": closer}
    _fit(Kind.MultiLabelClassifier, command, data, label or None, **further)


@_task(Kind.LinkPredictor)
def link(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each link, or a matrix.")],
    output: options.NewModel,
    source_features: Features = None,
    target_features: Features = None,
    relation_features: Features = None,
    closer: Closer = None,
) -> None:
    """Fit a link predictor to pairs of two sets or of one, or to a knowledge graph."""
    further = {"source_features": source_features, "target_features": target_features}
    further |= {"relation_features": relation_features, "closer": closer}
    _fit(Kind.LinkPredictor, command, data, **further)


@_task(Kind.ContextRecommender)
def context(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each event.")],
    output: options.NewModel,
    features: options.ColumnFeatures = None,
) -> None:
    """Fit a recommender of one column given others, such as tags for a user and an item."""
    _fit(Kind.ContextRecommender, command, data, features=options.by_column(features))


@_task(Kind.TensorCompleter)
def complete(
    command: Context,
    data: Annotated[
        Path, Argument(metavar="DATA", help="A table, .npy, .npz, .mat, .tns or an image.")
    ],
    output: options.NewModel,
    mask: options.Mask = None,
) -> None:
    """Fit a model that fills in the missing cells of a matrix or a tensor."""
    _fit(Kind.TensorCompleter, command, data, mask=mask)


@_task(Kind.TensorRegressor, on_cluster=False)
def regress(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A table, or .npz or .mat with X and y.")],
    output: options.NewModel,
) -> None:
    """Fit many related regression tasks at once."""
    _fit(Kind.TensorRegressor, command, data)


TASKS = recommend, multilabel, link, context, complete, regress
