"""Where the queries' factors are while a solver works, and where they go when it is done."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.linalg.blocks import RowBlocks
from coembed.linalg.spread import SpreadRows
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.objective.spread_squared import SpreadSquaredLoss


def _with_left(parameters: Parameters, left: Any) -> Parameters:
    first, *others = parameters.blocks
    return Parameters((replace(first, left=left), *others), parameters.free)


def placed(objective: Objective, parameters: Parameters) -> Parameters:
    """Put the queries' factors on the workers if they can stay there, and else in memory.

    They can where each query has a row to itself, under the squared loss. With no more queries
    than targets that would save little, and the certificate works on the shorter side.
    """
    loss, block = objective.loss, parameters.blocks[0]
    tall = len(block.left) > len(block.right)
    if isinstance(loss, SpreadSquaredLoss) and tall and objective.by_rows:
        return _with_left(parameters, loss.blocking.spread(block.left))
    if isinstance(block.left, RowBlocks):
        return _with_left(parameters, np.asarray(block.left))
    return parameters


def fix(parameters: Parameters) -> None:
    """See to it that no lost worker changes the parameters, as a certificate needs."""
    if isinstance(left := parameters.blocks[0].left, SpreadRows):
        left.stored()


def returned(objective: Objective, parameters: Parameters, lasting: bool) -> Parameters:
    """Undo `placed`. If the loss `keeps_rows`, they stay out of memory: `lasting` ones on disk."""
    if not isinstance(left := parameters.blocks[0].left, SpreadRows):
        return parameters
    if not (isinstance(objective.loss, SpreadSquaredLoss) and objective.loss.keeps_rows):
        return _with_left(parameters, np.asarray(left))
    return _with_left(parameters, left.stored()) if lasting else parameters
