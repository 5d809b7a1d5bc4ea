"""A fitted recommender: the model of its pairs, its catalog, and its index for single questions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from coembed.core.arrays import Arrays
from coembed.tasks.pairs.catalog import Catalog, Column, names_in
from coembed.tasks.pairs.distributed.folder_pairs import FolderPairs
from coembed.tasks.pairs.fitted import FittedPairs, fields_of
from coembed.tasks.pairs.indexing import agrees, index_of
from coembed.tasks.pairs.requests import finder
from coembed.tasks.pairs.single.answers import SingleAnswers
from coembed.tasks.pairs.single.index import Index
from coembed.tasks.pairs.single.scoring import Scoring


@dataclass(frozen=True, eq=False)
class FittedRecommender(FittedPairs):
    """`stored_index` is that of its file. Only `verify` reads it here, so it cannot mislead."""

    catalog: Catalog | None = None
    stored_index: Index | None = None

    @classmethod
    def of(cls, fitted: FittedPairs, catalog: Catalog | None) -> Self:
        return cls(**fields_of(fitted, catalog=catalog))

    @property
    def holds_pairs(self) -> bool:
        """False if they stay in a folder, all of which `index` would have to read."""
        return not isinstance(self.data.pairs, FolderPairs)

    @cached_property
    def index(self) -> Index:
        return index_of(self)

    def single(self, unknown: str) -> SingleAnswers:
        """Return what answers single questions."""
        scoring = Scoring(self.index, lambda: self)
        return SingleAnswers(scoring, self.catalog_columns, self._names, unknown)

    @cached_property
    def _names(self) -> list[str | None] | None:
        return names_in(self.catalog_columns, len(self.data.targets))

    @property
    def index_agrees(self) -> bool:
        """Whether `load_predictor` answers from its file as this model does."""
        return self.stored_index is None or agrees(self.stored_index, self.index)

    @cached_property
    def catalog_columns(self) -> dict[str, Column]:
        """The catalog's columns, with the items' numbers as their rows."""
        return {} if self.catalog is None else self.catalog.columns_for(finder(self.data.targets))

    def names_of(self, ids: pl.Series) -> pl.Series | None:
        """Return the names of items, or None if the catalog has no column of names."""
        if self.catalog is None:
            return None
        if (names := names_in(self.catalog.columns, len(self.catalog.ids))) is None:
            return None
        own, named = (pl.Series(each, dtype=pl.String) for each in (self.catalog.ids, names))
        return ids.cast(pl.String).replace_strict(own, named, default=None).alias("name")

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().to_file()
        about, own = ({}, {}) if self.catalog is None else self.catalog.to_file()
        return header | about, arrays | own

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        catalog, index = Catalog.from_file(header, arrays), Index.from_file(header, arrays)
        return replace(super().from_file(header, arrays), catalog=catalog, stored_index=index)
