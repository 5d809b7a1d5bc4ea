"""`coembed similar`."""

from typing import Annotated, Any

from typer import Context, Option

from coembed.cli import cluster, options, rules, saved
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy


@options.with_options(rules.FILTERS, rules.RULES, options.JOBS, cluster.OPTIONS, options.READING)
def similar(
    context: Context,
    model: options.Model,
    items: options.ItemsOrFile = None,
    item: options.Items = None,
    mode: Annotated[str | None, Option(metavar="NAME", help="Tensors: whose indices.")] = None,
    k: options.Count = None,
    output: options.Output = None,
    unknown: options.Unknown = None,
) -> None:
    """List the items, targets, labels or indices that are nearest to others."""
    check_table_format(output)
    estimator = saved.open_model(model, context)
    summary, given = saved.summary_of(estimator), options.given(context, "k", "mode")
    if summary.kind != "Recommender":
        options.refuse(context, list(rules.FILTERS), f"a {summary.kind}")
    asked: Any = [*(items or ()), *(item or ())] or None
    if known := list(summary.id_columns.values()):
        asked = options.table_file(context.params, options.ids_or_file(items, item, known[-1]))
        near = getattr(estimator, "similar_targets", None) or estimator.similar_items
    else:
        near = estimator.similar_levels if saved.has_tensor(estimator) else estimator.similar_labels
    with busy("ranking"):
        table = near(asked, **given, **rules.given_rules(context, *rules.FILTERS))
    write_table(table, output)
