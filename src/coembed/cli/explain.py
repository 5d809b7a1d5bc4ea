"""`coembed explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from coembed.cli import options, saved
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy, note
from coembed.core.errors import InputError


@options.with_options(options.READING)
def explain(
    context: Context,
    model: options.Model,
    who: Annotated[str, Argument(metavar="USER", help="The user's id.")],
    what: Annotated[str, Argument(metavar="ITEM", help="The item's id.")],
    reasons: Annotated[
        int, Option(metavar="N", help="How many parts to name. One row adds up the rest.")
    ] = 5,
    every: Annotated[bool, Option("--all", help="Give every part its row.")] = False,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Further pairs, or the user's items.")
    ] = None,
    user_features: options.Features = None,
    item_features: options.Features = None,
    output: options.Output = None,
    unknown: options.Unknown = None,
) -> None:
    """Give the main reasons for a recommender's score, as parts that add up to it."""
    estimator = saved.open_model(model, context)
    if not hasattr(estimator, "explain"):
        kind = saved.summary_of(estimator).kind
        raise InputError(f"{model}: it holds a {kind}. Give a recommender to explain.")
    if every:
        options.refuse(context, ["reasons"], "--all")
    features = saved.features_for(estimator, context)
    check_table_format(output)
    file = options.table_file(context.params, history)
    with busy("explaining"):
        table = estimator.explain(
            who, what, reasons=None if every else reasons, history=file, **features
        )
    note(f"The score is {table['contribution'].sum():.6g}.")
    write_table(table, output)
