"""`coembed report`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from coembed.cli import options, rules, saved
from coembed.cli.guard import Use, check_destination
from coembed.cli.measuring import measure
from coembed.cli.terminal import busy, note
from coembed.core.errors import InputError

MaxPoints = Annotated[int, Option(metavar="N", help="The most objects on the map. 0 shows no ids.")]
_WITHOUT_TEST = ("model", "output", "names", "title", "max_points", "n_jobs")


@options.with_options(options.MEASURING, rules.FILTERS, rules.RULES, options.READING)
def report(
    context: Context,
    model: options.Model,
    test: Annotated[
        Path | None, Argument(metavar="[TEST]", help="Held-out data, to measure the model on.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="The page; by default MODEL's name, .html."),
        Use.WRITE,
    ] = None,
    names: Annotated[
        Path | None, Option(metavar="FILE", help="A table of item or label ids, and their names.")
    ] = None,
    title: Annotated[str | None, Option(help="The heading; by default the model's file.")] = None,
    max_points: MaxPoints = 2000,
) -> None:
    """Write one self-contained page that shows a model."""
    if output is None:
        check_destination(output := Path(f"{model.stem}.html"))
    write_report = page_writer(output, max_points)
    estimator = saved.open_model(model, context)
    if test is None:
        unused = [name for name in context.params if name not in _WITHOUT_TEST]
        options.refuse(context, unused, "a report without TEST")
    metrics = None if test is None else measure(estimator, test, context)
    with busy("drawing"):
        heading = title or model.name
        write_report(
            estimator, output, metrics=metrics, names=names, title=heading, max_points=max_points
        )
    note(f"Wrote {output}.")


def page_writer(path: Path, max_points: int) -> Callable[..., None]:
    """Return `write_report`, or refuse before any work if it could not write `path`."""
    try:
        from coembed.report.maps import check_max_points
        from coembed.report.page import check_page_name, write_report
    except ImportError as error:
        raise InputError(str(error)) from None
    check_page_name(path)
    check_max_points(max_points, 0)
    return write_report
