"""All that a fitted model of events knows, and its members of the model file."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, numbered, with_numbers
from coembed.core.certificate import Verification
from coembed.core.codec import from_plain, to_plain
from coembed.features.side_features import SideFeatures
from coembed.linalg.keys import find_rows
from coembed.storage.packing import inside, nested
from coembed.tables.ids import IdMap
from coembed.tasks.triples.dataset import EventData, EventSource
from coembed.tasks.triples.objective.events import Events
from coembed.tasks.triples.objective.settings import TripleSettings
from coembed.tasks.triples.paths.mix import EVEN_MIX, EVEN_ODDS, MixedPaths, graph_of
from coembed.tasks.triples.paths.term import PATHS
from coembed.tasks.triples.problems.base import Fit, TripleProblem
from coembed.tasks.triples.problems.catalogue import problem_of
from coembed.tasks.triples.problems.scores import Scores
from coembed.tasks.triples.validation import held_out
from coembed.training.record import FitRecord, first_difference, same_cut, unless_altered


@dataclass(frozen=True, eq=False)
class FittedEvents:
    """Scores are derived from the certified `fit`, so the two cannot disagree."""

    data: EventData
    fit: Fit
    record: FitRecord[TripleSettings]
    cut: float
    paths: MixedPaths | None = None

    @property
    def backend(self) -> str:
        return self.data.source.backend

    @cached_property
    def problem(self) -> TripleProblem:
        return problem_of(self.data.events, self.record.settings)

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.problem.ranks(self.fit)

    @property
    def rank(self) -> int:
        return max(self.ranks)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.problem, self.fit, self.problem.assembly.sides, self.cut, self.paths)

    @cached_property
    def target_points(self) -> FloatArray:
        asked = self.scores.asked(self.data.events.queries.keys[:1])
        return self.problem.points(self.fit, asked)[: len(self.data.ids[-1])]

    @property
    def path_columns(self) -> tuple[str, ...]:
        own = "penalty", "loss", "frequency_exponent", "mode_weights", "feature_weights"
        if not self.data.source.graph:
            return *own, "frequency", "recency"
        return *own, *["paths"] * any(trial.settings.paths for trial in self.record.trials)

    def sizes(self) -> dict[str, Any]:
        data, source, marks = self.data, self.data.source, self.data.events.marks
        n_liked = int(np.sum(marks > 0))
        if source.graph:
            own: dict[str, Any] = {
                "n_entities": len(data.ids[0]),
                "n_relations": len(data.ids[1]),
                "n_links": n_liked,
                "unlisted": "negative" if source.unlisted_are_negative else "unknown",
            }
        else:
            own = {
                "n_events": int(np.count_nonzero(marks)),
                "n_liked": n_liked,
                "n_queries": len(data.events.queries.keys),
                "n_values": dict(zip(source.names, map(len, data.ids), strict=True)),
            }
        return {
            "ranks": list(self.ranks),
            **own,
            "duplicates": source.rules.duplicates,
            "n_duplicates": data.n_merged,
            "columns": source.layout.chosen,
            "unused_columns": source.layout.unused,
        }

    def verify(self, rows: Any, labels: Any) -> Verification:
        """Trust nothing of the model but its fit and the problem that it claims to solve."""
        own, record = self.data.events, self.record
        read = self.data.read_alike(rows, "data", labels)
        given = self.data.without_rows().followed_by(read).events
        places = find_rows(own.rows, given.rows)
        shared = int(np.sum((places >= 0) & (np.sign(own.marks[places]) == np.sign(given.marks))))
        if shared < max(len(own.rows), len(given.rows)):
            reason = (
                f"This is not the training data: it has {len(given.rows) - shared:,} rows that "
                f"the model was not fitted on, and lacks {len(own.rows) - shared:,} that it was."
            )
            return Verification(False, record.certificate, None, reason)
        others = {PATHS: self.paths.term.certify(graph_of(given), record.tol)} if self.paths else {}
        result = record.verify(problem_of(given, record.settings), self.fit, others)
        return unless_altered(result, first_difference(self._derived(given)))

    def _derived(self, given: Events) -> dict[str, tuple[Any, Any]]:
        """Return what answers use and the objective does not, as stored and recomputed."""
        data, own = self.data, self.data.events
        found: dict[str, tuple[Any, Any]] = {"weights": (own.marks, given.marks)}
        if own.times is not None:
            found["times"] = own.times, given.times
        for side, ids, name in zip(data.features, data.ids, data.source.names, strict=True):
            found |= side.recomputed(ids, f"features of {name!r}")
        if not self.record.trials:  # Otherwise validation chose the cut and the mix.
            if self.paths is not None:
                found["weights of the mix"] = self.paths.mix - EVEN_MIX, 0 * self.paths.mix
            found["decision thresholds"] = same_cut(self.cut, self.training_cut())
        return found

    def training_cut(self) -> float:
        """Return the threshold that suits the training events, or 0 if the loss learns one."""
        if self.paths is not None:
            return EVEN_ODDS
        if self.record.settings.thresholded:
            return 0.0
        events = self.data.events
        everything = np.ones(len(events.rows), np.bool_)
        own = held_out(events, everything, ~everything, self.record.seed)
        return own.best_cut(replace(self.scores, cut=0.0), not events.unlisted_are_negative)

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        data = self.data
        header = {
            "events": to_plain(data.source),
            "outcome": to_plain(self.record),
            "cut": self.cut,
            "batches": list(data.batches),
        }
        arrays = {
            "rows": data.rows,
            **nested("numbers", data.numbers),
            **with_numbers("fit", self.fit),
            **(nested(PATHS, self.paths.to_arrays()) if self.paths else {}),
        }
        for column in range(len(data.ids) - data.source.graph):
            arrays |= data.ids[column].to_arrays(f"ids_{column}")
            about, own = data.features[column].to_file(f"features_{column}")
            header, arrays = header | about, arrays | own
        return header, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        record = FitRecord.from_file(header["outcome"], TripleSettings)
        data = _data_from(header, arrays)
        settings, paths = record.settings, None
        if (settings.paths or settings.penalty == "unfolding") and not data.source.graph:
            raise ValueError("These settings are for a graph.")
        if settings.paths:
            paths = MixedPaths.from_arrays(inside(PATHS, arrays), graph_of(data.events))
        fitted = cls(data, numbered("fit", arrays), record, float(header["cut"]), paths)
        fitted.problem.check(fitted.fit)
        return fitted


def _data_from(header: dict[str, Any], arrays: Arrays) -> EventData:
    """Check every index, since kernels do not."""
    source = from_plain(EventSource, header["events"])
    ids, features = list[IdMap](), list[SideFeatures]()
    for column in [0, 1, 0] if source.graph else range(len(source.names)):
        ids.append(IdMap.from_arrays(arrays, f"ids_{column}"))
        features.append(SideFeatures.from_file(header, arrays, f"features_{column}", len(ids[-1])))
    rows, numbers = arrays["rows"], inside("numbers", arrays)
    least = [-1 + source.graph] * (len(ids) - 1) + [0]
    within = np.all((rows >= least) & (rows < list(map(len, ids))))
    finite = all(own.shape == rows.shape[:1] and np.isfinite(own).all() for own in numbers.values())
    if not (rows.dtype == np.int32 and rows.ndim == 2 and within and finite):
        raise ValueError("The rows do not fit the ids.")
    return EventData(source, ids, rows, numbers, features, tuple(header["batches"]))
