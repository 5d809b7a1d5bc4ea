"""The table that `explain` returns."""

import polars as pl

from coembed.core.errors import InputError
from coembed.training.checks import whole

Part = tuple[str, str, float]  # Kind, name and contribution.

_REST = "everything else"


def check_reasons(reasons: int | None) -> None:
    """Raise `InputError` unless this can be a number of reasons."""
    if not (reasons is None or whole(1).allows(reasons)):
        raise InputError(
            f"reasons={reasons!r} cannot be used. Give a whole number from 1, or None for all "
            "(--all on the command line)."
        )


def reasons_table(parts: list[Part], reasons: int | None, *always: Part) -> pl.DataFrame:
    """Sort the parts. Beyond the `reasons` that weigh most, for or against, add them up in one."""
    check_reasons(reasons)
    rest = []
    if reasons is not None and len(parts) > reasons + 1:
        parts = sorted(parts, key=lambda part: -abs(part[2]))
        parts, rest = parts[:reasons], [("other", _REST, sum(p[2] for p in parts[reasons:]))]
    schema = {"kind": pl.String, "name": pl.String, "contribution": pl.Float64}
    rows = [*sorted(parts, key=lambda part: -part[2]), *rest, *always]
    return pl.DataFrame(rows, schema, orient="row")
