"""Items' names from a column of the log itself, as a shop's export has them."""

from typing import Any

import polars as pl

from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.matrices import read_pairs_source
from coembed.data.orders import with_sessions
from coembed.tables.columns import Column, choose_columns, locate
from coembed.tables.ids import id_column
from coembed.tables.names import USER_SIDES
from coembed.tables.table import Table
from coembed.training.parameters import Arguments


def with_item_names(data: Any, column: Column, arguments: Arguments) -> tuple[Table, pl.DataFrame]:
    """Read a log, and make a catalog of the name that most of each item's rows have."""
    asked = arguments.columns("user", "item", "weight", "value", "time", "basket", "quantity")
    table = read_pairs_source(data, "data", Expectation.of_columns(*asked.values(), column))
    if not isinstance(table, Table):
        raise InputError("A matrix has no column of names. Give them with --catalog.")
    place, asked = locate(table, "item-name", column), with_sessions(table, asked)
    layout = choose_columns(table, asked, USER_SIDES, [r for r in asked if r not in USER_SIDES])
    items = id_column(table, layout.positions["item"], allow_missing=True)
    try:
        names = table.column(place).cast(pl.String).str.strip_chars()
    except pl.exceptions.PolarsError:
        raise table.error(place, None, "it holds no text. Choose the column of names.") from None
    rows = pl.DataFrame({"item": items, "name": names}).drop_nulls().filter(pl.col("name") != "")
    if rows.is_empty():
        raise table.error(place, None, "it names no item. Choose the column of names.")
    # Exports have remarks such as "damaged" in place of some names.
    counts = rows.group_by("item", "name", maintain_order=True).len()
    commonest = counts.sort("len", descending=True, maintain_order=True)
    return table, commonest.unique("item", keep="first", maintain_order=True).drop("len")
