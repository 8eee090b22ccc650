from contextlib import nullcontext

import numpy as np
import pytest
import torch

from distgnn.graph.pairs import PairLoader, Pairs
from distgnn.graph.view import FEATURES
from distgnn.kernels.adjacency import Adjacency
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.pairs import pair_gap
from distgnn.models.links.heuristics import Heuristic, HeuristicConfig
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of
from tests.kernels.gradients import assert_near, randn, with_gradients

NODES = 200
# Node 0 is a hub, whose list is long enough to be searched rather than read.
HUB = np.array([[0, v] for v in range(1, 190)], np.int32)
EDGES = np.concatenate([HUB, random_edges(NODES, 400)])
ENDS = np.concatenate([HUB, np.random.default_rng(1).integers(NODES, size=(600, 2))])
Z = randn(NODES, 10)


@pytest.fixture(params=["whole", "with edges hidden"])
def graph_and_matrix(request):
    graph, matrix = view_of(EDGES, Z, order=1), dense_adjacency(EDGES, NODES)
    if request.param == "whole":
        return graph, matrix
    gone = EDGES[EDGES[:, 0] != EDGES[:, 1]][::3]
    graph.aggregate(FEATURES, "symmetric")  # what the whole graph has cached must not carry over
    return graph.with_edges(graph.partition.adjacency.without(gone)), matrix - dense_adjacency(
        gone, NODES
    )


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
def test_products_and_common_sums_match_dense(graph_and_matrix, kernels):
    (graph, matrix), (u, v) = graph_and_matrix, ENDS.T
    pairs = Pairs(graph, ENDS, np.arange(len(ENDS)))
    with kernels():
        actual = with_gradients(lambda z: (pairs.product(z), pairs.common_sum(z)), Z)
    assert_near(
        actual, with_gradients(lambda z: (z[u] * z[v], (matrix[u] * matrix[v]) @ z), Z), 1e-13
    )


def test_the_gap_between_two_ends_matches_torch():
    x = randn(2, 30, 4)
    assert_near(
        with_gradients(lambda x: (pair_gap(x),), x),
        with_gradients(lambda x: ((x[0] - x[1]).abs(),), x),
        1e-15,
    )


@pytest.mark.parametrize("norm", ["symmetric", "mean"])
def test_hidden_edges_leave_the_operator_and_its_degrees(graph_and_matrix, norm):
    graph, matrix = graph_and_matrix
    assert_near([graph.aggregate(FEATURES, norm)], [dense_operator(matrix, norm) @ Z], 1e-13)


def test_weights_reach_the_operator_and_leave_with_their_edge():
    edges, weights = (
        np.array([[0, 1], [1, 2], [1, 0], [2, 3]], np.int32),
        np.array([1, 2, 4, 8], np.float32),
    )
    adjacency, x = Adjacency.from_edges(edges, 4, weights), randn(4, 3)
    matrix = torch.tensor([[0, 5, 0, 0], [5, 0, 0, 0], [0, 0, 0, 8], [0, 0, 8, 0]]).double()
    graph = view_of(edges, x).with_edges(adjacency.without(np.array([[2, 1]])))
    assert_near([graph.aggregate(x, "symmetric")], [dense_operator(matrix, "symmetric") @ x], 1e-13)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("aa", "adamic_adar_index"), ("ra", "resource_allocation_index"), ("cn", None)],
)
def test_baselines_match_networkx(name, oracle):
    import networkx

    ends = ENDS[ENDS[:, 0] != ENDS[:, 1]]
    theirs = networkx.from_numpy_array(dense_adjacency(EDGES, NODES).numpy())
    if oracle:
        expected = [score for _, _, score in getattr(networkx, oracle)(theirs, ends.tolist())]
    else:
        expected = [len(list(networkx.common_neighbors(theirs, u, v))) for u, v in ends]
    graph = view_of(EDGES, Z)
    scores = Heuristic(HeuristicConfig(name=name))(graph)(PairLoader(graph, 5)(ends))
    np.testing.assert_allclose(scores, expected, atol=1e-12)
