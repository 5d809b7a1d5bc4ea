"""The objective for pairs of objects that have indicators, features, or both."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from coembed.core.arrays import BoolArray, FloatArray, IntArray, SparseRows, sparse_rows
from coembed.core.codec import saved_as
from coembed.features.side_features import EncodedFeatures
from coembed.linalg.blocks import contiguous
from coembed.linalg.dense import multiply, whitener
from coembed.linalg.features import DenseFeatures, Features, Indicators, Joined, features_of
from coembed.linalg.ridge import ridge_regression
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.losses.base import Loss
from coembed.models.alignment import frequency_indicators
from coembed.models.base import Model
from coembed.models.distance import Distance
from coembed.models.embedding import Embedding
from coembed.models.free import FreeTerm
from coembed.models.parameters import Factors, Parameters
from coembed.objective.assembly import (
    FREE_SCALE,
    ModelSpec,
    closer_constraints,
    threshold_terms,
    two_set_model,
    with_null,
)
from coembed.objective.catalogue import LOSSES
from coembed.objective.objective import Objective
from coembed.objective.sharded import sharded_loss
from coembed.objective.spread_squared import squared_loss

_NEARLY_EXACT = 100.0  # The weight of a row that features alone have to match.


@saved_as(
    "confidence frequency_exponent weight_exponent ridge query_feature_weight "
    "target_feature_weight * term_settings? new_target_gain? half_life? whitening? whitened_gain?"
)
@dataclass(frozen=True, kw_only=True)
class PairSettings(ModelSpec):
    """Everything but `lam` that defines the objective for given pairs.

    A link of weight w counts ``confidence * w ** weight_exponent`` times in the loss. A feature
    weight runs from 0, for indicators alone, to 1, for features alone. `term_weights` weigh the
    score terms; any weight above 0 adds its term's own problem, which `term_settings` define.
    Terms give nothing to a target that is known by features alone, so `new_target_gain` multiplies
    its embedding instead. Where features have no weight, each direction of that embedding is also
    divided by the power `whitening` of its relative length, and multiplied by `whitened_gain`.
    """

    confidence: float = 1.0
    frequency_exponent: float = 0.0
    weight_exponent: float = 1.0
    ridge: float = 0.0
    query_feature_weight: float = 0.0
    target_feature_weight: float = 0.0
    term_weights: dict[str, float] = field(default_factory=dict)
    term_settings: dict[str, dict[str, float]] = field(default_factory=dict)
    new_target_gain: float = 1.0
    # In days, if times are dates. The data's weights have it already.
    searched_half_life: float = 0.0
    whitening: float = 0.0
    whitened_gain: float = 1.0

    @property
    def feature_weights(self) -> tuple[float, float]:
        return self.query_feature_weight, self.target_feature_weight


@dataclass(frozen=True, eq=False)
class Pairs:
    """`marks` stores a link's weight, -1 for a must-not-link, and 0 for an unknown pair.

    Objects of `closer` are numbered with the queries first and the targets after them.
    """

    marks: SparseRows
    described: tuple[EncodedFeatures | None, EncodedFeatures | None] = (None, None)
    unlisted_are_negative: bool = True
    one_set: bool = False
    symmetric: bool = False  # Then `marks` is too.
    closer: IntArray | None = None

    @cached_property
    def links(self) -> Pattern:
        return Pattern.of(self.marks).where(self.marks.data > 0)

    @cached_property
    def likes(self) -> SparseMatrix:
        """The links with their weights."""
        return SparseMatrix(self.links, self.marks.data[self.marks.data > 0])

    @cached_property
    def seen(self) -> Pattern:
        """The pairs whose answer is known."""
        return Pattern.of(self.marks).where(self.marks.data != 0)

    @cached_property
    def counts(self) -> tuple[IntArray, IntArray]:
        """How many links each query and each target has, with any that are on workers alone."""
        return self.links.counts, self.links.column_counts

    @property
    def in_model(self) -> "Pairs":
        """What a model that was fitted on these pairs holds of them."""
        return self

    def loss_elsewhere(self, settings: PairSettings) -> Loss | None:
        """Return the loss, if workers hold the pairs and `marks` is only a sample."""
        return None

    @cached_property
    def trained(self) -> tuple[BoolArray, BoolArray]:
        """Who is in the objective: all but those known only by features.

        Their pairs would all count as negatives, which would teach that being new is bad.
        """
        n_queries = self.seen.shape[0]
        used = np.append(self.seen.counts, self.seen.column_counts) > 0
        if self.closer is not None:
            used[self.closer] = True
        queries, targets = used[:n_queries], used[n_queries:]
        if self.one_set:
            queries = targets = queries | targets
        first, second = self.described
        return (
            queries | (True if first is None else ~first.present),
            targets | (True if second is None else ~second.present),
        )


@dataclass(frozen=True, eq=False)
class SideBasis:
    """The trained objects as ``[sqrt(1 - weight) indicators, sqrt(weight) features]``."""

    trained: BoolArray
    indicators: Indicators
    described: EncodedFeatures | None
    weight: float
    level: float = 1.0  # Scales the embeddings of objects that are known by features alone.
    whitening: tuple[float, float] = 0.0, 1.0  # A power and a gain, for those, at weight 0.

    @cached_property
    def _attributes(self) -> Features:
        if self.described is None:
            raise ValueError("This side has no features.")
        return features_of(self.described.matrix[np.flatnonzero(self.trained)] * self._root)

    @property
    def _root(self) -> float:
        return math.sqrt(self.weight or 1.0)

    @cached_property
    def features(self) -> Features:
        if self.weight == 0:
            return self.indicators
        if self.weight == 1:
            return self._attributes
        own = Indicators(self.indicators.scale * math.sqrt(1 - self.weight))
        return Joined((own, self._attributes))

    def _regress(self, points: FloatArray, deadline: float = math.inf) -> FloatArray:
        """Return the features' rows of the least parameters that give trained objects `points`."""
        spread = self.indicators.scale**2 * (1 - self.weight)
        weights = 1 / np.maximum(spread, 1 / _NEARLY_EXACT)
        return ridge_regression(self._attributes, points, weights, deadline)

    def projection(self, rows: FloatArray) -> FloatArray:
        """Return the matrix that embeds an object known by features alone, given parameters.

        At the optimum it is a ridge regression of embeddings on features. So where the features
        have no weight, that regression takes its place.
        """
        if self.weight == 0:
            to_points = self._regress(self.indicators.product(rows))
            power, gain = self.whitening
            if power:
                to_points = multiply(to_points, gain * whitener(rows, power))
        else:
            to_points = rows[len(rows) - self._attributes.shape[1] :]
        return to_points * (self._root * self.level)

    def points(self, rows: FloatArray) -> FloatArray:
        """Embed every object, given this side's parameters."""
        own = self.features.product(rows)
        if self.described is None or self.trained.all():
            return own
        points = np.empty((self.trained.size, rows.shape[1]), rows.dtype)
        others = features_of(self.described.matrix[np.flatnonzero(~self.trained)])
        points[self.trained], points[~self.trained] = own, others.product(self.projection(rows))
        return points

    def rows_for(self, points: FloatArray, deadline: float = math.inf) -> FloatArray:
        """Undo `points`, as nearly as the features and the time allow."""
        points = points if self.trained.all() else points[self.trained]
        if self.weight == 0:
            return self.indicators.inverse.product(points)
        shared = self._regress(points, deadline)
        if self.weight == 1:
            return shared
        rest = self.indicators.inverse.product(points - self._attributes.product(shared))
        return np.vstack([rest / math.sqrt(1 - self.weight), shared])


@dataclass(frozen=True, eq=False)
class PairObjective:
    """The objective of some pairs at some settings, and what its parameters mean."""

    pairs: Pairs
    settings: PairSettings

    @property
    def shared(self) -> bool:
        """Whether an object has one embedding for both its roles."""
        return self.pairs.symmetric and self.settings.geometry == "distance"

    @cached_property
    def sides(self) -> tuple[SideBasis, SideBasis]:
        counts, settings = self.pairs.counts, self.settings
        trained, described = self.pairs.trained, self.pairs.described
        scales = (
            frequency_indicators(counts[k][trained[k]] * 1.0, settings.frequency_exponent)
            for k in (0, 1)
        )
        queries, targets = map(SideBasis, trained, scales, described, settings.feature_weights)
        if settings.loss == "squared" and described[1] is not None and targets.weight < 1:
            # Features yield a typically popular target, and a crowd of those would push out the
            # known ones. Scores grow with popularity, so scale them to that of a rare target.
            own = counts[1][trained[1]] + 1
            targets = replace(targets, level=min(float(np.quantile(own, 0.25) / own.mean()), 1.0))
        level = targets.level * settings.new_target_gain
        whitening = settings.whitening, settings.whitened_gain
        targets = replace(targets, level=level, whitening=whitening)
        return queries, queries if self.shared else targets

    @cached_property
    def model(self) -> Model:
        (queries, targets), terms = (side.features for side in self.sides), []
        n_queries, n_targets = queries.shape[0], targets.shape[0]
        if self.settings.biases:
            own = with_null(Indicators(np.ones(n_targets)), self.settings)
            terms.append(FreeTerm(DenseFeatures(np.ones((n_queries, 1))), own))
        terms += threshold_terms(queries, n_targets, self.settings)
        return two_set_model(queries, targets, terms, self.settings, self.shared)

    def objective(self) -> Objective:
        model, triples, closer = self.model, self.pairs.closer, None
        if triples is not None and isinstance(model, Distance):
            places = np.cumsum(np.concatenate(self.pairs.trained)) - 1
            objects = Joined((model.queries, model.targets), stacked=True)
            closer = closer_constraints(objects, places[triples])
        return Objective(model, self.loss(), self.settings.ridge, closer=closer)

    def loss(self) -> Loss:
        if (elsewhere := self.pairs.loss_elsewhere(self.settings)) is not None:
            return elsewhere
        settings, pairs = self.settings, self.pairs
        marks = pairs.marks.astype(np.float64)
        if not all(side.all() for side in pairs.trained):
            marks = marks[np.flatnonzero(pairs.trained[0])][:, np.flatnonzero(pairs.trained[1])]
            marks.sort_indices()
        linked, (n_queries, n_targets) = marks.data > 0, marks.shape
        marks.data[linked] = settings.confidence * marks.data[linked] ** settings.weight_exponent
        if settings.loss == "squared":
            # On one machine it is threaded by rows, which needs no partial sums by target.
            return squared_loss(SparseMatrix(Pattern.of(marks).where(linked), marks.data[linked]))
        cells, everyone = sparse.coo_array(marks), np.arange(n_queries)
        ignored = [everyone] if pairs.one_set and pairs.unlisted_are_negative else []  # Self-links.
        ignored += [np.full(n_queries, n_targets)] if settings.thresholded else []
        labels = sparse_rows(
            np.concatenate([cells.row, *(everyone for _ in ignored)]),
            np.concatenate([cells.col, *ignored]),
            np.append(cells.data, np.zeros(n_queries * len(ignored))),
            (n_queries, n_targets + settings.thresholded),
        )
        query_loss = settings.query_loss(n_targets)
        return sharded_loss(query_loss, labels, np.ones(n_queries), pairs.unlisted_are_negative)

    def _split(self, parameters: Parameters) -> Embedding:
        """Arrange parameters like an embedding: as that of each indicator and feature."""
        (block,), spec = parameters.blocks, self.settings
        n_own, n_other = (side.features.shape[1] for side in self.sides)
        rest = block.right[n_own:] if block.semidefinite and not self.shared else block.right
        n_biases = int(self.pairs.trained[1].sum()) * spec.biases
        queries = block.left[:n_own]
        if spec.frees_threshold:
            queries = np.column_stack([queries, FREE_SCALE * parameters.free[n_biases:]])
        return Embedding(queries, rest[:n_other], rest[n_other:], parameters.free[:n_biases])

    def embedding(self, parameters: Parameters) -> Embedding:
        """Embed every object. One that was not trained on gets the mean bias."""
        rows, (queries, targets) = self._split(parameters), self.sides
        biases = rows.biases
        if biases.size:
            biases = np.full(targets.trained.size, rows.biases.mean())
            biases[targets.trained] = rows.biases
        points = queries.points(rows.queries)
        others = points if self.shared else targets.points(rows.targets)
        return replace(rows, queries=points, targets=others, biases=biases)

    def vectors(self, embedding: Embedding, cut: float | None) -> tuple[FloatArray, FloatArray]:
        """Return vectors whose inner products are scores, or given a `cut`, margins over it.

        Margins compare across queries, and are the same both ways if links have no direction.
        """
        queries, targets = embedding.vectors(self.settings.geometry)
        if cut is None:
            return queries, targets
        if LOSSES[self.settings.loss].family in ("softmax", "ranking"):  # Blind to a query's level.
            targets = targets - targets[np.flatnonzero(self.pairs.trained[1])].mean(axis=0)
        if cut:
            queries = np.column_stack([queries, np.ones(len(queries), queries.dtype)])
            targets = np.column_stack([targets, np.full(len(targets), -cut, targets.dtype)])
        if self.pairs.symmetric:
            return np.hstack([queries, targets]) / 2, np.hstack([targets, queries])
        return queries, targets

    def projection(self, parameters: Parameters, side: int) -> FloatArray:
        """Return the matrix from a new query's (0) or target's (1) features to its embedding."""
        rows = self._split(parameters)
        return self.sides[side].projection((rows.queries, rows.targets)[side])

    def unwhitened(self, parameters: Parameters, points: FloatArray) -> FloatArray:
        """Return all targets' embeddings, later ones included, as they are without `whitening`."""
        side = self.sides[1]
        power, gain = side.whitening
        if not power:
            return points
        new = ~np.pad(side.trained, (0, len(points) - side.trained.size))
        plain, inverse = points.copy(), whitener(self._split(parameters).targets, -power) / gain
        plain[new] = points[new].astype(np.float64) @ inverse
        return plain

    def parameters_for(self, embedding: Embedding, deadline: float = math.inf) -> Parameters:
        """Undo `embedding`, to start from a fit with other objects or other scales."""
        queries, targets = self.sides
        left, rank = queries.rows_for(embedding.queries, deadline), embedding.targets.shape[1]
        right = np.vstack(
            [left if self.shared else targets.rows_for(embedding.targets, deadline), embedding.null]
        )
        biases = embedding.biases[targets.trained] if embedding.biases.size else embedding.biases
        free = np.concatenate([biases, np.asarray(left[:, rank:]).ravel() / FREE_SCALE])
        if self.settings.geometry == "alignment":
            return Parameters((Factors(contiguous(left[:, :rank]), right),), free)
        root = right if self.shared else np.vstack([left, right])
        return Parameters((Factors.of_root(root),), free)
