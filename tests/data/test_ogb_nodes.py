import shutil

import numpy as np
import pytest

from distgnn.errors import DataError
from tests.data.samples import CODES, EDGES, FEATURES, find, read, small_ogb
from tests.data.writers import write_table
from tests.shared_data import shared


@pytest.mark.parametrize("suffix", [".csv.gz", ".csv"])
def test_reads_what_was_written(tmp_path, suffix):
    data = read(small_ogb(tmp_path, suffix=suffix))
    assert (data.nodes, data.classes, data.notes) == (6, [3, 7, 10], [])
    assert data.edges.tolist() == EDGES
    assert data.features.tolist() == FEATURES
    assert data.labels.tolist() == [1, 0, 1, 2, 0, 0]
    assert data.splits.tolist() == [CODES]
    arrays = (data.edges, data.features, data.labels, data.splits)
    assert [array.dtype for array in arrays] == [np.int32, np.float32, np.int32, np.int8]


@pytest.mark.parametrize("last", ["nan\n", "\n", "\n\n\n"])
def test_unlabelled_last_node(tmp_path, last):
    small_ogb(tmp_path, suffix=".csv")
    (tmp_path / "raw/node-label.csv").write_text("7\n3\n7\n10\n3\n" + last)
    assert read(tmp_path).labels.tolist() == [1, 0, 1, 2, 0, -1]


def test_graph_without_edges(tmp_path):
    assert read(small_ogb(tmp_path, edges=[], suffix=".csv")).edges.shape == (0, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [[0, 1], [2, 6]]}, "edge.csv.gz, row 2: node 6 does not exist"),
        ({"edges": [[-1, 1]]}, "edge.csv.gz, row 1: node -1 does not exist"),
        ({"features": [*FEATURES[:5], [1, np.nan]]}, "node-feat.csv.gz, row 6: value 2 is NaN"),
        ({"features": [[1e39, 0], *FEATURES[1:]]}, "node-feat.csv.gz, row 1: value 1 is infinite"),
        ({"labels": [0, 1, 0, 1, 0]}, "node-label.csv.gz has 5 rows"),
        ({"labels": [0, 1, 0, 1, 0, 1, 0]}, "node-label.csv.gz has 7 rows"),
        ({"labels": [0, 1, 0.5, 1, 0, 1]}, "node-label.csv.gz, row 3: found 0.5"),
        ({"labels": [None] * 6}, "node-label.csv.gz holds no label"),
        ({"labels": [0, 1, None, 1, 0, 1]}, "test.csv.gz, row 2: node 2 .* has no label"),
        ({"valid": [1, 6]}, "valid.csv.gz, row 2: node 6 does not exist"),
        ({"valid": [1, 3]}, "valid.csv.gz, row 2: node 3 is in both the train and the valid"),
        ({"valid": [1, 5, 1]}, "valid.csv.gz, row 3: node 1 is listed twice"),
        ({"valid": []}, "valid.csv.gz: the valid part is empty"),
    ],
)
def test_inconsistent_content(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        read(small_ogb(tmp_path, **changes))


@pytest.mark.parametrize(
    ("stem", "rows", "message"),
    [
        ("edge", EDGES[:4], "edge.csv.gz has 4 rows, but num-edge-list.csv.gz calls for 5"),
        ("node-feat", FEATURES[:4], "node-feat.csv.gz has 4 rows, but num-node-list"),
        ("num-edge-list", [2 * 10**9], "calls for 2,000,000,000"),
        ("num-node-list", [2 * 10**9], "calls for 2,000,000,000"),
        ("num-node-list", [3, 3], "lists 2 graphs"),
        ("num-node-list", [-6], "expected a count"),
    ],
)
def test_counts_must_agree(tmp_path, stem, rows, message):
    write_table(small_ogb(tmp_path) / f"raw/{stem}.csv.gz", rows)
    with pytest.raises(DataError, match=message):
        read(tmp_path)


def test_stand_in_is_noted_and_listed(tmp_path):
    marker = small_ogb(tmp_path) / "STAND_IN.txt"
    marker.write_text("Generated:\nfeatures.\n")
    assert marker in find(tmp_path).files
    [note] = read(tmp_path).notes
    assert note.startswith("Stand-in") and note.endswith("Generated: features.")


def test_each_split_folder_is_a_split(tmp_path):
    small_ogb(tmp_path)
    for node, part in enumerate(("test", "valid", "train")):
        write_table(tmp_path / f"split/another/{part}.csv", [node])
    assert read(tmp_path).splits.tolist() == [[3, 2, 1, 0, 0, 0], CODES]
    shutil.rmtree(tmp_path / "split")
    assert read(tmp_path).splits.shape == (0, 6)
    assert "split at random" in read(tmp_path).notes[0]


def test_real_arxiv_has_its_published_counts(tmp_path):
    real = shared("ogb-partial/ogbn_arxiv")
    (tmp_path / "raw").mkdir()
    for path in [real / "split", *(real / "raw").iterdir()]:
        (tmp_path / path.relative_to(real)).symlink_to(path)
    (tmp_path / "raw/node-feat.csv").write_text("0\n" * 169_343)
    data = read(tmp_path)
    assert (data.nodes, len(data.edges), len(data.classes)) == (169_343, 1_166_243, 40)
    assert np.bincount(data.splits[0]).tolist() == [0, 90_941, 29_799, 48_603]
