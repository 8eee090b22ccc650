import os
import pickle

import numpy as np
import pytest
import scipy.sparse

from distgnn.errors import DataError
from tests.data.samples import FEATURES, read, small_planetoid
from tests.shared_data import shared


def test_test_rows_go_to_their_nodes_and_gaps_are_unlabelled(tmp_path):
    data = read(small_planetoid(tmp_path))
    assert data.features.tolist() == [*FEATURES[:4], [0, 0], FEATURES[5]]
    assert data.labels.tolist() == [1, 0, 1, 2, -1, 0]
    assert data.splits.tolist() == [[1, 1, 2, 3, 0, 3]]
    assert data.edges.tolist() == [[0, 1], [0, 5], [1, 0], [2, 2], [4, 3], [5, 0]]


def test_pickle_cannot_call_a_function(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (small_planetoid(tmp_path) / "ind.tiny.graph").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(DataError, match=r"ind\.tiny\.graph asks for \w+\.mkdir"):
        read(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("indices", np.array([0, 1, 0, 2]), "outside its 2 columns"),
        ("indices", np.array([0, 1, 0, -1]), "outside its 2 columns"),
        ("indices", np.array([0.0, 1, 0, 1]), "lacks"),
        ("indptr", np.array([0, 5, 4]), "row offsets"),
        ("indptr", np.array([0, 2, 9]), "row offsets"),
        ("_shape", (2, 10**9), "claims a size"),
        ("_shape", None, "lacks"),
        ("_shape", (2, 3), "has 3 columns"),
        ("data", np.array([1, 1, np.nan, 1]), "row 2: value 1 is NaN"),
    ],
)
def test_malformed_sparse_matrix(tmp_path, field, value, message):
    matrix = scipy.sparse.csr_matrix(np.ones((2, 2), np.float32))
    vars(matrix)[field] = value
    (small_planetoid(tmp_path) / "ind.tiny.tx").write_bytes(pickle.dumps(matrix, protocol=4))
    with pytest.raises(DataError, match=f"ind.tiny.tx.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("graph", {node: [node + 1] for node in range(6)}, "node 5: node 6 does not exist"),
        ("graph", dict.fromkeys(range(6), 1), "not a list"),
        ("graph", [1], "no lists of neighbours"),
        ("ty", np.array([[1, 0, 0], [0, 1, 1]]), "row 2: several classes"),
        ("ty", np.array([[1, 0, 0]]), "has 1 rows"),
        ("ty", "text", "no matrix"),
        ("test.index", b"5\n6\n", "row 2: node 6 does not exist"),
        ("test.index", b"5\n1\n", "row 2: node 1 is already in"),
        ("test.index", b"5\n5\n", "row 2: node 5 is listed twice"),
    ],
)
def test_inconsistent_content(tmp_path, suffix, content, message):
    content = content if isinstance(content, bytes) else pickle.dumps(content, protocol=4)
    (small_planetoid(tmp_path) / f"ind.tiny.{suffix}").write_bytes(content)
    with pytest.raises(DataError, match=f"ind.tiny.{suffix}.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "edges", "classes", "unlabelled"),
    [
        ("cora", (2708, 1433), 5278, 7, 0),
        ("citeseer", (3327, 3703), 4552, 6, 15),
        ("pubmed", (19717, 500), 44324, 3, 0),
    ],
)
def test_real_sets_have_their_published_counts(name, shape, edges, classes, unlabelled):
    data = read(shared(f"planetoid/{name}"))
    assert data.features.shape == shape
    assert len({frozenset(edge) for edge in data.edges.tolist() if edge[0] != edge[1]}) == edges
    assert (data.labels < 0).sum() == unlabelled
    assert np.bincount(data.splits[0])[1:].tolist() == [20 * classes, 500, 1000]
    assert np.bincount(data.labels[data.splits[0] == 1]).tolist() == [20] * classes
