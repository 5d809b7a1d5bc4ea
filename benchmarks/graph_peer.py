"""PyKEEN's ComplEx, trained for a given time."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.losses import CrossEntropyLoss
from pykeen.models import ComplEx
from pykeen.training import LCWATrainingLoop, TrainingCallback
from pykeen.triples import TriplesFactory

from benchmarks.peers import THREADS
from coembed import read_table

_DIMENSIONS, _BATCH, _STEP, _N3 = 64, 500, 0.1, 0.05


class _TimeIsUpError(Exception):
    pass


class _Clock(TrainingCallback):
    """Stop within an epoch, since one takes a large share of the time."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end, self.batches = time.perf_counter() + seconds, 0

    def post_batch(self, *_: object, **__: object) -> None:
        self.batches += 1
        if time.perf_counter() > self.end:
            raise _TimeIsUpError


def complex_within(files: list[Path], seconds: float) -> tuple[float, float]:
    """Return the filtered test MRR after `seconds` of training, and the number of epochs."""
    torch.set_num_threads(THREADS)
    facts = [
        read_table(file, header=False, separator="\t").to_numpy().astype(str) for file in files
    ]
    train = TriplesFactory.from_labeled_triples(facts[0], create_inverse_triples=True)
    valid, test = (train.map_triples(each) for each in facts[1:])
    model = ComplEx(
        triples_factory=train,
        embedding_dim=_DIMENSIONS,
        loss=CrossEntropyLoss(),
        regularizer="powersum",
        regularizer_kwargs={"weight": _N3, "p": 3.0, "normalize": False},
        entity_initializer=lambda values: torch.nn.init.normal_(values, std=1e-3),
        relation_initializer=lambda values: torch.nn.init.normal_(values, std=1e-3),
        random_seed=0,
    )
    optimizer = torch.optim.Adagrad(model.get_grad_params(), lr=_STEP)
    loop, clock = (
        LCWATrainingLoop(model=model, triples_factory=train, optimizer=optimizer),
        _Clock(seconds),
    )
    with suppress(_TimeIsUpError):
        loop.train(train, 10_000, _BATCH, callbacks=clock, use_tqdm=False, pin_memory=False)
    known = [train.mapped_triples, valid]
    result = RankBasedEvaluator().evaluate(
        model, test, batch_size=256, additional_filter_triples=known, use_tqdm=False
    )
    # PyKEEN drops the test facts of unknown entities, and they count as misses.
    mrr = result.get_metric("both.realistic.inverse_harmonic_mean_rank") * len(test) / len(facts[2])
    queries = sum(len(np.unique(facts[0][:, sides], axis=0)) for sides in ([0, 1], [1, 2]))
    return mrr, clock.batches * _BATCH / queries
