"""`coembed backtest`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import coembed
from coembed.cli import options, rules
from coembed.cli.fitting import with_progress
from coembed.cli.guard import Use
from coembed.cli.item_names import ItemName, with_catalog
from coembed.cli.output import check_table_format, show_table, write_table
from coembed.cli.report import MaxPoints, page_writer
from coembed.cli.table_options import arguments_from, options_of
from coembed.cli.terminal import busy, note, say, say_json
from coembed.core.certificate import ProgressCallback
from coembed.training.table import Kind

_OF_A_FIT = {n: each for n, each in options_of(Kind.Recommender).items() if n != "checkpoint"}
_FILES = ("user_features", "item_features")


@options.with_options(_OF_A_FIT, rules.FILTERS, rules.RULES, options.READING, options.TRAINING)
def backtest(
    context: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each event, with its time.")],
    periods: Annotated[int, Option(metavar="N", help="How many of the latest periods.")] = 3,
    length: Annotated[str, Option(metavar="TIME", help="Of each period, such as 2w.")] = "30d",
    k: options.Count = 10,
    exclude_seen: Annotated[
        bool | None, Option(help="Leave out what a user had: the default, but with --repeats.")
    ] = None,
    popularity_discount: options.PopularityDiscount = 0.0,
    output: options.Output = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a report, as .html."), Use.WRITE
    ] = None,
    max_points: MaxPoints = 100,
    user_features: options.Features = None,
    item_features: options.Features = None,
    item_name: ItemName = None,
) -> None:
    """Fit a recommender before each of the latest periods, and measure it beside the baselines."""
    import polars as pl

    from coembed.cli.comparison import write_groups, write_methods
    from coembed.estimators.backtesting import Round, rounds
    from coembed.evaluation.verdict import verdict_of, verdict_of_periods

    given = context.params
    check_table_format(output)
    write_report = page_writer(report, max_points) if report else None
    if report is None:
        options.refuse(context, ["max_points"], "a back-test without --report")
    estimator = coembed.Recommender(
        **arguments_from(Kind.Recommender, given | {"checkpoint": None})
    )
    further = options.given(context, "k", "exclude_seen", "popularity_discount")
    further |= {name: Path(given[name]) for name in _FILES if given[name]}
    further |= rules.given_rules(context, *rules.FILTERS)
    file = options.table_file(given, data)
    if item_name:
        file, further["catalog"] = with_catalog(file, given)
    cuts = periods, float(length) if length.replace(".", "", 1).isdecimal() else length
    tables, results, last = list[pl.DataFrame](), list[dict[str, Any]](), list[Round]()

    def run(progress: ProgressCallback) -> None:
        for each in rounds(estimator, file, cuts, further, progress):
            tables.append(each.table())
            about = {"start": str(each.period.start), "end": str(each.period.end)}
            results.append({"period": each.number, **about, **each.result})
            last[:] = [each]
            tone, headline, _ = verdict_of(each.result)
            start, doubt = _day(each.period.start), ", which could be chance" * (tone == "level")
            note(f"Period {each.number} of {periods}, from {start}: {headline}{doubt}.")

    with_progress("Back-tested", given["verbose"], run)
    table, latest = pl.concat(tables), last[0]
    verdict = str(verdict_of_periods(table.to_dicts()))
    if given["as_json"]:
        say_json({"verdict": verdict, "periods": results})
    elif output or report or sys.stdout.isatty():
        say(verdict)
        say()
        show_table(_by_period(table))
        say()
        say(f"The latest period, from {_day(latest.period.start)}:")
        write_methods(say, latest.result)
        write_groups(say, latest.result)
    else:
        note(verdict)
        write_table(table, None)
    if output:
        write_table(table, output)
    if write_report:
        with busy("drawing"):
            how = {"metrics": latest.result, "backtest": table, "max_points": max_points}
            write_report(latest.model, report, title=f"Back-test of {data.name}", **how)
        note(f"Wrote {report}.")


def _day(moment: Any) -> str:
    return str(moment).removesuffix(" 00:00:00")


def _by_period(table: Any) -> Any:
    """Return a row for each period, with each method's NDCG."""
    from coembed.evaluation.verdict import LABELS

    wide = table.pivot("method", index=["period", "start", "n_users"], values="ndcg")
    labels = {name: label for name, label in LABELS.items() if name in wide.columns}
    wide = wide.with_columns(wide["start"].cast(str).str.replace(r" 00:00:00.*|\.0+$", ""))
    return wide.select("period", "start", "n_users", *labels).rename(labels | {"n_users": "users"})
