"""From labelled rows and the user's arguments to a fitted state."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from coembed.core.arrays import Matrix
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.descriptions import Describer, read_descriptions
from coembed.data.encoder import Encoder
from coembed.data.example_reader import LabelColumns
from coembed.data.examples import Examples, Labels, label_ids
from coembed.data.ids import IdMap
from coembed.data.kernel_map import KERNELS
from coembed.data.table import Table
from coembed.estimators.arguments import Rule, auto_or, check_arguments, parse_metric, word
from coembed.estimators.checkpoint import Checkpoint, checkpointed
from coembed.estimators.closer import read_closer
from coembed.estimators.form import form_of
from coembed.estimators.multilabel.appending import LabelledRows
from coembed.estimators.multilabel.fitted import Fitted, targets_of
from coembed.estimators.outcome import Outcome, solve, solver_options
from coembed.evaluation.labels import SELECTION_METRICS, Calibration
from coembed.objective.catalogue import LOSSES
from coembed.objective.labels import LabelSettings, Targets, label_model, label_scores
from coembed.selection.label_space import FIXED, LabelSpace, carried
from coembed.selection.search import Candidate, rounded

_LEAST_ROWS_TO_SEARCH = 16

_RULES: dict[str, Rule] = {
    "loss": word(["auto", *(name for name, kind in LOSSES.items() if kind.family)]),
    "kernel": word(("auto", *KERNELS)),
    "gamma": auto_or(1e-6, 1e6),
    "ridge": auto_or(0, 1e12),
    "residual": auto_or(0, 1e12),
}


def check_classifier(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` for the first argument that cannot be used."""
    check_arguments(arguments, _RULES)
    parse_metric(arguments["metric"], SELECTION_METRICS, default_k=1)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What `fit` was given, with X and Y read."""

    examples: Examples
    labels: Labels
    columns: LabelColumns
    label_features: Any
    closer: Any
    targets: tuple[Targets, Encoder | None] | None = None  # Of an earlier fit, with these labels.


def _fixed_settings(
    arguments: Mapping[str, Any], labels: Labels, constrained: bool
) -> LabelSettings:
    loss = "softmax" if labels.single else "logistic"
    geometry = "distance" if constrained else "alignment"
    form = form_of(arguments, loss, geometry, bool(arguments["standardize"]), constrained)
    given = {n: type(FIXED[n])(arguments[n]) for n in FIXED if arguments[n] != "auto"}
    return LabelSettings(**asdict(form), **(FIXED | given))


def _targets(data: TrainingData, arguments: Mapping[str, Any]) -> tuple[Targets, Encoder | None]:
    if data.targets is not None:
        return data.targets
    classes = data.labels.classes
    closer = read_closer(data.closer, [label_ids(classes)], "a label of Y")
    if data.label_features is None:
        return targets_of(None, len(classes), closer), None
    given = read_descriptions(data.label_features, "label_features", "label")
    rows = (
        np.arange(len(given.ids))
        if given.table is None
        else IdMap(given.ids).find(label_ids(classes).ids)
    )
    if len(rows) != len(classes):
        raise InputError(
            f"label_features has {len(rows)} rows for {len(classes)} labels. Give one for each, in "
            "sorted order or that of Y's columns, or a table whose first column names them."
        )
    if (lacking := classes[rows < 0]).size:
        raise InputError(f"label_features has no row for {lacking.tolist()[0]!r}. Add one.")
    encoder = Encoder.of(given.examples, arguments["standardize"], {}, arguments["label_separator"])
    described = encoder.encode(given.examples, "label_features")[rows]
    return targets_of(described, len(classes), closer), encoder


def retrain(
    data: TrainingData, arguments: Mapping[str, Any], previous: Fitted, report: ProgressCallback
) -> Fitted:
    """Solve for other rows at the settings of `previous`, starting from it."""
    outcome, classes = previous.outcome, previous.classes
    if previous.targets.closer is not None:
        data = replace(data, closer=classes[previous.targets.closer].tolist())
    if previous.label_encoder is None and data.label_features is not None:
        raise InputError("This model was fitted without label_features. Fit a new one with them.")
    if previous.label_encoder is not None and data.label_features is None:
        if not label_ids(classes).ids.equals(label_ids(data.labels.classes).ids):
            raise InputError("The labels have changed. Give label_features for all of them.")
        data = replace(data, targets=(previous.targets, previous.label_encoder))
    settled = {name: value for name, value in asdict(outcome.settings).items() if name in arguments}
    fitted = train(data, {**arguments, **settled, "lam": outcome.lam}, previous, report)
    return replace(
        fitted,
        calibration=previous.calibration if outcome.trials else fitted.calibration,
        backend=previous.backend,
        outcome=replace(fitted.outcome, trials=outcome.trials),
    )


def train(
    data: TrainingData,
    arguments: Mapping[str, Any],
    previous: Fitted | None,
    report: ProgressCallback,
) -> Fitted:
    """Settle whatever is "auto", and solve. A numeric `lam` starts from `previous` if it fits."""
    examples, labels = data.examples, data.labels
    if len(labels.classes) < 1 + labels.single:
        raise InputError("Y has only one class or none, so there is nothing to learn. Check it.")
    fixed = _fixed_settings(arguments, labels, data.closer is not None)
    targets, label_encoder = _targets(data, arguments)
    scaled = arguments["standardize"] and fixed.kernel != "precomputed"
    encoder = Encoder.of(
        examples, scaled, arguments["feature_types"] or {}, arguments["label_separator"]
    )
    rows = encoder.encode(examples, "MultiLabelClassifier")
    with checkpointed(arguments, rows, labels, examples.weights, targets) as checkpoint:
        encoded = _Encoded(rows, encoder, targets, label_encoder, fixed)
        return _train(data, encoded, arguments, previous, report, checkpoint)


@dataclass(frozen=True, eq=False)
class _Encoded:
    rows: Matrix
    encoder: Encoder
    targets: Targets
    label_encoder: Encoder | None
    fixed: LabelSettings


def _train(
    data: TrainingData,
    encoded: _Encoded,
    arguments: Mapping[str, Any],
    previous: Fitted | None,
    report: ProgressCallback,
    checkpoint: Checkpoint,
) -> Fitted:
    examples, labels, n_rows = data.examples, data.labels, len(data.examples)
    rows, encoder, targets, fixed = encoded.rows, encoded.encoder, encoded.targets, encoded.fixed
    options = solver_options(arguments, label_model(rows[:1], targets, fixed))
    weights = np.ones(n_rows) if examples.weights is None else examples.weights
    metric = parse_metric(arguments["metric"], SELECTION_METRICS, default_k=1)
    open_settings = [name for name in FIXED if arguments[name] == "auto"]
    space = LabelSpace(rows, labels, weights, targets, fixed, open_settings, metric, options.seed)

    start, calibration, trials = None, None, []
    if arguments["lam"] != "auto":
        candidate = Candidate(fixed, float(arguments["lam"]))
        start = None if previous is None else previous.parameters
        if previous and previous.outcome.settings == fixed and fixed.kernel != "precomputed":
            describer = Describer(encoder, space.mapped(fixed).kernel_map)
            start = previous.moved_to(describer, labels.classes)
    elif np.count_nonzero(weights) < _LEAST_ROWS_TO_SEARCH or not weights[space.folds[0]].any():
        candidate = Candidate(
            fixed, rounded(space.problem(fixed).lam_max(options.seed) / 20) or 1.0
        )
        warn(
            f"There are too few rows to choose settings by, so lam={candidate.lam:g}.", DataWarning
        )
    else:
        choice = checkpoint.search(space, options, report)
        candidate = choice.for_more_data(n_rows / (n_rows - space.folds[0].size))
        start, calibration = choice.state.parameters[0], choice.state.calibration
        trials = choice.trials
    settings, problem = candidate.settings, space.problem(candidate.settings)
    model = label_model(space.mapped(settings).rows, targets, settings)
    start = checkpoint.parameters(model) or (start and carried(start, model))
    solution = solve(problem, candidate.lam, start, checkpoint.watching(options), arguments, report)
    if calibration is None and settings.loss == ("softmax" if labels.single else "logistic"):
        calibration = Calibration(1.0, 0.0, labels.single)  # The scores are log-odds already.
    elif calibration is None:
        scores = label_scores(model, solution.parameters, settings)[weights > 0]
        signs = labels.signs()[weights > 0]
        calibration = Calibration.of(scores, signs, labels.single, settings.thresholded)
    n_unknown = np.bincount(labels.marks.indices, labels.marks.data == 0, len(labels.classes))
    kept = None if settings.kernel == "precomputed" else LabelledRows.of(examples, labels, encoder)
    return Fitted(
        encoder,
        space.mapped(settings).kernel_map,
        space.mapped(settings).mean,
        encoded.label_encoder,
        labels.classes,
        targets,
        solution.parameters,
        calibration,
        labels.marks.sum(axis=0) / np.maximum(n_rows - n_unknown, 1),
        n_rows,
        data.columns,
        examples.features.backend if isinstance(examples.features, Table) else "polars",
        Outcome.of(candidate, options, solution, trials),
        kept,
        () if kept is None else (kept.digest,),
    )
