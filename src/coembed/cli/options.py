"""Arguments and options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coembed.core.errors import InputError

if TYPE_CHECKING:
    from coembed.data.ids import IdMap
    from coembed.estimators.recommender import Recommender

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".xlsx")

Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `coembed fit`.")]
Count = Annotated[int, Option("-k", "--k", metavar="N", help="How many items to rank for each.")]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="FILE", help="Write .csv, .tsv (or .gz), .parquet or .xlsx."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
ExcludeSeen = Annotated[bool, Option(help="Leave out the items that a user has seen.")]
Unknown = Annotated[
    str | None, Option(metavar="RULE", help="For ids without an embedding: fallback or error.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads; all by default.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
Separator = Annotated[str | None, Option(help="Between cells: ',', ';', 'tab', 'space', ...")]
Encoding = Annotated[str | None, Option(help="Such as utf-8, utf-16 or cp1252.")]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, by name or position from 0.")]


def open_model(path: Path, n_jobs: int | None = None, unknown: str | None = None) -> "Recommender":
    """Load a model, and apply the options that do not change what was fitted."""
    from coembed.estimators.loading import load

    model = load(path)
    model.n_jobs, model.unknown = n_jobs, unknown or model.unknown
    model._answer_with_polars()
    return model


def ids_or_file(
    words: list[str] | None, ids: list[str] | None, known: "IdMap"
) -> Path | list[str] | None:
    """Read the positional `words` as one file or as ids, and add the `ids` given as options."""
    if words and len(words) == 1:
        path = Path(words[0])
        # A mistyped file name must not pass for a new user.
        named_like_file = path.suffix.lower() in _TABLE_SUFFIXES and words[0] not in known
        if named_like_file or (os.path.exists(path) and not path.is_dir()):  # noqa: PTH110
            if ids:
                raise InputError(f"{path}: give a file or ids, not both.")
            return path
    return [*(words or []), *(ids or [])] or None
