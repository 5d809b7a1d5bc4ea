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
    who: Annotated[str, Argument(metavar="USER", help="The user's id, or a link's source.")],
    what: Annotated[
        str, Argument(metavar="ITEM", help="The item's id, or a link's relation if it has one.")
    ],
    target: Annotated[str | None, Argument(metavar="[TARGET]", help="A link's target.")] = None,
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
    """Give the main reasons for a score, as parts that add up to it."""
    estimator = saved.open_model(model, context)
    summary = saved.summary_of(estimator)
    if not hasattr(estimator, "explain"):
        raise InputError(
            f"{model}: it holds a {summary.kind}. Give a recommender or a link predictor."
        )
    ids = [who, what] if target is None else [who, what, target]
    if len(ids) != len(roles := summary.id_columns):
        raise InputError(
            f"A score of this model has {len(roles)} ids. Give its {', '.join(roles)}."
        )
    if every:
        options.refuse(context, ["reasons"], "--all")
    given = saved.features_for(estimator, context)
    check_table_format(output)
    given |= {"history": options.table_file(context.params, history)} if history else {}
    with busy("explaining"):
        table = estimator.explain(*ids, reasons=None if every else reasons, **given)
    note(f"The score is {table['contribution'].sum():.6g}.")
    write_table(table, output)
