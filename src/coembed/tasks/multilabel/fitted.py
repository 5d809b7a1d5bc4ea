"""All that a fitted classifier knows, its scores, and its members of the model file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from coembed.core.arrays import DOUBLE, Arrays, FloatArray, IntArray, Matrix, SparseRows, to_dense
from coembed.core.codec import from_plain, to_plain
from coembed.core.errors import InputError
from coembed.data.example_reader import LabelColumns
from coembed.evaluation.labels import Calibration, label_levels
from coembed.features.encoder import Encoder
from coembed.features.feature_map import FeatureMap
from coembed.features.feature_table import read_feature_table
from coembed.features.kernel_map import KernelMap
from coembed.features.transfer import selection, transferred
from coembed.linalg.features import centred
from coembed.models.base import Model
from coembed.models.parameters import Factors, Parameters
from coembed.storage.packing import inside, nested, packed, unpacked
from coembed.tables.examples import Examples, label_ids
from coembed.tasks.multilabel.labelled_rows import LabelledRows
from coembed.tasks.multilabel.objective import (
    FIXED,
    LabelSettings,
    Targets,
    label_model,
    label_scores,
    row_blocks,
)
from coembed.training.memory import check_memory
from coembed.training.record import FitRecord


def targets_of(features: "Matrix | None", n_labels: int, closer: IntArray | None) -> Targets:
    """Return the training labels as targets."""
    own = sparse.eye_array(n_labels, format="csr")
    return Targets(own if features is None else _embedded(features, own, closer), own, closer)


def _embedded(features: Matrix, indicators: SparseRows, closer: IntArray | None) -> SparseRows:
    """Return what is embedded of labels. Constraints need indicators, to be always feasible."""
    parts: list[Any] = [sparse.csr_array(features), *([] if closer is None else [indicators])]
    return sparse.csr_array(sparse.hstack(parts))


def _blank_model(feature_map: FeatureMap, targets: Targets, settings: LabelSettings) -> Model:
    """Return the model of one row of zeros, for when only the labels or the shapes matter."""
    encoder, row = feature_map.encoder, np.zeros((1, feature_map.encoder.spread.size))
    mapped = feature_map.kernel_map.apply(sparse.csr_array(row) if encoder.is_sparse else row)
    return label_model(mapped, targets, settings)


@dataclass(frozen=True, eq=False)
class FittedLabels:
    """Rows pass through `encoder` and `kernel_map`, less `mean`, to the model of `parameters`."""

    encoder: Encoder
    kernel_map: KernelMap
    mean: FloatArray | None
    label_encoder: Encoder | None
    classes: NDArray[Any]
    targets: Targets
    parameters: Parameters
    calibration: Calibration
    frequencies: FloatArray  # Of each label in training.
    n_rows: int
    columns: LabelColumns
    backend: str
    record: FitRecord[LabelSettings]
    training_rows: LabelledRows | None  # None for an early model file, or a precomputed kernel.
    known_batches: tuple[str, ...]  # Empty while the training rows are the only batch.
    own_weights: "SparseRows | None" = None  # (labels, features), if each label was fitted apart.
    decision: str = "hamming"
    cutoffs: FloatArray | None = None  # The margin above which each label is predicted, if not 0.

    @property
    def rank(self) -> int:
        return self.parameters.rank

    @property
    def batches(self) -> tuple[str, ...]:
        """The digests of the batches of rows. The first is found only when it is asked for."""
        rows = self.training_rows
        return self.known_batches or (() if rows is None else (rows.digest,))

    @property
    def feature_map(self) -> FeatureMap:
        return FeatureMap(self.encoder, self.kernel_map)

    @property
    def blank_model(self) -> Model:
        return _blank_model(self.feature_map, self.targets, self.record.settings)

    @property
    def label_names(self) -> list[str]:
        return list(map(str, self.classes.tolist()))

    @property
    def path_columns(self) -> tuple[str, ...]:
        return tuple(FIXED)

    def sizes(self) -> dict[str, Any]:
        sizes: dict[str, Any] = {"n_rows": self.n_rows, "n_features": self.encoder.n_inputs}
        sizes |= {"n_labels": len(self.classes), "single_label": self.calibration.single}
        sizes |= {} if self.decision == "hamming" else {"decision": self.decision}
        return {**sizes, "columns": self.columns.chosen, "unused_columns": self.encoder.unused}

    def features(self, examples: Examples) -> Matrix:
        return self.encoder.encode(examples, "MultiLabelClassifier")

    @property
    def levels(self) -> FloatArray:
        return label_levels(self.frequencies, self.n_rows)

    @cached_property
    def _doubles(self) -> tuple[Parameters, "SparseRows | None"]:
        """The weights in float64, so that batching changes nothing."""
        own = None if self.own_weights is None else self.own_weights.T.tocsr().astype(DOUBLE)
        return self.parameters.astype(DOUBLE), own

    def models(self, rows: Matrix, targets: Targets) -> Iterator[tuple[slice, Model]]:
        """Yield the score model of each block of encoded rows."""
        for block in row_blocks(rows.shape[0], targets.own.shape[0]):
            mapped = self.kernel_map.apply(rows[block])
            yield block, label_model(centred(mapped, self.mean), targets, self.record.settings)

    def scores(self, rows: Matrix, targets: Targets) -> Iterator[tuple[slice, FloatArray]]:
        """Yield the (rows, labels) scores of each block of encoded rows."""
        parameters, own = self._doubles
        for block, model in self.models(rows, targets):
            scores = label_scores(model, parameters, self.record.settings)
            yield block, scores if own is None else scores + to_dense(rows[block] @ own)

    def blocks(self, rows: Matrix, targets: Targets) -> Iterator[tuple[slice, FloatArray]]:
        """Yield calibrated `scores`. A text without a known term gets the base rates."""
        for block, scores in self.scores(rows, targets):
            margins = self.calibration.margins(scores, self.levels)
            if self.encoder.has_ngrams:
                empty = sparse.csr_array(rows[block]).count_nonzero(axis=1) == 0
                margins[empty] = self.base_margins(targets)
            yield block, margins

    def margins_of(self, rows: Matrix, targets: Targets) -> FloatArray:
        """Return the margins of all `blocks` as one array."""
        shape = rows.shape[0], targets.own.shape[0]
        what = f"An array of {shape[0]:,} rows by {shape[1]:,} labels"
        check_memory(16.0 * shape[0] * shape[1], what, "Use predict_labels, or give fewer rows.")
        margins = np.empty(shape)
        for block, own in self.blocks(rows, targets):
            margins[block] = own
        return margins

    def base_margins(self, targets: Targets) -> FloatArray:
        """Return the margins that give the labels' frequencies in training."""
        chances = np.clip(targets.own @ self.frequencies, 1e-9, 1 - 1e-9)
        margins: FloatArray = np.log(
            chances if self.calibration.single else chances / (1 - chances)
        )
        return margins

    def cutoffs_for(self, targets: Targets) -> FloatArray | None:
        return None if self.cutoffs is None else targets.own @ self.cutoffs

    def label_points(self) -> FloatArray:
        """Return the labels' embeddings, without the null object's."""
        return self.blank_model.points(self.parameters.astype(DOUBLE))[1][: len(self.classes)]

    def asked_labels(self, label_features: Any) -> tuple[Targets, NDArray[Any]]:
        """Return the labels to score, with their names: those of training, or those described."""
        if label_features is None:
            return self.targets, self.classes
        if self.label_encoder is None:
            raise InputError(
                "This model was fitted without label_features, so it cannot score labels by them. "
                "Fit it with label_features."
            )
        given = read_feature_table(label_features, "label_features", "label")
        encoded = self.label_encoder.encode(given.examples, "label_features")
        n_known, places = len(self.classes), np.full(len(given.ids), -1)
        if given.table is not None:
            places = label_ids(self.classes).find(given.ids)
        # A new label gets the mean bias and residual, and no indicator.
        known = selection(places, n_known)
        own = sparse.csr_array(np.where(places[:, None] >= 0, known.toarray(), 1 / n_known))
        return Targets(_embedded(encoded, known, self.targets.closer), own), given.ids.to_numpy()

    def moved_to(self, feature_map: FeatureMap, classes: NDArray[Any]) -> Parameters:
        """Return the parameters for another encoding and other labels. New ones start neutral."""
        settings = self.record.settings
        places = label_ids(self.classes).find(label_ids(classes).ids)

        def of_rows(weights: FloatArray) -> FloatArray:
            return transferred(weights, self.feature_map, feature_map)

        def of_labels(weights: FloatArray) -> FloatArray:
            moved = selection(places, len(self.classes)) @ weights[: len(self.classes)]
            return np.vstack([moved, weights[len(self.classes) :]], dtype=weights.dtype)

        (block,), width = self.parameters.blocks, self.feature_map.width
        left, right = of_rows(block.left[:width]), block.right[width * block.semidefinite :]
        right = of_labels(right) if self.label_encoder is None else right
        if block.semidefinite and settings.thresholded and self.label_encoder is None:
            right[:-1][places < 0] = right[-1]  # The origin would be near to every row.
        block = (
            Factors.of_root(np.vstack([left, right]))
            if block.semidefinite
            else Factors(left, right)
        )
        # What moves along the rows and the labels of each free term, in `label_model`'s order.
        moves: list[Any] = [(None, of_labels)] if settings.biases else []
        moves += [(of_rows, None)] if settings.frees_threshold else []
        moves += [(of_rows, of_labels)] if settings.residual else []
        terms = self.blank_model.free.split(self.parameters.free)
        free = [self.parameters.free[:0]]
        for (term, stored), (rows, labels) in zip(terms, moves, strict=True):
            matrix = stored.T if term.on_targets else stored
            matrix = rows(matrix) if rows else matrix
            matrix = labels(matrix.T).T if labels else matrix
            by_label = term.resident or len(matrix) <= matrix.shape[1]
            free.append((matrix.T if by_label else matrix).ravel())
        return Parameters((block,), np.concatenate(free))

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        maps, arrays = self.feature_map.to_file()
        arrays |= {f"parameters_{k}": part for k, part in enumerate(self.parameters.arrays())}
        arrays |= packed("labels", self.targets.features) | packed("mean", self.mean)
        arrays["frequencies"] = self.frequencies
        arrays |= packed("own_weights", self.own_weights) | packed("cutoffs", self.cutoffs)
        arrays |= (
            {} if self.training_rows is None else nested("rows", self.training_rows.to_arrays())
        )
        header: dict[str, Any] = {
            "classes": self.classes.tolist(),
            "classes_dtype": self.classes.dtype.str,
            "closer": None if self.targets.closer is None else self.targets.closer.tolist(),
            "n_rows": self.n_rows,
            "batches": self.batches,
            "backend": self.backend,
            "calibration": to_plain(self.calibration),
            "columns": to_plain(self.columns),
            "outcome": to_plain(self.record),
        }
        header |= {} if self.decision == "hamming" else {"decision": self.decision}
        of_labels, own = self.label_encoder.to_file() if self.label_encoder else (None, {})
        return header | maps | {"label_encoder": of_labels}, arrays | nested("label_encoder", own)

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        classes = np.array(header["classes"], header["classes_dtype"])
        features = unpacked("labels", arrays)
        closer = None if header["closer"] is None else np.array(header["closer"], np.int64)
        targets = Targets(features, sparse.eye_array(classes.size, format="csr"), closer)
        feature_map, of_labels = FeatureMap.from_file(header, arrays), header["label_encoder"]
        record = FitRecord.from_file(header["outcome"], LabelSettings)

        # Kernels do not check their indices, so every shape is held against the model's own.
        like = _blank_model(feature_map, targets, record.settings).zero(DOUBLE)
        parts = [arrays[f"parameters_{k}"] for k in range(len(like.arrays()))]
        own, cutoffs = unpacked("own_weights", arrays), arrays.get("cutoffs")
        wanted = (classes.size, feature_map.width) if record.settings.per_label else ()
        if np.shape(own) != wanted or isinstance(own, np.ndarray):
            raise ValueError("The labels' own weights do not fit the model.")
        if cutoffs is not None and cutoffs.shape != classes.shape:
            raise ValueError("The cut-offs do not fit the labels.")
        return cls(
            feature_map.encoder,
            feature_map.kernel_map,
            arrays.get("mean"),
            of_labels and Encoder.from_file(of_labels, inside("label_encoder", arrays)),
            classes,
            targets,
            like.checked(parts),
            from_plain(Calibration, header["calibration"]),
            arrays["frequencies"],
            header["n_rows"],
            from_plain(LabelColumns, header["columns"]),
            header["backend"],
            record,
            LabelledRows.from_arrays(inside("rows", arrays), feature_map.encoder, classes),
            tuple(header.get("batches", ())),
            own,
            header.get("decision", "hamming"),
            cutoffs,
        )
