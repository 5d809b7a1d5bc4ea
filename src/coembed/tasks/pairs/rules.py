"""A shop's rules, from the arguments of a call to arrays over the items. It needs NumPy alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.ranking.selection import Rules
from coembed.ranking.similarity import Similarity
from coembed.tasks.pairs.catalog import Column, number_in
from coembed.tasks.pairs.plain_ids import is_id, quoted

_AS_TEXT = str | date | np.datetime64 | Decimal | np.float32  # As the catalog's cells are read.
_LARGEST = 1e38  # Comparing with it overflows no kind of number.
_EXACT = 2**53  # From here on, whole numbers that differ can be the same float.
_LARGEST_BOOST = 1e30  # Scores may be float32.


@dataclass(frozen=True)
class RuleArguments:
    """The rules of one call, as they were given."""

    allow: Any = None
    block: Any = None
    where: Any = None
    per_group: Any = None
    boost: Any = None
    diversity: Any = None
    reserve: Any = None
    catalog: Any = None


NO_RULES = RuleArguments()


@dataclass(frozen=True, eq=False)
class RuleReader:
    """`columns` have the items' numbers as their rows. `find` gives an id's number, or -1."""

    columns: Mapping[str, Column]
    n_items: int
    find: Callable[[Sequence[Any]], IntArray]
    similarity: Callable[[], Similarity]

    def offered(
        self, where: Any, allowed: IntArray | None, blocked: IntArray | None
    ) -> BoolArray | None:
        """Return which items may be listed, or None if nothing is ruled out."""
        if where is None and allowed is None and blocked is None:
            return None
        offered = self._meeting({} if where is None else where, "where")
        if allowed is not None:
            offered &= np.bincount(allowed, minlength=self.n_items) > 0
        if blocked is not None:
            offered[blocked] = False
        return offered

    def rules(self, given: RuleArguments) -> Rules | None:
        """Return the rules that shape a list, if there are any."""
        diversity = 0.0 if given.diversity is None else given.diversity
        if not (is_number(diversity) and 0 <= diversity <= 1):
            raise unusable("diversity", diversity, "a number from 0 to 1")
        boost = None if given.boost is None else self._boost(given.boost)
        groups = [] if given.per_group is None else self._groups(given.per_group)
        reserved = [] if given.reserve is None else self._reserved(given.reserve)
        if boost is None and not (groups or reserved or diversity):
            return None
        closeness = self.similarity().closeness if diversity else None
        return Rules(boost, groups, reserved, float(diversity), closeness)

    def _column(self, name: Any, rule: str, single: bool = False) -> Column:
        if not self.columns:
            raise InputError(
                f"{rule} reads the column {name!r} of a catalog, and this model has none. Give "
                "catalog= (--catalog) to fit, to update or to this call."
            )
        if name not in self.columns:
            raise InputError(
                f"{rule}: the catalog has no column {name!r}. Use one of "
                f"{', '.join(map(repr, self.columns))}."
            )
        if single and self.columns[name].has_lists:
            raise InputError(f"{rule}: the column {name!r} holds lists. Use one of single values.")
        return self.columns[name]

    def _meeting(self, conditions: Any, rule: str) -> BoolArray:
        if not isinstance(conditions, Mapping):
            raise unusable(rule, conditions, "a dict of columns, such as {'in_stock': True}")
        met = np.ones(self.n_items, np.bool_)
        for name, condition in conditions.items():
            column, about = self._column(name, rule), f"{rule}[{name!r}]"
            if not isinstance(condition, Mapping):
                met &= self._having(column, condition, about)
                continue
            if not condition or not set(condition) <= {"min", "max", "not"}:
                raise unusable(about, condition, "a value, a list, or a dict of min, max and not")
            if "not" in condition:
                met &= ~self._having(column, condition["not"], about)
            if "min" in condition or "max" in condition:
                numbers = _numbers(column, about)
                low = _bound(column, condition.get("min"), about, -np.inf)
                high = _bound(column, condition.get("max"), about, np.inf)
                met &= self._items(column, (numbers >= low) & (numbers <= high), about)
        return met

    def _having(self, column: Column, wanted: Any, about: str) -> BoolArray:
        """Return the items that have one of the values. None stands for an empty cell."""
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes | Mapping)
        values = list(wanted) if several else [wanted]
        hit, absent = _matching(column, [each for each in values if each is not None], about)
        if absent:
            warn(f"{about}: no item has {quoted(absent)}. Check how it is spelled.", DataWarning)
        found = self._items(column, hit, about)
        if any(each is None for each in values):
            found |= column.by_row(column.codes, self.n_items, -1) < 0
        return found

    def _items(self, column: Column, hit: BoolArray, about: str) -> BoolArray:
        found = np.zeros(self.n_items + 1, np.bool_)
        found[column.rows[hit[column.codes]]] = True
        if found[-1] and not found[:-1].any():
            warn(
                f"{about} is met only by items that the model does not have. Give their "
                "item_features, or update it with their first rows.",
                DataWarning,
            )
        return found[:-1]

    def _groups(self, per_group: Any) -> list[tuple[IntArray, int]]:
        if not isinstance(per_group, Mapping) or not all(is_count(n) for n in per_group.values()):
            raise unusable("per_group", per_group, "a dict of counts from 1, such as {'brand': 2}")
        columns = ((self._column(name, "per_group", True), n) for name, n in per_group.items())
        return [(c.by_row(c.groups[c.codes], self.n_items, -1), int(n)) for c, n in columns]

    def _reserved(self, reserve: Any) -> list[tuple[BoolArray, int]]:
        found = []
        for each in reserve if isinstance(reserve, list | tuple) else [reserve]:
            complete = isinstance(each, Mapping) and set(each) == {"slots", "where"}
            if not (complete and is_count(each["slots"], 0)):
                raise unusable("reserve", each, "like {'slots': 2, 'where': {'new': True}}")
            found.append((self._meeting(each["where"], "reserve's where"), int(each["slots"])))
        return found

    def _boost(self, boost: Any) -> FloatArray:
        if isinstance(boost, str):
            column = self._column(boost, "boost", single=True)
            if column.kind == "date":
                raise InputError(f"boost: the column {boost!r} holds dates. Use one of numbers.")
            amounts = np.nan_to_num(_numbers(column, f"boost={boost!r}"))[column.codes]
            added: FloatArray = column.by_row(amounts, self.n_items, 0)
        elif isinstance(boost, Mapping) and all(is_id(i) and is_number(boost[i]) for i in boost):
            items, added = self.find(list(boost)), np.zeros(self.n_items)
            if strange := [item for item, row in zip(boost, items, strict=True) if row < 0]:
                warn(f"boost names unknown items: {quoted(strange)}.", DataWarning)
            added[items[items >= 0]] = np.array(list(boost.values()), float)[items >= 0]
        else:
            raise unusable("boost", boost, "a column's name, or a dict from items to numbers")
        if np.abs(added).max() > _LARGEST_BOOST:
            raise InputError(f"boost adds more than {_LARGEST_BOOST:g}. Use smaller numbers.")
        return added


def is_number(value: Any) -> bool:
    """Say whether this is a finite number, and not True or False."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return False
    return bool(-_LARGEST < value < _LARGEST)


def is_count(value: Any, least: int = 1) -> bool:
    """Say whether this is a whole number from `least` on."""
    return (
        isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) >= least
    )


def unusable(name: str, value: Any, wanted: str) -> InputError:
    """Return the error for an argument that is not what is `wanted`."""
    shown = text if len(text := repr(value)) < 200 else f"{text[:200]}..."
    return InputError(f"{name}={shown} cannot be used. It must be {wanted}.")


def _numbers(column: Column, about: str) -> FloatArray:
    if column.kind == "text":
        odd = next((text for text in column.values if number_in(text, "number") is None), "")
        raise InputError(
            f"{about} needs a column of numbers or ISO dates, and this one has {odd!r}. Correct "
            "the catalog, or use another column."
        )
    return column.numbers


def _number(column: Column, value: Any) -> float | None:
    """Read a value as the column's cells are read."""
    if isinstance(value, _AS_TEXT):
        return number_in(str(value), column.kind)
    return float(value) if column.kind == "number" and is_number(value) else None


def _bound(column: Column, value: Any, about: str, default: float) -> float:
    if value is None or (isinstance(value, float) and value == default):
        return default
    if (number := _number(column, value)) is None:
        raise InputError(f"{about}: {value!r} is no {column.kind}, as the column's cells are.")
    return number


def _matching(column: Column, values: list[Any], about: str) -> tuple[BoolArray, list[Any]]:
    """Return which of the column's values equal any of `values`, and those that look misspelled."""
    places, numbers, absent = [], [], []
    if flags := {bool(each) for each in values if isinstance(each, bool | np.bool_)}:
        own = column.numbers
        if column.kind == "text" or np.any((own != 0) & (own != 1) & ~np.isnan(own)):
            raise InputError(
                f"{about}={max(flags)} needs a column of yes and no, and this one has "
                f"{quoted(column.values)}. Give one of those, or a range such as {{'min': 1}}."
            )
        numbers += [float(each) for each in flags]
    for value in (each for each in values if not isinstance(each, bool | np.bool_)):
        if not (isinstance(value, _AS_TEXT) or is_number(value)):
            raise unusable(about, value, "text, a number, a date, True, False or None")
        # Text matches as it is written where it can, so "007" does not find "7" as well.
        number = None if column.kind == "text" else _number(column, value)
        written = isinstance(value, str) or number is None or abs(number) >= _EXACT
        if written and (place := column.places.get(column.meaning(str(value)))) is not None:
            places.append(place)
        elif number is None or (abs(number) >= _EXACT and str(value).isdigit()):
            absent.append(value)
        else:
            numbers.append(number)
    hit = np.isin(column.numbers, numbers)
    return hit | np.isin(column.groups, places) if places else hit, absent
