"""Arguments and options that several commands share."""

import inspect
import os
from collections.abc import Callable, Container, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from coembed.cli.guard import Use
from coembed.core.errors import InputError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".xlsx", ".jsonl", ".ndjson")

Command = Callable[..., None]
Group = Mapping[str, tuple[Any, Any]]  # Each option's annotation and default, by its name.

NewModel = Annotated[
    Path, Option("-o", "--output", metavar="MODEL", help="The file to write."), Use.WRITE_MODEL
]
Column = Annotated[str | None, Option(metavar="COLUMN", help="By name, or by position from 0.")]
Verbose = Annotated[bool, Option("--verbose", help="Print every step.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `coembed fit`.")]
Features = Annotated[
    Path | None, Option(metavar="FILE", help="A table of ids, and columns that describe them.")
]
ColumnFeatures = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=FILE", help="Describe a context or target column."),
    Use.MAY_READ,
]
History = Annotated[Path | None, Option(metavar="FILE", help="Recent pairs, or one user's items.")]
Known = Annotated[
    Path | None, Option(metavar="FILE", help="Relations: further true links to filter out.")
]
PopularityDiscount = Annotated[
    float, Option(metavar="X", help="From 0 to about 0.5: favour rarer items.")
]
ItemsOrFile = Annotated[
    list[str] | None,
    Argument(metavar="[ITEMS]...", help="A file of items, or their ids. By default all."),
    Use.MAY_READ,
]
Items = Annotated[
    list[str] | None, Option(metavar="ID", help="An item, never a file. May be repeated.")
]
Count = Annotated[int | None, Option("-k", "--k", metavar="N", help="How many to rank for each.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="FILE", help="Write .csv, .tsv, .jsonl, .parquet or .xlsx."),
    Use.WRITE,
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
ExcludeSeen = Annotated[
    bool | None, Option(help="Leave out what training had: the default, but for context models.")
]
Unknown = Annotated[
    str | None, Option(metavar="RULE", help="For ids without an embedding: fallback or error.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads; all by default.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
Separator = Annotated[str | None, Option(help="Between cells: ',', ';', 'tab', 'space', ...")]
Encoding = Annotated[str | None, Option(help="Such as utf-8, utf-16 or cp1252.")]
Sheet = Annotated[
    str | None,
    Option("--sheet", "--variable", help="A workbook's sheet, or an array of a .npz or .mat file."),
]
Mask = Annotated[Path | None, Option(metavar="FILE", help="An array of 1 for observed, else 0.")]

READING: Group = {
    "header": (Header, None),
    "separator": (Separator, None),
    "encoding": (Encoding, None),
    "sheet": (Sheet, None),
}
TRAINING: Group = {"verbose": (Verbose, False), "as_json": (Json, False)}
_SIDES = "user", "item", "source", "target", "relation", "label"
FEATURES: Group = {
    **{f"{side}_features": (Features, None) for side in _SIDES},
    "features": (ColumnFeatures, None),
}
JOBS: Group = {"n_jobs": (Jobs, None)}
ANSWERING: Group = {
    **FEATURES,
    "history": (History, None),
    "popularity_discount": (PopularityDiscount, 0.0),
    "exclude_seen": (ExcludeSeen, None),
    "unknown": (Unknown, None),
    **JOBS,
}
MEASURING: Group = {"k": (Count, None), "known": (Known, None), "mask": (Mask, None), **ANSWERING}


def with_options(*groups: Group) -> Callable[[Command], Command]:
    """Give a command further options, whose values it finds in its context's `params`."""

    def extend(command: Command) -> Command:
        own, named = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
        further = [
            inspect.Parameter(name, named, annotation=annotation, default=default)
            for group in groups
            for name, (annotation, default) in group.items()
        ]

        @wraps(command)
        def run(**given: Any) -> None:
            command(**{name: given[name] for name in own.parameters})

        vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *further])
        return run

    return extend


def table_file(given: Mapping[str, Any], path: Any) -> Any:
    """Return a path as a file that is read as the `READING` options say, and all else as it is."""
    from coembed.io.sources import TableFile

    return TableFile(path, *(given[name] for name in READING)) if isinstance(path, Path) else path


def refuse(context: Context, names: list[str], owner: str) -> None:
    """Raise `InputError` if one of these options was given."""
    for option in context.command.params:
        if option.name in names and context.params[option.name] not in (option.default, ()):
            negated = context.params[option.name] is False
            flag = option.secondary_opts[0] if negated else option.opts[0]
            raise InputError(f"{flag} does not apply to {owner}. Leave it out.")


def by_column(words: list[str] | None) -> dict[str, Path] | None:
    """Read the values of --features."""
    if odd := [word for word in words or () if "=" not in word]:
        raise InputError(f"--features {odd[0]} cannot be used. Write it as COLUMN=FILE.")
    return {word.partition("=")[0]: Path(word.partition("=")[2]) for word in words or ()} or None


def given(context: Context, *names: str) -> dict[str, Any]:
    """Return those of these options that were given, so that a method's own defaults hold."""
    defaults = {option.name: option.default for option in context.command.params}
    return {name: context.params[name] for name in names if context.params[name] != defaults[name]}


def one_file(queries: list[str] | None, what: str) -> Path:
    """Return the file that is all of QUERIES. `what` says what it must hold."""
    if queries is None or len(queries) != 1:
        raise InputError(f"Give one file of {what} as QUERIES.")
    return Path(queries[0])


def ids_or_file(
    words: list[str] | None, ids: list[str] | None, known: Container[str]
) -> Path | list[str] | None:
    """Read the positional `words` as one file or as ids, and add the `ids` given as options."""
    if words and len(words) == 1:
        path = Path(words[0])
        # A mistyped file name must not pass for a new user.
        suffixed = words[0] == "-" or path.suffix.lower() in _TABLE_SUFFIXES
        named_like_file = suffixed and words[0] not in known
        if named_like_file or (os.path.exists(path) and not path.is_dir()):  # noqa: PTH110
            if ids:
                raise InputError(f"{path}: give a file or ids, not both.")
            return path
    return [*(words or []), *(ids or [])] or None
