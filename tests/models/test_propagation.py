"""Label propagation and Correct & Smooth, against PyG's."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import CorrectAndSmooth as PygCorrectAndSmooth
from torch_geometric.nn import LabelPropagation as PygLabelPropagation

from distgnn.distributed.communicator import Communicator
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.labelprop import KnownLabels, LabelPropagation, LabelPropConfig
from distgnn.models.stack import StackConfig
from tests.graphs import random_edges

NODES, CLASSES = 60, 4
EDGES = random_edges(NODES, 150)
LABELS = np.random.default_rng(0).integers(CLASSES, size=NODES)
TRAINING = np.arange(NODES) % 3 == 0  # of the isolated nodes, one is and two are not
Y, MASK = torch.from_numpy(LABELS), torch.from_numpy(TRAINING)
ONE_HOT = torch.eye(CLASSES, dtype=torch.float64)[Y]
POWERS = {"symmetric": (0.5, 0.5), "row": (1, 0), "column": (0, 1)}


def view(adjacency):
    same, ends = np.arange(NODES), np.array([0, NODES])
    partition = Partition(adjacency, same, same, ends, ends)
    graph = Graph(Hops(np.empty((NODES, 0)), {}), partition, Communicator(), torch.float64)
    return graph, KnownLabels(graph, LABELS, TRAINING, CLASSES)


def for_pyg(adjacency, operator):
    """PyG takes given weights as they are."""
    targets = np.repeat(np.arange(NODES), np.diff(adjacency.indptr))
    sources, (left, right) = adjacency.indices.astype(int), POWERS[operator]
    weights = adjacency.weights.astype(float) if len(adjacency.weights) else np.ones(len(sources))
    into, out_of = (np.bincount(ends, weights)[ends] for ends in (targets, sources))
    index = torch.from_numpy(np.stack([sources, targets]))
    return {"edge_index": index, "edge_weight": torch.tensor(weights / into**left / out_of**right)}


def assert_same(outputs, scores, tolerance=1e-10):
    reached = scores.sum(1) > 0
    assert reached.sum() > 50
    expected = scores / scores.sum(1, keepdim=True)
    expected[~reached] = ONE_HOT[MASK].mean(0)
    torch.testing.assert_close(outputs.exp(), expected, rtol=0, atol=tolerance)


@pytest.fixture(params=["plain", "weighted", "directed"])
def adjacency(request):
    weights = np.random.default_rng(1).uniform(0.1, 3, len(EDGES)).astype(np.float32)
    given = None if request.param == "plain" else weights
    return Adjacency.from_edges(EDGES, NODES, given, request.param == "directed")


@pytest.mark.parametrize("operator", POWERS)
def test_label_propagation_matches(adjacency, operator):
    graph, known = view(adjacency)
    options = LabelPropConfig(name="labelprop", iterations=7, smoothing_operator=operator)
    expected = PygLabelPropagation(7, 0.9)(ONE_HOT, mask=MASK, **for_pyg(adjacency, operator))
    assert_same(LabelPropagation(options, known)(graph), expected)


@pytest.mark.parametrize("scale", [None, 3.0])
@pytest.mark.parametrize(("first", "second"), [("row", "column"), ("column", "symmetric")])
def test_correct_and_smooth_matches(adjacency, first, second, scale):
    graph, known = view(adjacency)
    logits = torch.from_numpy(np.random.default_rng(2).normal(0, 2, (NODES, CLASSES)))
    correction = {"correction": 0.95, "correction_operator": first, "correction_scale": scale}
    options = StackConfig(name="mlp", smoothing=0.7, smoothing_operator=second, **correction)
    peer = PygCorrectAndSmooth(50, 0.95, 50, 0.7, autoscale=scale is None, scale=scale)
    corrected = peer.correct(logits.softmax(1), Y[MASK], MASK, **for_pyg(adjacency, first))
    expected = peer.smooth(corrected, Y[MASK], MASK, **for_pyg(adjacency, second))
    assert_same(CorrectAndSmooth(options, known)(graph, logits), expected)


def test_the_default_operator_is_the_one_that_pyg_builds_itself():
    graph, known = view(adjacency := Adjacency.from_edges(EDGES, NODES))
    logits = torch.from_numpy(np.random.default_rng(2).normal(size=(NODES, CLASSES)))
    index = for_pyg(adjacency, "row")["edge_index"]
    expected = PygCorrectAndSmooth(50, 0.8, 50, 0.8)(logits.softmax(1), Y[MASK], MASK, index)
    ours = CorrectAndSmooth(StackConfig(name="mlp"), known)(graph, logits)
    assert_same(ours, expected, 1e-6)  # its weights are float32


def test_a_model_without_training_errors_is_only_smoothed():
    graph, known = view(adjacency := Adjacency.from_edges(EDGES, NODES))
    expected = PygLabelPropagation(50, 0.8)(ONE_HOT, **for_pyg(adjacency, "symmetric"))
    assert_same(CorrectAndSmooth(StackConfig(name="mlp"), known)(graph, 1e4 * ONE_HOT), expected)
