"""Which tensor problems the arguments ask for, and whether they can be solved here."""

import math
from collections.abc import Sequence
from dataclasses import replace

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.models.measurements import Measurement, Probes
from coembed.models.units import mode_with_units
from coembed.tasks.tensors.model import FIXED_RANK, LATENT, TensorSettings, loss_named, modes_named
from coembed.tasks.tensors.objective import bytes_needed
from coembed.training.checks import as_list, is_word
from coembed.training.memory import check_memory
from coembed.training.parameters import Arguments

MAX_ORDER = 12
_MAX_UNFOLDED_ORDER = 6
_SEARCH_BYTES = 1.5e9  # Fixed, so that every machine runs the same search.
_MOST_CELLS_PER_VALUE = 300  # Sparser data leaves the dense penalties nothing to learn from.
_FIRST_SMOOTHNESS = 0.1
_FIRST_DELTA = 0.3
_MOST_PAIRED_ORDER = 6
_BOUNDED = ("overlapped", *LATENT, "kp_support")


def scaled_mode(
    measurement: Measurement, values: FloatArray, arguments: Arguments, names: Sequence[str]
) -> int | None:
    """Return the mode whose slices have units of their own: as asked, or as the values show."""
    asked, smooth = arguments.scale, modes_named(arguments.smooth_modes, names, "smooth_modes")
    modes = [mode for mode in measurement.indexed if mode not in smooth]
    if asked is None:
        return None
    if loss_named(arguments.loss).linked:
        if asked != "auto":
            raise InputError(f"loss={arguments.loss!r} takes values as given. Leave out scale.")
        return None
    if asked == "auto":
        if arguments.standardize and isinstance(measurement, Probes):
            return mode_with_units(measurement, values, modes)
        return None
    if not arguments.standardize:
        raise InputError("standardize=False takes the values as given. Leave out that or scale.")
    if (mode := modes_named(asked, names, "scale")[0]) not in modes:
        raise InputError(
            f"scale={asked!r} must be a mode of indices or tasks that is not smoothed. Choose "
            "another, or None."
        )
    return mode


def _settings(penalty: str, arguments: Arguments, names: Sequence[str]) -> TensorSettings:
    smooth_modes = modes_named(arguments.smooth_modes, names, "smooth_modes")
    smoothness, alpha, p = arguments.smoothness, arguments.alpha, arguments.support_p
    if smoothness not in ("auto", 0) and not smooth_modes:
        raise InputError(
            "smoothness needs smooth_modes: the modes, such as time, that are ordered."
        )
    ranks = [] if is_word(arguments.max_rank, "auto") else as_list(arguments.max_rank)
    loss, delta = loss_named(arguments.loss), arguments.delta
    if delta != "auto" and not loss.robust:
        raise InputError("delta belongs to loss='huber'. Choose that, or leave out delta.")
    settings = TensorSettings(
        penalty=penalty,
        mode_weights=list(map(float, as_list(arguments.mode_weights))) or None,
        alpha=0.0 if alpha == "auto" or penalty != "envelope" else float(alpha),
        ranks=(ranks or None) if penalty in FIXED_RANK else None,
        biases=bool(arguments.standardize and arguments.biases and not loss.linked),
        smooth_modes=smooth_modes,
        smoothness=(_FIRST_SMOOTHNESS if smoothness == "auto" else float(smoothness))
        * bool(smooth_modes),
        noiseless=arguments.lam == 0,
        loss=arguments.loss,
        delta=(_FIRST_DELTA if delta == "auto" else float(delta)) * loss.robust,
        nonnegative=bool(arguments.nonnegative and not loss.linked),  # A link ensures it.
    )
    if penalty == "kp_support" and p != 1:
        q = 1.0 if p in (None, math.inf) else float(p / (p - 1))
        settings = replace(settings, support_k=int(arguments.support_k), support_q=q)
    _check_settings(settings, arguments.penalty, len(ranks), len(names))
    return settings


def _check_settings(settings: TensorSettings, asked: str, n_ranks: int, order: int) -> None:
    penalty, weights = settings.penalty, settings.mode_weights
    if order > (most := _MAX_UNFOLDED_ORDER if penalty == "all_unfoldings" else MAX_ORDER):
        raise InputError(f"penalty={asked!r} takes up to {most} modes, not {order}. Merge some.")
    if settings.noiseless and settings.loss != "squared":
        raise InputError("lam=0 fits exactly, so it has no loss. Leave out loss, or raise lam.")
    if settings.noiseless and (penalty != "overlapped" or settings.smoothness):
        raise InputError("lam=0, the noiseless form, needs penalty='overlapped' and no smoothness.")
    if settings.nonnegative and (settings.noiseless or penalty not in _BOUNDED):
        raise InputError(
            f"nonnegative=True needs a lam above 0, and one of the penalties {', '.join(_BOUNDED)}."
        )
    if penalty == "pairwise" and (order < 3 or settings.smoothness):
        raise InputError(
            "penalty='pairwise' needs three or more modes, and no smoothness. Use 'latent'."
        )
    if weights and (asked in ("auto", "nuclear", *FIXED_RANK)):
        raise InputError(f"penalty={asked!r} has no mode_weights. Choose a convex penalty.")
    wanted = 2 ** (order - 1) - 1 if penalty == "all_unfoldings" else order
    wanted = math.comb(order, 2) if penalty == "pairwise" else wanted
    if weights and (len(weights) != wanted or not any(weights)):
        raise InputError(f"mode_weights must be {wanted} numbers, not all 0.")
    if n_ranks > 1 and (asked not in FIXED_RANK or n_ranks != order - (asked == "train")):
        raise InputError(
            "max_rank may be a list only for 'tucker' and 'ring', with a rank for each mode, or "
            "for 'train', with one fewer. Give that, or one number."
        )


def _is_thin(measurement: Measurement) -> bool:
    """Say whether a typical fibre along the longest mode has less than one observed cell."""
    shape = measurement.shape
    return measurement.are_cells and measurement.size < math.prod(shape) / max(shape)


def _suits_pairs(measurement: Measurement) -> bool:
    """Say whether so few cells are observed that pairs of modes may be all that can be learnt."""
    shape = measurement.shape
    sparse = 2 * measurement.size < math.prod(shape)
    return measurement.are_cells and sparse and len(shape) <= _MOST_PAIRED_ORDER


def candidate_settings(
    measurement: Measurement, arguments: Arguments, names: Sequence[str]
) -> list[TensorSettings]:
    """Return the settings to compare, or with a numeric `lam` to choose the first of."""
    order, asked, certified = len(names), arguments.penalty, arguments.certified
    if asked != "auto":
        chosen = [_settings(asked, arguments, names)]
        if certified and not chosen[0].is_convex(order):
            raise InputError(f"penalty={asked!r} is not convex. Choose another, or drop certified.")
    elif arguments.lam == 0 or order == 2:
        chosen = [_settings("overlapped" if arguments.lam == 0 else "latent", arguments, names)]
    else:
        latent = "all_unfoldings" if 3 < order <= 4 else "scaled_latent"
        penalties = ["overlapped", latent]
        free = arguments.lam == "auto" and not arguments.nonnegative
        if free and _suits_pairs(measurement) and not as_list(arguments.smooth_modes):
            penalties.append("pairwise")
        if free and not certified:  # The usual winners first, to set the bar.
            penalties = ["nuclear", "tucker", *penalties]
        if arguments.client is not None:  # The others do not run on a cluster.
            penalties = [latent]
        everyone = [_settings(penalty, arguments, names) for penalty in penalties]
        sparse = math.prod(measurement.shape) > _MOST_CELLS_PER_VALUE * measurement.size
        useless = {"overlapped"} if sparse else set()
        useless |= set(LATENT) if _is_thin(measurement) else set()
        chosen = [
            s
            for s in everyone
            if s.penalty not in useless and bytes_needed(measurement, s) <= _SEARCH_BYTES
        ]
        chosen = chosen or [min(everyone, key=lambda each: bytes_needed(measurement, each))]
    remedy = "Use fewer features, or penalty='nuclear' or 'tucker' without smoothness."
    if measurement.are_cells:
        remedy = (
            "Use penalty='nuclear' or 'scaled_latent', which form no tensor unless it is smoothed."
        )
    what = f"penalty={chosen[0].penalty!r} on the shape {measurement.shape}"
    check_memory(bytes_needed(measurement, chosen[0]), what, remedy)
    return chosen
