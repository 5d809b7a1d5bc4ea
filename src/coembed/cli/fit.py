"""`coembed fit`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from coembed.cli import options
from coembed.cli.output import check_destination
from coembed.cli.summary import columns_in_words, describe, print_summary
from coembed.cli.terminal import busy, note
from coembed.core.certificate import Progress
from coembed.core.errors import InputError

if TYPE_CHECKING:
    from coembed.data.interactions import Interactions
    from coembed.estimators.recommender import Recommender

app = typer.Typer(help="Fit a model to a file.", no_args_is_help=True, rich_markup_mode=None)

_LOG_SECONDS = 10.0  # How often a log that is no terminal hears of a long fit.
_NUMBER_OR_AUTO = ("lam", "confidence", "frequency_exponent", "weight_exponent", "max_rank")


def _text(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


@app.command()
def recommend(
    context: typer.Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each user and item.")],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    user: Annotated[str | None, _text("COLUMN", "By name, or by position from 0.")] = None,
    item: Annotated[str | None, _text("COLUMN", "By name, or by position from 0.")] = None,
    weight: Annotated[str | None, _text("COLUMN", "By default one named 'weight'.")] = None,
    no_weight: Annotated[bool, Option("--no-weight", help="Ignore any weights.")] = False,
    value: Annotated[str | None, _text("COLUMN", "Ratings, for --positive-threshold.")] = None,
    positive_threshold: Annotated[float | None, _text("X", "The least liked rating.")] = None,
    duplicates: Annotated[str, _text("RULE", "max, mean, sum, last or error.")] = "max",
    loss: Annotated[str, _text("NAME", "squared or softmax.")] = "squared",
    lam: Annotated[str, _text("X", "Weight of the low-rank penalty.")] = "auto",
    ridge: Annotated[float, _text("X", "Weight of the squared norm.")] = 0.0,
    confidence: Annotated[str, _text("X", "Weight of a liked pair.")] = "auto",
    frequency_exponent: Annotated[str, _text("X", "Penalise the popular more.")] = "auto",
    weight_exponent: Annotated[str, _text("X", "0 ignores weights, 1 keeps them.")] = "auto",
    validation: Annotated[str, _text("FILE", "What 'auto' is judged on.")] = "random",
    metric: Annotated[str, _text("NAME", "What 'auto' maximises.")] = "ndcg@50",
    max_rank: Annotated[str, _text("N", "The largest rank.")] = "auto",
    tol: Annotated[float, _text("X", "The relative gap to reach.")] = 1e-3,
    max_time: Annotated[float | None, _text("SECONDS", "Stop after about this long.")] = None,
    bound: Annotated[str, _text("KIND", "auto, exact or probabilistic.")] = "auto",
    unknown: Annotated[str, _text("RULE", "For unknown ids: fallback or error.")] = "fallback",
    random_state: Annotated[int, _text("N", "The seed.")] = 0,
    n_jobs: options.Jobs = None,
    header: options.Header = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    verbose: Annotated[bool, Option("--verbose", help="Print every step.")] = False,
    as_json: options.Json = False,
) -> None:
    """Fit a recommender to a table of who liked what."""
    from coembed.data.reader import TableFile
    from coembed.estimators.recommender import Recommender

    held_out = None if validation == "random" else Path(validation)
    check_destination(output, data, held_out)
    if no_weight and weight is not None:
        raise InputError("Give --weight or --no-weight, not both.")
    model = Recommender()
    arguments = {
        name: context.params[name] for name in model.get_params() if name in context.params
    }
    arguments |= {name: _number(arguments[name]) for name in _NUMBER_OR_AUTO}
    arguments |= {"weight": False if no_weight else weight, "verbose": False}
    if held_out is not None:
        file = TableFile(held_out, header, separator, encoding)
        arguments["validation"] = file if held_out.exists() else validation
    model.set_params(**arguments)
    fit_with_progress(model, TableFile(data, header, separator, encoding, sheet), verbose)
    model.save(output)
    note(f"Wrote {output}.")
    print_summary(describe(model), as_json)


def _number(text: str) -> float | str:
    """Parse what parses, and leave the rest for the estimator to accept or refuse."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def fit_with_progress(model: "Recommender", data: Any, verbose: bool = False) -> None:
    """Fit, saying first how the data was read and then how the fit goes."""
    began = logged = time.monotonic()
    with busy("reading"):
        pairs = model._read(data)
    _describe_data(pairs, model.duplicates)
    with busy("starting (the first fit also compiles its kernels)") as show:

        def report(step: Progress) -> None:
            nonlocal logged
            if verbose or (show is None and time.monotonic() > logged + _LOG_SECONDS):
                logged = time.monotonic()
                note(str(step))
            if show is not None:
                show(step)

        model.fit(pairs, progress=report)
    note(f"Fitted in {time.monotonic() - began:.1f} s.")


def _describe_data(pairs: "Interactions", rule: str) -> None:
    if (layout := pairs.layout) is not None:
        unused = [name for name in layout.names if name not in layout.chosen.values()]
        rest = f"; not used: {', '.join(unused[:12])}" if unused else ""
        note(f"Columns: {columns_in_words(layout.chosen)}{rest}.")
    merged = f" Merged {pairs.n_merged:,} repeated rows by {rule}." if pairs.n_merged else ""
    sizes = f"{len(pairs.users):,} users and {len(pairs.items):,} items"
    note(f"Read {pairs.weights.size:,} pairs of {sizes}.{merged}")
