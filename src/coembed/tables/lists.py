"""Cells that hold several entries: spelled as a list, or joined by a separator."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

import polars as pl

from coembed.tables.numbers import are_missing

_CALL = re.compile(r"(?:array|frozenset|set)\(([\[{].*[\]}])(?:,\s*dtype=[^,()]+)?\)", re.DOTALL)
_EMPTY = re.compile(r"(?:frozen)?set\(\)|(?:character|integer|numeric|logical)\(0\)")
_OF_R = r"^(c\(|character\(0\)$|integer\(0\)$)"
_ENDS = {"[": "]", "{": "}", "(": ")", "c(": ")"}
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?"
_NUMBERS = re.compile(rf"{_NUMBER}(?:\s++{_NUMBER})*+")
_INTERVAL = re.compile(rf"[\[(](?:{_NUMBER}|-[iI]nf), ?(?:{_NUMBER}| ?[iI]nf)[\])]")
# An entry with what ends it. NumPy sets only a space between quoted ones, and may name their type.
_ENTRY = (
    rf"\s*+(?:(?:np\.\w++\((?P<typed>{_QUOTED}|{_NUMBER})\)|u?(?P<quoted>{_QUOTED}))"
    r"""(?:\s*+(?:,|\Z)|\s++(?=["']))|(?!["'])(?P<bare>(?:BARE)++)(?:,|\Z))"""
)
_IN_BRACES = re.compile(_ENTRY.replace("BARE", '[^,{}"]'), re.DOTALL)
_IN_BRACKETS = re.compile(_ENTRY.replace("BARE", r"[^,()\[\]{}]|\([^()]*+\)"), re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))
_NULLS = ("None", "null", "NULL", "nan", "NaN")
# Words that go with many others in one label, as in "very good" beside "good".
_QUALIFIERS = frozenset(
    "very not no non strongly somewhat slightly extremely highly mostly moderately fairly quite "  # noqa: SIM905
    "too light dark upper lower north south east west new of the and or & sehr eher nicht muy "
    "très molto muito".split()
)


def read_list(cell: str, separator: str | None = None) -> list[str] | None:
    """Read a list as Python, JSON, NumPy, Spark, Postgres or R writes it; or return None.

    `separator` splits entries that have no quotes, as commas do. Nulls are left out.
    """
    if _EMPTY.fullmatch(cell):
        return []
    cell = call[1] if (call := _CALL.fullmatch(cell)) else cell
    start = "c(" if cell.startswith("c(") else cell[:1]
    if start not in _ENDS or not cell.endswith(_ENDS[start]):
        return None
    inside = cell[len(start) : -1].strip()
    if start == "(" and inside and "," not in inside:  # A remark, such as "(none)".
        return None
    if start == "[" and inside[:1] in _ENDS:
        with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
            return _checked(map(str, ast.literal_eval(cell)))  # Records count whole.
    if _NUMBERS.fullmatch(inside):
        return [f"{n}0" if n.endswith(".") else n for n in inside.split()]
    pattern, place, entries = _IN_BRACES if start == "{" else _IN_BRACKETS, 0, []
    while place < len(inside):
        if (found := pattern.match(inside, place)) is None:
            return None
        place, bare = found.end(), (found["bare"] or "").strip()
        if "..." in bare.split():  # The writer left entries out.
            return None
        if literal := found["typed"] or found["quoted"]:
            entries.append(
                _ESCAPE.sub(_unescaped, literal[1:-1]) if literal[0] in "'\"" else literal
            )
        elif bare not in _NULLS and (start, bare) != ("c(", "NA"):
            entries += bare.split(separator) if separator else [bare]
    return _checked(entries)


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _checked(entries: Iterable[str]) -> list[str] | None:
    try:  # JSON writes a character past U+FFFF as two halves.
        return stripped(e.encode("utf-16", "surrogatepass").decode("utf-16") for e in entries)
    except UnicodeDecodeError:
        return None


def stripped(entries: Iterable[str]) -> list[str]:
    """Return entries without the space around them, and without empty ones."""
    return [own for entry in entries if (own := entry.strip())]


def spelled_lists(cells: pl.Series, separator: str | None) -> dict[str, list[str] | None]:
    """Read each distinct cell of a column of lists, with None for any that is none.

    The result is empty unless more than half of the distinct cells, gaps aside, are lists.
    """
    if not cells.str.contains(r"[\]})]$").any():
        return {}
    distinct = cells.unique(maintain_order=True)
    is_gap = are_missing(distinct)
    read = {cell: read_list(cell, separator) for cell in distinct.filter(~is_gap)}
    of_r = any(read[cell] is not None for cell in distinct.filter(distinct.str.contains(_OF_R)))
    if of_r:  # R writes a vector of one as its entry, and a run of integers as 1:3.
        read |= {cell: [cell] for cell in read if not re.search(rf"{_OF_R}|^\d+:\d+$", cell)}
    elif None in read.values():
        lists = [cell for cell, entries in read.items() if entries is not None]
        # Beside plain words, the likes of [deleted] and [18-25] are categories.
        if 2 * len(lists) <= len(read) or not any(re.search("[,'\"]", cell) for cell in lists):
            return {}
    return read | {cell: [] for cell in distinct.filter(is_gap)}


def first_joined(names: Collection[str], known: Collection[str] = ()) -> tuple[str, bool] | None:
    """Return one of the distinct `names` that could be several, and whether that is likely.

    Those that are `known` to be one are passed over.
    """
    settled = set(known)
    names = [name for name in names if not _INTERVAL.fullmatch(name)]
    new, everything = [name for name in names if name not in settled], settled.union(names)
    # A comma may be part of a name, unless what it separates also occurs in other company.
    parts = {name: _parts(name, "[,\u3001\uff0c\u060c]") for name in everything}
    uses = Counter(part for own in parts.values() for part in set(own))
    for name in new:
        shared = len(parts[name]) > 1 and any(uses[part] > 1 for part in parts[name])
        if shared or re.search(r"\S ?[;|\n\uff1b] ?\S", name):
            return name, True
    for mark in (r"\s", "/", r"\+", "&"):
        parts = {name: _parts(name, mark) for name in everything}
        several, combined = [name for name in new if len(parts[name]) > 1], _combined(parts)
        if (found := [n for n in several if n in combined]) and 2 * len(found) >= len(several):
            # "Light Rain" and "Heavy Rain" keep their order, as the entries of lists do not.
            starts, ends = ({own[k] for own in parts.values() if len(own) > 1} for k in (0, -1))
            return found[0], not starts.isdisjoint(ends)
    return None


def _parts(name: str, mark: str) -> list[str]:
    return stripped(part.strip().strip("[]{}()'\"") for part in re.split(mark, name))


def _combined(parts: dict[str, list[str]]) -> set[str]:
    """Return the names with two parts that other names have too, one of which moves freely.

    The words of "New York" and "science fiction" keep their places, and seldom both recur.
    """
    uses = Counter(part for own in parts.values() for part in set(own))
    alone = {own[0] for own in parts.values() if len(own) == 1}
    first = {own[0] for own in parts.values() if own}
    free = alone | first.intersection(part for own in parts.values() for part in own[1:])
    recurring = {
        name: {part for part in own if uses[part] > 1 and part.lower() not in _QUALIFIERS}
        for name, own in parts.items()
    }
    return {name for name, own in recurring.items() if len(own) > 1 and own & free}


def is_gap(cell: object) -> bool:
    """Say whether a cell is None, NaN or pandas's NA."""
    return (
        cell is None
        or (isinstance(cell, float) and cell != cell)
        or type(cell).__name__ == "NAType"
    )
