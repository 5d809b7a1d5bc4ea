"""For a table of many rows and few columns: a Gaussian mixture beside the low-rank part.

Such a table seldom has low rank, and its columns predict each other better by their covariance.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray
from coembed.core.certificate import Certificate
from coembed.core.codec import from_plain, to_plain
from coembed.models.mixture import Mixture
from coembed.models.time_term import Grid
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.intervals import Calibration

MIXTURE_PART = "gaussian_mixture"


@dataclass(frozen=True, eq=False)
class RowModel:
    """A prediction is `weight` times the mixture's, and the rest the low-rank part's."""

    mixture: Mixture
    weight: float
    scores: dict[str, float]  # The held-out errors of the mix, and of the mixture alone.
    calibration: Calibration

    @property
    def remark(self) -> str:
        return (
            f"{self.weight:.0%} of each prediction comes from a Gaussian mixture, which is not "
            "convex; certified=True leaves it out."
        )

    def certificate(self, read: Observations) -> Certificate:
        """Return the mixture's part of the certificate, which has no bound."""
        return Certificate(self.mixture.loss(table_of(read)), None, None, "local", None)

    def mixed(self, table: FloatArray, low_rank: FloatArray) -> FloatArray:
        """Predict the rows of `table`, which has NaN in its gaps."""
        return self.weight * self.mixture.filled(table) + (1 - self.weight) * low_rank

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header = {"weight": self.weight, "scores": self.scores}
        return header | {"calibration": to_plain(self.calibration)}, self.mixture.to_arrays()

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays, width: int) -> Self:
        calibration = from_plain(Calibration, header["calibration"])
        return cls(
            Mixture.from_arrays(arrays, width), header["weight"], header["scores"], calibration
        )


def table_of(read: Observations, without: IntArray | None = None) -> FloatArray:
    """Return a matrix's cells with NaN in their gaps, `without` some of the observations."""
    cells = np.ravel_multi_index(read.places, read.shape)
    dropped = np.zeros(0, np.int64) if without is None else without
    grid = Grid.of(np.delete(cells, dropped), np.delete(read.values, dropped), read.shape)
    return np.where(grid.seen, grid.values, np.nan)
