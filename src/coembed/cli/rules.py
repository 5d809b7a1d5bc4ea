"""A shop's rules as options, each in a short form or as the JSON of its Python argument."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from coembed.cli.options import Group
from coembed.core.errors import InputError

_CONDITION = re.compile(r"([^<>!=]+?)\s*(<=|>=|!=|=)\s*(.*)", re.DOTALL)
_FORMS = "COLUMN=VALUE, COLUMN!=VALUE, COLUMN<=X or COLUMN>=X"


def _repeated(metavar: str, help: str) -> tuple[Any, None]:
    return Annotated[list[str] | None, Option(metavar=metavar, help=help)], None


def _file(help: str) -> tuple[Any, None]:
    return Annotated[Path | None, Option(metavar="FILE", help=help)], None


Catalog = Annotated[
    Path | None, Option(metavar="FILE", help="A row for each item, for rules and names.")
]
FILTERS: Group = {"allow": _file("Only these items."), "block": _file("Never these items.")}
RULES: Group = {
    "where": _repeated("CONDITION", "As in in_stock=true, aisle!=toys or price<=20. Repeat it."),
    "per_group": _repeated("COLUMN=N", "At most N items that share a value."),
    "boost": _repeated("ITEM=X", "Add X to an item's score; or give a column of such numbers."),
    "diversity": (
        Annotated[float, Option(metavar="X", help="From 0 to 1: trade score for variety.")],
        0.0,
    ),
    "reserve": _repeated("N:CONDITION", "Keep N places for such items, as in 2:new=true."),
    "catalog": (Catalog, None),
}


def given_rules(context: Context, *files: str) -> dict[str, Any]:
    """Return the rules that were given as keyword arguments, with any of the further `files`."""
    readers: dict[str, Callable[[list[str]], Any]] = {
        "where": lambda words: _where(words, "--where"),
        "per_group": _per_group,
        "boost": _boost,
        "diversity": lambda number: number,
        "reserve": lambda words: [_reserve(word) for word in words],
        **dict.fromkeys(("catalog", *files), lambda name: Path(str(name))),
    }
    given = context.params
    return {name: read(given[name]) for name, read in readers.items() if given.get(name)}


def _json(word: str, option: str) -> dict[str, Any] | None:
    if not word.lstrip().startswith("{"):
        return None
    try:
        return dict(json.loads(word))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option} {word} is no JSON object: {error}. Correct it.") from None


def _unusable(option: str, word: str, form: str) -> InputError:
    return InputError(f"{option} {word} cannot be used. Write it as {form}.")


def _where(words: Iterable[str], option: str) -> dict[str, Any]:
    """Conditions all hold, but for several values of one column, of which any will do."""
    found: dict[str, Any] = {}
    whole: list[dict[str, Any]] = []
    for word in words:
        if (conditions := _json(word, option)) is not None:
            whole.append(conditions)
            continue
        if not (parts := _CONDITION.fullmatch(word)):
            raise _unusable(option, word, f"{_FORMS}, in quotation marks")
        name, sign, value = parts.groups()
        own = found.setdefault(name, [] if sign == "=" else {})
        bound = {"<=": "max", ">=": "min"}.get(sign)
        if isinstance(own, list) != (sign == "=") or (bound and bound in own):
            raise InputError(f"{option} {word} clashes with another on {name!r}. Give one of them.")
        if bound:
            own[bound] = value
        else:
            (own if sign == "=" else own.setdefault("not", [])).append(value or None)
    return _merged([found, *whole], option)


def _merged(parts: Iterable[dict[str, Any]], option: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for part in parts:
        if twice := found.keys() & part.keys():
            raise InputError(f"{option} is given twice for {min(twice)!r}. Give it once.")
        found |= part
    return found


def _numbers(words: list[str], option: str, form: str, kind: type) -> dict[str, Any]:
    def entry(word: str) -> dict[str, Any]:
        if (whole := _json(word, option)) is not None:
            return whole
        name, sign, number = word.rpartition("=")
        try:
            return {name: kind(number if sign else "")}
        except ValueError:
            raise _unusable(option, word, form) from None

    return _merged(map(entry, words), option)


def _per_group(words: list[str]) -> dict[str, Any]:
    return _numbers(words, "--per-group", "COLUMN=N", int)


def _boost(words: list[str]) -> dict[str, Any] | str:
    if len(words) == 1 and not {"=", "{"} & set(words[0]):
        return words[0]
    return _numbers(words, "--boost", "ITEM=X, or as one column's name", float)


def _reserve(word: str) -> dict[str, Any]:
    if (whole := _json(word, "--reserve")) is not None:
        return whole
    if not (parts := re.fullmatch(r"(\d{1,9}):(.+)", word, re.DOTALL)):
        raise _unusable("--reserve", word, "N:CONDITION, such as 2:new=true")
    return {"slots": int(parts[1]), "where": _where([parts[2]], "--reserve")}
