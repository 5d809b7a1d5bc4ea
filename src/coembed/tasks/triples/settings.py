"""Which score models the arguments allow for some events, and what is left for `"auto"`."""

import math
from dataclasses import asdict
from numbers import Real
from typing import Any

import numpy as np

from coembed.core.errors import InputError
from coembed.objective.assembly import ModelSpec
from coembed.objective.catalogue import LOSSES
from coembed.objective.executor import current_workers
from coembed.tasks.triples.objective.assembly import MOST_CELLS
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.settings import FACTORED, TripleSettings
from coembed.tasks.triples.paths.settings import paths_asked
from coembed.tasks.triples.problems.catalogue import problem_of
from coembed.training.checks import as_list
from coembed.training.memory import check_memory
from coembed.training.model_spec import model_spec
from coembed.training.parameters import Arguments

_FIXED_FEATURE_WEIGHT = 0.5
_DRAWN_CELLS = 8_000_000
_MANY_FACTS, _LARGE_EXPONENT = 50_000, 0.5
_TINY_TENSOR, _FEW_CELLS = 100_000, 3_000_000  # With the inverses; and of queries by targets.
_SEARCH_BYTES = {"overlapped": 1.5e9, "latent": 2e9}  # Beyond this a path would take very long.


def _one_each(name: str, value: Any, count: int, each: str) -> list[Any]:
    values = as_list(value) if np.ndim(value) else [value] * count
    if len(values) != count:
        raise InputError(f"{name} has {len(values)} entries. Give one, or {count}: {each}.")
    return values


def ranks_asked(arguments: Arguments, n_columns: int) -> list[int] | None:
    """Return `max_rank` for each pairwise block, or None for "auto"."""
    ranks = _one_each("max_rank", arguments.max_rank, n_columns, "one for each query column")
    if len(set(ranks)) > 1 and arguments.solver != "alternating":
        raise InputError("Only solver='alternating' takes several ranks. Give one max_rank.")
    return None if {"auto", None} & set(ranks) else list(map(int, ranks))


def is_large(events: Events) -> bool:
    """Say whether this is a graph whose trials take too long to search for more than `lam`."""
    return events.graph and len(events.rows) > _MANY_FACTS


def _negatives(events: Events, asked: Any) -> int:
    n_queries, n_targets = len(events.queries.keys), events.trained_targets.size
    if not events.unlisted_are_negative or asked == "all":
        return 0
    if asked != "auto":
        return int(asked)
    n_draws = min(max(_DRAWN_CELLS // n_queries, 50), 1000)
    return n_draws if n_queries * n_targets > MOST_CELLS and 8 * n_draws < n_targets else 0


def _check_unfolding(events: Events, arguments: Arguments, spec: ModelSpec) -> None:
    odd = {
        f"loss={spec.loss!r}": spec.loss != "squared",
        f"solver={arguments.solver!r}": arguments.solver != "auto",
        "features": any(events.features),
        "unknown links": not (events.unlisted_are_negative and events.marks.all()),
        "drawn negatives": arguments.negatives not in ("auto", "all"),
    }
    if any(odd.values()):
        raise InputError(
            "penalty='unfolding' has the squared loss of every possible link, and does not go with "
            f"{next(what for what in odd if odd[what])}. Use penalty='pairwise'."
        )


def _check_combination(events: Events, arguments: Arguments, penalty: str, spec: ModelSpec) -> None:
    """Refuse a loss, solver or term that this penalty or these events cannot have."""
    if penalty == "unfolding":
        _check_unfolding(events, arguments, spec)
        return
    if spec.loss == "squared":
        other = ", or penalty='unfolding'" * events.graph
        raise InputError(f"loss='squared' is for pairs. With more columns, use 'softmax'{other}.")
    if spec.geometry == "distance" and penalty != "translation":
        raise InputError(
            f"geometry='distance' is a model of its own. Leave out penalty={penalty!r}."
        )
    if penalty != "pairwise" and (spec.frees_threshold or arguments.solver != "auto"):
        raise InputError("threshold='free' and solver='alternating' need penalty='pairwise'.")
    terms = arguments.frequency, arguments.recency
    if penalty not in FACTORED and (spec.query_loss(1).has_corners or True in terms):
        raise InputError(
            f"penalty={penalty!r} takes no frequency or recency terms, and no loss with corners "
            "(the plain hinge, owa and owa_prediction). Use penalty='pairwise'."
        )
    if penalty == "nuclear" and (arguments.ridge or arguments.certified):
        raise InputError("penalty='nuclear' has no ridge and no certificate. Use 'latent'.")
    if penalty == "overlapped" and current_workers() is not None:
        raise InputError(
            "penalty='overlapped' forms the whole tensor, so it cannot run on a cluster. Use "
            "'latent', 'nuclear' or 'pairwise', or leave out client= (--scheduler, --workers)."
        )
    if not LOSSES[spec.loss].uses_pair_weights and np.any(events.marks[events.marks > 0] != 1):
        raise InputError(
            f"loss={spec.loss!r} cannot weigh single rows. Leave out the weights and half_life, or "
            "use the softmax, logistic or hinge loss."
        )


def _settings(
    events: Events, arguments: Arguments, penalty: str, loss: str, searched: bool
) -> TripleSettings:
    geometry, n_modes = "distance" if penalty == "translation" else "alignment", len(events.sizes)
    biases = bool(arguments.standardize) and (penalty in FACTORED or not events.graph)
    spec = model_spec(arguments, loss, geometry, biases, False)
    _check_combination(events, arguments, penalty, spec)
    weighted = penalty not in ("translation", "nuclear", "unfolding")
    n_weights = (n_modes - (penalty == "pairwise")) * weighted
    each = "one for each query column" + ", and the target" * (n_weights == n_modes)
    weights = _one_each("mode_weights", arguments.mode_weights, n_weights, each)
    sides = "one for each query column, and the target"
    features = _one_each("feature_weight", arguments.feature_weight, n_modes, sides)
    if events.graph and features[0] != features[2]:
        raise InputError("Sources and targets have one feature_weight. Give them the same.")
    if not any(events.features) and any(weight not in ("auto", 0) for weight in features):
        raise InputError("feature_weight is set, but no features are given. Give some.")
    usable = searched and penalty in FACTORED
    exponent = _LARGE_EXPONENT * (searched and is_large(events))
    timed = usable and events.times is not None

    def number(value: Any, default: float) -> float:
        return float(value) if isinstance(value, Real) else default

    return TripleSettings(
        **asdict(spec),
        penalty=penalty,
        mode_weights=[number(weight, 1.0) for weight in weights],
        feature_weights=[
            number(weight, _FIXED_FEATURE_WEIGHT) if own else 0.0
            for weight, own in zip(features, events.features, strict=True)
        ],
        frequency_exponent=number(arguments.frequency_exponent, exponent),
        frequency=usable if arguments.frequency == "auto" else bool(arguments.frequency),
        recency=timed if arguments.recency == "auto" else bool(arguments.recency),
        ridge=float(arguments.ridge),
        negatives=0 if penalty == "unfolding" else _negatives(events, arguments.negatives),
        seed=arguments.seed,
        paths=longest_path(events, arguments, searched),
    )


def _by_loss(
    events: Events, arguments: Arguments, penalty: str, searched: bool
) -> list[TripleSettings]:
    """Return a score model under each loss that "auto" may stand for."""
    losses = ["softmax" if events.unlisted_are_negative else "logistic"]
    losses = ["squared"] if penalty == "unfolding" else losses
    if penalty == "overlapped" and losses == ["softmax"] and arguments.loss == "auto":
        losses = ["logistic", "softmax"][: 1 + searched]  # Each wins on some small graphs.
    return [_settings(events, arguments, penalty, loss, searched) for loss in losses]


def candidate_settings(
    events: Events, arguments: Arguments, searched: bool
) -> list[TripleSettings]:
    """Return the score models to compare. The first is the one to take without a search."""
    penalty, by_distance = arguments.penalty, arguments.geometry == "distance"
    if by_distance and (penalty == "auto" or (penalty == "pairwise" and not events.graph)):
        penalty = "translation"
    if penalty != "auto":
        found = _by_loss(events, arguments, penalty, searched)
        needed = problem_of(events, found[0]).bytes_needed()
        remedy = "Use penalty='nuclear' or 'pairwise', which form no tensor."
        check_memory(needed, f"penalty={penalty!r} on {math.prod(events.sizes):,} cells", remedy)
        return found
    order = ["overlapped", "nuclear", "latent", "pairwise"]
    order = order if events.graph else order[::-1]
    order += ["translation"] * (arguments.geometry == "auto") + ["unfolding"] * events.graph
    found, refusal = [], None
    for name in order:
        try:
            own = _by_loss(events, arguments, name, searched)
            needed = problem_of(events, own[0]).bytes_needed()
            check_memory(needed, name, "")
        except InputError as error:
            refusal = error if name == "pairwise" else refusal
        else:
            found += own * (needed <= _SEARCH_BYTES.get(name, math.inf))
    if not found and refusal:
        raise refusal
    return found if searched else found[:1]


def starts_and_challenger(
    events: Events, arguments: Arguments
) -> tuple[list[TripleSettings], TripleSettings | None]:
    """Return the settings that each get a path in `lam`, and any that may challenge the winner.

    On a graph, "auto" leaves out the models that cannot pay for their time at its size. One that
    has no certificate is only a challenger, and so has to win clearly.
    """
    found = candidate_settings(events, arguments, searched=True)
    if not events.graph or len({own.penalty for own in found}) == 1:
        return found, None
    if 2 * math.prod(events.sizes) <= _TINY_TENSOR:
        return found, None
    cheap = len(events.queries.keys) * events.sizes[-1] <= _FEW_CELLS
    nuclear = next((own for own in found if own.penalty == "nuclear" and cheap), None)
    starts = [own for own in found if own.penalty == "unfolding"]
    return starts or [own for own in found if own.penalty == "pairwise"] or found, nuclear


def longest_path(events: Events, arguments: Arguments, searched: bool) -> int:
    """Return what `paths` stands for."""
    if not events.graph:
        return 0
    sizes = len(events.rows), 2 * events.sizes[1]
    return paths_asked(arguments, searched, events.unlisted_are_negative, *sizes)


def open_settings(events: Events, arguments: Arguments) -> list[str]:
    """Return the axes of `TripleSpace` that the arguments leave open."""
    axes = [n for n in ("frequency", "recency", "frequency_exponent") if arguments.is_auto(n)]
    axes = [] if is_large(events) else axes
    if arguments.mode_weights == "auto":  # One weight only repeats lam.
        axes += [f"mode_weights {k}" for k in ([1] if events.graph else range(1, events.n_columns))]
    weights = _one_each("feature_weight", arguments.feature_weight, len(events.sizes), "")
    columns = range(len(weights) - events.graph)
    return axes + [
        f"feature_weights {k}" for k in columns if events.features[k] and weights[k] == "auto"
    ]
