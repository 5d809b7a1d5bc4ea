"""`coembed update`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from coembed.cli import cluster, options, rules, saved
from coembed.cli.fitting import finish, with_progress
from coembed.cli.summary import print_summary
from coembed.cli.table_options import options_of
from coembed.cli.terminal import note
from coembed.core.errors import InputError
from coembed.io.overwriting import same_file
from coembed.storage.atomic import atomic_writer
from coembed.training.table import Kind


@options.with_options(
    options_of(Kind.Recommender, "max_time", "checkpoint"),
    options.FEATURES,
    options.JOBS,
    cluster.OPTIONS,
    options.READING,
    options.TRAINING,
)
def update(
    context: Context,
    model: options.Model,
    output: options.NewModel,
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="New rows, laid out as in training.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="DATA is all the data.")] = False,
    allow_repeat: Annotated[
        bool, Option("--allow-repeat", help="Add DATA although the model has had these rows.")
    ] = False,
    mask: options.Mask = None,
    catalog: rules.Catalog = None,
) -> None:
    """Add rows to a model, and refit from where it stands. -o may be MODEL itself."""
    estimator, params = saved.open_model(model, context, trainable=True), context.params
    before = saved.summary_of(estimator)
    given = {name: path for name, path in saved.features_for(estimator, context).items() if path}
    given |= rules.given_rules(context)
    if data is None and not (given and before.id_columns):
        raise InputError("Give the new rows as DATA.")
    estimator.checkpoint = params["checkpoint"]
    if params["max_time"] is not None:
        estimator.max_time = params["max_time"]
    file = options.table_file(params, data)
    given |= {"replace": replace, "allow_repeat": allow_repeat}
    with_progress("Updated", params["verbose"], estimator.update, file, **given)
    if saved.summary_of(estimator).state is not before.state:
        finish(estimator, output, params["as_json"])
        return
    # There were no rows. Saving anew could change the bytes of an older release's file.
    if not same_file(model := model.expanduser(), output):
        from coembed.storage.shards import is_sharded, model_file

        if is_sharded(model) or is_sharded(output):
            estimator.save(output)
        else:
            with atomic_writer(output) as copy:
                copy.write(model_file(model).read_bytes())
        note(f"Wrote {output}.")
    print_summary(before.describe(), params["as_json"])
