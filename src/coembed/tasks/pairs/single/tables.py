"""Which calls are single questions, and their answers as the tables that a batch would give."""

import os
from contextlib import suppress
from typing import Any, cast

import numpy as np

from coembed.core.fork import require_polars
from coembed.tasks.pairs.plain_ids import Id, PlainIds, is_id
from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.single.answers import Answer
from coembed.tasks.pairs.single.index import Index


def are_plain(ids: Any) -> bool:
    """Say whether this is None or a list of ids that a table would take just as they are."""
    if not isinstance(ids, list) or not ids:
        return ids is None or isinstance(ids, list)
    if all(isinstance(each, str) for each in ids):
        return all(ids) and "".join(ids).isprintable()
    return all(is_id(each) and not isinstance(each, str) and each < 2**63 for each in ids)


def lone_id(asked: Any) -> Id | None:
    """Return the id that is asked about, if that is one id, alone or in a list."""
    ids = asked if isinstance(asked, list) else [asked]
    return ids[0] if len(ids) == 1 and are_plain(ids) else None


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
            if str(number := known.dtype.type(int(id))) == str(id):
                return number, known.dtype
    return (str(id), None) if known.dtype is None or isinstance(id, str) else (id, np.int64)


def table_of(
    answer: Answer, index: Index, backend: str, name: str, asked: tuple[str, Any, Any] | None = None
) -> Any:
    """Return the listed items under `name`, after any `asked`: a column's name, id and dtype."""
    size, columns = len(answer.items), {}
    if asked is not None:
        columns[asked[0]] = [asked[1]] * size, asked[2]
    columns[name] = answer.items, index.items.dtype
    columns["rank"] = list(range(1, size + 1)), np.int64
    columns["score"] = answer.scores, index.targets.dtype
    if answer.names is not None:
        columns["name"] = list(answer.names), None
    if backend != "polars":
        import narwhals as nw

        arrays = {key: np.array(cells, dtype or object) for key, (cells, dtype) in columns.items()}
        with suppress(ImportError):  # A saved model was opened where that library is absent.
            return nw.from_dict(arrays, backend=cast(Any, backend)).to_native()
    import polars as pl

    require_polars()
    return pl.DataFrame(
        [
            pl.Series(key, cells, pl.String)
            if dtype is None
            else pl.Series(key, np.array(cells, dtype))
            for key, (cells, dtype) in columns.items()
        ]
    )
