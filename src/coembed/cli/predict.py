"""`coembed predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from coembed.cli import cluster, options
from coembed.cli.output import check_destination, check_table_destination, write_table
from coembed.cli.terminal import busy, note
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
    scheduler: cluster.Scheduler = None,
    workers: cluster.Workers = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """Rank items or targets, give labels or values to rows, or fill in a tensor's cells.

    Without -k, all predicted labels are listed. Without QUERIES, -o may also name a .npy, .npz,
    .mat, .tns or image file for the whole tensor.
    """
    from coembed.data.reader import TableFile

    estimator = options.open_model(model, context)
    features = options.features_for(estimator, context)
    if (
        estimator._kind == "TensorCompleter"
        and not queries
        and _write_whole(estimator, output, model)
    ):
        return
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
        if options.has_tensor(estimator):
            options.refuse(context, ["k"], "a tensor")
            whole = estimator._kind == "TensorCompleter" and not queries
            table = estimator.predict() if whole else _values(estimator, one_file("rows"))
        elif not options.has_pairs(estimator):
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


def _write_whole(completer: Any, output: Path | None, model: Path) -> bool:
    """Write the completed tensor if `output` is a file for one, and say whether it was."""
    from coembed.storage.array_files import ARRAY_FORMATS, write_array

    if output is None or output.suffix.lower() not in ARRAY_FORMATS:
        return False
    check_destination(output, model)
    write_array(completer.complete(), output)
    note(f"Wrote the whole tensor to {output}.")
    return True


def _values(estimator: Any, rows: Any) -> Any:
    import polars as pl

    if estimator._kind == "TensorRegressor":
        return pl.DataFrame({"value": estimator.predict(rows)}).with_row_index("row")
    state = estimator._fitted
    indices = state.read_indices(rows)
    with estimator._threads():
        return state.frame(indices, state.fit.predict(state.cells(indices)))
