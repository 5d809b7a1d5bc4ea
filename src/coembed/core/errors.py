"""What the library raises and warns with."""


class InputError(ValueError):
    """Data or settings that cannot be used. The message gives the cause and the remedy."""


class CoembedWarning(UserWarning):
    """A result was returned, but something about it deserves attention."""


class NotOptimalWarning(CoembedWarning):
    """The fit stopped before its gap reached `tol`."""


class DataWarning(CoembedWarning):
    """Some ids or rows were handled by a fallback."""
