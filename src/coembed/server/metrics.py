"""Prometheus metrics. Workers count in files of one folder, so any of them can report for all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from coembed.server.copies import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_REQUESTS = Counter("coembed_requests", "Requests answered.", ["route", "status"], registry=None)
_SECONDS = Histogram(
    "coembed_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=None
)
FALLBACKS = Counter("coembed_fallbacks", "Answers flagged as a fallback.", ["route"], registry=None)
WORKER_STARTS = Counter("coembed_worker_starts", "Worker processes started.", registry=None)


@cache  # `labels` takes longer than the counting.
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


def count_request(route: str, status: int, seconds: float) -> None:
    """Count a request. `route` must be one of a fixed few, never a client's own text."""
    requests, times = _series(route, status)
    requests.inc()
    times.observe(seconds)


@dataclass(frozen=True, eq=False)
class _OfModel(Collector):
    status: Status

    def collect(self) -> Iterator[Metric]:
        status = self.status
        reloads = CounterMetricFamily("coembed_reloads", "New model files seen.", labels=["result"])
        reloads.add_metric(["loaded"], status.n_reloads)
        reloads.add_metric(["refused"], status.n_refused)
        yield reloads
        about = "When the model was taken up, in seconds since 1970."
        yield GaugeMetricFamily("coembed_model_timestamp_seconds", about, status.published)
        about = "1 while the model file is missing or damaged, and an older one answers."
        yield GaugeMetricFamily("coembed_model_refused", about, status.refusal is not None)


def exposition(status: Status) -> bytes:
    """Return the text for Prometheus, summed over all workers, living and dead."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(_OfModel(status))
    return generate_latest(registry)
