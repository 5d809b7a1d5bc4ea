"""A fitted model of links within one set that also has paths."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays
from coembed.core.certificate import LOW_RANK, Certificate, Verification, joined
from coembed.models.embedding import Embedding
from coembed.storage.packing import inside, nested
from coembed.tables.ids import IdMap
from coembed.tasks.links.plain_paths import PlainPaths, even_mix, graph_of, scorer_with, strongest
from coembed.tasks.pairs.fitted import FittedPairs, fields_of
from coembed.tasks.pairs.scores import PairScores
from coembed.tasks.pairs.summary import PairSummary
from coembed.tasks.pairs.validation import on_training_pairs
from coembed.tasks.pairs.verification import verify
from coembed.tasks.triples.paths.explanation import Reason, Wording, evidence_for, other
from coembed.tasks.triples.paths.term import PATHS
from coembed.tasks.triples.summary import REMARK_ON_PATHS
from coembed.training.record import first_difference, same_cut, unless_altered


class _MixedScores(PairScores):
    def transposed(self) -> PairScores:
        other, terms = super().transposed(), self.scorer.sparse_scores
        evidence = terms and terms.parts[PATHS].weights.transposed
        return replace(other, scorer=scorer_with(other.scorer, evidence)) if evidence else other


@dataclass(frozen=True, eq=False)
class FittedPlainGraph(FittedPairs):
    """`cut` is that of the low-rank part alone, and the `record` has both parts' certificates."""

    paths: PlainPaths = field(kw_only=True)

    @classmethod
    def of(cls, low_rank: FittedPairs, paths: PlainPaths, certificate: Certificate) -> Self:
        whole = joined({LOW_RANK: low_rank.record.certificate, PATHS: certificate})
        record = replace(low_rank.record, certificate=whole)
        return cls(**fields_of(low_rank, record=record), paths=paths)

    @cached_property
    def low_rank(self) -> FittedPairs:
        record = replace(self.record, certificate=self.record.certificate.parts[LOW_RANK])
        return FittedPairs(self.data, self.parameters, record, self.cut)

    def sizes(self) -> dict[str, Any]:
        return {PATHS: self.paths.longest} | super().sizes()

    def _view(self, queries: IdMap, targets: IdMap, embedding: Embedding) -> PairScores:
        view, everyone = super()._view(queries, targets, embedding), np.ones(len(targets), np.bool_)
        scorer = self.paths.mixed(view.scorer)
        return _MixedScores(**fields_of(view, scorer=scorer, embedded=(everyone, everyone)))

    def training_constant(self) -> float:
        """Return the constant of the mix that suits the training links."""
        scorer = replace(self.paths, mix=even_mix(self.record.settings.loss)).mixed(
            self.low_rank.view.scorer
        )
        return -on_training_pairs(self.data.pairs, self.record.seed).best_cut(scorer)

    def verify(self, data: Any, labels: Any) -> Verification:
        """Verify the low-rank part, and so that the links are the model's own; then the paths."""
        record, paths, first = self.record, self.paths, verify(self.low_rank, data, labels)
        if not first or first.recomputed is None:
            return replace(first, claimed=record.certificate)
        own = paths.term.certify(paths.graph, record.tol)
        result = record.judge(joined({LOW_RANK: first.recomputed, PATHS: own}))
        anew = PlainPaths.of(paths.graph, paths.longest, paths.term, paths.mix)
        found: dict[str, tuple[Any, Any]] = {"scores of paths": (paths.evidence, anew.evidence)}
        if not record.trials:  # Otherwise validation chose the mix.
            found["weights of the mix"] = paths.mix[:-1], even_mix(record.settings.loss)[:-1]
            found["decision thresholds"] = same_cut(paths.mix[-1], self.training_constant())
        return unless_altered(result, first_difference(found))

    def reasons(self, source: int, target: int) -> list[Reason]:
        """Split the score of a link between two different entities."""
        paths, graph = self.paths, self.paths.graph
        low_rank, prior, weight, constant = paths.mix
        margin = self.low_rank.view.scorer.pairs(np.array([source]), np.array([target]))[0]
        levels = paths.levels[0][source] + paths.levels[1][target]
        parts = [
            other("low rank", low_rank * margin),
            other("the two ends' other links", prior * levels),
            other("threshold", constant),
        ]
        wording, found = Wording(graph, self.data.targets.ids, None), dict[str, Reason]()
        for relation, ends in (0, (source, target)), (graph.inverse(0), (target, source)):
            if not strongest(graph, paths.term, relation, np.array(ends[:1]))[0, ends[1]]:
                continue
            types, weights = paths.term.of_relation(relation)
            shares = weight / 2 * weights * evidence_for(graph, relation, types, *ends)
            for part in wording.reasons(types, shares, *ends, backwards=ends[0] != source):
                if (first := found.setdefault(part.name, part)) is not part:
                    both = first.contribution + part.contribution
                    found[part.name] = first._replace(contribution=both)
        return [*found.values(), *parts]

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().to_file()
        return header | {PATHS: self.paths.longest}, arrays | nested(PATHS, self.paths.to_arrays())

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        plain = FittedPairs.from_file(header, arrays)
        if not plain.data.pairs.one_set or [*plain.record.certificate.parts] != [LOW_RANK, PATHS]:
            raise ValueError("The paths do not fit the model.")
        graph = graph_of(plain.data.pairs, plain.data.targets.codes)
        paths = PlainPaths.from_arrays(inside(PATHS, arrays), graph, header[PATHS])
        return cls(**fields_of(plain), paths=paths)


class PlainGraphSummary(PairSummary):
    """The paths' scores are exported as sparse vectors."""

    def remarks(self) -> list[str]:
        return [REMARK_ON_PATHS]

    def beyond_vectors(self) -> str:
        return (
            "This model adds a term of paths, which is exported as sparse vectors, except to .tsv. "
            "An index of the dense ones alone ranks differently. Add the inner products of both, "
            "or fit with paths=0 (--paths 0)."
        )
