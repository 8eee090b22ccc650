from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from distgnn.data.dataset import Dataset
from distgnn.data.formats import registry
from distgnn.data.formats.base import Source
from distgnn.errors import DataError, JobError
from tests.data.collection_samples import edge_index, stored
from tests.data.samples import find, read, small_geom_gcn, small_ogb, small_planetoid

WRITERS = {"ogb": small_ogb, "planetoid": small_planetoid, "geom-gcn": small_geom_gcn}


@pytest.mark.parametrize("format", WRITERS)
def test_format_is_detected_and_all_its_files_are_listed(tmp_path, format):
    folder = WRITERS[format](tmp_path / "tiny")
    written = {path for path in folder.rglob("*") if path.is_file()}
    (folder / "README.md").write_text("no part of the data")
    source = find(folder, name="cora")
    assert (source.name, source.format, source.task) == ("tiny", format, "node")
    assert set(source.files) == written


def test_raw_subfolder_means_the_whole_set(tmp_path, monkeypatch):
    folder = small_ogb(tmp_path / "ogbn_tiny")
    assert find(folder).name == "ogbn-tiny"
    assert find(folder / "raw") == find(folder)
    monkeypatch.chdir(folder / "raw")
    assert find(Path()) == find(Path("..")) == find(folder)


@pytest.mark.parametrize("format", ["planetoid", "geom-gcn"])
def test_pyg_layout(tmp_path, format):
    WRITERS[format](tmp_path / "tiny/raw")
    assert (find(tmp_path / "tiny").name, find(tmp_path / "tiny").format) == ("tiny", format)
    with pytest.raises(DataError, match=r"Did you mean .*tiny\?"):
        find(tmp_path)


def test_name_chooses_among_planetoid_sets_in_one_folder(tmp_path):
    small_planetoid(tmp_path, "cora")
    small_planetoid(tmp_path, "pubmed")
    assert all("pubmed" in path.name for path in find(tmp_path, "pubmed").files)
    with pytest.raises(DataError, match=r"data\.name to one of cora, pubmed"):
        find(tmp_path)


def test_paths_that_hold_no_set(tmp_path):
    (tmp_path / "a.zip").touch()
    with pytest.raises(DataError, match=r"Planetoid.*Geom-GCN.*OGB"):
        find(tmp_path)
    with pytest.raises(DataError, match="is a file"):
        find(tmp_path / "a.zip")
    with pytest.raises(DataError, match="does not exist"):
        find(tmp_path / "absent")


def test_a_new_format_needs_only_to_be_registered(tmp_path, monkeypatch):
    def recognise(path, request):
        def read():
            edges = np.loadtxt(path, np.int32)
            labels, features = np.array([0, 1, 1], np.int32), np.eye(3, dtype=np.float32)
            return Dataset(3, edges, features, labels, [4, 9], np.empty((0, 3), np.int8))

        return (
            Source(path.stem, "pairs-1", (path,), "node", read) if path.suffix == ".pairs" else None
        )

    format = SimpleNamespace(DESCRIPTION="a .pairs file", recognise=recognise)
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, format])
    (path := tmp_path / "toy.pairs").write_text("0 1\n1 2\n")
    assert edge_index(stored(tmp_path, path=path)).tolist() == [[1, 0, 2, 1], [0, 1, 1, 2]]
    path.write_text("0 1\n0 2\n")
    graph = stored(tmp_path, path=path, directed=True, label_kind="regression")
    assert edge_index(graph).tolist() == [[0, 0], [1, 2]]
    assert graph["label_values"].tolist() == [[4], [9], [9]]
    with pytest.raises(JobError, match=r"data\.weight .* no meaning for toy"):
        stored(tmp_path, path=path, weight="w")
    with pytest.raises(DataError, match=r"a \.pairs file"):
        find(tmp_path)


def test_locating_parses_nothing(tmp_path):
    files = find(small_ogb(tmp_path)).files
    for path in files:
        path.write_text("rubbish")
    assert find(tmp_path).files == files


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("harm", ["remove", "empty", "cut", "overwrite"])
def test_each_harmed_file_is_named(tmp_path, format, harm):
    for path in find(WRITERS[format](tmp_path)).files:
        if harm == "remove" and path.suffix == ".npz":
            continue  # a Geom-GCN set need not have splits
        whole = path.read_bytes()
        if harm == "remove":
            path.unlink()
        else:
            harmed = {"empty": b"", "cut": whole[:-3], "overwrite": bytes(range(256))}
            path.write_bytes(harmed[harm])
        with pytest.raises(DataError, match=path.name):
            read(tmp_path)
        path.write_bytes(whole)
