"""Convex co-embedding: models that find their own rank and certify their fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coembed.core.certificate import Certificate, Progress, Verification
from coembed.core.errors import CoembedWarning, DataWarning, InputError, NotOptimalWarning

if TYPE_CHECKING:
    from coembed.cluster.session import local_cluster
    from coembed.data.reader import read_table
    from coembed.estimators.loading import load
    from coembed.estimators.multilabel.estimator import MultiLabelClassifier
    from coembed.estimators.pairs.link_predictor import LinkPredictor
    from coembed.estimators.pairs.recommender import Recommender
    from coembed.estimators.tensors.completer import TensorCompleter
    from coembed.estimators.tensors.regressor import TensorRegressor

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "CoembedWarning",
    "DataWarning",
    "InputError",
    "LinkPredictor",
    "MultiLabelClassifier",
    "NotOptimalWarning",
    "Progress",
    "Recommender",
    "TensorCompleter",
    "TensorRegressor",
    "Verification",
    "load",
    "local_cluster",
    "read_table",
]

# Imported on first use, so that `coembed --help` does not wait for NumPy, Numba and Polars.
_LAZY = {
    "LinkPredictor": "coembed.estimators.pairs.link_predictor",
    "MultiLabelClassifier": "coembed.estimators.multilabel.estimator",
    "Recommender": "coembed.estimators.pairs.recommender",
    "TensorCompleter": "coembed.estimators.tensors.completer",
    "TensorRegressor": "coembed.estimators.tensors.regressor",
    "local_cluster": "coembed.cluster.session",
    "load": "coembed.estimators.loading",
    "read_table": "coembed.data.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'coembed' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
