"""The command, in this process where that is enough, and as a child on a terminal or a pipe."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import coembed
from coembed import Recommender, load, read_table
from coembed.cli.main import run

COMMAND = [sys.executable, "-m", "coembed"]
HEADLINE = {"objective", "lower_bound", "gap", "status", "rank", "lam"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def cli(shop, shop_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shop.write_csv("shop.csv")
    shop_model.save("m")

    def cli(line, status=0):
        assert run(line.split()) == status
        return capsys.readouterr()

    return cli


def test_fit_inspect_and_verify_agree(cli):
    fit = cli("fit recommend shop.csv -o new --json")
    assert "user = customer, item = product" in fit.err
    results = [json.loads(each.out) for each in (fit, cli("inspect new --json"))]
    results.append(json.loads(cli("verify new shop.csv --json").out))
    assert len({tuple(result[name] for name in HEADLINE) for result in results}) == 1
    assert results[0]["status"] == "optimal"
    assert "Trials" in cli("inspect new").out


def test_options_reach_the_model(cli, shop):
    shop.with_columns(n=2, stars=5).write_csv("rated.csv")
    arguments = {
        **{"loss": "softmax", "lam": 4.5, "ridge": 0.1, "confidence": 1, "weight_exponent": 0.5},
        **{"frequency_exponent": 0.5, "user": "customer", "item": "product", "weight": "n"},
        **{"value": "stars", "positive_threshold": 3, "duplicates": "sum", "unknown": "error"},
        **{"metric": "map@3", "max_rank": 40, "tol": 0.01, "max_time": 600, "random_state": 3},
        **{"bound": "probabilistic", "geometry": "distance", "gamma": 2, "kernel": "rbf"},
        **{"label_separator": "|", "feature_weight": 0},
    }
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in arguments.items())
    assert "rank 0" in cli(f"fit recommend rated.csv -o new {flags} --verbose --n-jobs 1").err
    assert load("new").get_params() == Recommender(**arguments).get_params()


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("recommend", "Recommender"),
        ("link", "LinkPredictor"),
        ("context", "ContextRecommender"),
        ("multilabel", "MultiLabelClassifier"),
        ("complete", "TensorCompleter"),
        ("regress", "TensorRegressor"),
    ],
)
def test_every_constructor_argument_is_an_option(cli, task, kind):
    shown = cli(f"fit {task} --help").out.split()
    names = set(getattr(coembed, kind)().get_params()) - {"warm_start", "shape", "client"}
    assert [name for name in names if f"--{name.replace('_', '-')}" not in shown] == []


def test_predict_prints_csv_for_everyone(cli, shop_model):
    table = pl.read_csv(io.StringIO(cli("predict m -k 2").out))
    assert table.drop("score").equals(shop_model.recommend(k=2).drop("score"))


@pytest.mark.parametrize("asked", ["u9 u2", "--user u9 --user u2", "plain.txt", "named.csv"])
def test_users_are_typed_or_listed_in_a_file(cli, write, asked):
    write("u9\nu2\n", "plain.txt")
    write("town;customer\nA;u9\nB;u2\n", "named.csv")
    assert [line[:2] for line in cli(f"predict m {asked} -k 1").out.split()[1:] if "," in line] == [
        "u9",
        "u2",
    ]


def test_a_list_of_ids_is_not_cut_at_spaces(cli, write):
    write("music/capo\ncamping/head torch\n", "allow.txt")
    write("baking/loaf tin\ncamping/head torch\n", "block.txt")
    out = cli("predict m u1 --allow allow.txt --block block.txt --no-exclude-seen").out
    assert pl.read_csv(io.StringIO(out))["item"].to_list() == ["music/capo"]


def test_a_typed_7_finds_the_integer_7(cli, shop):
    frame = pl.DataFrame({"user": [7, 8, 8], "item": [1, 1, 2]}).to_pandas()
    Recommender(lam=0.2).fit(frame).save("ints")
    result = cli("predict ints 7")
    assert (result.out.split()[1][:6], result.err) == ("7,2,1,", "")
    assert cli("similar ints 1").out.split()[1].startswith("1,2,1,")


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet", "o.xlsx"])
def test_every_output_format_keeps_ids_exact(cli, name):
    ids = ["007", "=1+1", 'a,"b"', "\x1b[31mé", "9007199254740993"]
    Recommender(lam=0.2).fit([(each, each) for each in ids]).save("odd")
    notes = cli(f"predict odd -k 1 --no-exclude-seen -o {name}").err
    assert sorted(read_table(name)["item"]) == sorted(ids)
    assert ("formulas" in notes) == ("sv" in name)


def test_evaluate_shows_the_baseline(cli, write):
    write("customer,product\nu1,music/capo\nzz,music/capo\n", "test.csv")
    assert cli("evaluate m test.csv").out.startswith("metric,model,popularity\nprecision@10,")
    result = json.loads(cli("evaluate m test.csv -k 72 --json").out)
    assert result["recall"] == result["baseline"]["recall"] == result["n_unknown_user_pairs"] == 1


def test_verify_fails_on_other_data(cli, shop):
    shop[5:].write_csv("other.csv")
    assert "not the training data" in cli("verify m other.csv", status=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit recommend absent.csv -o m", "absent.csv: there is no such file"),
        ("fit recommend bad.csv -o m", "bad.csv, line 3, column 'item'"),
        ("fit recommend shop.csv -o m --lam much", "lam='much'"),
        ("fit recommend shop.csv -o m --validation shop.csv", "not in the training data"),
        ("fit recommend shop.csv -o absent/m", "folder does not exist"),
        ("fit recommend shop.csv -o shop.csv", "also an input"),
        ("predict shop.csv", "not a coembed model"),
        ("predict m absent.csv", "no such file"),
        ("predict m -k 0", "k=0"),
        ("predict m -o out.doc", "extension"),
        ("predict m zz --unknown error -o out.csv", "'zz'"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(cli, write, tmp_path, line, message):
    write("user,item\na,x\nb,\n", "bad.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(line, status=2)
    assert result.out == ""
    assert result.err.count("Error: ") == 1
    assert message in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_says_that_its_shop_is_generated(cli):
    assert "generated shop" in cli("demo").out
    assert Path("coembed-demo.png").read_bytes().startswith(b"\x89PNG")
    own = cli("demo shop.csv").out
    assert "'optimal'" in own
    assert "generated" not in own


def on_terminal(*arguments):
    import pty

    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    child = subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    chunks = []
    try:
        while chunk := os.read(ours, 4096):
            chunks.append(chunk)
    except OSError:  # How Linux reports the end.
        pass
    os.close(ours)
    assert child.wait() == 0
    return b"".join(chunks).decode()


@posix_only
def test_a_terminal_gets_progress_and_a_table_of_harmless_text(cli):
    shown = on_terminal("fit", "recommend", "shop.csv", "-o", "new", "--lam", "8")
    assert "fit: lam 8, rank" in shown
    Recommender(lam=0.2).fit([("[bold]a", "\x1b]0;title\x07")]).save("odd")
    shown = on_terminal("predict", "odd", "--no-exclude-seen")
    assert "[bold]a  \\x1b]0;title\\x07" in shown


@posix_only
def test_ctrl_c_leaves_the_old_model(cli, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    slow = ["--loss", "softmax", "--tol", "1e-14", "--verbose"]
    line = [*COMMAND, "fit", "recommend", "shop.csv", "-o", "m", *slow]

    def hear_interrupts():  # A background job inherits SIGINT as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=hear_interrupts) as child:
        assert any(b"trial 2" in each for each in child.stderr)
        child.send_signal(signal.SIGINT)
        rest = child.stderr.read()
    assert (child.returncode, b"Traceback" in rest, b"Interrupted" in rest) == (130, False, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@posix_only
def test_a_closed_pipe_is_no_error(cli):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m", "-k", "70"], **pipes) as child:
        assert child.stdout.readline() == b"user,item,rank,score\n"
        child.stdout.close()
        assert child.stderr.read() == b""


@posix_only
def test_it_runs_where_no_cache_can_be_written(cli, tmp_path):
    package = tmp_path / "site" / "coembed"
    shutil.copytree(Path(coembed.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # A file in a folder's place stops even the superuser, whom permissions do not.
    (package / "kernels" / "__pycache__").touch()
    nowhere = str(tmp_path / "m" / "cache")
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    environment = os.environ | places | {"PYTHONPATH": str(package.parent)}
    code = "import coembed; print(coembed.__file__, len(coembed.load('m').recommend('u1')))"
    out = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert out.split() == [str(package / "__init__.py"), "10"]


def test_movielens_from_file_to_metrics(cli, real_data):
    folder = real_data / "ml-100k"
    # This split is not by time.
    fit = cli(f"fit recommend {folder}/ua.base.gz --validation random -o ml --json")
    assert json.loads(fit.out)["gap"] <= 1e-3
    result = json.loads(cli(f"evaluate ml {folder}/ua.test --json").out)
    assert result["ndcg"] > 2 * result["baseline"]["ndcg"]
    cli(f"verify ml {folder}/ua.base.gz")
