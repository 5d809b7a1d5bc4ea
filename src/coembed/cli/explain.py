"""`coembed explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from coembed.cli import options, saved
from coembed.cli.guard import Use
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy, note
from coembed.core.errors import InputError


@options.with_options(options.READING)
def explain(
    context: Context,
    model: options.Model,
    who: Annotated[
        str,
        Argument(
            metavar="USER", help="The user's id, a link's source, or a text or file of one row."
        ),
        Use.MAY_READ,
    ],
    what: Annotated[
        str,
        Argument(
            metavar="ITEM", help="The item's id, a link's relation if it has one, or a label."
        ),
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
            f"{model}: it holds a {summary.kind}. Give a recommender, link predictor or tagger."
        )
    ids: list[Any] = [who, what] if target is None else [who, what, target]
    if summary.kind == "MultiLabelClassifier":
        from coembed.data.texts import is_path

        if target is not None:
            raise InputError("Give one text, in quotes, or a file of one row; and then a label.")
        ids[0] = options.table_file(context.params, Path(who)) if is_path(who) else who
    elif len(ids) != len(roles := summary.id_columns):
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
