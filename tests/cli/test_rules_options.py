"""The rules' options mean what their Python arguments do."""

import io
import json
import shlex

import polars as pl
import pytest
from fitted_models import pairs
from polars.testing import assert_frame_equal

from coembed import LinkPredictor, load
from coembed.cli.main import run

RULES = {
    "where": {"aisle": {"not": ["music", "garden"]}, "price": {"min": 9, "max": 18}},
    "per_group": {"aisle": 2},
    "boost": {"camping/map": 0.5},
    "diversity": 0.2,
    "reserve": {"slots": 2, "where": {"new": True}},
}
SHORT = (
    "--where aisle!=music --where aisle!=garden --where price>=9 --where price<=18 "
    "--per-group aisle=2 --boost camping/map=0.5 --diversity 0.2 --reserve 2:new=True"
)
AS_JSON = " ".join(f"--{name.replace('_', '-')} '{json.dumps(RULES[name])}'" for name in RULES)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    def cli(line, status=0):
        assert run(shlex.split(line)) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    pairs().gather_every(2).write_csv("train.csv")
    pairs().gather_every(2, offset=1).write_csv("test.csv")
    ids = pairs()["item"].unique().sort()
    about = {"aisle": ids.str.replace("/.*", ""), "price": ids.str.len_chars()}
    catalog = pl.DataFrame({"item": ids, "name": ids.str.to_uppercase(), **about})
    catalog.with_columns(new=pl.col("price") % 4 == 0).write_csv("catalog.csv")
    cli("fit recommend train.csv -o m --lam 2 --catalog catalog.csv")
    return cli


def test_each_command_gives_what_its_method_does(cli):
    model, cart = load("m"), ["coffee/beans", "camping/tent"]
    for line, table in {
        "predict m": model.recommend(**RULES),
        "similar m coffee/beans": model.similar_items("coffee/beans", **RULES),
        "bought-together m": model.bought_together(**RULES),
        f"complete-basket m {' '.join(cart)} --user u1": model.complete_basket(
            cart, user="u1", **RULES
        ),
    }.items():
        for options in (SHORT, AS_JSON):
            printed = pl.read_csv(io.StringIO(cli(f"{line} {options}").out))
            assert_frame_equal(printed, table, check_dtypes=False, abs_tol=1e-5)
    pl.DataFrame({"item": model.item_ids_[:20]}).write_csv("block.csv")
    measured = json.loads(cli(f"evaluate m test.csv --json --block block.csv {SHORT}").out)
    assert measured["ndcg"] == model.evaluate("test.csv", block="block.csv", **RULES)["ndcg"]


def test_update_takes_a_catalog_alone(cli):
    pl.DataFrame({"item": ["camping/map"], "aisle": ["maps"]}).write_csv("news.csv")
    cli("update m -o m --catalog news.csv")
    assert cli("similar m coffee/beans --where aisle=maps").out.endswith(",CAMPING/MAP\n")


def test_options_that_cannot_be_used_are_refused(cli):
    LinkPredictor(lam=2).fit("train.csv").save("links")
    for line, message in {
        "predict m --where price<3": "Write it as COLUMN=VALUE",
        "predict m --where price=3 --where price>=1": "clashes",
        "predict m --where {price": "no JSON object",
        "predict m --per-group aisle": "COLUMN=N",
        "predict m --boost a=1 --boost a=2": "twice",
        "predict m --reserve new=true": "N:CONDITION",
        "predict m test.csv --pairs --boost price": "does not apply to --pairs",
        "predict m -o catalog.csv --catalog catalog.csv": "catalog.csv",
        "predict links --diversity 0.5": "does not apply to a LinkPredictor",
        "similar links --allow catalog.csv": "does not apply to a LinkPredictor",
        "bought-together links": "Give a recommender",
        "complete-basket m": "The cart is missing",
    }.items():
        assert message in cli(line, 2).err, line
