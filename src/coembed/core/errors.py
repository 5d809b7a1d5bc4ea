"""What the library raises and warns with."""

import inspect
import warnings


class InputError(ValueError):
    """Data or settings that cannot be used. The message gives the cause and the remedy."""


class CoembedWarning(UserWarning):
    """A result was returned, but something about it deserves attention."""


class NotOptimalWarning(CoembedWarning):
    """The fit stopped before its gap reached `tol`."""


class DataWarning(CoembedWarning):
    """Some ids or rows were handled by a fallback."""


def warn(message: str, category: type[CoembedWarning]) -> None:
    """Warn, pointing at the caller's own line however deep in the library this is."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("coembed."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
