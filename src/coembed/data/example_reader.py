"""From whatever the user passes as X and Y to examples."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.reader import as_table, read_file
from coembed.data.texts import read_texts
from coembed.io.arff import is_arff, read_arff
from coembed.io.array_files import chosen_array, read_variables
from coembed.io.libsvm import is_libsvm, read_libsvm
from coembed.io.sources import TableFile, as_file
from coembed.tables.column_kinds import TEXT_NAMES, kind_of, kind_preferring_text
from coembed.tables.columns import Column, locate, only_candidate
from coembed.tables.examples import Examples, Labels, checked_matrix
from coembed.tables.labels import evident_separator, labels_in_columns, labels_of
from coembed.tables.names import plain
from coembed.tables.numbers import number_column
from coembed.tables.table import NoRows, Table, is_frame
from coembed.tables.vectors import spread_out

_LABEL_NAMES = {"label", "labels", "tag", "tags", "class", "target", "y"}
# They show that a first line is a header, and say no more.
_OTHER_NAMES = (
    "category", "categories", "topic", "topics", "intent", "sentiment", "emotion", "emotions",
    "genre", "genres", "classes", "keywords", *TEXT_NAMES,
)  # fmt: skip


@saved_as("names separator weight")
@dataclass(frozen=True, slots=True)
class LabelColumns:
    """Where a table keeps its labels and weights. No `names` means the one with a usual name."""

    names: Sequence[Column] = ()
    separator: str | None = None
    weight: Column | None = None

    @property
    def chosen(self) -> dict[str, str]:
        """The column of each role. Several columns of indicators are joined by commas."""
        label = {"label": ", ".join(map(str, self.names))} if self.names else {}
        return label | ({} if self.weight is None else {"weight": str(self.weight)})


def read_features(
    data: Any, what: str, expected: Expectation, label_names: list[str] | None = None
) -> Examples:
    """Read a matrix, a table, or a file of any format with whatever labels it has."""
    if isinstance(data := as_file(data), TableFile):
        file = data

        def parse(text: str) -> Examples | None:
            if is_arff(text):
                return read_arff(text, file, label_names)
            return read_libsvm(text, file.name) if is_libsvm(text) else None

        def unpack(content: bytes, name: str) -> Examples | None:
            variables = read_variables(content, name)
            return None if variables is None else _of_variables(variables, file, expected)

        result = read_file(file, replace(expected, free_text=True, in_order=True), parse, unpack)
        return result if isinstance(result, Examples) else Examples(result)
    records = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
    if records or isinstance(data, Table) or is_frame(data):
        return Examples(as_table(data, what, expected))
    if _has_no_rows(data):
        raise NoRows(f"{what}: it has no rows. Give at least one.")
    if str(getattr(data, "dtype", "")) == "object" and np.ndim(data) == 1:
        data = list(data)  # As pandas holds a vector in each cell.
    return Examples(checked_matrix(data, what))


def with_vectors(
    examples: Examples, known: Collection[str], settled: Collection[Any] = ()
) -> Examples:
    """Give each entry of a table's vectors a column. The arguments are as for `spread_out`."""
    if not isinstance(examples.features, Table):
        return examples
    return replace(examples, features=spread_out(examples.features, known, settled))


def _has_no_rows(data: Any) -> bool:
    return not data if isinstance(data, list | tuple) else getattr(data, "shape", ())[:1] == (0,)


def _of_variables(variables: Mapping[str, Any], file: TableFile, expected: Expectation) -> Examples:
    """Take the chosen array or X as features, and the first with an expected name as labels."""
    by_name = {plain(key): key for key in variables}
    features = chosen_array(variables, file.part or by_name.get("x"), file.name)
    named = (variables[by_name[plain(n)]] for n in expected.names if plain(n) in by_name)
    fitting = (y for y in named if getattr(y, "shape", ())[:1] == features.shape[:1])
    labels = next((y for y in fitting if y is not features), None)
    return Examples(
        checked_matrix(features, file.name), None if labels is None else labels_of(labels, None)
    )


def _are_column_names(labels: Any, data: Any) -> bool:
    """Tell a list of names of columns from a list of each row's label."""
    if not isinstance(labels, list | tuple) or not all(isinstance(each, str) for each in labels):
        return False
    if isinstance(data, str | os.PathLike | TableFile):
        return len(set(labels)) == len(labels)
    return hasattr(data, "columns") and len(set(labels) & set(data.columns)) == len(labels)


def read_examples(
    data: Any,
    labels: Any,
    weights: Any,
    columns: LabelColumns,
    known: Sequence[str] = (),
    label_names: list[str] | None = None,
    text_column: str | None = None,
) -> tuple[Examples, Labels, LabelColumns]:
    """Read labelled rows, and say which columns of a table held what.

    `labels` and `weights` are values or names of columns; labels that are None are looked for in
    `columns`. `known` and `label_names` are the features and labels of an earlier fit, and
    `text_column` is the one that plain texts stand for.
    """
    if isinstance(labels, str | int) or _are_column_names(labels, data):
        names = [labels] if isinstance(labels, str | int) else list(labels)
        labels, columns = None, replace(columns, names=names)
    by_name = isinstance(weights, str)
    columns = replace(columns, weight=weights if by_name else None)
    weights = None if by_name else weights
    asked = list(Expectation.of_columns(*columns.names).names)
    classes = label_names or ()
    if labels is not None or len(columns.names) == 1:
        label_names = []  # So that an ARFF file keeps all its attributes, as a table does.
    expected = Expectation((*asked, *known, *sorted(_LABEL_NAMES), *_OTHER_NAMES))
    try:
        examples = read_texts(data, text_column) or read_features(
            data, "X", expected, asked if len(asked) > 1 else label_names
        )
        if not len(examples):
            source = examples.features.source if isinstance(examples.features, Table) else "X"
            raise NoRows(f"{source}: it has no rows. Give at least one.")
    except NoRows:
        if labels is None or _has_no_rows(labels):
            raise
        raise InputError("X has no rows, but Y has. Give one row of Y for each of X.") from None
    if labels is not None:
        read = partial(labels_of, labels, known=classes)
        given, columns = _with_separator(read, partial(_as_texts, labels), columns, classes)
        examples = replace(examples, labels=given)
    if isinstance(examples.features, Table) and not examples.of_texts:
        examples, columns = _split_table(examples, examples.features, columns, classes)
        examples = with_vectors(examples, known) if known else examples
    elif columns.weight is not None:
        raise InputError("sample_weight names a column, but X is not a table. Give the weights.")
    if examples.labels is None:
        raise InputError(
            "This classifier requires y to be passed, but the target y is None. Give Y: the "
            "labels, or the name of the column of X that holds them."
        )
    found = examples.labels
    if weights is not None:
        weights = checked_matrix(
            np.atleast_1d(np.asarray(weights)), "sample_weight", ensure_2d=False
        )
        examples = replace(examples, weights=weights)
    _check_lengths(examples)
    return examples, found, columns


def _with_separator(
    read: Callable[[str | None], Labels],
    cells: Callable[[], Table],
    columns: LabelColumns,
    classes: Sequence[str],
) -> tuple[Labels, LabelColumns]:
    """Read labels. If a first fit cannot without a separator, take one that the `cells` show."""
    try:
        return read(columns.separator), columns
    except InputError:
        if columns.separator or classes or not (mark := evident_separator(cells())):
            raise
        return read(mark), replace(columns, separator=mark)


def _as_texts(labels: Any) -> Table:
    flat = list(labels) if isinstance(labels, Collection) and not is_frame(labels) else []
    return Table.of_rows(flat if all(isinstance(cell, str) for cell in flat) else [], "Y")


def _split_table(
    examples: Examples, table: Table, columns: LabelColumns, classes: Sequence[str]
) -> tuple[Examples, LabelColumns]:
    places: list[int] = []
    if examples.labels is None:
        places = [locate(table, "label", name) for name in columns.names]
        places = places or [
            only_candidate(table, "label", _label_candidates(table), "--label (Y in Python)")
        ]
        read = partial(labels_in_columns, table, places, known=classes)
        labels, columns = _with_separator(read, partial(table.keeping, places), columns, classes)
        examples = replace(examples, labels=labels)
        columns = replace(columns, names=[table.names[k] for k in places])
    if columns.weight is not None:
        places.append(locate(table, "sample_weight", columns.weight))
        examples = replace(examples, weights=number_column(table, places[-1]))
        columns = replace(columns, weight=table.names[places[-1]])
    rest = sorted(set(range(len(table.names))) - set(places))
    if not rest:
        raise InputError(f"{table.source}: it needs columns besides the labels.")
    return replace(examples, features=table.keeping(rest)), columns


def _label_candidates(table: Table) -> list[int]:
    names = list(map(plain, table.names))
    found = [k for k, name in enumerate(names) if name in _LABEL_NAMES]
    if "x" in names and [names[k] for k in found] == ["y"]:  # It may be a coordinate.
        others = (k for k, name in enumerate(names) if name not in ("x", "y"))
        found += [k for k in others if kind_of(table, k, None) in ("category", "list")]
    if not found and len(names) == 2:  # Beside a text, the other column is all there is to learn.
        rest = [k for k in (0, 1) if kind_preferring_text(table, k, None) != "text"]
        found = rest if len(rest) == 1 and kind_of(table, rest[0], None) != "ignore" else []
    return found


def _check_lengths(examples: Examples) -> None:
    if examples.labels is not None and examples.labels.marks.shape[0] != len(examples):
        raise InputError(
            f"X has {len(examples)} rows and Y has {examples.labels.marks.shape[0]}, which are "
            "inconsistent numbers of samples. Give one row of Y for each row of X."
        )
    weights = examples.weights
    if weights is not None and (weights.shape != (len(examples),) or np.any(weights < 0)):
        raise InputError(f"sample_weight must be {len(examples)} numbers, none of them negative.")
    if weights is not None and not weights.any():
        raise InputError("Every sample weight is zero. At least one must be non-zero.")
