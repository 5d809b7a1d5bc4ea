"""The settings of an objective for events, and which score models there are."""

from dataclasses import dataclass
from typing import ClassVar

from coembed.core.codec import saved_as
from coembed.objective.assembly import ModelSpec

LATENT = ("latent", "scaled_latent")
# "translation" is what a user asks for as the distance geometry.
FACTORED = ("pairwise", "translation")


@saved_as(
    "penalty mode_weights feature_weights frequency_exponent frequency recency ridge negatives "
    "seed paths?"
)
@dataclass(frozen=True, kw_only=True)
class TripleSettings(ModelSpec):
    """Everything but `lam` that defines the objective for given events.

    `mode_weights` scales the penalty of each pairwise block, or of each unfolding. With `biases`,
    a factored model has one for each target, and a tensor a constant feature in each query column.
    `negatives` is how many are drawn for each query, once and by `seed`; 0 takes them all.
    `paths` above 0 adds the problem of paths of at most that many relations.
    """

    penalty: str
    mode_weights: list[float]
    feature_weights: list[float]  # Of each query column and the target, from 0 to 1.
    frequency_exponent: float = 0.0
    frequency: bool = False
    recency: bool = False
    ridge: float = 0.0
    negatives: int = 0
    seed: int = 0
    paths: int = 0
    confidence: ClassVar[float] = 1.0  # An event weighs as it is given.
    weight_exponent: ClassVar[float] = 1.0
