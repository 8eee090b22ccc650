import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from benchmarks.tours import compare
from distgnn.data.config import DataConfig
from distgnn.data.source import locate
from distgnn.progress import Progress
from tests.data.collection_samples import edge_index, stored


def graphs_of(stored_set):
    """Each graph's nodes and its dense adjacency."""
    indices = stored_set["indices"]
    union = scipy.sparse.csr_array((np.ones(len(indices)), indices, stored_set["indptr"]))
    for nodes in map(slice, stored_set["starts"][:-1], stored_set["starts"][1:]):
        yield nodes, union[nodes, nodes].toarray()


def density(blocks):
    return np.concatenate(blocks).mean()


def test_cluster_follows_its_recipe(tmp_path):
    data, within, across = stored(tmp_path, name="cluster", max_graphs=60), [], []
    assert np.bincount(data["splits"][0]).tolist() == [0, 50, 5, 5]
    for nodes, linked in graphs_of(data):
        labels, x = data["labels"][nodes], data["features"][nodes].argmax(1)
        assert 5 <= np.bincount(labels, minlength=6).min() <= np.bincount(labels).max() <= 34
        assert sorted(x[x > 0]) == [1, 2, 3, 4, 5, 6]
        assert np.array_equal(labels[x > 0], x[x > 0] - 1)
        same = labels[:, None] == labels
        within.append(linked[np.triu(same, 1)])
        across.append(linked[~same])
    assert [density(within), density(across)] == pytest.approx([0.55, 0.25], abs=0.01)


def test_pattern_hides_the_same_patterns_in_every_part(tmp_path):
    data, found, joins = stored(tmp_path, name="pattern", max_graphs=21), [], []
    for nodes, linked in graphs_of(data):
        inside, x = data["labels"][nodes] == 1, data["features"][nodes].argmax(1)
        found.append(sorted(zip(x[inside], linked[inside][:, inside].sum(1), strict=True)))
        joins.append(linked[inside][:, ~inside].ravel())
    assert found[:3] == found[15:18] == found[18:]
    assert found[0] != found[1]
    assert density(joins) == pytest.approx(0.5, abs=0.01)


def test_fewer_graphs_are_the_start_of_each_part(tmp_path):
    configs = (DataConfig(name="cluster", max_graphs=most) for most in (3, 24))
    few, more = (locate(config, tmp_path, Progress()).read() for config in configs)
    test_start = more.collection.starts[-3]
    assert np.array_equal(few.edges[:100], more.edges[:100])
    ours = few.labels[few.collection.starts[2] :]
    assert np.array_equal(ours, more.labels[test_start : test_start + len(ours)])
    assert len(set(np.diff(few.collection.starts))) == 3


def test_tsp_marks_a_round_trip_among_nearest_neighbours(tmp_path):
    data = stored(tmp_path, name="tsp", max_graphs=3)
    points, (senders, receivers) = data["features"], edge_index(data)
    lengths = np.linalg.norm(points[senders] - points[receivers], axis=1)
    assert np.allclose(data["edge_features"][:, 0], lengths, atol=1e-6)
    for nodes, linked in graphs_of(data):
        nearest = cdist(points[nodes], points[nodes]).argsort(1)[:, 1:26]
        assert np.array_equal(np.nonzero(linked.T)[1], np.sort(nearest).ravel())
    marked = data["labels"] == 1
    tours = scipy.sparse.coo_array((marked[marked], (senders[marked], receivers[marked])))
    assert connected_components(tours)[0] == 3
    assert ((tours + tours.T).sum(1) == 2).mean() > 0.99


def test_tours_are_all_but_the_shortest():
    excess = [compare(40, seed)[0] for seed in range(3)]
    assert 0 <= min(excess) <= max(excess) < 0.005
