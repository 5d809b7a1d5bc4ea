"""Letting one process at a time replace a file."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from coembed.storage.atomic import is_stream

_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the right to replace `path`. `on_wait` is called once if another process has it.

    A holder may take it again. The system frees the lock of a process that is killed, so a file
    that it leaves blocks nobody.
    """
    if is_stream(path) or (target := path.resolve()) in _held.get():
        yield
        return
    # The file's own name may be too long to add to.
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    marker, waited = target.with_name(f".coembed-{name}.lock"), False
    while True:
        with ExitStack() as held:
            opened, lock = held.enter_context(marker.open("ab")), FileLock(marker)
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                if not waited:
                    on_wait()
                waited = True
                held.enter_context(lock.acquire())
            # Each holder removes the marker, and a lock on a removed one keeps nobody out.
            if not _is_at(opened.fileno(), marker):
                continue
            held.callback(_held.reset, _held.set(_held.get() | {target}))
            try:
                yield
            finally:
                with suppress(OSError):
                    marker.unlink()
            return


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
