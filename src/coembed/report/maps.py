"""A flat map of an embedding, and each object's nearest neighbours in the full space."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.io.sources import TableFile, as_file
from coembed.ranking.scorer import nearest
from coembed.report.style import COLOURS, label, new_figure, shortened
from coembed.tables.ids import IdMap, id_column, some_of
from coembed.tasks.pairs.recommender_state import FittedRecommender
from coembed.tasks.predictor import summary_of
from coembed.tasks.summary import EmbeddingSpace, Objects

N_NEIGHBOURS = 8
_MOST_POINTS = 20_000
_LEAST_FOR_TSNE = 40
_LONGEST_NAME = 100
_LETTER_WIDTH = 0.013  # As a share of a plotted map's.


@dataclass(frozen=True, eq=False)
class Layer:
    """The objects of one side that are on the map, the most frequent first."""

    objects: Objects
    rows: IntArray
    places: FloatArray  # (len(rows), 2), within the unit square.
    names: dict[int, str]  # By row, for those that were given one.

    def name(self, row: int) -> str:
        own = shortened(self.objects.ids[row], _LONGEST_NAME)
        return f"{shortened(self.names[row], _LONGEST_NAME)} [{own}]" if row in self.names else own


@dataclass(frozen=True, eq=False)
class Map:
    """One space, laid out by `method`."""

    layers: list[Layer]
    geometry: str
    method: str

    def neighbours(self, own: Layer, other: Layer) -> list[list[tuple[int, float]]]:
        """Return for each point of `own` the nearest of all `other`, on the map or not."""
        points, which = other.objects.vectors, own.rows
        k, among = min(N_NEIGHBOURS, len(points)), len(points)
        if own is not other:
            which = among + np.arange(which.size)
            points = np.vstack([points, own.objects.vectors[own.rows]])
        ranking = nearest(points, which, k, self.geometry, among)[0]
        found: list[list[tuple[int, float]]] = [[] for _ in which]
        for query, row, score in zip(ranking.queries, ranking.targets, ranking.scores, strict=True):
            found[query].append((int(row), float(score)))
        return found


def check_max_points(max_points: Any, least: int) -> None:
    """Refuse a size of map that cannot be drawn."""
    if not (isinstance(max_points, int | np.integer) and least <= max_points <= _MOST_POINTS):
        raise InputError(
            f"max_points={max_points!r} cannot be used. Give a number from {least} to "
            f"{_MOST_POINTS:,}."
        )


def spaces_of(model: Any) -> list[EmbeddingSpace]:
    """Return the spaces in which something is placed, or raise `InputError`."""
    summary = summary_of(model)
    with summary.threads():
        spaces = [s for s in summary.spaces() if any(each.vectors.any() for each in s.members)]
    if not spaces:
        raise InputError("There is no embedding to map: the rank is 0, or the model has no ids.")
    return spaces


def read_names(names: Any, ranked: Objects, model: Any) -> dict[int, str]:
    """Return names by row of `ranked`: from a dict, a table's first two columns, or a catalog."""
    if names is None:
        state = summary_of(model).state
        own = state.names_of(ranked.ids) if isinstance(state, FittedRecommender) else None
        return {} if own is None else {row: name for row, name in enumerate(own) if name}
    ids, given = IdMap(ranked.ids), list(names.items()) if isinstance(names, dict) else names
    if isinstance(given := as_file(given), TableFile):  # A header is a row with an unknown id.
        given = replace(given, header=False)
    table = as_table(given, "names", Expectation())
    if len(table.names) < 2:
        raise InputError(f"{table.source}: it has one column. Give ids, and then their names.")
    pairs = zip(ids.find(id_column(table, 0)).tolist(), table.column(1), strict=True)
    if not (found := {row: str(name) for row, name in pairs if row >= 0 and name is not None}):
        raise InputError(
            f"{table.source}: it names no {ranked.side} of the model. Put their ids, such as "
            f"{some_of(ranked.ids.head(2))}, in the first column and their names in the second."
        )
    return found


def maps_of(spaces: list[EmbeddingSpace], max_points: int, names: dict[int, str]) -> list[Map]:
    """Lay out each space, with at most `max_points` in all."""
    placed = {each: _placed(each) for space in spaces for each in space.members}
    shares = _shares([rows.size for rows in placed.values()], max_points)
    chosen = {each: placed[each][:n] for each, n in zip(placed, shares, strict=True) if n}
    named = {spaces[-1].members[-1]: names}
    maps = []
    for space in spaces:
        if not (members := [each for each in space.members if each in chosen]):
            continue
        points = [each.vectors[chosen[each]].astype(np.float64) for each in members]
        places, method = _layout(np.vstack(points), space.geometry)
        parts = zip(members, np.split(places, np.cumsum([*map(len, points)])[:-1]), strict=True)
        layers = [Layer(each, chosen[each], own, named.get(each, {})) for each, own in parts]
        maps.append(Map(layers, space.geometry, method))
    return maps


def _placed(objects: Objects) -> IntArray:
    """Return the rows that have an embedding, the most frequent first, or else the longest."""
    lengths = np.linalg.norm(objects.vectors, axis=1)
    rows = np.flatnonzero(lengths > 1e-6 * lengths.max(initial=0))
    weights = lengths if objects.counts is None else objects.counts
    return rows[np.argsort(-weights[rows], kind="stable")]


def _shares(sizes: list[int], total: int) -> list[int]:
    """Divide `total` equally, passing on what the small ones cannot use."""
    shares = [0] * len(sizes)
    for done, k in enumerate(np.argsort(sizes, kind="stable").tolist()):
        shares[k] = min(sizes[k], (total - sum(shares)) // (len(sizes) - done))
    return shares


def _layout(points: FloatArray, geometry: str) -> tuple[FloatArray, str]:
    """Return places within the unit square, and the name of the method."""
    if geometry == "alignment" and points.shape[1] > 2:  # Neighbours go by angle.
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
    points = points - points.mean(axis=0)
    places, method = np.zeros((len(points), 2)), "principal components"
    if np.abs(points).max() > 1e-9:
        width = min(2, *points.shape)
        places[:, :width] = PCA(width, random_state=0).fit_transform(points)
        if len(points) >= _LEAST_FOR_TSNE and points.shape[1] > 2:
            start = places * (1e-4 / places[:, 0].std())
            tsne = TSNE(
                perplexity=min(30, len(points) / 5), max_iter=500, init=start, random_state=0
            )
            places, method = tsne.fit_transform(points).astype(np.float64), "t-SNE"
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    return 0.5 + places / (2 * np.abs(places).max() or 1), method


def plot_embedding(
    model: Any, *, names: Any = None, max_points: int = 2000, n_labels: int = 15
) -> Figure:
    """Draw a flat map of a model's embedding.

    The layout is by t-SNE, or for few points or at most two dimensions by principal components.

    Parameters
    ----------
    model : estimator
        Any fitted estimator.
    names : dict, table or path, optional
        Names for the ids of the ranked side (items, targets, labels, or a tensor's last mode): a
        dict, or a table or file whose first two columns are id and name.
    max_points : int, default=2000
        The most objects on the map, taken by frequency; from 1 to 20,000.
    n_labels : int, default=15
        How many objects of the ranked side have their names written.

    Returns
    -------
    matplotlib.figure.Figure
        One panel, or for a tensor a panel for each mode.

    Raises
    ------
    InputError
        If the model has no embedding: its rank is 0, or it has no ids.

    Examples
    --------
    >>> from coembed import Recommender
    >>> from coembed.report import plot_embedding
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> figure = plot_embedding(Recommender(lam=0.5).fit(likes), names={"tea": "Green tea"})
    >>> figure.axes[0].get_xlabel()
    'principal components'
    """
    check_max_points(max_points, 1)
    spaces = spaces_of(model)
    with summary_of(model).threads():
        maps = maps_of(spaces, max_points, read_names(names, spaces[-1].members[-1], model))
    figure = new_figure(*((8, 7) if len(maps) == 1 else (4.5 * len(maps), 4.5)))
    for axes, each in zip(figure.subplots(1, len(maps), squeeze=False)[0], maps, strict=True):
        for layer, colour in zip(each.layers[::-1], cycle(COLOURS)):
            style: Any = {"s": 14, "color": colour, "alpha": 0.65, "linewidths": 0}
            axes.scatter(*layer.places.T, label=label(layer.objects.side), **style)
        _write_names(axes, each.layers[-1], n_labels)
        axes.set(xticks=[], yticks=[], aspect="equal", xlabel=each.method)
        axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
        axes.legend(frameon=False)
    return figure


def _write_names(axes: Axes, layer: Layer, n_labels: int) -> None:
    """Name the most frequent points, passing over those whose names would overlap."""
    taken = np.zeros((0, 3))  # The middle of each name, and half its width.
    for row, (x, y) in zip(layer.rows.tolist(), layer.places, strict=True):
        if len(taken) >= n_labels:
            return
        text = label(layer.name(row), 28)
        half = _LETTER_WIDTH * len(text) / 2
        beside = np.abs(taken[:, 0] - x) > taken[:, 2] + half
        if np.all(beside | (np.abs(taken[:, 1] - y) > 2.5 * _LETTER_WIDTH)):
            axes.annotate(text, (x, y), (0, 4), textcoords="offset points", size=8, ha="center")
            taken = np.vstack([taken, (x, y, half)])
