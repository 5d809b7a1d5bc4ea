"""Recomputing a stored certificate from the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import SparseRows, sparse_rows
from coembed.core.certificate import Verification
from coembed.data.event_log import GUEST, EventLog
from coembed.data.interactions import Interactions
from coembed.data.rows import Rows
from coembed.features.side_features import SideFeatures
from coembed.linalg.sparse import Pattern
from coembed.solvers.factored import FactoredProblem
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.distributed.folder_pairs import FolderPairs
from coembed.tasks.pairs.distributed.reading import read_again
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.objective import PairObjective
from coembed.tasks.pairs.terms.base import Past
from coembed.tasks.pairs.validation import on_training_pairs
from coembed.training.record import first_difference, same_cut, unless_altered


def verify(fitted: FittedPairs, data: Any, labels: Any = None) -> Verification:
    """Trust nothing of the model but its parameters and the problem that it claims to solve."""
    if isinstance(fitted.data.pairs, FolderPairs):
        if (pairs := read_again(fitted.data, fitted.data.pairs, data)) is None:
            reason = "This is not the training data: its ids, or their numbers of pairs, differ."
            return Verification(False, fitted.record.certificate, None, reason)
        objective = PairObjective(pairs, fitted.record.settings).objective()
        result = fitted.record.verify(FactoredProblem(objective), fitted.parameters)
        return unless_altered(result, first_difference(_features(fitted.data)))
    timed = fitted.data.source.rules.use_times
    own, read = fitted.data, fitted.data.read_alike(data, "data", labels, use_times=timed)
    given, stored = read.marks_in(read.users, read.items).tocoo(), own.pairs.marks
    rows = own.queries.find(read.users.ids)[given.row]
    columns = own.targets.find(read.items.ids)[given.col]
    known = (rows >= 0) & (columns >= 0)
    marks = sparse_rows(rows[known], columns[known], given.data[known], stored.shape)
    shared = _n_alike(marks, stored)
    if shared < max(given.nnz, stored.nnz):
        reason = (
            f"This is not the training data: it has {given.nnz - shared:,} pairs that the model "
            f"was not fitted on, and lacks {stored.nnz - shared:,} that it was."
        )
        return Verification(False, fitted.record.certificate, None, reason)
    assembly = PairObjective(replace(own.pairs, marks=marks), fitted.record.settings)
    log, record = _log_of(own, read), fitted.record
    if (log is None or not len(log)) and any(term.of_events for term in fitted.terms.values()):
        reason = "This is not the training data: it has no events in order."
        return Verification(False, record.certificate, None, reason)
    past = Past(assembly.pairs.likes, log)
    others = {name: term.certify(past, record.tol) for name, term in fitted.terms.items()}
    result = record.verify(FactoredProblem(assembly.objective()), fitted.parameters, others)
    found = _derived(fitted, read, marks)
    if result and own.rows is not None and read.rows is not None:
        found |= _rows(own, own.rows, read, read.rows)
    for name, term in fitted.terms.items() if result else ():
        members = term.to_arrays()
        for key, array in term.derived(past).items():
            found[f"{name} scores ({key})"] = members[key], array
    return unless_altered(result, first_difference(found))


def _rows(
    own: Dataset, stored: Rows, read: Interactions, given: Rows
) -> dict[str, tuple[Any, Any]]:
    """Return the columns of the stored rows and of the `given` ones, in one order.

    Guests' returns are left out: whether one is stored depends on the items known at its batch.
    """
    stored, given = (
        each.taken((each.events.users != GUEST) | (each.numbers.get("quantity", 1.0) > 0))
        for each in (stored, given)
    )
    users = np.append(own.queries.find(read.users.ids), GUEST)[given.events.users]
    items = own.targets.find(read.items.ids)[given.events.items]
    columns: dict[str, tuple[Any, Any]] = {
        "user": (stored.events.users, users),
        "item": (stored.events.items, items),
    }
    if stored.timed and given.timed:
        columns["time"] = stored.events.times, given.events.times
    columns |= {n: (a, given.numbers[n]) for n, a in stored.numbers.items() if n in given.numbers}
    first, second = (np.lexsort(side[::-1]) for side in zip(*columns.values(), strict=True))
    return {f"{name}s of rows": (a[first], b[second]) for name, (a, b) in columns.items()}


def _log_of(own: Dataset, read: Interactions) -> EventLog | None:
    """Return the events that were `read`, in the model's numbering."""
    if read.log is None:
        return None
    users, items = own.queries.find(read.users.ids), own.targets.find(read.items.ids)
    return read.log.renumbered(users, items, own.pairs.marks.shape)


def _features(own: Dataset) -> dict[str, tuple[Any, Any]]:
    sides = map(SideFeatures, own.feature_maps, own.pairs.described, own.raw_tables)
    found: dict[str, tuple[Any, Any]] = {}
    for side, ids, role in zip(sides, (own.queries, own.targets), own.source.roles, strict=True):
        found |= side.recomputed(ids, f"{role} features")
    return found


def _derived(
    fitted: FittedPairs, read: Interactions, marks: SparseRows
) -> dict[str, tuple[Any, Any]]:
    """Return what answers or updates use and the objective does not, as stored and recomputed."""
    own, record = fitted.data, fitted.record
    found = _features(own)
    if own.ledger is not None:  # An early file has neither weights nor a ledger.
        found["weights"] = own.pairs.marks, marks
        ledger = read.ledger_in(own.queries, own.targets)
        for name in ledger.keys() & own.ledger.keys():
            found[f"{name}s of pairs"] = own.ledger[name], ledger[name]
    if not record.trials:  # Otherwise validation chose the cut.
        cut = 0.0
        if own.source.of_links and not record.settings.thresholded:
            scorer = replace(fitted, cut=0.0).view.scorer
            cut = on_training_pairs(own.pairs, record.seed).best_cut(scorer)
        found["decision thresholds"] = same_cut(fitted.cut or 0.0, cut)
    return found


def _n_alike(first: SparseRows, second: SparseRows) -> int:
    """Count the cells that both store with the same sign: as a link, as none, or as unknown."""
    count = 0
    for sign in (1, -1, 0):
        own, other = (Pattern.of(m).where(np.sign(m.data) == sign) for m in (first, second))
        count += int(own.contains(other.rows, other.columns).sum())
    return count
