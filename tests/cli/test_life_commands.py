"""`coembed split`, `update` and `explain`, and the options for times and visitors."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from coembed import load
from coembed.cli.main import run


@pytest.fixture
def cli(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    days = np.random.default_rng(0).integers(1, 29, len(shop))
    shop.with_columns(date=pl.Series([f"2024-02-{day:02}" for day in days])).write_csv("all.csv")

    def cli(line, status=0):
        assert run(shlex.split(line)) == status
        return capsys.readouterr()

    cli("split all.csv --by time --at 2024-02-27 --train old.csv --test new.csv")
    return cli


def test_a_model_is_updated_in_place_and_only_once(cli):
    cli("fit recommend old.csv -o m --half-life 30d --validation time")
    lam = load("m").lam_
    assert json.loads(cli("update m new.csv -o m --json").out)["lam"] == lam
    shown = cli("verify m all.csv").out
    assert "low_rank.gap" in shown and "{" not in shown
    before = Path("m").read_bytes()
    assert "already has this batch" in cli("update m new.csv -o m", 2).err
    assert "also an input" in cli("update m new.csv -o new.csv", 2).err
    assert Path("m").read_bytes() == before
    cli("update m old.csv -o m --replace")
    cli("verify m old.csv")


def test_a_visitors_score_is_explained(cli):
    cli("fit recommend old.csv -o m --lam 8")
    Path("basket.csv").write_text("coffee/beans\ncoffee/cups\n")
    best = pl.read_csv(io.StringIO(cli("predict m --history basket.csv -k 1").out))
    line = f"explain m visitor {best['item'][0]!r} --history basket.csv"
    parts = pl.read_csv(io.StringIO(cli(line).out))
    assert set(parts.filter(kind="item")["name"]) == {"coffee/beans", "coffee/cups"}
    assert parts["contribution"].sum() == pytest.approx(best["score"][0], rel=1e-5)
    assert "is unknown" in cli("explain m u1 nothing", 2).err


@pytest.mark.parametrize(
    "task",
    [
        "multilabel --label kind",
        "regress --task-columns kind --value y",
        "complete --index kind,x --value y",
    ],
)
def test_the_other_tasks_are_updated(task, cli):
    rows = pl.DataFrame(
        {"x": np.arange(60) // 3, "kind": ["a", "b", "c"] * 20, "y": np.cos(range(60))}
    )
    for name, part in (("all", rows), ("old", rows[:50]), ("new", rows[50:])):
        part.write_csv(f"{name}.csv")
    cli(f"fit {task} old.csv -o m --lam 1")
    cli("update m new.csv -o m")
    cli("verify m all.csv")
