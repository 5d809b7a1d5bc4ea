"""The features of one set of objects: as given, as encoded, and in the model file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from coembed.core.arrays import Arrays, BoolArray, Matrix
from coembed.core.errors import DataWarning, InputError, warn
from coembed.features.feature_map import FeatureMap, FeatureOptions
from coembed.features.feature_table import FeatureTable
from coembed.features.raw_features import RawFeatures
from coembed.storage.packing import inside, nested, packed, unpacked
from coembed.tables.ids import IdMap, some_of


@dataclass(frozen=True, eq=False)
class EncodedFeatures:
    """A row of features for each object of one side, and which objects truly have one."""

    matrix: Matrix
    present: BoolArray


@dataclass(frozen=True, eq=False)
class RawFeatureTable:
    """One side's features as they were given."""

    ids: IdMap
    rows: RawFeatures


@dataclass(frozen=True, eq=False)
class SideFeatures:
    """All that a model holds of one side's features, if it has any."""

    feature_map: FeatureMap | None = None
    described: EncodedFeatures | None = None
    raw_table: RawFeatureTable | None = None

    @classmethod
    def fit(
        cls,
        given: FeatureTable,
        ids: IdMap,
        kernel: str,
        kinds: Mapping[str, str],
        arguments: FeatureOptions,
    ) -> Self:
        """Encode `given` in the order of `ids`. Any `kinds` stand for `feature_types`."""
        types = kinds or arguments.feature_types or {}
        feature_map, rows = FeatureMap.fit(given, kernel, types, arguments)
        in_order = feature_map.kernel_map.kind != "precomputed"
        raw = RawFeatures.of(given.examples, feature_map.encoder, in_order)
        return cls(feature_map, _aligned(rows, given, ids), RawFeatureTable(IdMap(given.ids), raw))

    def joined(
        self, given: FeatureTable | None, what: str
    ) -> tuple[FeatureTable | None, dict[str, str]]:
        """Return these features with `given`, and the kinds of the columns if those are settled."""
        feature_map, raw = self.feature_map, self.raw_table
        if feature_map is None:
            return None, {}
        if raw is None:
            if given is None:
                raise InputError(
                    f"This model was saved without its {what} as given. Give them again."
                )
            return given, {}
        ids, rows = raw.ids.ids, raw.rows
        if given is not None:
            stay = np.flatnonzero(IdMap(given.ids).find(ids) < 0)
            if not stay.size:  # So the columns may be others, too.
                return given, {}
            other_kind = (given.table is None) != (not rows.codes)
            if feature_map.kernel_map.kind == "precomputed" or other_kind:
                raise InputError(
                    f"{given.what}: these can only be replaced whole. Describe every id."
                )
            more = RawFeatures.of(given.examples, feature_map.encoder, False)
            rows = rows.take(stay).followed_by(more)
            ids = IdMap(ids.gather(stay)).extended(given.ids).ids
        return FeatureTable(ids, rows.examples(what), what), rows.kinds

    def recomputed(self, ids: IdMap, what: str) -> dict[str, tuple[Any, Any]]:
        """Return the stored encoding beside one made anew from the features as they were given."""
        feature_map, stored, raw = self.feature_map, self.described, self.raw_table
        if feature_map is None or stored is None or raw is None:
            return {}
        given = FeatureTable(raw.ids.ids, raw.rows.examples(what), what)
        rows = feature_map.kernel_map.apply_to_own(feature_map.encoder.encode(given.examples, what))
        anew = _aligned(rows, given, ids)
        return {
            f"encoded {what}": (stored.matrix, anew.matrix),
            f"ids with {what}": (stored.present * 1, anew.present * 1),
        }

    def to_file(self, name: str) -> tuple[dict[str, Any], Arrays]:
        if self.feature_map is None or self.described is None:
            return {}, {}
        header, own = self.feature_map.to_file()
        own |= {"present": self.described.present, **packed("rows", self.described.matrix)}
        if (raw := self.raw_table) is not None:
            own |= raw.ids.to_arrays("ids") | nested("given", raw.rows.to_arrays())
        return {name: header}, nested(name, own)

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays, name: str, n_ids: int) -> Self:
        if name not in header:
            return cls()
        own = inside(name, arrays)
        feature_map = FeatureMap.from_file(header[name], own)
        encoded = EncodedFeatures(unpacked("rows", own), own["present"])
        if (encoded.matrix.shape[0], *encoded.present.shape) != (n_ids, n_ids):
            raise ValueError("The features do not fit the ids.")
        if (rows := RawFeatures.from_arrays(inside("given", own), feature_map.encoder)) is None:
            return cls(feature_map, encoded)
        if len(ids := IdMap.from_arrays(own, "ids")) != len(rows):
            raise ValueError("The kept features do not fit their ids.")
        return cls(feature_map, encoded, RawFeatureTable(ids, rows))


def check_match(given: FeatureTable, listed: IdMap, role: str) -> None:
    """Refuse features that are plainly of other objects, and flag those that are lacking."""
    lacking = listed.ids.filter(IdMap(given.ids).find(listed.ids) < 0)
    if given.table is None and len(lacking):
        raise InputError(
            f"{given.what}: a matrix's row k describes the id k, counting from 0, and it has no "
            f"row for {some_of(lacking)}. Give a table with the ids in its first column."
        )
    if given.table is not None and len(lacking) == len(listed):
        raise InputError(
            f"{given.table.source}: its ids, such as {given.ids[0]!r}, match no {role} of the "
            f"pairs, such as {listed.ids[0]!r}. Name the column of ids {role!r}, and check that "
            "they are spelled alike and that the file describes this side."
        )
    if len(lacking):
        warn(
            f"{given.what} has no row for {some_of(lacking)}. They are known by id alone.",
            DataWarning,
        )


def _aligned(rows: Matrix, given: FeatureTable, ids: IdMap) -> EncodedFeatures:
    """Put `rows` in the order of `ids`, with zeros for those that are not described."""
    places = IdMap(given.ids).find(ids.ids)
    present = places >= 0
    if isinstance(rows, np.ndarray):
        return EncodedFeatures(rows[places] * present[:, None], present)
    masked = sparse.diags_array(present * 1.0) @ rows[places]
    return EncodedFeatures(sparse.csr_array(masked), present)
