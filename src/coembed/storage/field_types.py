"""Holding what was rebuilt from a file against the types that its classes declare."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from coembed.linalg.blocks import RowBlocks

_NUMBERS = (Real, np.bool_)


def checked_parts(value: Any) -> Iterator[Any]:
    """Yield each dataclass in `value`, however deep. Raise TypeError for a field of a wrong kind.

    The kinds are those of JSON, so a list passes for a tuple and one number for another.
    """
    waiting, seen = [value], set[int]()
    while waiting:
        part = waiting.pop()
        if isinstance(part, list | tuple | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif is_dataclass(part) and id(part) not in seen:
            seen.add(id(part))
            for field in (field for field in fields(part) if field.init):
                if isinstance(getattr(type(part), field.name, None), cached_property):
                    continue  # A subclass works it out when it is needed, perhaps at length.
                waiting.append(getattr(part, field.name))
                if not _fits(waiting[-1], field.type):
                    raise TypeError(f"{type(part).__name__}.{field.name} is not {field.type}.")
            yield part


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (int, float, bool):
        return isinstance(value, _NUMBERS) and (origin is not bool or value in (0, 1))
    if origin is np.ndarray:
        return isinstance(value, np.ndarray | RowBlocks)
    if origin in (str, NoneType) or (is_dataclass(origin) and isinstance(origin, type)):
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
