"""What defines a tensor model, apart from how it is solved. Answering needs only this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from coembed.core.arrays import Arrays, FloatArray
from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.linalg.unfolding import Modes, Shape
from coembed.losses.elements import ELEMENT_LOSSES
from coembed.losses.elements.base import ElementLoss
from coembed.models.network import Network
from coembed.models.splits import SplitTensor
from coembed.models.tensors import DenseTensor, Estimate
from coembed.tables.names import plain
from coembed.training.checks import as_list

OVERLAPPED = ("overlapped", "envelope")
LATENT = ("latent", "scaled_latent", "all_unfoldings")
FIXED_RANK = ("tucker", "train", "ring")
CONVEX = (*OVERLAPPED, *LATENT, "kp_support", "pairwise")


@saved_as(
    "penalty mode_weights alpha support_k support_q ranks biases smooth_modes smoothness noiseless "
    "loss? delta? nonnegative?"
)
@dataclass(frozen=True, kw_only=True)
class TensorSettings:
    """Everything but `lam` that defines the objective for given values."""

    penalty: str
    mode_weights: list[float] | None = None
    alpha: float = 0.0  # The envelope's radius.
    support_k: int = 1
    support_q: float = 2.0  # The conjugate of p.
    ranks: list[int] | None = None  # Of a fixed-rank penalty: one for all modes, or one for each.
    biases: bool = False
    smooth_modes: list[int] = field(default_factory=list)
    smoothness: float = 0.0
    noiseless: bool = False
    loss: str = "squared"
    delta: float = 0.0  # Where a robust loss turns straight.
    nonnegative: bool = False

    def is_convex(self, order: int) -> bool:
        return self.penalty in CONVEX or (self.penalty, order) == ("nuclear", 2)

    def weights(self, shape: Shape) -> dict[Modes, float]:
        """Return the weight of each penalised unfolding, or pair of modes. A matrix has one."""
        order = len(shape)
        splits: list[Modes] = [(mode,) for mode in range(order)]
        weights = [size**-0.5 if self.penalty == "scaled_latent" else 1.0 for size in shape]
        if self.penalty == "all_unfoldings":
            rests = (c for size in range(order - 1) for c in combinations(range(1, order), size))
            splits = [(0, *rest) for rest in rests]
            heights = (math.prod(shape[mode] for mode in modes) for modes in splits)
            weights = [min(height, math.prod(shape) // height) ** -0.5 for height in heights]
        if self.penalty == "pairwise":  # In proportion to the spectral norm of each pair's noise.
            splits = list(combinations(range(order), 2))
            weights = [shape[first] ** -0.5 + shape[second] ** -0.5 for first, second in splits]
            weights = [weight / min(weights) for weight in weights]
        weights = self.mode_weights or weights
        used = {modes: float(w) for modes, w in zip(splits, weights, strict=True) if w > 0}
        if order == 2:
            return {(0,): (sum if self.penalty in OVERLAPPED else min)(used.values())}
        return used

    def blocks(self, shape: Shape) -> list[Shape]:
        """Return the rows and columns of each matrix that `weights` has an entry for."""
        if self.penalty == "pairwise":
            return [tuple(shape[mode] for mode in pair) for pair in self.weights(shape)]
        heights = (math.prod(shape[mode] for mode in modes) for modes in self.weights(shape))
        return [(height, math.prod(shape) // height) for height in heights]


def estimate_from(arrays: Arrays, settings: TensorSettings, shape: Shape) -> Estimate:
    """Undo `Estimate.to_arrays`, or raise KeyError or ValueError."""
    if "part_0" in arrays:
        return DenseTensor.from_arrays(arrays, shape)
    if "rows_0" in arrays:
        paired = settings.penalty == "pairwise"
        return SplitTensor.from_arrays(arrays, shape, settings.weights(shape), paired)
    return Network.from_arrays(arrays, settings.penalty, shape)


def modes_named(asked: Any, names: Sequence[str], argument: str) -> list[int]:
    """Return modes that are given by name or by position."""
    modes = []
    for each in as_list(asked):
        alike = [name for name in names if isinstance(each, str) and plain(name) == plain(each)]
        each = alike[0] if len(alike) == 1 else each
        if each not in names and not (str(each).isdecimal() and int(each) < len(names)):
            raise InputError(
                f"{argument}={each!r} is no mode. Give one of {', '.join(map(repr, names))}, or a "
                "position from 0."
            )
        modes.append(names.index(each) if each in names else int(each))
    return sorted(set(modes))


def loss_named(name: str) -> ElementLoss:
    """Return a registered loss. A later version's model file may name another."""
    if (loss := ELEMENT_LOSSES.get(name)) is None:
        raise InputError(f"This version has no loss={name!r}. Upgrade coembed.")
    return loss


def check_values(values: FloatArray, loss: str) -> None:
    """Refuse values that the loss has no meaning for."""
    low, high = loss_named(loss).allowed
    if (odd := values[(values < low) | (values > high)]).size:
        raise InputError(
            f"loss={loss!r} needs values from {low:g} to {high:g}, and {odd.size:,} are not, such "
            f"as the {'negative ' * bool(odd[0] < 0)}value {odd[0]:g}. "
            "Correct them, list them in missing_values, or choose another loss."
        )
