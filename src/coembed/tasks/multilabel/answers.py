"""A classifier's answers and fitted attributes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coembed.core.arrays import DOUBLE, FloatArray, IntArray, places_within
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.example_reader import read_features, with_vectors
from coembed.data.header import Expectation
from coembed.data.texts import is_path, read_lines, read_texts
from coembed.evaluation.labels import predicted
from coembed.ranking.scorer import nearest
from coembed.tables.examples import Examples, label_ids
from coembed.tasks.multilabel.explanation import explain
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.predictor import Predictor, ranking_frame
from coembed.training.parameters import check_arguments
from coembed.training.table import Kind


class LabelAnswers(Predictor[FittedLabels]):
    """What a classifier says of rows whose labels are not given."""

    _kind = Kind.MultiLabelClassifier
    _state_type = FittedLabels

    def _rows(self, X: Any) -> Examples:
        fitted = self._fitted
        if isinstance(X, Examples):
            return X
        names, text = tuple(fitted.encoder.kinds), fitted.encoder.text_column
        if (texts := read_texts(X, text)) is not None:
            if text is None:
                raise InputError(
                    "X is a list of texts, but the model was not fitted on one text for each row. "
                    "Give rows in the form that fit had."
                )
            return texts
        try:
            lines = None if text is None else read_lines(X, text)
            examples = lines or read_features(X, "X", Expectation(names), fitted.label_names)
        except InputError:
            if text is None or not isinstance(X, str) or is_path(X):
                raise
            problem = f"X: there is no file {X[:80]!r}. Give the path of one, or texts in a list."
            raise InputError(problem) from None
        return with_vectors(examples, names) if names else examples

    def _margins(self, X: Any, label_features: Any) -> tuple[FloatArray, NDArray[Any]]:
        targets, names = self._fitted.asked_labels(label_features)
        with self._threads():
            return self._fitted.margins_of(self._fitted.features(self._rows(X)), targets), names

    def _places(self, labels: Any) -> IntArray:
        wanted = np.atleast_1d(labels).tolist()
        places = label_ids(self.classes_).find(label_ids(np.array(wanted, object)).ids)
        if np.any(places < 0):
            raise InputError(f"{wanted[places.argmin()]!r} is not a label. See classes_ for them.")
        return places

    def decision_function(self, X: Any, *, label_features: Any = None) -> FloatArray:
        """Return the log-odds of each label for each row.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        label_features : table, path or matrix, optional
            Replaces the model's labels by those that it describes, which may be new. The model must
            have been fitted with `label_features`.

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
            Columns are in the order of `classes_`. For two classes of which each row has one, the
            shape is (n_rows,), and the log-odds are the second's.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> (model.decision_function([[1, 0]]) > 0).tolist()
        [[True, False]]
        """
        margins, names = self._margins(X, label_features)
        two_classes = self._fitted.calibration.single and len(names) == 2
        return margins[:, 1] - margins[:, 0] if two_classes else margins

    def predict_proba(self, X: Any, *, label_features: Any = None) -> FloatArray:
        """Return the probability of each label for each row.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        label_features : table, path or matrix, optional
            Replaces the model's labels by those that it describes, which may be new. The model must
            have been fitted with `label_features`.

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
            Columns are in the order of `classes_`. A row sums to 1 if each training row had one
            label.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.predict_proba([[1, 0]]).round().tolist()
        [[1.0, 0.0]]
        """
        margins = self._margins(X, label_features)[0]
        return self._fitted.calibration.probabilities(margins)

    def predict(self, X: Any, *, label_features: Any = None) -> NDArray[Any]:
        """Predict the labels of each row.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        label_features : table, path or matrix, optional
            Replaces the model's labels by those that it describes, which may be new. The model must
            have been fitted with `label_features`.

        Returns
        -------
        ndarray of shape (n_rows, n_labels) or (n_rows,)
            An indicator matrix of 0 and 1, with columns in the order of `classes_`; or each row's
            label, if `Y` was one label for each row.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.predict([[1, 0], [1, 1]]).tolist()
        [[1, 0], [1, 1]]
        """
        fitted = self._fitted
        (targets, names), rows = fitted.asked_labels(label_features), fitted.features(self._rows(X))
        single, cutoffs = fitted.calibration.single, fitted.cutoffs_for(targets)
        with self._threads():
            if not single:
                return np.where(predicted(fitted.margins_of(rows, targets), False, cutoffs), 1, 0)
            blocks = fitted.blocks(rows, targets)
            best = [predicted(margins, True, cutoffs).argmax(axis=1) for _, margins in blocks]
        return np.asarray(names[np.concatenate(best)])

    def predict_labels(self, X: Any, k: int | None = None, *, label_features: Any = None) -> Any:
        """List each row's labels by name, the most probable first.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.
        k : int, optional
            List each row's best `k` labels. By default, those that are predicted.
        label_features : table, path or matrix, optional
            Replaces the model's labels by those that it describes, which may be new. The model must
            have been fitted with `label_features`.

        Returns
        -------
        DataFrame
            The columns `row` (from 0), `label`, `rank` (from 1) and `score`, a probability. It is
            the kind of data frame that `fit` was given, or else a Polars one.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.predict_labels([[0, 1]], k=2).drop("score").rows()
        [(0, 'law', 1), (0, 'art', 2)]
        """
        check_arguments(k=1 if k is None else k)
        fitted, parts = self._fitted, []
        (targets, names), rows = fitted.asked_labels(label_features), fitted.features(self._rows(X))
        calibration, cutoffs = fitted.calibration, fitted.cutoffs_for(targets)
        with self._threads():
            for block, margins in fitted.blocks(rows, targets):
                if k is None:
                    listed = predicted(margins, calibration.single, cutoffs)
                else:
                    place = max(len(names) - k, 0)
                    listed = margins >= np.partition(margins, place, axis=1)[:, [place]]
                own, labels = np.nonzero(listed)
                labels, ranks = labels[np.lexsort((-margins[own, labels], own))], places_within(own)
                kept = ranks < (k or len(names))  # Ties may have let in more.
                own, labels, ranks = own[kept], labels[kept], ranks[kept]
                chances = calibration.probabilities(margins)[own, labels]
                parts.append((block.start + own, labels, ranks + 1, chances))
        own, labels, ranks, chances = map(np.concatenate, zip(*parts, strict=True))
        named = pl.Series(names.tolist()).gather(labels)
        return self._table(
            pl.DataFrame({"row": own, "label": named, "rank": ranks, "score": chances})
        )

    def explain(self, row: Any, label: Any, *, reasons: int | None = 5) -> Any:
        """Name the words or features that carry one label's score for one row.

        Parameters
        ----------
        row : str, dict, array-like, table or path
            One row: a text, a dict of columns, a vector, or one row in any form that `fit` takes.
            A string is the text itself if the model was fitted on text alone.
        label : label
            One of `classes_`.
        reasons : int or None, default=5
            How many parts to name, of those that weigh most for or against. One row adds up the
            rest. None names them all.

        Returns
        -------
        DataFrame
            The columns `kind` (`"word"`, `"pair"` of words, `"feature"` or `"other"`), `name` and
            `contribution`. The contributions add up to the log-odds, or among three or more
            classes to the softmax's input. A word's includes those of its character n-grams.
            The last, `"base"`, is what no feature accounts for.

        Raises
        ------
        InputError
            If there is not exactly one row, or the label is not among `classes_`.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> texts = ["a fine painting", "the court ruled", "a painting in court"]
        >>> model = MultiLabelClassifier(lam=1).fit(texts, [["art"], ["law"], ["art", "law"]])
        >>> model.explain("my new painting", "art").row(0)[:2]
        ('word', 'painting')
        """
        is_text = isinstance(row, str) and self._fitted.encoder.text_column is not None
        if isinstance(row, Mapping) or (is_text or _is_vector(row)):
            row = [row]
        elif getattr(row, "ndim", 2) == 1:  # As pandas or SciPy gives a row.
            row = [row.to_dict()] if hasattr(row, "to_dict") else row.reshape(1, -1)
        if len(examples := self._rows(row)) != 1 or np.ndim(label):
            raise InputError(
                f"explain takes one row and one label, and got {len(examples):,} and "
                f"{np.size(label):,}. Give one of each."
            )
        with self._threads():
            return self._table(explain(self._fitted, examples, self._places(label)[0], reasons))

    def transform(self, X: Any) -> FloatArray:
        """Embed rows in the space of `label_embeddings_`.

        Parameters
        ----------
        X : matrix, texts, table or path
            Rows of features, of shape (n_rows, n_features), in the form that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, rank_)
            The embeddings.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.transform(X).shape == (3, model.rank_)
        True
        """
        fitted, examples = self._fitted, self._rows(X)
        parameters = fitted.parameters.astype(DOUBLE)
        with self._threads():
            models = fitted.models(fitted.features(examples), fitted.targets)
            return np.vstack([model.points(parameters)[0] for _, model in models])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the columns of `transform`, as scikit-learn's pipelines need.

        Parameters
        ----------
        input_features : array-like of str, optional
            Not used. It is there for scikit-learn.

        Returns
        -------
        ndarray of shape (rank_,)
            `"embedding0"`, `"embedding1"` and so on.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.get_feature_names_out()[0]
        'embedding0'
        """
        return np.array([f"embedding{k}" for k in range(self.rank_)], object)

    def similar_labels(self, labels: Any = None, k: int = 10) -> Any:
        """Return each label's nearest `k` labels in the embedding.

        Parameters
        ----------
        labels : label or list, optional
            The labels to find neighbours of. By default all.
        k : int, default=10
            The length of each list.

        Returns
        -------
        DataFrame
            The columns `label`, `similar_label`, `rank` (from 1) and `score`. The score is a
            cosine, or for the distance geometry minus the squared distance.

        Raises
        ------
        InputError
            If a label is not among `classes_`.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.similar_labels("art", k=1)["similar_label"].to_list()
        ['law']
        """
        check_arguments(k=k)
        classes = self.classes_
        places = np.arange(len(classes)) if labels is None else self._places(labels)
        if self.per_label_ and not self.rank_:
            warn("The model has rank 0, so no labels are alike. Lower lam for some.", DataWarning)
        geometry = self._fitted.record.settings.geometry
        with self._threads():
            ranking = nearest(self.label_embeddings_, places, min(k, len(classes)), geometry)[0]
        names = pl.Series(classes.tolist())
        table = ranking_frame(("label", "similar_label"), names.gather(places), names, ranking)
        return self._table(table)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of every result."""
        return self._fitted.classes

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X`, without its labels and weights."""
        return self._fitted.encoder.n_inputs

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """Their names, if `X` was a table."""
        if not self.feature_types_:
            raise AttributeError("X had no named columns.")
        return np.array(list(self.feature_types_), object)

    @property
    def feature_types_(self) -> dict[str, str]:
        """The kind that each column of a table was taken for; empty for a matrix."""
        return self._fitted.encoder.kinds

    @property
    def label_embeddings_(self) -> FloatArray:
        """(labels, rank). Biases and the residual are not part of it."""
        return self._fitted.label_points()

    @property
    def kernel_(self) -> str:
        """The `kernel` of the final fit."""
        return self._fitted.record.settings.kernel

    @property
    def gamma_(self) -> float:
        """The `gamma` of the final fit."""
        return self._fitted.record.settings.gamma

    @property
    def ridge_(self) -> float:
        """The `ridge` of the final fit."""
        return self._fitted.record.settings.ridge

    @property
    def residual_(self) -> float:
        """The `residual` of the final fit."""
        return self._fitted.record.settings.residual

    @property
    def per_label_(self) -> bool:
        """Whether each label was fitted apart."""
        return self._fitted.record.settings.per_label

    @property
    def decision_(self) -> str:
        """What the thresholds of `predict` were tuned for."""
        return self._fitted.decision

    @property
    def thresholds_(self) -> FloatArray:
        """The probability above which each label is predicted.

        If each row has one label, it is the one with the highest probability over its threshold.
        """
        fitted = self._fitted
        cutoffs = np.zeros(len(fitted.classes)) if fitted.cutoffs is None else fitted.cutoffs
        return fitted.calibration.probabilities(cutoffs[None]).ravel()


def _is_vector(row: Any) -> bool:
    flat = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)
    return flat and len(row) > 0 and all(isinstance(entry, Real | np.bool_) for entry in row)
