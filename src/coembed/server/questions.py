"""The bodies of requests, with their limits. The OpenAPI schema is made from these classes.

A field's description is also the remedy in the error for a bad value.
"""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

MAX_BODY_BYTES = 8_000_000
MAX_K = 1_000
MAX_HISTORY = 10_000  # Also of a basket.
MAX_ROWS = 10_000
MAX_ANSWER_ROWS = 100_000
MAX_RULES = 100  # Of one kind.

Whole = Annotated[int, Field(ge=-(2**63), lt=2**64)]
Number = Annotated[float, Field(ge=-1e30, le=1e30)]  # Scores are in single precision.
Id = Annotated[str, Field(min_length=1)] | Whole
Ids = Annotated[list[Id], Field(fail_fast=True)]
Value = str | bool | Whole | Number
Values = Annotated[list[Value | None], Field(fail_fast=True)]
Row = dict[str, Value | Values | None] | Values | Value
Count = Annotated[int, Field(ge=1, le=MAX_K)]

_AN_ID = "An id: text or a whole number"
_COUNT = f"The length of the list, from 1 to {MAX_K:,}"
_HISTORY = f"A list of at most {MAX_HISTORY:,} item ids, the latest last"
_WHERE = (
    "An object from columns of the catalog to a value, a list of values, or an object with min, "
    "max or not"
)
Where = Annotated[
    dict[str, Value | Values | dict[Literal["min", "max", "not"], Value | Values | None] | None],
    Field(max_length=MAX_RULES),
]


class Question(BaseModel):
    """A misspelt field is refused, since ignoring a rule would show what it was to hide."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        """Return the fields that were sent and are not null, as keywords of the predictor."""
        return {n: v for n in self.model_fields_set if (v := getattr(self, n)) is not None}


class Reserve(TypedDict):
    """Places in the list that are kept for some items."""

    slots: Annotated[int, Field(ge=0, le=MAX_K)]
    where: Where


class Rules(Question):
    """What every ranking takes."""

    k: Count | None = Field(10, description=_COUNT)
    allow: Ids | None = Field(None, description="A list of the only item ids to offer")
    block: Ids | None = Field(None, description="A list of item ids never to offer")
    where: Where | None = Field(None, description=_WHERE)
    per_group: Annotated[dict[str, Count], Field(max_length=MAX_RULES)] | None = Field(
        None, description=f"An object from columns of the catalog to counts from 1 to {MAX_K:,}"
    )
    boost: dict[str, Number] | str | None = Field(
        None, description="An object from item ids to what is added to their score, or a column"
    )
    diversity: float | None = Field(
        None, ge=0, le=1, description="A number from 0 to 1, which trades score for variety"
    )
    reserve: Reserve | Annotated[list[Reserve], Field(max_length=MAX_RULES)] | None = Field(
        None,
        description='An object such as {"slots": 2, "where": {"new": true}}, or a list of them',
    )


class OfUser(Question):
    """Whom a question is about."""

    user: Id | None = Field(None, description=_AN_ID)
    history: Ids | None = Field(None, max_length=MAX_HISTORY, description=_HISTORY)

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("It names nobody. Give user, history or both.")
        return self


class Recommend(OfUser, Rules):
    """A `user`, a `history`, or both. A known user's history adds to what training had."""

    exclude_seen: bool | None = Field(
        True, description="A boolean: whether to leave out what they have"
    )
    popularity_discount: float | None = Field(
        0.0, ge=0, le=4, description="A number from 0 to 4, which favours rarer items"
    )


class Similar(Rules):
    """An item; for other estimators a target, a label or an index."""

    item: Id = Field(description=_AN_ID)
    mode: str | None = Field(None, description="The name of a tensor's mode")


class Basket(Rules):
    """The items in a cart, and perhaps whose it is."""

    items: Ids = Field(
        max_length=MAX_HISTORY, description=f"A list of at most {MAX_HISTORY:,} item ids"
    )
    user: Id | None = Field(None, description=_AN_ID)


class Explain(OfUser):
    """An item, with a `user`, a `history`, or both. A link's source and target stand for those."""

    item: Id = Field(description=_AN_ID)
    relation: Id | None = Field(None, description="The relation of a link: a string or an integer")
    reasons: Count | None = Field(
        None, description=f"How many parts to list before the rest are added up: 1 to {MAX_K:,}"
    )


class Predict(Question):
    """Rows like those of the training data, without what is to be predicted."""

    rows: list[Row] = Field(
        min_length=1,
        max_length=MAX_ROWS,
        fail_fast=True,
        description=f"A list of 1 to {MAX_ROWS:,} rows: objects by column, lists or single values",
    )
    k: Count | None = Field(None, description=_COUNT)
    side: Literal["source", "target"] | None = Field(
        None, description="The end of a link to rank: source or target"
    )
    exclude_seen: bool | None = Field(None, description="A boolean: whether to leave out the known")
    allow: Ids | None = Field(None, description="A list of the only target ids to offer")
    block: Ids | None = Field(None, description="A list of target ids never to offer")


Asked = TypeVar("Asked", bound=Question)


def parse(kind: type[Asked], body: bytes) -> Asked:
    """Read a body as JSON, whatever its Content-Type says, or raise a 400 or a 422."""
    try:
        return kind.model_validate_json(body)
    except ValidationError as failure:
        error = failure.errors(include_url=False, include_input=False)[0]
    if error["type"] == "json_invalid":
        raise HTTPException(400, f"The body: {error['msg']}. Send one JSON object, in UTF-8.")
    if error["type"] == "value_error":
        raise HTTPException(422, f"The body: {error['ctx']['error']}")
    name, fields = str(next(iter(error["loc"]), "")), kind.model_fields
    if name not in fields:
        cause = f"{name[:100]!r} is no field or rule" if error["loc"] else "The body is no object"
        raise HTTPException(422, f"{cause}. This route takes an object of {', '.join(fields)}.")
    cause = "is too long" if error["type"] == "too_long" else "cannot be used"
    if error["type"] == "missing" and len(error["loc"]) == 1:
        cause = "is missing"
    remedy = str(fields[name].description)
    raise HTTPException(422, f"{name} {cause}. Give {remedy[0].lower()}{remedy[1:]}.")
