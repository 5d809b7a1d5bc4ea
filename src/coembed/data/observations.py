"""From an array with gaps, a long table or a file to the observed cells of a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from coembed.core import limits
from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.array_files import chosen_array, read_variables
from coembed.data.columns import Column, locate
from coembed.data.header import Expectation
from coembed.data.ids import IdMap, some_of
from coembed.data.levels import index_column, levels_of, order_of
from coembed.data.names import plain
from coembed.data.numbers import number_column
from coembed.data.reader import TableFile, as_file, as_table, read_file
from coembed.data.table import Table, is_frame, with_index
from coembed.data.wide import is_value_name, numbers_or_none, read_wide

_LARGEST_VALUE = 1e100


@dataclass(frozen=True, slots=True)
class Reading:
    """Which columns of a long table are which, and which numbers mean missing."""

    index: Sequence[Column] = ()
    value: Column | None = None
    missing_values: Sequence[float] = ()
    wide: bool = False  # A table is a matrix, unless a column is named like a long table's values.
    columns: Sequence[str] = ()  # Of an earlier matrix.


@dataclass(frozen=True, eq=False)
class Observations:
    """Values at cells, which may repeat. A cell has a place among the `levels` of each mode."""

    names: list[str]
    levels: list[IdMap]
    places: tuple[IntArray, ...]
    values: FloatArray
    source: str
    backend: str = "polars"
    value_name: str | None = None  # Only a long table has one.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def indices(self) -> list[pl.Series]:
        """Return, for each mode, the level of every cell."""
        return [own.ids.gather(at) for own, at in zip(self.levels, self.places, strict=True)]

    def places_in(self, levels: list[IdMap]) -> tuple[IntArray, ...]:
        """Return the cells' places among other levels, with -1 where those lack one."""
        sides = zip(levels, self.levels, self.places, strict=True)
        return tuple(other.find(own.ids)[places] for other, own, places in sides)

    @property
    def is_wide(self) -> bool:
        return self.value_name is None and self.names[1] == "column"

    def in_order(self, mode: int) -> "Observations":
        """Sort a long table's levels as numbers, times or text, and flag a doubtful order."""
        ids = self.levels[mode].ids
        order = order_of(ids, f"{self.source}, column {self.names[mode]!r}")
        sortable = order is not None
        ordered = ids.sort() if order is None else ids.gather(order)
        if self.value_name is None:  # A matrix keeps its own order.
            doubtful = sortable and not (ids.equals(ordered) or ids.equals(ordered.reverse()))
            ordered = ids
        else:
            doubtful = not sortable
        if doubtful:
            warn(
                f"{self.names[mode]!r} is smoothed in the order {some_of(ordered)}. If that is "
                "wrong, sort a matrix, or give a long table numbers or dates.",
                DataWarning,
            )
        levels = [*self.levels]
        levels[mode] = IdMap(ordered)
        return replace(self, levels=levels, places=self.places_in(levels))


def is_frostt(data: Any) -> bool:
    """Say whether this is a `.tns` file, which only its name tells from a table."""
    file = as_file(data)
    return isinstance(file, TableFile) and file.path.name.lower().endswith((".tns", ".tns.gz"))


def load_tensor(data: Any, what: str, reading: Reading) -> tuple[Any, str]:
    """Return an array, a table or observations, with what to call it in messages."""
    expected = Expectation.of_columns(*reading.index, reading.value)
    if isinstance(data := as_file(data), TableFile):
        file, what = data, data.name
        if is_frostt(file):
            return _of_frostt(replace(file, header=False)), what
        data = read_file(file, expected, unpack=read_variables)
        return (data if isinstance(data, Table) else chosen_array(data, file.part, what)), what
    if isinstance(data, dict):
        return Table.of_columns(data, what), what
    if getattr(getattr(data, "index", None), "nlevels", 1) > 1 and not hasattr(data, "columns"):
        data = data.to_frame("value" if data.name is None else data.name)
    if is_frame(data):
        table = as_table(data if reading.index else with_index(data), what, expected)
        n_index = len(table.names) - len(data.columns) if hasattr(data, "index") else 0
        return replace(table, n_index=n_index), what
    return data, what


def read_observations(data: Any, what: str, reading: Reading, mask: Any = None) -> Observations:
    """Read the cells that are observed: not NaN, not a missing value, and true in any `mask`."""
    data, what = load_tensor(data, what, reading)
    read: Observations = data
    if isinstance(data, Table):
        matrix = None if reading.index or reading.value is not None else _of_wide(data, reading)
        read = matrix or _of_long(data, reading)
    elif not isinstance(data, Observations):
        if reading.index or reading.value is not None:
            raise InputError(
                f"{what}: an array has no columns to choose. Leave out index and value."
            )
        read = _of_array(data, what)
    keep = _observed(read.values, reading)
    if mask is not None:
        keep &= _mask_for(read, mask)[read.places]
    if (odd := np.flatnonzero(keep & (np.abs(read.values) > _LARGEST_VALUE))).size:
        cell = tuple(
            ids.ids[int(at[odd[0]])] for ids, at in zip(read.levels, read.places, strict=True)
        )
        raise InputError(
            f"{what}, cell {cell}: {read.values[odd[0]]:g} cannot be fitted. Correct it, or mark "
            "it as missing."
        )
    places = tuple(each[keep] for each in read.places)
    return replace(read, places=places, values=read.values[keep])


def _observed(values: FloatArray, reading: Reading) -> NDArray[np.bool_]:
    with np.errstate(over="ignore"):  # The data may have held its markers in float32.
        markers = np.append(reading.missing_values, np.array(reading.missing_values, np.float32))
    return ~np.isnan(values) & ~np.isin(values, markers)


def _mask_for(read: Observations, mask: Any) -> Any:
    if read.value_name is not None:
        raise InputError("mask goes with an array. Leave the unobserved rows out of a table.")
    given, what = load_tensor(mask, "mask", Reading())
    if isinstance(given, Table):
        given = np.column_stack([number_column(given, k) for k in range(len(given.names))])
    given = np.asarray(given)
    if given.shape not in (read.shape, read.shape[:2]):
        raise InputError(f"{what}: a mask must have the shape {read.shape}, not {given.shape}.")
    if np.unique(given[given != 0]).size > 1:
        raise InputError(
            f"{what}: a mask must be 0 where a cell is missing and one other number elsewhere, and "
            "this one has more. Round it, and save an image as PNG."
        )
    return np.broadcast_to((given != 0).T, read.shape[::-1]).T


def _of_array(data: Any, what: str) -> Observations:
    if sparse.issparse(data):  # Stored entries are the observed ones, zeros included.
        entries = cast(Any, data).tocoo()
        shape, places, values = entries.shape, entries.coords, entries.data
    else:
        try:
            if np.iscomplexobj(data):
                raise ValueError("Complex data not supported")
            array = np.ma.filled(np.ma.asarray(data, np.float64), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{what}: it must be an array of real numbers, a data frame or a path. {error}."
            ) from None
        shape, places = array.shape, np.nonzero(~np.isnan(np.atleast_1d(array)))
        values = np.atleast_1d(array)[places]
    if len(shape) < 2 or not math.prod(shape):
        raise InputError(
            f"{what}: its shape is {shape}. Give two or more modes, none of them empty."
        )
    names = [f"mode_{mode}" for mode in range(len(shape))]
    places = tuple(each.astype(np.int32) for each in places)
    return Observations(
        names, list(map(IdMap.of_range, shape)), places, values.astype(np.float64), what
    )


def _of_frostt(file: TableFile) -> Observations:
    table = as_table(file, "", Expectation())
    if len(table.names) < 3 or table.of_lists:
        raise InputError(f"{table.source}: each line needs two or more indices and a value.")
    *indices, values = (number_column(table, k) for k in range(len(table.names)))
    for column, own in enumerate(indices):
        if (odd := np.flatnonzero((own < 1) | (own > limits.SIDE) | (own % 1 != 0))).size:
            problem = f"an index must be a whole number from 1 to {limits.SIDE:,}. Correct it."
            raise table.error(column, int(odd[0]), problem)
    limits.check_side(int(sum(own.max() for own in indices)), table.source)
    levels = [IdMap(pl.Series("id", np.arange(1, int(own.max()) + 1))) for own in indices]
    names = [f"mode_{mode}" for mode in range(len(indices))]
    places = tuple(own.astype(np.int32) - 1 for own in indices)
    return Observations(names, levels, places, values, table.source)


def _of_wide(table: Table, reading: Reading) -> Observations | None:
    if (wide := read_wide(table, reading.wide, reading.columns)) is None:
        return None
    matrix = wide.matrix
    if wide.columns is None and _opens_with_counts(matrix, reading):
        matrix = matrix[:, 1:]
        warn(
            f"{table.source}: left out the first column, which counts each row's values.",
            DataWarning,
        )
    read = _of_array(matrix, table.source)
    rows = read.levels[0] if wide.rows is None else IdMap(wide.rows.alias("id"))
    heads = read.levels[1] if wide.columns is None else IdMap(pl.Series("id", wide.columns))
    names = [wide.row_name, "column"]
    return replace(read, names=names, levels=[rows, heads], backend=table.backend)


def _opens_with_counts(matrix: FloatArray, reading: Reading) -> bool:
    """Say whether each row begins with the number of its values, beyond what chance explains."""
    counts = _observed(matrix[:, 1:], reading).sum(axis=1)
    return np.unique(counts).size > 4 and np.array_equal(matrix[:, 0], counts)


def value_position(table: Table, asked: Column | None, taken: Sequence[int], last_of: int) -> int:
    """Find the column of values: as `asked`, by name, or the last of up to `last_of` columns."""
    if asked is not None:
        return locate(table, "value", asked)
    spare = [k for k in range(len(table.names)) if k not in taken]
    named = [k for k in spare if is_value_name(table.names[k])]
    if not last_of:  # Beside features, unlike indices, these names mean the value.
        named = [k for k in spare if plain(table.names[k]) in ("y", "target")] or named
    if len(named) == 1 or len(spare) == 1:
        return (named or spare)[0]
    last = numbers_or_none(table, spare[-1]) if spare and not named else None
    if last is not None and last_of and (len(spare) <= last_of or np.nansum(last % 1)):
        return spare[-1]
    raise InputError(
        f"{table.source}: it is not clear which of {table.quoted_names} holds "
        "the values. Choose with --value (value= in Python)."
    )


def _of_long(table: Table, reading: Reading) -> Observations:
    if not len(table):
        raise InputError(f"{table.source}: it has no rows. It needs one for each observed cell.")
    index = [locate(table, "index", column) for column in reading.index]
    value = value_position(table, reading.value, index, last_of=3)
    index = index or [k for k in range(len(table.names)) if k != value]
    if len({*index, value}) <= max(len(index), 2):
        raise InputError(
            f"{table.source}: it needs two or more columns of indices, and another of values."
        )
    columns = [index_column(table, k) for k in index]
    levels = list(map(levels_of, columns))
    if not reading.index and len(index) > 2:
        *_, second, most = sorted(map(len, levels))
        if most > max(4 * second, len(table) / 5):
            raise table.error(
                index[[*map(len, levels)].index(most)],
                None,
                "it hardly repeats, like a timestamp or a row number, so it may not be an index. "
                "Name the indices with --index (index= in Python).",
            )
    places = tuple(ids.find(column) for ids, column in zip(levels, columns, strict=True))
    values, names = number_column(table, value, allow_missing=True), [table.names[k] for k in index]
    return Observations(
        names, levels, places, values, table.source, table.backend, table.names[value]
    )
