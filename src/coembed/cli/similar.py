"""`coembed similar`."""

from typing import Annotated

from typer import Argument, Context, Option

from coembed.cli import cluster, options, rules, saved
from coembed.cli.guard import Use
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy


@options.with_options(rules.FILTERS, rules.RULES, options.JOBS, cluster.OPTIONS, options.READING)
def similar(
    context: Context,
    model: options.Model,
    items: Annotated[
        list[str] | None,
        Argument(metavar="[ITEMS]...", help="A file of items, or their ids. By default all."),
        Use.MAY_READ,
    ] = None,
    item: options.Items = None,
    mode: Annotated[str | None, Option(metavar="NAME", help="Tensors: whose indices.")] = None,
    k: options.Count = None,
    output: options.Output = None,
    unknown: options.Unknown = None,
) -> None:
    """List the items, targets, labels or indices that are nearest to others."""
    check_table_format(output)
    estimator = saved.open_model(model, context)
    if (kind := saved.summary_of(estimator).kind) != "Recommender":
        options.refuse(context, list(rules.FILTERS), f"a {kind}")
    if not (known := list(saved.summary_of(estimator).id_columns.values())):
        labels = [*(items or ()), *(item or ())] or None
        if saved.has_tensor(estimator):
            write_table(estimator.similar_levels(labels, **options.count(k), mode=mode), output)
        else:
            write_table(estimator.similar_labels(labels, **options.count(k)), output)
        return
    asked = options.table_file(context.params, options.ids_or_file(items, item, known[-1]))
    with busy("ranking"):
        near = getattr(estimator, "similar_targets", None) or estimator.similar_items
        table = near(asked, **options.count(k), **rules.given_rules(context, *rules.FILTERS))
    write_table(table, output)
