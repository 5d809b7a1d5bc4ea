"""A data set of pairs in the model file."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import Arrays, SparseRows
from coembed.core.codec import from_plain, to_plain
from coembed.data.rows import Rows
from coembed.features.side_features import SideFeatures
from coembed.storage.packing import inside, nested, packed
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.dataset import Dataset, Source
from coembed.tasks.pairs.distributed.folder_pairs import FolderPairs
from coembed.tasks.pairs.objective import Pairs

SIDES = ("user", "item")  # In the file, whatever the roles.


def dataset_to_file(data: Dataset) -> tuple[dict[str, Any], Arrays]:
    """Return plain values for the header, and arrays."""
    pairs = data.pairs
    about, arrays = pairs.to_file() if isinstance(pairs, FolderPairs) else ({}, _arrays_of(pairs))
    header: dict[str, Any] = {"source": to_plain(data.source), **about}
    header["unlisted_are_negative"] = pairs.unlisted_are_negative
    arrays |= data.queries.to_arrays("user_ids") | data.targets.to_arrays("item_ids")
    arrays |= packed("closer", pairs.closer)
    if data.ledger is not None:
        header["batches"], weights = data.batches, pairs.marks.data[pairs.marks.data > 0]
        arrays |= nested("ledger", data.ledger)
        arrays |= {} if np.all(weights == 1) else {"weights": weights}
    if data.rows is not None:
        arrays |= nested("log", data.rows.to_arrays())
    sides = zip(SIDES, data.feature_maps, pairs.described, data.raw_tables, strict=True)
    for name, feature_map, described, kept in sides:
        if name == "user" or feature_map is not data.feature_maps[0]:
            about, own = SideFeatures(feature_map, described, kept).to_file(f"{name}_features")
            header, arrays = header | about, arrays | own
    return header, arrays


def _arrays_of(pairs: Pairs) -> Arrays:
    marks = pairs.marks
    return {
        "seen_starts": marks.indptr.astype(np.int64),
        "seen_items": marks.indices.astype(np.int32),
        "liked": marks.data > 0,
        **({} if marks.data.all() else {"unknown": marks.data == 0}),
    }


def dataset_from_file(header: dict[str, Any], arrays: Arrays) -> Dataset:
    """Undo `dataset_to_file`. Check every index, since kernels do not."""
    source = from_plain(Source, header["source"])
    rules = source.rules
    ids = IdMap.from_arrays(arrays, "user_ids"), IdMap.from_arrays(arrays, "item_ids")
    first = SideFeatures.from_file(header, arrays, "user_features", len(ids[0]))
    second = SideFeatures.from_file(header, arrays, "item_features", len(ids[1]))
    if rules.same_entities and second.feature_map is None:
        second = first
    feature_maps = first.feature_map, second.feature_map
    described, kept = (first.described, second.described), (first.raw_table, second.raw_table)
    if "folder" in header:
        in_folder = FolderPairs.from_file(header, arrays, source, ids, described)
        return Dataset(*ids, in_folder, source, feature_maps, raw_tables=kept)
    marks, ledger = _marks_from(arrays, (len(ids[0]), len(ids[1]))), inside("ledger", arrays)
    if any(each.shape != (np.count_nonzero(marks.data),) for each in ledger.values()):
        raise ValueError("The ledger does not fit the pairs.")
    kinds = header.get("unlisted_are_negative", True), rules.same_entities, rules.symmetric
    data = Dataset(
        *ids, Pairs(marks, described, *kinds, arrays.get("closer")), source, feature_maps
    )
    if rules.keep_rows:
        rows = Rows.from_arrays(inside("log", arrays), marks.shape)
        data = replace(data, log=rows.log, rows=rows)
    if "batches" not in header:
        return data
    return replace(data, ledger=ledger, raw_tables=kept, batches=tuple(map(str, header["batches"])))


def _marks_from(arrays: Arrays, shape: tuple[int, int]) -> SparseRows:
    values = np.where(arrays["liked"], 1.0, np.where(arrays.get("unknown", False), 0.0, -1.0))
    values[values > 0] = weights = arrays.get("weights", np.ones(1))
    if not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError("A weight is not a positive number.")
    marks = sparse.csr_array((values, arrays["seen_items"], arrays["seen_starts"]), shape=shape)
    marks.check_format()
    if marks.nnz != values.size:  # SciPy drops what lies beyond the last row.
        raise ValueError("The rows do not cover the pairs.")
    return marks
