"""`coembed predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from coembed.cli import cluster, completing, options, rules, saved
from coembed.cli.guard import Use
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy
from coembed.core.errors import InputError


@options.with_options(
    options.ANSWERING, rules.RULES, completing.OPTIONS, cluster.OPTIONS, options.READING
)
def predict(
    context: typer.Context,
    model: options.Model,
    queries: Annotated[
        list[str] | None,
        Argument(metavar="[QUERIES]...", help="A file of rows or ids, or ids. By default all ids."),
        Use.MAY_READ,
    ] = None,
    user: Annotated[
        list[str] | None,
        Option("--user", "--id", metavar="ID", help="An id, never a file. May be repeated."),
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A text to tag. May be repeated.")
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
        bool, Option("--above-threshold", help="List all targets that are predicted.")
    ] = False,
    pairs: Annotated[bool, Option("--pairs", help="Score the pairs in the file QUERIES.")] = False,
) -> None:
    """Rank items or targets, give labels or values to rows, or fill in a tensor's cells.

    A query of a context model or a knowledge graph is several values, as in: u7 film42.
    Without -k, all predicted labels are listed. Without QUERIES, -o may also name a .npy, .npz,
    .mat, .tns or image file for the whole tensor.
    """
    estimator, params = saved.open_model(model, context), context.params
    summary, given = saved.summary_of(estimator), saved.features_for(estimator, context)
    if summary.kind == "TensorCompleter":
        cells = options.one_file(queries, "rows") if queries else None
        completing.answer(estimator, context, cells, output)
        return
    options.refuse(context, [*completing.OPTIONS], f"a {summary.kind}")
    check_table_format(output)
    opened, of_links = partial(options.table_file, params), summary.kind == "LinkPredictor"
    given |= {"history": opened(Path(params["history"]))} if params["history"] else {}

    with busy("ranking"):
        if saved.has_tensor(estimator):
            options.refuse(context, ["k"], "a tensor")
            table = summary.scored(opened(options.one_file(queries, "rows")))
        elif summary.kind == "MultiLabelClassifier":
            if text and queries:
                raise InputError("Give either a file of rows or --text.")
            rows = list(text or ()) or opened(options.one_file(queries, "rows"))
            table = estimator.predict_labels(rows, k, **given)
        elif pairs:
            others = ["k", "user", "allow", "block", "side", "above_threshold"]
            options.refuse(context, [*others, *rules.RULES, "popularity_discount"], "--pairs")
            table = summary.scored(opened(options.one_file(queries, "pairs")), **given)
            table = table.with_columns(linked=table["score"] > 0) if of_links else table
        else:
            asked = opened(_asked(summary.id_columns, queries, user, side))
            given |= options.given(context, "k", "exclude_seen", "side", "popularity_discount")
            if above_threshold:
                options.refuse(context, ["k", "allow", "block"], "--above-threshold")
                table = estimator.predict(asked, **given)
            else:
                given |= {"allow": opened(allow), "block": opened(block)}
                given |= rules.given_rules(context)
                table = (estimator.rank if of_links else estimator.recommend)(asked, **given)
    write_table(table, output)


def _asked(
    known: dict[str, Any], words: list[str] | None, ids: list[str] | None, side: str | None
) -> Any:
    """Return a file, or ids. If a query has several columns, so many ids in a row make up one."""
    names = list(known)[1:] if side == "source" else list(known)[:-1]
    asked = options.ids_or_file(words, ids, known[names[0]])
    if not isinstance(asked, list) or len(names) == 1:
        return asked
    if len(asked) % len(names):
        raise InputError(
            f"A query is {len(names)} values: {', '.join(names)}. Give that many, or a file."
        )
    return {name: asked[place :: len(names)] for place, name in enumerate(names)}
