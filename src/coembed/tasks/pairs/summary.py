"""The summary of a recommender, or of a link predictor without relations."""

from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.summary import EmbeddingSpace, Objects, Summary, refuse_queries, spectrum_of


class PairSummary(Summary[FittedPairs]):
    """Both sides are known by their ids."""

    @property
    def id_columns(self) -> dict[str, IdMap]:
        data = self.state.data
        return dict(zip(data.source.roles, (data.queries, data.targets), strict=True))

    def spectra(self) -> dict[str, FloatArray]:
        (block,) = self.state.parameters.blocks  # The queries' factors may be in files.
        return {"model": spectrum_of(block.with_arrays(map(np.asarray, block.arrays())))}

    def spaces(self) -> list[EmbeddingSpace]:
        view = self.state.view
        counts = view.links.counts, view.links.column_counts
        points = self.state.points(0), view.target_points
        members = [
            Objects(view.roles[k], ids.ids, points[k] * view.embedded[k][:, None], counts[k] * 1.0)
            for k, ids in enumerate((view.queries, view.targets))
        ]
        # Without direction, an object's two embeddings say the same.
        members = members[self.state.data.pairs.symmetric :]
        return [EmbeddingSpace(members, self.record.settings.geometry)]

    def remarks(self) -> list[str]:
        if not (names := self._added_terms):
            return []
        return [
            f"Scores also have {_in_words(names)}. The certificate covers "
            f"{'each' if names[1:] else 'it'}; the map and the spectrum show the embeddings alone."
        ]

    @property
    def _added_terms(self) -> list[str]:
        return [name for name, term in self.state.terms.items() if not term.of_carts]

    def beyond_vectors(self) -> str | None:
        if not (names := self._added_terms):
            return None
        remedy = "item_to_item=0 (--item-to-item 0)"
        if any(self.state.terms[name].of_events for name in names):
            remedy += " and time=False (--no-time), and without sequential or repeats"
        return (
            f"This model adds {_in_words(names)}, which is exported as sparse vectors, except "
            "to .tsv. An index of the dense ones alone ranks differently. Add the inner products "
            f"of both, or fit with {remedy}."
        )

    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        view = self.state.view
        refuse_queries(queries, view.roles[0])
        asking, embedded = np.asarray(view.scorer.queries), view.embedded[0]
        targets = view.scorer.targets
        if not embedded.all():  # One more column ranks by popularity for those without a vector.
            asking = np.column_stack([asking * embedded[:, None], ~embedded])
            targets = np.column_stack([targets, view.scorer.popularity.astype(targets.dtype)])
        inputs = weights = None
        if (terms := view.scorer.sparse_scores) is not None:
            parts, n_targets = terms.parts.values(), len(targets)
            inputs = sparse.hstack([p.inputs.to_scipy() for p in parts], "csr")
            inputs = sparse.csr_array(inputs.multiply(embedded[:, None]))
            grown = (p.weights.padded((p.weights.shape[0], n_targets)) for p in parts)
            weights = sparse.csr_array(sparse.vstack([each.to_scipy() for each in grown]).T)
        return [
            Objects(view.roles[0], view.queries.ids, asking, sparse=inputs),
            Objects(view.roles[1], view.targets.ids, targets, sparse=weights),
        ]


def _in_words(terms: list[str]) -> str:
    *others, last = (name.replace("_", "-") for name in terms)
    if others:
        return f"the terms {', '.join(others)} and {last}"
    return f"{'an' if last[0] in 'aeiou' else 'a'} {last} term"
