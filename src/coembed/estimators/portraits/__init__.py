"""What a report and an export need of a model: one adapter for each kind of fitted state."""

from typing import Any

from coembed.core.errors import InputError
from coembed.estimators.base import Estimator
from coembed.estimators.multilabel.fitted import FittedLabels
from coembed.estimators.pairs.fitted import FittedPairs
from coembed.estimators.portraits.base import Portrait
from coembed.estimators.portraits.labels import LabelPortrait
from coembed.estimators.portraits.pairs import PairPortrait
from coembed.estimators.portraits.tensors import CompleterPortrait, TensorPortrait
from coembed.estimators.portraits.triples import EventPortrait
from coembed.estimators.tensors.completed import Completed
from coembed.estimators.tensors.regressed import Regressed
from coembed.estimators.triples.fitted import FittedEvents

_PORTRAITS: dict[type, type[Portrait[Any]]] = {
    FittedPairs: PairPortrait,
    FittedLabels: LabelPortrait,
    Completed: CompleterPortrait,
    Regressed: TensorPortrait,
    FittedEvents: EventPortrait,
}


def portrait_of(model: Any) -> Portrait[Any]:
    """Return the adapter of a fitted estimator."""
    if not isinstance(model, Estimator):
        raise InputError(
            f"model is a {type(model).__name__}. Give a fitted estimator, as coembed.load returns."
        )
    state = model._fitted
    return _PORTRAITS[type(state)](model, state)
