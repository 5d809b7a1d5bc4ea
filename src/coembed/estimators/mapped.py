"""A saved recommender that answers single questions straight from its mapped file."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from coembed.core.arrays import Arrays
from coembed.storage.model_file import damaged
from coembed.tasks.pairs.catalog import Catalog, names_in
from coembed.tasks.pairs.lists import RecommenderLists
from coembed.tasks.pairs.single.answers import SingleAnswers
from coembed.tasks.pairs.single.index import Index
from coembed.tasks.pairs.single.scoring import Scoring

if TYPE_CHECKING:
    from coembed.tasks.pairs.predictor import RecommenderPredictor


class _Once:
    """Opens the whole predictor for the first thread that asks."""

    def __init__(self, opener: Callable[[], "RecommenderPredictor"]) -> None:
        self._opener, self._lock = opener, threading.Lock()
        self._opened: RecommenderPredictor | None = None

    def __call__(self) -> "RecommenderPredictor":
        with self._lock:
            if self._opened is None:
                self._opened = self._opener()
            return self._opened


class MappedRecommender(RecommenderLists):
    """A saved `Recommender`, opened by `load_predictor` for answering only.

    What is no single question goes to the whole predictor, which is opened at its first use.
    """

    _backend = None
    _holds_pairs = True

    def __init__(self, answers: SingleAnswers, whole: _Once) -> None:
        vars(self).update(_single=answers, _open=whole, unknown=answers.unknown)

    @classmethod
    def of(
        cls,
        file: Path,
        header: dict[str, Any],
        arrays: Arrays,
        opener: Callable[[], "RecommenderPredictor"],
    ) -> Self | None:
        """Return None unless the file is a recommender's, has an index, and was not edited."""
        if header.get("estimator") != "Recommender" or header.get("altered"):
            return None
        try:
            if (index := Index.from_file(header, arrays)) is None:
                return None
            catalog, whole = Catalog.from_file(header, arrays), _Once(opener)
            columns = {} if catalog is None else catalog.columns_for(index.items.find)
            scoring = Scoring(index, lambda: whole()._fitted, arrays)
            names, unknown = names_in(columns, len(index.targets)), header["arguments"]["unknown"]
            return cls(SingleAnswers(scoring, columns, names, unknown), whole)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(file) from error

    @property
    def _single(self) -> SingleAnswers:
        answers: SingleAnswers = vars(self)["_single"]
        return answers

    @property
    def _whole(self) -> "RecommenderPredictor":
        whole: RecommenderPredictor = self._open()
        return whole

    def _threads(self) -> AbstractContextManager[None]:
        return nullcontext()  # Limiting BLAS's threads would take longer than a small answer.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_open" not in vars(self):
            raise AttributeError(name)
        return getattr(self._whole, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._whole, name, value)
        if name == "unknown":
            answers = replace(self._single, unknown=self._whole._single.unknown)
            vars(self).update(_single=answers, unknown=value)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A mapped model cannot be copied. Call load_predictor in each process.")

    def __dir__(self) -> list[str]:
        return dir(self._whole)
