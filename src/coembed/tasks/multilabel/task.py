"""Labelled rows as the driver fits them."""

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from coembed.core.arrays import Arrays, FloatArray
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError, warn
from coembed.evaluation.decisions import HeldOut
from coembed.evaluation.labels import SELECTION_METRICS, Calibration
from coembed.evaluation.ranking import parse_metric
from coembed.features.encoder import Encoder
from coembed.features.feature_table import read_feature_table
from coembed.solvers.options import Options
from coembed.solvers.problem import Problem, Solution
from coembed.tables.examples import label_ids
from coembed.tables.ids import IdMap
from coembed.tables.table import Table
from coembed.tasks.multilabel.dataset import TrainingData
from coembed.tasks.multilabel.fitted import FittedLabels, targets_of
from coembed.tasks.multilabel.joint_space import JointSpace
from coembed.tasks.multilabel.labelled_rows import LabelledRows
from coembed.tasks.multilabel.objective import (
    FIXED,
    LabelSettings,
    Targets,
    calibration_of,
    label_model,
)
from coembed.tasks.multilabel.per_label.directions import most_directions
from coembed.tasks.multilabel.per_label.space import PerLabelSpace
from coembed.tasks.multilabel.search_space import FoldFits, LabelSpace
from coembed.tasks.multilabel.settings import fixed_settings, for_rows, may_go_apart
from coembed.training.constraints import read_closer
from coembed.training.factored import rank_cap
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.search import Candidate
from coembed.training.task import Task

_LEAST_ROWS_TO_SEARCH = 16


class LabelTask(Task[LabelSettings, Any, FittedLabels]):
    """Rows of features with their labels. What a solver keeps depends on the space."""

    unit = "rows"

    def __init__(
        self, data: TrainingData, arguments: Arguments, previous: FittedLabels | None
    ) -> None:
        super().__init__(arguments, previous)
        if len(data.labels.classes) < 1 + data.labels.single:
            raise InputError(
                "Y has only one class or none, so there is nothing to learn. Check it."
            )
        self.data, features = data, data.examples.features
        self._backend = features.backend if isinstance(features, Table) else "polars"
        self._calibration: Calibration | None = None  # One that validation chose.
        self._held_out: HeldOut | None = None
        self._kept: tuple[str, FloatArray | None] | None = None  # An earlier decision and cut-offs.

    @cached_property
    def _encoded(self) -> tuple[LabelSpace[Any], Encoder, Encoder | None]:
        """The rows and labels as the model takes them, with the encoder of each."""
        arguments, examples, labels = self.arguments, self.data.examples, self.data.labels
        fixed = fixed_settings(arguments, labels, self.data.closer is not None)
        targets, label_encoder = _targets(self.data, arguments)
        scaled = arguments.standardize and fixed.kernel != "precomputed"
        kinds, apart = arguments.feature_types or {}, may_go_apart(arguments, self.data)
        encoder = Encoder.of(examples, scaled, kinds, arguments.label_separator, apart)
        rows = encoder.encode(examples, "MultiLabelClassifier")
        if apart:
            fixed = for_rows(fixed, arguments, rows, labels, encoder.has_ngrams)
        searched = [name for name in FIXED if arguments.is_auto(name)]
        metric = parse_metric(arguments.metric, SELECTION_METRICS, default_k=1)
        data = rows, labels, examples.row_weights, targets, fixed, searched, metric
        if fixed.per_label:
            cap = arguments.one_rank or most_directions(rows.shape[1])
            return PerLabelSpace(*data, cap, arguments.seed), encoder, label_encoder
        cap = rank_cap(arguments, label_model(rows[:1], targets, fixed))
        return JointSpace(*data, cap, arguments.seed), encoder, label_encoder

    @property
    def _space(self) -> LabelSpace[Any]:
        return self._encoded[0]

    @property
    def _decision(self) -> str:
        """What the cut-offs are tuned for. At one half, most texts would get no label."""
        if not self.arguments.is_auto("decision"):
            return self.arguments.decision
        searched = self._encoded[1].has_ngrams and self._held_out is not None
        return "micro_f1" if searched and not self.data.labels.single else "hamming"

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        return self._space.rows, self.data.labels, self.data.examples.weights, self._space.targets

    def settings(self, options: Options) -> LabelSettings:
        return self._space.fixed

    def keep_choices(self, previous: FittedLabels) -> None:
        data, classes = self.data, previous.classes
        if previous.targets.closer is not None:
            data = replace(data, closer=classes[previous.targets.closer].tolist())
        if previous.label_encoder is None and data.label_features is not None:
            raise InputError(
                "This model was fitted without label_features. Fit a new one with them."
            )
        if previous.label_encoder is not None and data.label_features is None:
            if not label_ids(classes).ids.equals(label_ids(data.labels.classes).ids):
                raise InputError("The labels have changed. Give label_features for all of them.")
            data = replace(data, targets=(previous.targets, previous.label_encoder))
        own, names = vars(previous.record.settings), vars(self.arguments).keys() - {"biases"}
        settled = {name: value for name, value in own.items() if name in names}
        self.data, self.arguments = data, replace(self.arguments, **settled)
        self._calibration = previous.calibration if previous.record.trials else None
        self._backend, cutoffs = previous.backend, previous.cutoffs
        if cutoffs is not None:  # A new label gets the middle one.
            places = label_ids(classes).find(label_ids(data.labels.classes).ids)
            cutoffs = np.where(places < 0, np.median(cutoffs), cutoffs[places])
        self._kept = previous.decision, cutoffs

    def search_space(self, options: Options) -> LabelSpace[Any] | None:
        space, weights = self._space, self._space.weights
        space.deadline = options.deadline
        enough = np.count_nonzero(weights) >= _LEAST_ROWS_TO_SEARCH
        return space if enough and weights[space.folds[0]].any() else None

    def adopt(
        self, space: Any, winner: FoldFits[Any], settings: LabelSettings, options: Options
    ) -> Any:
        self._calibration, self._held_out = winner.calibration, winner.held_out
        return self._space.last_start(winner, settings)

    def warm_start(self, previous: FittedLabels, settings: LabelSettings, options: Options) -> Any:
        return self._space.later_start(previous, self._encoded[1], settings)

    def restored(self, arrays: Arrays, settings: LabelSettings) -> Any:
        return self._space.restored(arrays, settings)

    def problem(self, settings: LabelSettings) -> Problem[Any]:
        return self._space.last_problem(settings, self.arguments)

    def max_rank(self, settings: LabelSettings) -> int:
        return self._space.max_rank

    def solve(
        self,
        settings: LabelSettings,
        lam: float,
        start: Any,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Any]:
        if self._held_out is None and self._kept is None and self._decision != "hamming":
            # No search has left held-out scores to tune the cut-offs on, so one trial makes them.
            if (space := self.search_space(options)) is not None:
                halfway = (time.monotonic() + options.deadline) / 2
                trial = Candidate(settings, lam / math.sqrt(space.growth))
                how = replace(options, deadline=halfway, keep=None)
                self._held_out = space.attempt(trial, None, how, None).state.held_out
            else:
                warn("There are too few rows to tune thresholds on, so none were.", DataWarning)
        return super().solve(settings, lam, start, options, report)

    def _tuned(self, calibration: Calibration) -> tuple[str, FloatArray | None]:
        if self._held_out is None:
            return self._kept or ("hamming", None)
        frequencies = self.data.labels.frequencies
        return self._decision, self._held_out.cutoffs(calibration, self._decision, frequencies)

    def fitted(self, solution: Solution[Any], record: FitRecord[LabelSettings]) -> FittedLabels:
        (space, encoder, label_encoder), settings = self._encoded, record.settings
        examples, labels, mapped = self.data.examples, self.data.labels, space.mapped(settings)
        parameters, own_weights = space.parts(solution.point)
        calibration = self._calibration or calibration_of(
            mapped.rows, space.targets, parameters, labels, space.weights, settings
        )
        has_rows = settings.kernel != "precomputed"
        rows = LabelledRows.of(examples, labels, encoder) if has_rows else None
        return FittedLabels(
            encoder,
            mapped.kernel_map,
            mapped.mean,
            label_encoder,
            labels.classes,
            space.targets,
            parameters,
            calibration,
            labels.frequencies,
            len(examples),
            self.data.columns,
            self._backend,
            record,
            rows,
            self.data.batches,
            own_weights,
            *self._tuned(calibration),
        )


def _targets(data: TrainingData, arguments: Arguments) -> tuple[Targets, Encoder | None]:
    if data.targets is not None:
        return data.targets
    classes = data.labels.classes
    closer = read_closer(data.closer, [label_ids(classes)], "a label of Y")
    if data.label_features is None:
        return targets_of(None, len(classes), closer), None
    given = read_feature_table(data.label_features, "label_features", "label")
    rows = np.arange(len(given.ids))
    if given.table is not None:
        rows = IdMap(given.ids).find(label_ids(classes).ids)
    if len(rows) != len(classes):
        raise InputError(
            f"label_features has {len(rows)} rows for {len(classes)} labels. Give one for each, in "
            "sorted order or that of Y's columns, or a table whose first column names them."
        )
    if (lacking := classes[rows < 0]).size:
        raise InputError(f"label_features has no row for {lacking.tolist()[0]!r}. Add one.")
    encoder = Encoder.of(given.examples, arguments.standardize, {}, arguments.label_separator)
    encoded = encoder.encode(given.examples, "label_features")[rows]
    return targets_of(encoded, len(classes), closer), encoder
