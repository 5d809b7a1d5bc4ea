"""The server's log, on standard error. It has no line for each request, and so no token."""

import logging
from typing import Any

from coembed.core.text import printable

log = logging.getLogger("coembed.server")


class PrintableFormatter(logging.Formatter):
    """Keeps records apart and plain, since a traceback can quote a client's ids."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n    ".join(map(printable, super().format(record).split("\n")))


CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": PrintableFormatter, "fmt": "%(asctime)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {log.name: {"level": "INFO"}},
}
