"""One opened model, and its answer to each question."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coembed.core.errors import InputError
from coembed.estimators.loading import load_predictor, single_answers_of
from coembed.server import questions, replies, rows
from coembed.tasks.pairs.plain_ids import PlainIds
from coembed.tasks.pairs.single.answers import ANONYMOUS, Answer, SingleAnswers
from coembed.tasks.pairs.single.tables import like_own

if TYPE_CHECKING:
    from coembed.tasks.summary import Summary


class Model:
    """The docstrings of the answers are the routes' descriptions in the OpenAPI schema."""

    def __init__(self, file: Path, version: str, description: dict[str, Any]) -> None:
        self.version, self.description = version, description
        self._predictor = load_predictor(file)
        self._single = single_answers_of(self._predictor)
        if self._single is not None:
            self._single.prepare()
        self.opened = time.time()

    @property
    def is_recommender(self) -> bool:
        return self._single is not None

    def recommend(self, question: questions.Recommend) -> replies.Ranked:
        """Rank items for one user."""
        return _ranked(self._lists().recommend(**question.given()))

    def similar(self, question: questions.Similar) -> replies.Ranked:
        """List the nearest items to one item."""
        if self._single is None:
            found = rows.nearest(self._summary, question)
            return {"items": found, "fallback": not found}
        rows.refuse((given := question.given()).keys() & {"mode"}, "a Recommender")
        return _ranked(self._single.similar(**given))

    def basket(self, question: questions.Basket) -> replies.Ranked:
        """Rank the items that complete one cart."""
        return _ranked(self._lists().basket(**question.given()))

    def explain(self, question: questions.Explain) -> replies.Explained:
        """Split the score of one item for one user, or of one link, into parts."""
        chosen = {} if question.reasons is None else {"reasons": question.reasons}
        if self.description["estimator"] == "LinkPredictor":
            return self._explain_link(question, chosen)
        ids = self._lists().scoring.index.items
        rows.refuse(question.given().keys() & {"relation"}, "a Recommender")
        user = ANONYMOUS if question.user is None else question.user
        history = [str(item) for item in question.history or ()] or None
        table = self._summary.model.explain(user, question.item, history=history, **chosen)
        parts = [_part(row, ids) for row in table.to_dicts()]
        fallback = [(part["kind"], part["item"]) for part in parts] == [("other", "popularity")]
        return {"items": parts, "score": sum(p["score"] for p in parts), "fallback": fallback}

    def _explain_link(
        self, question: questions.Explain, chosen: dict[str, int]
    ) -> replies.Explained:
        rows.refuse(question.given().keys() & {"history"}, "a LinkPredictor")
        link = question.user, question.relation, question.item
        parts: list[replies.Part] = []
        for row in self._summary.model.explain(*link, **chosen).to_dicts():
            parts.append({"item": row["name"], "kind": row["kind"], "score": row["contribution"]})
            if row["instance"] is not None:
                parts[-1]["instance"] = row["instance"]
        return {"items": parts, "score": sum(p["score"] for p in parts), "fallback": False}

    def predict(self, question: questions.Predict) -> replies.Rows:
        """Give labels, values, scores or the best targets to rows, for any estimator."""
        return {"rows": rows.predicted(self._summary, question).to_dicts()}

    def _lists(self) -> SingleAnswers:
        if self._single is None:
            kind = self.description["estimator"]
            raise InputError(f"This route is for a Recommender, not a {kind}. Use /predict.")
        return self._single

    @cached_property
    def _summary(self) -> "Summary[Any]":
        """The whole predictor, which a recommender's lists do without."""
        from coembed.tasks.predictor import summary_of

        self._predictor.n_jobs = 1
        self._predictor._backend = "polars"  # noqa: SLF001  (pandas would turn ids into floats)
        return summary_of(self._predictor)


def _ranked(answer: Answer) -> replies.Ranked:
    items: list[replies.Item] = [
        {"item": item, "score": score}
        for item, score in zip(answer.items, answer.scores, strict=True)
    ]
    for item, name in zip(items, answer.names or (), strict=False):
        item["name"] = name
    return {"items": items, "fallback": answer.fallback}


def _part(row: dict[str, Any], ids: PlainIds) -> replies.Part:
    part: replies.Part = {"item": row["name"], "kind": row["kind"], "score": row["contribution"]}
    if row["kind"] == "item" and "item" in row:  # With names, ids have a column of their own.
        part["item"], part["name"] = str(row["item"]), row["name"]
    if row["kind"] == "item":
        part["item"] = like_own(part["item"], ids)[0]
    return part
