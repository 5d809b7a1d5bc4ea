"""A recommender's lists for single questions, from plain values to plain lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.ranking.selection import Rules, best, discount_logs
from coembed.tasks.pairs.catalog import Column
from coembed.tasks.pairs.plain_ids import Id, flag, is_id, quoted
from coembed.tasks.pairs.rules import RuleArguments, RuleReader, is_count, is_number, unusable
from coembed.tasks.pairs.single.scoring import Query, Scoring

ANONYMOUS = "visitor"
_RULES = tuple(each.name for each in fields(RuleArguments) if each.name != "catalog")
_TILE_CELLS = 1 << 22
_NONE: IntArray = np.zeros(0, np.intp)


class Answer(NamedTuple):
    """One list, from the best. With `fallback`, the model could not place what was asked about."""

    items: list[Id]
    scores: list[float]
    names: list[str | None] | None  # None if the catalog has no names.
    fallback: bool


@dataclass(frozen=True, eq=False)
class Limits:
    """The rules of one question, read."""

    barred: BoolArray | None = None
    rules: Rules | None = None


@dataclass(frozen=True, eq=False)
class SingleAnswers:
    """Ids are text or integers, and never the names of files. It is safe for threads.

    `columns` and the items' `names` are the catalog's, and `unknown` is the estimator's argument.
    """

    scoring: Scoring
    columns: Mapping[str, Column]
    names: list[str | None] | None
    unknown: str

    def recommend(
        self,
        user: Id | None = None,
        history: Sequence[Id] | None = None,
        k: int = 10,
        exclude_seen: bool = True,
        popularity_discount: float = 0.0,
        **rules: Any,
    ) -> Answer:
        """Rank for a user, for a `history` of items from the oldest, or for both together."""
        index = self.scoring.index
        if user is None and history is None:
            raise InputError("Give a user, a history, or both.")
        if not isinstance(exclude_seen, bool | np.bool_):
            raise unusable("exclude_seen", exclude_seen, "True or False")
        if not (is_number(popularity_discount) and 0 <= popularity_discount <= 4):
            raise unusable("popularity_discount", popularity_discount, "a number from 0 to 4")
        row, limits = self._user(user), self._limits(k, rules)
        if history is None:
            query = self.scoring.of_user(row)
            seen = _NONE if row < 0 else index.marks.row(row)[0]
        else:
            items = self._items(history, "history", "has unknown items, which are left out")
            query, seen = self.scoring.of_history(row, items)
        scores = self.scoring.row(query)
        if query is None:
            self._flag_user(user, row < 0 and history is None, "They get popularity as the score.")
        elif popularity_discount:
            logs = discount_logs(index.arrays["counts"], popularity_discount).astype(scores.dtype)
            scores = scores * np.exp(logs) if index.about["linear"] else scores + logs
        return self._listed(scores, seen if exclude_seen else _NONE, k, limits, query is None)

    def similar(self, item: Id, k: int = 10, **rules: Any) -> Answer:
        """Rank the items that are most like one."""
        similarity, limits = self.scoring.index.similarity, self._limits(k, rules)
        row = self.scoring.index.items.find_one(_checked(item, "item"), "items")
        if row >= 0 and similarity.placed[row]:
            scores = similarity.to_all(row)
            scores[similarity.unplaced] = -np.inf
            answer, (low, high) = self._listed(scores, row, k, limits, False), similarity.limits
            if rules.get("boost") is None:
                answer.scores[:] = [min(max(score, low), high) for score in answer.scores]
            return answer
        if row < 0:
            flag(self.unknown, "Unknown items", quoted([item]), "They have no neighbours.")
        else:
            problem = "Items without an embedding"
            flag("fallback", problem, quoted([item]), "They have no neighbours.")
        return Answer([], [], self.names and [], True)

    def basket(
        self, items: Sequence[Id], k: int = 10, user: Id | None = None, **rules: Any
    ) -> Answer:
        """Rank what is missing from a cart of `items`."""
        return self.completed(items, k, user, self._limits(k, rules))

    def completed(self, items: Sequence[Id], k: int, user: Id | None, limits: Limits) -> Answer:
        """Do as `basket` does, with rules that have been read."""
        scoring, row = self.scoring, self._user(user)
        rows = scoring.index.items.find(_all_checked(items, "items"), "items")
        if strange := [item for item, own in zip(items, rows.tolist(), strict=True) if own < 0]:
            flag(self.unknown, "Unknown items", quoted(strange), "They are left out of the cart.")
        cart, own = np.array(sorted(set(rows.tolist()) - {-1}), np.int32), scoring.of_user(row)
        if user is not None and own is None:
            self._flag_user(user, row < 0, "The cart alone counts.")
        scores = scoring.row(scoring.of_cart(cart)) if cart.size else None
        if scores is None or not scores.any():
            if own is None:
                warn("The model can say nothing of this cart. It gets popularity.", DataWarning)
            return self._listed(scoring.row(own), cart, k, limits, own is None)
        scores = scores if own is None else scoring.personal(scores, cart, own)
        return self._listed(scores, cart, k, limits, False)

    def companions(self, item: Id, k: int = 10, **rules: Any) -> Answer:
        """Rank what is bought together with one item."""
        limits, rows = self._limits(k, rules), self.scoring.index.items.find([item], "items")
        if rows[0] < 0:
            flag(self.unknown, "Unknown items", quoted([item]), "Nothing is listed for them.")
        elif (scores := self.scoring.row(self.scoring.of_cart(rows.astype(np.int32)))).any():
            return self._listed(scores, rows, k, limits, False)
        else:
            warn(f"Nothing is known to go with {quoted([item])}.", DataWarning)
        return Answer([], [], self.names and [], True)

    def together(
        self, items: IntArray, k: int, limits: Limits
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield the list and its scores for a cart of each of the `items`, given by their rows."""
        scoring, carts = self.scoring, items.astype(np.int32)[:, None]
        height = max(_TILE_CELLS // len(scoring.index.targets), 1)
        for some in (carts[first : first + height] for first in range(0, len(carts), height)):
            queries: list[Query] = [scoring.of_cart(cart) for cart in some]
            for cart, scores in zip(some, scoring.rows(queries), strict=True):
                found = _selected(scores, cart, k, limits) if scores.any() else _NONE
                yield found, scores[found]

    def prepare(self) -> None:
        """Do now what the first question of each kind would do: imports, and tables of ids."""
        first = np.zeros(1, np.int32)
        self.scoring.row(self.scoring.of_history(-1, first)[0])
        self.scoring.row(self.scoring.of_cart(first))
        _ = self.scoring.index.users.rows, self.scoring.index.items.rows

    def _listed(
        self, scores: FloatArray, excluded: Any, k: int, limits: Limits, fallback: bool
    ) -> Answer:
        found, names = _selected(scores, excluded, k, limits), self.names
        ids = self.scoring.index.items.ids
        rows = found.tolist()
        named = names and [names[row] for row in rows]
        return Answer([ids[row] for row in rows], scores[found].tolist(), named, fallback)

    def _user(self, user: Any) -> int:
        if user is None:
            return -1
        return self.scoring.index.users.find_one(_checked(user, "user"), "users")

    def _flag_user(self, user: Id | None, is_new: bool, fallback: str) -> None:
        ranked = self.scoring.index.similarity.points.shape[1]
        cause = "Users who liked nothing" if ranked else "Rank 0 serves no user"
        name = quoted([ANONYMOUS if user is None else user])
        flag(self.unknown, "Unknown users" if is_new else cause, name, fallback)

    def _items(self, ids: Any, what: str, problem: str = "names unknown items") -> IntArray:
        rows = self.scoring.index.items.find(_all_checked(ids, what), what)
        if rows.min(initial=0) >= 0:
            return rows
        strange = [item for item, row in zip(ids, rows.tolist(), strict=True) if row < 0]
        warn(f"{what} {problem}: {quoted(strange)}.", DataWarning)
        return rows[rows >= 0]

    def _limits(self, k: Any, rules: Mapping[str, Any]) -> Limits:
        if not is_count(k):
            raise unusable("k", k, "a whole number from 1")
        if not rules:
            return _NO_LIMITS
        if odd := [name for name in rules if name not in _RULES]:
            raise InputError(f"There is no rule {odd[0]!r}. Use any of {', '.join(_RULES)}.")
        if all(each is None for each in rules.values()):
            return _NO_LIMITS
        given, index = RuleArguments(**rules), self.scoring.index
        size = len(index.targets)
        reader = RuleReader(self.columns, size, index.items.find, lambda: index.similarity)
        allowed = None if given.allow is None else self._items(given.allow, "allow")
        blocked = None if given.block is None else self._items(given.block, "block")
        offered = reader.offered(given.where, allowed, blocked)
        return Limits(None if offered is None else ~offered, reader.rules(given))


_NO_LIMITS = Limits()


def _selected(scores: FloatArray, excluded: Any, k: int, limits: Limits) -> IntArray:
    scores[excluded], k = -np.inf, min(int(k), scores.size)
    if limits.barred is not None:
        np.putmask(scores, limits.barred, -np.inf)
    return best(scores, k) if limits.rules is None else limits.rules.select(scores, k)


def _checked(value: Any, what: str) -> Id:
    if not is_id(value):
        raise unusable(what, value, "an id: text or an integer")
    checked: Id = value
    return checked


def _all_checked(ids: Any, what: str) -> Sequence[Id]:
    if not isinstance(ids, list | tuple) or not all(map(is_id, ids)):
        raise unusable(what, ids, "a list of ids, which are text or integers")
    return ids
