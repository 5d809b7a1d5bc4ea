"""Events as the driver fits them."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, numbered
from coembed.core.certificate import LOW_RANK, Certificate, ProgressCallback, joined
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import data_log
from coembed.solvers.baselines import solve_by
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution
from coembed.tables.names import plain
from coembed.tasks.triples.dataset import EventData
from coembed.tasks.triples.evaluation import read_test
from coembed.tasks.triples.fitted import FittedEvents
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.settings import TripleSettings
from coembed.tasks.triples.paths.mix import EVEN_MIX, MixedPaths, graph_of
from coembed.tasks.triples.paths.shortlist import Shortlist
from coembed.tasks.triples.paths.term import PATHS, PathTerm
from coembed.tasks.triples.problems.base import Fit, TripleProblem
from coembed.tasks.triples.problems.catalogue import problem_of
from coembed.tasks.triples.problems.factored import Pairwise
from coembed.tasks.triples.problems.unfolding import Unfolding
from coembed.tasks.triples.search_space import TripleSpace, TripleTrial
from coembed.tasks.triples.settings import (
    candidate_settings,
    is_large,
    open_settings,
    ranks_asked,
    starts_and_challenger,
)
from coembed.tasks.triples.validation import HeldOutEvents, held_out, hidden_events, metric_of
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.search import RankBudget
from coembed.training.task import Task, advise, solve_within_rank, warn_of_stop

_LEAST_VALIDATION_EVENTS = 12
_FEW_ENTITIES = 200  # No rank of theirs takes long.
_SHARE_FOR_PATHS = 0.35
_ROUGH_TOL, _PROBE_TOL = 0.02, 0.003
_RAISE_OF_LAM = 1.1


class EventTask(Task[TripleSettings, Fit, FittedEvents]):
    """A context recommender's events, or links with relations."""

    unit = "rows"

    def __init__(
        self, data: EventData, arguments: Arguments, previous: FittedEvents | None
    ) -> None:
        super().__init__(arguments, previous)
        _check_events(data)
        self.data, self._ranks = data, ranks_asked(arguments, data.events.n_columns)
        self._earlier_settings: TripleSettings | None = None
        self._cut: float | None = None  # A threshold that validation chose.
        self._built: TripleProblem | None = None
        self._searched = arguments.is_auto("lam")
        self._mix: FloatArray | None = None  # That validation chose.
        self._term: tuple[PathTerm, Certificate] | None = None  # Of all the data.
        self._earlier_term: PathTerm | None = None  # Stands in where the time runs out.

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        return self.data.rows, self.data.numbers, self.data.encoded_features

    def settings(self, options: Options) -> TripleSettings:
        earlier = self._earlier_settings
        return earlier or candidate_settings(self.data.events, self.arguments, searched=False)[0]

    def keep_choices(self, previous: FittedEvents) -> None:
        self._earlier_settings = previous.record.settings
        self._cut = previous.cut if previous.record.trials else None
        self._searched = bool(previous.record.trials)
        if previous.paths is not None:  # A new relation gets the typical mix.
            old, mix = previous.data.ids[1].find(self.data.ids[1].ids), previous.paths.mix
            places = (2 * old[:, None] + [0, 1]).ravel().clip(-1)
            self._mix = np.vstack([mix, np.median(mix, axis=0)])[places]
            self._earlier_term = previous.paths.term.renumbered(places)

    def search_space(self, options: Options) -> TripleSpace | None:
        events, arguments = self.data.events, self.arguments
        starts, challenger = starts_and_challenger(events, arguments)
        if (validation := _hold_out(self.data, arguments.validation, options.seed)) is None:
            return None
        growth = float(np.sum(events.marks > 0) / np.sum(validation[0].marks > 0))
        axes, metric = open_settings(events, arguments), metric_of(arguments.metric, events.graph)
        cap = max(self._ranks) if self._ranks else None
        paths = self._paths_for(*validation, starts[0].paths, options) if starts[0].paths else None
        axes += ["penalty"] * (challenger is not None)
        axes += ["paths"] * (paths is not None and arguments.is_auto("paths"))
        space = TripleSpace(*validation, starts, axes, metric, cap, growth, options.deadline)
        space = replace(space, paths=paths, challenger=challenger)
        unfolded = starts[0].penalty == "unfolding"
        if paths and unfolded and not cap and events.sizes[0] > _FEW_ENTITIES:
            space.limit_ranks(starts[0], replace(options, tol=_PROBE_TOL), is_large(events))
        return space

    def _paths_for(
        self, rest: Events, judged: HeldOutEvents, longest: int, options: Options
    ) -> tuple[PathTerm, Shortlist]:
        """Fit the paths once for all trials, in part of the time that is left."""
        now, graph = time.monotonic(), graph_of(rest)
        options = replace(options, deadline=now + (options.deadline - now) * _SHARE_FOR_PATHS)
        data_log.info(f"Weighing paths of up to {longest} relations.")
        if rest is self.data.events:
            term = (found := PathTerm.fit(graph, longest, options))[0]
            self._term = found if found[1].status == "optimal" else None
        else:
            term = PathTerm.fit(graph, longest, replace(options, tol=_ROUGH_TOL))[0]
        self._earlier_term = term
        # An entity with neither facts nor features would be unknown to a model of these facts.
        placed = (graph.degrees > 0) | (rest.features[0] is not None)
        return term, Shortlist.of(judged, graph, term, placed, options.seed)

    def rank_budget(self, space: TripleSpace) -> RankBudget | None:
        unfolded = (own for own in space.starts() if own.penalty == "unfolding")
        if self._ranks or (settings := next(unfolded, None)) is None:
            return None
        return RankBudget(space.trial_rank(settings), (), ())

    def lam_divisor(self, settings: TripleSettings) -> float:
        return 30 if settings.thresholded else 4  # The first direction only sets a threshold.

    def adopt(
        self, space: TripleSpace, winner: TripleTrial, settings: TripleSettings, options: Options
    ) -> Fit:
        # Links still to be found were trained on as negatives, so a learned threshold is too high.
        if (negative := self.data.events.unlisted_are_negative) or not settings.thresholded:
            self._cut = space.held_out.best_cut(space.scores(winner), not negative)
        self._mix = winner.paths.mix if winner.paths else None
        return winner.fit

    def warm_start(
        self, previous: FittedEvents, settings: TripleSettings, options: Options
    ) -> Fit | None:
        return previous.fit if _alike(previous, self.data, settings) else None

    def restored(self, arrays: Arrays, settings: TripleSettings) -> Fit:
        return self.problem(settings).check(numbered("array", arrays))

    def problem(self, settings: TripleSettings) -> TripleProblem:
        if self._built is None or self._built.assembly.settings != settings:
            self._built = problem_of(self.data.events, settings)
        return self._built

    def max_rank(self, settings: TripleSettings) -> int:
        return max(self._ranks) if self._ranks else self.problem(settings).default_rank()

    def solve(
        self,
        settings: TripleSettings,
        lam: float,
        start: Fit | None,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Fit]:
        problem, how = self.problem(settings), (self.arguments.solver, self.arguments.init)
        if settings.paths and self._term is None:
            graph = graph_of(self.data.events)
            self._term = PathTerm.fit(graph, settings.paths, options, self._earlier_term)
        if self.arguments.solver != "auto" and isinstance(problem, Pairwise):
            found: Solution[Any] = solve_by(
                *how, problem.objective, lam, options, report, self._ranks
            )
            solution = replace(found, point=problem.fit_of(found.point))
        elif self._searched and isinstance(problem, Unfolding) and not self._ranks:
            solution = solve_within_rank(problem, lam, start, options, report, _RAISE_OF_LAM)
        else:
            solution = problem.solve(lam, start, options, report)
        if settings.paths and self._term is not None:
            whole = joined({LOW_RANK: solution.certificate, PATHS: self._term[1]})
            late = solution.out_of_time or options.late
            solution = replace(solution, certificate=whole, out_of_time=late)
        if solution.certificate.gap is not None:
            advise(solution, options)
        elif solution.out_of_time:
            warn_of_stop("max_time")
        elif settings.paths and self._term is not None:
            advise(replace(solution, certificate=self._term[1]), options)
        return solution

    def fitted(self, solution: Solution[Fit], record: FitRecord[TripleSettings]) -> FittedEvents:
        self.data.events.derived.clear()
        fitted, own = FittedEvents(self.data, solution.point, record, 0.0), record.settings
        if own.paths and self._term is not None:
            graph = graph_of(self.data.events)
            mix = np.tile(EVEN_MIX, (graph.n_relations, 1)) if self._mix is None else self._mix
            fitted = replace(fitted, paths=MixedPaths(graph, self._term[0], mix))
        elif not (fitted.rank or own.frequency or own.recency or solution.out_of_time):
            warn(
                f"At lam={record.lam:g} the model has rank 0, so all queries rank alike. Lower it.",
                DataWarning,
            )
        return replace(fitted, cut=fitted.training_cut() if self._cut is None else self._cut)


def _check_events(data: EventData) -> None:
    events = data.events
    if not np.any(events.marks > 0):
        raise InputError(
            "No row is a link or a like, so there is nothing to learn. Check the labels, the "
            "weights and positive_threshold."
        )
    if not events.unlisted_are_negative and not np.any(events.marks < 0):
        raise InputError(
            "With unlisted='unknown' some rows must be marked as negatives, and none is. Add such "
            "rows, or use unlisted='negative'."
        )


def _alike(previous: FittedEvents, data: EventData, settings: TripleSettings) -> bool:
    """Say whether an earlier fit's arrays mean the same for these data and settings."""

    def shape_of(own: TripleSettings, of: EventData) -> tuple[object, ...]:
        widths = [each and each.matrix.shape[1] for each in of.encoded_features]
        terms = own.frequency, own.recency, own.embeds_null, own.frees_threshold, own.biases
        return own.penalty, terms, widths, of.source.graph

    same = shape_of(previous.record.settings, previous.data) == shape_of(settings, data)
    pairs = zip(previous.data.ids, data.ids, strict=False)
    return same and all(
        np.array_equal(new.find(old.ids), np.arange(len(old))) for old, new in pairs
    )


def _hold_out(data: EventData, scheme: Any, seed: int) -> tuple[Events, HeldOutEvents] | None:
    """Return what to run trials on and judge them by, if there is enough."""
    events, names = data.events, data.source.names
    groups = {plain(name) + end: k for k, name in enumerate(names) for end in ("s", "")}
    group = groups.get(plain(scheme)) if isinstance(scheme, str) else None
    named = isinstance(scheme, str) and (scheme.isalpha() or group is not None)
    if not named or (scheme not in ("random", "time") and group is None and Path(scheme).exists()):
        test = read_test(data, data.ids, scheme, "validation", exclude_seen=True)
        if test.n_seen == test.n_positives:
            raise InputError(
                f"{test.source}: validation needs rows that are not in the training data, and has "
                "none. Give other rows, or use validation='random'."
            )
        return events, test.held_out
    if scheme == "random" or (scheme == "time" and events.times is not None):
        group = None
    elif group is None or events.features[group] is None:
        raise InputError(
            f"validation={scheme!r} cannot be used. Give 'random', 'time' if there is a column of "
            "times, the name of a column that has features, or a table."
        )
    hidden = hidden_events(events, scheme if group is None else group, seed)
    hidden &= (events.marks > 0) | (not events.unlisted_are_negative)
    if min(np.sum(events.marks[part] > 0) for part in (hidden, ~hidden)) < _LEAST_VALIDATION_EVENTS:
        return None
    filtered = (events.marks > 0) & (events.graph or events.n_columns == 1)
    return events.take(~hidden), held_out(events, hidden, filtered, seed)
