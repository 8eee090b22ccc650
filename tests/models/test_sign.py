import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import SIGN

from distgnn.graph import view
from distgnn.models import sign
from distgnn.models.sign import SignConfig
from tests.graphs import dense_adjacency, random_edges, view_of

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


@pytest.mark.parametrize("streamed", [False, True])
def test_runs_of_rows_and_recomputing_some_change_nothing(monkeypatch, streamed):
    model = build(layers=2, input_dropout=0.2)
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
