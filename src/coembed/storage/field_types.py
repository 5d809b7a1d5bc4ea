"""Holding what was rebuilt from a file against the types that its classes declare."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

_NUMBERS = (Real, np.bool_)


def check_fields(value: Any, seen: set[int] | None = None) -> None:
    """Raise TypeError if a dataclass in `value`, however deep, has a field of the wrong kind.

    The kinds are those of JSON, so a list passes for a tuple and one number for another.
    """
    seen = set() if seen is None else seen
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            check_fields(each, seen)
    elif is_dataclass(value) and id(value) not in seen:
        seen.add(id(value))
        for field in fields(value):
            own = getattr(value, field.name, None)
            if field.init and not _fits(own, field.type):
                raise TypeError(f"{type(value).__name__}.{field.name} is not {field.type}.")
            check_fields(own, seen)


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (int, float, bool):
        return isinstance(value, _NUMBERS)
    if origin in (str, NoneType, np.ndarray) or (is_dataclass(origin) and isinstance(origin, type)):
        return isinstance(value, origin)
    if origin in (list, tuple, Sequence):
        entries = [part for part in parts if part is not Ellipsis]
        if not isinstance(value, list | tuple | np.ndarray):
            return False
        if len(entries) > 1:
            return len(value) == len(entries) and all(map(_fits, value, entries))
        return all(_fits(each, entry) for entry in entries for each in value)
    if origin in (dict, Mapping):
        return isinstance(value, Mapping) and all(
            _fits(each, entry) for entry in parts[1:] for each in value.values()
        )
    return True
