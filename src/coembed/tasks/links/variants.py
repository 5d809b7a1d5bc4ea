"""What differs between links with relations and without."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.certificate import ProgressCallback, Verification
from coembed.core.errors import InputError
from coembed.evaluation.ranking import METRICS
from coembed.solvers.options import Options
from coembed.tasks.links.plain_graph import FittedPlainGraph, PlainGraphSummary
from coembed.tasks.links.plain_task import PlainTask, fit_paths, with_paths
from coembed.tasks.links.reading import graph_features
from coembed.tasks.pairs import update as pairs
from coembed.tasks.pairs.answers import PairAnswers
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.requests import read_pairs
from coembed.tasks.pairs.summary import PairSummary
from coembed.tasks.pairs.verification import verify
from coembed.tasks.triples import update as triples
from coembed.tasks.triples.answers import EventAnswers
from coembed.tasks.triples.dataset import EventData
from coembed.tasks.triples.fitted import FittedEvents
from coembed.tasks.triples.paths.explanation import Reason, other, table_of, unknown_id
from coembed.tasks.triples.summary import EventSummary
from coembed.tasks.triples.task import EventTask
from coembed.tasks.triples.validation import metric_of
from coembed.training.batches import Batch
from coembed.training.parameters import Arguments, check_arguments
from coembed.training.task import Task

FittedLinks = FittedPairs | FittedEvents


def task_of(
    data: Dataset | EventData, arguments: Arguments, previous: FittedLinks | None
) -> Task[Any, Any, Any]:
    """Return the fit of `data`. A `previous` model of the other variant is no start for it."""
    if isinstance(data, Dataset):
        return PlainTask(data, arguments, previous if isinstance(previous, FittedPairs) else None)
    return EventTask(data, arguments, previous if isinstance(previous, FittedEvents) else None)


@dataclass(frozen=True, eq=False)
class PairLinks:
    """Links between two sets, or within one. Features are of sources, targets and relations."""

    state: FittedPairs
    unknown: str
    summary = PairSummary
    penalty = None

    @property
    def longest_path(self) -> int:
        return 0

    @property
    def ranks(self) -> tuple[int, ...]:
        return (self.state.rank,)

    def points(self, side: int) -> FloatArray:
        return self.state.points(side)

    def _of_sides(self, features: Sequence[Any]) -> Sequence[Any]:
        if any(each is not None for each in features[2:]):
            raise InputError("This model has no relations. Leave out relation_features.")
        return features[:2]

    def answers(self, *features: Any, side: str = "target") -> PairAnswers:
        return PairAnswers.of(self.state, self.unknown, *self._of_sides(features)).ranking(side)

    def evaluate(
        self, features: Sequence[Any], test: Any, y: Any, k: int, exclude_seen: bool, known: Any
    ) -> dict[str, Any]:
        if known is not None:
            raise InputError("known= is for links with relations. Leave it out.")
        return self.answers(*features).evaluate(test, y, k, exclude_seen, METRICS, decisions=True)

    def score(self, test: Any, y: Any, metric: str) -> float:
        return self.answers().score(test, y, metric)

    def verify(self, data: Any, y: Any) -> Verification:
        return verify(self.state, data, y)

    def update(self, batch: Batch, arguments: Arguments, report: ProgressCallback) -> FittedLinks:
        batch = replace(batch, features=self._of_sides(batch.features))
        return pairs.update(self.state, batch, arguments, report)

    def explain(self, ids: Sequence[Any], reasons: int | None) -> pl.DataFrame:
        view, places = self.state.view, []
        sides = view.queries, view.targets
        for role, own, asked in zip(view.roles, sides, read_pairs(view, [tuple(ids)]), strict=True):
            places.append(int(own.find(asked)[0]))
            if places[-1] < 0:
                raise unknown_id(role, asked[0])
        score = self.answers().score_pairs([tuple(ids)])["score"][0]
        if view.data.pairs.one_set and places[0] == places[1]:
            return table_of([other("no self-links", score)], reasons)
        return table_of(self._reasons(*places) or [other("low rank", score)], reasons)

    def _reasons(self, source: int, target: int) -> list[Reason]:
        return []


@dataclass(frozen=True, eq=False)
class PlainGraphLinks(PairLinks):
    """Links within one set, with paths."""

    state: FittedPlainGraph
    summary = PlainGraphSummary

    @property
    def longest_path(self) -> int:
        return self.state.paths.longest

    def _reasons(self, source: int, target: int) -> list[Reason]:
        return self.state.reasons(source, target)

    def verify(self, data: Any, y: Any) -> Verification:
        return self.state.verify(data, y)

    def update(self, batch: Batch, arguments: Arguments, report: ProgressCallback) -> FittedLinks:
        state, seconds = self.state, math.inf if arguments.max_time is None else arguments.max_time
        options = Options(tol=arguments.tol, deadline=time.monotonic() + seconds)
        batch = replace(batch, features=self._of_sides(batch.features))
        if (low_rank := pairs.update(state.low_rank, batch, arguments, report)) is state.low_rank:
            return state
        old, loss = state.paths, state.record.settings.loss
        paths = fit_paths(low_rank.data, old.longest, loss, options, old.term)
        return with_paths(low_rank, *paths, old.mix if state.record.trials else None)


@dataclass(frozen=True, eq=False)
class GraphLinks:
    """A knowledge graph, whose sources and targets are one set."""

    state: FittedEvents
    unknown: str
    summary = EventSummary

    @property
    def penalty(self) -> str:
        return self.state.record.settings.penalty

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.state.ranks

    @property
    def longest_path(self) -> int:
        return self.state.record.settings.paths

    def explain(self, ids: Sequence[Any], reasons: int | None) -> pl.DataFrame:
        return self.answers().explain(tuple(ids), reasons)

    def points(self, side: int) -> FloatArray:
        return self.state.target_points

    def answers(self, *features: Any, side: str = "target") -> EventAnswers:
        check_arguments(unknown=self.unknown)
        data = self.state.data
        given = data.usable(graph_features(data.source, *features)) if features else ()
        return EventAnswers(self.state, self.unknown, given, side)

    def evaluate(self, features: Sequence[Any], *how: Any) -> dict[str, Any]:
        return self.answers(*features).evaluate(*how)

    def score(self, test: Any, y: Any, metric: str) -> float:
        return self.answers().score(test, y, *metric_of(metric, graph=True))

    def verify(self, data: Any, y: Any) -> Verification:
        return self.state.verify(data, y)

    def update(self, batch: Batch, arguments: Arguments, report: ProgressCallback) -> FittedLinks:
        batch = replace(batch, features=graph_features(self.state.data.source, *batch.features))
        return triples.update(self.state, batch, arguments, report)
