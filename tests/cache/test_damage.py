"""The cache never answers with other data than a job's files hold."""

import json
import os
import random
import shutil
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest

from distgnn.api.given_graph import as_data
from distgnn.cache.digests import key_of
from distgnn.cache.entry import open_entry
from distgnn.cache.remote import open_cache
from distgnn.data.config import DataConfig
from distgnn.errors import DataError, DistgnnError
from distgnn.prepare import graph as graph_module
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Needs, prepare_stages
from distgnn.storage import atomic
from distgnn.storage.checksum import load_checked
from tests.damage import DAMAGES, contents, put
from tests.users_tables import NODES, node_table, write_tables

RELEASE = Path(__file__).parents[1] / "releases/0.1.0.tar.xz"
GRAPH = ("features", "labels", "indptr", "indices", "weights", "degrees", "id_text", "id_offsets")


def graph_of(address, config):
    cache = open_cache(str(address))
    return graph_stage(cache, *open_source(cache, config))


def answers(address, config):
    """All that a job takes from the cache."""
    graph = graph_of(address, config)
    needs = Needs(partition=False, hops={"symmetric": 1}, dtype="float64", links=None)
    (hop,) = prepare_stages(open_cache(address), graph, needs, "").hops["symmetric"]
    arrays = [*(graph[name] for name in (*GRAPH, "splits")), hop["hop"]]
    return graph.name, graph.info, [(a.dtype, a.shape, a.tobytes()) for a in arrays]


@pytest.fixture(autouse=True)
def no_flushing(monkeypatch):
    monkeypatch.setattr(atomic, "flush", lambda _: None)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("where", ["local", "S3, on a new host", "S3, in a host's copies"])
def test_damage_to_any_file_ends_in_the_same_data_or_names_the_file(disk, where, damage):
    tables, address = write_tables(disk / "bucket/data"), str(disk / "host/distgnn")
    if where != "local":
        tables, address = {key: f"s3://bucket/data/{key}.csv" for key in tables}, "s3://bucket/c"
    config = DataConfig(**tables, label="kind", features=("a", "town"))
    sound, draw = answers(address, config), random.Random(0)
    if where == "S3, on a new host":
        shutil.rmtree(disk / "host")
    elif where != "local":  # so that the copies of the data are read too
        shutil.rmtree(disk / "bucket/c/sources")
    before, folder = contents(disk), disk / ("bucket/c" if "new host" in where else "host")
    files = contents(folder)
    assert len(files) >= 13
    for file in files:
        shutil.rmtree(disk)
        for name, content in before.items():
            put(disk, name, content=content)
        DAMAGES[damage](folder / file, draw)
        try:
            found = answers(address, config)
        except DistgnnError as error:
            assert "new host" in where and f"{address}/{file} is damaged" in str(error)
            found = answers(address, config)
        assert found == sound, file


def test_a_manifest_that_says_bat_for_cat_is_not_believed(tmp_path):
    config = DataConfig(**write_tables(tmp_path), label="kind", features=("a", "b", "town"))
    manifest = graph_of(tmp_path / "cache", config).folder / "entry.json"
    manifest.write_text(manifest.read_text().replace('"cat"', '"bat"'))
    assert graph_of(tmp_path / "cache", config).info["classes"] == ["cat", "dog", "eel"]


@pytest.mark.parametrize("how", ["rewritten", "renamed", "relinked", "half-written", "early"])
def test_an_input_that_is_swapped_while_it_is_parsed_leaves_no_entry(tmp_path, how):
    tables, cache = write_tables(tmp_path / "original"), open_cache(str(tmp_path / "cache"))
    other = Path(
        write_tables(tmp_path / "other", node_table().assign(kind=["x", "y"] * 60))["nodes"]
    )
    (link := tmp_path / "current").symlink_to(tmp_path / "original")
    file = link / "nodes.csv"
    config = DataConfig(edges=tables["edges"], nodes=str(file), label="kind", features=("a", "b"))
    source, content = open_source(cache, config)
    reader, texts = source.reader, [file.read_bytes(), other.read_bytes()]

    def swap():
        texts.reverse()
        if how == "renamed":
            for old, new in ((file, "aside"), (other, file), ("aside", other)):
                (tmp_path / old).rename(tmp_path / new)
        elif how == "relinked":
            target = "other" if link.resolve().name == "original" else "original"
            link.unlink()
            link.symlink_to(tmp_path / target)
        else:
            status = file.stat()
            file.write_bytes(
                texts[0][:50] if how == "half-written" and b",x," in texts[0] else texts[0]
            )
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    def read():
        swap()
        try:
            return reader()
        finally:
            swap()

    if how == "early":  # between the hashing and the parsing
        swap()
    with pytest.raises(DataError, match=f"{file} changed while it was being read"):
        graph_stage(cache, source if how == "early" else replace(source, reader=read), content)
    if how == "early":
        swap()
    assert cache.list() == []
    assert graph_of(cache.address, config).info["classes"] == ["cat", "dog", "eel"]


def test_a_mapped_feature_file_is_guarded_until_it_is_stored(tmp_path, monkeypatch):
    np.save(file := tmp_path / "x.npy", np.zeros((NODES, 2), np.float32))
    config = DataConfig(**write_tables(tmp_path), features=(), feature_file=str(file))
    change = lambda *_: np.load(file, mmap_mode="r+").fill(1)  # noqa: E731
    monkeypatch.setattr(graph_module, "write_ids", change)
    with pytest.raises(DataError, match=r"x\.npy changed"):
        graph_of(tmp_path / "cache", config)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_copy_of_a_graph_in_memory_is_written_again(tmp_path, damage):
    graph = {"edges": np.array([[0, 1], [1, 2]]), "features": np.eye(3)}

    def copy():
        with as_data(graph, {}, tmp_path) as settings:
            path = Path(settings["data"]["path"])
            return path, path.read_bytes(), path.stat().st_ino

    path, sound, _ = first = copy()
    assert copy() == first
    DAMAGES[damage](path, random.Random(0))
    assert copy()[1] == sound


def test_an_entry_of_the_last_release_is_verified_and_migrated_whole(tmp_path):
    shutil.unpack_archive(RELEASE, tmp_path, filter="data")
    folders = sorted((tmp_path / "cache/entries").iterdir())
    assert len(folders) == 7
    for folder in folders:
        sound, array = contents(folder), max(folder.glob("*.npy"))
        old = json.loads(sound["entry.json"])
        DAMAGES["flip"](array, random.Random(0))
        assert open_entry(folder) is None
        array.write_bytes(sound[array.name])
        entry = open_entry(folder)
        assert (entry.info, entry.digest) == (old["info"], key_of(old["sha256"]))
        assert open_entry(folder) == entry
        migrated = contents(folder)
        assert load_checked(migrated.pop("entry.json"))["format"] == 2
        assert migrated.items() < sound.items()


def test_an_entry_of_the_last_release_in_object_storage_is_migrated_whole(disk):
    np.save(file := disk / "rows.npy", rows := np.arange(100))
    content, folder = file.read_bytes(), disk / "bucket/entries" / f"rows-{key_of(1)}"
    layout = {"size": 928, "header": 128, "row": 8, "chunk": 1 << 22, "crc32": [crc32(content)]}
    digests = {"rows.npy": sha256(content).hexdigest()}
    old = {"format": 1, "label": "", "info": {"a": 1}, "sha256": digests}
    put(folder, f"{key_of(digests)}/rows.npy", content=content)
    put(folder, "entry.json", content=json.dumps(old | {"layouts": {"rows": layout}}).encode())
    cache = open_cache("s3://bucket")
    assert [listing.name for listing in cache.list()] == [folder.name]
    for _ in range(2):
        entry = cache.get("rows", [], "", pytest.fail)
        assert (entry.info, entry["rows"].tolist()) == ({"a": 1}, rows.tolist())
        assert load_checked((folder / "entry.json").read_bytes())["format"] == 2
