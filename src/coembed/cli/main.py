"""The command's entry point: its subcommands, and how failures become messages and statuses."""

import gc
import os
import signal
import sys
import warnings
from copy import copy
from typing import Annotated, Any

import typer

from coembed.cli import (
    backtest,
    baskets,
    demo,
    evaluate,
    explain,
    export,
    fit,
    inspect,
    predict,
    report,
    serve,
    similar,
    split,
    update,
    verify,
)
from coembed.cli.guard import guarded
from coembed.cli.terminal import note
from coembed.core.errors import InputError
from coembed.core.version import __version__

app = typer.Typer(
    help="Learn which things go together, with a certificate of how good the fit is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
tasks = typer.Typer(help="Fit a model to a file.", no_args_is_help=True, rich_markup_mode=None)
for task in fit.TASKS:
    tasks.command()(guarded(task))
app.add_typer(tasks, name="fit")
for command in (
    predict.predict,
    similar.similar,
    baskets.bought_together,
    baskets.complete_basket,
    explain.explain,
    evaluate.evaluate,
    backtest.backtest,
    inspect.inspect,
    verify.verify,
    update.update,
    serve.serve,
    export.export,
    report.report,
    split.split,
    demo.demo,
):
    app.command(command.__name__.replace("_", "-"))(guarded(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"coembed {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def _app_for(arguments: list[str]) -> typer.Typer:
    """Leave out the commands that are not called, since Typer builds every option of each."""
    called = [each for each in app.registered_commands if each.name in arguments[:1]]
    if not called:
        return app
    narrow = copy(app)
    narrow.registered_commands, narrow.registered_groups = called, []
    return narrow


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        note(f"Warning: {message}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show_warning
            _app_for(arguments)(arguments, prog_name="coembed")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except InputError as error:
        note(f"Error: {error}")
        return 2
    except MemoryError:
        note("Error: there is not enough memory. Lower --max-rank or -k.")
        return 1
    except OSError as error:
        note(f"Error: {error.strerror or error}. No file was left half written.")
        return 1
    return 0


def main() -> None:
    """Run the command line."""
    # As with Ctrl-C, unwinding removes a half-written temporary file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    if status == 130:
        note("Interrupted. No file was left half written.")
    gc.freeze()  # Else the exit spends a fifth of a second searching the libraries for garbage.
    sys.exit(status)
