"""Opening a saved model of any kind. Only its own estimator is imported."""

import os
from pathlib import Path
from typing import Any

import coembed
from coembed.core.errors import InputError
from coembed.estimators.pairs.served_recommender import ServedRecommender
from coembed.estimators.soundness import rebuilt
from coembed.storage.model_file import read_model

_KINDS = (
    "Recommender",
    "MultiLabelClassifier",
    "LinkPredictor",
    "ContextRecommender",
    "TensorCompleter",
    "TensorRegressor",
)


def load(path: str | os.PathLike[str]) -> Any:
    """Open the estimator that `save` or `coembed fit` wrote. No code in the file is run."""
    return open_file(path, only_answers=False)


def open_file(path: str | os.PathLike[str], only_answers: bool) -> Any:
    """Do as `load` does. With `only_answers` the result may be unable to fit, and comes sooner."""
    file = Path(path).expanduser()
    header, arrays = read_model(file)
    if (kind := header.get("estimator")) not in _KINDS:
        raise InputError(
            f"{file}: it holds a {kind!r}, which this release does not have. Upgrade coembed."
        )
    is_served = only_answers and kind == ServedRecommender._kind
    return rebuilt(ServedRecommender if is_served else getattr(coembed, kind), header, arrays, file)
