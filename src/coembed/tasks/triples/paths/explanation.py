"""One link's score as a sum of contributions, each path with an instance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.tasks.reasons import check_reasons
from coembed.tasks.triples.paths.graph import Graph
from coembed.tasks.triples.paths.mix import (
    DIRECT,
    KNOWN,
    LINKED,
    LONGER,
    LOW_RANK,
    PRIOR,
    MixedPaths,
)

_NOISE = 1e-6  # Scores are in float32.
_SCHEMA = {
    "kind": pl.String,
    "name": pl.String,
    "contribution": pl.Float64,
    "n_paths": pl.Int64,
    "instance": pl.String,
}


class Reason(NamedTuple):
    """A row of an explanation."""

    kind: str
    name: str
    contribution: float
    n_paths: int | None = None
    instance: str | None = None


def other(name: str, contribution: Any) -> Reason:
    """Return a part of a score that is no path."""
    return Reason("other", name, float(contribution))


@dataclass(frozen=True, eq=False)
class Wording:
    """Spells paths, as in ``ann -likes-> bob <-knows- cy``. A plain graph has no `relations`."""

    graph: Graph
    entities: pl.Series
    relations: pl.Series | None

    def path(self, steps: IntArray, stops: Sequence[Any]) -> str:
        words = [str(stops[0])]
        for step, stop in zip(steps[steps >= 0].tolist(), stops[1:], strict=True):
            line = "-" if self.relations is None else f"-{self.relations[step // 2]}-"
            arrow = line if self.graph.symmetric else f"<{line}" if step % 2 else f"{line}>"
            words += [arrow, str(stop)]
        return " ".join(words)

    def reasons(
        self,
        types: IntArray,
        contributions: FloatArray,
        source: int,
        target: int,
        backwards: bool = False,
    ) -> Iterator[Reason]:
        """Yield a reason for each of the `types` that contributes, if `backwards` from its end."""
        for kind in np.flatnonzero(contributions):
            steps, share = types[kind], float(contributions[kind])
            if not (length := int(np.sum(steps >= 0))):
                yield other("the source itself", share)
                continue
            stops, count = self.graph.instance(source, steps, target)
            if backwards:
                steps, stops = self.graph.inverse(steps[:length][::-1]), stops[::-1]
            name = self.path(steps, ["source", *"xy"[: length - 1], "target"])
            instance = self.path(steps, self.entities.gather(stops).to_list())
            yield Reason("path", name, share, count, instance)


def evidence_for(
    graph: Graph, relation: int, types: IntArray, source: int, target: int
) -> FloatArray:
    """Return the feature of each of the `types` for one pair."""
    reach = next(graph.reach(relation, types, np.array([source])))
    found: FloatArray = reach.evidence[reach.targets == target].sum(axis=0)
    return found


def of_fact(
    paths: MixedPaths, wording: Wording, fact: tuple[int, int, int], logits: FloatArray, cut: float
) -> list[Reason]:
    """Split a fact's margin over `cut`, given the low-rank part's (1, entities) `logits`.

    The parts that every target has are taken relative to their mean over the targets.
    """
    (source, relation, target), graph, sources = fact, paths.graph, np.array(fact[:1])
    (types, weights), mix = paths.term.of_relation(relation), paths.mix[relation]
    shares = weights * np.where((types >= 0).sum(axis=1) == 1, mix[DIRECT], mix[LONGER])
    shares *= evidence_for(graph, relation, types, source, target)
    levels = graph.levels(relation, paths.term.prior_weights[relation])
    parts = [
        *wording.reasons(types, shares, source, target),
        other("low rank", mix[LOW_RANK] * (logits[0, target] - logits.mean())),
        other("the target's other facts", mix[PRIOR] * (levels[target] - levels.mean())),
        other("linked otherwise", mix[LINKED] * graph.linked(sources, relation)[0, target]),
    ]
    margin = float(paths.log_chances(relation, sources, logits)[0, target]) - cut
    parts.append(other("rivals and threshold", margin - sum(p.contribution for p in parts)))
    raised = graph.answers(sources, relation)[0, target] and margin < KNOWN
    return [*parts, other("a fact of the training data", KNOWN - margin if raised else 0)]


def unknown_id(role: str, value: Any) -> InputError:
    """Return the error for an id that the model lacks."""
    return InputError(
        f"The {role} {value!r} is unknown. Check how it is spelled, or add it with update."
    )


def table_of(parts: Sequence[Reason], reasons: int | None) -> pl.DataFrame:
    """Return the parts, the largest first. All but the weightiest `reasons` paths share a row."""
    check_reasons(reasons)
    paths = sorted((p for p in parts if p.kind == "path"), key=lambda p: -abs(p.contribution))
    others = [part for part in parts if part.kind != "path" and abs(part.contribution) > _NOISE]
    if reasons is not None and len(paths) > reasons + 1:
        paths, rest = paths[:reasons], paths[reasons:]
        sums = sum(p.contribution for p in rest), sum(p.n_paths or 0 for p in rest)
        others.append(Reason("other", "other paths", *sums))
    rows = sorted(paths + others, key=lambda part: -part.contribution)
    return pl.DataFrame(rows, _SCHEMA, orient="row")
