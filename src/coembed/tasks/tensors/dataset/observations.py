"""From an array with gaps, a long table or a file to the observed cells of a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from coembed.core import limits
from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.header import Expectation
from coembed.data.reader import as_table, read_file
from coembed.io.array_files import chosen_array, read_variables
from coembed.io.frostt import is_frostt, read_frostt
from coembed.io.sources import TableFile, as_file
from coembed.tables.columns import Column, locate, only_candidate
from coembed.tables.contents import holds_dates, holds_words
from coembed.tables.ids import IdMap
from coembed.tables.names import plain, role_of
from coembed.tables.numbers import number_column
from coembed.tables.table import NoRows, Table, is_frame, with_index
from coembed.tasks.tensors.dataset.levels import (
    TimeType,
    declared_order,
    index_column,
    levels_of,
    time_types,
)
from coembed.tasks.tensors.dataset.ordering import check_order, in_order
from coembed.tasks.tensors.dataset.wide import (
    is_grid,
    is_value_name,
    n_cells,
    numbered_roles,
    numbers_or_none,
    read_wide,
    unlike_index,
)

_LARGEST_VALUE = 1e100
_FEW_ROWS = 8  # Among so few, indices may be all different by chance.
_INDEX_NAMES = ["time", "timestamp", "date", "day", "week", "month", "year", "hour", "minute"]
_INDEX_NAMES += ["row", "col", "column", "j", "k"]


@dataclass(frozen=True, slots=True)
class Reading:
    """Which columns of a long table are which, and which numbers mean missing."""

    index: Sequence[Column] = ()
    value: Column | None = None
    missing_values: Sequence[float] = ()
    wide: bool = False  # A table is a matrix, unless it is plainly long.
    columns: Sequence[str] = ()  # Of an earlier matrix.
    grown: bool = False  # That matrix may have gained columns.
    named_rows: bool = False  # That matrix had names for its rows.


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
    row_names: dict[str, str] = field(default_factory=dict)  # A wide table's columns of them.
    unused: list[str] = field(default_factory=list)
    declared: dict[int, Any] = field(default_factory=dict)  # Ordered categories, by mode.
    time_types: dict[int, TimeType] = field(default_factory=dict)  # Of columns of dates, by mode.

    @property
    def roles(self) -> dict[str, str]:
        """The column that plays each role."""
        if self.value_name is None:
            return self.row_names
        return numbered_roles("index", self.names) | {"value": self.value_name}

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

    def in_order(self, mode: int, earlier: IdMap | None = None) -> "Observations":
        """Sort a long table's levels by their meaning. A matrix keeps its own order."""
        levels, place = [*self.levels], repr(self.names[mode])
        if self.value_name is None:
            check_order(levels[mode].ids, place)
            return self
        levels[mode] = in_order(levels[mode], place, self.declared.get(mode), earlier)
        return replace(self, levels=levels, places=self.places_in(levels))


def load_tensor(data: Any, what: str, reading: Reading) -> tuple[Any, str]:
    """Return an array, a table or observations, with what to call it in messages."""
    expected = Expectation.of_columns(*reading.index, reading.value, *reading.columns)
    if isinstance(data := as_file(data), TableFile):
        file, what = data, data.name
        if is_frostt(file):
            return _of_frostt(file), what
        data = read_file(file, replace(expected, in_order=True), unpack=read_variables)
        data = data if reading.index else with_index(data)
        return (data if isinstance(data, Table) else chosen_array(data, file.part, what)), what
    if isinstance(data, dict):
        return Table.of_columns(data, what), what
    if getattr(getattr(data, "index", None), "nlevels", 1) > 1 and not hasattr(data, "columns"):
        data = data.to_frame("value" if data.name is None else data.name)
    if is_frame(data) and not isinstance(data, Table):
        table = as_table(data if reading.index else with_index(data), what, expected)
        n_index = len(table.names) - len(data.columns) if hasattr(data, "index") else 0
        return replace(table, n_index=n_index), what
    return data, what


def read_observations(data: Any, what: str, reading: Reading, mask: Any = None) -> Observations:
    """Read the cells that are observed: not NaN, not a missing value, and true in any `mask`."""
    data, what = load_tensor(data, what, reading)
    read: Observations = data
    if (isinstance(data, Table | list | tuple) and not len(data)) or (
        isinstance(data, np.ndarray) and data.shape[:1] == (0,)
    ):
        raise NoRows(f"{what}: it has no rows. Give at least one observed cell.")
    if isinstance(data, Table):
        lone = len(data) == 1 and not data.named
        if lone and all(holds_words(data, k) for k in range(len(data.names))):
            raise InputError(f"{what}: it has a header and no rows. Give at least one cell.")
        long = len(reading.index) > 1 or reading.value is not None
        read = (None if long else _of_wide(data, reading)) or _of_long(data, reading)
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
    given = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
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
        limits.check_shape(shape, values.size, what)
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
    shape, places, values = read_frostt(file)
    levels = [IdMap(pl.Series("id", np.arange(1, size + 1))) for size in shape]
    names = [f"mode_{mode}" for mode in range(len(shape))]
    return Observations(names, levels, places, values, file.name)


def _of_wide(table: Table, reading: Reading) -> Observations | None:
    label = next(iter(reading.index), None)
    wide = read_wide(table, reading.wide, reading.columns, reading.grown, label, reading.named_rows)
    if wide is None:
        return None
    matrix, unused = wide.matrix, wide.unused
    if wide.columns is None and _opens_with_counts(matrix, reading):
        matrix, unused = matrix[:, 1:], [*unused, table.names[-matrix.shape[1]]]
        warn(
            f"{table.source}: left out the first column, which counts each row's values.",
            DataWarning,
        )
    read = _of_array(matrix, table.source)
    rows = read.levels[0]
    if wide.rows is not None:  # The cells of an hour that repeats are listed twice.
        rows = IdMap(wide.rows.unique(maintain_order=True).alias("id"))
        at = rows.find(wide.rows).astype(np.int32)[read.places[0]]
        read = replace(read, places=(at, read.places[1]))
    heads = read.levels[1] if wide.columns is None else IdMap(pl.Series("id", wide.columns))
    names = [wide.row_name, "column"]
    named_by = [table.places[name] for name in wide.roles.values()]
    types = time_types(table, named_by) if len(named_by) == 1 else {}
    read = replace(read, row_names=wide.roles, unused=unused, time_types=types)
    return replace(read, names=names, levels=[rows, heads], backend=table.backend)


def _opens_with_counts(matrix: FloatArray, reading: Reading) -> bool:
    """Say whether each row begins with the number of its values, beyond what chance explains."""
    counts = _observed(matrix[:, 1:], reading).sum(axis=1)
    return np.unique(counts).size > 4 and np.array_equal(matrix[:, 0], counts)


def value_position(table: Table, asked: Column | None, taken: Sequence[int], of_cells: bool) -> int:
    """Find the column of values: as `asked`, by name, or in a table `of_cells` by its content."""
    if asked is not None:
        return locate(table, "value", asked)
    spare = [k for k in range(len(table.names)) if k not in taken]
    named = [k for k in spare if is_value_name(table.names[k])]
    if not of_cells:  # Beside features, unlike indices, these names mean the value.
        named = [k for k in spare if plain(table.names[k]) in ("y", "target")] or named
    candidates = spare if len(spare) == 1 else named
    if of_cells and not candidates:
        candidates = _could_be_values(table, spare)
    option = "--value (value= in Python) the one that holds the values"
    return only_candidate(table, "value", candidates, option)


def _could_be_values(table: Table, spare: list[int]) -> list[int]:
    """Return the columns of numbers that are least like indices."""
    numbers = {k: own for k in spare if (own := numbers_or_none(table, k)) is not None}
    for k in (k for k in spare if k not in numbers and table.column(k).dtype == pl.String):
        cells = table.column(k).str
        if (
            cells.contains(r"^-?[\d.,]+$").all()
            and cells.contains(r"^-?\d+[.,]?\d*$").sum() > len(table) / 2
        ):
            number_column(table, k, allow_missing=True)  # Points at the odd cell, such as 1,2,3.
    if measured := [k for k, own in numbers.items() if unlike_index(own)]:
        return measured
    fractions = [k for k, own in numbers.items() if np.any(own % 1)]
    last = [k for k in spare[-1:] if k in numbers]
    if len(spare) > 3 and fractions != last:
        return []
    # Files without a header list the value last.
    if last and (fractions == last or not table.named or table.names[last[0]] in ("y", "v")):
        return last
    found = [k for k in numbers if role_of(table.names[k]) not in ("user", "item")]
    found = [k for k in found if plain(table.names[k]) not in _INDEX_NAMES]
    # Without its values, a long table still tells its rows apart, and often is a grid.
    rests = {k: [j for j in range(len(table.names)) if j != k] for k in found}
    apart = [k for k in found if n_cells(table, rests[k]) == len(table)]
    return [k for k in apart if is_grid(table, rests[k], least=0.5)] or apart or found


def _check_indices(table: Table, index: list[int], sizes: list[int]) -> None:
    """Refuse to guess that a column which hardly repeats is an index."""
    *_, second, most = sorted(sizes)
    lopsided = len(index) > 2 and most > max(4 * second, len(table) / 5)
    if lopsided and most < len(table) and 1 in sizes:
        problem = "it has one value, so it may not be an index. Remove it, or name the indices"
        raise table.error(
            index[sizes.index(1)], None, f"{problem} with --index (index= in Python)."
        )
    if lopsided or most == len(table) > _FEW_ROWS:
        raise table.error(
            index[sizes.index(most)],
            None,
            "it hardly repeats, like a timestamp or a row number, so it may not be an index. "
            "Name the indices with --index (index= in Python).",
        )


def _refuse_text_beside_series(table: Table) -> None:
    """Point at what keeps a table with a row for each time from being a matrix."""
    if len(table) > _FEW_ROWS and holds_dates(table, 0) and n_cells(table, [0]) == len(table):
        for k in (k for k in range(1, len(table.names)) if holds_words(table, k)):
            raise table.error(
                k,
                None,
                "it holds text, so this is no matrix with a row for each time. Remove it; or for "
                "a list of cells, give --index and --value (index= and value= in Python).",
            )


def _of_long(table: Table, reading: Reading) -> Observations:
    if not reading.index:
        _refuse_text_beside_series(table)
    index = [locate(table, "index", column) for column in reading.index]
    value = value_position(table, reading.value, index, of_cells=True)
    index = index or [k for k in range(len(table.names)) if k != value]
    if len({*index, value}) <= max(len(index), 2):
        raise InputError(
            f"{table.source}: it needs two or more columns of indices, and another of values."
        )
    columns = [index_column(table, k) for k in index]
    levels = list(map(levels_of, columns))
    values, names = number_column(table, value, allow_missing=True), [table.names[k] for k in index]
    if not reading.index:
        _check_indices(table, index, [*map(len, levels)])
        guessed = reading.value is None and np.isnan(values).any()
        numeric = guessed and all(numbers_or_none(table, k) is not None for k in index)
        if numeric and n_cells(table, index) < 0.9 * len(table):
            raise InputError(
                f"{table.source}: it could be a matrix with gaps in {table.names[value]!r}, or a "
                "list of cells that repeat. For a list, give --value (value= in Python). For a "
                "matrix, give an array, or name the rows with --index."
            )
    places = tuple(ids.find(column) for ids, column in zip(levels, columns, strict=True))
    return Observations(
        names,
        levels,
        places,
        values,
        table.source,
        table.backend,
        table.names[value],
        unused=[name for k, name in enumerate(table.names) if k not in (*index, value)],
        declared={mode: declared_order(table, k) for mode, k in enumerate(index)},
        time_types=time_types(table, index),
    )
