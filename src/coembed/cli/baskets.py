"""`coembed bought-together` and `coembed complete-basket`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from coembed.cli import options, rules, saved
from coembed.cli.guard import Use
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy
from coembed.core.errors import InputError

_OPTIONS = rules.FILTERS, rules.RULES, options.JOBS, options.READING


@options.with_options(*_OPTIONS)
def bought_together(
    context: Context,
    model: options.Model,
    items: options.ItemsOrFile = None,
    item: options.Items = None,
    k: options.Count = None,
    output: options.Output = None,
    unknown: options.Unknown = None,
) -> None:
    """List, for each item, what is taken along with it."""
    estimator, asked, given = _question(context, model, output)
    with busy("ranking"):
        table = estimator.bought_together(asked, **given)
    write_table(table, output)


@options.with_options(*_OPTIONS)
def complete_basket(
    context: Context,
    model: options.Model,
    items: Annotated[
        list[str] | None,
        Argument(metavar="ITEMS...", help="The cart: a file of items, or their ids."),
        Use.MAY_READ,
    ] = None,
    item: options.Items = None,
    user: Annotated[str | None, Option(metavar="ID", help="Whose cart it is.")] = None,
    k: options.Count = None,
    output: options.Output = None,
    unknown: options.Unknown = None,
) -> None:
    """List what one cart most likely lacks."""
    if not (items or item):
        raise InputError("The cart is missing. Give its items, or a file of them.")
    estimator, asked, given = _question(context, model, output)
    with busy("ranking"):
        table = estimator.complete_basket(asked, user=user, **given)
    write_table(table, output)


def _question(context: Context, model: Path, output: Path | None) -> tuple[Any, Any, Any]:
    """Return the recommender, the items that it is asked about, and the further arguments."""
    check_table_format(output)
    params, given = context.params, rules.given_rules(context, *rules.FILTERS)
    summary = saved.summary_of(estimator := saved.open_model(model, context))
    if summary.kind != "Recommender":
        raise InputError(f"{model}: it holds a {summary.kind}. Give a recommender.")
    asked = options.ids_or_file(params["items"], params["item"], summary.id_columns["item"])
    return estimator, options.table_file(params, asked), given | options.given(context, "k")
