"""How one column of a table becomes features."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray, Matrix
from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.tables.column_kinds import KINDS, numbers_of, separator_of, text_of
from coembed.tables.ids import flag_lookalikes
from coembed.tables.lists import read_list, spelled_lists, stripped
from coembed.tables.ngrams import Ngrams
from coembed.tables.table import Table
from coembed.tables.tokens import tokens_of

_MAX_WORDS = 50_000
_USUAL, _WITH_NGRAMS = 2, 3
_VERSIONS = (1, _USUAL, _WITH_NGRAMS)


@saved_as("name kind terms numbers separator version")
@dataclass(frozen=True)
class ColumnCode:
    """How one column is encoded. Values that training did not see are left out."""

    name: str
    kind: str
    terms: list[str] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)  # Mean and spread, or each word's idf.
    separator: str = ";"
    # Of the rules by which cells become terms. A model file that does not say has version 1.
    version: int = _USUAL

    @classmethod
    def of(
        cls,
        table: Table,
        index: int,
        kind: str,
        separator: str | None,
        scaled: bool,
        ngrams: bool = False,
    ) -> Self:
        if kind == "list" and not table.column(index).dtype.is_nested():
            cells = text_of(table, index)
            lists = spelled_lists(cells, separator)
            if odd := [cell for cell, entries in lists.items() if entries is None]:
                problem = f"{odd[0]!r} is no list, as the other cells are. Correct it."
                raise table.error(index, (cells == odd[0]).arg_max(), problem)
            separator = separator or separator_of(cells, None)
        version = _WITH_NGRAMS if ngrams and kind == "text" else _USUAL
        own = cls(table.names[index], kind, separator=separator or ";", version=version)
        own = own._fitted_to(table, index, scaled)
        if kind != "text":
            flag_lookalikes(pl.Series(own.terms, dtype=pl.String))
        return own

    @property
    def has_ngrams(self) -> bool:
        return self.kind == "text" and self.version == _WITH_NGRAMS

    @cached_property
    def ngrams(self) -> Ngrams:
        return Ngrams(self.terms, np.array(self.numbers))

    def refitted(self, table: Table, index: int, scaled: bool) -> Self:
        """Return the code for an update, which keeps the tokeniser and the separator."""
        # A model file keeps lists without blank entries or the space around one, as version 2 does.
        version = _USUAL if table.column(index).dtype.is_nested() else self.version
        return replace(self, version=version)._fitted_to(table, index, scaled)

    def _fitted_to(self, table: Table, index: int, scaled: bool) -> Self:
        """Return the code of a column that is read by the same rules."""
        if self.kind == "number":
            try:
                values = numbers_of(table, index)
            except InputError as error:
                raise InputError(
                    f"{error} If the column is no number, say so, as with --feature-types "
                    f"{self.name}=category (feature_types= in Python)."
                ) from None
            known = values[~np.isnan(values), None]
            mean, spread = moments(known if known.size else np.zeros((1, 1)))
            return replace(self, numbers=[float(mean[0]), float(spread[0]) if scaled else 0.0])
        if self.has_ngrams:
            found = Ngrams.of(text_of(table, index))
            kind = self.kind if found.terms else "ignore"
            return replace(self, kind=kind, terms=found.terms, numbers=found.idf.tolist())
        if self.kind == "text":
            return self._with_words(table, index, None)
        rows = [] if self.kind == "ignore" else self.entries(table, index)
        terms = sorted({term for row in rows for term in row})
        return replace(self, kind=self.kind if terms else "ignore", terms=terms)

    def _with_words(self, table: Table, index: int, vocabulary: list[str] | None) -> Self:
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(analyzer=list, max_features=_MAX_WORDS, vocabulary=vocabulary)
        try:
            words.fit(tokens_of(text_of(table, index), self.version))
        except ValueError:  # It holds no word.
            return replace(self, kind="ignore", terms=[], numbers=[])
        terms = words.get_feature_names_out().tolist()
        return replace(self, terms=terms, numbers=words.idf_.tolist())

    def follows_from(self, table: Table, index: int, scaled: bool) -> bool:
        """Say whether fitting to this column gives this code, to rounding."""
        if self.kind == "number":
            mean, spread = self._fitted_to(table, index, True).numbers
            return are_same_moments(self.numbers, (mean, spread * scaled), spread)
        # Which of equally rare words make the cut may depend on the machine.
        cut = self.kind == "text" and not self.has_ngrams and len(self.terms) == _MAX_WORDS
        own = self._with_words(table, index, self.terms) if cut else None
        own = own or self._fitted_to(table, index, scaled)
        return own.terms == self.terms and np.allclose(own.numbers, self.numbers, 1e-9, 0)

    @property
    def width(self) -> int:
        """How many features it gives. Raises ValueError if its parts do not agree."""
        n_numbers = {"number": 2, "text": len(self.terms)}.get(self.kind, 0)
        distinct = len(set(self.terms)) == len(self.terms)
        known = self.kind in KINDS and self.version in _VERSIONS and self.separator != ""
        if not known or len(self.numbers) != n_numbers or not distinct:
            raise ValueError(f"The code of {self.name!r} is not whole.")
        return {"number": 1, "ignore": 0}.get(self.kind, len(self.terms))

    def encode(self, table: Table, index: int) -> Matrix:
        if self.kind == "number":
            mean, spread = self.numbers
            values = np.nan_to_num(numbers_of(table, index), nan=mean)
            return ((values - mean) / spread if spread else values)[:, None]
        if self.has_ngrams:
            return self.ngrams.encode(text_of(table, index))
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        is_text = self.kind == "text"
        counter = CountVectorizer(
            analyzer=list, vocabulary=self.terms, binary=not is_text, dtype=float
        )
        if not is_text:
            rows = self.entries(table, index)
            if self.version > 1 and (twins := _other_spellings(self.terms)):
                rows = [[twins.get(term, term) for term in row] for row in rows]
            return sparse.csr_array(counter.transform(rows))
        counts = counter.transform(tokens_of(text_of(table, index), self.version))
        counts.data = 1 + np.log(counts.data)
        return sparse.csr_array(normalize(counts @ sparse.diags_array(self.numbers)))

    def entries(self, table: Table, index: int) -> list[list[str]]:
        """Return each row's category, or the entries of its list."""
        column = table.column(index)
        if column.dtype.is_nested():
            rows = [row or () for row in column.to_list()]
            if self.version == 1:
                return [[str(term) for term in row] for row in rows]
            return [stripped(str(term) for term in row if term is not None) for row in rows]
        cells = text_of(table, index)
        if self.kind != "list":
            return [[cell] for cell in cells]
        read = {cell: self._split(cell) for cell in cells.unique()}
        return [read[cell] for cell in cells]

    def _split(self, cell: str) -> list[str]:
        # Each cell is read by itself, so that a row's answer does not depend on its batch.
        spelled = None if self.version == 1 else read_list(cell, self.separator)
        return stripped(cell.split(self.separator)) if spelled is None else spelled


def _other_spellings(terms: list[str]) -> dict[str, str]:
    """Lead from 7.0 to a known 7, and back: one gap makes pandas hold integers as floats."""
    known = set(terms)
    whole = (term for term in terms if re.fullmatch(r"-?\d+(\.0)?", term))
    twins = {term[:-2] if term.endswith(".0") else f"{term}.0": term for term in whole}
    return {other: term for other, term in twins.items() if other not in known}


def moments(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and spread. A column that is constant, to rounding, gets 1."""
    mean, spread = matrix.mean(axis=0), matrix.std(axis=0)
    return mean, np.where(spread > 1e-14 * np.abs(mean), spread, 1.0)


def are_same_moments(stored: Any, recomputed: Any, unit: float | FloatArray) -> bool:
    """Compare two pairs of a mean and a spread, to rounding and to a small part of `unit`."""
    slack = 1e-8 * unit + 1e-13 * np.abs(recomputed[0])
    return bool(np.all(np.abs(np.subtract(stored, recomputed)) <= slack))
