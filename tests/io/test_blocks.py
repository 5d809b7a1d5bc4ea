"""Text is cut into cells a block at a time, which must change nothing."""

import random

import pytest

from coembed.io import delimited


def cut(text, separator):
    grid, unclosed = delimited._tokenise(text, separator)
    rows = [grid.row(k) for k in range(len(grid))]
    return rows, grid.widths.tolist(), grid.lines.tolist(), grid.skipped.tolist(), unclosed


@pytest.mark.parametrize("separator", [",", " ", "::"])
def test_the_size_of_a_block_changes_no_cell(separator, monkeypatch):
    draw = random.Random(0)
    pieces = ["a", " ", '"', '""', '"b\nc"', "\n", "\n", separator, separator]
    texts = ["".join(draw.choices(pieces, k=draw.randrange(25))) for _ in range(25)]
    whole = [cut(text, separator) for text in texts]
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 3)
    assert [cut(text, separator) for text in texts] == whole


def test_quoted_lines_do_not_make_one_block_of_all(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1)
    blocks = delimited._blocks('"a","b\nc"\n"d",7"\n"e","f"', "(^|,) *$")
    assert list(blocks) == ['"a","b\nc"\n', '"d",7"\n', '"e","f"\n']
