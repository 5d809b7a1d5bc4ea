"""Opening a saved model of any kind."""

import os
from pathlib import Path
from typing import Any

from coembed.core.errors import InputError
from coembed.estimators.multilabel.estimator import MultiLabelClassifier
from coembed.estimators.pairs.link_predictor import LinkPredictor
from coembed.estimators.pairs.recommender import Recommender
from coembed.estimators.soundness import rebuilt
from coembed.estimators.tensors.completer import TensorCompleter
from coembed.estimators.tensors.regressor import TensorRegressor
from coembed.estimators.triples.context_recommender import ContextRecommender
from coembed.storage.model_file import read_model


def load(path: str | os.PathLike[str]) -> Any:
    """Open the estimator that `save` or `coembed fit` wrote. No code in the file is run."""
    file = Path(path).expanduser()
    header, arrays = read_model(file)
    for estimator in (
        Recommender,
        MultiLabelClassifier,
        LinkPredictor,
        ContextRecommender,
        TensorCompleter,
        TensorRegressor,
    ):
        if header.get("estimator") == estimator._kind:
            return rebuilt(estimator, header, arrays, file)
    raise InputError(
        f"{file}: it holds a {header.get('estimator')!r}, which this release does not have. "
        "Upgrade coembed."
    )
