"""The estimators' arguments as options: declared from the parameter table, and read back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from coembed.cli.guard import Use
from coembed.cli.options import Group, table_file
from coembed.core.errors import InputError
from coembed.training.parameters import VALIDATION_SCHEMES, Arguments
from coembed.training.table import Kind, Parameter

_TYPES = {"int": int, "float": float, "switch": bool, "path": Path}
_USES = {"path": Use.WRITE, "table": Use.MAY_READ}


def options_of(kind: Kind, *names: str) -> Group:
    """Declare the options for these arguments of an estimator, by default for all."""
    found, rows = dict[str, tuple[Any, Any]](), Arguments.parameters(kind)
    for name in names or rows:
        row = rows[name]
        if (spelling := row.type.spelling) is None:
            continue
        own: Any = _TYPES.get(spelling, str)
        default = row.default
        if spelling in ("columns", "mapping") and default is None:
            own = list[str]
        elif spelling == "switch" and default == "auto":
            default = None
        elif own is str and isinstance(default, float):
            default = f"{default:g}"
        option = Option(metavar=None if own is bool else row.type.metavar, help=row.brief)
        found[name] = Annotated[own | None, option, _USES.get(spelling)], default
        if spelling == "column or false":
            negation = Option(f"--no-{name}", help=f"Take no column for the {name}.")
            found[f"no_{name}"] = Annotated[bool, negation], False
    return found


def arguments_from(kind: Kind, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's arguments from the values of its options."""
    rows = Arguments.parameters(kind).values()
    return {row.name: _argument(row, given) for row in rows if row.type.spelling}


def _argument(row: Parameter, given: Mapping[str, Any]) -> Any:
    name, value = row.name, given[row.name]
    if given.get(f"no_{name}"):
        if value is not None:
            raise InputError(f"Give --{name} or --no-{name}, not both.")
        return False
    if value in (None, (), []):
        return row.default
    match row.type.spelling:
        case "number":
            return _number(value)
        case "numbers" | "vector" as spelling:
            parts = list(map(_number, value.split(",")))
            is_list = len(parts) > 1 or (spelling == "vector" and parts != [value])
            return parts if is_list else parts[0]
        case "texts" | "columns":
            return ",".join([value] if isinstance(value, str) else value).split(",")
        case "mapping":
            if odd := [each for each in value if "=" not in each]:
                flag = f"--{name.replace('_', '-')} {odd[0]}"
                raise InputError(f"{flag} cannot be used. Write it as {row.type.metavar}.")
            return dict(each.rsplit("=", 1) for each in value)
        case "mode" if value.lower() == "none":
            return None
        case "table" if value not in VALIDATION_SCHEMES and (value == "-" or Path(value).exists()):
            return table_file({**given, "sheet": None}, Path(value))
    return value


def _number(text: str) -> float | str:
    """Parse what parses, and leave the rest for the estimator to accept or refuse."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
