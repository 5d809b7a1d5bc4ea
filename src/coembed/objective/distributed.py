"""Losses spread over workers. Each holds an ordinary loss of its own share, and these add up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.remote import RemoteObjects
from coembed.linalg.operators import Operator
from coembed.losses.base import SmoothedLoss

ROW_COST = 16  # A row's dense work and traffic, in listed pairs.


@dataclass(frozen=True, eq=False)
class Partition:
    """The distinct queries and targets whose vectors one worker needs."""

    rows: slice | IntArray
    columns: slice | IntArray

    @classmethod
    def of_rows(cls, cuts: Sequence[slice]) -> list["Partition"]:
        return [cls(rows, slice(None)) for rows in cuts]


@dataclass(frozen=True, eq=False)
class DistributedLoss:
    """The sum of the `held` losses, added in the order of their `shares`."""

    held: RemoteObjects
    shares: Sequence[Partition]

    def _call(self, method: str, *arguments: Any) -> Callable[[Any], Any]:
        return methodcaller(method, *arguments)

    def _calls(
        self, method: str, queries: FloatArray, targets: FloatArray, *rest: float
    ) -> list[Callable[[Any], Any]]:
        return [self._call(method, queries[s.rows], targets[s.columns], *rest) for s in self.shares]

    def _added(
        self, parts: Sequence[Sequence[Any]], queries: FloatArray, targets: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        in_queries, in_targets = np.zeros_like(queries), np.zeros_like(targets)
        for share, (*_, by_query, by_target) in zip(self.shares, parts, strict=True):
            in_queries[share.rows] += by_query
            in_targets[share.columns] += by_target
        return in_queries, in_targets

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        return math.fsum(self.held.map(self._calls("value", queries, targets)))

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        parts = self.held.map(self._calls("value_and_gradients", queries, targets))
        return math.fsum(part[0] for part in parts), *self._added(parts, queries, targets)

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        parts = self.held.map(self._calls("curvature", queries, targets))
        return self._added(parts, queries, targets)

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        # The gradient stays on the workers, so a product moves only the vectors that it multiplies.
        held = self.held.derive(self._calls("linearise", queries, targets))
        value = math.fsum(held.map([_value_of] * len(self.shares)))
        return value, _Gradient(held, self.shares, (len(queries), len(targets)))


def _value_of(linearised: tuple[float, Operator]) -> float:
    return linearised[0]


def _magnitude_of(linearised: tuple[float, Operator]) -> float:
    return linearised[1].magnitude


def _product(dense: FloatArray, linearised: tuple[float, Operator]) -> FloatArray:
    return linearised[1].product(dense)


def _transposed_product(dense: FloatArray, linearised: tuple[float, Operator]) -> FloatArray:
    return linearised[1].transposed_product(dense)


@dataclass(frozen=True, eq=False)
class _Gradient(Operator):
    """The score gradients of shares that are ranges of queries, one above the other."""

    held: RemoteObjects
    shares: Sequence[Partition]
    _shape: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @cached_property
    def magnitude(self) -> float:
        return math.hypot(*self.held.map([_magnitude_of] * len(self.shares)))

    def product(self, dense: FloatArray) -> FloatArray:
        if not dense.size:
            return np.zeros((self.shape[0], 0), dense.dtype)
        return np.vstack(self.held.map([partial(_product, dense)] * len(self.shares)))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = np.zeros((self.shape[1], dense.shape[1]), dense.dtype)
        calls = [partial(_transposed_product, dense[share.rows]) for share in self.shares]
        for part in self.held.map(calls) if dense.size else ():
            out += part
        return out


@dataclass(frozen=True, eq=False)
class DistributedQueryLoss(DistributedLoss):
    """A query loss, whose smoothing travels with each call."""

    smoothing: float

    def with_smoothing(self, smoothing: float) -> "DistributedQueryLoss":
        return replace(self, smoothing=smoothing)

    def _call(self, method: str, *arguments: Any) -> Callable[[Any], Any]:
        return partial(_smoothed, self.smoothing, methodcaller(method, *arguments))

    def unsmoothed(self, queries: FloatArray, targets: FloatArray) -> tuple[float, float]:
        parts = self.held.map(self._calls("unsmoothed", queries, targets))
        to_true, to_floor = map(math.fsum, zip(*parts, strict=True))
        return to_true, to_floor

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        return math.fsum(self.held.map(self._calls("conjugate_gain", queries, targets, scale)))


def _smoothed(smoothing: float, call: Callable[[Any], Any], loss: SmoothedLoss) -> Any:
    return call(loss.with_smoothing(smoothing))
