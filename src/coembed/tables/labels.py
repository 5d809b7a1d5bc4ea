"""Reading labels: as indicators, as one for each row, or as lists."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from coembed.core.arrays import sparse_rows
from coembed.core.errors import DataWarning, InputError, warn
from coembed.linalg.sparse import Pattern
from coembed.tables.examples import Labels, checked_matrix
from coembed.tables.ids import IdMap, id_column
from coembed.tables.lists import first_joined, is_gap, read_list, spelled_lists, stripped
from coembed.tables.numbers import are_missing, as_text, number_column
from coembed.tables.table import Table

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_TAG = r"<[^<>]+>"  # As Stack Exchange writes each of a row's tags.


def labels_of(data: Any, separator: str | None, known: Collection[str] = ()) -> Labels:
    """Read an indicator matrix (NaN is unknown), one label for each row, or a list for each row.

    Text that is `known` as one label, from an earlier fit, is not suspected of being several.
    """
    if hasattr(data, "columns"):
        table = Table.of_frame(data, "Y")
        return labels_in_columns(table, range(len(table.names)), separator, known)
    if not sparse.issparse(data):
        rows = data.to_list() if isinstance(data, pl.Series) else data
        if _is_list_of_lists(rows := _without_gaps(rows)):
            return _of_lists(list(rows), "Y")
        data = np.asarray(rows)
        if data.ndim == 1 and any(isinstance(cell, str) for cell in data):
            table = Table.of_rows(data.tolist(), "Y")
            return _of_joined(table, 0, separator, known) or _of_single(data)
        if data.ndim < 2 or data.shape[1] == 1:
            return _of_single(data)
    return of_indicators(checked_matrix(data, "Y", ensure_all_finite="allow-nan"), None, "Y")


def _without_gaps(rows: Any) -> Any:
    """Among lists of labels, take a missing one for none, and refuse anything else."""
    if not isinstance(rows, Collection) or getattr(rows, "ndim", 1) != 1:
        return rows
    listed = [isinstance(row, _LISTS) for row in rows]
    if all(listed) or not any(listed):
        return rows
    for place, (row, is_list) in enumerate(zip(rows, listed, strict=True)):
        if not (is_list or is_gap(row)):
            raise InputError(
                f"Y, row {place} (from 0): {row!r} is no list, as other rows are. Put it in one."
            )
    filled: list[Any] = [[] if is_gap(row) else row for row in rows]
    own = [row for row in filled if len(row)]
    if own and not _is_list_of_lists(own) and {*np.unique(own).tolist()} <= {-1, 0, 1}:
        raise InputError(f"Y, row {listed.index(False)} (from 0) is missing. Give each label NaN.")
    return filled


def _is_list_of_lists(rows: Any) -> bool:
    """Tell rows that name their labels from rows of indicators, which are all as long."""
    if not isinstance(rows, Collection) or getattr(rows, "ndim", 1) != 1 or not len(rows):
        return False
    if not all(isinstance(row, _LISTS) for row in rows):
        return False
    unordered = any(isinstance(row, set | frozenset) for row in rows)
    named = any(isinstance(cell, str) for row in rows for cell in row)
    return unordered or named or len(lengths := {len(row) for row in rows}) > 1 or lengths == {0}


def _of_single(data: NDArray[Any]) -> Labels:
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, column_or_1d

    try:
        data = check_array(
            column_or_1d(data, warn=True), ensure_2d=False, dtype=None, input_name="y"
        )
        check_classification_targets(data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{error} Each row of Y needs a label, and all must be of one type."
        ) from None
    classes, codes = np.unique(data, return_inverse=True)
    shape = (codes.size, classes.size)
    return Labels(
        sparse_rows(np.arange(codes.size), codes, np.ones(codes.size), shape), classes, True
    )


def _of_lists(rows: Sequence[Collection[Any]], source: str) -> Labels:
    names = id_column(Table.of_rows([name for row in rows for name in row], source), 0)
    classes = IdMap(names.unique().sort())  # As scikit-learn orders them.
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    cells = Pattern.of_cells(owners, classes.find(names), (len(rows), len(classes)))
    marks = sparse_rows(cells.rows, cells.columns, np.ones(cells.columns.size), cells.shape)
    return Labels(marks, classes.ids.to_numpy())


def of_indicators(matrix: Any, names: Sequence[str] | None, source: str) -> Labels:
    """Read 1 as yes, NaN as unknown, and 0 as no; or -1 as no, where 0 does not occur."""
    cells = sparse.coo_array(matrix)
    signed = cells.nnz == np.prod(cells.shape) and not np.any(cells.data == 0)
    listed = (cells.data != 0) & ~(signed & (cells.data == -1))
    values = cells.data[listed]
    if (odd := np.flatnonzero((values != 1) & ~np.isnan(values))).size:
        row, column = cells.row[listed][odd[0]], cells.col[listed][odd[0]]
        label = int(column) if names is None else names[column]
        raise InputError(
            f"{source}, row {row} (from 0), label {label!r}: "
            f"{values[odd[0]]:g} is not an indicator. Use 1, 0, and a missing value for unknown. "
            "To list each row's labels instead, give sets."
        )
    if values.size == np.prod(cells.shape) and np.isnan(values).any():
        raise InputError(
            f"{source}: every label is 1 or missing, and a missing one counts as unknown. Write 0 "
            "where a label does not apply."
        )
    marks = sparse_rows(cells.row[listed], cells.col[listed], np.nan_to_num(values), cells.shape)
    if names is None:
        return Labels(marks, np.arange(cells.shape[1]), positional=True)
    return Labels(marks, np.array(names, object), by_column=True)


def labels_in_columns(
    table: Table, columns: Sequence[int], separator: str | None, known: Collection[str] = ()
) -> Labels:
    """Read several columns as indicators, or one as each row's label or labels."""
    if len(columns) > 1:
        matrix = np.column_stack([number_column(table, k, allow_missing=True) for k in columns])
        return of_indicators(matrix, [table.names[k] for k in columns], table.source)
    cells = table.column(columns[0])
    if cells.dtype == pl.Struct:
        raise table.error(
            columns[0], None, "it holds records. Give each label a column of 0 and 1."
        )
    if cells.dtype.is_nested():
        return _of_lists([row or [] for row in cells.to_list()], table.source)
    return _of_joined(table, columns[0], separator, known) or _of_single(
        id_column(table, columns[0]).to_numpy()
    )


def evident_separator(table: Table) -> str | None:
    """Return the mark that joins labels, if the same labels clearly recur in many combinations."""
    if len(table.names) != 1 or (cells := table.column(0)).dtype != pl.String:
        return None
    cells = cells.drop_nulls().unique()
    marks = [mark for mark in ";|," if cells.str.contains(mark, literal=True).any()]
    if len(marks) != 1 or cells.str.contains(r"^\s*[\[{(]").any():
        return None
    lists = cells.str.split(marks[0])
    sizes, parts = lists.list.len(), lists.explode().str.strip_chars()
    varied = (sizes > 1).sum() >= 3 and sizes.n_unique() > 1
    return marks[0] if varied and parts.is_duplicated().sum() > 2 * len(parts) / 3 else None


def _of_joined(
    table: Table, column: int, separator: str | None, known: Collection[str]
) -> Labels | None:
    """Read cells that list labels, or return None if each plainly holds one."""
    cells = as_text(table.column(column))
    distinct = cells.unique(maintain_order=True).to_list()
    remedy = "Name what separates labels with --label-separator (label_separator= in Python)"

    def error(cell: str, problem: str) -> InputError:
        return table.error(column, (cells == cell).arg_max(), problem)

    def refuse_joined(names: Mapping[str, str], listed: bool = False) -> None:
        if separator is None and (found := first_joined(names, known)) is not None:
            name, likely = found
            problem = f"{name!r} could be one label or several. {remedy}, or any unused character."
            if likely or listed:
                raise error(names[name], f"{problem} If each row has one, join its words with _.")
            warn(f"{error(names[name], problem)} It was taken for one.", DataWarning)

    tagged = cells.str.contains(rf"^({_TAG})*$").all() and separator is None
    if tagged and (cells.str.contains("><").any() or {c[1:-1] for c in distinct} & set(known)):
        rows = cells.str.extract_all(_TAG).to_list()
        return _of_lists([[tag[1:-1] for tag in row] for row in rows], table.source)
    new = set(distinct).difference(known)
    lists = spelled_lists(cells, separator) if new else {}
    if lists:
        if odd := [cell for cell, own in lists.items() if own is None]:
            raise error(odd[0], f"{odd[0]!r} is no list, as the other cells are. Correct it.")
        # Where no list has a comma or a quote, spaces or bars may stand for commas.
        if not cells.str.contains(r"""[,"]|^\W'""").any():
            refuse_joined({name: cell for cell, own in lists.items() for name in own or ()}, True)
        return _of_lists([lists[cell] or [] for cell in cells], table.source)
    for cell in cells.filter(cells.str.contains(r"""^[\[{(](['"]|[\]})]$)""")).unique(
        maintain_order=True
    ):
        if cell in new and read_list(cell) is not None:
            raise error(cell, f"{cell!r} is a list, and most other cells are not. Spell all alike.")
    if separator is not None:
        if len(gaps := cells.filter(are_missing(cells) & (cells != ""))):
            warn(
                f"{table.source}: {gaps[0]!r} is taken for a label. Empty means none.", DataWarning
            )
        return _of_lists([stripped(cell.split(separator)) for cell in cells], table.source)
    refuse_joined(dict(zip(distinct, distinct, strict=True)))
    if "" in distinct:
        problem = "the label is missing. Fill it in, or let rows have any number of them."
        raise error("", f"{problem} {remedy}.")
    return None
