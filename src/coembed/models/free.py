"""Free variables: biases, a free threshold and a full-rank residual are all one kind of term."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.features import Features


@dataclass(frozen=True, eq=False)
class FreeTerm:
    """Adds ``queries @ W @ targets.T`` to the scores, for a matrix W outside the trace norm.

    The side with fewer features is written out as constant columns of its vectors, and the other
    side's columns carry W. Scale the features to change a term's ridge weight.

    If `resident`, the loss holds the query features itself, and only the targets get columns. Such
    a term must come last. If `on_queries`, the queries' columns carry W whatever the sizes.
    """

    queries: Features
    targets: Features
    resident: bool = False
    on_queries: bool = False
    _constants: dict[Precision, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @property
    def on_targets(self) -> bool:
        """Whether the targets' columns carry W."""
        fewer = self.queries.shape[1] <= self.targets.shape[1]
        return self.resident or (fewer and not self.on_queries)

    @property
    def carrier(self) -> Features:
        return self.targets if self.on_targets else self.queries

    @property
    def shape(self) -> tuple[int, int]:
        """Of the variables as stored: the carrier's features by the other side's."""
        widths = self.queries.shape[1], self.targets.shape[1]
        return (widths[1], widths[0]) if self.on_targets else widths

    def constant(self, precision: Precision) -> FloatArray:
        if precision not in self._constants:
            other = self.queries if self.on_targets else self.targets
            self._constants[precision] = other.product(np.eye(self.shape[1], dtype=precision))
        return self._constants[precision]


@dataclass(frozen=True, eq=False)
class FreeTerms:
    """Terms whose variables lie one after another in a flat vector."""

    terms: tuple[FreeTerm, ...] = ()

    @property
    def size(self) -> int:
        return sum(term.shape[0] * term.shape[1] for term in self.terms)

    def split(self, free: FloatArray) -> Iterator[tuple[FreeTerm, FloatArray]]:
        for term in self.terms:
            size = term.shape[0] * term.shape[1]
            yield term, free[:size].reshape(term.shape)
            free = free[size:]

    def append(
        self, queries: list[FloatArray], targets: list[FloatArray], free: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Join a model's own columns with those of the terms."""
        for term, variables in self.split(free):
            carried = term.carrier.product(variables)
            if not term.resident:
                queries = [*queries, term.constant(free.dtype) if term.on_targets else carried]
            targets = [*targets, carried if term.on_targets else term.constant(free.dtype)]
        if len(targets) == 1:
            return queries[0], targets[0]
        return np.hstack(queries), np.hstack(targets)

    def pull_back(self, queries: FloatArray, targets: FloatArray, squared: bool) -> FloatArray:
        """Carry derivatives in the terms' own columns back to their variables."""
        parts, first = [np.zeros(0, queries.dtype)], 0
        for term in self.terms:
            own = (targets if term.on_targets else queries)[:, first : first + term.shape[1]]
            carrier = term.carrier.squared if squared else term.carrier
            parts.append(carrier.transposed.product(own).ravel())
            first += term.shape[1]
        return np.concatenate(parts)
