"""`coembed similar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coembed.cli import options
from coembed.cli.output import check_table_destination, write_table
from coembed.cli.terminal import busy


def similar(
    model: options.Model,
    items: Annotated[
        list[str] | None,
        Argument(metavar="[ITEMS]...", help="A file of items, or their ids. By default all."),
    ] = None,
    item: Annotated[
        list[str] | None, Option(metavar="ID", help="An item, never a file. May be repeated.")
    ] = None,
    k: options.Count = 10,
    output: options.Output = None,
    unknown: options.Unknown = None,
    n_jobs: options.Jobs = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """List the items that are nearest to others."""
    from coembed.data.reader import TableFile

    check_table_destination(output, model, *map(Path, (items or [])[:1]))
    recommender = options.open_model(model, n_jobs, unknown)
    ids = options.ids_or_file(items, item, recommender._fitted.items)
    asked = TableFile(ids, header, separator, encoding, sheet) if isinstance(ids, Path) else ids
    with busy("ranking"):
        table = recommender.similar_items(asked, k)
    write_table(table, output)
