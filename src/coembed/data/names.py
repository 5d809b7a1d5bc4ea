"""The usual names of columns."""

import re

USER_SIDES = ("user", "item")
LINK_SIDES = ("source", "target")

_WORDS = {
    "user": "user uid u customer cust client member visitor buyer shopper account reader listener "
    "viewer player session reviewer consumer person student subscriber guest patron",
    "item": "item iid i product prod sku asin isbn stock movie film song track artist album book "
    "article place venue business restaurant hotel video game title anime recipe course",
    "source": "source src from head subject",
    "target": "target dst dest destination to tail object",
    "relation": "relation rel predicate",
    "label": "label linked islink",
    "value": "rating score stars grade overall bookrating",
    "weight": "weight",
    "other": "time timestamp date datetime ts createdat updatedat eventtime day year count "
    "quantity qty plays playcount clicks views amount price value event rank index unnamed0",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_SUFFIX = re.compile(r"(ids?|idx|index|key|no|num|number|code|name|uuid|s)$")


def plain(name: str) -> str:
    """Return a name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def role_of(name: str) -> str | None:
    """Return what a column of this name usually holds, such as user, item, value or other."""
    word = plain(name)
    return (
        _ROLES.get(word) or _ROLES.get(_SUFFIX.sub("", word)) or _ROLES.get(word.removeprefix("id"))
    )


def unnamed(position: int) -> str:
    """Return the name of a column that has none."""
    return f"column_{position}"


def is_unnamed(name: str) -> bool:
    """Say whether this could be a column's position rather than its name."""
    return re.fullmatch(r"(column_)?\d+", name) is not None


def are_unnamed(names: list[str]) -> bool:
    """Say whether the names were made up by this library, Polars or pandas."""
    return all(name == str(k) or re.fullmatch(r"column_\d+", name) for k, name in enumerate(names))
