"""Which states of the model file are published to the workers."""

import os
import shutil
import time
from pathlib import Path

import pytest
from running import version_of

from coembed import Recommender, load
from coembed.server.copies import Copies, Publisher
from coembed.server.supervisor import describe

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD, NEW = (
    (FIXTURES / f"{name}-format-1.coembed").read_bytes() for name in ("recommender", "link")
)


@pytest.fixture
def watched(tmp_path):
    (path := tmp_path / "model").write_bytes(OLD)
    (folder := tmp_path / "copies").mkdir()
    publisher = Publisher(path, copies := Copies(folder), describe)

    def look(times=2):
        for _ in range(times):
            publisher.look()
        status = copies.status()
        assert {file.name for file in folder.iterdir()} == {
            "status.json",
            f"{status.version}.coembed",
        }
        assert version_of(copies.file(status.version).read_bytes()) == status.version
        return status

    return path, look


def test_a_file_is_not_judged_while_it_grows(watched):
    path, look = watched
    for size in (0, 100, len(NEW) // 2, len(NEW)):
        path.write_bytes(NEW[:size])
        assert (look(1).version, look(0).n_refused) == (version_of(OLD), 0)
    assert (look(1).version, look().n_reloads) == (version_of(NEW), 1)


def one_bit_off(path):
    content = bytearray(NEW)
    content[content.index(b"\x93NUMPY") + 130] ^= 1
    path.write_bytes(content)


def a_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil", [one_bit_off, a_pipe, Path.unlink, lambda path: path.write_text("user,item\n")]
)
def test_a_bad_file_is_refused_once_and_the_next_good_one_is_taken(watched, spoil):
    path, look = watched
    spoil(path)
    status = look(6)
    assert (status.version, status.n_refused) == (version_of(OLD), 1)
    assert status.refusal.startswith(f"{path}: ")
    path.unlink(missing_ok=True)
    path.write_bytes(NEW)
    assert (look().version, look().refusal) == (version_of(NEW), None)


def test_the_same_bytes_again_are_no_reload(watched):
    path, look = watched
    before = look()
    path.unlink()
    assert look().refusal
    path.write_bytes(OLD)
    assert (look().published, look().n_reloads, look().refusal) == (before.published, 0, None)


def test_a_moved_link_is_followed_even_to_an_older_file(watched, tmp_path):
    path, look = watched
    (target := tmp_path / "last-week").write_bytes(NEW)
    os.utime(target, (0, 0))
    (link := tmp_path / "link").symlink_to(target)
    link.replace(path)
    assert look().version == version_of(NEW)


@pytest.mark.parametrize("kind", [OSError, RuntimeError])
def test_a_full_disk_or_an_unforeseen_fault_is_tried_again(watched, monkeypatch, kind):
    def full(*_):
        raise kind("No space left on device")

    path, look = watched
    path.write_bytes(NEW)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", full)
        assert "No space left" in look().refusal
    assert look().version == version_of(OLD)
    later = time.time() + 10
    monkeypatch.setattr(time, "time", lambda: later)
    assert look().version == version_of(NEW)


def test_a_folder_of_shards_is_published_once_it_is_whole(tmp_path):
    likes, path = [("ann", "tea"), ("ann", "jam"), ("bob", "tea")], tmp_path / "model"
    Recommender(lam=0.5).fit(likes).save(path, shards=2)
    (folder := tmp_path / "copies").mkdir()
    publisher = Publisher(path, copies := Copies(folder), describe)

    def n_users():
        publisher.look()
        publisher.look()
        return len(load(copies.file(copies.status().version)).user_embeddings_)

    Recommender(lam=0.5).fit([*likes, ("cy", "jam")]).save(path)
    late = (shard := min(path.glob("users-*"))).rename(tmp_path / "late")
    assert n_users() == 2
    assert "is missing" in copies.status().refusal
    late.rename(shard)
    assert n_users() == 3
    assert copies.status().version == version_of((path / "model.coembed").read_bytes())
