"""docs/reference.md names all that is public, and nothing else."""

import inspect
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from typer.main import get_command

import coembed
from coembed import report
from coembed.cli.main import app
from coembed.estimators.base import Estimator

PAGE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")


def rows(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| `")]


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def call(name, function):
    """Spell a call as the page does: with its parameters, and their defaults unless None."""
    words = []
    for each in inspect.signature(function).parameters.values():
        words += ["*"] * (each.kind is each.KEYWORD_ONLY and "*" not in words)
        plain = each.default in (each.empty, None)
        word = each.name if plain else f"{each.name}={spelled(each.default)}"
        words += [f"**{word}" if each.kind is each.VAR_KEYWORD else word] * (each.name != "self")
    return f"{name}({', '.join(words)})"


def spelled(value):
    return json.dumps(value) if isinstance(value, str) else repr(value)


def members(estimator):
    """Yield the name and value of what this project defines on an estimator."""
    for name in dir(estimator):
        owner = next(base for base in estimator.__mro__ if name in vars(base))
        if owner.__module__.startswith("coembed") and not name.startswith(("_", "set_")):
            yield name, getattr(estimator, name)


def commands(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


PUBLIC = {name: getattr(coembed, name) for name in coembed.__all__}
ESTIMATORS = {n: c for n, c in PUBLIC.items() if inspect.isclass(c) and issubclass(c, Estimator)}
LETTERS = {names(row[0])[0]: row[1] for row in rows("Estimators")}


def listed(heading, estimator):
    own = (row for row in rows(heading) if row[1] == "all" or LETTERS[estimator] in row[1])
    return {name: row for row in own for name in names(row[0])}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator(name):
    defaults, arguments = ESTIMATORS[name]().get_params(), listed("Arguments", name)
    assert set(arguments) == set(defaults)
    assert [
        n for n, value in defaults.items() if spelled(value) not in names(arguments[n][2])
    ] == []
    own = dict(members(ESTIMATORS[name]))
    assert set(listed("Methods", name)) == {call(n, f) for n, f in own.items() if callable(f)}
    assert set(listed("Attributes", name)) == {n for n, f in own.items() if not callable(f)}


def test_functions_and_classes():
    public = PUBLIC | {f"report.{name}": getattr(report, name) for name in report.__all__}
    functions = {call(n, f) for n, f in public.items() if inspect.isfunction(f)}
    assert {names(row[0])[0] for row in rows("Functions")} == functions
    classes = {names(row[0])[0]: names(row[1]) for row in rows("Results, errors and warnings")}
    assert {*classes, *LETTERS} == {n for n, each in public.items() if inspect.isclass(each)}
    for name in (name for name in classes if is_dataclass(public[name])):
        assert {field.name for field in fields(public[name])} <= set(classes[name])


def test_commands():
    described = {re.match(r"[a-z ]*[a-z]", names(r[0])[0])[0]: r for r in rows("Commands")}
    found = dict(commands(get_command(app)))
    assert set(described) == set(found)
    arguments = {f"--{n.replace('_', '-')}" for row in rows("Arguments") for n in names(row[0])}
    shared = {name for row in rows("Shared options") for name in names(row[0])}
    for name, command in found.items():
        known = (
            arguments | shared | set(re.findall(r"(?<![\w-])--?[a-z-]+", " ".join(described[name])))
        )
        options = (each.opts for each in command.params if each.opts[0].startswith("-"))
        assert [each for each in options if not known & set(each)] == [], name
