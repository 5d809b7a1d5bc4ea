"""All that single questions read of a model: plain values, and arrays that can be mapped."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray
from coembed.ranking.rows import Rows
from coembed.ranking.similarity import Similarity
from coembed.storage.packing import inside, nested
from coembed.tasks.pairs.least_squares import LeastSquares
from coembed.tasks.pairs.plain_ids import PlainIds

KEY = "answers"  # In the model file's header, and as its folder.


@dataclass(frozen=True, eq=False)
class Index:
    """It follows from the rest of the model. `indexing.index_of` builds it, and names its parts."""

    about: dict[str, Any]
    arrays: Arrays

    def to_file(self, members: Arrays) -> tuple[dict[str, Any], Arrays]:
        """For an array that equals one of the file's other `members`, store only that name."""
        stored, same_as = dict(members), {}
        for name, array in self.arrays.items():
            equal = (key for key, other in stored.items() if _same(array, other))
            if (key := next(equal, None)) is None:
                stored[f"{KEY}/{name}"] = array
            else:
                same_as[name] = key
        return {KEY: self.about | {"same_as": same_as}}, nested(KEY, inside(KEY, stored))

    @classmethod
    def from_file(cls, header: Mapping[str, Any], arrays: Arrays) -> Self | None:
        """Undo `to_file`, or raise KeyError, TypeError or ValueError."""
        if KEY not in header:
            return None
        about = dict(header[KEY])
        shared = {name: arrays[key] for name, key in dict(about.pop("same_as")).items()}
        return cls(about, inside(KEY, arrays) | shared)

    @cached_property
    def users(self) -> PlainIds:
        return PlainIds(self.arrays, "user_ids")

    @cached_property
    def items(self) -> PlainIds:
        return PlainIds(self.arrays, "item_ids")

    @cached_property
    def targets(self) -> FloatArray:
        """The items' vectors, whose inner products with a user's are scores."""
        return self.arrays["item_vectors"]

    @cached_property
    def popular(self) -> FloatArray:
        """The scores of the fallback, scaled to a largest of 1."""
        scores: FloatArray = self.arrays["popularity"].astype(self.targets.dtype)
        return scores / (scores.max() or 1)

    def vector(self, user: int) -> FloatArray:
        """Return a user's vector."""
        vector: FloatArray = self.arrays["user_vectors"][user]
        scales = self.arrays.get("user_scales")
        return vector if scales is None else vector * scales[user]

    @cached_property
    def marks(self) -> Rows:
        """Each user's known pairs, with a like's weight, or -1."""
        return Rows.from_arrays(inside("marks", self.arrays))

    @cached_property
    def events(self) -> Rows:
        """Each user's items in order, with their times. Only a model with a clock has them."""
        return Rows.from_arrays(inside("events", self.arrays))

    @cached_property
    def weights(self) -> dict[str, Rows]:
        """Each term's weights, from its sources to the items."""
        return self._matrices("weights")

    @cached_property
    def inputs(self) -> dict[str, Rows]:
        """The users' inputs to each term that is part of their scores."""
        return self._matrices("inputs")

    def _matrices(self, folder: str) -> dict[str, Rows]:
        names = self.about[folder]
        return {n: Rows.from_arrays(inside(f"{folder}/{n}", self.arrays)) for n in names}

    @cached_property
    def similarity(self) -> Similarity:
        points, scales = self.arrays["item_points"], self.arrays["item_scales"]
        return Similarity(points, scales, self.weights.get("item_to_item"), self.about["geometry"])

    @cached_property
    def fold_in(self) -> LeastSquares | None:
        """What embeds a history, if the loss is the squared one."""
        numbers = self.about["fold_in"]
        own: dict[str, Any] = inside("fold_in", self.arrays)
        return numbers and LeastSquares(**own, **numbers)


def _same(first: Any, second: Any) -> bool:
    alike = first.dtype == second.dtype and first.shape == second.shape
    return bool(alike and first.size > 1 and np.array_equal(first, second))
