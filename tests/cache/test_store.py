import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from distgnn.cache import store
from distgnn.cache.digests import checksums_of
from distgnn.cache.store import Cache
from distgnn.errors import DataError, StorageError


def build(writer):
    writer.add("numbers", np.arange(1000))


def fetch(root, builder=build):
    cache = Cache(root)
    entry = cache.get("stage", [1], "numbers", builder)
    assert entry["numbers"].tolist() == list(range(1000))
    return cache.outcomes["stage"], entry.folder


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


def test_sha256_is_taken_once_and_never_of_other_bytes(tmp_path, monkeypatch):
    file, cache = tmp_path / "input", Cache(tmp_path / "cache")
    file.write_text("one")
    before = checksums_of([file])
    file.write_text("two")
    with pytest.raises(DataError, match="input changed while it was being read"):
        cache.content_key(before)
    other = cache.content_key(checksums_of([file]))
    file.write_text("one")
    key = cache.content_key(before)
    monkeypatch.delattr(store, "file_sha256")
    assert cache.content_key(before) == key != other
