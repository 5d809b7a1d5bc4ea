"""From a matrix or a table of features to a well-scaled matrix, the same way for later rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray, Matrix, SparseRows, to_dense
from coembed.core.codec import from_plain, to_plain
from coembed.core.errors import DataWarning, InputError, warn
from coembed.tables.column_code import ColumnCode, are_same_moments, moments
from coembed.tables.column_kinds import kind_of, kind_preferring_text
from coembed.tables.columns import locate_exact_first
from coembed.tables.examples import Examples
from coembed.tables.table import Table
from coembed.tables.vectors import vector_of

_WIDEST_DENSE = 300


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
        cls,
        examples: Examples,
        standardize: bool,
        kinds: Mapping[Any, str],
        separator: str | None,
        ngrams: bool = False,
    ) -> Self:
        """Fit an encoder. With `standardize`, rows come out with a mean squared length of 1.

        With `ngrams`, text gives pairs of words and character n-grams besides its words.
        """
        data, columns = examples.features, None
        if isinstance(data, Table):
            given = {locate_exact_first(data, "feature_types", n): k for n, k in kinds.items()}
            earlier = {code.name: code for code in examples.codes}
            columns, infer = [], kind_preferring_text if ngrams else kind_of
            for k, name in enumerate(data.names):
                kind = "text" if examples.of_texts else given.get(k) or infer(data, k, separator)
                if name in earlier and earlier[name].kind == kind:
                    columns.append(earlier[name].refitted(data, k, standardize))
                else:
                    columns.append(ColumnCode.of(data, k, kind, separator, standardize, ngrams))
            if examples.of_texts and columns[0].kind == "ignore":
                raise InputError("X: every text is empty, or shares no word. Give other texts.")
            matrix = _encode_table(data, columns)
        elif kinds:
            raise InputError("feature_types names columns, but X is not a table. Leave it out.")
        else:
            matrix = data
        scaling = _scaling(matrix, standardize, columns)
        return cls(columns, *scaling, not isinstance(matrix, np.ndarray))

    def follows_from(self, examples: Examples, standardize: bool) -> bool:
        """Say whether these rows, in any order, give this encoder's terms and statistics."""
        table = self._as_table(examples)
        for code in self.columns or ():
            if code.kind != "ignore" and not (
                table is not None
                and code.follows_from(table, _place_of(table, code.name), standardize)
            ):
                return False
        own = _scaling(self._unscaled(examples, "the model"), standardize, self.columns)
        return are_same_moments((self.centre, self.spread), own, own[1])

    @property
    def n_inputs(self) -> int:
        return self.spread.size if self.columns is None else len(self.columns)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind that each column of a table was taken for; empty for a matrix."""
        return {code.name: code.kind for code in self.columns or ()}

    @property
    def has_ngrams(self) -> bool:
        return any(code.has_ngrams for code in self.columns or ())

    @property
    def text_column(self) -> str | None:
        """The name of the only column that is used, if that is text."""
        used = [code for code in self.columns or () if code.kind != "ignore"]
        return used[0].name if len(used) == 1 and used[0].kind == "text" else None

    @property
    def unused(self) -> list[str]:
        """The columns of a table that give no feature."""
        return [code.name for code in self.columns or () if code.kind == "ignore"]

    def encode(self, examples: Examples, owner: str) -> Matrix:
        """Encode rows. A table's columns are found by name; `owner` is named in errors."""
        return _rescaled(self._unscaled(examples, owner), self.centre, self.spread)

    def _as_table(self, examples: Examples) -> Table | None:
        """Return the rows' table. A matrix stands for one if it has the columns of training."""
        data = examples.features
        if isinstance(data, Table):
            return data
        if not self.columns or not (examples.open_width or data.shape[1] == self.n_inputs):
            return None
        names = [code.name for code in self.columns]
        frame = pl.DataFrame(to_dense(self._widened(examples, data)), names, orient="row")
        return Table.of_frame(frame, "X")

    def _widened(self, examples: Examples, matrix: Matrix) -> Matrix:
        if not examples.open_width or isinstance(matrix, np.ndarray):
            return matrix
        if matrix.shape[1] > self.n_inputs:
            warn(
                f"Left out the features from index {self.n_inputs}, which training did not "
                "have. Check that both files count from the same number.",
                DataWarning,
            )
        return matrix @ sparse.eye_array(matrix.shape[1], self.n_inputs, format="csr")

    def _unscaled(self, examples: Examples, owner: str) -> Matrix:
        table = self._as_table(examples)
        data = examples.features if table is None else table
        if isinstance(data, Table):
            codes = self.columns or [ColumnCode(n, "number", [], [np.nan, 0]) for n in data.names]
            matrix = _encode_table(data, codes)
            if self.columns is None and np.isnan(matrix.sum()):
                raise InputError(f"{data.source}: a number is missing. Fill it in, as in training.")
        else:
            matrix = self._widened(examples, data)
        if matrix.shape[1] != self.spread.size or (self.columns and not isinstance(data, Table)):
            raise InputError(
                f"X has {matrix.shape[1]} features, but {owner} is expecting {self.n_inputs} "
                "features as input. Give the columns that it was fitted on."
            )
        return sparse.csr_array(matrix) if self.is_sparse else to_dense(matrix)

    def to_file(self) -> tuple[dict[str, Any], dict[str, FloatArray]]:
        header = {"columns": to_plain(self.columns), "is_sparse": self.is_sparse}
        return header, {"centre": self.centre, "spread": self.spread}

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Mapping[str, FloatArray]) -> Self:
        codes = header["columns"]
        columns = codes and [from_plain(ColumnCode, {"version": 1} | code) for code in codes]
        centre, spread = arrays["centre"], arrays["spread"]
        width = sum(code.width for code in columns) if columns else spread.size
        if {centre.shape, spread.shape} != {(width,)} or not np.all(spread > 0):
            raise ValueError("The scaling does not fit the columns.")
        return cls(columns, centre, spread, header["is_sparse"])


def _scaling(
    matrix: Matrix, standardize: bool, columns: list[ColumnCode] | None
) -> tuple[FloatArray, FloatArray]:
    """Return the centre and the spread. A table's numbers were standardised by their codes."""
    centre: FloatArray = np.zeros(matrix.shape[1])
    spread: FloatArray = np.ones(matrix.shape[1])
    if not standardize:
        return centre, spread
    if isinstance(matrix, np.ndarray):
        centre, own = moments(matrix)
        spread = spread if columns else own
    elif not columns:
        spread = _sparse_spreads(matrix)
    elif any(code.has_ngrams for code in columns):
        # All numbers together weigh as much as one text, which a long vector would else drown.
        is_number = np.repeat([c.kind == "number" for c in columns], [c.width for c in columns])
        spread[is_number] = np.sqrt(np.count_nonzero(is_number))
    rows = _rescaled(matrix, centre, spread)
    return centre, spread * (np.sqrt((rows * rows).sum() / matrix.shape[0]) or 1.0)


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
            f"{table.source}: the model was fitted with a column {vector_of(name)!r}, and this "
            f"table does not have just one such among {table.quoted_names}. Add it."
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
    if sum(len(c.terms) for c in used) > _WIDEST_DENSE or any(c.has_ngrams for c in used):
        return sparse.csr_array(sparse.hstack([sparse.csr_array(part) for part in parts]))
    return np.hstack([to_dense(part) for part in parts])
