"""No command loses data: not its inputs, not half of a result, and not another's update."""

import inspect
import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.main import get_command

from coembed import InputError, export, load
from coembed.cli.main import app, run
from coembed.report import write_report
from coembed.storage.atomic import atomic_writers
from coembed.storage.locking import locked

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and /dev")


@pytest.fixture
def cli(shop, shop_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shop.write_csv("shop.csv")
    shop_model.save("m")

    def cli(line, status=0):
        assert run(shlex.split(line)) == status
        return capsys.readouterr()

    return cli


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "fit recommend shop.csv -o soft.csv",
        "fit recommend soft.csv -o hard.csv",
        "fit recommend x.csv:sheet -o x.csv",
        "fit recommend parts -o parts/0.parquet",
        "fit recommend parts -o linked.parquet",
        "split parts --train parts/train.parquet --test test.parquet",
        "fit multilabel set-train.arff -o set.xml",
        "fit recommend shop.csv --validation x.csv -o x.csv",
        "fit context shop.csv --features item=x.csv -o x.csv",
        "fit complete shop.csv --mask x.csv -o x.csv",
        "fit regress empty -o new --checkpoint empty",
        "update m empty -o m --checkpoint m",
        "update m --item-features x.csv -o x.csv",
        "predict m x.csv -o x.csv",
        "predict m --history x.csv -o x.csv",
        "similar m x.csv -o x.csv",
        "explain m a b --item-features x.csv -o x.csv",
        "export m v-metadata.tsv -o v.tsv",
        "report m shop.csv --known m.html",
        "report m shop.csv --history x.csv -o x.csv",
        "report m --names m.html",
        "demo x.csv --write-data x.csv",
    ],
)
def test_an_output_is_never_an_input(cli, shop, line):
    for name in ("x.csv", "set-train.arff", "set.xml", "v-metadata.tsv", "m.html"):
        Path(name).write_text("mine")
    Path("empty").touch()
    Path("parts").mkdir()
    shop.write_parquet("parts/0.parquet")
    Path("linked.parquet").hardlink_to("parts/0.parquet")
    Path("soft.csv").symlink_to("shop.csv")
    Path("hard.csv").hardlink_to("shop.csv")
    before = contents()
    assert "also an input" in cli(line, 2).err
    assert contents() == before


def test_standard_input_is_an_input_too(cli, monkeypatch):
    with Path("shop.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        for name in ("-", f"/dev/fd/{file.fileno()}"):
            assert "also an input" in cli(f"fit recommend {name} -o shop.csv", 2).err
    for output, status in (("shop.csv", 2), ("m", 0)):
        with subprocess.Popen(["cat", "shop.csv"], stdout=subprocess.PIPE, text=True) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe.stdout)
            cli(f"fit recommend - -o {output} --lam 8", status)


def test_names_that_only_resemble_inputs_are_free(cli):
    Path("u1").mkdir()
    for _ in range(2):
        cli("predict m u1 ~nobody-at-all -o u1/top.csv")
    Path("customer").touch()
    cli("fit recommend shop.csv --user customer -o customer --lam 8")
    assert load("customer").lam_ == 8


def test_two_outputs_are_two_files(cli):
    for line in (
        "fit recommend shop.csv -o new --checkpoint ./new",
        "split shop.csv --train a.csv --test ./a.csv",
    ):
        assert "two outputs" in cli(line, 2).err


def test_every_option_that_names_a_file_is_guarded():
    commands = get_command(app).commands
    for command in (*commands.pop("fit").commands.values(), *commands.values()):
        annotations = inspect.signature(command.callback.__wrapped__).parameters
        for option in command.params:
            if "FILE" in (option.metavar or "") and option.name != "picture":
                assert any(word in str(annotations[option.name]) for word in ("Path", "Use."))


def test_functions_do_not_overwrite_what_they_read(cli, shop_model):
    Path("names.html").write_text("id,name\n")
    Path("v-metadata.tsv").write_text("a\n")
    with pytest.raises(InputError, match="also an input"):
        write_report(shop_model, "names.html", names="names.html")
    with pytest.raises(InputError, match="also an input"):
        export(shop_model, "v.tsv", queries=Path("v-metadata.tsv"))


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("old", [["a.tsv", "a-metadata.tsv", "b.tsv"], []])
@pytest.mark.parametrize("line", ["split shop.csv --train a.tsv --test b.tsv", "export m -o a.tsv"])
def test_two_files_are_both_replaced_or_neither(cli, monkeypatch, line, old, failing):
    for name in old:
        Path(name).write_text("old")
    owner = os if failing == "fsync" else Path
    before, calls, real = contents(), [], getattr(owner, failing)

    def fail_second(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(owner, failing, fail_second)
    assert "Wrote" not in cli(line, 1).err
    assert contents() == before


def test_files_written_together_leave_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with atomic_writers(tmp_path / "a", tmp_path / "b") as files:
        for file in files:
            file.write(b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new", "new"]


@pytest.mark.parametrize("line", ["update m a.csv -o m", "fit recommend shop.csv --lam 8 -o m"])
def test_a_command_waits_for_the_one_that_is_writing_its_model(cli, monkeypatch, line):
    Path("a.csv").write_text("customer,product\nann,coffee/beans\n")
    waiting, statuses = threading.Event(), []
    monkeypatch.setattr("coembed.cli.guard.note", lambda _: waiting.set())
    second = threading.Thread(target=lambda: statuses.append(run(line.split())))
    with locked(Path("m"), pytest.fail):
        second.start()
        assert waiting.wait(60)
        load("m").update([("bob", "coffee/beans")]).save("m")
    second.join()
    assert statuses == [0]
    assert ({"ann", "bob"} <= set(load("m").user_ids_)) == line.startswith("update")
    assert set(map(str, contents())) == {"m", "a.csv", "shop.csv"}


def test_holders_of_a_lock_never_overlap(tmp_path):
    (counter := tmp_path / "count").write_text("0")

    def count():
        for _ in range(25):
            with locked(counter, lambda: None):
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["100"]


def test_a_killed_holder_blocks_nobody(tmp_path):
    code = """
import os, pathlib
from coembed.storage.locking import locked
with locked(pathlib.Path("m"), print):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    with locked(tmp_path / "m", pytest.fail):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", ["", "customer,product\n"])
def test_an_update_without_rows_changes_no_byte(cli, content):
    Path("none.csv").write_text(content)
    before = Path("m").read_bytes()
    for output in ("m", "copy"):
        assert "no rows" in cli(f"update m none.csv -o {output} --max-time 9").err
        assert Path(output).read_bytes() == before


def test_a_file_named_like_a_validation_scheme_is_not_read(cli):
    line = "fit recommend shop.csv -o new --json --max-rank 1 --confidence 4 --item-to-item 0"
    usual = cli(line).out
    Path("auto").write_text("a note\n")
    assert cli(line).out == usual


def test_a_batch_is_repeated_only_when_asked(cli):
    Path("a.csv").write_text("customer,product\nann,coffee/beans\n")
    assert "Columns: user = customer, item = product." in cli("update m a.csv -o m").err
    assert "--allow-repeat" in cli("update m a.csv -o m", 2).err
    assert "Wrote m" in cli("update m a.csv -o m --allow-repeat").err


def test_a_fit_says_once_which_column_became_what(cli, shop):
    shop.with_columns(remark="product").write_csv("more.csv")
    line = "fit recommend more.csv -o new --lam 8"
    printed = "".join(cli(line))
    assert printed.count("user = customer, item = product") == printed.count("remark") == 1
    assert json.loads(cli(f"{line} --json").out)["columns"]["item"] == "product"
