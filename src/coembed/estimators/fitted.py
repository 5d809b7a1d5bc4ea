"""All that a fitted recommender knows, and its form in the model file."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from coembed.core.arrays import DOUBLE, SINGLE, BoolArray, IntArray
from coembed.core.certificate import Certificate
from coembed.data.columns import Layout
from coembed.data.header import Expectation
from coembed.data.ids import IdMap
from coembed.data.interactions import Rules, expectation_from
from coembed.linalg.sparse import Pattern
from coembed.models.parameters import Factors, Parameters
from coembed.objective.catalogue import PairSettings, pair_model
from coembed.selection.search import Trial
from coembed.selection.space import FIXED
from coembed.serving.scorer import Scorer, popularity
from coembed.storage.model_file import Arrays


@dataclass(frozen=True, slots=True)
class Source:
    """How the training data was read, so that later tables are read alike."""

    rules: Rules
    layout: Layout | None
    backend: str
    n_merged: int


@dataclass(frozen=True, slots=True)
class Outcome:
    """The problem that was solved, how well, and the trials that led to it."""

    settings: PairSettings
    lam: float
    tol: float
    seed: int
    certificate: Certificate
    trials: list[Trial]

    def path(self) -> pl.DataFrame:
        """Return the trials as a table."""
        schema = dict.fromkeys(["lam", *FIXED], pl.Float64) | {
            "rank": pl.Int64,
            "score": pl.Float64,
        }
        rows = [asdict(trial) | asdict(trial.settings) for trial in self.trials]
        return pl.DataFrame({name: [row[name] for row in rows] for name in schema}, schema)


@dataclass(frozen=True, eq=False)
class Fitted:
    """Embeddings are derived from the certified factors, so the two cannot disagree."""

    users: IdMap
    items: IdMap
    seen: Pattern
    liked: BoolArray  # One for each entry of `seen`.
    factors: Factors
    source: Source
    outcome: Outcome

    @property
    def parameters(self) -> Parameters:
        return Parameters((self.factors,), np.zeros(0, self.factors.left.dtype))

    @cached_property
    def likes(self) -> Pattern:
        return self.seen.where(self.liked)

    @cached_property
    def scorer(self) -> Scorer:
        model = pair_model(self.likes, self.outcome.settings.frequency_exponent)
        return Scorer(*model.embed(self.parameters), popularity(self.likes))

    @property
    def expectation(self) -> Expectation:
        """What this model can tell the reader about another table of its pairs."""
        return expectation_from(self.source.layout, self.users, self.items)

    def embedded(self, rows: IntArray) -> IntArray:
        """Return user rows, with -1 for those who must fall back on popularity."""
        usable = (rows >= 0) & (self.likes.counts[rows] > 0) & (self.factors.rank > 0)
        return np.where(usable, rows, -1)

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {
            **self.users.to_arrays("user_ids"),
            **self.items.to_arrays("item_ids"),
            "seen_starts": self.seen.starts,
            "seen_items": self.seen.columns,
            "liked": self.liked,
            "user_factors": self.factors.left,
            "item_factors": self.factors.right,
        }
        return {"source": asdict(self.source), "outcome": asdict(self.outcome)}, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild the model; raise KeyError, TypeError or ValueError if the parts do not agree."""
        source, outcome = dict(header["source"]), dict(header["outcome"])
        source["rules"] = Rules(**source["rules"])
        source["layout"] = source["layout"] and Layout(**source["layout"])
        outcome["settings"] = PairSettings(**outcome["settings"])
        outcome["certificate"] = Certificate(**outcome["certificate"])
        outcome["trials"] = [
            Trial(**{**trial, "settings": PairSettings(**trial["settings"])})
            for trial in outcome["trials"]
        ]
        users, items = (IdMap.from_arrays(arrays, name) for name in ("user_ids", "item_ids"))
        seen = Pattern(arrays["seen_starts"], arrays["seen_items"], len(items))
        factors = Factors(*(np.ascontiguousarray(arrays[f"{s}_factors"]) for s in ("user", "item")))
        fitted = cls(
            users, items, seen, arrays["liked"], factors, Source(**source), Outcome(**outcome)
        )
        if not fitted._consistent():
            raise ValueError("The arrays do not fit together.")
        return fitted

    def _consistent(self) -> bool:
        """Check what kernels rely on, since they do not check their indices."""
        starts, columns = self.seen.starts, self.seen.columns
        left, right = self.factors.left, self.factors.right
        return bool(
            (starts.dtype.name, columns.dtype.name, self.liked.dtype.name)
            == ("int64", "int32", "bool")
            and starts.shape == (len(self.users) + 1,)
            and columns.shape == self.liked.shape == (starts[-1],)
            and starts[0] == 0
            and np.all(np.diff(starts) >= 0)
            and 0 <= columns.min() <= columns.max() < len(self.items)
            and left.dtype == right.dtype
            and left.dtype in (SINGLE, DOUBLE)
            and left.shape == (len(self.users), left.shape[-1])
            and right.shape == (len(self.items), left.shape[-1])
            and np.isfinite(left).all()
            and np.isfinite(right).all()
        )
