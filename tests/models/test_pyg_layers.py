"""A PyG model gives on any number of workers what PyG gives on the whole graph, or is refused."""

import copy
import re

import numpy as np
import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Data
from torch_geometric.utils import dropout_edge, scatter, to_dense_adj

from distgnn.distributed.communicator import Communicator
from distgnn.distributed.threaded import run_threaded
from distgnn.errors import JobError
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency, inverse
from distgnn.models.custom.config import CustomConfig
from distgnn.models.custom.model import CustomModel
from distgnn.models.custom.notebook import known_as
from tests.graphs import random_edges
from tests.models import pyg_models
from tests.models.pyg_models import CLASSES, FEATURES

NODES = 40


def build(builder, widths=(FEATURES, CLASSES), **args):
    with known_as({"__main__:Net": builder}):
        return CustomConfig(name="__main__:Net", args=args).build(*widths).double()


def random_data(weighted, seed=0):
    """Directed, with three isolated nodes."""
    pairs = np.unique(random_edges(NODES, 110, seed), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    weights = torch.randint(1, 16, (len(pairs),)).double() / 8 if weighted else None
    x = torch.randn(NODES, FEATURES, dtype=torch.float64)
    return Data(x, torch.from_numpy(pairs).long().T, edge_weight=weights)


def view_on(data, comm, dtype=torch.float64):
    nodes, weights = len(data.x), data.edge_weight
    order = np.random.default_rng(0).permutation(nodes)
    pairs = inverse(order)[data.edge_index.T.numpy()].astype(np.int32)
    weights = None if weights is None else weights.float().numpy()
    adjacency = Adjacency.from_edges(pairs, nodes, weights, directed=True)
    cuts = np.linspace(0, nodes, 7).astype(int)
    partition = Partition(adjacency, order, inverse(order), cuts, np.arange(7))
    return Graph(Hops(data.x.to(dtype).numpy(), {}), partition, comm, dtype)


class WithoutDropout(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return args[0] if func is functional.dropout else func(*args, **(kwargs or {}))


def outcome(module, forward, slope):
    """The outputs in training and then in evaluation, the gradients and the buffers."""
    trained = forward(True)
    (trained * slope).sum().backward()
    gradients = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
    return trained.detach(), forward(False).detach(), gradients, dict(module.named_buffers())


def on_workers(model, data, slope, workers):
    models = [CustomModel(model._recipe, model._findings).double() for _ in range(workers)]

    def work(comm):
        mine, view = models[comm.rank], view_on(data, comm)
        mine.load_state_dict(model.state_dict())
        mine._salt = model._salt
        return view.ids, *outcome(mine.module, lambda mode: mine.train(mode)(view), slope[view.ids])

    ids, trained, evaluated, gradients, buffers = zip(*run_threaded(work, workers), strict=True)
    order = torch.cat(ids).argsort()
    summed = {name: sum(part[name] for part in gradients) for name in gradients[0]}
    return torch.cat(trained)[order], torch.cat(evaluated)[order], summed, buffers[-1]


def assert_is_pygs(model, data, call, monkeypatch):
    """Without dropout it equals PyG. With dropout, one worker equals three."""
    slope, module = torch.randn(len(data.x), model._recipe.outputs).double(), model.module
    dropped = on_workers(model, data, slope, 1)
    torch.testing.assert_close(on_workers(model, data, slope, 3), dropped, rtol=0, atol=1e-10)
    monkeypatch.setattr("distgnn.models.custom.operations.drop", lambda x, mask: x)
    found = [on_workers(model, data, slope, workers) for workers in (1, 2)]
    module = copy.deepcopy(module)
    with WithoutDropout():
        expected = outcome(module, lambda mode: call(module.train(mode), data), slope)
    for *outputs, gradients, buffers in found:
        assert not any(g.any() for name, g in gradients.items() if name not in expected[2])
        gradients = {name: gradients[name] for name in expected[2]}
        torch.testing.assert_close((*outputs, gradients, buffers), expected, rtol=0, atol=1e-10)
    assert not torch.allclose(dropped[0], expected[0])


def on_data(module, data):
    return module(data)


def on_edges(module, data):
    return module(data.x, data.edge_index)


def on_weights(module, data):
    return module(data.x, data.edge_index, data.edge_weight)


READY = {"hidden_channels": 4, "num_layers": 2, "dropout": 0.3}


@pytest.mark.parametrize(
    ("builder", "args", "call", "weighted"),
    [
        (pyg_models.GCN, {}, on_data, True),
        (pyg_models.SAGE, {}, on_edges, True),
        (pyg_models.GAT, {"heads": 2}, on_edges, False),
        (gnn.GCN, READY | {"norm": "graph_norm", "jk": "cat"}, on_weights, True),
        (gnn.GraphSAGE, READY | {"norm": "batch_norm"}, on_edges, False),
        (gnn.GAT, READY | {"v2": True, "heads": 2}, on_edges, True),
        (pyg_models.sequential, {}, on_weights, False),
    ],
)
def test_a_model_equals_pyg_on_the_whole_graph(builder, args, call, weighted, monkeypatch):
    assert_is_pygs(build(builder, **args), random_data(weighted), call, monkeypatch)


@pytest.fixture(scope="module")
def layers():
    return build(pyg_models.Layers)


@pytest.mark.parametrize("weighted", [False, True])
def test_layers_and_norms_equal_pygs(layers, weighted, monkeypatch):
    assert_is_pygs(layers, random_data(weighted), on_weights, monkeypatch)


def around(make, use=lambda layer, x, edge_index: layer(x, edge_index)):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.layer = nn.Linear(FEATURES, CLASSES), make()

        def forward(self, x, edge_index):
            return use(self.layer, self.linear(x), edge_index)

    return build(Net)


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        if isinstance(out, torch.Tensor) and out.is_floating_point():
            self.size = max(self.size, out.untyped_storage().nbytes() // out.itemsize)
        return out


@pytest.mark.parametrize(
    ("make", "fused"),
    [
        (lambda: gnn.GCNConv(3, 3), True),
        (lambda: gnn.SAGEConv(3, 3), True),
        (lambda: gnn.GINConv(nn.Identity()), True),
        (lambda: pyg_models.OutDegreeConv(3), True),
        (lambda: gnn.SAGEConv(3, 3, "max"), False),
    ],
)
def test_a_layer_that_only_sums_or_averages_builds_no_messages(make, fused):
    model, data = around(make), random_data(False)
    view = view_on(data, Communicator())
    with Largest() as largest:
        model(view).sum().backward()
    assert (largest.size < CLASSES * data.num_edges) == fused


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, grad: 2 * grad)


def changed_after_picking(layer, x, edge_index):
    picked = x[edge_index[0]]
    return x.mul_(2) + scatter(picked, edge_index[1], 0, len(x))


def through_a_function(layer, x, edge_index):
    return x + scatter(Doubled.apply(x[edge_index[0]]), edge_index[1], 0, len(x))


@pytest.mark.parametrize("use", [changed_after_picking, through_a_function])
def test_messages_are_built_at_once_where_waiting_would_change_them(use):
    model, data = around(nn.Identity, use), random_data(False)
    slope = torch.randn(NODES, CLASSES).double()
    found = on_workers(model, data, slope, 2)
    expected = outcome(model.module, lambda _: on_edges(model.module, data), slope)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-10)


def test_a_cached_layer_follows_the_graph_when_it_changes():
    model = around(lambda: gnn.GCNConv(3, 3, cached=True))
    fresh = copy.deepcopy(model.module)
    model(view_on(random_data(False), Communicator()))
    view = view_on(other := random_data(False, seed=1), Communicator())
    torch.testing.assert_close(model(view), on_edges(fresh, other)[view.ids])


def test_a_second_sequential_does_not_get_the_first_ones_code():
    for depth in (1, 2):
        module = build(pyg_models.sequential, depth=depth).module
        on_weights(module, random_data(True)).sum().backward()
        assert all(parameter.grad is not None for parameter in module.parameters())


def test_a_step_on_a_gpu_reads_nothing_on_the_host():
    def convs():
        kinds = (gnn.GCNConv, gnn.SAGEConv, gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv)
        return nn.ModuleList([*(kind(3, 3) for kind in kinds), gnn.GINConv(gnn.GraphNorm(3))])

    model = around(convs, lambda convs, x, edges: sum(conv(x, edges) for conv in convs))
    view = view_on(random_data(False), Communicator(device=torch.device("meta")), torch.float32)
    model.to("meta", torch.float32)(view).sum().backward()
    assert model.module.linear.weight.grad.is_meta


@pytest.mark.parametrize(
    ("make", "use", "message"),
    [
        (lambda: gnn.DirGNNConv(gnn.SAGEConv(3, 3)), None, "it applies flip to edge_index"),
        (lambda: gnn.SAGEConv(3, 3, "max", flow="target_to_source"), None, "scatter_reduce to"),
        (lambda: gnn.ChebConv(3, 3, 2), None, "layer layer (ChebConv)"),
        (lambda: gnn.TopKPooling(3), lambda f, x, e: f(x, e)[0], "[22, 3] for 43 nodes"),
        (lambda: gnn.GPSConv(3, None), None, "(MultiheadAttention) cannot give the same"),
        (
            nn.Identity,
            lambda f, x, e: torch.sparse_coo_tensor(e, x[e[1], 0]),
            "sparse_coo_tensor to",
        ),
        (nn.Identity, lambda f, x, e: to_dense_adj(e)[0] @ x, "to edge_index, of which a worker"),
        (nn.Identity, lambda f, x, e: gnn.global_mean_pool(x, None), "model.pool pools them"),
        (nn.Identity, lambda f, x, e: x - gnn.global_mean_pool(x, None), "Net cannot give the"),
        (lambda: gnn.GCNConv(3, 3), lambda f, x, e: f(x, e[:, :20]), "cannot give the same"),
        (lambda: gnn.GCNConv(3, 3), lambda f, x, e: f(x, dropout_edge(e)[0]), "random numbers"),
        (lambda: gnn.GCNConv(5, 3), None, "As in the data, x has 6 columns."),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(make, use, message):
    with pytest.raises(JobError, match=re.escape(message)) as caught:
        around(make, *[use] if use else [])
    assert "\n" not in str(caught.value)


class Pooling(nn.Linear):
    def forward(self, x, edge_index, batch):
        return gnn.global_mean_pool(x, batch)


class Peeking(nn.Linear):
    def forward(self, data):
        return super().forward(data.x) + data.y[:, None]


class OnlyWithoutWeights(nn.Linear):
    def forward(self, data):
        x = super().forward(data.x)
        return x if data.edge_weight is None else x / data.edge_weight.sum()


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (Pooling, "It gets no batch. Return a row for each node"),
        (Peeking, "it uses the graph's y, which is not offered"),
        (gnn.GCN, "needs hidden_channels. Set model.args.hidden_channels."),
        (lambda: 3, "must return a torch.nn.Module"),
        (lambda net=pyg_models.GCN(): net, "hands out the same conv1.bias each time"),  # noqa: B008
    ],
)
def test_a_class_that_does_not_fit_is_named(builder, message):
    with pytest.raises(JobError, match=re.escape(message)):
        build(builder)


def test_a_branch_for_edge_weights_is_refused_only_where_there_are_some():
    model = build(OnlyWithoutWeights)
    assert model(view_on(random_data(False), Communicator())).isfinite().all()
    with pytest.raises(JobError, match="cannot give the same result"):
        model(view_on(random_data(True), Communicator()))
