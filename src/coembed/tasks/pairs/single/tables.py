"""Which calls are single questions, and their answers as the tables that a batch would give."""

import os
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from coembed.core.fork import require_polars
from coembed.tasks.pairs.plain_ids import Id, PlainIds, is_id
from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.single.answers import Answer
from coembed.tasks.pairs.single.index import Index

if TYPE_CHECKING:
    import polars as pl

_INTEGER = np.dtype(np.int64)


def are_plain(ids: Any) -> bool:
    """Say whether this is None or a list of ids that a table would take just as they are."""
    if not isinstance(ids, list) or not ids:
        return ids is None or isinstance(ids, list)
    return all(map(_is_plain, ids)) and len({isinstance(each, str) for each in ids}) == 1


def _is_plain(id: Any) -> bool:
    return bool(id and id.isprintable() if isinstance(id, str) else is_id(id) and id < 2**63)


def lone_id(asked: Any) -> Id | None:
    """Return the id that is asked about, if that is one id, alone or in a list."""
    id = asked[0] if isinstance(asked, list) and len(asked) == 1 else asked
    return id if _is_plain(id) else None


def is_single(asked: Any, known: PlainIds) -> bool:
    """Say whether a lone id is known as it is written, or at least is no file or other spelling."""
    if str(id := lone_id(asked)) in known.rows:
        return id is not None
    names_file = isinstance(asked, str) and os.path.isfile(asked)  # noqa: PTH113
    return id is not None and not names_file and not known.has_other_spelling(id)


def plain_rules(rules: RuleArguments) -> dict[str, Any] | None:
    """Return the rules that are given, or None if one of them is a table."""
    if rules.catalog is None and are_plain(rules.allow) and are_plain(rules.block):
        given = {name: each for name, each in vars(rules).items() if each is not None}
        if type(rules.diversity) is float and not rules.diversity:
            del given["diversity"]
        return given
    return None


def like_own(id: Id, known: PlainIds) -> tuple[Any, Any]:
    """Return an id in the type of the `known` ones if its text stays the same, with its dtype."""
    if known.dtype is not None:
        with suppress(ValueError, OverflowError):
            if str(known.dtype.type(number := int(id))) == str(id):
                return number, known.dtype
    return (str(id), None) if known.dtype is None or isinstance(id, str) else (int(id), _INTEGER)


def table_of(
    answer: Answer, index: Index, backend: str, name: str, asked: tuple[str, Any, Any] | None = None
) -> Any:
    """Return the listed items under `name`, after any `asked`: a column's name, id and dtype."""
    size = len(answer.items)
    columns: list[tuple[str, Any, Any]] = [(asked[0], [asked[1]] * size, asked[2])] if asked else []
    columns.append((name, answer.items, index.items.dtype))
    columns.append(("rank", range(1, size + 1), _INTEGER))
    columns.append(("score", answer.scores, index.targets.dtype))
    if answer.names is not None:
        columns.append(("name", answer.names, None))
    if backend != "polars":
        import narwhals as nw

        arrays = {key: np.array(cells, dtype or object) for key, cells, dtype in columns}
        with suppress(ImportError):  # A saved model was opened where that library is absent.
            return nw.from_dict(arrays, backend=cast(Any, backend)).to_native()
    import polars as pl

    require_polars()
    first, *rest = (
        _ranks(size) if key == "rank" else pl.Series(key, cells, _polars_type(dtype))
        for key, cells, dtype in columns
    )
    return first.to_frame().hstack(rest)  # The constructor takes three times as long.


@lru_cache(maxsize=32)
def _ranks(size: int) -> "pl.Series":
    import polars as pl

    return pl.Series("rank", np.arange(1, size + 1, dtype=_INTEGER))


@cache
def _polars_type(dtype: Any) -> "type[pl.DataType] | pl.datatypes.DataTypeClass":
    """Return a class, with which a series is made a third sooner than with an instance."""
    import polars as pl

    return pl.String if dtype is None else pl.Series(np.zeros(0, dtype)).dtype.base_type()
