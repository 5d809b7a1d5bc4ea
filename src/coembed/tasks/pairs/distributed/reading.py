"""Fitting and verifying a recommender on pairs that only the workers read."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import BoolArray, IntArray, SparseRows, sparse_rows
from coembed.core.errors import InputError
from coembed.core.remote import Workers
from coembed.data.interactions import Interactions
from coembed.io.parquet import parquet_files, read_part
from coembed.io.sources import TableFile, as_file
from coembed.linalg.sparse import Pattern
from coembed.losses.base import Loss
from coembed.objective.executor import current_workers, equal_shares
from coembed.tables.ids import IdMap
from coembed.tables.table import Table
from coembed.tasks.pairs.dataset import Dataset, Source, assemble
from coembed.tasks.pairs.distributed.folder import FolderCounts, PairFolder, Reading
from coembed.tasks.pairs.distributed.folder_pairs import FolderPairs, PairCounts
from coembed.tasks.pairs.distributed.partitions import Partitions, Read
from coembed.tasks.pairs.objective import Pairs, PairSettings
from coembed.training.parameters import Arguments

_FIRST_ROWS = 10_000
_SAMPLED_USERS = 5000  # As many as validation takes.
_SAMPLED_PAIRS = 2_000_000


def folder_of(data: Any) -> Path | None:
    """Return the folder that `data` names, if it names one."""
    file = as_file(data)
    if not isinstance(file, TableFile):
        return None
    return path.resolve() if (path := file.path.expanduser()).is_dir() else None


def first_rows(folder: Path) -> Table:
    """Return enough of a folder to choose its columns by."""
    for file in parquet_files(folder):
        if len(frame := read_part(folder, file)):
            return Table.of_frame(frame.head(_FIRST_ROWS), str(file))
    raise InputError(f"{folder}: it has no rows. It needs one row for each pair.")


class _Remote:
    """All the pairs, and the workers' shares of them. Its `repr` tells a checkpoint which."""

    def __init__(self, whole: FolderPairs, shares: Partitions) -> None:
        self.whole, self.shares = whole, shares

    def __repr__(self) -> str:
        return repr(self.whole)


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledPairs(Pairs):
    """Pairs on workers, of which `marks` has only a sample of whole users.

    Validation hides some of `marks` as if they were all. The workers then leave those out too.
    """

    sample: SparseRows  # What `marks` were before any were hidden.
    remote: _Remote

    @property
    def in_model(self) -> FolderPairs:
        return self.remote.whole

    @cached_property
    def trained(self) -> tuple[BoolArray, BoolArray]:
        return self.in_model.trained

    @cached_property
    def counts(self) -> tuple[IntArray, IntArray]:
        hidden, (by_user, by_item) = PairCounts.of(self.sample - self.marks), self.in_model.counts
        return by_user - hidden.liked_by_user, by_item - hidden.liked_by_item

    def loss_elsewhere(self, settings: PairSettings) -> Loss:
        users, items = map(np.flatnonzero, self.trained)
        hidden = (self.sample - self.marks)[users][:, items]
        # With features, the driver embeds users, and so needs their factors.
        return self.remote.shares.loss(settings, hidden, self.described == (None, None))


def _count(workers: Workers, reading: Reading) -> FolderCounts:
    files = parquet_files(reading.path)
    names = [file.relative_to(reading.path).as_posix() for file in files]
    cuts = equal_shares(np.array([file.stat().st_size for file in files]), workers.count)
    jobs = [partial(FolderCounts.take, reading, names[cut]) for cut in cuts]
    return reduce(FolderCounts.joined, workers.run(jobs))


def _summary(wanted: IntArray, read: Read) -> tuple[PairCounts, IntArray, SparseRows, int]:
    """Return a share's tally, some of its rows with their marks, and its merged rows."""
    marks, n_merged = read
    # The extreme weights come too, so that the sample tells whether there are any.
    extremes = [marks.data.argmax(), np.where(marks.data > 0, marks.data, np.inf).argmin()]
    rows = np.union1d(wanted, np.searchsorted(marks.indptr, extremes, "right") - 1)
    return PairCounts.of(marks), rows, marks[rows], n_merged


def _spread(
    workers: Workers, reading: Reading, counted: FolderCounts, data: Dataset, seed: int
) -> tuple[SampledPairs, int]:
    """Have the workers read their shares. The ids of `data` must include those of `counted`."""
    ids, folder = (data.queries, data.targets), PairFolder.of(reading, counted)
    # Objects that are known by features alone are in no share.
    users, items = (np.sort(ids[k].find(counted.ids(k).ids)) for k in (0, 1))
    listed = IdMap(ids[0].ids.gather(users)), IdMap(ids[1].ids.gather(items))
    counts = counted.counts_of(listed[0], 0)
    by_user = Partitions.of(workers, folder, listed, counts)
    drawn = np.random.default_rng(seed).permutation(users.size)[:_SAMPLED_USERS]
    drawn = drawn[np.cumsum(counts[drawn]) <= _SAMPLED_PAIRS]
    own = (drawn[(drawn >= cut.start) & (drawn < cut.stop)] - cut.start for cut in by_user.cuts)
    summaries = by_user.held.map([partial(_summary, rows) for rows in own])
    tally = PairCounts(*(np.zeros(len(side), np.int64) for side in ids * 2))
    sample: SparseRows = sparse.csr_array((len(ids[0]), len(ids[1])))
    for cut, (part, rows, marks, _) in zip(by_user.cuts, summaries, strict=True):
        places, cells = (users[cut], items), marks.tocoo()
        for total, added, where in zip(tally.arrays, part.arrays, places * 2, strict=True):
            total[where] += added
        sample = sample + sparse_rows(
            places[0][rows[cells.row]], items[cells.col], cells.data, sample.shape
        )
    remote = _Remote(FolderPairs(folder, ids, tally, data.pairs.described), by_user)
    pairs = SampledPairs(sample, data.pairs.described, sample=sample, remote=remote)
    return pairs, sum(summary[-1] for summary in summaries)


def read_on_workers(
    folder: Path, source: Source, features: tuple[Any, Any], arguments: Arguments
) -> Dataset:
    """Do as `assemble` does. `source` says how `first_rows` were read."""
    workers, scheme = current_workers(), arguments.validation
    if workers is None or source.layout is None:
        raise ValueError("There must be workers, and named columns.")
    if arguments.lam == "auto" and not (isinstance(scheme, str) and scheme in ("auto", "random")):
        raise InputError(
            f"{folder}: where workers read a folder, validation can only be 'random'. Leave it "
            "out, or give a number as lam."
        )
    reading = Reading(folder, source.rules, source.layout.chosen)
    counted = _count(workers, reading)
    users, items = counted.ids(0), counted.ids(1)
    nothing = Pattern.of(sparse.csr_array((len(users), len(items))))
    read = Interactions(users, items, nothing, np.zeros(0), str(folder), source.layout)
    data = assemble(read, source, features, None, arguments)
    pairs, n_merged = _spread(workers, reading, counted, data, arguments.seed)
    if not pairs.in_model.links.size:
        raise InputError(
            f"{folder}: no pair is liked, so there is nothing to learn. Check that not all "
            "weights are 0, and that positive_threshold is low enough."
        )
    source = replace(source, n_merged=n_merged)
    return replace(data, pairs=pairs, source=source, ledger=None, batches=())


def read_again(own: Dataset, stored: FolderPairs, data: Any) -> Pairs | None:
    """Read what should be the `stored` pairs, or return None if its ids or counts differ."""
    folder, workers, rules = folder_of(data), current_workers(), own.source.rules
    if folder is None or workers is None:
        read = own.read_alike(data, "data", use_times=rules.use_times)
        if not _has_all(own, read.users, read.items):
            return None
        marks = read.marks_in(own.queries, own.targets)
        return Pairs(marks, stored.described) if PairCounts.of(marks).equals(stored.tally) else None
    reading = replace(stored.folder.reading, path=folder)
    counted = _count(workers, reading)
    if not (counted.names and _has_all(own, counted.ids(0), counted.ids(1))):
        return None
    pairs = _spread(workers, reading, counted, own, 0)[0]
    return pairs if pairs.in_model.tally.equals(stored.tally) else None


def _has_all(own: Dataset, users: IdMap, items: IdMap) -> bool:
    return bool(min(own.queries.find(users.ids).min(), own.targets.find(items.ids).min()) >= 0)
