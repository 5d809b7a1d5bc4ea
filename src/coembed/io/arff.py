"""Dense and sparse ARFF, with labels named by a Mulan XML file or counted by MEKA's ``-C``.

liac-arff is not used: it refuses dates, weights, tabs and comments after a row, cuts 1.5 to 1 in an
integer attribute, and keeps the backslashes of a quoted name.
"""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from coembed.core import limits
from coembed.core.arrays import sparse_rows
from coembed.core.errors import InputError
from coembed.io.sources import TableFile
from coembed.tables.examples import Examples
from coembed.tables.labels import of_indicators
from coembed.tables.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = re.compile(rf"{_QUOTED}|[^\s,{{}}]++")
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*+(?:,|$)")
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(?!relational)((?:\{{\s*+({_WORD.pattern}))?.+)"
)
_ESCAPE = re.compile(r"(\\(?:[btnfr]|[0-3][0-7]{2}|u00[0-9A-Fa-f]{2}))|\\(.)")
_WEIGHT = re.compile(r"\{\s*+((\d{1,99}+\.?+\d*+|\.\d++)([eE][-+]?\d\d?)?)\s*+\}")
_PART_OF_SET = re.compile(r"([-_.](train|test|sparse|dense|tra|tst|dev|valid)\d*)+$", re.IGNORECASE)


def is_arff(text: str) -> bool:
    """Say whether `text` opens like an ARFF file."""
    return re.match(r"(\s*+%.*+\n)*+\s*+@relation", text[: 1 << 20], re.IGNORECASE) is not None


def read_arff(text: str, file: TableFile, label_names: list[str] | None) -> Examples:
    """Read the rows. Labels are `label_names` if given, else what the file or its XML declares."""
    bare = pl.Series(text.split("\n")).str.replace_all(rf"({_QUOTED})|(?:^|\s)%.*", "$1")
    path, lines = file.name, [(n, own) for n, own in enumerate(bare.str.strip_chars(), 1) if own]
    end = next((k for k, (_, line) in enumerate(lines) if line[:5].lower() == "@data"), 0)
    if not 1 < end < len(lines) - 1:
        raise InputError(f"{path}: it needs attributes, @data and rows. Check that it is whole.")
    declared = [_attribute(line, f"{path}, line {n}") for n, line in lines[1:end]]
    names, kinds, omitted = map(list, zip(*declared, strict=True))
    if len(set(names)) < len(names):
        raise InputError(f"{path}: two attributes have the same name. Rename one.")
    chosen, numeric = _label_places(names, lines[0][1], file, label_names), np.equal(kinds, "real")
    if not numeric[chosen].all():
        raise InputError(f"{path}: every label must be declared as {{0,1}}. Check the label names.")
    labels, rest = [names[k] for k in chosen], np.setdiff1d(np.arange(len(names)), chosen)
    body, numbers = lines[end + 1 :], np.array([n for n, _ in lines[end + 1 :]])
    places, spelled, given = zip(*(_row(own, len(names), path, n) for n, own in body), strict=True)
    weights = None if set(given) == {1} else np.array(given)
    rows = np.repeat(np.arange(len(body)), list(map(len, places)))
    columns, cells = (
        np.fromiter(chain(*places), int),
        pl.Series([*chain(*spelled)], dtype=pl.String),
    )
    values = _column(cells, "real")
    stays_sparse = numeric.all() and set(omitted) == {"0"} and any(o[0] == "{" for _, o in body)
    wrong = values.is_null() & (cells.str.strip_chars("'\" \t") != "?")
    for k in np.flatnonzero(numeric[columns] & wrong.to_numpy())[:1]:
        raise InputError(
            f"{path}, line {numbers[rows[k]]}: {cells[int(k)]!r} is not a number, as "
            f"{names[columns[k]]!r} requires. Correct it, or write ? if it is missing."
        )
    if stays_sparse:
        matrix = sparse_rows(rows, columns, values.to_numpy(), (len(body), len(names)))
        marks = of_indicators(matrix[:, chosen], labels, path) if chosen else None
        if not np.isfinite((features := matrix[:, rest]).data).all():
            raise InputError(f"{path}: a sparse file's features must be finite, and not '?'.")
        return Examples(features, marks, weights)
    limits.check_columns(len(names), path)
    limits.check_unpacked(8 * len(body) * len(names), len(text), path, "Make it all numeric.")
    cells = pl.concat([pl.Series(omitted, dtype=pl.String), cells])
    at = np.tile(np.arange(len(names)), (len(body), 1))
    at[rows, columns] = len(names) + np.arange(len(rows))
    frame = pl.DataFrame({n: _column(cells[at[:, k]], kinds[k]) for k, n in enumerate(names)})
    marks = of_indicators(frame[:, chosen].to_numpy(), labels, path) if chosen else None
    return Examples(Table.of_frame(frame, path, lines=numbers).keeping([*rest]), marks, weights)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[2] or found[1].encode().decode("unicode_escape"), text)


def _unquoted(cell: str, bare: Callable[[str], str] = str) -> str:
    return _unescaped(cell[1:-1]) if re.fullmatch(_QUOTED, cell) else bare(cell)


def _attribute(line: str, place: str) -> tuple[str, str, Any]:
    """Return its name, its type, and the value that a sparse row leaves out."""
    if (match := _ATTRIBUTE.match(line)) is None:
        raise InputError(f"{place}: this is not a plain attribute. Write '@attribute name type'.")
    name = _unquoted(match[1], _unescaped)  # Published files have escapes in bare names too.
    kind = re.sub(r"""[\s'"]""", "", match[2].split("%")[0]).lower()
    if kind.startswith(("numeric", "real", "integer", "{0,1}", "{1,0}")):
        return name, "real", "1" if kind == "{1,0}" else "0"
    return name, kind, match[3]


def _row(line: str, width: int, path: str, number: int) -> tuple[Sequence[int], list[str], float]:
    """Return a row's columns, its cells as they are spelled, and its weight."""
    start = line.rfind("{")
    weight = _WEIGHT.fullmatch(line, start) if start > 0 else None
    line, factor = (line[:start].rstrip(", \t"), float(weight[1])) if weight else (line, 1.0)
    if line.startswith("{"):
        words = _WORD.findall(line)
        places = [int(w) if len(w) < 19 and w.isdecimal() else width for w in words[::2]]
        if line[-1] == "}" and 2 * len(set(places)) == len(words) and width > max([0, *places]):
            return places, words[1::2], factor
        problem = f"a sparse row must be {{index value, ...}}, with distinct indices below {width}"
    else:
        # Commas alone come first, since people leave spaces inside a value unquoted.
        cells = _CELL.findall(line)[:-1] if "'" in line or '"' in line else line.split(",")
        if len(cells) == width or len(cells := _WORD.findall(line)) == width:
            return range(width), cells, factor
        problem = f"this row has {len(cells)} values for {width} attributes"
    raise InputError(f"{path}, line {number}: {problem}. Correct or remove it.")


def _column(cells: pl.Series, kind: str) -> pl.Series:
    if kind == "real":
        return cells.str.strip_chars("'\" \t").cast(pl.Float64, strict=False)
    text = cells.str.strip_chars().replace("?", None).map_elements(_unquoted, pl.String)
    # Dates and phrases stay text, for the rules that tell the kind of any table's column.
    free = kind.startswith("date") or (kind == "string" and text.str.contains(r"\S\s+\S").any())
    return text if free else text.cast(pl.Categorical)


def _label_places(
    names: list[str], relation: str, file: TableFile, given: list[str] | None
) -> list[int]:
    if given is not None:  # A file to predict for need not have its labels.
        return np.flatnonzero(np.isin(names, given)).tolist()
    stem = re.sub(r"(?i)(\.arff)?(\.gz)?$", "", (path := file.path.expanduser()).name)
    beside = [path.with_name(f"{name}.xml") for name in (stem, _PART_OF_SET.sub("", stem))]
    xml = next((each for each in beside if each.is_file()), None)
    try:
        elements = ElementTree.parse(xml).iterfind(".//{*}label") if xml else ()
    except (ElementTree.ParseError, LookupError, OSError, ValueError) as error:
        raise InputError(f"{xml}: it cannot be read as XML ({error}). Correct it.") from None
    wanted, known = {each.get("name", "") for each in elements}, set(names)
    wanted = (wanted & known) | {_unquoted(name, _unescaped) for name in wanted - known}
    if missing := sorted(wanted - known):
        raise InputError(f"{xml}: {file.name} has no attribute {missing[0]!r}. Match the two.")
    if counted := re.search(r"""[\s:'"]-C\s+(-?\d{1,18})""", relation):
        if not 0 < abs(count := int(counted[1])) < len(names):
            raise InputError(f"{file.name}: -C {count} does not fit its attributes. Correct it.")
        own = set(names[:count] if count > 0 else names[count:])
        if wanted and wanted != own:
            raise InputError(
                f"{file.name}: -C {count} and {xml} disagree on whether {min(own ^ wanted)!r} is "
                "a label. Remove the wrong one, or name the labels with --label (Y in Python)."
            )
        wanted = own
    if not wanted:
        raise InputError(
            f"{file.name}: nothing says which attributes are labels. Put a Mulan XML file of the "
            "same name beside it, add '-C count' to the relation's name, or name them with "
            "--label (Y in Python)."
        )
    return [k for k, name in enumerate(names) if name in wanted]
