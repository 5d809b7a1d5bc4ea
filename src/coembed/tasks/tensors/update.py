"""Modes that gain indices, and a fitted tensor moved to them as the start of a refit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray, Matrix
from coembed.core.errors import InputError
from coembed.features.transfer import selection
from coembed.linalg.unfolding import Modes
from coembed.models.network import Network
from coembed.models.parameters import Factors, Parameters
from coembed.models.splits import SplitTensor
from coembed.models.tensors import DenseTensor, Estimate
from coembed.tables.ids import IdMap
from coembed.tasks.tensors.dataset.levels import check_zones, find_levels, levels_of
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.fitted import FittedTensor


def with_levels(levels: IdMap, ids: pl.Series, in_order: bool) -> IdMap:
    """Add those of `ids` that are new: sorted in if `in_order`, and otherwise at the end."""
    check_zones(levels.ids, ids)
    grown = levels.extended(ids.filter(find_levels(levels, ids) < 0).unique(maintain_order=True))
    return levels_of(grown.ids) if in_order and grown is not levels else grown


def appended(old: Observations, new: Observations, by_position: bool, along: int) -> Observations:
    """Add cells. Unless they go `by_position`, an array may be more slices of mode `along`."""
    if new.value_name is None:
        new = _placed(old, new, by_position, along)
    sides = zip(old.levels, new.levels, strict=True)
    levels = [with_levels(own, more.ids, old.value_name is not None) for own, more in sides]
    sides = zip(levels, new.levels, strict=True)
    moved = [
        find_levels(own, more.ids)[at] for (own, more), at in zip(sides, new.places, strict=True)
    ]
    places = tuple(map(np.append, old.places_in(levels), moved))
    values = np.append(old.values, new.values)
    return replace(old, levels=levels, places=places, values=values, declared=new.declared)


def _is_numbered(levels: IdMap) -> bool:
    return levels.ids.dtype.is_integer() and np.array_equal(levels.ids, np.arange(len(levels)))


def _placed(old: Observations, new: Observations, by_position: bool, along: int) -> Observations:
    """Give an array's positions the model's levels, and leave out the cells that it repeats."""
    levels = [*new.levels]
    for mode, (own, given) in enumerate(zip(old.levels, new.levels, strict=True)):
        if not (by_position or _is_numbered(given)):
            continue
        slices = mode == along and len(given) < len(own) and not by_position
        first = len(own) * slices
        if len(given) < len(own) and not (slices or by_position):
            raise InputError(
                f"{new.source}: its shape is {new.shape}, and the model's is {old.shape}."
            )
        if n_more := max(first + len(given) - len(own), 0):
            if not own.ids.dtype.is_integer():
                raise InputError(
                    f"{new.source}: the further indices of {old.names[mode]!r} have no names. Give "
                    "a table that names them."
                )
            own = own.extended(pl.Series(own.ids.to_numpy().max() + 1 + np.arange(n_more)))
        levels[mode] = IdMap(own.ids.slice(first, len(given)))
    new = replace(new, levels=levels)
    columns = [f"{mode}" for mode in range(len(levels))]
    before = pl.DataFrame([*old.places, old.values], [*columns, "old"]).unique(columns)
    before = before.cast(dict.fromkeys(columns, pl.Int32))
    cells = pl.DataFrame(list(new.places_in(old.levels)), columns)
    earlier = cells.join(before, columns, "left", maintain_order="left")["old"].to_numpy()
    fresh = np.isnan(earlier)
    if n_changed := np.count_nonzero(~fresh & ~np.isclose(earlier, new.values, 1e-6, 0)):
        raise InputError(
            f"{new.source}: {n_changed:,} of its cells were observed before, with other values. To "
            "correct them or add slices, give the whole tensor with --replace (replace=True)."
        )
    if not fresh.any():
        raise InputError(f"{new.source}: the model already has all its cells. Give new ones.")
    return replace(new, places=tuple(at[fresh] for at in new.places), values=new.values[fresh])


def moved_to_levels(fit: FittedTensor, old: Sequence[IdMap], new: Sequence[IdMap]) -> FittedTensor:
    """Renumber a tensor whose modes are all indices. New ones start at zero."""
    pairs = list(zip(old, new, strict=True))
    if isinstance(fit.estimate, SplitTensor):
        places = [after.find(before.ids) for before, after in pairs]
        shape = tuple(map(len, new))
        return replace(fit, shape=shape, estimate=_renumbered(fit.estimate, places, shape))
    return mapped(fit, [selection(before.find(after.ids), len(before)) for before, after in pairs])


def mapped(fit: FittedTensor, maps: Sequence[Matrix]) -> FittedTensor:
    """Multiply each mode by its matrix, of new indices by old."""

    def along(array: FloatArray, mode: int, matrix: Matrix) -> FloatArray:
        front = np.moveaxis(array, mode, 0)
        product = matrix @ front.reshape(len(front), front.size // len(front))
        product = product.reshape(len(product), *front.shape[1:])
        return np.moveaxis(product, 0, mode).astype(array.dtype, "C")

    def whole(array: FloatArray) -> FloatArray:
        for mode, matrix in enumerate(maps):
            array = along(array, mode, matrix)
        return array

    estimate: Estimate = fit.estimate
    if isinstance(estimate, Network):
        factors = [along(f, 0, matrix) for f, matrix in zip(estimate.factors, maps, strict=False)]
        estimate = estimate.with_factors([*factors, *estimate.factors[len(maps) :]])
    elif isinstance(estimate, DenseTensor):
        parts = list(map(whole, estimate.parts))
        multipliers = list(map(whole, estimate.multipliers))
        estimate = DenseTensor(parts, multipliers, estimate.ranks)
    else:
        estimate = DenseTensor([whole(estimate.dense())], [], estimate.ranks)
    return replace(fit, shape=tuple(matrix.shape[0] for matrix in maps), estimate=estimate)


def _renumbered(tensor: SplitTensor, places: list[IntArray], shape: tuple[int, ...]) -> SplitTensor:
    """`places` has each old index's new one, or -1."""

    def side(numbers: IntArray, factor: FloatArray, modes: Modes) -> tuple[IntArray, FloatArray]:
        before = np.unravel_index(numbers, [tensor.shape[mode] for mode in modes])
        after = np.array([places[mode][at] for mode, at in zip(modes, before, strict=True)])
        kept = after.min(axis=0) >= 0
        renamed = np.ravel_multi_index(tuple(after[:, kept]), [shape[mode] for mode in modes])
        if not kept.any():
            return np.zeros(1, np.int64), np.zeros_like(factor[:1])
        order = np.argsort(renamed)
        return renamed[order], factor[kept][order]

    splits, blocks = [], []
    for split, block in zip(tensor.splits, tensor.parameters.blocks, strict=True):
        rows, left = side(split.rows, block.left, split.modes)
        columns, right = side(split.columns, block.right, split.column_modes(len(shape)))
        splits.append(replace(split, rows=rows, columns=columns))
        blocks.append(Factors(left, right))
    return SplitTensor(shape, tuple(splits), Parameters(tuple(blocks), tensor.parameters.free))
