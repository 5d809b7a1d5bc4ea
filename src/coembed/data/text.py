"""From bytes to text."""

import codecs
import re

from coembed.core import limits
from coembed.core.errors import DataWarning, InputError, warn

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UTF8_LETTER = re.compile(rb"[\xc3-\xd1][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")


def decode(content: bytes, encoding: str | None, name: str) -> str:
    """Return the text, with line feeds as its only line ends."""
    chosen = encoding or _declared_encoding(content)
    try:
        text = content.decode(chosen or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        # Bytes that do spell UTF-8 elsewhere mean mixed encodings, where one id would become two.
        guess = None if chosen or _UTF8_LETTER.search(content) else _as_windows(content)
        if guess is None and b"\x00" not in content:
            raise InputError(
                f"{name}, line {line}: this is not valid {chosen or 'utf-8'} text. Save the file "
                "as UTF-8, or name its encoding with --encoding (encoding= in read_table)."
            ) from None
        text = guess or "\x00"
        if "\x00" not in text:
            warn(f"{name} is not UTF-8, so it was read as Windows-1252.", DataWarning)
    if "\x00" in text:
        raise InputError(
            f"{name}: this is binary data or damaged text, not a table. "
            "Give a CSV, TSV, Parquet or xlsx file."
        )
    # Joined files carry a byte-order mark on each part, and old ones end with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_lines(text: str, name: str) -> None:
    """Refuse a line that is too long, looking only at the last line end within reach."""
    start = 0
    while len(text) - start > limits.LINE_CHARACTERS:
        if (end := text.rfind("\n", start, start + limits.LINE_CHARACTERS + 1)) < 0:
            line = text.count("\n", 0, start) + 1
            raise InputError(
                f"{name}, line {line}: it is longer than the limit of {limits.LINE_CHARACTERS:,} "
                "characters. Check the file's line ends."
            )
        start = end + 1


def _declared_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of plain letters and digits.
    even, odd = content[0:2000:2].count(0), content[1:2000:2].count(0)
    if max(even, odd) > min(len(content), 2000) / 8 and min(even, odd) * 10 < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _as_windows(content: bytes) -> str | None:
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError:
        return None
