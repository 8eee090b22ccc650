"""GAT, GIN, GatedGCN and LRGA within graphs, each against an oracle."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from distgnn.dgl_import import import_dgl
from distgnn.kernels import edge_lists
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.gated import gated_mean
from distgnn.kernels.lowrank_within import attend_within
from distgnn.models.layers.gat import GATLayer
from distgnn.models.layers.gin import GINLayer
from distgnn.models.network import Block
from distgnn.models.stack import StackConfig
from tests.graphs import random_edges, view_of
from tests.kernels.gradients import assert_near, gradients, randn, with_gradients

NODES, WIDTH = 60, 21
X = randn(NODES, WIDTH)


@pytest.fixture(autouse=True, params=["numba", "three shares", "torch"])
def kernels(request, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(edge_lists, "threads", lambda: 3 if request.param == "three shares" else 1)
    with reference_kernels() if request.param == "torch" else nullcontext():
        yield


@pytest.fixture
def graph():
    return view_of(random_edges(NODES, 200), X)


def dgl_graph(graph):
    return import_dgl().graph(graph.incoming().lists.ends(X.device), num_nodes=NODES)


def randomised(module):
    for parameter in module.double().parameters():
        parameter.data.normal_(std=0.5)
    return module


def flat(tensors):
    return [torch.cat([tensor.flatten() for tensor in tensors])]


@pytest.mark.parametrize(("heads", "each"), [(1, 5), (3, 19)])
def test_gat_matches_dgl(graph, heads, each):
    layer, x = randomised(GATLayer(WIDTH, heads * each, True, heads)), X.clone().requires_grad_()
    oracle = import_dgl().nn.GATConv(WIDTH, each, heads)
    given = {"fc.weight": layer.linear.weight, "bias": layer.linear.bias}
    given |= {"attn_l": layer.scores[:1], "attn_r": layer.scores[1:]}
    theirs = torch.func.functional_call(oracle, given, (dgl_graph(graph).add_self_loop(), x))
    ours, theirs, inputs = layer(graph, x), theirs.flatten(1), [x, *layer.parameters()]
    assert_near([ours, *gradients([ours], inputs)], [theirs, *gradients([theirs], inputs)], 1e-11)


def test_gin_matches_dgl(graph):
    layer, x = randomised(GINLayer(WIDTH, 5, True, 12)), X.clone().requires_grad_()
    norm = torch.nn.BatchNorm1d(12).double()
    norm.weight, norm.bias = layer.between.weight, layer.between.bias
    mlp = torch.nn.Sequential(layer.first, norm, torch.nn.ReLU(), layer.second)
    oracle = import_dgl().nn.GINConv(mlp, "sum", learn_eps=True)
    oracle.eps = layer.epsilon
    ours, theirs, inputs = layer(graph, x), oracle(dgl_graph(graph), x), [x, *layer.parameters()]
    assert_near([ours, *gradients([ours], inputs)], [theirs, *gradients([theirs], inputs)], 1e-11)


def test_gatedgcn_matches_dgl_in_training_and_then_in_evaluation(graph):
    block = randomised(Block(StackConfig(name="gatedgcn", hidden=WIDTH, dropout=0)))
    oracle = import_dgl().nn.GatedGCNConv(WIDTH, WIDTH, WIDTH).double()
    for name, linear in block.layer.named_children():
        setattr(oracle, name, linear)
    for theirs, ours in ((oracle.bn_node, block.nodes.norm), (oracle.bn_edge, block.edges.norm)):
        theirs.weight, theirs.bias = ours.weight, ours.bias
    h, e = X.clone().requires_grad_(), randn(graph.incoming().count, WIDTH).requires_grad_()
    inputs = [h, e, *block.parameters()]
    for training in (True, False):
        ours = block.train(training)(graph, h, e)
        theirs = oracle.train(training)(dgl_graph(graph), h, e)
        # As one vector, since batch norm leaves A's bias a gradient of rounding error alone.
        assert_near(
            [*ours, *flat(gradients(ours, inputs))],
            [*theirs, *flat(gradients(theirs, inputs))],
            1e-11,
        )


def test_gates_in_float32_are_accurate_far_from_zero_and_keep_nan(graph):
    lists = graph.incoming().lists
    inputs = [randn(NODES, 84), randn(len(lists.sources), 21) * 3]
    inputs[1][:2] *= 1e4

    def gated(maps, edges):
        return gated_mean(lists, maps, edges.clone())

    narrow = [x.float() for x in inputs]
    with reference_kernels():
        expected = with_gradients(gated, *(x.double() for x in narrow))
    assert_near(with_gradients(gated, *narrow), expected, 2e-6)
    narrow[1][0, 0] = torch.nan
    assert gated(*narrow)[0].isnan().sum() == 1


@pytest.mark.parametrize("rank", [3, 37])
def test_lrga_attends_within_each_graph_as_dense_attention_does(rank):
    sizes = [7, 1, 12, 2]

    def dense(maps):
        parts = []
        for u, v, z, t in (part.relu().chunk(4, dim=1) for part in maps.split(sizes)):
            attention = u @ v.T
            parts.append(torch.cat([attention / (attention.sum(1).mean() + 1e-6) @ z, t], 1))
        return torch.cat(parts)

    starts, maps = np.cumsum([0, *sizes]), randn(sum(sizes), 4 * rank)
    ours = with_gradients(lambda maps: attend_within(starts, maps.clone()), maps)
    assert_near(ours, with_gradients(dense, maps), 1e-11)
