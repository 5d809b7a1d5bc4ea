"""Linear maps A from a tensor to its measurements."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg, lsmr

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.linalg.sparse import scatter_rows
from coembed.linalg.unfolding import Modes, Shape, fold, unfold

Probe: TypeAlias = NDArray[Any]  # (m,) indices of one mode, or (m, size) features.

_MOST_TASK_CELLS = 30_000_000
_MOST_KERNEL_ROWS = 3000


class Measurement(ABC):
    """Maps a tensor of `shape` to `size` numbers."""

    shape: Shape

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of measurements."""

    @abstractmethod
    def apply(self, tensor: FloatArray) -> FloatArray:
        """Return A(tensor)."""

    @abstractmethod
    def adjoint(self, values: FloatArray) -> FloatArray:
        """Return A'(values), as a new array."""

    @property
    def indexed(self) -> Modes:
        """The modes in which every measurement is of one index."""
        return ()

    @property
    def are_cells(self) -> bool:
        """Whether every measurement is one cell."""
        return len(self.indexed) == len(self.shape)

    def known(self) -> BoolArray:
        """Return which measurements have no index of -1, which stands for one the tensor lacks."""
        return np.ones(self.size, np.bool_)

    def take(self, rows: IntArray) -> "Measurement":
        """Return some of the measurements."""

        def back(values: FloatArray) -> FloatArray:
            return self.adjoint(np.bincount(rows, values, self.size).astype(values.dtype)).ravel()

        def there(flat: FloatArray) -> FloatArray:
            return self.apply(flat.reshape(self.shape))[rows]

        shape = (rows.size, math.prod(self.shape))
        return Linear(LinearOperator(shape, there, back, dtype=np.float64), self.shape)

    @cached_property
    def diagonal(self) -> FloatArray:
        """The diagonal of A'A as a tensor, or a stand-in."""
        probe = np.random.default_rng(0).choice([-1.0, 1.0], self.shape)
        return np.full(self.shape, np.sum(self.apply(probe) ** 2) / probe.size)

    def solve_shifted(self, wanted: FloatArray, shift: float, guess: FloatArray) -> FloatArray:
        """Solve ``(A'A + shift) W = wanted``, at least far better than `guess` does."""
        shape, inverse = (wanted.size, wanted.size), 1 / (self.diagonal.ravel() + shift)

        def normal(flat: FloatArray) -> FloatArray:
            return self.adjoint(self.apply(flat.reshape(self.shape))).ravel() + shift * flat

        step, _ = cg(
            LinearOperator(shape, normal, dtype=np.float64),
            wanted.ravel() - normal(guess.ravel()),
            rtol=0.02,
            maxiter=100,
            M=LinearOperator(shape, lambda flat: inverse * flat, dtype=np.float64),
        )
        return guess + step.reshape(self.shape)

    def pseudo_inverse(self, values: FloatArray, transposed: bool = False) -> FloatArray:
        """Return pinv(A) of measurements, or if `transposed`, pinv(A') of a tensor."""
        operator = LinearOperator(
            (self.size, math.prod(self.shape)),
            lambda flat: self.apply(flat.reshape(self.shape)),
            lambda own: self.adjoint(own).ravel(),
            dtype=np.float64,
        )
        matrix = operator.adjoint() if transposed else operator
        found = lsmr(matrix, values.ravel(), atol=1e-12, btol=1e-12, maxiter=10 * self.size)[0]
        return found if transposed else found.reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Linear(Measurement):
    """Any operator on the tensor's cells in C order."""

    operator: Any
    shape: Shape

    @property
    def size(self) -> int:
        return int(self.operator.shape[0])

    def apply(self, tensor: FloatArray) -> FloatArray:
        return np.asarray(self.operator.matvec(tensor.ravel()), np.float64)

    def adjoint(self, values: FloatArray) -> FloatArray:
        return np.array(self.operator.rmatvec(values), np.float64).reshape(self.shape)


def project(probe: Probe, factor: FloatArray) -> FloatArray:
    """Return each measurement's combination of the rows of `factor`."""
    if probe.ndim == 1:
        return factor.take(probe, axis=0)
    return np.tensordot(probe.astype(factor.dtype, copy=False), factor, 1)


def gather(probe: Probe, rows: FloatArray, size: int) -> FloatArray:
    """Return the adjoint of `project`, for a factor with `size` rows."""
    if probe.ndim == 1:
        return scatter_rows(probe, rows, size)
    return np.tensordot(probe.T.astype(rows.dtype, copy=False), rows, 1)


def _row_products(left: FloatArray, right: FloatArray) -> FloatArray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


@dataclass(frozen=True, eq=False)
class Probes(Measurement):
    """Inner products with rank-one tensors: cells, rows of tasks, or features of every mode."""

    modes: tuple[Probe, ...]
    shape: Shape

    @property
    def size(self) -> int:
        return len(self.modes[0])

    @cached_property
    def indexed(self) -> Modes:
        return tuple(mode for mode, probe in enumerate(self.modes) if probe.ndim == 1)

    def known(self) -> BoolArray:
        known = super().known()
        for mode in self.indexed:
            known &= self.modes[mode] >= 0
        return known

    def take(self, rows: IntArray | slice) -> "Probes":
        return replace(self, modes=tuple(probe[rows] for probe in self.modes))

    def numbers(self, modes: Modes) -> IntArray:
        """Return each measurement's row in the unfolding by these indexed modes."""
        sizes = [self.shape[mode] for mode in modes]
        return np.asarray(np.ravel_multi_index([self.modes[mode] for mode in modes], sizes))

    @property
    def _row_modes(self) -> Modes:
        return self.indexed or (0,)

    @property
    def design_width(self) -> int:
        """How many numbers `apply` keeps for each measurement."""
        return math.prod(self.shape) // math.prod(self.shape[mode] for mode in self._row_modes)

    @cached_property
    def _rows(self) -> Probe:
        return self.numbers(self.indexed) if self.indexed else self.modes[0]

    @cached_property
    def _columns(self) -> FloatArray:
        rest = (probe for mode, probe in enumerate(self.modes) if mode not in self._row_modes)
        return reduce(_row_products, rest, np.ones((self.size, 1)))

    def apply(self, tensor: FloatArray) -> FloatArray:
        if self.are_cells:
            return tensor.ravel().take(self._rows)
        projected = project(self._rows, unfold(tensor, self._row_modes))
        values: FloatArray = np.einsum("ij,ij->i", projected, self._columns)
        return values

    def adjoint(self, values: FloatArray) -> FloatArray:
        height = math.prod(self.shape) // self.design_width
        if self.are_cells:
            sums = np.bincount(self._rows, values, height)
            return sums.astype(values.dtype, copy=False).reshape(self.shape)
        matrix = gather(self._rows, values[:, None] * self._columns, height)
        return fold(matrix, self._row_modes, self.shape)

    @cached_property
    def squared(self) -> "Probes":
        return replace(self, modes=tuple(p if p.ndim == 1 else p * p for p in self.modes))

    @cached_property
    def diagonal(self) -> FloatArray:
        return self.squared.adjoint(np.ones(self.size))

    @cached_property
    def _task_axes(self) -> tuple[FloatArray, FloatArray]:
        width = self.design_width
        grams = np.zeros((math.prod(self.shape) // width, width, width))
        order = np.argsort(self._rows, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self._rows[order])) + 1):
            grams[self._rows[rows[0]]] = self._columns[rows].T @ self._columns[rows]
        values, axes = np.linalg.eigh(grams)
        return values.clip(min=0), axes

    @cached_property
    def _kernel_axes(self) -> tuple[FloatArray, FloatArray]:
        grams = (p[:, None] == p if p.ndim == 1 else p @ p.T for p in self.modes)
        values, axes = np.linalg.eigh(reduce(np.multiply, grams))
        return values.clip(min=0), axes

    def solve_shifted(self, wanted: FloatArray, shift: float, guess: FloatArray) -> FloatArray:
        if self.are_cells:
            return wanted / (self.diagonal + shift)
        if self.indexed and wanted.size * self.design_width <= _MOST_TASK_CELLS:
            values, axes = self._task_axes
            turned = (unfold(wanted, self.indexed)[:, None] @ axes)[:, 0] / (values + shift)
            return fold((axes @ turned[:, :, None])[:, :, 0], self.indexed, self.shape)
        if self.size <= _MOST_KERNEL_ROWS:
            values, axes = self._kernel_axes
            weights = axes @ (self.apply(wanted) @ axes / (values + shift))
            return (wanted - self.adjoint(weights)) / shift
        return super().solve_shifted(wanted, shift, guess)

    def pseudo_inverse(self, values: FloatArray, transposed: bool = False) -> FloatArray:
        if not self.are_cells:
            return super().pseudo_inverse(values, transposed)
        counts = np.maximum(self.diagonal, 1)
        return self.apply(values / counts) if transposed else self.adjoint(values) / counts


@dataclass(frozen=True, eq=False)
class Smoothed(Measurement):
    """`base`, and then ``sqrt(weight)`` times the differences of neighbours along `modes`."""

    base: Measurement
    modes: Modes
    weight: float
    shape: Shape

    def _sizes(self) -> list[int]:
        cells = math.prod(self.shape)
        return [self.base.size, *(cells - cells // self.shape[mode] for mode in self.modes)]

    @property
    def size(self) -> int:
        return sum(self._sizes())

    def apply(self, tensor: FloatArray) -> FloatArray:
        steps = (math.sqrt(self.weight) * np.diff(tensor, axis=mode).ravel() for mode in self.modes)
        return np.concatenate([self.base.apply(tensor), *steps])

    def adjoint(self, values: FloatArray) -> FloatArray:
        own, *steps = np.split(values, np.cumsum(self._sizes()[:-1]))
        out = self.base.adjoint(own)
        for mode, flat in zip(self.modes, steps, strict=True):
            shape = [size - (k == mode) for k, size in enumerate(self.shape)]
            step = math.sqrt(self.weight) * flat.reshape(shape).swapaxes(0, mode)
            out.swapaxes(0, mode)[1:] += step
            out.swapaxes(0, mode)[:-1] -= step
        return out

    @cached_property
    def diagonal(self) -> FloatArray:
        return self.base.diagonal + 2 * self.weight * len(self.modes)
