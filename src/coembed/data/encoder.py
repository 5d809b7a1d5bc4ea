"""From a matrix or a table of features to a well-scaled matrix, the same way for later rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray, Matrix, SparseRows, to_dense
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.columns import locate_exact_first
from coembed.data.examples import Examples
from coembed.data.ids import flag_lookalikes
from coembed.data.kinds import KINDS, kind_of, numbers_of, separator_of, text_of
from coembed.data.table import Table

_MAX_WORDS = 50_000
_WIDEST_DENSE = 300


@dataclass(frozen=True, slots=True)
class ColumnCode:
    """How one column is encoded. Values that training did not see are left out."""

    name: str
    kind: str
    terms: list[str] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)  # Mean and spread, or each word's idf.
    separator: str = ";"

    @classmethod
    def of(cls, table: Table, index: int, kind: str, separator: str | None, scaled: bool) -> Self:
        name = table.names[index]
        if kind == "number":
            try:
                values = numbers_of(table, index)
            except InputError as error:
                raise InputError(
                    f"{error} If the column is no number, say so, as with --feature-types "
                    f"{name}=category (feature_types= in Python)."
                ) from None
            known = values[~np.isnan(values), None]
            mean, spread = _moments(known if known.size else np.zeros((1, 1)))
            return cls(name, kind, [], [float(mean[0]), float(spread[0]) if scaled else 0.0])
        if kind == "text":
            from sklearn.feature_extraction.text import TfidfVectorizer

            words = TfidfVectorizer(max_features=_MAX_WORDS)
            try:
                words.fit(text_of(table, index))
            except ValueError:  # It holds no word.
                return cls(name, "ignore")
            return cls(name, kind, words.get_feature_names_out().tolist(), words.idf_.tolist())
        if kind == "list" and separator is None and not table.column(index).dtype.is_nested():
            separator = separator_of(text_of(table, index), None)
        rows = [] if kind == "ignore" else _terms(table, index, kind, separator or ";")
        terms = sorted({term for row in rows for term in row})
        flag_lookalikes(pl.Series(terms, dtype=pl.String))
        return cls(name, kind if terms else "ignore", terms, separator=separator or ";")

    @property
    def width(self) -> int:
        """How many features it gives. Raises ValueError if its parts do not agree."""
        n_numbers = {"number": 2, "text": len(self.terms)}.get(self.kind, 0)
        distinct = len(set(self.terms)) == len(self.terms)
        if self.kind not in KINDS or len(self.numbers) != n_numbers or not distinct:
            raise ValueError(f"The code of {self.name!r} is not whole.")
        return {"number": 1, "ignore": 0}.get(self.kind, len(self.terms))

    def encode(self, table: Table, index: int) -> Matrix:
        if self.kind == "number":
            mean, spread = self.numbers
            values = np.nan_to_num(numbers_of(table, index), nan=mean)
            return ((values - mean) / spread if spread else values)[:, None]
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        if self.kind == "text":
            counts = CountVectorizer(vocabulary=self.terms).transform(text_of(table, index))
            counts.data = 1 + np.log(counts.data)
            return sparse.csr_array(normalize(counts @ sparse.diags_array(self.numbers)))
        present = CountVectorizer(analyzer=list, vocabulary=self.terms, binary=True, dtype=float)
        return sparse.csr_array(present.transform(_terms(table, index, self.kind, self.separator)))


def _terms(table: Table, index: int, kind: str, separator: str) -> list[list[str]]:
    column = table.column(index)
    if column.dtype.is_nested():
        return [[str(term) for term in row or ()] for row in column.to_list()]
    if kind == "category":
        return [[cell] for cell in text_of(table, index)]
    rows = (cell.split(separator) for cell in text_of(table, index))
    return [[term.strip() for term in row if term.strip()] for row in rows]


def _moments(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and spread. A column that is constant, to rounding, gets 1."""
    mean, spread = matrix.mean(axis=0), matrix.std(axis=0)
    return mean, np.where(spread > 1e-14 * np.abs(mean), spread, 1.0)


def _sparse_spreads(matrix: SparseRows) -> FloatArray:
    """Bring only outlying columns to the usual size, so that a weighting such as TF-IDF stays."""
    peaks = np.zeros(matrix.shape[1])
    np.maximum.at(peaks, matrix.indices, np.abs(matrix.data))
    ratios = peaks / (np.median(peaks[peaks > 0]) if peaks.any() else 1.0)
    return np.where((ratios > 30) | ((ratios < 1 / 30) & (peaks > 0)), ratios, 1.0)


@dataclass(frozen=True, eq=False)
class Encoder:
    """``(matrix - centre) / spread``, after encoding a table's `columns`."""

    columns: list[ColumnCode] | None
    centre: FloatArray
    spread: FloatArray
    is_sparse: bool

    @classmethod
    def of(
        cls, examples: Examples, standardize: bool, kinds: Mapping[Any, str], separator: str | None
    ) -> Self:
        """Fit an encoder. With `standardize`, rows come out with a mean squared length of 1."""
        data, columns = examples.features, None
        if isinstance(data, Table):
            given = {locate_exact_first(data, "feature_types", n): k for n, k in kinds.items()}
            columns = [
                ColumnCode.of(
                    data, k, given.get(k) or kind_of(data, k, separator), separator, standardize
                )
                for k in range(len(data.names))
            ]
            matrix = _encode_table(data, columns)
        elif kinds:
            raise InputError("feature_types names columns, but X is not a table. Leave it out.")
        else:
            matrix = data
        width, is_sparse = matrix.shape[1], not isinstance(matrix, np.ndarray)
        centre: FloatArray = np.zeros(width)
        spread: FloatArray = np.ones(width)
        if standardize:
            if isinstance(matrix, np.ndarray):
                centre, own = _moments(matrix)
                spread = own if columns is None else spread
            elif columns is None:
                spread = _sparse_spreads(matrix)
            rows = _rescaled(matrix, centre, spread)
            spread = spread * (np.sqrt((rows * rows).sum() / matrix.shape[0]) or 1.0)
        return cls(columns, centre, spread, is_sparse)

    @property
    def n_inputs(self) -> int:
        return self.spread.size if self.columns is None else len(self.columns)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind that each column of a table was taken for; empty for a matrix."""
        return {code.name: code.kind for code in self.columns or ()}

    def encode(self, examples: Examples, owner: str) -> Matrix:
        """Encode rows. A table's columns are found by name; `owner` is named in errors."""
        data = examples.features
        if isinstance(data, Table):
            codes = self.columns or [ColumnCode(n, "number", [], [np.nan, 0]) for n in data.names]
            matrix = _encode_table(data, codes)
            if self.columns is None and np.isnan(matrix.sum()):
                raise InputError(f"{data.source}: a number is missing. Fill it in, as in training.")
        elif examples.open_width and not isinstance(data, np.ndarray):
            if data.shape[1] > self.n_inputs:
                warn(
                    f"Left out the features from index {self.n_inputs}, which training did not "
                    "have. Check that both files count from the same number.",
                    DataWarning,
                )
            matrix = data @ sparse.eye_array(data.shape[1], self.n_inputs, format="csr")
        else:
            matrix = data
        if self.columns and not isinstance(data, Table) and matrix.shape[1] == self.n_inputs:
            frame = pl.DataFrame(
                to_dense(matrix), [code.name for code in self.columns], orient="row"
            )
            return self.encode(Examples(Table.of_frame(frame, "X")), owner)
        if matrix.shape[1] != self.spread.size or (self.columns and not isinstance(data, Table)):
            raise InputError(
                f"X has {matrix.shape[1]} features, but {owner} is expecting {self.n_inputs} "
                "features as input. Give the columns that it was fitted on."
            )
        if self.is_sparse:
            return _rescaled(sparse.csr_array(matrix), self.centre, self.spread)
        return _rescaled(to_dense(matrix), self.centre, self.spread)

    def to_file(self) -> tuple[dict[str, Any], dict[str, FloatArray]]:
        columns = None if self.columns is None else [asdict(code) for code in self.columns]
        header = {"columns": columns, "is_sparse": self.is_sparse}
        return header, {"centre": self.centre, "spread": self.spread}

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Mapping[str, FloatArray]) -> Self:
        columns = header["columns"] and [ColumnCode(**code) for code in header["columns"]]
        centre, spread = arrays["centre"], arrays["spread"]
        width = sum(code.width for code in columns) if columns else spread.size
        if {centre.shape, spread.shape} != {(width,)} or not np.all(spread > 0):
            raise ValueError("The scaling does not fit the columns.")
        return cls(columns, centre, spread, header["is_sparse"])


def _rescaled(matrix: Matrix, centre: FloatArray, spread: FloatArray) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return (matrix - centre) / spread
    scaled = matrix.astype(np.float64)
    scaled.data /= spread[scaled.indices]
    scaled.sort_indices()
    return scaled


def _place_of(table: Table, name: str) -> int:
    try:
        return locate_exact_first(table, "feature", name)
    except InputError:
        raise InputError(
            f"{table.source}: the model was fitted with a column {name!r}, and this table does not "
            f"have just one such among {table.quoted_names}. Add it."
        ) from None


def _encode_table(table: Table, codes: list[ColumnCode]) -> Matrix:
    used = [code for code in codes if code.kind != "ignore"]
    if not used:
        raise InputError(
            f"{table.source}: no column can serve as a feature, since each looks like an id. "
            "Set their kinds with --feature-types (feature_types= in Python)."
        )
    if not len(table):
        raise InputError(f"{table.source}: it has no rows. Give at least one.")
    parts: list[Any] = [code.encode(table, _place_of(table, code.name)) for code in used]
    if sum(len(code.terms) for code in used) > _WIDEST_DENSE:
        return sparse.csr_array(sparse.hstack([sparse.csr_array(part) for part in parts]))
    return np.hstack([to_dense(part) for part in parts])
