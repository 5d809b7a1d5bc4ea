"""A classifier that can also be held against rows with known labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coembed.core.certificate import Verification
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.example_reader import read_examples
from coembed.evaluation.label_measures import LabelMeasures, inverse_propensities
from coembed.evaluation.labels import Judged
from coembed.tables.examples import Examples, Labels
from coembed.tasks.multilabel.answers import LabelAnswers
from coembed.tasks.multilabel.objective import Targets
from coembed.tasks.multilabel.summary import LabelSummary
from coembed.tasks.multilabel.verification import verify
from coembed.training.parameters import check_arguments


class LabelPredictor(LabelAnswers):
    """A `MultiLabelClassifier` but for fitting and saving."""

    def _summary(self) -> LabelSummary:
        return LabelSummary(self, self._fitted)

    def _judged(self, examples: Examples, labels: Labels, targets: Targets) -> Iterator[Judged]:
        fitted = self._fitted
        how = fitted.calibration.single, fitted.cutoffs_for(targets)
        for rows, margins in fitted.blocks(fitted.features(examples), targets):
            yield Judged(margins, labels.signs(rows), *how)

    def _labelled(
        self, X: Any, Y: Any, weights: Any, classes: NDArray[Any]
    ) -> tuple[Examples, Labels, int]:
        """Read rows as in training. Also count their labels that are not among `classes`."""
        columns, names = self._fitted.columns, list(map(str, classes.tolist()))
        known = list(self.feature_types_)
        text = self._fitted.encoder.text_column
        examples, labels, _ = read_examples(X, Y, weights, columns, known, names, text)
        if labels.positional:
            if len(labels.classes) != len(names):
                raise InputError(f"Y has {len(labels.classes)} columns for {len(names)} labels.")
            return examples, labels, 0
        return examples, *labels.aligned_to(classes)

    def evaluate(
        self, X: Any, Y: Any = None, k: int = 5, *, label_features: Any = None
    ) -> dict[str, Any]:
        """Measure the predicted labels and their ranking on held-out rows.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        Y : matrix, list or str, optional
            An indicator matrix of shape (n_rows, n_labels), with NaN for unknown; a label or a set
            of labels for each row; or the name or names of columns of `X`. It may be left out
            if `X` holds the labels as the training data did.
        k : int, default=5
            The cut-off of `precision@k` and `psp@k`.
        label_features : table, path or matrix, optional
            Replaces the model's labels by those that it describes, which may be new. The model must
            have been fitted with `label_features`.

        Returns
        -------
        dict
            The errors `hamming`, `log_loss`, `owa_error` and `owa_prediction_error`; `exact_match`,
            `auc`, and `precision@k` and the propensity-scored `psp@k`, for 1 and the given `k`;
            `precision`, `recall` and `f1`, each with the endings `_micro`, `_macro` and `_row`;
            under `baseline`, a dict of the same for the labels' frequencies; and the counts
            `n_rows` and `n_unknown_labels`.

        Warns
        -----
        DataWarning
            If rows have labels that the model lacks. Those labels are left out.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> metrics = model.evaluate([[2, 0]], [["art"]], k=1)
        >>> metrics["hamming"], metrics["precision@1"]
        (0.0, 1.0)
        """
        check_arguments(k=k)
        fitted = self._fitted
        targets, classes = fitted.asked_labels(label_features)
        examples, labels, n_unknown = self._labelled(X, Y, None, classes)
        if n_unknown:
            warn(f"Left out {n_unknown:,} labels of rows that the model lacks.", DataWarning)
        counts, base = (
            targets.own @ fitted.frequencies * fitted.n_rows,
            fitted.base_margins(targets),
        )
        worths = inverse_propensities(counts, fitted.n_rows)
        own, usual = LabelMeasures(k, worths), LabelMeasures(k, worths)
        with self._threads():
            for block in self._judged(examples, labels, targets):
                own.add(block)
                usual.add(replace(block, margins=np.broadcast_to(base, block.signs.shape)))
        return {
            **own.results(),
            "baseline": usual.results(),
            "n_rows": len(examples),
            "n_unknown_labels": n_unknown,
        }

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of rows whose known labels are all predicted right.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        y : matrix, list or str, optional
            The true labels: an indicator matrix of shape (n_rows, n_labels), with NaN for unknown;
            a label or a set of labels for each row; or the name or names of columns of `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            A weight for each row, or the name of a column of `X` that has them.

        Returns
        -------
        float
            From 0 to 1, whatever the estimator's `metric`. Higher is better.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.score(X, Y)
        1.0
        """
        examples, labels, _ = self._labelled(X, y, sample_weight, self.classes_)
        with self._threads():
            blocks = self._judged(examples, labels, self._fitted.targets)
            right = np.concatenate([block.values("exact_match", 1) for block in blocks])
        return float(np.average(right, weights=examples.weights))

    def verify(self, X: Any, Y: Any = None, *, sample_weight: Any = None) -> Verification:
        """Recompute the certificate, and all else that follows from the training data.

        Parameters
        ----------
        X : matrix, texts, table or path
            All the rows that the model was fitted and updated with.
        Y : matrix, list or str, optional
            An indicator matrix of shape (n_rows, n_labels), with NaN for unknown; a label or a set
            of labels for each row; or the name or names of columns of `X`. It may be left out
            if `X` holds the labels as the training data did.
        sample_weight : array-like of shape (n_rows,) or str, optional
            A weight for each row, or the name of a column of `X` that has them.

        Returns
        -------
        Verification
            True if all of it holds. It has both certificates, and the reason in words.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.verify(X, Y).holds
        True
        """
        fitted = self._fitted
        weights = fitted.columns.weight if sample_weight is None else sample_weight
        examples, labels, n_unknown = self._labelled(X, Y, weights, self.classes_)
        if n_unknown or len(examples) != fitted.n_rows:
            reason = (
                "This is not the training data: it has other labels, or another number of rows."
            )
            return Verification(False, self.certificate_, None, reason)
        with self._threads():
            return verify(fitted, examples, labels)
