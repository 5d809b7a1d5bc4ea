"""What a command imports, which is most of what a user waits for."""

import subprocess
import sys
from pathlib import Path

import pytest

MODEL = Path(__file__).parents[1] / "fixtures" / "recommender-format-1.coembed"
LIST_IMPORTS = """
import sys
from coembed.cli.main import run
assert run(sys.argv[1:]) == 0
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("line", "used", "unused"),
    [
        (["--help"], "typer", {"numpy", "polars", "numba", "sklearn"}),
        (
            ["predict", str(MODEL), "-k", "1"],
            "coembed.ranking.topk",
            {"sklearn", "joblib", "pandas", "scipy.optimize", "scipy.special", "distributed"},
        ),
    ],
)
def test_a_command_imports_no_slow_library_that_it_does_not_use(line, used, unused):
    printed = subprocess.check_output([sys.executable, "-c", LIST_IMPORTS, *line], text=True)
    imported = set(printed.splitlines()[-1].split())
    assert used in imported
    assert not imported & unused
