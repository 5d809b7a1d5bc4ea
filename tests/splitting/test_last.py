"""Testing on each user's last rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from coembed import DataWarning, InputError, read_table, split_last
from coembed.cli.main import run

PLAYS = pl.DataFrame(
    {
        "user": ["a", "b", "a", None, "a", "c", "b", None],
        "item": list("stuvwxyz"),
        "time": [3, 9, 3, 1, 1, 5, 2, 8],
    }
)


@pytest.mark.parametrize(
    ("how", "tested"),
    [({}, "tu"), ({"n": 2}, "stu"), ({"n": 10**30}, "stu"), ({"time": False}, "wy")],
)
def test_the_last_rows_are_tested_but_never_a_users_first_or_a_guests(how, tested):
    train, test = split_last(PLAYS, **how)
    assert "".join(test["item"]) == tested
    assert train.equals(PLAYS.filter(~pl.col("item").is_in(list(tested))))


def test_it_agrees_with_sorting_and_answers_in_the_kind_given():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(20, size=(400, 4)), columns=["who", "a", "b", "step"])
    expected = table.sort_values("step", kind="stable").groupby("who").tail(3).sort_index()
    assert split_last(table, 3, user="who", time="step")[1].equals(expected)


def test_dates_that_are_left_out_are_pointed_at():
    rows = {"user": ["a", "a"], "item": ["x", "y"], "when": ["2024-03-01", "2024-01-01"]}
    with pytest.warns(DataWarning, match="'when'.*order is that of the rows"):
        assert split_last(rows)[1]["item"].to_list() == ["y"]


@pytest.mark.parametrize(
    ("data", "n", "message"),
    [
        (PLAYS, 0, "whole number"),
        (PLAYS, 0.5, "whole number"),
        (PLAYS.unique("user"), 1, "no user has two rows"),
        (sparse.csr_array(np.ones((2, 2))), 1, "no order"),
    ],
)
def test_what_cannot_be_split_is_refused(data, n, message):
    with pytest.raises(InputError, match=message):
        split_last(data, n)


def test_the_command_splits_alike(tmp_path, capsys):
    source, train, test = (tmp_path / f"{name}.csv" for name in ("plays", "train", "test"))
    PLAYS.write_csv(source)
    words = ["split", str(source), "--train", str(train), "--test", str(test)]
    assert run([*words, "--by", "last", "--n", "2"]) == 0
    assert "".join(read_table(test)["item"]) == "stu"
    assert "time = time" in capsys.readouterr().err
    assert run([*words, "--n", "2"]) == run([*words, "--by", "last", "--test-size", "0.5"]) == 2
