"""A model as a folder of shards."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from coembed import InputError, Recommender, load, load_predictor
from coembed.cli.main import run
from coembed.storage import shards
from coembed.storage.locking import locked
from coembed.storage.model_file import read_model, write_model
from coembed.storage.shards import model_lock

LIKES = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]


@pytest.fixture
def folder(shop_model, tmp_path):
    shop_model.save(tmp_path / "model", shards=3)
    return tmp_path / "model"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_folder_opens_as_the_file_does(folder, shop_model, shop, tmp_path):
    parts = [np.load(file) for file in sorted(folder.glob("users-*.npy"))]
    assert [len(each) for each in parts] == [66, 67, 67]
    assert "user_factors" not in np.load(folder / "model.coembed").files
    user = shop_model.user_ids_[150]
    for model in (load(folder), load_predictor(folder), load(folder / "model.coembed")):
        assert_frame_equal(model.recommend(user), shop_model.recommend(user))
        assert_array_equal(model.user_embeddings_, shop_model.user_embeddings_)
        assert model.verify(shop)
    load(folder).save(tmp_path / "again")
    shop_model.save(tmp_path / "file")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "file").read_bytes()


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_saving_replaces_a_folder_whole_or_not_at_all(error, folder, monkeypatch):
    (folder / "notes.txt").write_text("mine")
    before, other = contents(folder), Recommender(lam=0.5).fit(LIKES)

    def full(*_):
        raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(shards, "write_model", full)
        other.save(folder, shards=2)
    assert contents(folder) == before
    (folder / "model.coembed").chmod(0o600)
    other.save(folder / "model.coembed")
    assert len(contents(folder)) == 5
    assert len({file.stat().st_mode for file in shards.files_of(folder)}) == 1
    other.save(folder, shards=1)
    assert len(contents(folder)) == 3
    assert sorted(load(folder).user_ids_) == ["ann", "bob", "cy"]


def test_an_interruption_just_after_the_save_keeps_the_new_shards(folder, monkeypatch):
    def late(*given):
        write_model(*given)
        raise KeyboardInterrupt

    monkeypatch.setattr(shards, "write_model", late)
    with pytest.raises(KeyboardInterrupt):
        Recommender(lam=0.5).fit(LIKES).save(folder, shards=2)
    assert len(load(folder).user_ids_) == 3


def test_a_killed_save_does_not_change_the_number_of_shards(folder):
    (folder / f"users-000-{'0' * 16}.npy").touch()
    load(folder).save(folder)
    assert len(contents(folder)) == 4


def test_two_saves_at_once_leave_one_whole_model(folder, shop_model, monkeypatch):
    other, later = Recommender(lam=0.5).fit(LIKES), []

    def overtaken(*given):
        monkeypatch.undo()
        later.append(pool.submit(shop_model.save, folder))
        wait(later, timeout=0.3)
        write_model(*given)

    monkeypatch.setattr(shards, "write_model", overtaken)
    with ThreadPoolExecutor(1) as pool:
        other.save(folder)
    later[0].result()
    assert len(load(folder).user_ids_) == 200


def test_opening_during_a_save_gives_the_new_model(folder, monkeypatch):
    def overtaken(*given):
        monkeypatch.undo()
        old = read_model(*given)
        Recommender(lam=0.5).fit(LIKES).save(folder)
        return old

    monkeypatch.setattr(shards, "read_model", overtaken)
    assert len(load(folder).user_ids_) == 3


def test_a_folder_is_no_model_for_having_one_of_that_name(shop_model, tmp_path):
    Recommender(lam=0.5).fit(LIKES).save(tmp_path / "model.coembed")
    before = contents(tmp_path)
    for count in (None, 2):
        with pytest.raises(InputError, match="folder"):
            shop_model.save(tmp_path, shards=count)
    assert contents(tmp_path) == before


def test_what_is_no_models_folder_is_left_alone(shop_model, write, tmp_path):
    file = write("mine")
    for path in (file, tmp_path):
        with pytest.raises(InputError, match="not the folder of a model"):
            shop_model.save(path, shards=2)
    for count in (0, 201, 1.5, True, "2"):
        with pytest.raises(InputError, match="Give 1 to 200"):
            shop_model.save(tmp_path / "new", shards=count)
    with pytest.raises(InputError, match="Give the path of a saved model"):
        load(tmp_path)
    assert contents(tmp_path) == {file.name: b"mine"}


def test_a_damaged_missing_or_foreign_shard_is_refused(folder):
    shard = min(folder.glob("users-*.npy"))
    content = shard.read_bytes()
    for wrong in (content[:-4], content[:-1] + bytes([content[-1] ^ 1]), b""):
        shard.write_bytes(wrong)
        with pytest.raises(InputError, match=f"{shard.name}.*damaged"):
            load_predictor(folder)
    shard.unlink()
    with pytest.raises(InputError, match="is missing"):
        load(folder)
    shard.write_bytes(content)
    header, arrays = read_model(folder / "model.coembed")
    for names in (header["shards"][1:], [f"../model/{name}" for name in header["shards"]], 3):
        write_model(folder / "model.coembed", header | {"shards": names}, arrays)
        with pytest.raises(InputError, match="damaged"):
            load(folder)


def test_the_command_writes_updates_and_reads_a_folder(write, tmp_path, capsys):
    data = str(write("user,item\n" + "\n".join(map(",".join, LIKES))))
    model, more = str(tmp_path / "model"), str(write("user,item\ndee,jam", "more.csv"))
    assert run(["fit", "recommend", data, "--lam", "0.5", "-o", more, "--shards", "2"]) == 2
    assert "Read" not in capsys.readouterr().err
    assert run(["fit", "recommend", data, "--lam", "0.5", "-o", model, "--shards", "2"]) == 0
    assert run(["update", model, more, "-o", model]) == 0
    assert len(contents(tmp_path / "model")) == 3
    capsys.readouterr()
    assert run(["predict", model, "dee", "-k", "1"]) == 0
    assert "tea" in capsys.readouterr().out


def test_no_output_replaces_a_file_of_the_folder_that_is_read(folder, capsys):
    before = contents(folder)
    for model in (folder, folder / "model.coembed"):
        for name in before:
            assert run(["predict", str(model), "-o", str(folder / name)]) == 2
            assert "also an input" in capsys.readouterr().err
    assert contents(folder) == before


def test_an_update_waits_for_the_command_that_writes_its_folder(write, tmp_path, monkeypatch):
    Recommender(lam=0.5).fit(LIKES).save(folder := tmp_path / "model", shards=2)
    line = ["update", str(folder), str(write("user,item\ndee,jam")), "-o", str(folder)]
    waiting = threading.Event()
    monkeypatch.setattr("coembed.cli.guard.note", lambda _: waiting.set())
    with ThreadPoolExecutor(1) as pool, locked(folder / "model.coembed", pytest.fail):
        status = pool.submit(run, line)
        assert waiting.wait(60)
        load(folder).update([("eve", "tea")]).save(folder)
    assert status.result() == 0
    assert {"dee", "eve"} <= set(load(folder).user_ids_)


@pytest.mark.parametrize("shards", [None, 2])
def test_a_save_waits_for_the_writer_of_its_model(shards, tmp_path, monkeypatch):
    first, second = (Recommender(lam=lam).fit(LIKES) for lam in (0.5, 0.25))
    path, waiting = tmp_path / "model", threading.Event()
    monkeypatch.setattr(logging.getLogger("coembed"), "warning", lambda _: waiting.set())
    with ThreadPoolExecutor(1) as pool, model_lock(path, pytest.fail):
        saved = pool.submit(second.save, path)
        assert waiting.wait(60)
        first.save(path, shards=shards)
        assert load(path).lam_ == 0.5
    saved.result()
    assert load(path).lam_ == 0.25 and path.is_dir() == bool(shards)
    assert not list(tmp_path.rglob(".*"))


def test_an_update_without_rows_copies_the_shards_too(write, tmp_path):
    Recommender(lam=0.5).fit(LIKES).save(folder := tmp_path / "model", shards=2)
    model, nothing = folder / "model.coembed", write("user,item\n")
    assert run(["update", str(model), str(nothing), "-o", str(tmp_path / "copy")]) == 0
    assert len(load(tmp_path / "copy").user_embeddings_) == 3
