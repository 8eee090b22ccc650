"""Each Triton kernel against its reference, in Triton's interpreter."""

import numpy as np
import pytest
import torch

from distgnn.kernels.additive import ShapeFunctions, literal
from distgnn.kernels.adjacency import Adjacency, Operator
from distgnn.kernels.attention import attended_mean
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gated import gated_mean
from distgnn.kernels.gpu import matmul
from distgnn.kernels.gpu.norm import TritonPasses
from distgnn.kernels.lowrank import attention_maps
from distgnn.kernels.norm import (
    Population,
    drop,
    norm_relu_dropout,
    recomputing_norms,
    relu_dropout,
)
from distgnn.kernels.random import Dropout, random_bits
from tests.graphs import dense_adjacency, dense_operator, random_edges
from tests.kernels.gradients import assert_near, randn, with_gradients

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize("programs", [1, 1024])
@pytest.mark.parametrize(
    "shape", [(0, 3, 5, 2), (1, 1, 1, 1), (130, 2, 37, 19), (5, 9, 7, 40), (9, 1, 33, 256)], ids=str
)
def test_shape_functions_match_the_formula(monkeypatch, shape, programs):
    monkeypatch.setattr("distgnn.kernels.gpu.additive._ENOUGH_PROGRAMS", programs)
    n, d, m, c = shape
    x, a, b, w = 3 * randn(d, n).T, randn(d, m, seed=1), randn(d, m, seed=2), randn(d, m, c)
    actual = with_gradients(ShapeFunctions(a.float(), b.float()), x.float(), w.float())
    assert "PolynomialSum" in actual[0].grad_fn.name()
    assert_near(actual, with_gradients(lambda x, w: literal(x, a, b, w), x, w), 1e-5)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_only(value):
    x, a, w = (randn(*shape).float() for shape in [(3, 4), (4, 5), (4, 5, 2)])
    x[1, 0] = value
    assert ShapeFunctions(a, a)(x, w).isnan().any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("passes", ["triton", "torch"])
@pytest.mark.parametrize("relu_first", [False, True])
@pytest.mark.parametrize(
    ("rows", "width", "training"), [(0, 4, True), (33, 1, False), (270, 5, True), (7, 70, True)]
)
def test_norm_matches_its_reference(monkeypatch, passes, relu_first, rows, width, training):
    monkeypatch.setattr("distgnn.kernels.norm.triton_serves", lambda *_: passes == "triton")
    given = randn(width, rows).T * 2 + 1, randn(width), randn(width, seed=1)
    running, dropout = (
        (randn(width, seed=2), randn(width).exp()),
        Dropout(0.3, 5, torch.arange(rows)),
    )

    def norm(x, weight, bias):
        moments = tuple(moment.to(x.dtype) for moment in running)
        statistics = Population(max(rows, 1), lambda sums: sums) if training else moments
        y, used = norm_relu_dropout(x, weight, bias, statistics, dropout, relu_first)
        moments_used.append(used)
        return y

    moments_used = []
    actual = with_gradients(norm, *(x.float() for x in given))
    assert type(actual[0].grad_fn.passes).__name__ == f"{passes.title()}Passes"
    with reference_kernels():
        assert_near(actual, with_gradients(norm, *given), 1e-5)
    assert_near(*moments_used, 1e-6)


def test_the_variance_survives_a_large_mean():
    x, ones = (randn(200, 2) + 3000).float(), torch.ones(2)
    everyone, keep = Population(200, lambda sums: sums), Dropout(0, 0, torch.arange(200))
    _, (_, variance) = norm_relu_dropout(x, ones, ones, everyone, keep)
    assert_near([variance], [x.double().var(0, correction=0)], 1e-6)


@pytest.mark.parametrize(("rate", "key"), [(0, 0), (0.1, 1), (0.5, 2**31), (0.9, 2**32 - 1)])
def test_masks_are_those_of_the_cpu_to_the_bit(rate, key):
    dropout = Dropout(rate, key, torch.arange(40) * (2**28 + 1))
    kept = random_bits(key, dropout.ids, 70) >= dropout.threshold
    assert torch.equal(relu_dropout(torch.ones(40, 70), dropout) > 0, kept)
    held = Dropout(rate, 7, dropout.ids, torch.tensor(dropout.keys))
    assert torch.equal(relu_dropout(torch.ones(40, 70), held) > 0, kept)
    x = randn(40, 70).float()
    actual = with_gradients(lambda x: relu_dropout(x, dropout), x)
    assert isinstance(actual[0].grad_fn.passes, TritonPasses)
    assert_near(actual, with_gradients(lambda x: dropout.reference(x.relu()), x), 0)
    assert_near(
        with_gradients(lambda x: drop(x, dropout), x), with_gradients(dropout.reference, x), 0
    )


def test_nan_is_not_swallowed():
    x = torch.full((3, 8), torch.nan)
    assert relu_dropout(x, Dropout(0.5, 1, torch.arange(3))).isnan().all()


def test_the_norms_result_is_not_stored():
    x, ones = randn(9, 3).float().requires_grad_(), torch.ones(3)
    with recomputing_norms():
        y, _ = norm_relu_dropout(x, ones, ones, (ones, ones), Dropout(0.5, 1, torch.arange(9)))
        again = y.square().grad_fn._saved_self
    assert torch.equal(again, y)
    assert again.data_ptr() != y.data_ptr()


def assert_matches_reference(function, *inputs):
    actual = with_gradients(function, *(x.float() for x in inputs))
    with reference_kernels():
        assert_near(actual, with_gradients(function, *(x.float().double() for x in inputs)), 1e-5)
    return actual[0].grad_fn


@pytest.mark.parametrize("spread", [0.01, 1, 50])
def test_shape_functions_hold_for_near_values_and_far_ones(spread):
    x, a, b, w = spread * randn(20, 34), randn(34, 9) / 3, randn(34, 9, seed=2), randn(34, 9, 3)
    x, a, b, w = (tensor.float() for tensor in (x, a, b, w))
    expected = with_gradients(
        lambda x, w: literal(x, a.double(), b.double(), w), x.double(), w.double()
    )
    assert_near(with_gradients(ShapeFunctions(a, b), x, w), expected, 1e-5)


@pytest.mark.parametrize("width", [1, 6, 47, 132])
def test_aggregation_matches_a_dense_product_with_hubs_and_empty_rows(monkeypatch, width):
    monkeypatch.setattr("distgnn.kernels.gpu.spmm._LONGEST", 3)
    edges, x, bias = random_edges(14, 20), randn(20, width + 2).float()[:, 2:], randn(width).float()
    matrix = Operator(Adjacency.from_edges(edges, 20), "mean", torch.float32).block(
        np.arange(20), 0, 20
    )
    dense = dense_operator(dense_adjacency(edges, 20), "mean")
    assert np.diff(matrix.indptr).max() > 3 and np.diff(matrix.indptr).min() == 0
    out = matrix.times(x, bias)
    assert_near([out], [dense @ x.double() + bias], 1e-6)
    assert matrix.transposed.add_times(x, out) is out
    assert_near([out], [(dense + dense.T) @ x.double() + bias], 1e-6)
    assert list(matrix._in_triton) == [x.device]


@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 1, 1), (140, 50, 47), (70, 33, 150)])
def test_products_on_tensor_cores_match_float64(rows, depth, width):
    a, b = randn(rows, 2 * depth).float()[:, depth:], randn(width, depth, seed=1).float().T
    whole, bias = torch.ones(rows, width + 3), randn(width).float()
    out = whole[:, 2:-1]
    matmul.product_into(out, a, b, bias, False)
    matmul.product_into(out, a, b, None, True)
    expected = 2 * a.double() @ b.double() + bias
    assert_near([out, matmul.inner_product(a, out)], [expected, a.double().T @ expected], 1e-6)
    assert whole[:, [0, 1, -1]].eq(1).all()


@pytest.mark.parametrize("rank", [1, 17])
def test_low_rank_attention_matches_its_reference(monkeypatch, rank):
    monkeypatch.setattr("distgnn.kernels.lowrank._GPU_ROWS_AT_ONCE", 25)
    given = randn(40, 5), randn(4 * rank, 5), randn(4 * rank)
    assert "AttentionMaps" in assert_matches_reference(attention_maps, *given).name()


def edge_lists():
    """Into 6 nodes, from those and from 3 halo nodes."""
    sources = np.int32([1, 2, 7, 0, 0, 1, 4, 5, 6, 7, 8, 3, 8])
    return EdgeLists(np.int64([0, 3, 4, 4, 11, 12, 13]), sources, 9)


@pytest.mark.parametrize(("heads", "each"), [(1, 1), (3, 5), (2, 70)])
def test_edge_attention_matches_its_reference(heads, each):
    lists, maps = edge_lists(), 3 * randn(9, heads * (each + 2))
    backward = assert_matches_reference(lambda maps: attended_mean(lists, maps, heads), maps)
    assert backward.name() == "AttendedMeanBackward"


@pytest.mark.parametrize("used", [slice(0, 1), slice(1, 2), slice(0, 2)], ids=str)
@pytest.mark.parametrize("width", [1, 70])
def test_edge_gates_match_their_reference(width, used):
    def gated(maps, edges):
        return gated_mean(edge_lists(), maps, edges.clone())[used]

    backward = assert_matches_reference(gated, randn(9, 4 * width), randn(13, width))
    assert backward.name() == "GatedMeanBackward"
