"""See a model: as one self-contained page, or plot by plot. Needs the extra ``report``."""

from importlib.util import find_spec

if _missing := [name for name in ("jinja2", "matplotlib") if find_spec(name) is None]:
    raise ImportError(
        f"Reports need {' and '.join(_missing)}. Install the extra: pip install 'coembed[report]'"
    )

from coembed.report.completion import plot_components, plot_series
from coembed.report.fit_plots import plot_convergence, plot_metrics, plot_path, plot_spectrum
from coembed.report.maps import plot_embedding
from coembed.report.page import write_report
from coembed.report.slices import plot_slices

__all__ = [
    "plot_components",
    "plot_convergence",
    "plot_embedding",
    "plot_metrics",
    "plot_path",
    "plot_series",
    "plot_slices",
    "plot_spectrum",
    "write_report",
]
