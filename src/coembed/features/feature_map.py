"""An encoder and a kernel together: from a table of features to the rows of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import polars as pl

from coembed.core.arrays import Arrays, Matrix
from coembed.core.errors import InputError
from coembed.features.encoder import Encoder
from coembed.features.feature_table import FeatureTable
from coembed.features.kernel_map import KernelMap
from coembed.storage.packing import inside, nested
from coembed.tables.names import plain


class FeatureOptions(Protocol):
    """Those of an estimator's arguments that say how features are encoded."""

    @property
    def standardize(self) -> bool: ...
    @property
    def feature_types(self) -> Mapping[Any, str] | None: ...
    @property
    def label_separator(self) -> str | None: ...
    @property
    def gamma(self) -> float | str: ...
    @property
    def seed(self) -> int: ...


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Turns descriptions into the rows that a model takes, the same way for later objects."""

    encoder: Encoder
    kernel_map: KernelMap

    @classmethod
    def fit(
        cls, given: FeatureTable, kernel: str, types: Mapping[Any, str], arguments: FeatureOptions
    ) -> tuple[Self, Matrix]:
        """Return a map, and the rows of `given`. `types` are the kinds of some columns."""
        examples, table = given.examples, given.table
        if kernel == "auto":
            kernel = "precomputed" if given.names_own_ids else "linear"
        own = set() if table is None else set(map(plain, table.names))
        kinds = {k: v for k, v in types.items() if plain(str(k)) in own}
        if kernel == "precomputed" and table is not None:
            if not given.names_own_ids:
                raise InputError(
                    f"{table.source}: a table of similarities needs one column for each of its "
                    "rows, named by that row's id. Correct it, or choose another kernel."
                )
            places = table.places
            ordered = table.keeping([places[name] for name in given.ids.cast(pl.String)])
            examples, kinds = replace(examples, features=ordered), dict.fromkeys(places, "number")
        scaled = arguments.standardize and kernel != "precomputed"
        encoder = Encoder.of(examples, scaled, kinds, arguments.label_separator)
        rows = encoder.encode(examples, given.what)
        kernel_map = KernelMap.of(rows, kernel, float(arguments.gamma), arguments.seed)
        return cls(encoder, kernel_map), kernel_map.apply_to_own(rows)

    @property
    def width(self) -> int:
        """Of its rows. Raises ValueError if its two parts do not fit."""
        return self.kernel_map.width(self.encoder.spread.size)

    def rows(self, given: FeatureTable) -> Matrix:
        return self.kernel_map.apply(self.encoder.encode(given.examples, given.what))

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header: dict[str, Any] = {}
        arrays: Arrays = {}
        for name, part in (("encoder", self.encoder), ("kernel_map", self.kernel_map)):
            header[name], own = part.to_file()
            arrays |= nested(name, own)
        return header, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        encoder = Encoder.from_file(header["encoder"], inside("encoder", arrays))
        return cls(encoder, KernelMap.from_file(header["kernel_map"], inside("kernel_map", arrays)))
