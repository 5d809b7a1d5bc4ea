"""What a score term offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import numpy as np

from coembed.core.arrays import DOUBLE, Arrays, FloatArray
from coembed.core.certificate import Certificate
from coembed.data.event_log import EventLog
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct, TermScores

# A mapped model's single questions import the terms, and must not wait for these.
if TYPE_CHECKING:
    from coembed.solvers.options import Options
    from coembed.tasks.pairs.dataset import Dataset

TermSettings: TypeAlias = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Past:
    """What some users have done: all that a term is fitted to, and all that it scores from."""

    likes: SparseMatrix  # (users, items), with each like's weight
    log: EventLog | None = None  # The same users' events in order, where the data has one.
    by_time: bool = False  # Whether what is to come is a span of time, and not each user's next.

    @property
    def events(self) -> EventLog:
        """The log, for a term that cannot do without."""
        if self.log is None:
            raise ValueError("This score term needs the events in order.")
        return self.log


class ScoreTerm(ABC):
    """The solution of a convex problem of its own, which is added to the scores with a weight.

    Its name in `TERMS` is the key of that weight in `path_` and the model file, and the argument
    that sets it, if there is one. Otherwise only the search turns the term on.
    """

    axes: ClassVar[tuple[str, ...]] = ()  # Those of its settings that the search walks along.

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        """Return where the search starts, given the power of the likes' weights in the loss."""
        return {}

    @classmethod
    def stepped(
        cls, past: Past, settings: TermSettings, axis: str, steps: int
    ) -> dict[str, float] | None:
        """Return the settings some `steps` along one of `axes`, or None beyond its end."""
        return None

    def refitted(self, past: Past, settings: TermSettings, options: "Options") -> Self:
        """Do as `fit` does, on the `past` that it was fitted to, and reuse what can be."""
        return self.fit(past, settings, options)

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        """Say whether the search may try it. If it is `wanted` and cannot be, raise an error."""
        return data.pairs.in_model is data.pairs

    @classmethod
    @abstractmethod
    def fit(cls, past: Past, settings: TermSettings, options: "Options") -> Self:
        """Solve its problem to well within `options.tol`."""

    @abstractmethod
    def certify(self, past: Past, tol: float) -> Certificate:
        """Return its objective on `past`, and a lower bound on the least one."""

    @abstractmethod
    def product(self, past: Past) -> SparseProduct:
        """Return its scores for any users. There may be new items, after those of training."""

    @abstractmethod
    def to_arrays(self) -> Arrays:
        """Return its members of the model file, under names that no other part has."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays, settings: TermSettings, past: Past) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError. Kernels do not check indices."""

    @classmethod
    def inputs_from(
        cls, arrays: Arrays, settings: TermSettings, nobody: Past
    ) -> Callable[[Past], SparseMatrix] | None:
        """Return what gives ``product(past).inputs``, without a pass over the model's `arrays`.

        `nobody` has the items and no users. With None, a mapped model opens all of itself for its
        first history.
        """
        return None

    def derived(self, past: Past) -> Arrays:
        """Return `to_arrays`, with all that the objective does not read computed anew."""
        return {}

    @property
    def factors(self) -> FloatArray | None:
        """What it multiplies each item's score by, in the embeddings and the terms of items."""
        return None

    # Its row in an explanation, unless its sources are items.
    reason: ClassVar[str | None] = None
    of_events: ClassVar[bool] = False  # Whether `fit` reads the log.
    needs_log: ClassVar[bool] = False  # Whether `product` does.
    unsearched_weight: ClassVar[float] = 0.0  # Above 0 for a term that is on wherever it `suits`.
    of_carts: ClassVar[bool] = False  # Then it is no part of a user's scores.


@dataclass(frozen=True, eq=False)
class Mix:
    """A model's terms, with the `term_weights` by which they are added to a user's scores."""

    terms: Mapping[str, ScoreTerm]
    term_weights: Mapping[str, float]
    _weights: dict[int, dict[str, SparseMatrix]] = field(default_factory=dict, init=False)

    @cached_property
    def _added(self) -> dict[str, ScoreTerm]:
        return {name: term for name, term in self.terms.items() if not term.of_carts}

    @cached_property
    def needs_log(self) -> bool:
        return any(term.needs_log for term in self._added.values())

    @cached_property
    def factors(self) -> FloatArray | None:
        """What each item's embedding is to be multiplied by. `weights` has it already."""
        own = [each for term in self._added.values() if (each := term.factors) is not None]
        return reduce(np.multiply, own) if own else None

    def scaled(self, targets: FloatArray) -> FloatArray:
        """Multiply items' vectors by `factors`, and leave those of new items as they are."""
        if self.factors is None:
            return targets
        factors = np.append(self.factors, np.ones(len(targets) - self.factors.size))
        return targets * factors.astype(targets.dtype)[:, None]

    def inputs(self, past: Past) -> dict[str, SparseMatrix]:
        """Return each term's inputs, times its weight."""
        own = {name: term.product(past).inputs for name, term in self._added.items()}
        return {n: each.with_values(each.values * self.term_weights[n]) for n, each in own.items()}

    def weights(self, n_items: int) -> dict[str, SparseMatrix]:
        """Return each term's weights, which are the same for all users."""
        if (found := self._weights.get(n_items)) is None:
            none = np.zeros(0, np.int32)
            likes = SparseMatrix(Pattern(np.zeros(1, np.int64), none, n_items), np.zeros(0))
            nobody = Past(likes, EventLog(none, none, np.zeros(0), None, 0, n_items))
            found = {}
            for name, term in self._added.items():
                product = term.product(nobody)
                # A forecast has its growth in it, and so has a chance that was fitted to it.
                if self.factors is not None and term.reason is None:
                    product = product.scaled(self.factors.astype(product.weights.values.dtype))
                found[name] = product.weights
            self._weights.clear()
            self._weights[n_items] = found
        return found

    def scores(self, past: Past) -> TermScores | None:
        """Return the weighted sum of the terms' scores, or None if there are no terms."""
        inputs, weights = self.inputs(past), self.weights(past.likes.shape[1])
        parts = {name: SparseProduct(inputs[name], weights[name]) for name in inputs}
        return TermScores(parts) if parts else None


def checked_array(arrays: Arrays, name: str, shape: tuple[int, ...]) -> FloatArray:
    """Return a member of the model file, or raise ValueError unless it is finite and of `shape`."""
    array = arrays[name]
    if array.shape != shape or array.dtype != DOUBLE or not np.isfinite(array).all():
        raise ValueError(f"{name} does not fit the model.")
    return array
