"""The model that a worker answers from, and how the worker moves on to the next one."""

import gc
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from coembed.server.copies import POLL_SECONDS, Copies, Status
from coembed.server.log import log
from coembed.server.model import Model


class Worker:
    """Holds `model`. A request reads that attribute once, so it never sees two models."""

    def __init__(self, copies: Copies, url: str) -> None:
        self.copies, self._url = copies, url
        while True:
            try:
                self._open(status := copies.status())
                break
            except Exception:
                if copies.status().version == status.version:  # Else a newer copy took its place.
                    raise
        gc.freeze()  # Else each full collection stalls a request, to search the libraries.

    def _open(self, status: Status) -> None:
        self.model = Model(self.copies.file(status.version), status.version, status.description)
        log.info("Process %d serves model %s on %s", os.getpid(), status.version, self._url)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Inside the block, a thread opens each new model while the old one goes on answering."""
        stop = threading.Event()
        threading.Thread(target=self._follow, args=[stop], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, stop: threading.Event) -> None:
        parent, complaint = multiprocessing.parent_process(), None
        while not stop.wait(POLL_SECONDS):
            if parent is not None and not parent.is_alive():  # It was killed, so tidy up for it.
                shutil.rmtree(self.copies.folder, ignore_errors=True)
                os.kill(os.getpid(), signal.SIGTERM)
                return
            try:
                if (status := self.copies.status()).version != self.model.version:
                    self._open(status)
            except Exception as error:  # Whatever went wrong, the old model still answers.
                if complaint != (complaint := str(error)):
                    log.warning("Process %d keeps its model for now: %s", os.getpid(), complaint)
                stop.wait(1)
