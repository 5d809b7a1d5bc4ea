"""`coembed split`."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from coembed.cli import options
from coembed.cli.guard import Use
from coembed.cli.output import check_table_format, write_tables
from coembed.cli.terminal import busy, note
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import columns_sentence
from coembed.training.parameters import check_arguments

_COLUMN = "By name, or by position from 0."


@options.with_options(options.READING)
def split(
    command: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="One row for each pair, fact or event.")],
    train: Annotated[
        Path, Option(metavar="FILE", help="Where to write the part to fit."), Use.WRITE
    ],
    test: Annotated[
        Path, Option(metavar="FILE", help="Where to write the part to test on."), Use.WRITE
    ],
    by: Annotated[str, Option(metavar="WHAT", help="pair, time, last, user or item.")] = "pair",
    test_size: Annotated[float, Option(metavar="X", help="The share to test on.")] = 0.2,
    at: Annotated[str | None, Option(metavar="MOMENT", help="By time: the test's start.")] = None,
    n: Annotated[int, Option("--n", metavar="N", help="By last: each user's rows to test on.")] = 1,
    user: Annotated[
        str | None, Option("--user", "--source", metavar="COLUMN", help=_COLUMN)
    ] = None,
    item: Annotated[
        str | None, Option("--item", "--target", metavar="COLUMN", help=_COLUMN)
    ] = None,
    context: Annotated[
        list[str] | None,
        Option("--context", "--relation", metavar="COLUMNS", help="Further columns of a row."),
    ] = None,
    time: options.Column = None,
    no_time: Annotated[bool, Option("--no-time", help="By last: go by the rows' order.")] = False,
    random_state: Annotated[int, Option(metavar="N", help="The seed.")] = 0,
) -> None:
    """Split pairs, edges, facts or events into a part to fit and a part to test on."""
    from coembed.tables.names import are_unnamed

    check_arguments(by=by, test_size=test_size, user=user, item=item, random_state=random_state)
    for path in (train, test):
        check_table_format(path)
    unused = {"time": ["n", "no_time"], "last": ["at", "test_size", "context"]}
    options.refuse(command, unused.get(by, ["time", "at", "n", "no_time"]), f"--by {by}")
    if no_time and time is not None:
        raise InputError("Give --time or --no-time, not both.")
    with busy("splitting"):
        file = options.table_file(command.params, data)
        parts, roles = (
            _last(file, command.params) if by == "last" else _shares(file, command.params)
        )
    if roles:
        note(columns_sentence(roles, []))
    written = dict(zip((train, test), parts, strict=True))
    write_tables(written, header=not are_unnamed(parts[0].columns))
    for path, part in written.items():
        _check_reading(path, part)


def _last(file: Any, given: dict[str, Any]) -> tuple[tuple[Any, Any], dict[str, str]]:
    """Return the parts, and the columns that were used."""
    from coembed.splitting.last import ordered_rows, split_ordered

    time = False if given["no_time"] else given["time"]
    rows, layout = ordered_rows(file, given["user"], given["item"], time)
    return split_ordered(rows, layout, given["n"]), layout.chosen


def _shares(file: Any, given: dict[str, Any]) -> tuple[tuple[Any, Any], dict[str, str]]:
    from coembed.splitting import splits
    from coembed.splitting.parts import SplitInput

    by, size, user, item = (given[name] for name in ("by", "test_size", "user", "item"))
    further = [column for each in given["context"] or () for column in each.split(",")]
    how = {name: given[name] for name in (("time", "at") if by == "time" else ("random_state",))}
    rows = SplitInput.of(file, given["time"], user, item, *further)
    function = getattr(splits, f"split_by_{by}")
    parts = function(rows, size, user=user, item=item, context=further or None, **how)
    with suppress(InputError):  # A split by time needs no roles.
        if layout := rows.with_roles(user, item, further).layout:
            return parts, layout.chosen
    return parts, {}


def _check_reading(path: Path, part: Any) -> None:
    """Warn if it took the other part's rows to tell the header or the separator."""
    from coembed.data.reader import read_table
    from coembed.tables.names import are_unnamed

    if not path.is_file() or path.suffix.lower() in (".parquet", ".jsonl"):
        return
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        if read_table(path).shape == part.shape:
            return
    flags = ["--no-header" if are_unnamed(part.columns) else "--header"]
    if not path.name.lower().endswith(".xlsx"):
        flags.append("--separator tab" if ".tsv" in path.name.lower() else "--separator ,")
    warn(
        f"{path}: its rows alone do not settle how to read it. Give {' '.join(flags)}", DataWarning
    )
