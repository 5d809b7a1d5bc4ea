"""Dense and sparse ARFF, with labels named by a Mulan XML file or counted by MEKA's ``-C``."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.arrays import SparseRows, sparse_rows
from coembed.core.errors import InputError
from coembed.data.examples import Examples, of_indicators
from coembed.data.reader import TableFile
from coembed.data.sources import STANDARD_INPUT
from coembed.data.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*+(?:,|$)")
_PART_OF_SET = re.compile(r"([-_.](train|test|sparse|dense|tra|tst|dev|valid)\d*)+$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Attribute:
    name: str
    numeric: bool  # Also true of {0,1}, whose values are their own numbers.
    starts_at_zero: bool  # A sparse row leaves out the first declared value.


def is_arff(text: str) -> bool:
    """Say whether `text` opens like an ARFF file."""
    return re.match(r"(\s*+%.*+\n)*+\s*+@relation", text[: 1 << 20], re.IGNORECASE) is not None


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1] if re.fullmatch(_QUOTED, cell) else cell)


def read_arff(text: str, file: TableFile, label_names: list[str] | None) -> Examples:
    """Read the rows. Labels are `label_names` if given, else what the file or its XML declares."""
    path = file.name
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1)]
    lines = [(n, line) for n, line in lines if line and not line.startswith("%")]
    end = next((k for k, (_, line) in enumerate(lines) if line.lower().startswith("@data")), None)
    if end is None or end + 1 == len(lines):
        raise InputError(f"{path}: there are no rows after @data. Check that the file is whole.")
    attributes = [_attribute(line, f"{path}, line {n}") for n, line in lines[1:end]]
    names, body = [attribute.name for attribute in attributes], lines[end + 1 :]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: two attributes have the same name. Rename one.")
    chosen = _label_places(names, lines[0][1], file, label_names)
    rest = np.setdiff1d(np.arange(len(names)), chosen)
    labels = [names[k] for k in chosen]
    if any(line.startswith("{") for _, line in body):
        matrix = _sparse_rows(body, attributes, path)
        features = matrix[:, rest]
        if np.isnan(features.data).any():
            raise InputError(
                f"{path}: a sparse file may have '?' in labels only. Fill in the rest."
            )
        marks = of_indicators(matrix[:, chosen], labels, path) if chosen else None
        return Examples(features, marks)
    limits.check_columns(len(names), path)
    table = _dense_rows(body, attributes, path)
    if not chosen:
        return Examples(table)
    if not all(attributes[k].numeric for k in chosen):
        raise InputError(f"{path}: every label must be declared as {{0,1}}. Check the label names.")
    values = np.column_stack([table.column(k).to_numpy() for k in chosen])
    return Examples(table.keeping(rest.tolist()), of_indicators(values, labels, path))


def _attribute(line: str, place: str) -> _Attribute:
    if (match := _ATTRIBUTE.match(line)) is None or match[2].lower().startswith("relational"):
        raise InputError(f"{place}: this is not a plain attribute. Write '@attribute name type'.")
    kind = re.sub(r"""[\s'"]""", "", match[2].split("%")[0]).lower()
    number = kind.startswith(("numeric", "real", "integer"))
    numeric = number or kind in ("{0,1}", "{1,0}")
    return _Attribute(_unquoted(match[1]), numeric, number or kind == "{0,1}")


def _label_places(
    names: list[str], relation: str, file: TableFile, given: list[str] | None
) -> list[int]:
    if given is not None:  # A file to predict for need not have its labels.
        present = set(given) & set(names)
        return [k for k, name in enumerate(names) if name in present]
    if counted := re.search(r"[\s:]-C\s+(-?\d{1,18})", relation):
        count, places = int(counted[1]), list(range(len(names)))
        if not 0 < abs(count) < len(names):
            raise InputError(
                f"{file.name}: -C {count} does not fit {len(names)} attributes. Correct it."
            )
        return places[:count] if count > 0 else places[count:]
    path = file.path.expanduser()
    stem = re.sub(r"(\.arff)?(\.gz)?$", "", path.name, flags=re.IGNORECASE)
    beside = [path.with_name(f"{name}.xml") for name in (stem, _PART_OF_SET.sub("", stem))]
    if (xml := next((each for each in beside if each.is_file()), None)) is None:
        put = "Give a file with its XML" if path == STANDARD_INPUT else f"Put {beside[1].name}"
        raise InputError(
            f"{file.name}: nothing says which attributes are labels. {put} beside it, "
            "add '-C count' to the relation's name, or name them with --label (Y in Python)."
        )
    try:
        elements = ElementTree.parse(xml).iter()
        wanted = {each.get("name", "") for each in elements if each.tag.split("}")[-1] == "label"}
    except (ElementTree.ParseError, LookupError, OSError, ValueError) as error:
        raise InputError(f"{xml}: it cannot be read as XML ({error}). Correct it.") from None
    wanted = (wanted & set(names)) | set(map(_unquoted, wanted - set(names)))
    if missing := sorted(wanted - set(names)):
        raise InputError(
            f"{xml}: {path.name} has no attribute {missing[0]!r}. Match the two files."
        )
    return [k for k, name in enumerate(names) if name in wanted]


def _sparse_rows(
    body: list[tuple[int, str]], attributes: list[_Attribute], path: str
) -> SparseRows:
    if odd := [attribute.name for attribute in attributes if not attribute.starts_at_zero]:
        raise InputError(
            f"{path}: in a sparse file every attribute must be numeric or {{0,1}}, and {odd[0]!r} "
            "is not. Remove it, or save the file as dense."
        )
    rows, columns, values = list[int](), list[int](), list[float]()
    for row, (number, line) in enumerate(body):
        try:
            if not (line.startswith("{") and line.endswith("}")):
                raise ValueError
            pairs = [pair.split() for pair in line[1:-1].split(",") if pair.strip()]
            own = {int(k): np.nan if v == "?" else float(v.strip("'\"")) for k, v in pairs}
            inside = all(0 <= k < len(attributes) and not np.isinf(v) for k, v in own.items())
            if len(own) < len(pairs) or not inside:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}, line {number}: a sparse row must be {{index value, ...}}, with distinct "
                f"indices below {len(attributes)} and finite values. Correct or remove it."
            ) from None
        rows += [row] * len(own)
        columns += own
        values += own.values()
    shape = (len(body), len(attributes))
    return sparse_rows(
        np.array(rows, np.int64), np.array(columns, np.int64), np.array(values), shape
    )


def _quoted_cells(line: str) -> list[str]:
    return [_unquoted(cell.rstrip()) for cell in _CELL.findall(line)[:-1]]


def _dense_rows(body: list[tuple[int, str]], attributes: list[_Attribute], path: str) -> Table:
    rows = []
    for number, line in body:
        quoted = "'" in line or '"' in line
        cells = _quoted_cells(line) if quoted else line.split(",")
        if len(cells) != len(attributes):
            raise InputError(
                f"{path}, line {number}: this row has {len(cells)} values for {len(attributes)} "
                "attributes. Correct or remove it."
            )
        rows.append(cells)
    columns, lines = {}, np.array([number for number, _ in body])
    for attribute, cells in zip(attributes, map(list, zip(*rows, strict=True)), strict=True):
        column = text = pl.Series(cells).str.strip_chars().replace("?", None)
        if attribute.numeric:
            column = text.cast(pl.Float64, strict=False)
            if len(bad := (column.is_null() & text.is_not_null()).arg_true()):
                raise InputError(
                    f"{path}, line {lines[bad[0]]}: {text[bad[0]]!r} is not a number, as "
                    f"{attribute.name!r} requires. Correct it, or write ? if it is missing."
                )
        columns[attribute.name] = column if attribute.numeric else column.cast(pl.Categorical)
    return Table.of_frame(pl.DataFrame(columns), path, lines=lines)
