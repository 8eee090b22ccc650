import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from distgnn.cache import digests
from distgnn.cache.store import Cache
from distgnn.errors import StorageError


def build(writer):
    writer.add("numbers", np.arange(1000))


def fetch(root, builder=build):
    cache = Cache(root)
    entry = cache.get("stage", [1], "numbers", builder)
    assert entry["numbers"].tolist() == list(range(1000))
    return cache.outcomes["stage"], entry.folder


def flip_a_byte(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: flip_a_byte(folder / "numbers.npy"),
        lambda folder: os.truncate(folder / "numbers.npy", 500),
        lambda folder: (folder / "numbers.npy").unlink(),
        lambda folder: (folder / "entry.json").write_text("{"),
    ],
    ids=["changed", "truncated", "missing", "manifest"],
)
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    assert fetch(tmp_path)[0] == "built"
    time.sleep(0.06)  # so that the next look remembers the digest
    outcome, folder = fetch(tmp_path)
    assert outcome == "hit"
    damage(folder)
    assert [fetch(tmp_path)[0], fetch(tmp_path)[0]] == ["built", "hit"]


def test_two_runs_that_want_one_entry_build_it_once(tmp_path):
    def slow(writer):
        time.sleep(0.3)
        build(writer)

    with ThreadPoolExecutor(2) as pool:
        outcomes = [outcome for outcome, _ in pool.map(fetch, [tmp_path] * 2, [slow] * 2)]
    assert sorted(outcomes) == ["built", "hit"]


def test_a_failed_build_leaves_nothing_and_says_what_to_do(tmp_path):
    def fill_the_disk(writer):
        build(writer)
        raise OSError(28, "No space left on device")

    with pytest.raises(StorageError, match=r"No space left.*cache_dir"):
        fetch(tmp_path, fill_the_disk)
    assert Cache(tmp_path).list() == []


def test_content_is_hashed_once_but_a_change_of_equal_size_and_time_is_seen(tmp_path, monkeypatch):
    file, cache, hashed, real = (
        tmp_path / "input",
        Cache(tmp_path / "cache"),
        [],
        digests.file_digest,
    )
    monkeypatch.setattr(digests, "file_digest", lambda path: hashed.append(path) or real(path))
    file.write_bytes(bytes(100))
    time.sleep(0.06)
    key = cache.content_key([file])
    assert (cache.content_key([file]), len(hashed)) == (key, 1)
    flip_a_byte(file)
    assert cache.content_key([file]) != key
