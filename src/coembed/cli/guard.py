"""What keeps every command from losing data, derived from its parameters.

A parameter that is a `Path` is read, unless its annotation carries another `Use`.
"""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial, wraps
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from coembed.cli.terminal import note
from coembed.core.errors import InputError
from coembed.io.overwriting import refuse_overwrite, same_file
from coembed.io.sources import STANDARD_INPUT
from coembed.storage.atomic import check_writable, is_stream


class Use(Enum):
    """What a command does with the file that a parameter names."""

    MAY_READ = auto()  # Text that can be a file's name, or COLUMN=FILE.
    WRITE = auto()
    WRITE_MODEL = auto()  # Under a lock. It may replace the MODEL that it is made from.


_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


def check_destination(
    path: Path, *inputs: Path | None, check: Callable[[Path], None] = check_writable
) -> None:
    """Refuse a file that cannot be written, or that is an input of the command or among `inputs`.

    `guarded` does this for parameters. Call it for a file whose name the command works out.
    """
    from coembed.storage.shards import files_of

    if path == STANDARD_INPUT:
        raise InputError("-o needs the name of a file. Without it, tables go to standard output.")
    check(path := path.expanduser())
    read = [each for each in (*_inputs.get(), *inputs) if each is not None]
    homed = (Path(os.path.expanduser(each)) for each in read)  # noqa: PTH111  (~ann may be an id.)
    refuse_overwrite(path, *dict.fromkeys(chain(read, *map(files_of, homed))))


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Make `command` check all that it writes before any work, and lock a model that it writes."""
    uses = {
        name: use
        for name, parameter in inspect.signature(command).parameters.items()
        for use in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(use, Use)
    }

    @wraps(command)
    def run(**given: Any) -> None:
        from coembed.storage.shards import check_savable, model_lock

        writes = (name for name, use in uses.items() if use is not Use.MAY_READ and given[name])
        written = {name: given[name].expanduser() for name in writes}
        models = [path for name, path in written.items() if uses[name] is Use.WRITE_MODEL]
        read = {name: value for name, value in given.items() if name not in written}
        source = read.pop("model", None) if models else None
        inputs = tuple(path for name, value in read.items() for path in _paths(value, name in uses))
        with ExitStack() as held:
            held.callback(_inputs.reset, _inputs.set(inputs))
            for name, path in written.items():
                if uses[name] is Use.WRITE_MODEL:
                    check = partial(check_savable, n_shards=given.get("shards"))
                    check_destination(path, check=check)
                else:
                    check_destination(path, source)
            for one, other in combinations(written.values(), 2):
                if same_file(one, other) and not is_stream(one):
                    raise InputError(f"{other}: two outputs would go to this file. Give two names.")
            for path in models:
                held.enter_context(model_lock(path, note))
            command(**given | written)

    return run


def _paths(value: Any, may_read: bool) -> Iterator[Path]:
    for each in value if isinstance(value, list | tuple) else [value]:
        if isinstance(each, Path):
            yield each
        elif may_read and each:
            yield from map(Path, filter(None, (each, each.partition("=")[2])))
