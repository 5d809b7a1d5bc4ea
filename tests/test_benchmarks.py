"""The README's figures follow from the results, and the benchmarks import what exists."""

import ast
from importlib import import_module

import pytest

from benchmarks import readme, results
from benchmarks.readme import Comparison


def test_the_readme_is_up_to_date():
    text = readme.README.read_text("utf-8")
    assert text == readme.updated(text), "Run: python -m benchmarks.readme"


def test_a_new_result_reaches_the_readme(tmp_path, monkeypatch):
    for page in results.MANUAL.glob("*.md"):
        (tmp_path / page.name).write_bytes(page.read_bytes())
    monkeypatch.setattr(results, "MANUAL", tmp_path)
    table = results.read("implicit")
    table[0]["implicit, tuned"] = "0.9876"
    results.publish("implicit", results.markdown(table))
    assert results.read("implicit") == table
    figures, losses = readme.updated(readme.README.read_text("utf-8")).split("<!-- peer-wins -->")
    assert "| 0.9876 |" in figures
    assert "against 0.9876 for implicit" in losses


def test_a_job_shows_its_lower_median_against_the_best_peer_and_lists_its_losses():
    errors = {"a": "0.5", "b": "1.1", "c": "0.9", "d": "0.7"}
    peers = {"weak": "2.0", "strong": "1.0"}
    comparisons = [Comparison("Job", data, "RMSE", ours, peers) for data, ours in errors.items()]
    (row,) = readme.summary_by_job(comparisons)
    assert (row["Best on"], row["coembed"], row["Best other"]) == ("3 of 4", "0.9", "1.0, strong")
    assert list(readme.lost(comparisons)) == [
        "On b, coembed's RMSE is 1.1, against 1.0 for strong."
    ]


@pytest.mark.parametrize(
    "path", sorted((results.ROOT / "benchmarks").glob("*.py")), ids=lambda path: path.name
)
def test_what_a_benchmark_imports_from_coembed_exists(path):
    # Most of them cannot be imported here, since that needs the peers.
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("coembed"):
            module = import_module(node.module)
            assert [each.name for each in node.names if not hasattr(module, each.name)] == []


def test_every_part_has_a_table_in_the_manual_and_is_listed():
    tree = ast.parse((results.ROOT / "benchmarks" / "__main__.py").read_text("utf-8"))
    (parts,) = (node.value.keys for node in tree.body if isinstance(node, ast.Assign))
    listing = (results.MANUAL / "benchmarks.md").read_text("utf-8").partition("\n## ")[0]
    for part in (key.value for key in parts):
        assert f"`{part}`" in listing
        assert results.read(part), part
