"""The private copies of the model file that workers answer from.

Workers never map the user's file. Overwriting it in place, as `cp` does, would change their arrays
in the middle of an answer, or end them with SIGBUS. A copy also lets a worker that is started
later find the last good model, whatever has become of the file.
"""

import hashlib
import json
import shutil
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from coembed.core.errors import InputError
from coembed.server.log import log
from coembed.storage.shards import files_of, is_sharded, join_shards, model_file

POLL_SECONDS = 0.1
_RETRY_SECONDS = 5  # After a fault of the machine, such as a full disk.


@dataclass(frozen=True)
class Status:
    """Which model workers should answer from, and what came of the files seen so far."""

    version: str = ""  # The first 12 digits of the file's SHA-256.
    description: dict[str, Any] = field(default_factory=dict)  # As `coembed inspect` gives it.
    published: float = 0.0  # In seconds since 1970.
    n_reloads: int = 0
    n_refused: int = 0
    refusal: str | None = None  # Why the file that is there now is not in use.


@dataclass(frozen=True)
class Copies:
    """A folder that the parent process writes and the workers read."""

    folder: Path

    def file(self, version: str) -> Path:
        return self.folder / f"{version}.coembed"

    def status(self) -> Status:
        return Status(**json.loads((self.folder / "status.json").read_bytes()))

    def announce(self, status: Status) -> None:
        """Replace the status in one step, and remove the copies that it no longer names."""
        (draft := self.folder / "status.tmp").write_text(json.dumps(asdict(status)))
        draft.replace(self.folder / "status.json")
        for file in set(self.folder.glob("*.coembed")) - {self.file(status.version)}:
            with suppress(PermissionError):  # Windows keeps a mapped file until a later turn.
                file.unlink()


class Publisher:
    """Copies the model file whenever it changes, unless `describe` raises for the copy."""

    def __init__(
        self, path: Path, copies: Copies, describe: Callable[[Path], dict[str, Any]]
    ) -> None:
        self._path, self._copies, self._describe = path, copies, describe
        self._status = Status()
        self._tried = self._last_seen = self._signature()
        self._retry_at = float("inf")
        self._announce(self._copied())

    def watch(self, stop: threading.Event) -> None:
        """Look at the file until `stop` is set."""
        while not stop.wait(POLL_SECONDS):
            with suppress(OSError):  # The status could not be written; `look` will try again.
                self.look()

    def look(self) -> None:
        """Take up a changed file, once it has stayed the same between two looks."""
        before, self._last_seen = self._last_seen, self._signature()
        if before != self._last_seen or (before == self._tried and time.time() < self._retry_at):
            return
        self._tried, self._retry_at = before, time.time() + _RETRY_SECONDS
        try:
            self._announce(self._copied())
        except InputError as error:
            self._refuse(str(error))
        except Exception as error:  # Else this thread would end, and every later reload with it.
            self._refuse(f"{self._path}: it could not be copied and opened: {error!r}.")
            return
        self._retry_at = float("inf")

    def _refuse(self, reason: str) -> None:
        if self._signature() == self._tried:  # Else it was still being written.
            log.warning("Keeping model %s. %s", self._status.version, reason)
            count = self._status.n_refused + 1
            self._announce(replace(self._status, refusal=reason, n_refused=count))

    def _announce(self, status: Status) -> None:
        self._copies.announce(status)
        self._status = status

    def _signature(self) -> list[tuple[int, ...]] | None:
        """Return what changes when a file is written or replaced, or a link to it is moved."""
        try:
            files = [each.stat() for each in files_of(self._path)]
        except OSError:
            return None
        return [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in files]

    def _copied(self) -> Status:
        """Put a checked copy of the file into the folder, and return the status that names it."""
        file, remedy = model_file(self._path), "Give the path of a saved model."
        try:
            if not stat.S_ISREG(file.stat().st_mode):  # Opening a pipe would wait for ever.
                raise InputError(f"{self._path}: this is not a file. {remedy}")
            source = file.open("rb")
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}. {remedy}") from None
        draft = self._copies.folder / "model.tmp"
        try:
            with source, draft.open("x+b") as copy:
                shutil.copyfileobj(source, copy)
                copy.seek(0)
                version = hashlib.file_digest(copy, "sha256").hexdigest()[:12]
            if version == (old := self._status).version:
                return replace(old, refusal=None)
            if is_sharded(file):
                join_shards(draft, file.parent)
            description = self._describe(draft)
            draft.replace(self._copies.file(version))
        except InputError as error:
            raise InputError(str(error).replace(str(draft), str(self._path))) from None
        finally:
            draft.unlink(missing_ok=True)
        n_reloads = old.n_reloads + bool(old.version)
        return Status(version, description, time.time(), n_reloads, old.n_refused)
