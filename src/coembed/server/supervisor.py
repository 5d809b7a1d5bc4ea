"""The parent process: it holds the port, watches the model file, and keeps the workers running."""

import ipaddress
import os
import socket
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.supervisors import Multiprocess

from coembed.core.errors import CoembedWarning, InputError, warn
from coembed.server.copies import Copies, Publisher
from coembed.server.log import CONFIG, log

_SHUTDOWN_SECONDS = 30  # For open requests to finish.
_KEEP_ALIVE_SECONDS = 75  # Above the 60 of most proxies, so that the proxy is the one to hang up.
_UNRESPONSIVE_SECONDS = 10
# Requests are spread over processes, so threads within one would only compete.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


class _Workers(Multiprocess):
    def terminate_all(self) -> None:
        for each in self.sockets:  # Else new clients would queue up, with nobody to answer them.
            each.close()
        super().terminate_all()


def serve(path: Path, host: str, port: int, processes: int) -> None:
    """Answer from the model at `path` until SIGTERM or Ctrl-C."""
    with _bound(host, port) as listener, tempfile.TemporaryDirectory(prefix="coembed-") as folder:
        copies = Copies(Path(folder))
        publisher = Publisher(path, copies, describe)
        address, port = listener.getsockname()[:2]
        token = os.environ.get("COEMBED_TOKEN", "").strip()
        warn_if_open(address, token)
        os.environ.update(dict.fromkeys(_THREADS, "1"), PROMETHEUS_MULTIPROC_DIR=folder)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        config = Config(
            partial(_worker_app, copies, token, url),
            factory=True,
            workers=processes,
            lifespan="on",
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=CONFIG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=_UNRESPONSIVE_SECONDS,
        )
        workers, stop = _Workers(config, [listener]), threading.Event()
        watcher = threading.Thread(target=publisher.watch, args=[stop])
        watcher.start()
        try:
            workers.run()
        finally:
            stop.set()
            watcher.join()
        if any(worker.exitcode == STARTUP_FAILURE for worker in workers.processes):
            raise OSError("A worker could not start, for the reason above")


def describe(file: Path) -> dict[str, Any]:
    """Check a model file in full, and return its sizes, settings and certificate."""
    from coembed.estimators.loading import load_predictor  # Workers import this module too.
    from coembed.tasks.predictor import summary_of

    summary = summary_of(load_predictor(file))  # It opens the whole model, not just its lists.
    return {"estimator": summary.kind, **summary.describe()}


def warn_if_open(address: str, token: str) -> None:
    """Warn if other machines can ask without a token."""
    if not token and not ipaddress.ip_address(address).is_loopback:
        warn(
            f"{address} is reachable from other machines, and anyone there can ask what your users "
            "like. Set COEMBED_TOKEN to require a token.",
            CoembedWarning,
        )


def _bound(host: str, port: int) -> socket.socket:
    """Take the port. The first worker that is ready starts listening on it."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except (OSError, TypeError) as error:  # TypeError: the text can be no host's name.
        listener.close()
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{host}:{port}: {reason}. Choose another --host or --port.") from None
    return listener


def _worker_app(copies: Copies, token: str, url: str) -> Any:
    try:
        from coembed.server.app import create_app  # The parent has no use for FastAPI.

        return create_app(copies, token, url)
    except Exception:
        log.exception("Process %d could not start.", os.getpid())
        sys.exit(STARTUP_FAILURE)  # With any other status it would be started again, for ever.
