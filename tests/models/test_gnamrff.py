import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgnn.graph import view
from distgnn.models.gnamrff import GnamrffConfig
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of
from tests.kernels.gradients import assert_near, gradients, randn

NODES, WIDTH, ORDER = 80, 7, 4
EDGES, X = random_edges(NODES, 200), randn(NODES, WIDTH, dtype=torch.float32)


def model_for(basis="adjacency", seed=0):
    torch.manual_seed(seed)
    model = GnamrffConfig(
        name="gnamrff", order=ORDER, frequencies=50, bandwidth=1.5, filter=basis
    ).build(WIDTH, 3)
    model.free_w.data.normal_()
    model.alpha.data.normal_(std=0.3)
    return model


@pytest.mark.parametrize("basis", ["adjacency", "laplacian"])
def test_matches_algorithm_1_in_float32(basis):
    model = model_for(basis)
    shift = dense_operator(dense_adjacency(EDGES, NODES), "symmetric")
    if basis == "laplacian":
        shift = torch.eye(NODES) - shift
    filtered = sum(model.alpha[h] * shift.matrix_power(h) @ X.double() for h in range(ORDER + 1))
    expected = sum(
        math.sqrt(2 / 50)
        * torch.cos(filtered[:, [k]] * model.a[k] + model.b[k])
        @ model.w[k].double()
        for k in range(WIDTH)
    )
    actual, inputs = model(view_of(EDGES, X, ORDER)), list(model.parameters())
    assert_near(
        [actual, *gradients([actual], inputs)], [expected, *gradients([expected], inputs)], 1e-4
    )


def test_has_the_papers_parameters_and_can_reach_every_w():
    model = GnamrffConfig(name="gnamrff", order=3, frequencies=5).build(4, 1)
    assert sum(p.numel() for p in model.parameters()) == 4 * 5 + 3 + 1
    jacobian = [
        torch.autograd.grad(model.w.flatten()[i], model.free_w)[0].flatten() for i in range(20)
    ]
    assert torch.linalg.matrix_rank(torch.stack(jacobian)) == 20


@given(st.permutations(range(NODES)))
def test_is_permutation_equivariant(order):
    model, renamed = model_for(), np.argsort(order).astype(np.int32)[EDGES]
    expected = model(view_of(EDGES, X, ORDER))[order]
    assert_near([model(view_of(renamed, X[order], ORDER))], [expected], 1e-5)


def test_loading_weights_replaces_the_tabulated_waves():
    graph, model, other = view_of(EDGES, X, ORDER), model_for(), model_for(seed=1)
    model(graph)
    model.load_state_dict(other.state_dict())
    assert torch.equal(model(graph), other(graph))


@torch.no_grad()
def test_streaming_the_hops_changes_nothing(monkeypatch):
    expected = model_for()(view_of(EDGES, X, ORDER))
    monkeypatch.setattr(view, "_RESIDENT_HOP_BYTES", 0)
    monkeypatch.setattr(view, "_STREAMED_HOP_BYTES", 1000)
    monkeypatch.setattr("distgnn.graph.hops._MAPPED_BYTES", 0)
    graph = view_of(EDGES, X, ORDER)
    assert len(list(graph.hop_stacks(ORDER))) > 5
    assert_near([model_for()(graph)], [expected], 1e-6)
