"""The recommending peers, set up as their authors recommend and tuned on validation data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from irspack import IALSRecommender
from lightfm import LightFM
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split, draw, ndcg

THREADS = 2

Embeddings = tuple[np.ndarray, np.ndarray]
Watcher = Callable[[Embeddings], object]


@dataclass(frozen=True)
class Job:
    """One fit by alternating least squares, of coembed's objective without frequency weights."""

    factors: int
    confidence: float
    lam: float
    sweeps: int = 15

    def moved(self, along: float, across: float) -> "Job":
        """Step along and across the ridge on which the best `lam` rises with the confidence."""
        lam = self.lam * 2 ** (0.75 * along + 0.5 * across)
        return replace(self, confidence=self.confidence * 2.0**along, lam=lam)


def als(
    train: sparse.csr_matrix, after_sweep: Watcher | None = None, **settings: float
) -> AlternatingLeastSquares:
    """Fit implicit's ALS on its own threads, with BLAS on one."""
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=THREADS, random_state=0, **settings)
        callback = after_sweep and (lambda *_: after_sweep(factors_of(model)))
        model.fit(train, show_progress=False, callback=callback)
    return model


def factors_of(model: AlternatingLeastSquares) -> Embeddings:
    """Return an ALS model's user and item vectors."""
    return model.user_factors, model.item_factors


def by_implicit(
    train: sparse.csr_matrix, job: Job, after_sweep: Watcher | None = None
) -> Embeddings:
    """Run `job` with implicit."""
    sizes = {"factors": job.factors, "iterations": job.sweeps}
    return factors_of(
        als(train, after_sweep, alpha=job.confidence, regularization=job.lam, **sizes)
    )


def by_irspack(
    train: sparse.csr_matrix, job: Job, after_sweep: Watcher | None = None
) -> Embeddings:
    """Run `job` with irspack's iALS, which weighs a listed pair by ``alpha0`` plus its entry."""
    model = IALSRecommender(
        train * np.float32(job.confidence - 1),
        n_components=job.factors,
        alpha0=1.0,
        reg=job.lam,
        nu=0.0,
        loss_type="ORIGINAL",
        n_threads=THREADS,
    )
    model.start_learning()
    for _ in range(job.sweeps):
        model.run_epoch()
        if after_sweep is not None:
            after_sweep((model.get_user_embedding(), model.get_item_embedding()))
    return model.get_user_embedding(), model.get_item_embedding()


ALS = {"implicit": by_implicit, "irspack": by_irspack}


def validation_of(split: Split) -> Split:
    """Hold out a tenth of the training pairs."""
    inner = draw(split.train, seed=1, share=0.1, k=split.k)
    # As for coembed, a few thousand users are enough to tell settings apart.
    judged = np.random.default_rng(1).permutation(inner.test.shape[0]) < 5000
    test = sparse.csr_matrix(inner.test.multiply(judged[:, None]))
    test.eliminate_zeros()
    return Split(inner.train, test, split.k)


def climb(score: Callable[..., float], n_axes: int) -> tuple[int, ...]:
    """Step from the origin of a grid until no neighbour has a higher score."""
    score, best, previous = cache(score), (0,) * n_axes, None
    while best != previous:
        previous = best
        for move in (sign * unit for unit in np.eye(n_axes, dtype=int)[::-1] for sign in (1, -1)):
            while score(*(step := tuple((best + move).tolist()))) > score(*best):
                best = step
    return best


def tuned_als(split: Split, start: Job) -> tuple[Embeddings, str]:
    """Climb in (alpha, regularization) from `start`, and refit."""
    inner = validation_of(split)
    best = climb(lambda *steps: ndcg(*by_implicit(inner.train, start.moved(*steps)), inner), 2)
    chosen = start.moved(*best)
    words = (
        f"factors {chosen.factors}, alpha {chosen.confidence:.3g}, regularization {chosen.lam:.3g}"
    )
    return by_implicit(split.train, chosen), words


def _warp(penalty: float) -> LightFM:
    penalties = {"user_alpha": penalty, "item_alpha": penalty}
    return LightFM(loss="warp", no_components=64, max_sampled=30, random_state=0, **penalties)


def _with_biases(model: LightFM) -> Embeddings:
    ones = np.ones((len(model.user_embeddings), 1), np.float32)
    items = np.column_stack([model.item_embeddings, model.item_biases])
    return np.hstack([model.user_embeddings, ones]), items


def tuned_lightfm(split: Split) -> tuple[Embeddings, str]:
    """Choose WARP's penalty, with early stopping, and refit."""
    inner, scores = validation_of(split), {}
    for penalty in (1e-5, 1e-4, 3e-4, 1e-3, 3e-3):
        model = _warp(penalty)
        for epochs in range(10, 121, 10):
            model.fit_partial(inner.train, epochs=10, num_threads=THREADS)
            scores[penalty, epochs] = ndcg(*_with_biases(model), inner)
            if scores[penalty, epochs] < scores.get((penalty, epochs - 10), 0):
                break
    penalty, epochs = max(scores, key=scores.__getitem__)
    model = _warp(penalty).fit(split.train, epochs=epochs, num_threads=THREADS)
    return _with_biases(model), f"penalty {penalty:g}, {epochs} epochs"
