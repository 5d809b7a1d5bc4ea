"""One HTML file that shows a model, and loads nothing."""

import base64
import hashlib
import io
import os
import warnings
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from coembed.core.certificate import Certificate
from coembed.core.errors import InputError
from coembed.core.version import __version__
from coembed.io.overwriting import refuse_overwrite
from coembed.report.comparison import backtest_rows, opening
from coembed.report.completion import plot_components, plot_series
from coembed.report.fit_plots import (
    checked_metrics,
    lower_is_better,
    plot_convergence,
    plot_path,
    plot_spectrum,
)
from coembed.report.maps import Map, check_max_points, maps_of, read_names, spaces_of
from coembed.report.slices import plot_slices
from coembed.report.style import COLOURS, shown
from coembed.report.words import percent, verdict
from coembed.storage.atomic import atomic_writer, check_writable
from coembed.tasks.predictor import summary_of
from coembed.tasks.summary import Objects
from coembed.tasks.tensors.completion.fitted import FittedCompleter

_SAID_ELSEWHERE = ("objective", "lower_bound", "gap", "status", "bound", "violation", "guarantee")


class Picture(NamedTuple):
    """A plot as a data address, or the reason why there is none."""

    address: str | None
    reason: str | None = None


def write_report(
    model: Any,
    path: str | os.PathLike[str],
    test: Any = None,
    *,
    metrics: Mapping[str, Any] | None = None,
    names: Any = None,
    title: str | None = None,
    max_points: int = 2000,
    backtest: Any = None,
) -> None:
    """Write one self-contained web page that shows a fitted estimator.

    It has the certificate, any metrics, plots of the fit and a map of the embedding, and it loads
    nothing from elsewhere. A recommender's page opens with how it compares with the baselines, and
    with examples.

    Parameters
    ----------
    model : estimator
        Any fitted estimator.
    path : str or path-like
        The `.html` file, which is written whole or not at all.
    test : table, matrix or path, optional
        Held-out data for `model.evaluate`. A recommender with `repeats` may offer seen items.
    metrics : dict, optional
        What `evaluate` returned, in place of `test`, for when it needs more arguments.
    names : dict, table or path, optional
        Names for the ids of the ranked side (items, targets, labels, or a tensor's last mode): a
        dict, or a table or file whose first two columns are id and name. By default those of a
        recommender's `catalog`.
    title : str, optional
        The heading. By default the estimator's name.
    max_points : int, default=2000
        The most objects on the map, taken by frequency; up to 20,000. 0 leaves out the map and
        the examples, and with them all ids and names.
    backtest : DataFrame, optional
        What `backtest` returned, for the page to open with.

    Raises
    ------
    InputError
        If `path` does not end in `.html` or `.htm`, or both `test` and `metrics` are given.

    Examples
    --------
    >>> from coembed import Recommender
    >>> from coembed.report import write_report
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> model = Recommender(lam=0.5).fit(likes)
    >>> write_report(model, "shop.html", test=[("bob", "jam")], title="The shop")
    """
    summary, file = summary_of(model), Path(path).expanduser()
    check_page_name(file)
    check_writable(file)
    refuse_overwrite(file, test, names)
    check_max_points(max_points, 0)
    if test is not None and metrics is not None:
        raise InputError("Give test or metrics, not both.")
    periods = [] if backtest is None else backtest_rows(backtest)
    if test is not None:
        repeats = getattr(model, "repeats", False)
        metrics = model.evaluate(test, **{"exclude_seen": False} if repeats else {})
    measured = None if metrics is None else _metrics(metrics)
    try:
        spaces, no_map = spaces_of(model) if max_points else [], None
    except InputError as error:
        spaces, no_map = [], str(error)
    compared = metrics if metrics is not None and "baselines" in metrics else None
    with summary.threads():
        ranked = summary.spaces()[-1].members[-1] if spaces or compared else None
        named = {} if ranked is None else read_names(names, ranked, model)
        maps = maps_of(spaces, max_points, named) if spaces else []
        map_data = [_map_data(each) for each in maps]
    name_of = _namer(ranked, named) if ranked and max_points else None
    record, script = summary.record, _asset("map.js")
    has_slices = isinstance(summary.state, FittedCompleter)
    page = _template().render(
        title=shown(title or summary.kind),
        kind=summary.kind,
        version=__version__,
        verdict=verdict(record.certificate, record.tol),
        remarks=summary.remarks(),
        opening=opening(compared, periods, name_of) if compared or periods else None,
        tiles=_figures(model.certificate_) | {"rank": str(model.rank_), "lam": f"{model.lam_:g}"},
        parts={name: _figures(part) for name, part in model.certificate_.parts.items()},
        metrics=measured,
        slices=_picture(plot_slices, model) if has_slices else None,
        series=_picture(plot_series, model) if has_slices and model.time_modes_ else None,
        components=_picture(plot_components, model) if has_slices else None,
        convergence=_picture(plot_convergence, model),
        path=_picture(plot_path, model),
        spectrum=_picture(plot_spectrum, model),
        trials=summary.trials(),
        facts={name: v for name, v in summary.describe().items() if _worth_listing(name, v)},
        maps=map_data,
        no_map=no_map,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_writer(file) as stream:
        stream.write(page.encode())


def check_page_name(file: Path) -> None:
    """Refuse a name that a browser would not take for a page's."""
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{file}: a report is a web page. Give a name that ends in .html.")


def _asset(name: str) -> str:
    return files("coembed.report").joinpath(name).read_text("utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = shown
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _worth_listing(name: str, value: Any) -> bool:
    return name.rpartition(".")[2] not in _SAID_ELSEWHERE and value not in (None, [], {}, ())


def _figures(certificate: Certificate) -> dict[str, str]:
    figures = {"objective": f"{certificate.objective:,.7g}"}
    if (gap := certificate.gap) is not None:
        figures |= {"lower bound": f"{certificate.lower_bound:,.7g}", "gap": percent(gap)}
    return figures | {"status": certificate.status}


def _namer(ranked: Objects, named: Mapping[int, str]) -> Callable[[Any], str]:
    """Return what gives an id's name, or else the id."""
    by_id = dict(zip(ranked.ids.gather(list(named)), named.values(), strict=True))
    return lambda item: shown(str(by_id.get(item, item)))


def _picture(plot: Callable[[Any], Figure], model: Any) -> Picture:
    """Draw as an SVG image, in which nothing can run and the reader's fonts show the text."""
    buffer = io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "coembed"}
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(settings)
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        try:
            figure = plot(model)
        except InputError as error:
            return Picture(None, str(error))
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}")


def _metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    table, rows = checked_metrics(metrics), []
    for name, own, usual in table.iter_rows():
        lower, top = lower_is_better(name), max(own, usual, 1e-300)
        widths = [round(100 * max(value, 0) / top, 1) for value in (own, usual)]
        worse = (own > usual if lower else own < usual) and f"{own:.4g}" != f"{usual:.4g}"
        rows.append((name, lower, worse, list(zip((own, usual), widths, strict=True))))
    counts = {name: value for name, value in metrics.items() if name.startswith("n_") and value}
    seen = any(
        name.startswith("n_seen") and n == counts.get(f"n{name[6:]}") for name, n in counts.items()
    )
    return {"baseline": table.columns[2], "rows": rows, "counts": counts, "all_seen": seen}


def _map_data(each: Map) -> dict[str, Any]:
    """Return plain values. A layer's `names` are its points', then those of neighbours off it."""
    numbers = [{row: k for k, row in enumerate(layer.rows.tolist())} for layer in each.layers]

    def numbered(found: list[tuple[int, float]], known: dict[int, int]) -> list[float]:
        pairs = ((known.setdefault(row, len(known)), float(f"{s:.3g}")) for row, s in found)
        return [value for pair in pairs for value in pair]

    near = [
        [
            [numbered(found, known) for found in each.neighbours(own, other)]
            for other, known in zip(each.layers, numbers, strict=True)
        ]
        for own in each.layers
    ]
    layers = [
        {
            "side": shown(layer.objects.side),
            "colour": COLOURS[len(each.layers) - 1 - k],
            "total": len(layer.objects.ids),
            "names": [layer.name(row) for row in numbers[k]],
            "places": layer.places.round(4).tolist(),
            "counts": None if (c := layer.objects.counts) is None else c[layer.rows].tolist(),
            "near": near[k],
        }
        for k, layer in enumerate(each.layers)
    ]
    return {"layers": layers, "geometry": each.geometry, "method": each.method}
