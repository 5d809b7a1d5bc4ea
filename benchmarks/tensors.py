"""Tensor completion and regression beside TensorLy and ridge regression, and at scale."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from tensorly import cp_to_tensor
from tensorly.decomposition import parafac, robust_pca

from benchmarks import tensor_data as data
from benchmarks.command import measure
from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.speed import race, speed_row
from coembed import DataWarning, TensorCompleter, TensorRegressor, load

_WANTED_RMSE = 31.3
_AT_SCALE = (
    "--max-time 60",
    "--penalty tucker --max-rank 4 --lam 1 --no-biases --max-time 90",
    "--penalty scaled_latent --lam 300 --max-time 30",
)


def rmse(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Over the cells of `truth` that are not NaN."""
    return float(np.sqrt(np.nanmean((predicted - truth) ** 2)))


def _best(fit: Callable[..., np.ndarray], train: np.ndarray, grid: Iterable[Any]) -> Any:
    inner, validation = data.hide(train, 0.1, seed=1)
    return min(grid, key=lambda setting: rmse(fit(inner, setting), validation))


def masked_cp(train: np.ndarray, rank: int) -> np.ndarray:
    """Return TensorLy's CP fit to the cells that are not NaN."""
    seen = ~np.isnan(train)
    start = np.where(seen, train, np.nanmean(train))
    return cp_to_tensor(
        parafac(start, rank, mask=seen, n_iter_max=150, random_state=0, l2_reg=1e-3)
    )


def _array_peers(train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    rank = _best(masked_cp, train, (10, 20, 40, 80))
    return {f"TensorLy CP of rank {rank}": rmse(masked_cp(train, rank), test)}


def _ridges(train: pl.DataFrame, test: pl.DataFrame, tasks: list[str], alpha: float) -> np.ndarray:
    """Fit a ridge regression for each task; a task without rows gets the pooled one."""
    both = pl.concat([train, test])
    features = both.drop("y", *tasks, strict=False)
    rows = features.to_dummies(pl.selectors.string()).to_numpy().astype(float)
    rows, values = rows / np.maximum(rows.std(axis=0), 1e-9), train["y"].to_numpy()
    known, asked = np.split(rows, [len(train)])
    predicted = Ridge(alpha).fit(known, values).predict(asked)
    own = both.select(pl.concat_str(tasks, separator="/")).to_series().to_numpy() if tasks else ()
    for task in set(own[: len(train)]) & set(own[len(train) :]):
        mine, theirs = np.split(own == task, [len(train)])
        predicted[theirs] = Ridge(alpha).fit(known[mine], values[mine]).predict(asked[theirs])
    return predicted


def _ridge_peers(train: pl.DataFrame, test: pl.DataFrame, tasks: list[str]) -> dict[str, float]:
    inner, peers = data.halves(train, data.drawn(len(train), 0.1, seed=1)), {}
    for name, own in (("one pooled ridge", []), ("a ridge a task", tasks)):

        def error(parts: data.Frames, alpha: float, own: list[str] = own) -> float:
            kept = (part.drop(set(tasks) - set(own)) for part in parts)
            return rmse(_ridges(*kept, own, alpha), parts[1]["y"].to_numpy())

        peers[name] = error((train, test), min((1, 3, 10, 30, 100, 300), key=partial(error, inner)))
    return peers


def _rating_peers(train: pl.DataFrame, test: pl.DataFrame) -> dict[str, float]:
    pairs = TensorCompleter(index=[0, 1], value="y", n_jobs=THREADS)
    peers = {"biases alone": pairs.set_params(lam=1e9).fit(train).evaluate(test)["rmse"]}
    if train.width > 3:
        peers["coembed without context"] = (
            pairs.set_params(lam="auto").fit(train).evaluate(test)["rmse"]
        )
    return peers


def _choice(model: TensorCompleter | TensorRegressor) -> str:
    return f"`{model.penalty_}`, rank {model.rank_}, `{model.certificate_.status}`"


def _row(job: str, model: TensorCompleter | TensorRegressor, parts: tuple, peers: Callable) -> dict:
    began = time.perf_counter()
    model.fit(parts[0])
    seconds = time.perf_counter() - began
    rescaled = f", rescaled by {model.rescale_:g}" * (model.rescale_ != 1)
    others = model.race_.filter(pl.col("penalty") != model.penalty_).select("penalty", "score")
    row = {
        "Data": job,
        "coembed": f"{model.evaluate(parts[1])['rmse']:.4g} in {seconds:.0f} s",
        "Its choice": _choice(model) + rescaled,
        "Others' validation error over the winner's": ", ".join(
            f"`{name}` {score / model.race_['score'][0]:.2f}" for name, score in others.rows()
        ),
        "Peers": "; ".join(f"{name} {value:.4g}" for name, value in peers(*parts).items()),
    }
    print(row, flush=True)
    return row


def accuracy(folder: Path) -> dict[str, Table]:
    """Return the table of test errors, for the data sets that `folder` has."""

    def completer(**columns: str) -> TensorCompleter:
        return TensorCompleter(**columns, n_jobs=THREADS)

    def regression(*tasks: str) -> tuple[TensorRegressor, Callable]:
        model = TensorRegressor(task_columns=tasks, value="y", n_jobs=THREADS)
        return model, partial(_ridge_peers, tasks=list(tasks))

    jobs = {
        "hangzhou-metro": (data.metro, completer(), _array_peers),
        "video-hall": (data.video, completer(), _array_peers),
        "ml-100k ratings": (data.ratings, completer(value="y"), _rating_peers),
        "depaulmovie": (data.ratings_in_context, completer(value="y"), _rating_peers),
        "school": (data.school, *regression("school")),
        "restaurant-consumer": (data.restaurants, *regression("userID", "aspect")),
        "restaurant-consumer whole tasks": (
            partial(data.restaurants, whole_tasks=True),
            *regression("userID", "aspect"),
        ),
    }
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Of unseen indices.
        rows = [
            _row(job, model, split(folder / job.split()[0]), peers)
            for job, (split, model, peers) in jobs.items()
            if (folder / job.split()[0]).is_dir()
        ]
    return {"tensors": rows}


def speed(folder: Path) -> dict[str, Table]:
    """Return the time to one test error, of the overlapped norm and of TensorLy's like of it."""
    if not (folder / "hangzhou-metro").is_dir():
        return {}
    train, test = data.metro(folder / "hangzhou-metro")

    def ours(tensor: np.ndarray, setting: tuple[float, bool], tol: float = 0.01) -> np.ndarray:
        model = TensorCompleter(penalty="overlapped", lam=setting[0], biases=setting[1], tol=tol)
        return model.set_params(n_jobs=THREADS).fit(tensor).complete()

    def theirs(tensor: np.ndarray, start: float, n_steps: int = 60) -> np.ndarray:
        # The larger reg_E, the less of the data is set aside as outliers.
        options = {"reg_E": 10.0, "mu_init": start, "n_iter_max": n_steps, "verbose": 0}
        return robust_pca(np.nan_to_num(tensor), mask=~np.isnan(tensor), **options)[0]

    own = _best(ours, train, product((0.1, 0.3, 1, 3), (False, True)))
    start = _best(theirs, train, (1e-5, 1e-4, 1e-3))
    tol = next(
        t
        for t in (0.9, 0.5, 0.2, 0.1, 0.03, 0.01)
        if rmse(ours(train, own, t), test) <= _WANTED_RMSE
    )
    n_steps = next(
        n for n in range(15, 200, 5) if rmse(theirs(train, start, n), test) <= _WANTED_RMSE
    )
    times = race(lambda: ours(train, own, tol), lambda: theirs(train, start, n_steps), turns=3)
    work = f"hangzhou-metro to RMSE {_WANTED_RMSE}: at `tol` {tol:g}, and in {n_steps} steps"
    return {"tensor-speed": [speed_row(work, *times)]}


def scale(_: Path) -> dict[str, Table]:
    """Return the time and memory of the command on a million generated cells."""
    random, shape, rows = np.random.default_rng(0), (10_000, 10_000, 100), []
    cells = random.integers(shape, size=(1_020_000, 3))
    factors = [
        random.normal(1, 1, (size, 3))[own] for size, own in zip(shape, cells.T, strict=True)
    ]
    values = np.prod(factors, axis=0).sum(axis=1) + random.normal(0, 0.5, len(cells))
    table = pl.DataFrame(cells, ["a", "b", "c"], orient="row").with_columns(value=values)
    quiet = warnings.catch_warnings(action="ignore", category=DataWarning)  # A few cells repeat.
    with quiet, tempfile.TemporaryDirectory() as folder:
        table[:1_000_000].write_parquet(Path(folder) / "cells.parquet")
        for options in _AT_SCALE:
            work = f"`fit complete {options}`"
            row = measure(work, f"fit complete cells.parquet -o m {options}", folder)
            model = load(Path(folder) / "m")
            result = model.evaluate(table[1_000_000:])
            errors = f"{result['rmse']:.2f} ({result['baseline']['rmse']:.2f})"
            rows.append(
                row | {"Model": _choice(model), "Test RMSE (of the mean); the noise is 0.5": errors}
            )
    return {"scale": rows}
