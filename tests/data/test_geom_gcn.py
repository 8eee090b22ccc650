import numpy as np
import pytest

from distgnn.data.formats.geom_gcn import EDGES as EDGE_FILE
from distgnn.data.formats.geom_gcn import NODES as NODE_FILE
from distgnn.errors import DataError
from tests.data.samples import CODES, EDGES, FEATURES, PARTS, read, small_geom_gcn
from tests.shared_data import shared


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n\r\n",
        lambda text: text.partition(b"\n")[2],
    ],
    ids=["as published", "from Windows", "without header"],
)
def test_rows_are_put_in_node_order(tmp_path, resave):
    small_geom_gcn(tmp_path, order=[3, 0, 5, 1, 2, 4])
    for name in (NODE_FILE, EDGE_FILE):
        (tmp_path / name).write_bytes(resave((tmp_path / name).read_bytes()))
    data = read(tmp_path)
    assert data.features.tolist() == FEATURES
    assert data.edges.tolist() == EDGES
    assert (data.labels.tolist(), data.classes) == ([1, 0, 1, 2, 0, 0], [3, 7, 10])
    assert data.splits.tolist() == [CODES]


def test_splits_are_in_numeric_order_and_a_gap_is_named(tmp_path):
    folder = small_geom_gcn(tmp_path / "web", splits=[PARTS] * 10 + [([5], [4], [3])])
    assert read(folder).splits.tolist() == [CODES] * 10 + [[0, 0, 0, 3, 2, 1]]
    (folder / "web_split_0.6_0.2_4.npz").unlink()
    with pytest.raises(DataError, match=r"web_split_0\.6_0\.2_4\.npz is missing"):
        read(folder)


@pytest.mark.parametrize(("count", "note"), [(0, "split at random"), (9, "has 9 split files")])
def test_too_few_splits_are_noted(tmp_path, count, note):
    data = read(small_geom_gcn(tmp_path, splits=[PARTS] * count))
    assert data.splits.shape == (count, 6)
    assert note in data.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [[0, 1], [6, 0]]}, "edges.txt, row 3: node 6 does not exist"),
        ({"edges": []}, "edges.txt lists no edge"),
        ({"order": [0, 1, 2, 3, 4, 1]}, "label.txt, row 7: node 1 is listed twice"),
        ({"order": [0, 1, 2, 3, 5]}, "label.txt, row 6: node 5 does not exist"),
        ({"order": [0, 1, 2, 3, 4]}, r"train_mask has shape \(6,\), but .* lists 5 nodes"),
        ({"features": [*FEATURES[:5], [1]]}, "label.txt, row 7: expected 2 value"),
        ({"features": [[np.inf, 1], *FEATURES[1:]]}, "label.txt, row 2: value 1 is infinite"),
        ({"labels": ["", 1, 0, 1, 0, 1]}, "train_mask: node 0 .* has no label"),
        ({"splits": [([0], [1], [1])]}, "test_mask: node 1 is in both the valid and the test"),
    ],
)
def test_inconsistent_content(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        read(small_geom_gcn(tmp_path, **changes))


def test_real_cornell_has_its_published_counts():
    data = read(shared("geom-gcn/cornell"))
    assert (data.features.shape, len(data.classes), data.notes) == ((183, 1703), 5, [])
    assert len({frozenset(edge) for edge in data.edges.tolist() if edge[0] != edge[1]}) == 277
    assert [np.bincount(split).tolist() for split in data.splits] == [[0, 87, 59, 37]] * 10
