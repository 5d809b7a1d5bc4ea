"""The settings that `"auto"` may choose for rows with labels, however they are then fitted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray, Matrix, SparseRows, rounded, to_dense
from coembed.core.certificate import ProgressCallback
from coembed.evaluation.decisions import HeldOut
from coembed.evaluation.folds import folds_of
from coembed.evaluation.labels import LOWER_IS_BETTER, Calibration, Signs, label_levels
from coembed.features.encoder import Encoder
from coembed.features.kernel_map import KernelMap
from coembed.linalg.features import Rows
from coembed.models.parameters import Parameters
from coembed.solvers.options import Options
from coembed.solvers.problem import Point, Problem
from coembed.tables.examples import Labels
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.multilabel.objective import (
    FIRST_RESIDUAL,
    LabelSettings,
    Targets,
    label_model,
    label_scores,
    row_blocks,
)
from coembed.training.parameters import Arguments
from coembed.training.search import Candidate, TrialFit

_ONE_FOLD_FROM = 2000  # With fewer rows, one held-out part is too small to judge by.
_STEP = {"gamma": 2.0, "ridge": 5.0, "residual": 2.0}


@dataclass(frozen=True, eq=False)
class FoldFits(Generic[Point]):
    """One candidate's fit on each fold, its held-out scores, and their calibration."""

    settings: LabelSettings
    points: list[Point]
    held_out: HeldOut
    calibration: Calibration


@dataclass(frozen=True, eq=False)
class MappedRows:
    """The training rows after `kernel_map`, less their `mean`."""

    kernel_map: KernelMap
    mean: FloatArray | None
    rows: Rows


@dataclass(eq=False)
class LabelSpace(ABC, Generic[Point]):
    """Candidates that differ from `fixed` only in the `open_settings`."""

    rows: Matrix
    labels: Labels
    weights: FloatArray
    targets: Targets
    fixed: LabelSettings
    open_settings: Collection[str]
    metric: tuple[str, int]
    max_rank: int
    seed: int
    deadline: float = math.inf  # Of the whole fit.
    unrelated_starts = False
    judged_on = None
    most_held_out = 3000

    @abstractmethod
    def mapped(self, settings: LabelSettings) -> MappedRows:
        """Return the rows as the model takes them."""

    @abstractmethod
    def starts(self) -> list[LabelSettings]:
        """Return settings so different that each needs its own path in `lam`."""

    @abstractmethod
    def last_problem(self, settings: LabelSettings, arguments: Arguments) -> Problem[Point]:
        """Return the problem on all the rows."""

    @abstractmethod
    def fold_problem(self, settings: LabelSettings, fold: int) -> Problem[Point]:
        """Return the problem on the rows outside one of the `folds`."""

    @abstractmethod
    def fold_start(
        self, start: FoldFits[Point], fold: int, settings: LabelSettings
    ) -> Point | None:
        """Return another candidate's fit as a start on the same fold, if it can be one."""

    @abstractmethod
    def parts(self, point: Point) -> tuple[Parameters, "SparseRows | None"]:
        """Return a model's parameters, and any weights of the labels' own."""

    @abstractmethod
    def last_start(self, winner: FoldFits[Point], settings: LabelSettings) -> Point | None:
        """Return a trial as a start on all the rows, if it can be one."""

    @abstractmethod
    def later_start(
        self, previous: FittedLabels, encoder: Encoder, settings: LabelSettings
    ) -> Point | None:
        """Return an earlier model as a start on these rows, if it can be one."""

    def restored(self, arrays: Arrays, settings: LabelSettings) -> Point:
        """Return a checkpoint's iterate, or raise ValueError."""
        raise ValueError("No iterate is kept.")

    @cached_property
    def folds(self) -> list[IntArray]:
        return self._folds_of(self.weights.size)

    def _folds_of(self, size: int) -> list[IntArray]:
        return folds_of(size, self.seed, _ONE_FOLD_FROM, self.most_held_out)

    def outside(self, fold: int) -> IntArray:
        return np.setdiff1d(np.arange(self.weights.size), self.folds[fold])

    @property
    def growth(self) -> float:
        return self.weights.size / (self.weights.size - self.folds[0].size)

    @property
    def axes(self) -> list[str]:
        return [name for name in ("gamma", "residual", "ridge") if name in self.open_settings]

    def lam_max(self, settings: LabelSettings, seed: int) -> float:
        return self.fold_problem(settings, 0).lam_max(seed, self.deadline)

    def walk(
        self, start: Candidate[LabelSettings], axis: str, sign: int
    ) -> Iterator[Candidate[LabelSettings]]:
        value, lam = getattr(start.settings, axis), start.lam
        unused = axis == "gamma" and start.settings.kernel not in ("rbf", "polynomial")
        if unused or (sign < 0 and (value == 0 or axis == "ridge")):
            return
        for _ in range(3):
            value = rounded(value * _STEP[axis] ** sign) or FIRST_RESIDUAL
            lam /= 1.2 if axis == "ridge" else 1  # The two penalties share the work.
            change: dict[str, Any] = {axis: value}
            yield Candidate(replace(start.settings, **change), lam)

    def attempt(
        self,
        candidate: Candidate[LabelSettings],
        start: FoldFits[Point] | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> TrialFit[FoldFits[Point]]:
        settings, options = candidate.settings, replace(options, max_rank=self.max_rank)
        points = [
            self.fold_problem(settings, fold).approach(
                candidate.lam,
                None if start is None else self.fold_start(start, fold, settings),
                options,
                report,
            )
            for fold in range(len(self.folds))
        ]
        held_out = self._scored(points, settings)
        calibration = held_out.calibration(self.labels.single, settings.keeps_threshold)
        values, rank = held_out.values(calibration, *self.metric), self.parts(points[0])[0].rank
        widths = self.mapped(settings).rows.shape[1], self.targets.features.shape[1] - 1
        oriented = -values if self.metric[0] in LOWER_IS_BETTER else values
        fits = FoldFits(settings, points, held_out, calibration)
        return TrialFit(rank, rank >= min(self.max_rank, *widths), oriented, fits)

    def _scored(self, points: list[Point], settings: LabelSettings) -> HeldOut:
        """Score each fold by its point. Rows without weight are left out."""
        counted = [rows[self.weights[rows] > 0] for rows in self.folds]
        mapped, n_labels = self.mapped(settings).rows, len(self.labels.classes)

        def blocks() -> Iterator[tuple[FloatArray, Signs, FloatArray]]:
            for fold, rows in enumerate(counted):
                known = replace(self.labels, marks=self.labels.marks[self.outside(fold)])
                levels = label_levels(known.frequencies, known.marks.shape[0])
                parameters, own = self.parts(points[fold])
                by_feature: Any = None if own is None else own.T.tocsr()
                for block in row_blocks(rows.size, n_labels):
                    model = label_model(mapped[rows[block]], self.targets, settings)
                    scores = label_scores(model, parameters, settings)
                    if own is not None:
                        scores += to_dense(self.rows[rows[block]].astype(own.dtype) @ by_feature)
                    yield scores, self.labels.signs(rows[block]), levels

        return HeldOut.of(blocks(), (sum(map(len, counted)), n_labels), settings.per_label)
