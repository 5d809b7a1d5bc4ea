"""Numbering baskets by their ids, within a table and across batches."""

from collections.abc import Callable

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import InputError
from coembed.data.event_log import GUEST
from coembed.tables.ids import IdMap


def numbered_baskets(
    ids: pl.Series, users: IntArray, error: Callable[[int, int], InputError]
) -> tuple[IntArray, pl.Series]:
    """Return each row's basket, and each basket's id as text, or "" if it has none.

    A row without an id is a basket of its own, and a guest's rows never share one with a user's.
    `error` is given two rows that put two users in one basket.
    """
    named = IdMap.of(ids.drop_nulls())
    numbers, guests = named.find(ids).copy(), users == GUEST
    alone = numbers < 0
    numbers[alone] = len(named) + np.arange(n_alone := int(np.count_nonzero(alone)))
    owners = np.full(len(named) + n_alone, GUEST, np.int32)
    owners[numbers[~guests]] = users[~guests]
    shared = owners[numbers] != users
    if (shared & ~guests).any():
        row = int((shared & ~guests).argmax())
        raise error(row, int(((numbers == numbers[row]) & ~shared).argmax()))
    twice, places = np.unique(numbers[shared], return_inverse=True)
    numbers[shared] = owners.size + places
    names = named.ids.cast(pl.String)
    return numbers, pl.concat([names.extend_constant("", n_alone), names.gather(twice)])


def of_two_users(basket: object, first: object, second: object) -> str:
    """Say that a basket has two users, and what to do."""
    return (
        f"the basket {basket!r} belongs to two users, {first!r} and {second!r}. Give each order an "
        "id of its own, such as the user's id joined to its number, or choose another column as "
        "the basket."
    )
