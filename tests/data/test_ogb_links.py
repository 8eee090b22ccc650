import os
import shutil

import numpy as np
import pytest

from distgnn.data.formats.numeric_text import read_integers
from distgnn.errors import DataError
from tests.data.samples import EDGES, FEATURES, find, read
from tests.data.writers import write_ogb_links, write_torch_file
from tests.shared_data import shared

HELD_OUT = {
    "valid": [[0, 2], [5, 1]],
    "valid_negatives": [[0, 3]],
    "test": [[1, 2]],
    "test_negatives": [[0, 4], [0, 5], [1, 3]],
}


def small(folder, **changes):
    return write_ogb_links(folder, **({"nodes": 6, "train": EDGES} | HELD_OUT | changes))


def test_weighted_repeats_are_kept_as_listed(tmp_path):
    small(tmp_path, features=FEATURES, weights=[1, 2, 3, 4, 5], valid_weights=[6, 7], split="time")
    source = find(tmp_path)
    data = source.read()
    assert source.task == "link"
    assert {path.name for path in source.files} == {
        *("num-node-list.csv.gz", "node-feat.csv.gz", "train.pt", "valid.pt", "test.pt")
    }
    assert (data.edges.tolist(), data.features.tolist()) == (EDGES, FEATURES)
    assert (data.weights.tolist(), data.links.valid_weights.tolist()) == ([1, 2, 3, 4, 5], [6, 7])
    assert {name: getattr(data.links, name).tolist() for name in HELD_OUT} == HELD_OUT
    assert (data.edges.dtype, data.weights.dtype) == (np.int32, np.float32)
    assert (data.labels.tolist(), data.classes, data.splits.shape) == ([-1] * 6, [], (0, 6))


def test_without_features_or_weights(tmp_path):
    data = read(small(tmp_path / "ddi"))
    assert (data.features.shape, data.notes) == ((6, 0), [])
    assert data.weights is None and data.links.valid_weights is None
    assert "no features" in read(small(tmp_path / "ppa", split="throughput")).notes[0]


def test_split_folder_decides_metrics_and_format(tmp_path):
    expected = {
        "throughput": ["hits@100"],
        "time": ["hits@50", "hits@10"],
        "target": ["hits@20"],
        "mine": ["hits@100"],
    }
    sources = {split: find(small(tmp_path / split, split=split)) for split in expected}
    assert {split: source.read().links.metrics for split, source in sources.items()} == expected
    assert len({source.format for source in sources.values()}) == len(expected)


def test_two_split_folders_are_ambiguous(tmp_path):
    with pytest.raises(DataError, match=r"several link splits \(target, time\)"):
        find(small(small(tmp_path), split="time"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": [[0, 1], [2**32, 1]]}, "train.pt, 'edge', row 2: node 4294967296 does not"),
        ({"test_negatives": [[0, -1]]}, "test.pt, 'edge_neg', row 1: node -1 does not exist"),
        ({"valid": [[0, 1, 2], [3, 4, 5]]}, r"valid.pt: 'edge' is int64 of shape \[2, 3\]"),
        ({"valid": [[0, 1.5]]}, "valid.pt: 'edge' is float64"),
        ({"test": []}, "test.pt: 'edge' is empty"),
        ({"valid_negatives": None}, "valid.pt has no array 'edge_neg'"),
        ({"weights": [1, 2]}, "one number for each of the 5 edges"),
        ({"weights": [1, 2, np.nan, 4, 5]}, "train.pt, 'weight', row 3: found nan"),
        ({"valid_weights": [1, -2]}, "valid.pt, 'weight', row 2: found -2"),
        ({"features": FEATURES[:5]}, "node-feat.csv.gz has 5 rows"),
        ({"nodes": 2 * 10**9}, "declares 2,000,000,000 nodes"),
    ],
)
def test_inconsistent_content(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        read(small(tmp_path, **changes))


def test_cut_or_missing_file_is_named(tmp_path):
    path = small(tmp_path) / "split/target/valid.pt"
    whole = path.read_bytes()
    for length in range(0, len(whole), 23):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=r"valid\.pt is (empty|truncated|damaged)"):
            read(tmp_path)
    path.unlink()
    with pytest.raises(DataError, match=r"valid\.pt is missing"):
        find(tmp_path)


def test_torch_file_cannot_call_a_function(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    write_torch_file(small(tmp_path) / "split/target/test.pt", {"edge": MakesFolder()})
    with pytest.raises(DataError, match="more than arrays of numbers"):
        read(tmp_path)
    assert not (tmp_path / "made").exists()


def test_real_ddi_has_its_published_counts(tmp_path):
    real = shared("ogb-partial/ogbl_ddi")
    edges = read_integers(real / "raw/edge.csv.gz", width=2)
    write_torch_file(tmp_path / "split/target/train.pt", {"edge": edges})
    (tmp_path / "raw").symlink_to(real / "raw")
    for path in (real / "split/target").iterdir():
        shutil.copyfile(path, tmp_path / "split/target" / path.name)
    data = read(tmp_path)
    assert (data.nodes, len(data.edges)) == (4267, 1_067_911)
    sizes = [len(getattr(data.links, name)) for name in HELD_OUT]
    assert sizes == [133_489, 101_882, 133_489, 95_599]
