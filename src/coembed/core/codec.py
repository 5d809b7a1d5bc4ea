"""The keys under which values stand in a model file, so that any class or field can be renamed."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from typing import Any, TypeVar, get_args, get_origin

Value = TypeVar("Value")
Class = TypeVar("Class", bound=type)

_OTHERS = "*"
_KEYS: dict[type, dict[str, "Field[Any]"]] = {}


def saved_as(keys: str) -> Callable[[Class], Class]:
    """Give each field of a dataclass its key, in order, after those of any base class.

    Keys are part of the format, and never change. One that ends in "?" is left out while its field
    has the default. "*" stands for a dict that holds all other keys.
    """

    def register(kind: Class) -> Class:
        inherited = next((_KEYS[base] for base in kind.__mro__[1:] if base in _KEYS), {})
        _KEYS[kind] = dict(zip([*inherited, *keys.split()], fields(kind), strict=True))
        return kind

    return register


def to_plain(value: Any) -> Any:
    """Return what JSON can hold of a class that has keys, or of a list of them."""
    if isinstance(value, list | tuple):
        return [to_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: to_plain(each) for key, each in value.items()}
    if type(value) not in _KEYS:
        return value
    found: dict[str, Any] = {}
    for key, field in _KEYS[type(value)].items():
        own = to_plain(getattr(value, field.name))
        if key == _OTHERS:
            found |= own
        elif not (key.endswith("?") and own == _default(field)):
            found[key.removesuffix("?")] = own
    return found


def _default(field: "Field[Any]") -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def from_plain(kind: type[Value], plain: Mapping[str, Any], variable: Any = None) -> Value:
    """Undo `to_plain`, or raise TypeError. `variable` is the type that `kind` is generic in."""
    rest, found = dict(plain), dict[str, Any]()
    for key, field in _KEYS[kind].items():
        own = rest if key == _OTHERS else rest.pop(key.removesuffix("?"), MISSING)
        if own is not MISSING:
            found[field.name] = own if key == _OTHERS else _decoded(field.type, own, variable)
    if rest and _OTHERS not in _KEYS[kind]:
        raise TypeError(f"{kind.__name__} has no key {next(iter(rest))!r}.")
    return kind(**found)


def _decoded(kind: Any, plain: Any, variable: Any) -> Any:
    kind = variable if isinstance(kind, TypeVar) else kind
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in _KEYS:
        return from_plain(origin, plain, variable)
    if origin is list and isinstance(plain, list):
        return [_decoded(parts[0], each, variable) for each in plain]
    if origin is dict and isinstance(plain, dict):
        # A class can only name itself by a string.
        entry = next((each for each in _KEYS if each.__name__ == parts[1]), parts[1])
        return {key: _decoded(entry, each, variable) for key, each in plain.items()}
    own = next((part for part in parts if part in _KEYS), None)  # As in ``Layout | None``.
    return plain if own is None or plain is None else from_plain(own, plain, variable)
