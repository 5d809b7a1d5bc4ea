"""A folder's pairs as shares on workers, and the losses that are built on those."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TypeAlias

from coembed.core.arrays import IntArray, SparseRows
from coembed.core.remote import RemoteObjects, Workers
from coembed.losses.base import Loss
from coembed.objective.distributed import ROW_COST, DistributedQueryLoss, Partition
from coembed.objective.executor import equal_shares
from coembed.objective.sharded import first_smoothing
from coembed.objective.spread_squared import SpreadSquaredLoss
from coembed.tables.ids import IdMap
from coembed.tasks.pairs.distributed.folder import PairFolder
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings

Read: TypeAlias = "tuple[SparseRows, int]"  # As `PairFolder.marks` returns it.


@dataclass(frozen=True, eq=False)
class Partitions:
    """Each worker holds what it `Read` for one of the `cuts` of the users."""

    held: RemoteObjects
    cuts: list[slice]

    @classmethod
    def of(
        cls, workers: Workers, folder: PairFolder, ids: tuple[IdMap, IdMap], counts: IntArray
    ) -> "Partitions":
        cuts = equal_shares(counts + ROW_COST, workers.count)
        jobs = [partial(folder.marks, IdMap(ids[0].ids[cut]), ids[1]) for cut in cuts]
        return cls(workers.hold(jobs), cuts)

    def loss(self, settings: PairSettings, hidden: SparseRows, keeps_rows: bool) -> Loss:
        """Return the loss of all but the `hidden` marks."""
        held = self.held.derive([partial(_own_loss, settings, hidden[cut]) for cut in self.cuts])
        shares = Partition.of_rows(self.cuts)
        if settings.loss != "squared":
            smoothing = first_smoothing(settings.query_loss(hidden.shape[1]))
            return DistributedQueryLoss(held, shares, smoothing)
        least_weight = min(held.map([attrgetter("least_weight")] * len(shares)))
        return SpreadSquaredLoss(held, shares, least_weight, keeps_rows)


def _own_loss(settings: PairSettings, hidden: SparseRows, read: Read) -> Loss:
    marks = read[0] - hidden if hidden.nnz else read[0]  # SciPy drops the entries that cancel.
    return PairObjective(Pairs(marks), settings).loss()
