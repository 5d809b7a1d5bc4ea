"""Recomputing a stored certificate from the data."""

import math
from typing import Any

import numpy as np

from coembed.core.arrays import sparse_rows
from coembed.core.certificate import Certificate, Verification, relative_gap
from coembed.data.interactions import read_interactions
from coembed.estimators.fitted import Fitted
from coembed.objective.catalogue import pair_objective
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options

_AGREEMENT = 1e-9  # Relative; another machine's float64 arithmetic differs by far less.


def verify(fitted: Fitted, data: Any) -> Verification:
    """Trust nothing of the model but its factors and the problem that it claims to solve."""
    outcome, claimed = fitted.outcome, fitted.outcome.certificate
    rules, layout = fitted.source.rules, fitted.source.layout
    pairs = read_interactions(data, "data", rules, layout or {}, fitted.expectation)
    rows, columns = (
        cells[pairs.weights > 0] for cells in pairs.cells_in(fitted.users, fitted.items)
    )
    known = (rows >= 0) & (columns >= 0)
    shared = int(np.sum(known & fitted.likes.contains(rows, columns)))
    extra, missing = rows.size - shared, fitted.likes.columns.size - shared
    if extra or missing:
        reason = (
            f"This is not the training data: it has {extra:,} liked pairs that the model was not "
            f"fitted on, and lacks {missing:,} that it was."
        )
        return Verification(False, claimed, None, reason)

    weights = sparse_rows(rows, columns, pairs.weights[pairs.weights > 0], fitted.seen.shape)
    problem = FactoredProblem(pair_objective(weights, outcome.settings))
    options = Options(tol=outcome.tol, bound=claimed.bound, seed=outcome.seed)
    bracket = problem.certify(outcome.lam, fitted.parameters, options)
    open_status = "budget" if claimed.status == "optimal" else claimed.status
    recomputed = bracket.certificate("optimal" if bracket.gap <= outcome.tol else open_status)
    flaw = _flaw(claimed, recomputed, outcome.tol)
    return Verification(flaw is None, claimed, recomputed, flaw or "The certificate holds.")


def _flaw(claimed: Certificate, recomputed: Certificate, tol: float) -> str | None:
    if not math.isclose(claimed.objective, recomputed.objective, rel_tol=_AGREEMENT):
        return (
            f"The objective is {recomputed.objective:.10g}, not {claimed.objective:.10g}: the "
            "weights differ from those of the training data, or the model was altered."
        )
    if not claimed.lower_bound <= recomputed.lower_bound + _AGREEMENT * recomputed.objective:
        return (
            f"The lower bound that can be proved is {recomputed.lower_bound:.10g}, "
            f"not {claimed.lower_bound:.10g}."
        )
    gap = relative_gap(claimed.objective, claimed.lower_bound)
    if not math.isclose(claimed.gap, gap) or (claimed.status == "optimal" and gap > tol):
        return f"The stored gap or status does not follow from the bounds, whose gap is {gap:.3g}."
    return None
