"""The table of tensor penalties: which solver each takes, and the memory that needs."""

import math

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.losses.elements.squared import SQUARED, SquaredAfter
from coembed.models.measurements import Measurement, Probes, Smoothed
from coembed.models.tensors import Estimate
from coembed.objective.executor import current_workers
from coembed.penalties.envelope import Envelope
from coembed.penalties.norms import SupportNorm
from coembed.solvers.multilinear.bounded import BoundedProblem
from coembed.solvers.multilinear.dense import DenseProblem
from coembed.solvers.multilinear.fixed_rank import FixedRankProblem
from coembed.solvers.multilinear.latent import SplitProblem
from coembed.solvers.multilinear.network_fit import NetworkFit, goes_dense
from coembed.solvers.multilinear.nuclear import NuclearProblem
from coembed.solvers.options import affordable_rank
from coembed.solvers.problem import Problem
from coembed.tasks.tensors.model import LATENT, OVERLAPPED, TensorSettings, loss_named

_DEFAULT_RANKS = {"tucker": 16, "train": 10, "ring": 4}
_MOST_CORE_CELLS = 4096


def _fixed_ranks(settings: TensorSettings, measurement: Measurement) -> tuple[int, ...]:
    """Return a core size or a left bond for each mode, cut to what the shape allows."""
    shape, rank = measurement.shape, _DEFAULT_RANKS[settings.penalty]
    order = len(shape)
    if settings.penalty == "tucker":
        core = _MOST_CORE_CELLS
        if not goes_dense(measurement):  # Then every value visits the whole core.
            core = min(core, (1 << 28) // measurement.size)
        rank = max(min(rank, int(core ** (1 / order) + 1e-9)), 2)
    given = settings.ranks or [rank]
    ranks = given * order if len(given) == 1 else [1] * (order - len(given)) + given
    if settings.penalty == "train":
        sides = (min(math.prod(shape[:n]), math.prod(shape[n:])) for n in range(order))
        return tuple(map(min, ranks, sides))
    return tuple(map(min, ranks, shape) if settings.penalty == "tucker" else ranks)


def _representation(measurement: Measurement, settings: TensorSettings) -> str:
    """Return how the solver holds the tensor: "splits", "dense" or "network"."""
    order, penalty = len(measurement.shape), settings.penalty
    if not settings.is_convex(order):
        return "network"
    trace = penalty in (*LATENT, "pairwise") or (
        order == 2 and penalty in ("overlapped", "nuclear")
    )
    plain = not (settings.smoothness or settings.noiseless or settings.nonnegative)
    return "splits" if measurement.are_cells and trace and plain else "dense"


def problem_of(
    measurement: Measurement,
    values: FloatArray,
    settings: TensorSettings,
    offset: float = 0.0,
    floor: FloatArray | None = None,
) -> Problem[Estimate]:
    """Return the problem, with the solver that suits it.

    A linked loss adds `offset` to each score, and no cell may lie below any `floor`.
    """
    loss = loss_named(settings.loss).suited(values, offset, settings.delta)
    shape, penalty = measurement.shape, settings.penalty
    held_as = _representation(measurement, settings)
    if held_as == "splits" and isinstance(measurement, Probes):
        return SplitProblem.of(
            measurement, values, loss, settings.weights(shape), penalty == "pairwise"
        )
    if current_workers() is not None:
        raise InputError(
            f"This fit, with penalty={penalty!r}, cannot run on a cluster: only the latent "
            "penalties do, on observed cells and without smoothness. Use penalty='scaled_latent' "
            "to complete a tensor, or leave out client= (--scheduler, --workers)."
        )
    if settings.smoothness:
        # Differences of neighbours are further measurements, of 0, and are always squared.
        loss = loss if loss is SQUARED else SquaredAfter(loss, values.size)
        measurement = Smoothed(measurement, (*settings.smooth_modes,), settings.smoothness, shape)
        values = np.pad(values, (0, measurement.size - values.size))
    if held_as == "dense":
        norm = SupportNorm(settings.support_k, settings.support_q)
        of_spectrum = Envelope(settings.alpha) if penalty == "envelope" else norm
        latent = penalty not in OVERLAPPED
        parts = settings.weights(shape), of_spectrum, latent, measurement, values, loss
        return DenseProblem(*parts) if floor is None else BoundedProblem(*parts, floor)
    fit = NetworkFit(measurement, values, loss)
    if penalty == "nuclear":
        return NuclearProblem(fit)
    return FixedRankProblem(fit, penalty, _fixed_ranks(settings, measurement))


def bytes_needed(measurement: Measurement, settings: TensorSettings) -> float:
    """Estimate what the solver allocates for whole tensors; 0 if it forms none."""
    held_as, shape = _representation(measurement, settings), measurement.shape
    cells = float(math.prod(shape))
    if held_as == "splits":
        return 0.0 if cells < 2.0**62 else math.inf  # Rows and columns are numbered in 64 bits.
    if held_as == "network" and not (settings.smoothness or goes_dense(measurement)):
        return 0.0
    copies = 5 if held_as == "network" else 8 + 6 * len(settings.weights(shape))
    copies += 8 * len(settings.smooth_modes) * bool(settings.smoothness)
    design = measurement.size * measurement.design_width if isinstance(measurement, Probes) else 0
    return 8 * (copies * cells + 3 * design)


def default_rank(measurement: Measurement, settings: TensorSettings) -> int:
    """Return the rank cap of the solvers that grow: it falls as the data grows."""
    shape, size = measurement.shape, measurement.size
    if _representation(measurement, settings) != "splits":
        return 256 if goes_dense(measurement) else max(min((1 << 23) // size, 256), 8)
    most = max(shape) if settings.penalty == "pairwise" else size
    rows = sum(min(side, most) for block in settings.blocks(shape) for side in block)
    return max(min(affordable_rank(rows, 0), (1 << 23) // rows), 2)
