"""Convex co-embedding: models that find their own rank and certify their fit.

There are six estimators, in scikit-learn's style. `Recommender` ranks items for users, and
`ContextRecommender` ranks one column given several others. `LinkPredictor` predicts links, also in
a knowledge graph. `MultiLabelClassifier` tags rows of features. `TensorCompleter` fills in missing
cells, and `TensorRegressor` learns many related regressions. After `fit`, `certificate_` says how
far the model can be from the global optimum.

`read_table` reads a file, the `split_*` functions hold out test data, `load` opens a saved
model, and `export` gives its vectors to other programs. `coembed.report` draws plots.

Examples
--------
>>> from coembed import Recommender
>>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
>>> model = Recommender(lam=0.5).fit(likes)
>>> model.recommend("bob", k=1)["item"].to_list()
['jam']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coembed.core import fork  # noqa: F401  (it must see every fork)
from coembed.core.certificate import Certificate, Progress, Verification
from coembed.core.errors import CoembedWarning, DataWarning, InputError, NotOptimalWarning
from coembed.core.version import __version__ as __version__

if TYPE_CHECKING:
    from coembed.cluster.session import local_cluster
    from coembed.data.reader import read_table
    from coembed.estimators.backtesting import backtest
    from coembed.estimators.context_recommender import ContextRecommender
    from coembed.estimators.export import export
    from coembed.estimators.link_predictor import LinkPredictor
    from coembed.estimators.loading import load, load_predictor
    from coembed.estimators.multilabel_classifier import MultiLabelClassifier
    from coembed.estimators.recommender import Recommender
    from coembed.estimators.tensor_completer import TensorCompleter
    from coembed.estimators.tensor_regressor import TensorRegressor
    from coembed.splitting.last import split_last
    from coembed.splitting.posts import core_at_level, leave_one_post_out
    from coembed.splitting.splits import split_by_item, split_by_pair, split_by_time, split_by_user

__all__ = [
    "Certificate",
    "CoembedWarning",
    "ContextRecommender",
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
    "backtest",
    "core_at_level",
    "export",
    "leave_one_post_out",
    "load",
    "load_predictor",
    "local_cluster",
    "read_table",
    "split_by_item",
    "split_by_pair",
    "split_by_time",
    "split_by_user",
    "split_last",
]

# Imported on first use, so that `coembed --help` does not wait for NumPy, Numba and Polars.
_LAZY = {
    "LinkPredictor": "coembed.estimators.link_predictor",
    "MultiLabelClassifier": "coembed.estimators.multilabel_classifier",
    "Recommender": "coembed.estimators.recommender",
    "TensorCompleter": "coembed.estimators.tensor_completer",
    "TensorRegressor": "coembed.estimators.tensor_regressor",
    "local_cluster": "coembed.cluster.session",
    "backtest": "coembed.estimators.backtesting",
    "export": "coembed.estimators.export",
    "load": "coembed.estimators.loading",
    "load_predictor": "coembed.estimators.loading",
    "read_table": "coembed.data.reader",
    "ContextRecommender": "coembed.estimators.context_recommender",
    "core_at_level": "coembed.splitting.posts",
    "leave_one_post_out": "coembed.splitting.posts",
    "split_by_item": "coembed.splitting.splits",
    "split_by_pair": "coembed.splitting.splits",
    "split_by_time": "coembed.splitting.splits",
    "split_by_user": "coembed.splitting.splits",
    "split_last": "coembed.splitting.last",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'coembed' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _new_estimator(kind: str | type) -> Any:
    """Start an estimator for `pickle` to fill. Pickles name this function, so it must stay.

    It has its defaults, which stand for any arguments that are newer than the pickle.
    """
    return __getattr__(kind)() if isinstance(kind, str) else object.__new__(kind)
