"""A saved model as commands see it: opening it, its kind, and the options that it takes."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context

from coembed.cli.cluster import client_for
from coembed.cli.options import by_column, refuse
from coembed.cli.rules import RULES

if TYPE_CHECKING:
    from coembed.tasks.summary import Summary

_OF_PAIRS = ("user", "allow", "block", "pairs", "exclude_seen", "unknown")
_OWN_OPTIONS = {
    "Recommender": (
        *_OF_PAIRS,
        *RULES,
        "user_features",
        "item_features",
        "history",
        "popularity_discount",
    ),
    "LinkPredictor": (
        *(*_OF_PAIRS, "side", "above_threshold", "known"),
        *("source_features", "target_features", "relation_features"),
    ),
    "ContextRecommender": (*_OF_PAIRS, "above_threshold", "features"),
    "MultiLabelClassifier": ("label_features", "text"),
    "TensorCompleter": ("mask", "mode"),
    "TensorRegressor": ("mode",),
}


def open_model(path: Path, context: Context, trainable: bool = False) -> Any:
    """Load a model, apply the options that change no fit, and refuse those it would ignore."""
    gc.disable()  # Imports make many objects and no garbage.
    try:
        from coembed.estimators.loading import open_file

        model = open_file(path, trainable, "polars")
    finally:
        gc.enable()
    model.n_jobs, kind = context.params.get("n_jobs"), summary_of(model).kind
    own = _OWN_OPTIONS[kind]
    others = [name for names in _OWN_OPTIONS.values() for name in names if name not in own]
    refuse(context, others, f"a {kind}")
    if context.params.get("unknown"):
        model.unknown = context.params["unknown"]
    model.client = client_for(context)
    return model


def features_for(model: Any, context: Context) -> dict[str, Any]:
    """Return the command's feature and mask files that this model takes, as keyword arguments."""
    own = _OWN_OPTIONS[summary_of(model).kind]
    names = (name for name in own if name.endswith(("features", "mask")))
    paths = {name: context.params[name] for name in names if name in context.params}
    if "features" in paths:
        return {"features": by_column(paths["features"])}
    return {name: Path(path) for name, path in paths.items() if path}


def summary_of(model: Any) -> "Summary[Any]":
    """Return what commands may know of a model."""
    from coembed.tasks import predictor

    return predictor.summary_of(model)


def has_tensor(model: Any) -> bool:
    """Say whether this is a completer or a regressor."""
    return summary_of(model).kind.startswith("Tensor")
