"""Showing text that came from a user's file."""


def printable(text: str) -> str:
    """Spell out control characters, which could recolour, rewrite or reorder what is around."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
