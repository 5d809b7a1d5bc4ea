"""A model as a folder of shards."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from coembed import InputError, Recommender, load, load_predictor
from coembed.cli.main import run
from coembed.storage import shards
from coembed.storage.model_file import read_model, write_model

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


def test_saving_replaces_a_folder_whole_or_not_at_all(folder, monkeypatch):
    (folder / "notes.txt").write_text("mine")
    before, other = contents(folder), Recommender(lam=0.5).fit(LIKES)

    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shards, "write_model", full)
        other.save(folder, shards=2)
    assert contents(folder) == before
    other.save(folder)
    assert len(contents(folder)) == 5
    other.save(folder, shards=1)
    assert len(contents(folder)) == 3
    assert sorted(load(folder).user_ids_) == ["ann", "bob", "cy"]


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
