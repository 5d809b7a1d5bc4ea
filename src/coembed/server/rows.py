"""The answers that come from a predictor's tables, as those of `coembed predict` do.

What a client sent reaches the predictor in a list, since it may take a lone text for a path.
"""

from typing import TYPE_CHECKING, Any

from coembed.core.errors import InputError
from coembed.server.questions import MAX_ANSWER_ROWS, Predict, Similar
from coembed.server.replies import Item

if TYPE_CHECKING:
    from coembed.tasks.summary import Summary


def nearest(summary: "Summary[Any]", question: Similar) -> list[Item]:
    """List the nearest targets, labels or indices."""
    model, given = summary.model, question.given()
    refuse(given.keys() - {"item", "k", "mode"}, f"a {summary.kind}")
    k = given.get("k", Similar.model_fields["k"].default)
    if summary.kind.startswith("Tensor"):
        table = model.similar_levels([question.item], k, mode=question.mode)
    else:
        refuse(given.keys() & {"mode"}, f"a {summary.kind}")
        near = model.similar_targets if summary.id_columns else model.similar_labels
        table = near([question.item], k)
    return [{"item": list(row.values())[1], "score": row["score"]} for row in table.to_dicts()]


def predicted(summary: "Summary[Any]", question: Predict) -> Any:
    """Give labels or values to the rows. Rows of ids are scored if whole, and else completed."""
    model, given = summary.model, question.given()
    rows = _alike(given.pop("rows"))
    given |= {name: list(map(str, given[name])) for name in given.keys() & {"allow", "block"}}
    if (n_answers := len(rows) * given.get("k", 1)) > MAX_ANSWER_ROWS:
        raise InputError(
            f"The answer would have {n_answers:,} rows, and the limit is {MAX_ANSWER_ROWS:,}. "
            "Lower k, or send fewer rows at a time."
        )
    if summary.kind == "MultiLabelClassifier":
        k = given.pop("k", None)
        refuse(given, "a MultiLabelClassifier")
        table = model.predict_labels(rows, k)
    elif not summary.id_columns:
        refuse(given, "a tensor")
        table = summary.scored(rows)
    elif not (missing := _missing(summary, rows[0])):
        refuse(given, "rows that have every column, which are scored")
        table = summary.scored(rows)
    elif summary.kind == "LinkPredictor":
        side = given.pop("side", "source" if missing == ["source"] else "target")
        _check_lacks(side, missing, rows[0])
        table = model.rank(rows, side=side, **given)
    else:
        refuse(given.keys() & {"side"}, f"a {summary.kind}")
        _check_lacks(list(summary.id_columns)[-1], missing, rows[0])
        table = model.recommend(rows, **given)
    return table


def refuse(fields: Any, what: str) -> None:
    """Raise `InputError` for fields that would be ignored."""
    if fields:
        raise InputError(f"{min(fields)} does not apply to {what}. Leave it out.")


def _alike(rows: list[Any]) -> list[Any]:
    """Give the first object all the keys, since JSON often leaves out what is missing."""
    if len({isinstance(row, dict) for row in rows}) > 1:
        raise InputError("rows: only some of them are objects. Give them all in one form.")
    if rows[0] == []:
        raise InputError("rows: the first is empty. Give each row a value for each column.")
    if not isinstance(rows[0], dict):
        return rows
    names = dict.fromkeys(name for row in rows for name in row)
    if not 0 < len(names) * len(rows) <= 100 * MAX_ANSWER_ROWS:
        raise InputError(f"rows: they name {len(names):,} columns. Use the model's own columns.")
    return [names | rows[0], *rows[1:]]  # `_missing` looks at the first alone.


def _missing(summary: "Summary[Any]", row: Any) -> list[str]:
    """Return the id columns that a row lacks. Without names, those are the last."""
    roles = list(summary.id_columns)
    if not isinstance(row, dict):
        return roles[len(row) if isinstance(row, list) else 1 :]
    named = summary.model.columns_
    return [role for role in roles if role not in row and str(named.get(role)) not in row]


def _check_lacks(ranked: str, missing: list[str], row: Any) -> None:
    """Refuse a row that has the column to be ranked, which would be ignored or misread."""
    if isinstance(row, dict) and ranked not in missing:
        raise InputError(
            f"rows: they have the {ranked!r} that would be ranked, and no {missing[0]!r}. Give "
            f"every column for a score, or all but {ranked!r} for a ranking."
        )
