"""What a model keeps of how it was fitted, and verifying that later."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays
from coembed.core.certificate import (
    LOW_RANK,
    Certificate,
    Status,
    Verification,
    joined,
    relative_gap,
)
from coembed.core.codec import from_plain, saved_as, to_plain
from coembed.core.trace import Step
from coembed.solvers.options import Options
from coembed.solvers.problem import Point, Problem
from coembed.storage.field_types import checked_parts
from coembed.training.search import Trial

Settings = TypeVar("Settings")

_AGREEMENT = 1e-9  # Relative; another machine's float64 arithmetic differs by far less.
_SINGLE_AGREEMENT = 1e-4  # Processors round sums and powers in float32 differently.


@saved_as("settings lam tol seed certificate trials stage trace altered? given_up?")
@dataclass(frozen=True)
class FitRecord(Generic[Settings]):
    """The problem that was solved, how well, and the trials that led to it."""

    settings: Settings
    lam: float
    tol: float
    seed: int
    certificate: Certificate
    trials: list[Trial[Settings]]
    stage: dict[str, Any] | None = None  # As `Objective.stage` gives it, if there were stages.
    trace: Sequence[Step] = ()  # Of the final fit.
    altered: bool = False  # The model's file was edited after it was written.
    given_up: float = 0.0  # The share of the validation score that being certified cost.

    @classmethod
    def from_file(cls, header: Mapping[str, Any], kind: type[Settings]) -> Self:
        """Undo `to_plain`. `kind` is the class of the settings."""
        record = from_plain(cls, header, kind)
        list(checked_parts(record.settings))  # They size arrays, so they are checked before use.
        trace = [
            Step(int(number), int(rank), float(objective), gap and float(gap))
            for number, rank, objective, gap in record.trace
        ]
        return replace(record, trace=trace)

    def path(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the trials as a table, with the settings whose keys are `names`."""

        def row(trial: Trial[Settings]) -> dict[str, Any]:
            # A key is left out at its default, and an older file may lack a score term's weight.
            own = vars(trial.settings) | flat_settings(trial.settings)
            cells = {name: _as_cell(own.get(name, 0.0)) for name in names}
            return {"lam": trial.lam, **cells, "rank": trial.rank, "score": trial.score}

        schema = {name: type(cell) for name, cell in row(Trial(self.settings, 0.0, 0, 0.0)).items()}
        rows = list(map(row, self.trials))
        return pl.DataFrame({name: [each[name] for each in rows] for name in schema}, schema)

    def verify(
        self, problem: Problem[Point], at: Point, others: Mapping[str, Certificate] | None = None
    ) -> Verification:
        """Recompute the certificate, on a problem that was built anew from the data.

        `others` are the recomputed certificates of the parts that were solved apart from it.
        """
        stored, rest, tol = self.certificate, dict(others or {}), self.tol
        own = stored.parts.get(LOW_RANK, stored)
        if rest and not stored.parts:
            # Format 1 had one gap for the sum of the parts, so its bound was sought no further.
            value = stored.objective - sum(part.objective for part in rest.values())
            wanted = stored.objective * (1 - tol) - sum(p.lower_bound or 0 for p in rest.values())
            tol = relative_gap(value, wanted)
        claim = (stored.lower_bound or 0) - sum(p.lower_bound or 0 for p in rest.values())
        options = Options(tol=tol, bound=own.bound or "auto", seed=self.seed, claimed_bound=claim)
        stop: Status = "budget" if own.status == "optimal" else own.status
        found = problem.certify(self.lam, at, options, stop, self.stage)
        return self.judge(joined({LOW_RANK: found, **rest}))

    def judge(self, recomputed: Certificate) -> Verification:
        """Hold the stored certificate against one that was recomputed."""
        flaw, holds = _flaw(self.certificate, recomputed, self.tol), "The certificate holds."
        if flaw is None and self.altered:  # What validation chose follows from no data.
            flaw = "The model file was altered after it was written: its checksum differs."
        if recomputed.lower_bound is None:
            holds = "The objective holds. This model is not convex, and has no lower bound."
        return Verification(flaw is None, self.certificate, recomputed, flaw or holds)


def flat_settings(settings: Any) -> dict[str, Any]:
    """Return settings by their keys, with each score term's own as ``term.key``."""
    own: dict[str, Any] = to_plain(settings)
    terms = own.pop("term_settings", {})
    return own | {f"{name}.{key}": v for name in terms for key, v in terms[name].items()}


def _as_cell(value: Any) -> Any:
    return ",".join(f"{each:g}" for each in value) if isinstance(value, list) else value


def first_difference(pairs: Mapping[str, tuple[Any, Any]]) -> str | None:
    """Name the first stored array, dense or sparse, that is not its recomputed partner."""
    for name, (stored, recomputed) in pairs.items():
        if np.shape(stored) != np.shape(recomputed):
            return name
        if math.prod(np.shape(stored)):
            size = np.max(abs(recomputed))
            single = getattr(recomputed, "dtype", None) == np.float32
            allowed = _SINGLE_AGREEMENT if single else _AGREEMENT
            if not np.max(abs(stored - recomputed)) <= allowed * size:
                return name
    return None


def same_cut(stored: float, recomputed: float) -> tuple[float, float]:
    """Pair two thresholds, as equal if they are to the rounding of scores in float32."""
    close = math.isclose(stored, recomputed, rel_tol=_SINGLE_AGREEMENT, abs_tol=_SINGLE_AGREEMENT)
    return stored, stored if close else recomputed


def unless_altered(result: Verification, what: str | None) -> Verification:
    """Return `result`, or a failure if it holds although the stored `what` is wrong."""
    if what is None or not result:
        return result
    reason = f"The model's {what} do not follow from the data: it was altered, or the data differs."
    return replace(result, holds=False, reason=reason)


def _flaw(claimed: Certificate, recomputed: Certificate, tol: float) -> str | None:
    if not math.isclose(claimed.objective, recomputed.objective, rel_tol=_AGREEMENT):
        return (
            f"The objective is {recomputed.objective:.10g}, not {claimed.objective:.10g}: the "
            "data or its weights differ from training, or the model was altered."
        )
    if claimed.parts:
        if list(claimed.parts) != list(recomputed.parts):
            return "The certificate's parts are not those of the model."
        for name, part in claimed.parts.items():
            if flaw := _flaw(part, recomputed.parts[name], tol):
                return f"In the part {name!r}: {flaw}"
    if claimed.lower_bound is None or claimed.gap is None or recomputed.lower_bound is None:
        unbounded = {claimed.lower_bound, claimed.gap} == {None} and claimed.status != "optimal"
        return None if unbounded else "The stored gap or status does not follow from any bound."
    if not claimed.lower_bound <= recomputed.lower_bound + _AGREEMENT * recomputed.objective:
        return (
            f"The lower bound that can be proved is {recomputed.lower_bound:.10g}, "
            f"not {claimed.lower_bound:.10g}."
        )
    if not math.isclose(claimed.violation, recomputed.violation, abs_tol=_AGREEMENT):
        return f"The violation is {recomputed.violation:.3g}, not {claimed.violation:.3g}."
    gap = relative_gap(claimed.objective, claimed.lower_bound)
    if claimed.parts:
        gap = joined(claimed.parts).gap or 0.0
    too_far = max(gap, claimed.violation) > tol
    if not math.isclose(claimed.gap, gap) or (claimed.status == "optimal" and too_far):
        return f"The stored gap or status does not follow from the bounds, whose gap is {gap:.3g}."
    return None


class FittedState(Protocol):
    """Everything that `fit` learns, replaced in one step so that a failed fit changes nothing."""

    @property
    def record(self) -> FitRecord[Any]:
        """The problem that was solved."""

    @property
    def rank(self) -> int:
        """Of its solution."""

    @property
    def backend(self) -> str:
        """The kind of frame that went in."""

    @property
    def path_columns(self) -> tuple[str, ...]:
        """The keys of the settings that `path_` shows."""

    def sizes(self) -> dict[str, Any]:
        """Describe the training data."""

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        """Return plain values for the header, and arrays."""

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """Undo `to_file`; raise KeyError, TypeError or ValueError if the parts do not agree."""
