"""Entries that are built in pieces: by any number of builders, and after a killed build."""

import os
import pickle
import re
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from distgnn import api, pieces
from distgnn.cache.store import Cache
from distgnn.cache.workspace import EntryWorkspace
from distgnn.data.config import DataConfig
from distgnn.data.tables import text_blocks
from distgnn.data.tables.files import open_file
from distgnn.data.tables.id_index import IdIndex
from distgnn.data.tables.rows import Rows
from distgnn.errors import DataError, StorageError
from distgnn.launch import choose
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.links import links_stage
from distgnn.prepare.source import open_source
from distgnn.progress import Progress
from tests.data.writers import write_ogb_nodes
from tests.launch import command
from tests.small_pieces import ON_PATH, digests, write_tables


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(pieces, "BLOCK_BYTES", 1 << 15)
        monkeypatch.setattr(pieces, "MOST_HELD_BYTES", 1 << 15)

    return shrink


@pytest.fixture
def job(tmp_path):
    model = {"name": "gnamrff", "order": 2}
    return {"data": write_tables(tmp_path), "model": model, "cache_dir": str(tmp_path / "cache")}


def prepare(job, cache="", **overrides):
    progress, notes = Progress(), []
    progress.note = notes.append
    given = overrides | {"cache_dir": job["cache_dir"] + cache}
    return api.prepare(job, given, progress).prepared, notes


@pytest.mark.parametrize("features", ["file", "table", "none"])
def test_pieces_give_the_entries_of_a_whole_build(job, small_pieces, tmp_path, features):
    if features == "table":  # in several parts, with an outlier, gaps and a category
        nodes, x = pd.read_parquet(job["data"]["nodes"]), np.load(job["data"].pop("feature_file"))
        x[7, 5] = 1e6
        nodes["list"] = [None if row[3] > 2 else row[4:] for row in x]
        nodes["number"], nodes["kind"] = x[:, 0].round(3), np.where(x[:, 1] > 0, "up", "down")
        job["data"]["nodes"] = str(folder := tmp_path / "nodes")
        folder.mkdir()
        for start in range(0, len(nodes), 700):
            nodes[start : start + 700].to_parquet(folder / f"{start}.parquet", index=False)
    if features == "none":  # the edges number the ids, and a column splits them
        job["data"] = {"edges": job["data"]["edges"], "weight": "w", "time": "day"}
        job |= {"task": "link", "model": {"name": "ra"}}
    prepare(job, "-whole")
    small_pieces()
    prepare(job)
    assert digests(job["cache_dir"]) == digests(job["cache_dir"] + "-whole")


def as_parquet(job, parts="part-0*"):
    """Store some parts of the edges in row groups. The first is one group, too large to share."""
    for number, part in enumerate(sorted(Path(job["data"]["edges"]).glob(parts))):
        edges = pd.read_csv(part).astype({"source": "category"})
        edges.to_parquet(part.with_suffix(".parquet"), row_group_size=300 if number else None)
        part.unlink()


def test_row_groups_are_decoded_without_their_file(job, small_pieces):
    as_parquet(job, "part-0[01].csv")
    small_pieces()
    for number, groups in enumerate([None, 7]):
        path = Path(job["data"]["edges"], f"part-0{number}.parquet")
        expected = pd.read_parquet(path)[["w", "source"]].astype({"source": str})
        parts = list(open_file(path, "edges", []).unparsed(["w", "source"], lambda _: None))
        path.unlink()
        rows = Rows.joined([part.parse() for part in pickle.loads(pickle.dumps(parts))])
        assert rows.table.to_pydict() == expected.to_dict("list")
        assert rows.number.tolist() == list(range(1, 2101))
        waiting = [part for part in parts if part.parse.func is not replace]
        assert len(waiting) == (groups or 0)


@pytest.mark.parametrize("in_footer", [False, True])
def test_a_damaged_row_group_is_refused_in_one_line(job, in_footer):
    as_parquet(job, "part-0[01].csv")
    path = Path(job["data"]["edges"], "part-01.parquet")
    with path.open("r+b") as file:
        if in_footer:  # a column's name, as its last chunk has it
            file.seek(file.read().rindex(b"\x18\x06source") + 2)
        else:
            file.seek(pq.read_metadata(path).row_group(3).column(1).data_page_offset)
        file.write(b"\xff" * (6 if in_footer else 40))
    with pytest.raises(DataError, match=r"part-01\.parquet is truncated or damaged .*folder\.$"):
        prepare(job)


def test_an_ogb_set_is_parsed_in_pieces(job, small_pieces, monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    edges, x = random.integers(900, size=(40_000, 2)), random.random((900, 24))
    folder = write_ogb_nodes(tmp_path / "set", edges, x, np.arange(900) % 2, [0], [1], [2])
    job["data"] = {"path": str(folder), "scaling": "none"}
    prepare(job, "-whole")
    small_pieces()
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1 << 12)
    assert len(interrupt_after(monkeypatch, job, 13)) == 13  # all of the edges, and some features
    assert (prepare(job)[0].graph["features"] == x.astype(np.float32)).all()
    assert digests(job["cache_dir"]) == digests(job["cache_dir"] + "-whole")


@pytest.mark.parametrize(
    "keys",
    [{"bipartite": True, "weight": "w"}, {"time": "date"}, {"split_column": "part"}],
    ids=lambda keys: next(iter(keys)),
)
def test_links_are_split_alike_without_holding_the_edges(keys, tmp_path, monkeypatch):
    random, count = np.random.default_rng(0), 200_000
    edges = pd.DataFrame(random.integers(2000, size=(count, 2)), columns=["user", "item"])
    edges["w"] = random.random(count)
    edges["date"] = random.choice([f"{day}/03/2024" for day in range(1, 29)], count)
    edges["part"] = random.choice(["train", "train", "test"], count)
    edges[["user", "item", *filter(edges.__contains__, keys.values())]].to_parquet(
        path := tmp_path / "edges.parquet", row_group_size=2000
    )
    config = DataConfig(edges=str(path), **{"bipartite": False} | keys)

    def split(cache):
        graph = graph_stage(cache, *open_source(cache, config))
        return graph.digest, links_stage(cache, graph, config, "edges").digest

    whole = split(Cache(tmp_path / "whole"))
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(pieces, "MOST_HELD_BYTES", 1 << 16)
    tracemalloc.start()
    try:
        assert split(Cache(tmp_path / "pieces")) == whole
        assert tracemalloc.get_traced_memory()[1] < 8 * count  # the bytes of the pairs alone
    finally:
        tracemalloc.stop()


def test_a_wide_table_is_read_a_few_rows_at_a_time(tmp_path, small_pieces):
    x = pd.DataFrame(np.random.default_rng(0).random((500, 100))).add_prefix("x")
    x.to_parquet(path := tmp_path / "nodes.parquet")
    small_pieces()
    tables = [rows.table for rows in open_file(path, "nodes", []).read(list(x), lambda _: None)]
    assert max(table.nbytes for table in tables) < 1.1 * pieces.MOST_HELD_BYTES
    assert pa.concat_tables(tables).to_pandas().equals(x)


def test_hops_of_pieces_are_scipys(job, small_pieces):
    small_pieces()
    prepared, _ = prepare(job, **{"data.scaling": "none"})
    edges = pd.concat(map(pd.read_csv, Path(job["data"]["edges"]).iterdir()))
    ids = pd.read_parquet(job["data"]["nodes"])["id"].to_numpy(str)
    ends = [np.searchsorted(np.sort(ids), edges[end].to_numpy(str)) for end in ("source", "target")]
    a = scipy.sparse.coo_array((np.ones(len(edges)), ends), (len(ids),) * 2)
    a = (a + a.T + scipy.sparse.eye_array(len(ids))).sign()
    scale = scipy.sparse.diags_array(a.sum(1) ** -0.5)
    x = np.load(job["data"]["feature_file"])[np.argsort(ids)]
    for entry in prepared.hops["symmetric"]:
        np.testing.assert_allclose(entry["hop"], x := scale @ a @ scale @ x, atol=1e-5)


def interrupt_after(monkeypatch, job, count):
    """Return the pieces that the build has left."""
    build, built = EntryWorkspace._build, iter(range(count))

    def counted(*arguments):
        if next(built, None) is None:
            raise KeyboardInterrupt
        return build(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EntryWorkspace, "_build", counted)
        prepare(job)
    return list(Path(job["cache_dir"]).glob("entries/*.pieces/*.npz"))


@pytest.mark.parametrize("finished", [5, 25, 45], ids=["parsing", "sorting", "hop"])
def test_a_build_goes_on_from_its_sound_pieces(job, small_pieces, monkeypatch, finished):
    prepare(job, "-whole")
    small_pieces()
    damaged, *sound = interrupt_after(monkeypatch, job, finished)
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    build, built = EntryWorkspace._build, []
    monkeypatch.setattr(
        EntryWorkspace, "_build", lambda *a: built.append(a[0].folder.path / a[3]) or build(*a)
    )
    _, notes = prepare(job)
    assert sound
    assert not set(sound) & set(built)
    assert any(note.startswith("Reused") for note in notes)
    assert digests(job["cache_dir"]) == digests(job["cache_dir"] + "-whole")
    assert not list(Path(job["cache_dir"]).glob("entries/*.pieces"))


def test_pieces_are_listed_and_can_be_removed(job, small_pieces, monkeypatch):
    small_pieces()
    interrupt_after(monkeypatch, job, 3)
    cache = Cache(Path(job["cache_dir"]))
    (listing,) = cache.list()
    cache.remove(listing)
    assert not list((cache.root / "entries").iterdir())


def spoil_a_late_row(job):
    with (Path(job["data"]["edges"]) / "part-17.csv").open("a") as part:
        part.write("n1,nobody,1,1\n")
    return "part-17.csv, line 2102, column 'target': 'nobody' is not an id"


def test_a_bad_row_is_named_and_leaves_no_piece(job, small_pieces):
    small_pieces()
    with pytest.raises(DataError, match=spoil_a_late_row(job)):
        prepare(job)
    assert not Cache(Path(job["cache_dir"])).list()


def test_the_disk_must_have_room_for_all_hops_before_the_first(job, monkeypatch):
    graph = prepare(job, **{"model.order": 0})[0].graph
    free = SimpleNamespace(free=4 * graph["features"].nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: free)
    with pytest.raises(StorageError, match=r"building hop 1 .* needs .* are free. Make room"):
        prepare(job, **{"model.order": 4})
    prepare(job)


def test_the_disk_must_have_room_for_all_edges_before_they_are_parsed(
    job, small_pieces, monkeypatch
):
    small_pieces()
    spoil_a_late_row(job)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(StorageError, match=r"building the graph .* needs .* are free"):
        prepare(job)


def test_a_killed_build_goes_on_where_the_disk_had_just_room(job, small_pieces, monkeypatch):
    small_pieces()
    hop = prepare(job, **{"model.order": 0})[0].graph["features"].nbytes
    entries = Path(job["cache_dir"], "entries")

    def used():
        return sum(file.stat().st_size for file in entries.rglob("*.np?"))

    disk = used() + 3.1 * hop
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk - used()))
    (piece, *_) = interrupt_after(monkeypatch, job, 7)
    (draft := piece.parent.with_suffix(".0123abcd.partial")).mkdir()
    assert any(note.startswith("Reused 7") for note in prepare(job)[1])
    assert not draft.exists()


def test_a_small_graph_starts_no_ray(job, monkeypatch):
    monkeypatch.setattr(choose, "run_on_ray", lambda *_: pytest.fail("Ray was started"))
    assert prepare(job, **{"cluster.workers": 2})[0].outcomes["hops"] == "built"


TEXTS = st.text("01a\0", max_size=3) | st.integers(10**17 - 2, 10**19).map(str)


@given(st.lists(st.lists(TEXTS, unique=True), max_size=6))
def test_the_index_numbers_ids_as_a_dictionary_does(batches):
    index, numbers = IdIndex(pa.array([], pa.large_string())), {}
    for batch in batches:
        texts = pa.array(["cut off", *batch], pa.large_string())[1:]
        assert index.find(texts).tolist() == [numbers.get(text, -1) for text in batch]
        assert index.add(texts).tolist() == [numbers.setdefault(t, len(numbers)) for t in batch]
    assert index.ids.to_pylist() == list(numbers)


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="there is a builder for each core at most")
def test_builders_on_a_local_ray_give_the_same_entries_and_messages(job, tmp_path, monkeypatch):
    as_parquet(job)
    prepare(job, "-whole")
    monkeypatch.setenv("PYTHONPATH", ON_PATH)
    words = [f"{key}={value}" for key, value in job.items()] + ["cluster.workers=2"]

    def run():
        process, family = command.start(tmp_path, "prepare", *words)
        output, errors = process.communicate(timeout=600)
        assert not family()
        return output, errors

    output, errors = run()
    assert not errors
    assert set(re.findall(r"Pieces of the (\w+)", output)) == {"parsing", "sorting", "hop"}
    assert "without a builder" not in output
    assert digests(job["cache_dir"]) == digests(job["cache_dir"] + "-whole")
    message = spoil_a_late_row(job)
    assert re.fullmatch(f"Error: .*{message}.*\n", run()[1])
