"""From text in any script to the terms that TF-IDF counts."""

import re
from collections.abc import Iterator

import polars as pl

# Scripts that do not set words apart, or (Korean) that join endings to them.
_SYLLABLE = r"[[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Bopomofo}\p{Yi}]&&[\p{L}\p{Nl}]]"
_LETTER = r"[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tai_Tham}\p{Javanese}]&&[\p{L}\p{M}]]"
# Python's \w, which unlike that of Polars has fractions and lacks marks.
_SPACED = rf"[[\p{{L}}\p{{N}}_]--[{_SYLLABLE}{_LETTER}]]"
_WORD = rf"{_SPACED}(?:[\u200c\u200d]?[{_SPACED}[[\p{{Mn}}\p{{Mc}}]--{_LETTER}]])+"
_RUN = rf"{_SPACED}(?:[\u200c\u200d']?[{_SPACED}[[\p{{Mn}}\p{{Mc}}]--{_LETTER}]])*"
_OTHER_FORMS = r"[\ufb1d-\ufdff\ufe70-\ufefc\uff01-\uffee]"  # Full width, or shaped for display.
_RELEASED_WORD = re.compile(r"\b\w\w+\b")
_BATCH_ROWS = 10_000


def tokens_of(cells: pl.Series, version: int) -> Iterator[list[str]]:
    """Yield each cell's words of two or more characters, and n-grams of scripts without spaces.

    Version 1 knows only words, and ends them at a combining mark. In English the two agree.
    """
    if version == 1:
        yield from (_RELEASED_WORD.findall(cell.lower()) for cell in cells)
        return
    for first in range(0, len(cells), _BATCH_ROWS):
        text = _normalised(cells.slice(first, _BATCH_ROWS))
        found = (text.str.extract_all(p).to_list() for p in (_WORD, f"{_SYLLABLE}+", f"{_LETTER}+"))
        for words, syllables, letters in zip(*found, strict=True):
            yield words + _ngrams(syllables, (1, 2)) + _ngrams(letters, (2, 3))


def words_and_signs(cells: pl.Series) -> pl.Series:
    """Return a list for each cell: its words of any length, and each other sign, such as an emoji.

    A Chinese, Japanese or Korean character is a sign. A run of a script such as Thai is a word.
    """
    text = _normalised(cells).str.replace_all("\u2019", "'", literal=True)
    return text.str.extract_all(rf"{_RUN}|{_LETTER}+|[^\s\p{{Cc}}\p{{Cf}}]")


def _normalised(cells: pl.Series) -> pl.Series:
    # NFKC throughout would join a sign such as ™ to the word before it.
    text = cells.str.normalize("NFKC").zip_with(
        cells.str.contains(_OTHER_FORMS), cells.str.normalize("NFC")
    )
    return text.str.replace_all(r"\p{Variation_Selector}", "").str.to_lowercase()


def _ngrams(runs: list[str], sizes: tuple[int, ...]) -> list[str]:
    return [run[k : k + n] for run in runs for n in sizes for k in range(len(run) - n + 1)]


def count_words(cells: pl.Series) -> float:
    """Count what spaces set apart; in scripts without them, by the usual length of a word."""
    syllables, letters = (cells.str.count_matches(p) for p in (_SYLLABLE, _LETTER))
    spaced = cells.str.count_matches(r"\S+")
    estimate = pl.max_horizontal(spaced, syllables / 1.6 + letters / 3).sum()
    return float(pl.select(estimate).item() or 0)
