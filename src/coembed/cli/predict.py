"""`coembed predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from coembed.cli import options
from coembed.cli.output import check_table_destination, write_table
from coembed.cli.terminal import busy
from coembed.core.errors import InputError


def predict(
    context: typer.Context,
    model: options.Model,
    queries: Annotated[
        list[str] | None,
        Argument(metavar="[QUERIES]...", help="A file of rows or ids, or ids. By default all ids."),
    ] = None,
    user: Annotated[
        list[str] | None,
        Option("--user", "--id", metavar="ID", help="An id, never a file. May be repeated."),
    ] = None,
    k: options.Count = None,
    output: options.Output = None,
    allow: Annotated[
        Path | None, Option(metavar="FILE", help="Only these items, or pairs.")
    ] = None,
    block: Annotated[
        Path | None, Option(metavar="FILE", help="Never these items, or pairs.")
    ] = None,
    side: Annotated[
        str | None, Option(metavar="NAME", help="Links: rank target or source.")
    ] = None,
    above_threshold: Annotated[
        bool, Option("--above-threshold", help="Links: list all that are predicted.")
    ] = False,
    pairs: Annotated[bool, Option("--pairs", help="Score the pairs in the file QUERIES.")] = False,
    user_features: options.Features = None,
    item_features: options.Features = None,
    source_features: options.Features = None,
    target_features: options.Features = None,
    label_features: options.Features = None,
    exclude_seen: options.ExcludeSeen = True,
    unknown: options.Unknown = None,
    n_jobs: options.Jobs = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """Rank items or targets, or give labels to rows (without -k, all that are predicted)."""
    from coembed.data.reader import TableFile

    estimator = options.open_model(model, context)
    features = options.features_for(estimator, context)
    check_table_destination(
        output, model, allow, block, *features.values(), *map(Path, (queries or [])[:1])
    )

    def opened(given: Any) -> Any:
        return (
            TableFile(given, header, separator, encoding, sheet)
            if isinstance(given, Path)
            else given
        )

    def one_file(what: str) -> Any:
        if queries is None or len(queries) != 1:
            raise InputError(f"Give one file of {what} as QUERIES.")
        return opened(Path(queries[0]))

    with busy("ranking"):
        if not options.has_pairs(estimator):
            table = estimator.predict_labels(one_file("rows"), k, **features)
        elif pairs:
            options.refuse(
                context, ["k", "user", "allow", "block", "side", "above_threshold"], "--pairs"
            )
            with estimator._threads():
                table = estimator._answers(*features.values()).score_pairs(one_file("pairs"))
            if options.has_links(estimator):
                table = table.with_columns(linked=table["score"] > 0)
        else:
            data = estimator._fitted.data
            known = data.targets if side == "source" else data.queries
            asked = opened(options.ids_or_file(queries, user, known))
            how = {"exclude_seen": exclude_seen, **features, **({"side": side} if side else {})}
            if above_threshold:
                options.refuse(context, ["k", "allow", "block"], "--above-threshold")
                table = estimator.predict(asked, **how)
            else:
                rank = estimator.rank if options.has_links(estimator) else estimator.recommend
                table = rank(
                    asked, **options.count(k), allow=opened(allow), block=opened(block), **how
                )
    write_table(table, output)
