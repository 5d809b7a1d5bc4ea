"""What was released keeps working. Anything may be added, if no existing call needs it."""

import pytest
from released import commands, library, promised

LIBRARY, COMMANDS = promised("library.json"), promised("commands.json")

# One default differs on purpose: a recommender validates by time where it has times. "auto" is
# still random without them, and validation="random" means what it did.
for _parameter in LIBRARY["coembed.Recommender"]["parameters"]:
    if _parameter[0] == "validation":
        _parameter[2] = "'auto'"
COMMANDS["coembed fit recommend"]["flags"]["--validation"]["default"] = "auto"


@pytest.fixture(scope="module")
def exported():
    return library()


@pytest.fixture(scope="module")
def offered():
    return commands()


def broken(old, new):
    """Return the names of the parameters that a call written for `old` could trip over."""
    places = {name: place for place, (name, _, _) in enumerate(new)}
    faults = []
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            kept = kind in [each[1] for each in new]
        elif kept := name in places:
            _, own_kind, own_default = new[places[name]]
            kept = own_kind in (kind, "POSITIONAL_OR_KEYWORD") and default in (None, own_default)
            kept &= kind == "KEYWORD_ONLY" or places[name] == place
        faults += [name] * (not kept)
    required = [name for name, kind, default in new if default is None and "VAR_" not in kind]
    return faults + [name for name in required if name not in [each[0] for each in old]]


@pytest.mark.parametrize("name", LIBRARY)
def test_an_exported_name_takes_the_same_calls(name, exported):
    old, new = LIBRARY[name], exported[name]
    assert set(old.get("bases", ())) <= set(new.get("bases", ()))
    assert broken(old.get("parameters", []), new.get("parameters", [])) == []
    assert new.get("fields", [])[: len(old.get("fields", []))] == old.get("fields", [])
    for method, parameters in old.get("methods", {}).items():
        assert broken(parameters, new["methods"][method]) == [], method


def accepts(old, new):
    relaxed = old["required"] and not new["required"]
    return old == (new | {"required": True, "default": old["default"]} if relaxed else new)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_the_same_lines(name, offered):
    old, new = COMMANDS[name], offered[name]
    count = len(old["arguments"])
    assert len(new["arguments"]) >= count
    assert all(map(accepts, old["arguments"], new["arguments"]))
    for flag, about in old["flags"].items():
        assert accepts(about, new["flags"][flag]), flag
    added = [about for flag, about in new["flags"].items() if flag not in old["flags"]]
    needed = [about for about in added if about["required"] and about not in old["flags"].values()]
    assert not needed and not any(about["required"] for about in new["arguments"][count:])


EITHER, NAMED = "POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY"
DATA, K, SEED = ["data", EITHER, None], ["k", EITHER, "10"], ["seed", NAMED, "0"]


@pytest.mark.parametrize(
    ("new", "faults"),
    [
        ([DATA, K, ["more", NAMED, "None"], SEED], []),
        ([DATA, K], ["seed"]),
        ([DATA, ["k", EITHER, "5"], SEED], ["k"]),
        ([DATA, ["k", NAMED, "10"], SEED], ["k"]),
        ([DATA, ["more", EITHER, "None"], K, SEED], ["k"]),
        ([DATA, K, SEED, ["more", NAMED, None]], ["more"]),
    ],
)
def test_only_additions_pass(new, faults):
    assert broken([DATA, K, SEED], new) == faults
