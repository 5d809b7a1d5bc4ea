"""A saved model as commands see it: opening it, its kind, and the options that it takes."""

import gc
from pathlib import Path
from typing import Any

from typer import Context

from coembed.cli.cluster import client_for
from coembed.cli.options import by_column, refuse

_OF_PAIRS = ("user", "allow", "block", "pairs", "exclude_seen", "unknown")
_OWN_OPTIONS = {
    "Recommender": (*_OF_PAIRS, "user_features", "item_features", "history", "popularity_discount"),
    "LinkPredictor": (
        *(*_OF_PAIRS, "side", "above_threshold", "known"),
        *("source_features", "target_features", "relation_features"),
    ),
    "ContextRecommender": (*_OF_PAIRS, "above_threshold", "features"),
    "MultiLabelClassifier": ("label_features",),
    "TensorCompleter": ("mask", "mode"),
    "TensorRegressor": ("mode",),
}


def open_model(path: Path, context: Context, only_answers: bool = True) -> Any:
    """Load a model, apply the options that change no fit, and refuse those it would ignore."""
    gc.disable()  # Imports make many objects and no garbage.
    try:
        from coembed.estimators.loading import open_file

        model = open_file(path, only_answers)
    finally:
        gc.enable()
    model.n_jobs, model._backend = context.params.get("n_jobs"), "polars"
    own = _OWN_OPTIONS[model._kind]
    others = [name for names in _OWN_OPTIONS.values() for name in names if name not in own]
    refuse(context, others, f"a {model._kind}")
    if context.params.get("unknown"):
        model.unknown = context.params["unknown"]
    model.client = client_for(context)
    return model


def features_for(model: Any, context: Context) -> dict[str, Any]:
    """Return the command's feature and mask files that this model takes, as keyword arguments."""
    names = (name for name in _OWN_OPTIONS[model._kind] if name.endswith(("features", "mask")))
    paths = {name: context.params[name] for name in names if name in context.params}
    if "features" in paths:
        return {"features": by_column(paths["features"])}
    return {name: Path(path) for name, path in paths.items() if path}


def has_events(model: Any) -> bool:
    """Say whether this is a context recommender, or a link predictor with relations."""
    return bool(model._kind == "ContextRecommender" or getattr(model, "_graph", None))


def has_pairs(model: Any) -> bool:
    """Say whether this is a recommender or a link predictor of pairs, without importing either."""
    return bool(model._kind in ("Recommender", "LinkPredictor")) and not has_events(model)


def has_links(model: Any) -> bool:
    """Say whether this is a link predictor."""
    return bool(model._kind == "LinkPredictor")


def has_tensor(model: Any) -> bool:
    """Say whether this is a completer or a regressor."""
    return bool(model._kind.startswith("Tensor"))
