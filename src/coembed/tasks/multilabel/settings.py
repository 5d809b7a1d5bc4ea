"""Which problem the arguments ask for."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from coembed.core.arrays import Matrix
from coembed.core.errors import InputError
from coembed.tables.examples import Labels
from coembed.tasks.multilabel.dataset import TrainingData
from coembed.tasks.multilabel.objective import FIRST_RESIDUAL, FIXED, LabelSettings
from coembed.tasks.multilabel.per_label.shortlists import affordable_negatives
from coembed.training.model_spec import model_spec
from coembed.training.parameters import Arguments

# The values that go with fitting labels apart.
_APART: dict[str, tuple[Any, ...]] = {
    "loss": ("auto", "logistic"),
    "geometry": ("auto", "alignment"),
    "kernel": ("auto", "linear"),
    "threshold": ("null",),
    "solver": ("auto",),
    "ridge": ("auto", 0),
}
_MOST_PAIRS, _MOST_PAIRS_TO_SEARCH = 100_000_000, 30_000_000  # Of a row and a label.
_MOST_WEIGHTS_TO_SEARCH = 100_000  # Of a sparse feature and a label.


def fixed_settings(arguments: Arguments, labels: Labels, constrained: bool) -> LabelSettings:
    """Return the settings that hold if nothing is searched."""
    loss = "softmax" if labels.single else "logistic"
    geometry = "distance" if constrained else "alignment"
    spec = model_spec(arguments, loss, geometry, bool(arguments.standardize), constrained)
    given = {n: type(FIXED[n])(getattr(arguments, n)) for n in FIXED if not arguments.is_auto(n)}
    return LabelSettings(**asdict(spec), **(FIXED | given))


def may_go_apart(arguments: Arguments, data: TrainingData) -> bool:
    """Say whether labels may be fitted apart. With a numeric `lam`, released results come first."""
    others = [f"{n}={v!r}" for n in _APART if (v := getattr(arguments, n)) not in _APART[n]]
    others += ["closer"] * (data.closer is not None)
    others += ["label_features"] * (data.label_features is not None or data.targets is not None)
    draws = arguments.negatives not in ("auto", "all")
    if draws and not arguments.per_label:
        raise InputError("negatives is for labels that are fitted apart. Set per_label=True.")
    if (draws or (arguments.per_label and not arguments.is_auto("per_label"))) and others:
        raise InputError(
            f"Labels that are fitted apart do not go with {others[0]}. Leave it out, or set "
            "per_label=False and leave out negatives."
        )
    if draws or not arguments.is_auto("per_label"):
        return bool(arguments.per_label)
    is_new = data.examples.of_texts or np.prod(data.labels.marks.shape) > _MOST_PAIRS
    return not others and bool(arguments.is_auto("lam") or is_new)


def for_rows(
    fixed: LabelSettings, arguments: Arguments, rows: Matrix, labels: Labels, of_text: bool
) -> LabelSettings:
    """Return the settings for labels that may go apart. They do unless the problem is small."""
    n_rows, n_labels = labels.marks.shape
    wide = not isinstance(rows, np.ndarray) and rows.shape[1] * n_labels > _MOST_WEIGHTS_TO_SEARCH
    asked = not arguments.is_auto("per_label") or arguments.negatives not in ("auto", "all")
    if not (asked or of_text or wide or n_rows * n_labels > _MOST_PAIRS_TO_SEARCH):
        return fixed
    negatives = arguments.negatives
    if negatives == "auto":
        negatives = affordable_negatives(rows, labels.marks)
    residual = FIRST_RESIDUAL if arguments.is_auto("residual") else fixed.residual
    negatives = negatives if isinstance(negatives, str) else int(negatives)
    return replace(
        fixed,
        loss="logistic",
        surrogate=None,
        residual=residual,
        per_label=True,
        negatives=negatives,
    )
