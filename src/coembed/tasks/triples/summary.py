"""The summary of a context recommender, or of a link predictor with relations."""

from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.linalg.unfolding import spectrum
from coembed.tables.ids import IdMap
from coembed.tasks.summary import EmbeddingSpace, Objects, Summary
from coembed.tasks.triples.answers import EventAnswers
from coembed.tasks.triples.fitted import FittedEvents
from coembed.tasks.triples.objective.settings import LATENT

REMARK_ON_PATHS = (
    "Scores also have a term of paths. The certificate covers it; the map and the spectrum show "
    "the embeddings alone."
)


class EventSummary(Summary[FittedEvents]):
    """A query is a combination of values, so only those asked about have vectors."""

    def _targets(self, vectors: FloatArray, counts: FloatArray | None = None) -> Objects:
        data = self.state.data
        side = "entity" if data.source.graph else data.source.names[-1]
        return Objects(side, data.ids[-1].ids, vectors, counts)

    @property
    def id_columns(self) -> dict[str, IdMap]:
        return dict(zip(self.state.data.source.names, self.state.data.ids, strict=True))

    def spectra(self) -> dict[str, FloatArray]:
        points = self.state.target_points
        name = f"embeddings of {self._targets(points).side}"
        return {name: spectrum(points.astype(np.float64), exact=False)} if points.size else {}

    def spaces(self) -> list[EmbeddingSpace]:
        events, points = self.state.data.events, self.state.target_points
        ends = events.rows[events.marks > 0][:, [0, -1] if events.graph else [-1]]
        counts = np.bincount(ends.ravel(), minlength=len(points)) * 1.0
        return [EmbeddingSpace([self._targets(points, counts)], self.record.settings.geometry)]

    def remarks(self) -> list[str]:
        return [REMARK_ON_PATHS] if self.state.paths else []

    def beyond_vectors(self) -> str | None:
        if self.state.paths:
            return (
                "This model adds a term of paths, which the vectors leave out, so an index ranks "
                "differently. For an exact export, fit with paths=0 (--paths 0)."
            )
        if not (self.record.settings.frequency or self.record.settings.recency):
            return None
        return (
            "This model adds how often and how lately each target went with a query's values, "
            "which vectors cannot carry, so an index ranks differently. For an exact export, fit "
            "with frequency=False and recency=False."
        )

    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        state, settings = self.state, self.record.settings
        if settings.penalty in (*LATENT, "unfolding"):
            alone = ", and paths=0" * bool(state.paths)
            raise InputError(
                f"With penalty={settings.penalty!r} a target has another vector in each context, "
                f"so no index can hold it. Fit with penalty='pairwise' or 'nuclear'{alone}."
            )
        events, keys = state.data.events, state.data.events.queries.keys[:1]
        if queries is not None:
            keys = EventAnswers(state, self.model.unknown).keys(queries)
            if (lacking := state.scores.lacks(keys)).size:
                raise InputError(
                    f"The model knows too little of {lacking.size:,} queries, such as row "
                    f"{lacking[0]}, to give them vectors. Leave those out."
                )
        rows, targets = state.problem.vectors(state.fit, state.scores.asked(keys))
        if settings.thresholded:
            targets = targets[:-1] - targets[-1]
        else:
            targets = targets - targets[events.trained_targets].mean(axis=0)
        if state.cut and not state.paths:
            rows = np.column_stack([rows, np.ones(len(rows))])
            targets = np.column_stack([targets, np.full(len(targets), -state.cut)])
        return [*([] if queries is None else [Objects.of_rows(rows)]), self._targets(targets)]
