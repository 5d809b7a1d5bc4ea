"""The weights of paths: one convex problem for each relation and direction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import DOUBLE, Arrays, FloatArray, IntArray
from coembed.core.certificate import Certificate
from coembed.core.parallel import run_chunks
from coembed.solvers.answer_regression import AnswerRegression
from coembed.solvers.certify import Bounds
from coembed.solvers.options import Options
from coembed.tasks.triples.paths.graph import LONGEST, N_OWN_PRIORS, Graph

PATHS = "paths"  # Its name among the certificate's parts.

MOST_TYPES = 300
# Saved certificates depend on these.
_MOST_EXAMPLES = 40_000
_RIDGE_OF_COUNTS, _RIDGE_OF_OWN_PRIORS = 50.0, 0.3
_RIDGE_BY_LENGTH = np.array([0.3, 0.5, 0.5, 1.0])


@dataclass(frozen=True, eq=False)
class PathTerm:
    """Relation r has the rows ``starts[r]:starts[r + 1]`` of `types` and of their `weights`."""

    starts: IntArray
    types: IntArray  # (types, LONGEST), as `Graph.likely_types` returns them.
    weights: FloatArray
    prior_weights: FloatArray  # (relations, columns of `Graph.priors`)

    @classmethod
    def fit(
        cls, graph: Graph, longest: int, options: Options, earlier: Self | None = None
    ) -> tuple[Self, Certificate]:
        """Choose each relation's types, and solve for them.

        Those that the deadline cuts off keep what they had in an `earlier` term, or else nothing.
        """
        n_priors = graph.n_relations + N_OWN_PRIORS

        def fit_one(relation: int) -> tuple[IntArray, FloatArray, Bounds]:
            late = options.late
            types = graph.likely_types(relation, longest, 0 if late else MOST_TYPES)
            weights: FloatArray = np.zeros(n_priors + len(types))
            problem = problem_of(graph, relation, types)
            if problem is not None and not late:
                weights = problem.solve(options.tol / 2, options.deadline)
            if problem is not None and earlier is not None and options.late:
                types, own = earlier.of_relation(relation)
                weights = np.append(earlier.prior_weights[relation], own)
                problem = problem_of(graph, relation, types)
            return types, weights, _bounds(problem, weights)

        types, weights, bounds = zip(*run_chunks(fit_one, range(graph.n_relations)), strict=True)
        term = cls(
            np.cumsum([0, *map(len, types)], dtype=np.int64),
            np.vstack(types),
            np.concatenate([own[n_priors:] for own in weights]),
            np.array([own[:n_priors] for own in weights]),
        )
        return term, _summed(list(bounds), options.tol)

    def of_relation(self, relation: int) -> tuple[IntArray, FloatArray]:
        """Return a relation's types and their weights."""
        own = slice(*self.starts[relation : relation + 2])
        return self.types[own], self.weights[own]

    def renumbered(self, places: IntArray) -> Self:
        """Return the term for relations that had the numbers `places`, or -1 if they are new."""
        size, known = len(self.prior_weights), places >= 0
        numbers = np.append(np.full(size, -2, np.int32), np.int32(-1))  # The last ends a type.
        numbers[places[known]] = np.flatnonzero(known)
        types, weights = [], []
        for place in places:
            own = self.of_relation(place) if place >= 0 else (self.types[:1], np.zeros(1))
            kept = (numbers[own[0]] > -2).all(axis=1)
            types.append(numbers[own[0][kept]])
            weights.append(own[1][kept])
        columns = np.append(places, np.arange(size, size + N_OWN_PRIORS))
        priors = np.pad(self.prior_weights, (0, 1))[np.ix_(places, columns)]
        starts = np.cumsum([0, *map(len, types)], dtype=np.int64)
        return type(self)(starts, np.vstack(types), np.concatenate(weights), priors)

    def certify(self, graph: Graph, tol: float) -> Certificate:
        """Return the objective on `graph`, and a lower bound on the least one for these types."""

        def bounds(relation: int) -> Bounds:
            types, weights = self.of_relation(relation)
            whole = np.append(self.prior_weights[relation], weights)
            return _bounds(problem_of(graph, relation, types), whole)

        return _summed(run_chunks(bounds, range(graph.n_relations)), tol)

    def evidence(
        self, graph: Graph, relation: int, sources: IntArray
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
        """Yield places in `sources`, entities, and the scores of single steps and of the others."""
        (types, weights), first = self.of_relation(relation), 0
        direct = (types >= 0).sum(axis=1) == 1
        both = np.column_stack([weights * direct, weights * ~direct])
        for reach in graph.reach(relation, types, sources):
            counts = np.diff(reach.starts)
            rows = first + np.arange(counts.size).repeat(counts)
            yield rows, reach.targets, reach.evidence @ both
            first += counts.size

    def to_arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_relations: int) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError. Kernels do not check indices."""
        starts, types = arrays["starts"], arrays["types"]
        weights = arrays["weights"], arrays["prior_weights"]
        shapes = [(n_relations + 1,), (weights[0].size, LONGEST), (weights[0].size,)]
        shapes.append((n_relations, n_relations + N_OWN_PRIORS))
        if not (
            [own.shape for own in (starts, types, *weights)] == shapes
            and starts.dtype == np.int64
            and types.dtype == np.int32
            and all(own.dtype == DOUBLE and np.isfinite(own).all() for own in weights)
            and (starts[0], starts[-1]) == (0, len(types))
            and np.all(np.diff(starts) > 0)
            and np.all((types >= -1) & (types < n_relations))
            and not np.any((types[:, :-1] < 0) & (types[:, 1:] >= 0))
        ):
            raise ValueError("The paths do not fit the model.")
        return cls(starts, types, *weights)


def problem_of(graph: Graph, relation: int, types: IntArray) -> AnswerRegression | None:
    """Return the problem on as many of a relation's facts as one batch holds, if it has any."""
    if not (rows := graph.examples(relation)[:_MOST_EXAMPLES]).size:
        return None
    reach = next(graph.reach(relation, types, graph.facts[rows, 0], graph.facts[rows, 2]))
    facts = graph.facts[rows := rows[: reach.starts.size - 1]]
    sources, groups = np.unique(facts[:, 0], return_inverse=True)
    ridges = np.repeat([_RIDGE_OF_COUNTS, _RIDGE_OF_OWN_PRIORS], [graph.n_relations, N_OWN_PRIORS])
    return AnswerRegression(
        graph.priors(relation),
        graph.priors_without(relation, facts),
        reach.evidence,
        reach.starts,
        reach.targets,
        graph.answers(sources, relation),
        groups,
        graph.weights[rows] / graph.weights.mean(),  # So that their unit does not matter.
        np.append(ridges, _RIDGE_BY_LENGTH[(types >= 0).sum(axis=1)]),
    )


def _bounds(problem: AnswerRegression | None, weights: FloatArray) -> Bounds:
    if problem is None:  # Nothing is left but a ridge.
        return Bounds(float(weights @ weights) / 2, 0.0, "exact", 0.0)
    return problem.certify(weights)


def _summed(parts: list[Bounds], tol: float) -> Certificate:
    sums = math.fsum(p.objective for p in parts), math.fsum(p.lower_bound for p in parts)
    return Bounds(*sums, "exact", 0.0).judged(tol, "budget")
