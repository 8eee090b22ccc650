"""PyG's usual models for Cora train unchanged, as they would in PyG, on any number of workers."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_geometric.io import read_planetoid_data
from torch_geometric.nn import GATConv, GCNConv, GraphSAGE

import distgnn
from distgnn.launch import choose
from tests.graphs import losses
from tests.models.test_pyg_layers import assert_is_pygs, build, on_data, on_edges
from tests.shared_data import shared

pytestmark = pytest.mark.slow
FEATURES, CLASSES = 1433, 7


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = GCNConv(FEATURES, 16), GCNConv(16, CLASSES)

    def forward(self, data):
        x = functional.relu(self.conv1(data.x, data.edge_index))
        x = functional.dropout(x, training=self.training)
        return functional.log_softmax(self.conv2(x, data.edge_index), dim=1)


class GAT(nn.Module):
    def __init__(self, in_channels, hidden_channels, out_channels, heads):
        super().__init__()
        self.conv1 = GATConv(in_channels, hidden_channels, heads, dropout=0.6)
        self.conv2 = GATConv(hidden_channels * heads, out_channels, concat=False, dropout=0.6)

    def forward(self, x, edge_index):
        x = functional.dropout(x, p=0.6, training=self.training)
        x = functional.elu(self.conv1(x, edge_index))
        return self.conv2(functional.dropout(x, p=0.6, training=self.training), edge_index)


every_model = pytest.mark.parametrize(
    ("kind", "args", "call"),
    [
        (GCN, {}, on_data),
        (GraphSAGE, {"hidden_channels": 16, "num_layers": 2, "dropout": 0.5}, on_edges),
        (GAT, {"hidden_channels": 8, "heads": 8}, on_edges),
    ],
    ids=["GCN", "GraphSAGE", "GAT"],
)


@pytest.fixture(scope="module")
def cora():
    data = read_planetoid_data(str(shared("planetoid/cora")), "cora")
    return data.update({"x": data.x.double()})


@every_model
def test_outputs_and_gradients_equal_pygs(cora, kind, args, call, monkeypatch):
    assert_is_pygs(build(kind, (FEATURES, CLASSES), **args), cora, call, monkeypatch)


@every_model
def test_training_is_the_same_on_any_workers(cora, kind, args, call, gloo, tmp_path, monkeypatch):
    monkeypatch.setattr(choose, "run_on_ray", lambda *given, **_: gloo.run(*given))
    runs = [
        distgnn.train(
            graph=cora,
            model={"name": kind, "args": args},
            train={"epochs": 12, "dtype": "float64", "lr": 0.01, "weight_decay": 5e-4},
            cluster={"workers": workers, "device": "cpu"},
            run_dir=str(tmp_path / str(workers)),
        )
        for workers in (1, 2, 3)
    ]
    for run in runs[1:]:
        np.testing.assert_allclose(losses(run), losses(runs[0]), rtol=0, atol=1e-8)
    with torch.no_grad():
        right = call(runs[-1].model(), cora).argmax(1) == cora.y
    assert right[cora.test_mask].double().mean() == pytest.approx(runs[-1].metrics["test"])
    assert runs[-1].metrics["test"] > 0.7
