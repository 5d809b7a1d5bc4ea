"""Losses of one measured value, by the name that a tensor's `loss` argument takes."""

from coembed.losses.elements.base import ElementLoss
from coembed.losses.elements.huber import Huber
from coembed.losses.elements.linked import Logistic, Poisson
from coembed.losses.elements.squared import SQUARED

# The names are written to model files, so a name must keep its meaning.
ELEMENT_LOSSES: dict[str, ElementLoss] = {
    "squared": SQUARED,
    "huber": Huber(),
    "poisson": Poisson(),
    "logistic": Logistic(),
}
