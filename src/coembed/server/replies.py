"""The bodies of replies, for the type checker and the OpenAPI schema."""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.


class Item(TypedDict):
    """An item, with its `name` if the catalog has names."""

    item: str | int
    score: float
    name: NotRequired[str | None]


class Ranked(TypedDict):
    """The best item first. `fallback` says that the model knew nothing of what was asked."""

    items: list[Item]
    fallback: bool
    warnings: NotRequired[list[str]]


class Part(TypedDict):
    """A past item, a feature or another part of a score, as `kind` says."""

    item: str | int
    kind: str
    score: float
    name: NotRequired[str]
    instance: NotRequired[str]


class Explained(TypedDict):
    """The parts that add up to `score`, the largest first."""

    items: list[Part]
    score: float
    fallback: bool
    warnings: NotRequired[list[str]]


class Rows(TypedDict):
    """The table that `coembed predict` would write."""

    rows: list[dict[str, Any]]
    warnings: NotRequired[list[str]]


class Health(TypedDict):
    """A model is open, and the process is answering."""

    status: str


class Error(TypedDict):
    """The cause and the remedy."""

    error: str
