"""Sensor data with five patterns of gap, imputing tables of mixed units, and rank-one parts."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from tensorly import cp_to_tensor
from tensorly.decomposition import parafac

from benchmarks.peers import THREADS
from benchmarks.results import Table
from benchmarks.tensor_data import drawn
from benchmarks.tensors import masked_cp, rmse
from coembed import TensorCompleter

PATTERNS = "random", "days", "outages", "blackouts", "last day"
_BLOCK = 6
_CP_RANK = 10  # The one that validation chooses on hangzhou-metro, and the quickest of those tried.


def sensors(folder: Path) -> dict[str, np.ndarray]:
    """Return stations by days by slots, with NaN for zeros, of the data sets that are there."""
    readers: dict[str, Callable[[Path], np.ndarray]] = {
        "hangzhou-metro": lambda own: loadmat(own / "tensor.mat")["tensor"],
        "guangzhou-speed": lambda own: np.load(own / "guangzhou_speed.npy").transpose(1, 2, 0),
    }
    found = {
        name: read(folder / name) for name, read in readers.items() if (folder / name).is_dir()
    }
    return {name: np.where(each > 0, each.astype(float), np.nan) for name, each in found.items()}


def hidden(shape: tuple[int, ...], pattern: str) -> np.ndarray:
    """Return which cells a pattern hides."""
    stations, days, slots = shape
    if pattern == "last day":
        return np.broadcast_to((np.arange(days) == days - 1)[:, None], shape)
    own = {
        "random": shape,
        "days": (stations, days, 1),
        "outages": (stations, days, slots // _BLOCK),
        "blackouts": (1, days, slots // _BLOCK),
    }[pattern]
    held = drawn(own, 0.4 if pattern == "random" else 0.3)
    return np.broadcast_to(held.repeat(slots // own[2], axis=2), shape)


def _rules(train: np.ndarray) -> dict[str, np.ndarray]:
    means = np.nanmean(train, axis=1, keepdims=True)
    means = np.where(np.isnan(means), np.nanmean(train, axis=(1, 2), keepdims=True), means)
    lines = train.reshape(len(train), -1).copy()
    for row in lines:
        if (seen := np.flatnonzero(~np.isnan(row))).size:
            row[:] = np.interp(np.arange(row.size), seen, row[seen])
    return {"Same-slot mean": means, "Interpolation": lines.reshape(train.shape)}


def _timed(work: Callable[..., Any], *given: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(*given), time.perf_counter() - began


def _completer() -> TensorCompleter:
    return TensorCompleter(time_modes=[1, 2], n_jobs=THREADS)


def _row(name: str, tensor: np.ndarray, pattern: str) -> dict[str, str]:
    held = hidden(tensor.shape, pattern)
    train, test = np.where(held, np.nan, tensor), np.where(held, tensor, np.nan)
    model, seconds = _timed(_completer().fit, train[:, :-1] if pattern == "last day" else train)
    if pattern == "last day":
        values, lower, upper = model.forecast(1, level=0.9)
    else:
        values, (lower, upper) = model.complete(), model.complete_interval(0.9)
    peer, peer_seconds = _timed(masked_cp, train, _CP_RANK)
    others = _rules(train) | {"TensorLy CP": peer}
    within = ((lower <= test) & (test <= upper))[~np.isnan(test)]
    row = {
        "Data": name,
        "Hidden": pattern,
        "coembed": f"{rmse(values, test):.4g}",
        **{title: f"{rmse(each, test):.4g}" for title, each in others.items()},
        "Within the 90% interval": f"{within.mean():.1%}",
        "Status": f"`{model.certificate_.status}`",
        "Time, in CP fits": f"{seconds / peer_seconds:.1f}",
    }
    print(row, flush=True)
    return row


def gaps(folder: Path) -> dict[str, Table]:
    """Return the test errors and the coverage for each pattern of gap."""
    with warnings.catch_warnings(action="ignore"):  # One road has no data, and so no mean.
        found = sensors(folder).items()
        return {"series": [_row(*each, pattern) for each in found for pattern in PATTERNS]}


def growth(folder: Path) -> dict[str, Table]:
    """Return the cost of a fit, of an update by one day, and of a fit to ten times the days."""
    if (tensor := sensors(folder).get("guangzhou-speed")) is None:
        return {}
    tensor, random, rows = tensor[:20], np.random.default_rng(0), []
    for n_copies in 1, 10:
        # Whole weeks, with noise so that a copy does not give away another's gaps.
        days = np.tile(tensor[:, :14], (1, n_copies, 1))
        days = days + random.normal(0, 2, days.shape)
        days[hidden(days.shape, "outages")] = np.nan
        tracemalloc.start()
        model, seconds = _timed(_completer().fit, days)
        peak = tracemalloc.get_traced_memory()[1]
        update = _timed(model.update, tensor[:, 14:])[1]
        tracemalloc.stop()
        rows.append(
            {
                "Days": str(days.shape[1]),
                "Fit": f"{seconds:.1f} s",
                "Peak of its arrays": f"{peak / 1e6:.0f} MB",
                "Update by a day, over the fit": f"{update / seconds:.2f}",
                "Status": f"`{model.certificate_.status}`",
            }
        )
    return {"series-growth": rows}


def _imputed(name: str, share: float, seed: int) -> dict[str, float]:
    table = getattr(datasets, f"load_{name}")().data
    held = drawn(table.shape, share, seed)
    train, test = np.where(held, np.nan, table), np.where(held, table, np.nan) / table.std(axis=0)
    means, spreads = np.nanmean(train, axis=0), np.nanstd(train, axis=0)
    peers = {"IterativeImputer": IterativeImputer()}
    peers |= {f"KNNImputer {k}": KNNImputer(n_neighbors=k) for k in (5, 10, 20)}
    found = {"coembed": TensorCompleter(n_jobs=THREADS).fit_transform(train), "Column means": means}
    for title, peer in peers.items():
        found[title] = means + spreads * peer.fit_transform((train - means) / spreads)
    return {title: rmse(each / table.std(axis=0), test) for title, each in found.items()}


def imputer(_: Path) -> dict[str, Table]:
    """Return the errors on scikit-learn's tables, in standard deviations of each column."""
    rows = []
    for name, share in ((n, s) for n in ("breast_cancer", "wine", "diabetes") for s in (0.1, 0.3)):
        with warnings.catch_warnings(action="ignore"):  # IterativeImputer's, of its iterations.
            runs = [_imputed(name, share, seed) for seed in range(3)]
        means = {title: np.mean([run[title] for run in runs]) for title in runs[0]}
        means["KNNImputer"] = min(means.pop(f"KNNImputer {k}") for k in (5, 10, 20))
        rows.append(
            {"Data": name, "Hidden": f"{share:.0%}"} | {t: f"{e:.3f}" for t, e in means.items()}
        )
    return {"imputer": rows}


def components(folder: Path) -> dict[str, Table]:
    """Return the share of the observed cells' sum of squares that rank-one parts explain."""
    files = {"covid19-serology": "COVID19_data.npy", "il2-response": "IL2_Response_Tensor.npy"}
    rows = []
    for name in (name for name in files if (folder / name).is_dir()):
        tensor = np.load(folder / name / files[name])
        model, seen = TensorCompleter(n_jobs=THREADS).fit(tensor), ~np.isnan(tensor)
        for rank in 2, 3, 5:
            parts, options = model.components(rank), {"mask": seen, "n_iter_max": 300}
            own = parts.weights, [factor[:, 1:].to_numpy() for factor in parts.factors.values()]
            peers = [
                parafac(np.nan_to_num(tensor), rank, init=init, random_state=seed, **options)
                for seed, init in enumerate(["svd", *["random"] * 4])
            ]
            left = [np.nansum((cp_to_tensor(each) - tensor) ** 2) for each in (own, *peers)]
            ours, *theirs = 1 - np.array(left) / np.nansum(tensor**2)
            shares = {"coembed": f"{ours:.1%}", "TensorLy, best of five": f"{max(theirs):.1%}"}
            rows.append({"Data": name, "Parts": str(rank)} | shares)
    return {"components": rows}
