"""How a row of the parameter table is written, and how the table is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Flag, auto
from functools import cache
from types import MappingProxyType
from typing import Any, Self

from coembed.core.errors import InputError
from coembed.training.checks import Type


class Kind(Flag):
    """The estimators, by their classes' names, which model files record."""

    Recommender = auto()
    MultiLabelClassifier = auto()
    LinkPredictor = auto()
    ContextRecommender = auto()
    TensorCompleter = auto()
    TensorRegressor = auto()


@dataclass(frozen=True, slots=True)
class Parameter:
    """One argument of one estimator. The first sentence of `help` is the command's help."""

    name: str
    default: Any
    type: Type
    help: str

    @property
    def brief(self) -> str:
        first = self.help.partition(". ")[0].removesuffix(".")
        flagged = re.sub(r"`(\w+)`", lambda name: f"--{name[1].replace('_', '-')}", first)
        return flagged.replace("`", "") + "."

    def check(self, value: Any) -> None:
        if not self.type.allows(value):
            raise InputError(f"{self.name}={value!r} cannot be used. It must be {self.type}.")


def parameter(
    kinds: Kind,
    default: Any,
    type: Type,
    help: str,
    *special: tuple[Kind, dict[str, Any]],
    **absent: Any,
) -> Any:
    """Declare an argument of these `kinds` of estimator.

    `special` is what differs for some, from `on`. The others see it as `absent`, or the default.
    """
    row = {"kinds": kinds, "usual": Parameter("", default, type, help), "special": special}
    return field(default=absent.get("absent", default), metadata=row)


def on(kinds: Kind, **own: Any) -> tuple[Kind, dict[str, Any]]:
    """Give some estimators their own `default`, `type` or `help`."""
    return kinds, own


@dataclass(frozen=True, kw_only=True)
class ParameterTable:
    """Values for the fields of a subclass, each of which is declared by `parameter`."""

    @classmethod
    @cache
    def parameters(cls, kind: Kind, every: bool = False) -> Mapping[str, Parameter]:
        """Return an estimator's arguments in the table's order; or `every` one, as it has them."""
        found = {}
        for each in (each for each in fields(cls) if every or kind in each.metadata["kinds"]):
            found[each.name] = replace(each.metadata["usual"], name=each.name)
            for kinds, own in each.metadata["special"]:
                if kind in kinds:
                    found[each.name] = replace(found[each.name], **own)
        return MappingProxyType(found)

    @classmethod
    def of(cls, kind: Kind, values: Mapping[str, Any]) -> Self:
        """Check an estimator's arguments. A subclass of it may have more, which are left out."""
        rows = cls.parameters(kind)
        own = cls(**{name: values.get(name, row.default) for name, row in rows.items()})
        own.check(kind, *rows)
        return own

    def check(self, kind: Kind, *names: str) -> None:
        """Raise `InputError` for the first of these arguments that this kind does not allow."""
        rows = self.parameters(kind, every=True)
        for name in names:
            rows[name].check(getattr(self, name))
