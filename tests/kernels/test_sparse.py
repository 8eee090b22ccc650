import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.kernels.adjacency import Adjacency, Operator
from distgnn.kernels.backend import reference_kernels
from tests.graphs import dense_adjacency, dense_operator, random_edges
from tests.kernels.gradients import randn


def as_dense(matrix):
    return matrix.times(torch.eye(matrix.columns, dtype=torch.float64))


@pytest.mark.parametrize("width", [1, 15, 16, 40, 47, 64, 100, 150, 256])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_product_matches_dense_at_every_tile_width(width, dtype):
    edges, x, bias = random_edges(50, 200), randn(50, width, dtype=dtype), randn(width, dtype=dtype)
    matrix = Operator(Adjacency.from_edges(edges, 50), "mean", dtype).block(np.arange(50), 0, 50)
    expected = dense_operator(dense_adjacency(edges, 50), "mean").to(dtype) @ x
    torch.testing.assert_close(matrix.times(x, bias), expected + bias)
    with reference_kernels():
        torch.testing.assert_close(matrix.times(x, bias), expected + bias)
    out = x.clone()
    matrix.add_times(x, out)
    torch.testing.assert_close(out, x + expected)


@given(st.integers(1, 30), st.integers(0, 80), st.sampled_from(["symmetric", "mean"]), st.data())
def test_any_block_and_its_transpose_match_dense(nodes, count, norm, data):
    edges = random_edges(nodes, count)
    rows = np.array(sorted(data.draw(st.sets(st.integers(0, nodes - 1)))), np.int64)
    low, high = sorted(data.draw(st.tuples(st.integers(0, nodes), st.integers(0, nodes))))
    block = Operator(Adjacency.from_edges(edges, nodes), norm, torch.float64).block(rows, low, high)
    expected = dense_operator(dense_adjacency(edges, nodes), norm)[rows, low:high]
    torch.testing.assert_close(as_dense(block), expected)
    torch.testing.assert_close(as_dense(block.transposed), expected.T)
    narrow, kept = block.without_empty_columns()
    torch.testing.assert_close(as_dense(narrow), expected[:, expected.any(0)])
    assert kept.tolist() == expected.any(0).nonzero().flatten().tolist()


def test_graphs_become_undirected_and_simple_and_weights_add_up():
    edges = np.array([[2, 0], [0, 2], [1, 1], [0, 1], [2, 0]], np.int32)
    graph = Adjacency.from_edges(edges, 4, np.array([1, 2, 9, 0.5, 4], np.float32))
    assert graph.indptr.tolist() == [0, 2, 3, 4, 4]
    assert graph.indices.tolist() == [1, 2, 0, 0]
    assert graph.weights.tolist() == [0.5, 7, 0.5, 7]
    assert graph.degrees.tolist() == [7.5, 0.5, 7, 0]
    assert Adjacency.from_edges(edges, 4).degrees.tolist() == [2, 1, 1, 0]


def test_renumbering_is_the_same_as_numbering_the_edges_anew():
    edges, order = random_edges(40, 150), np.random.default_rng(0).permutation(40)
    weights = np.arange(150, dtype=np.float32)
    expected = Adjacency.from_edges(np.argsort(order).astype(np.int32)[edges], 40, weights)
    np.testing.assert_equal(
        vars(Adjacency.from_edges(edges, 40, weights).renumbered(order)), vars(expected)
    )


def test_a_wrong_shape_does_not_reach_the_raw_loop():
    operator = Operator(Adjacency.from_edges(random_edges(9, 9), 9), "mean", torch.float64)
    with pytest.raises(ValueError, match="cannot multiply"):
        operator.block(np.arange(9), 0, 9).times(randn(5, 2))
