"""What `coembed predict` can ask of a completer."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from coembed.cli import options, saved
from coembed.cli.output import check_table_format, write_table
from coembed.cli.terminal import busy, note


def _option(kind: type, name: str, metavar: str | None, text: str) -> tuple[Any, Any]:
    option = Option(f"--{name}", metavar=metavar, help=f"Tensors: {text}")
    return Annotated[kind | None, option], False if kind is bool else None


OPTIONS: options.Group = {
    "level": _option(float, "level", "X", "add intervals that cover this share, such as 0.9."),
    "forecast": _option(int, "forecast", "N", "forecast so many days, or steps of time."),
    "filled": _option(bool, "filled", None, "list every cell, and then any --forecast."),
    "outliers": _option(bool, "outliers", None, "list the observed cells that look wrong."),
    "components": _option(str, "components", "N", "list the factors of N rank-one parts, or auto."),
}


def answer(model: Any, context: Context, rows: Path | None, output: Path | None) -> None:
    """Write the cells in the file `rows`, or else what the options ask for."""
    from coembed.storage.array_files import ARRAY_FORMATS, write_array

    given = context.params
    summary: Any = saved.summary_of(model)
    level, steps = given["level"], given["forecast"]
    options.refuse(context, ["k"], "a tensor")
    if rows is not None:
        options.refuse(context, [name for name in OPTIONS if name != "level"], "a file of cells")
    elif output is not None and output.suffix.lower() in ARRAY_FORMATS:
        options.refuse(context, [name for name in OPTIONS if name != "forecast"], "an array file")
        write_array(model.complete() if steps is None else summary.forecast_array(steps), output)
        note(f"Wrote the {'whole tensor' if steps is None else 'forecast'} to {output}.")
        return
    for alone in (name for name in ("outliers", "components") if given[name]):
        options.refuse(context, [name for name in OPTIONS if name != alone], f"--{alone}")
    check_table_format(output)
    with busy("filling in"):
        if rows is not None:
            table = summary.scored(options.table_file(given, rows), level=level)
        elif given["outliers"]:
            table = model.outliers()
        elif count := given["components"]:
            table = _factors(model.components(int(count) if count.isdecimal() else count))
        elif given["filled"]:
            table = summary.filled(level, steps)
        else:
            table = model.predict(level=level) if steps is None else summary.forecast(steps, level)
    write_table(table, output)


def _factors(components: Any) -> Any:
    import polars as pl

    for count, (weight, share) in enumerate(
        zip(components.weights, components.shares, strict=True)
    ):
        note(f"component_{count + 1} has the weight {weight:.4g}, and explains {share:.1%}.")
    return pl.concat(
        own.select(pl.lit(name).alias("mode"), pl.first().cast(str).alias("index"), *own[:, 1:])
        for name, own in components.factors.items()
    )
