"""`coembed predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coembed.cli import options
from coembed.cli.output import check_table_destination, write_table
from coembed.cli.terminal import busy


def predict(
    model: options.Model,
    queries: Annotated[
        list[str] | None,
        Argument(
            metavar="[QUERIES]...", help="A file of users, or their ids. By default everyone."
        ),
    ] = None,
    user: Annotated[
        list[str] | None, Option(metavar="ID", help="A user, never a file. May be repeated.")
    ] = None,
    k: options.Count = 10,
    output: options.Output = None,
    allow: Annotated[
        Path | None, Option(metavar="FILE", help="Only these items, or (user, item) pairs.")
    ] = None,
    block: Annotated[
        Path | None, Option(metavar="FILE", help="Never these items, or (user, item) pairs.")
    ] = None,
    exclude_seen: options.ExcludeSeen = True,
    unknown: options.Unknown = None,
    n_jobs: options.Jobs = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """Recommend items: prints user, item, rank and score."""
    from coembed.data.reader import TableFile

    check_table_destination(output, model, allow, block, *map(Path, (queries or [])[:1]))
    recommender = options.open_model(model, n_jobs, unknown)
    users = options.ids_or_file(queries, user, recommender._fitted.users)
    asked, allowed, blocked = (
        TableFile(each, header, separator, encoding, sheet) if isinstance(each, Path) else each
        for each in (users, allow, block)
    )
    with busy("ranking"):
        table = recommender.recommend(
            asked, k, exclude_seen=exclude_seen, allow=allowed, block=blocked
        )
    write_table(table, output)
