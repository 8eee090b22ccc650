"""What a PyG script has around its layers: its `Data`, and the way in which its model ends."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCNConv
from torch_geometric.utils import add_self_loops

import distgnn
from tests.graphs import dense_adjacency, random_edges

NODES = 60
_RANDOM = torch.Generator().manual_seed(0)
X = torch.randn(NODES, 3, generator=_RANDOM) * torch.tensor([1, 1, 300.0])
NUMBERS = 50 + 9 * torch.randn(NODES, generator=_RANDOM)
CLASSES, FLAGS = torch.arange(NODES) % 3, torch.arange(NODES) % 2
BOTH_WAYS = dense_adjacency(random_edges(NODES, 150), NODES).nonzero().T
ONE_WAY = BOTH_WAYS[:, BOTH_WAYS[0] < BOTH_WAYS[1]]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gcn(end=lambda x: x, width=None):
    class Net(nn.Module):
        def __init__(self, in_channels, out_channels):
            super().__init__()
            self.conv = GCNConv(in_channels, width or out_channels)

        def forward(self, x, edge_index, edge_weight=None):
            return end(self.conv(x / 100, edge_index, edge_weight))

    return Net


def train(model, y=CLASSES, data=None, **fields):
    graph = Data(**{"x": X, "y": y, "edge_index": BOTH_WAYS} | fields)
    return graph, distgnn.train(graph=graph, model=model, data=data or {}, train={"epochs": 2})


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"edge_index": ONE_WAY},
        {"edge_weight": BOTH_WAYS.sum(0) + 1.0},
        {"edge_weight": BOTH_WAYS[0] + 1.0},
        {"edge_attr": BOTH_WAYS.sum(0)[:, None] + 1.0},
    ],
    ids=["unscaled", "directed", "weighted", "weighted by direction", "edge_attr"],
)
def test_a_data_reaches_the_model_as_it_is(fields):
    graph, run = train(gcn(), **fields)
    weights = graph.edge_attr[:, 0] if "edge_attr" in fields else graph.edge_weight
    expected = run.model()(X, graph.edge_index, weights).softmax(1).detach()
    for given in (None, graph):
        found = run.predict(given, probabilities=True).filter(like="probability")
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_edge_features_are_not_dropped_unasked():
    features = torch.ones(BOTH_WAYS.shape[1], 4)
    with pytest.raises(distgnn.DistgnnError, match="edge_attr has 4 columns"):
        train(gcn(), edge_attr=features)
    _, without = train(gcn(), data={"weight": None}, edge_attr=features)
    assert without.run_dir == train(gcn())[1].run_dir


def test_what_does_not_reach_the_model_is_named(caplog):
    train(gcn(), edge_index=add_self_loops(BOTH_WAYS, num_nodes=NODES)[0])
    assert "does not get the PyG graph's 60 self-loops" in caplog.text
    with pytest.raises(distgnn.DistgnnError, match="Leave out ToSparseTensor"):
        train(gcn(), edge_index=None, adj_t=torch.eye(NODES).to_sparse())
    with pytest.raises(distgnn.DistgnnError, match=r"Give its graph: dataset\[0\]"):
        distgnn.train(graph=KarateClub(), model=gcn())


def test_a_copy_of_a_trained_module_forgets_its_graph():
    trained = GCNConv(3, 3, cached=True)
    trained(X, BOTH_WAYS)
    _, run = train(lambda: copy.deepcopy(trained), edge_index=ONE_WAY)
    expected = run.model()(X, ONE_WAY).softmax(1).amax(1).detach()
    np.testing.assert_allclose(run.predict().confidence, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("end", [lambda x: x, torch.squeeze])
def test_one_logit_serves_two_classes(end):
    _, run = train(gcn(end, 1), FLAGS)
    expected = run.model()(X, BOTH_WAYS).flatten().sigmoid().detach()
    np.testing.assert_allclose(run.predict().score, expected, rtol=0, atol=1e-6)


def test_a_module_for_a_numeric_label_answers_in_its_units():
    _, run = train(gcn(lambda x: x.squeeze(-1)), NUMBERS)
    found = run.model()(X, BOTH_WAYS).detach()
    np.testing.assert_allclose(found, run.predict().prediction, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (gcn(lambda x: x.softmax(1)), CLASSES, "ends in softmax, but must return logits"),
        (gcn(lambda x: x.sigmoid().view(-1), 1), FLAGS, "ends in sigmoid"),
        (gcn(lambda x: x.relu().squeeze(1)), NUMBERS, "ends in relu, which is never negative"),
        (gcn(width=1), torch.stack([FLAGS, CLASSES // 2], 1), "there are two labels"),
        (gcn(width=1), CLASSES, r"shape \[nodes, 3\]"),
    ],
    ids=["softmax", "sigmoid", "relu", "two labels", "three classes"],
)
def test_an_ending_that_would_give_false_answers_is_refused(model, labels, message):
    with pytest.raises(distgnn.DistgnnError, match=message):
        train(model, labels)


def test_a_table_of_node_vectors_is_pointed_to_the_key():
    class Learned(nn.Module):
        def __init__(self):
            super().__init__()
            self.vectors, self.conv = nn.Embedding(NODES, 4), GCNConv(4, 3)

        def forward(self, x, edge_index):
            return self.conv(self.vectors.weight, edge_index)

    with pytest.raises(distgnn.DistgnnError, match=r"set model\.embedding"):
        train(Learned)
