"""Opening a saved model of any kind. Only its own family is imported."""

import os
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import coembed
from coembed.core.arrays import Arrays
from coembed.core.errors import InputError
from coembed.estimators.mapped import MappedRecommender
from coembed.storage.shards import open_model
from coembed.tasks.pairs.lists import RecommenderLists
from coembed.tasks.pairs.single.answers import SingleAnswers

_PREDICTORS = {
    "Recommender": "pairs.predictor:RecommenderPredictor",
    "MultiLabelClassifier": "multilabel.predictor:LabelPredictor",
    "LinkPredictor": "links.predictor:LinksPredictor",
    "ContextRecommender": "triples.predictor:ContextPredictor",
    "TensorCompleter": "tensors.completion.predictor:CompleterPredictor",
    "TensorRegressor": "tensors.regression.predictor:RegressorPredictor",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open the estimator that `save` or `coembed fit` wrote.

    No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file, or a folder of shards.

    Returns
    -------
    estimator
        The fitted estimator, of the class that was saved.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or needs a newer release.

    Examples
    --------
    >>> from coembed import Recommender, load
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> Recommender(lam=0.5).fit(likes).save("shop.coembed")
    >>> load("shop.coembed").recommend("bob", k=1)["item"].to_list()
    ['jam']
    """
    return open_file(path, trainable=True)


def load_predictor(path: str | os.PathLike[str]) -> Any:
    """Open a saved model for answering only, which is quicker and takes less memory than `load`.

    The file's arrays are mapped, so processes share them. While the predictor is in use, replace
    the file only as `save` does, by renaming another over it: never write into it.

    Parameters
    ----------
    path : str or path-like
        The model file, or a folder of shards.

    Returns
    -------
    predictor
        It has the methods and attributes of the estimator that was saved, and gives its results,
        but cannot `fit`, `update` or `save`.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or needs a newer release.

    Examples
    --------
    >>> from coembed import Recommender, load_predictor
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> Recommender(lam=0.5).fit(likes).save("shop.coembed")
    >>> load_predictor("shop.coembed").recommend("bob", k=1)["item"].to_list()
    ['jam']
    """
    file = Path(path).expanduser()
    header, arrays = open_model(file, mapped=True)
    whole = partial(_opened, file, header, arrays, False)
    return MappedRecommender.of(file, header, arrays, whole) or whole()


def single_answers_of(model: Any) -> SingleAnswers | None:
    """Return what answers a recommender's single questions with plain lists; else None."""
    return model._single if isinstance(model, RecommenderLists) else None


def open_file(path: str | os.PathLike[str], trainable: bool, backend: str | None = None) -> Any:
    """Open an estimator if `trainable`, or else its `Predictor`, which comes sooner.

    `backend` overrides the kind of frame that it answers with.
    """
    file = Path(path).expanduser()
    model = _opened(file, *open_model(file), trainable)
    if backend:
        model._backend = backend
    return model


def _opened(file: Path, header: dict[str, Any], arrays: Arrays, trainable: bool) -> Any:
    from coembed.estimators.consistency import rebuilt

    if (name := header.get("estimator")) not in list(_PREDICTORS):
        raise InputError(
            f"{file}: it holds a {name!r}, which this release does not have. Upgrade coembed."
        )
    predictor = f"coembed.tasks.{_PREDICTORS[str(name)]}"
    kind = getattr(coembed, str(name)) if trainable else resolve_name(predictor)
    return rebuilt(kind, header, arrays, file)
