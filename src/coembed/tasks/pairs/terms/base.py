"""What a score term offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

from coembed.core.arrays import Arrays
from coembed.core.certificate import Certificate
from coembed.data.event_log import EventLog
from coembed.linalg.sparse import SparseMatrix
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.solvers.options import Options
from coembed.tasks.pairs.dataset import Dataset

TermSettings: TypeAlias = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Past:
    """What some users have done: all that a term is fitted to, and all that it scores from."""

    likes: SparseMatrix  # (users, items), with each like's weight
    log: EventLog | None = None  # The same users' events in order, where the data has one.


class ScoreTerm(ABC):
    """The solution of a convex problem of its own, which is added to the scores with a weight.

    Its name in `TERMS` is the key of that weight in `path_` and the model file, and the argument
    that sets it, if there is one. Otherwise only the search turns the term on.
    """

    # The weights that the search tries while each is better: upwards, and else downwards.
    ladders: ClassVar[Mapping[int, tuple[float, ...]]] = {+1: (1.0, 2.0, 4.0, 8.0), -1: (0.4,)}

    @classmethod
    def suits(cls, data: Dataset, loss: str, wanted: bool) -> bool:
        """Say whether the search may try it. If it is `wanted` and cannot be, raise an error."""
        return data.pairs.in_model is data.pairs

    @classmethod
    @abstractmethod
    def fit(cls, past: Past, settings: TermSettings, options: Options) -> Self:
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


def scores_of(
    terms: Mapping[str, ScoreTerm], weights: Mapping[str, float], past: Past
) -> TermScores | None:
    """Return the weighted sum of the terms' scores, or None if there are no terms."""
    parts = {}
    for name, term in terms.items():
        own = term.product(past)
        inputs = own.inputs.with_values(own.inputs.values * weights[name])
        parts[name] = SparseProduct(inputs, own.weights)
    return TermScores(parts) if parts else None
