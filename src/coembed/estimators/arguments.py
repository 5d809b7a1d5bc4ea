"""Checks on what the user passes, each with a message that says what is allowed."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from coembed.core.errors import InputError
from coembed.data.interactions import DUPLICATE_RULES
from coembed.evaluation.ranking import ACCURACY_METRICS
from coembed.objective.catalogue import LOSSES

Rule = tuple[Callable[[Any], bool], str]  # A test, and what passes it.


def _number(low: float, high: float, kind: Any = Real) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, kind) and not isinstance(value, bool) and bool(low <= value <= high)
    )


def _one_of(*words: str | None) -> Callable[[Any], bool]:
    return lambda value: (value is None or isinstance(value, str)) and value in words


def _either(*tests: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: any(test(value) for test in tests)


def _word(words: Collection[str]) -> Rule:
    return _one_of(*words), f"one of {', '.join(map(repr, words))}"


def _auto_or(low: float, high: float) -> Rule:
    return _either(_one_of("auto"), _number(low, high)), f"'auto' or from {low:g} to {high:g}"


def parse_metric(metric: Any) -> tuple[str, int]:
    """Split ``"ndcg@20"`` into its name and k, which is 10 if left out."""
    name, at, k = metric.lower().partition("@") if isinstance(metric, str) else ("", "", "")
    if name not in ACCURACY_METRICS or (at and not (k.isdecimal() and int(k) > 0)):
        raise InputError(
            f"metric={metric!r} cannot be used. It must be one of {', '.join(ACCURACY_METRICS)}, "
            "with a cut-off if wanted, as in 'ndcg@20'."
        )
    return name, int(k or 10)


_count = _number(1, math.inf, Integral)
_switch: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_is_column = _either(_one_of(None), lambda v: isinstance(v, str), _number(0, math.inf, Integral))
_column: Rule = (_is_column, "a column's name, or its position from 0")

_RULES: dict[str, Rule] = {
    "loss": _word(LOSSES),
    "lam": _auto_or(1e-9, 1e15),
    "ridge": (_number(0, 1e12), "a number from 0 to 1e12"),
    "confidence": _auto_or(1e-12, 1e6),
    "frequency_exponent": _auto_or(0, 2),
    "weight_exponent": _auto_or(0, 1),
    "user": _column,
    "item": _column,
    "value": _column,
    "weight": (_either(_is_column, lambda v: v is False), f"{_column[1]}, or False for none"),
    "positive_threshold": (_either(_one_of(None), _number(-1e300, 1e300)), "a finite number"),
    "duplicates": _word(DUPLICATE_RULES),
    "unknown": _word(("fallback", "error")),
    "max_rank": (_either(_one_of("auto", None), _count), "'auto' or a whole number from 1"),
    "tol": (lambda value: _number(0, 1)(value) and 0 < value < 1, "a number between 0 and 1"),
    "max_time": (_either(_one_of(None), _number(0, math.inf)), "a number of seconds"),
    "bound": _word(("auto", "exact", "probabilistic")),
    "n_jobs": (
        _either(_one_of(None), lambda value: _number(-1024, 1024, Integral)(value) and value != 0),
        "a number of threads, or -1 for all",
    ),
    "random_state": (_either(_one_of(None), _number(0, 2**63, Integral)), "a whole number from 0"),
    "warm_start": _switch,
    "exclude_seen": _switch,
    "k": (_count, "a whole number from 1"),
}


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` for the first argument that breaks its rule."""
    if "metric" in arguments:
        parse_metric(arguments["metric"])
    for name, value in arguments.items():
        if name in _RULES and not _RULES[name][0](value):
            raise InputError(f"{name}={value!r} cannot be used. It must be {_RULES[name][1]}.")
