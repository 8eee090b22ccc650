import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import SIGN

from distgnn.graph import view
from distgnn.models import sign
from distgnn.models.layers.lrga import measure_contexts
from distgnn.models.sign import SignConfig
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of

NODES, ORDER = 50, 2
EDGES = random_edges(NODES, 120)
FEATURES = torch.randn(NODES, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def build(**settings):
    torch.manual_seed(0)
    return SignConfig(name="sign", order=ORDER, hidden=8, **settings).build(5, 3).double()


def with_gradients(model, outputs):
    return outputs, torch.autograd.grad(outputs.sin().sum(), list(model.parameters()))


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("layers", [1, 2])
def test_it_matches_plain_layers_on_pygs_hops(layers, cached):
    index = (dense_adjacency(EDGES, NODES) + torch.eye(NODES)).nonzero().T
    weights = torch.ones(index.shape[1], dtype=torch.float64)
    data = SIGN(ORDER)(Data(x=FEATURES, edge_index=index, edge_weight=weights))
    model, results = build(layers=layers, dropout=0), []
    for branch, h in zip(model.branches, [data.x, data.x1, data.x2], strict=True):
        for layer in branch.layers:
            h = layer(h).relu()
        results.append(h)
    expected = model.join(torch.cat(results, dim=1))
    if layers == 2:
        expected = model.head[0](expected.relu())
    ours = model(view_of(EDGES, FEATURES, ORDER * cached))
    torch.testing.assert_close(
        with_gradients(model, ours), with_gradients(model, expected), rtol=0, atol=1e-12
    )


def with_dense_attention(model, attended):
    """The outputs of every node, where each attends to the nodes `attended`."""
    operator = dense_operator(dense_adjacency(EDGES, NODES), "symmetric")
    hops = []
    for power, branch in enumerate(model.branches):
        h = operator.matrix_power(power) @ FEATURES
        hops.append(branch.layers[1](branch.layers[0](h).relu()).relu())
    hops, (for_hop, for_own) = torch.stack(hops), model.hop_attention.scores
    weights = torch.nn.functional.leaky_relu(hops @ for_hop + hops[0] @ for_own, 0.2).softmax(0)
    h = model.join((weights[..., None] * hops).sum(0))
    for layer in model.head:
        u, v, z, t = layer.maps(x := h.relu()).relu().chunk(4, dim=1)
        attention = u @ v[attended].T
        attention = attention / (attention[attended].sum(1).mean() + 1e-6)
        new = layer.mix(torch.cat([attention @ z[attended], t, x], dim=1))
        h = new if layer is model.head[-1] else h + new
    return h


def test_lrga_attends_to_a_steps_nodes_and_then_to_all_training_nodes(monkeypatch):
    monkeypatch.setattr(sign, "_VALUES_AT_ONCE", 7 * 8)
    model = build(layers=2, dropout=0, hop_attention=True, lrga_rank=4)
    graph, training, few = view_of(EDGES, FEATURES, ORDER), np.arange(0, NODES, 2), np.arange(3)
    expected = with_dense_attention(model, training)
    torch.testing.assert_close(
        with_gradients(model, model(graph.restrict(training))),
        with_gradients(model, expected[training]),
        rtol=0,
        atol=1e-12,
    )
    with torch.no_grad():
        measure_contexts(model.eval(), graph.restrict(training))
        torch.testing.assert_close(model(graph), expected, rtol=0, atol=1e-12)
        torch.testing.assert_close(model(graph.restrict(few)), expected[few], rtol=0, atol=1e-12)
    assert (expected - with_dense_attention(model, few)).abs().max() > 1e-4


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("attention", [{}, {"hop_attention": True, "lrga_rank": 4}])
def test_runs_of_rows_and_recomputing_some_change_nothing(monkeypatch, streamed, attention):
    model = build(layers=2, input_dropout=0.2, **attention)
    expected = with_gradients(model, model(view_of(EDGES, FEATURES, ORDER)))
    monkeypatch.setattr(sign, "_VALUES_AT_ONCE", 7 * 8)
    monkeypatch.setattr(view, "_STREAMED_HOP_BYTES", 2000)
    monkeypatch.setattr(view, "device_budget", lambda _: 0 if streamed else None)
    model.checkpoint_share = 0.5
    ours = with_gradients(model, model(view_of(EDGES, FEATURES, ORDER)))
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("inputs", "outputs", "published"), [(128, 40, 3_566_128), (100, 47, 3_483_703)]
)
def test_it_has_the_size_of_the_leaderboards_entry(inputs, outputs, published):
    model = SignConfig(name="sign", order=5, layers=2, hidden=512).build(inputs, outputs)
    slopes_of_prelu = 8
    assert sum(p.numel() for p in model.parameters()) == published - slopes_of_prelu
