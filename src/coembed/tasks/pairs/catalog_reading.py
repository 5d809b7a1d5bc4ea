"""Reading a catalog from a file or a frame."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.features.feature_table import id_position
from coembed.tables.ids import IdMap, ids_like, some_of
from coembed.tables.numbers import MISSING, number_column
from coembed.tables.table import Table, with_index
from coembed.tasks.pairs.catalog import NAME, Catalog, Column, number_in
from coembed.tasks.pairs.dataset import Source


def read_catalog(data: Any, source: Source, items: IdMap) -> Catalog:
    """Read a table with a row for each item. Its ids are found as those of features are."""
    names = (*([] if source.layout is None else [source.layout.chosen["item"]]), "item")
    data = Table.of_columns(data, "catalog") if isinstance(data, Mapping) else with_index(data)
    table = with_index(as_table(data, "catalog", Expectation((*names, "id", NAME))))
    if len(table.names) < 2 or not len(table) or not table.named:
        raise InputError(
            f"{table.source}: a catalog needs a header, and rows with an item's id and what "
            "describes it."
        )
    position = id_position(table, "item", names)
    ids = ids_like(table, position, items)
    if len(repeats := ids.is_first_distinct().not_().arg_true()):
        problem = f"{ids[repeats[0]]!r} is described twice. Give one row for each item."
        raise table.error(position, repeats[0], problem)
    if items.find(ids).max() < 0 and len(ids) > 1 and table.names[position] not in names:
        raise table.error(
            position,
            None,
            f"none of {some_of(ids)} is an item of the model. Name the column of ids 'item'.",
        )
    columns = {name: _column(table, k) for k, name in enumerate(table.names) if k != position}
    return Catalog(ids.cast(pl.String).to_list(), columns)


def _column(table: Table, index: int) -> Column:
    cells = table.column(index)
    entries = cells.alias("cell").to_frame().with_row_index("row")
    if has_lists := cells.dtype in (pl.List, pl.Array):
        entries = entries.explode("cell")
    try:
        entries = entries.with_columns(pl.col("cell").cast(pl.String)).filter(pl.col("cell") != "")
    except pl.exceptions.PolarsError:
        problem = f"it holds {cells.dtype}, which no rule can read. Leave it out, or make it text."
        raise table.error(index, None, problem) from None
    values = IdMap(entries["cell"].unique(maintain_order=True))
    rows, codes = entries["row"].to_numpy().astype(np.int32), values.find(entries["cell"])
    texts, kind, numbers = values.ids.to_list(), "text", np.full(len(values), np.nan)
    # Typed numbers are read from their text below, or a float32 0.1 would exceed a limit of 0.1.
    if cells.dtype == pl.String:
        with suppress(InputError):  # This reads the numbers of any locale.
            numbers[codes], kind = number_column(table, index, allow_missing=True)[rows], "number"
    for other in ("number", "date") if kind == "text" else ():
        read = (np.nan if t.strip().lower() in MISSING else number_in(t, other) for t in texts)
        if len(found := list(takewhile(lambda number: number is not None, read))) == len(texts):
            numbers, kind = np.array(found, float), other
            break
    return Column(rows, np.array(codes), texts, kind, numbers, has_lists)
