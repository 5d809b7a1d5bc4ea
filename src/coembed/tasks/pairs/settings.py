"""Which problem the arguments ask for, and what they leave to the search."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from coembed.core.errors import InputError
from coembed.objective.assembly import ModelSpec
from coembed.objective.catalogue import LOSSES
from coembed.tasks.pairs.dataset import Dataset, for_each_side
from coembed.tasks.pairs.objective import PairSettings
from coembed.tasks.pairs.terms import TERMS
from coembed.tasks.pairs.terms.base import Past
from coembed.training.model_spec import model_spec
from coembed.training.parameters import Arguments

# What "auto" means when nothing is searched.
FIXED = {"confidence": 4.0, "frequency_exponent": 0.0, "weight_exponent": 1.0}
FIXED_FEATURE_WEIGHT = 0.5
FEATURE_WEIGHTS = ("query_feature_weight", "target_feature_weight")

# Pairs, in each pass of any loss but the squared one: of one fit, and of a search's many.
_MOST_VISITED, _MOST_SEARCHED = 100_000_000, 10_000_000


def _too_many_to_visit(data: Dataset, arguments: Arguments) -> bool:
    """Say whether "auto" takes the squared loss for links, whose cost follows the listed ones."""
    pairs = data.pairs
    most = _MOST_SEARCHED if arguments.is_auto("lam") else _MOST_VISITED
    if arguments.loss != "auto" or math.prod(pairs.marks.shape) <= most:
        return False
    plain = arguments.threshold == "null" and arguments.surrogate is None and pairs.closer is None
    known = pairs.unlisted_are_negative and bool(pairs.marks.data.all())
    return plain and known and arguments.geometry != "distance"


def _model_spec(data: Dataset, arguments: Arguments) -> ModelSpec:
    pairs, of_links = data.pairs, data.source.of_links
    squared = arguments.loss == "squared" or (of_links and _too_many_to_visit(data, arguments))
    aligned_only = squared or arguments.solver != "auto"
    near = (pairs.symmetric or pairs.closer is not None) and not aligned_only
    geometry = "distance" if near else "alignment"
    by_distance = near if arguments.geometry == "auto" else arguments.geometry == "distance"
    loss = "logistic" if of_links and not squared else "squared"
    loss = "softmax" if by_distance and pairs.unlisted_are_negative else loss
    biases = of_links and bool(arguments.standardize)
    spec = model_spec(arguments, loss, geometry, biases, pairs.closer is not None)
    if spec.loss == "squared" and not (pairs.unlisted_are_negative and pairs.marks.data.all()):
        raise InputError(
            "loss='squared' counts every pair, so none can be unknown. Use 'logistic'."
        )
    if not pairs.unlisted_are_negative and not np.any(pairs.marks.data < 0):
        raise InputError(
            "With unlisted='unknown' some pairs must be marked as no link, and none is. Add such "
            "rows with a label column, or use unlisted='negative'."
        )
    return spec


def settings_of(data: Dataset, arguments: Arguments) -> tuple[PairSettings, list[str]]:
    """Return the settings that hold if nothing is searched, and the names of those left open."""
    spec, pairs = _model_spec(data, arguments), data.pairs
    kind, defaults = LOSSES[spec.loss], dict(FIXED)
    asked = {name: getattr(arguments, name) for name in FIXED}
    if data.source.rules.half_life and asked["weight_exponent"] == "auto":
        asked["weight_exponent"] = 1.0  # Any other would stretch the half-life.
    if not kind.uses_confidence:
        if asked["confidence"] not in ("auto", 1):
            raise InputError(
                f"loss={spec.loss!r} has no confidence. Leave it out, or use loss='squared'."
            )
        asked["confidence"] = 1.0
    if not kind.uses_pair_weights:
        weighted = np.any((pairs.marks.data > 0) & (pairs.marks.data != 1))
        if data.source.rules.half_life:
            raise InputError(
                f"loss={spec.loss!r} cannot weigh single pairs, as half_life needs. Use the "
                "squared, softmax, logistic or hinge loss."
            )
        if weighted and asked["weight_exponent"] != 0:
            raise InputError(
                f"loss={spec.loss!r} cannot weigh single pairs. Ignore the weights with "
                "--no-weight (weight=False in Python), or use the softmax, logistic or hinge loss."
            )
        asked["weight_exponent"] = 0.0
    weights = for_each_side(arguments.feature_weight)
    if pairs.symmetric and weights[0] != weights[1]:
        raise InputError("Links without direction have one feature_weight. Give one number.")
    if not any(pairs.described) and any(weight not in ("auto", 0) for weight in weights):
        raise InputError(
            "feature_weight is set, but no features are given. Give some, or leave it out."
        )
    for name, weight, described in zip(FEATURE_WEIGHTS, weights, pairs.described, strict=True):
        asked[name], defaults[name] = weight if described else 0.0, FIXED_FEATURE_WEIGHT
        if pairs.closer is not None and asked[name] == 1:
            raise InputError("closer= needs indicators beside the features. Lower feature_weight.")
    numbers: Any = {name: float(defaults[name] if v == "auto" else v) for name, v in asked.items()}
    terms = _term_weights(data, spec, arguments)
    mix = {n: TERMS[n].unsearched_weight if w == "auto" else float(w) for n, w in terms.items()}
    always = [name for name in terms if TERMS[name].unsearched_weight]
    own = {name: TERMS[name].first_settings(past_of(data), 1.0) for name in always}
    numbers |= {"ridge": float(arguments.ridge), "term_weights": mix, "term_settings": own}
    searched = [name for name, value in (asked | terms).items() if value == "auto"]
    return PairSettings(**asdict(spec), **numbers), searched


def past_of(data: Dataset) -> Past:
    """Return what the terms are fitted to."""
    by_time = "time" in (data.ledger or {}) and not data.source.rules.sequential
    return Past(data.pairs.likes, data.log, by_time)


def _term_weights(data: Dataset, spec: ModelSpec, arguments: Arguments) -> dict[str, Any]:
    """Return each score term's weight, or "auto" if a search may choose it."""
    rules, found = data.source.rules, dict[str, Any]()
    if (rules.sequential or rules.repeats) and spec.loss != "squared":
        raise InputError(
            f"{'sequential' if rules.sequential else 'repeats'} needs loss='squared', not "
            f"{spec.loss!r}. Change one, or leave it out."
        )
    for name, kind in TERMS.items():
        if kind.of_events:  # No argument is its weight, even one of the same name.
            found |= {name: "auto"} if kind.suits(data, spec.loss, False) else {}
            continue
        asked = 0.0 if data.source.of_links else getattr(arguments, name, "auto")
        wanted = asked not in ("auto", 0)
        found[name] = asked if kind.suits(data, spec.loss, wanted) or wanted else 0.0
    return found
