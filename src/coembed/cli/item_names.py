"""The option that takes items' names from the data."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from coembed.cli.table_options import arguments_from
from coembed.core.errors import InputError
from coembed.training.parameters import Arguments
from coembed.training.table import Kind

ItemName = Annotated[
    str | None, Option(metavar="COLUMN", help="Take items' names from this column of DATA.")
]


def with_catalog(file: Any, given: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the data and the catalog that --item-name makes of it. A pipe is read only once."""
    from coembed.tasks.pairs.item_names import with_item_names

    if given["catalog"]:
        raise InputError("Give --catalog or --item-name, not both. A catalog has a column 'name'.")
    arguments = arguments_from(Kind.Recommender, {"checkpoint": None, **given})
    return with_item_names(file, given["item_name"], Arguments.of(Kind.Recommender, arguments))
