"""A mixture of Gaussians over the rows of a narrow table, which fills a row from its own cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, numbered, with_numbers
from coembed.core.parallel import fixed_chunks

_CLUSTERS = 3
_RUNS = 3  # From different starts. Their predictions are averaged.
_SWEEPS = 8
_MOST_ROWS = 1500  # That are fitted to, and that are filled at once.
_FIRST_VARIANCE, _FIRST_WEIGHT = 0.3, 3.0  # Of the single Gaussian's prior, and in rows.

Clusters = tuple[FloatArray, FloatArray, FloatArray]  # Shares, means and covariances.


@dataclass(frozen=True, eq=False)
class Mixture:
    """Several runs' clusters, in units of each column's deviation from its centre."""

    centres: FloatArray
    spreads: FloatArray
    shares: FloatArray  # (runs, clusters)
    means: FloatArray  # (runs, clusters, columns)
    covariances: FloatArray

    @classmethod
    def of(cls, table: FloatArray, seed: int) -> Self:
        """Fit by EM to rows with NaN in their gaps. Each covariance leans on that of all rows."""
        random, seen = np.random.default_rng(seed), ~np.isnan(table)
        counts, width = seen.sum(axis=0).clip(min=1), table.shape[1]
        centres = np.nansum(table, axis=0) / counts
        spreads = np.sqrt(np.nansum((table - centres) ** 2, axis=0) / counts)
        rows = _standardized(random.permutation(table)[:_MOST_ROWS], centres, spreads)
        one: Clusters = np.ones(1), np.zeros((1, width)), np.eye(width)[None]
        one = _fitted(rows, one, _FIRST_VARIANCE * np.eye(width), _FIRST_WEIGHT)
        filled, runs = _expected(rows, one)[1][0], []
        for _ in range(_RUNS):
            means = filled[random.choice(len(rows), _CLUSTERS, replace=False)] / 2
            start = np.full(_CLUSTERS, 1 / _CLUSTERS), means, one[2].repeat(_CLUSTERS, axis=0)
            runs.append(_fitted(rows, start, one[2][0], width))
        return cls(centres, spreads, *map(np.array, zip(*runs, strict=True)))

    def filled(self, table: FloatArray) -> FloatArray:
        """Return each cell's mean, given the cells of its row that are not NaN."""
        rows, out = _standardized(table, self.centres, self.spreads), np.zeros(table.shape)
        for part in fixed_chunks(len(rows), _MOST_ROWS):
            for run in zip(self.shares, self.means, self.covariances, strict=True):
                chances, own, _, _ = _expected(rows[part], run)
                out[part] += np.einsum("kn,knc->nc", chances, own) / len(self.shares)
        return self.centres + self.spreads * out

    def loss(self, table: FloatArray) -> float:
        """Return the runs' mean negative log-likelihood of the standardised cells."""
        rows = _standardized(table, self.centres, self.spreads)
        runs = list(zip(self.shares, self.means, self.covariances, strict=True))
        parts = (rows[part] for part in fixed_chunks(len(rows), _MOST_ROWS))
        logs = sum(_expected(part, run)[3] for part in parts for run in runs) / len(runs)
        return float(np.sum(~np.isnan(rows)) * np.log(2 * np.pi) / 2 - logs)

    def to_arrays(self) -> Arrays:
        own = self.centres, self.spreads, self.shares, self.means, self.covariances
        return with_numbers("part", [*own])

    @classmethod
    def from_arrays(cls, arrays: Arrays, width: int) -> Self:
        """Undo `to_arrays`, or raise TypeError or ValueError."""
        own = cls(*(parts := numbered("part", arrays)))
        runs, clusters = size = own.shares.shape
        wanted = [(width,), (width,), size, (*size, width), (*size, width, width)]
        if [each.shape for each in parts] != wanted or not runs * clusters or own.shares.min() <= 0:
            raise ValueError("The mixture does not fit the shape.")
        np.linalg.cholesky(own.covariances)  # Its error is a ValueError.
        return own


def _standardized(table: FloatArray, centres: FloatArray, spreads: FloatArray) -> FloatArray:
    return (table - centres) / np.where(spreads > 0, spreads, np.inf)


def _expected(
    rows: FloatArray, clusters: Clusters
) -> tuple[FloatArray, FloatArray, FloatArray, float]:
    """Do EM's E-step: each cluster's chance of each row, filled rows, and covariance of gaps.

    Last comes the log-likelihood, without its constant.

    Given a row's other cells, its gaps have as precision their own block of the whole precision.
    So only systems of the size of the gaps are solved.
    """
    shares, means, covariances = clusters
    precisions, missing = np.linalg.inv(covariances), np.isnan(rows)
    most = max(int(missing.sum(axis=1).max()), 1)
    gaps = np.argsort(~missing, axis=1, kind="stable")[:, :most]
    real, lines = np.take_along_axis(missing, gaps, 1), np.arange(len(rows))[:, None]
    both = real[:, :, None] & real[:, None]
    blocks = precisions[:, gaps[:, :, None], gaps[:, None]] * both + np.eye(most) * ~real[:, None]
    unknown, errors = np.linalg.inv(blocks) * both, np.nan_to_num(rows - means[:, None])
    errors[:, lines, gaps] -= (unknown @ (errors @ precisions)[:, lines, gaps, None])[..., 0]
    logs = np.sum((errors @ precisions) * errors, axis=2) + np.linalg.slogdet(blocks)[1]
    logs = (np.log(shares) - np.linalg.slogdet(covariances)[1] / 2)[:, None] - logs / 2
    chances = np.exp(logs - logs.max(axis=0))
    likelihood = float(np.sum(logs.max(axis=0) + np.log(chances.sum(axis=0))))
    chances /= chances.sum(axis=0)
    cells = (gaps[:, :, None] * rows.shape[1] + gaps[:, None]).ravel()
    weighted = chances[..., None, None] * unknown
    sums = [np.bincount(cells, own.ravel(), rows.shape[1] ** 2) for own in weighted]
    return chances, means[:, None] + errors, np.reshape(sums, covariances.shape), likelihood


def _fitted(rows: FloatArray, clusters: Clusters, prior: FloatArray, weight: float) -> Clusters:
    for _ in range(_SWEEPS):
        chances, filled, unknown, _ = _expected(rows, clusters)
        sizes = chances.sum(axis=1)
        means = np.einsum("kn,knc->kc", chances, filled) / (sizes[:, None] + 1e-9)
        errors = filled - means[:, None]
        scatter = (chances[..., None] * errors).swapaxes(1, 2) @ errors + unknown + weight * prior
        shares = (sizes + 1) / (sizes + 1).sum()
        clusters = shares, means, scatter / (sizes + weight)[:, None, None]
    return clusters
