"""implicit and LightFM, set up as their authors recommend and tuned on validation data."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from lightfm import LightFM
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.datasets import Split, draw, ndcg

THREADS = 2

Embeddings = tuple[np.ndarray, np.ndarray]


def als(train: sparse.csr_matrix, **settings: float) -> AlternatingLeastSquares:
    """Fit implicit's ALS on its own threads, with BLAS on one."""
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=THREADS, random_state=0, **settings)
        model.fit(train, show_progress=False)
    return model


def factors_of(model: AlternatingLeastSquares) -> Embeddings:
    """Return an ALS model's user and item vectors."""
    return model.user_factors, model.item_factors


def _validation(split: Split) -> Split:
    inner = draw(split.train, seed=1, share=0.1, k=split.k)
    # As for coembed, a few thousand users are enough to tell settings apart.
    judged = np.random.default_rng(1).permutation(inner.test.shape[0]) < 5000
    test = sparse.csr_matrix(inner.test.multiply(judged[:, None]))
    test.eliminate_zeros()
    return Split(inner.train, test, split.k)


def tuned_als(split: Split, factors: int, start: tuple[float, float]) -> tuple[Embeddings, str]:
    """Climb in (alpha, regularization) from `start` until no neighbour is better, and refit."""
    inner, scores = _validation(split), {}

    def settings(point: tuple[int, int]) -> dict[str, float]:
        alpha = start[0] * 2.0 ** point[0]
        # The best regularization rises with alpha, so one axis follows that ridge.
        regularization = start[1] * 2 ** (0.75 * point[0] + 0.5 * point[1])
        return {"factors": factors, "alpha": alpha, "regularization": regularization}

    def score(point: tuple[int, int]) -> float:
        if point not in scores:
            scores[point] = ndcg(*factors_of(als(inner.train, **settings(point))), inner)
        return scores[point]

    best, previous = (0, 0), None
    while best != previous:
        previous = best
        for across, down in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            while score(step := (best[0] + across, best[1] + down)) > score(best):
                best = step
    chosen = settings(best)
    words = ", ".join(f"{name} {value:.3g}" for name, value in chosen.items())
    return factors_of(als(split.train, **chosen)), words


def _warp(penalty: float) -> LightFM:
    penalties = {"user_alpha": penalty, "item_alpha": penalty}
    return LightFM(loss="warp", no_components=64, max_sampled=30, random_state=0, **penalties)


def _with_biases(model: LightFM) -> Embeddings:
    ones = np.ones((len(model.user_embeddings), 1), np.float32)
    items = np.column_stack([model.item_embeddings, model.item_biases])
    return np.hstack([model.user_embeddings, ones]), items


def tuned_lightfm(split: Split) -> tuple[Embeddings, str]:
    """Choose WARP's penalty, with early stopping, and refit."""
    inner, scores = _validation(split), {}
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
