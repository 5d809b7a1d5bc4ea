"""Text for people. Whatever came from a user's file is shown, never obeyed."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from coembed.core.certificate import Progress, ProgressCallback
from coembed.core.text import printable


def note(message: str) -> None:
    """Write one line to standard error."""
    sys.stderr.write(printable(message) + "\n")


def say(line: str = "") -> None:
    """Write one line to standard output."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(printable(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")


def say_json(result: Mapping[str, Any]) -> None:
    """Write one JSON object on one line."""
    say(json.dumps(result, allow_nan=False))


def shown(value: Any) -> str:
    """Format a value for reading."""
    return f"{value:.8g}" if isinstance(value, float) else printable(str(value))


def say_fields(fields: Mapping[str, Any]) -> None:
    """Write names and values in two aligned columns."""
    width = max(map(len, fields))
    for name, value in fields.items():
        say(f"{name:<{width}}  {shown(value)}")


def say_table(names: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[bool]) -> None:
    """Write aligned columns, with numbers to the right."""
    for line in aligned(names, rows, numeric):
        say(line)


def aligned(
    names: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[bool]
) -> Iterator[str]:
    """Yield the lines of a table."""
    from rich.cells import cell_len

    names = list(map(printable, names))
    body = [[f"{c:.4f}" if isinstance(c, float) else shown(c) for c in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(names, *body, strict=True)]
    for row in [names, ["-" * width for width in widths], *body]:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, pads, numeric, strict=True)
        yield "  ".join(pad + cell if right else cell + pad for cell, pad, right in cells).rstrip()


@contextmanager
def busy(text: str) -> Iterator[ProgressCallback | None]:
    """On a terminal show a spinner with `text`, then with each report. Elsewhere yield None."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.SpinnerColumn(), progress.TimeElapsedColumn(), label)
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False
    ) as live:
        task = live.add_task(text, total=None)

        def show(step: Progress) -> None:
            live.update(task, description=str(step))

        yield show
