"""One label's log-odds for one row, as a sum of contributions."""

from collections import defaultdict

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray, Matrix, to_dense
from coembed.features.raw_features import RawFeatures
from coembed.tables.examples import Examples
from coembed.tables.vectors import vector_of
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.reasons import Part, reasons_table


def explain(fitted: FittedLabels, row: Examples, label: int, reasons: int | None) -> pl.DataFrame:
    """Split the margin into that of a row without features, and what each feature adds."""
    encoded = fitted.features(row)
    margin = float(_of_label(fitted, fitted.margins_of(encoded, fitted.targets), label)[0])
    parts = _named(fitted, row, _by_feature(fitted, encoded, label))
    parts = [part for part in parts if part[2]]
    return reasons_table(parts, reasons, ("other", "base", margin - sum(p[2] for p in parts)))


def _of_label(fitted: FittedLabels, scores: FloatArray, label: int) -> FloatArray:
    """Of two classes, one's log-odds are its lead over the other."""
    two_classes = fitted.calibration.single and scores.shape[1] == 2
    return scores[:, label] - scores[:, 1 - label] if two_classes else scores[:, label]


def _by_feature(fitted: FittedLabels, encoded: Matrix, label: int) -> FloatArray:
    """Switch the features on one by one. Where their order matters, average it with its reverse."""
    values = to_dense(encoded)[0]
    present, shares = np.flatnonzero(values), np.zeros(values.size)
    if not present.size:
        return shares
    alone = sparse.diags_array(values, format="csr")[present]

    def margins(switched: Matrix) -> FloatArray:
        rows = sparse.csr_array(sparse.csr_array(switched) @ alone)
        blocks = fitted.scores(rows if fitted.encoder.is_sparse else rows.toarray(), fitted.targets)
        return fitted.calibration.slope * np.concatenate(
            [_of_label(fitted, each, label) for _, each in blocks]
        )

    settings, size = fitted.record.settings, present.size
    if settings.geometry == "alignment" and settings.kernel in ("linear", "precomputed"):
        found = margins(sparse.csr_array(sparse.eye_array(size + 1, size, k=-1)))
        shares[present] = found[1:] - found[0]
    else:
        steps = np.tri(size + 1, size, -1)
        shares[present] = (np.diff(margins(steps)) - np.diff(margins(1 - steps))) / 2
    return shares


def _named(fitted: FittedLabels, row: Examples, shares: FloatArray) -> list[Part]:
    if (codes := fitted.encoder.columns) is None:
        return [("feature", str(k), float(shares[k])) for k in np.flatnonzero(shares)]
    cells = RawFeatures.of(row, fitted.encoder, own=False).rows
    several_texts = sum(code.kind == "text" for code in codes) > 1
    totals, first = defaultdict[tuple[str, str], float](float), 0
    for place, code in enumerate(codes):
        own, first = shares[first : first + code.width], first + code.width
        if code.kind == "number":
            totals["feature", vector_of(code.name)] += float(own[0])
            continue
        if code.has_ngrams:
            found = code.ngrams.by_phrase(str(cells[0, place]), own)
        else:
            found = {code.terms[k]: float(own[k]) for k in np.flatnonzero(own)}
        for term, share in found.items():
            kind = "feature" if code.kind != "text" else "pair" if " " in term else "word"
            plain = kind != "feature" and not several_texts
            totals[kind, term if plain else f"{code.name}={term}"] += share
    return [(*key, share) for key, share in totals.items()]
