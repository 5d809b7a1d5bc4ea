"""CP, Tucker, train and ring: tensors contracted from small factors.

Factor n has mode n as its first axis, and Tucker's core comes last. A train is a ring whose
closing bond is 1.
"""

import math
import string
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, numbered, with_numbers
from coembed.core.parallel import fixed_chunks, run_chunks
from coembed.linalg.unfolding import Shape
from coembed.models.measurements import Measurement, Probes, gather, project

_MODES, _BONDS, _ROW = string.ascii_lowercase[:-1], string.ascii_uppercase, "z"
_CHUNK_CELLS = 1 << 19


@lru_cache(maxsize=512)
def _path(formula: str, shapes: tuple[Shape, ...]) -> Any:
    empty = [np.broadcast_to(0.0, shape) for shape in shapes]
    return np.einsum_path(formula, *empty, optimize=("greedy", 1 << 40))[0]


def _contract(terms: list[tuple[str, FloatArray]], result: str) -> FloatArray:
    names, arrays = zip(*terms, strict=True)
    formula = f"{','.join(names)}->{result}"
    path = _path(formula, tuple(each.shape for each in arrays))
    out: FloatArray = np.einsum(formula, *arrays, optimize=path)
    return out


@dataclass(frozen=True, eq=False)
class Network:
    """`kind` is "nuclear" (CP), "tucker", "train" or "ring"."""

    kind: str
    factors: list[FloatArray]

    @property
    def order(self) -> int:
        return len(self.factors) - (self.kind == "tucker")

    @property
    def shape(self) -> Shape:
        return tuple(len(factor) for factor in self.factors[: self.order])

    @property
    def ranks(self) -> tuple[int, ...]:
        own = self.factors[: 1 if self.kind == "nuclear" else self.order]
        return tuple(factor.shape[1] for factor in own[self.kind == "train" :])

    def with_factors(self, factors: list[FloatArray]) -> "Network":
        return replace(self, factors=factors)

    def _terms(self) -> list[tuple[str, FloatArray]]:
        modes, bonds = _MODES[: self.order], _BONDS[: self.order]
        if self.kind == "nuclear":
            names = [f"{mode}A" for mode in modes]
        elif self.kind == "tucker":
            names = [*map(str.__add__, modes, bonds), bonds]
        else:
            names = [modes[n] + bonds[n] + bonds[(n + 1) % self.order] for n in range(self.order)]
        return list(zip(names, self.factors, strict=True))

    def dense(self) -> FloatArray:
        if not self.factors[0].size:
            return np.zeros(self.shape, self.factors[0].dtype)
        return _contract(self._terms(), _MODES[: self.order])

    def pull(self, tensor: FloatArray, which: int) -> FloatArray:
        """Return the gradient of ``<tensor, W>`` in one factor."""
        terms = self._terms()
        return _contract(
            [(_MODES[: self.order], tensor), *terms[:which], *terms[which + 1 :]], terms[which][0]
        )

    def chunks(self, n_rows: int) -> list[slice]:
        """Cut measurements so that what a contraction holds for them stays small."""
        width = max(math.prod(factor.shape[1:]) for factor in self.factors)
        height = max(_CHUNK_CELLS // max(width, 1), max(self.shape) // 2, 1)
        return fixed_chunks(n_rows, height)

    def seen_by(self, probes: Probes) -> "Probed":
        terms = self._terms()
        for mode, probe in enumerate(probes.modes):
            terms[mode] = _ROW + terms[mode][0][1:], project(probe, self.factors[mode])
        return Probed(terms, probes)

    def measure(self, measurement: Measurement) -> FloatArray:
        if not (self.factors[0].size and measurement.size):
            return np.zeros(measurement.size)
        if not isinstance(measurement, Probes):
            return measurement.apply(self.dense())
        chunks = self.chunks(measurement.size)
        return np.concatenate(
            run_chunks(lambda c: self.seen_by(measurement.take(c)).values(), chunks)
        )

    def points(self, mode: int) -> FloatArray:
        factor = self.factors[mode]
        return factor.reshape(len(factor), math.prod(factor.shape[1:]))

    def first_mode_basis(self) -> FloatArray:
        (own, first), *rest = self._terms()
        n_cells = math.prod(self.shape[1:])
        if not first.size:
            return np.zeros((n_cells, 0))
        basis = _contract(rest, _MODES[1 : self.order] + own[1:]).reshape(n_cells, -1)
        if self.kind == "nuclear":  # To second order, a term's penalty is a ridge of this weight.
            basis = basis / np.linalg.norm(first, axis=0) ** (self.order / 2 - 1)
        return basis

    def to_arrays(self) -> Arrays:
        return with_numbers("factor", self.factors)

    @classmethod
    def from_arrays(cls, arrays: Arrays, kind: str, shape: Shape) -> Self:
        network, sizes = cls(kind, numbered("factor", arrays)), dict[str, int]()
        for names, factor in network._terms():
            if any(sizes.setdefault(n, s) != s for n, s in zip(names, factor.shape, strict=True)):
                raise ValueError("The factors do not fit together.")
        if network.shape != shape:
            raise ValueError("The factors do not fit the shape.")
        return network


@dataclass(frozen=True, eq=False)
class Probed:
    """A network with one row of each factor for every measurement."""

    terms: list[tuple[str, FloatArray]]
    probes: Probes

    def values(self) -> FloatArray:
        return _contract(self.terms, _ROW)

    def pull(self, weights: FloatArray, which: int) -> FloatArray:
        """Return the gradient of ``<weights, values>`` in one factor."""
        terms, probes = self.terms, self.probes
        rows = _contract([(_ROW, weights), *terms[:which], *terms[which + 1 :]], terms[which][0])
        is_core = which == len(probes.modes)
        return rows if is_core else gather(probes.modes[which], rows, probes.shape[which])
