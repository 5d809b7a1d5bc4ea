"""One opened model, and its answer to each question."""

import time
from pathlib import Path
from typing import Any

from coembed.core.errors import InputError
from coembed.estimators.loading import open_file
from coembed.server import questions, replies
from coembed.server.rows import predicted, refuse
from coembed.tasks.predictor import summary_of


class Model:
    """Ids from a client reach the predictor in lists, as it may take a lone text for a path."""

    def __init__(self, file: Path, version: str, description: dict[str, Any]) -> None:
        self.version, self.description, self.opened = version, description, time.time()
        self._predictor = open_file(file, False, "polars")
        self._predictor.n_jobs = 1
        self._summary = summary_of(self._predictor)

    def recommend(self, question: questions.Recommend) -> replies.Ranked:
        """Rank items for one user."""
        given = self._of_recommender(question)
        users = [given.pop("user")] if "user" in given else None
        return _ranked(self._predictor.recommend(users, **given), self._unknown(question))

    def similar(self, question: questions.Similar) -> replies.Ranked:
        """List the nearest items to one item."""
        given, kind = question.given(), self._summary.kind
        asked, k = [given.pop("item")], given.pop("k", question.k)
        if kind.startswith("Tensor"):
            table = self._predictor.similar_levels(asked, k, mode=given.pop("mode", None))
        else:
            names = {"Recommender": "similar_items", "MultiLabelClassifier": "similar_labels"}
            table = getattr(self._predictor, names.get(kind, "similar_targets"))(asked, k)
        refuse(given, f"a {kind}")
        return _ranked(table, table.is_empty())

    def explain(self, question: questions.Explain) -> replies.Explained:
        """Split the score of one item for one user into parts."""
        self._of_recommender(question)
        user = "visitor" if question.user is None else question.user
        table = self._predictor.explain(user, question.item, history=question.history or None)
        parts: list[replies.Part] = [
            {"item": name, "kind": kind, "score": share}
            for kind, name, share in table.select("kind", "name", "contribution").rows()
        ]
        fallback = [(part["kind"], part["item"]) for part in parts] == [("other", "popularity")]
        return {"items": parts, "score": sum(p["score"] for p in parts), "fallback": fallback}

    def predict(self, question: questions.Predict) -> replies.Rows:
        """Give labels, values, scores or the best targets to rows, for any estimator."""
        return {"rows": predicted(self._summary, question).to_dicts()}

    def _of_recommender(self, question: questions.Question) -> dict[str, Any]:
        if (kind := self._summary.kind) != "Recommender":
            raise InputError(f"This route is for a Recommender, not a {kind}. Use /predict.")
        return question.given()

    def _unknown(self, question: questions.OfUser) -> bool:
        users, items = self._summary.id_columns.values()
        return question.user not in users and not any(i in items for i in question.history or ())


def _ranked(table: Any, fallback: bool) -> replies.Ranked:
    items: list[replies.Item] = [{"item": row[-3], "score": row[-1]} for row in table.rows()]
    return {"items": items, "fallback": fallback}
