"""The splits of the tensor benchmarks."""

import io
from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import loadmat

from benchmarks.datasets import lines_of

Arrays = tuple[np.ndarray, np.ndarray]
Frames = tuple[pl.DataFrame, pl.DataFrame]


def drawn(shape: int | tuple[int, ...], share: float, seed: int = 0) -> np.ndarray:
    """Return which cells or rows are held out."""
    return np.random.default_rng(seed).random(shape) < share


def hide(tensor: np.ndarray, share: float, seed: int = 0) -> Arrays:
    """Return the training and the test cells, each with NaN elsewhere."""
    held = drawn(tensor.shape, share, seed)
    return np.where(held, np.nan, tensor), np.where(held, tensor, np.nan)


def halves(table: pl.DataFrame, held: np.ndarray) -> Frames:
    """Return the training and the test rows."""
    return table.filter(~held), table.filter(held)


def _table(path: Path, **options: object) -> pl.DataFrame:
    return pl.read_csv(io.StringIO("\n".join(lines_of(path))), infer_schema=False, **options)


def metro(folder: Path) -> Arrays:
    """Stations by days by times of day."""
    counts = loadmat(folder / "tensor.mat")["tensor"]
    return hide(np.where(counts > 0, counts, np.nan), 0.4)


def video(folder: Path) -> Arrays:
    """Height by width by frames."""
    return hide(loadmat(folder / "hall_qcif.mat")["V"][:, :, :50].astype(float), 0.8)


def ratings(folder: Path) -> Frames:
    """MovieLens' own `ua` split."""
    options = {"separator": "\t", "has_header": False, "new_columns": ["user", "item", "y", "time"]}
    train, test = (_table(folder / name, **options) for name in ("ua.base", "ua.test"))
    return tuple(part.select("user", "item", pl.col("y").cast(float)) for part in (train, test))


def ratings_in_context(folder: Path) -> Frames:
    """Users by films by time, place and company, where NA is one more context."""
    table = _table(folder / "ratings.txt").rename({"rating": "y"}).cast({"y": float})
    return halves(table, drawn(len(table), 0.2))


def school(folder: Path) -> Frames:
    """Pupils, with their school as the task."""
    cells = loadmat(folder / "school.mat")
    table = pl.DataFrame(np.vstack(cells["X"][0]).astype(float)).rename(str.upper)
    schools = np.repeat(np.arange(cells["Y"].size), [len(own) for own in cells["Y"][0]])
    table = table.with_columns(school=schools, y=np.vstack(cells["Y"][0]).ravel().astype(float))
    return halves(table, drawn(len(table), 0.25))


def restaurants(folder: Path, whole_tasks: bool = False) -> Frames:
    """Three ratings one above the other, with consumer and aspect as the task."""
    places = _table(folder / "geoplaces2.csv")
    described = [
        name for name in places.columns[places.columns.index("alcohol") :] if name != "url"
    ]
    table = (
        _table(folder / "rating_final.csv")
        .unpivot(index=["userID", "placeID"], variable_name="aspect", value_name="y")
        .join(places.select("placeID", *described), "placeID", maintain_order="left")
        .drop("placeID")
        .cast({"y": float})
    )
    tasks = np.unique(table["userID"] + table["aspect"], return_inverse=True)[1]
    held = drawn(tasks.max() + 1, 0.25)[tasks] if whole_tasks else drawn(len(table), 0.25)
    return halves(table, held)
