from contextlib import nullcontext

import numpy as np
import pytest
import torch

from distgnn.dgl_import import import_dgl
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import FEATURES
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.lowrank_within import ETA_FLOOR
from distgnn.kernels.norm import drop
from distgnn.models.layers.gcn import GCNLayer
from distgnn.models.layers.lrga import LRGALayer
from distgnn.models.layers.sage import SAGELayer
from distgnn.models.links.decoders import NcnDecoder
from distgnn.models.stack import StackConfig
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of
from tests.kernels.gradients import assert_near, gradients, randn

NODES, WIDTH = 60, 9
EDGES, X = random_edges(NODES, 200), randn(NODES, WIDTH)
TARGETS = {"all": np.arange(NODES), "some": np.arange(1, NODES, 3)}


@pytest.fixture(autouse=True, params=[nullcontext, reference_kernels], ids=["numba", "torch"])
def kernels(request):
    torch.manual_seed(0)
    with request.param():
        yield


@pytest.fixture(params=TARGETS)
def graph(request):
    whole = view_of(EDGES, X, order=1)
    return whole if request.param == "all" else whole.restrict(TARGETS["some"])


def randomised(module):
    for parameter in module.double().parameters():
        parameter.data.normal_()
    return module


def dgl_graph():
    return import_dgl().graph(dense_adjacency(EDGES, NODES).nonzero(as_tuple=True), num_nodes=NODES)


def assert_same(graph, ours, theirs, inputs):
    theirs = theirs[graph.ids]
    assert_near([ours, *gradients([ours], inputs)], [theirs, *gradients([theirs], inputs)], 1e-11)


@pytest.mark.parametrize("outputs", [4, WIDTH, 20])
@pytest.mark.parametrize("cached", [False, True])
def test_gcn_matches_dgl(graph, outputs, cached):
    layer, x = randomised(GCNLayer(WIDTH, outputs)), X.clone().requires_grad_()
    oracle = import_dgl().nn.GraphConv(WIDTH, outputs, weight=False, bias=False)
    expected = oracle(dgl_graph().add_self_loop(), x, layer.linear.weight.T) + layer.linear.bias
    inputs = [*layer.parameters(), *([] if cached else [x])]
    assert_same(graph, layer(graph, FEATURES if cached else x), expected, inputs)


@pytest.mark.parametrize("outputs", [4, WIDTH, 20])
def test_sage_matches_dgl(graph, outputs):
    layer, x = randomised(SAGELayer(WIDTH, outputs)), X.clone().requires_grad_()
    oracle = import_dgl().nn.SAGEConv(WIDTH, outputs, "mean")
    oracle.fc_self, oracle.fc_neigh = layer.own, layer.neighbours
    assert_same(graph, layer(graph, x), oracle(dgl_graph(), x), [x, *layer.parameters()])


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("form", ["forward", "plain"])
def test_lrga_matches_dense_attention(graph, skip, form):
    layer = randomised(LRGALayer(GCNLayer(WIDTH, 7), (WIDTH, 7, 5), 4, 0.0, skip))
    x = X.clone().requires_grad_()
    u, v, z, t = layer.maps(x).relu().chunk(4, dim=1)
    attention = u @ v.T
    attention = attention / (attention.sum(1).mean() + 1e-6)
    local = layer.local.linear(dense_operator(dense_adjacency(EDGES, NODES), "symmetric") @ x)
    expected = layer.mix(torch.cat([attention @ z, t, local.relu(), *([x] if skip else [])], 1))
    found = plain_lrga(layer, graph, x) if form == "plain" else layer(graph, x)
    assert_same(graph, found, expected, [x, *layer.parameters()])


def plain_lrga(layer, graph, x):
    """The layer as the paper writes it, with the concatenation."""
    u, v, z, t = layer.maps(graph.whole.select(x)).relu().chunk(4, dim=1)
    eta = graph.total(u.sum(0)) @ graph.total(v.sum(0)) / graph.nodes + ETA_FLOOR
    attention = graph.select(torch.cat([u @ graph.total(v.T @ z) / eta, t], dim=1))
    attention = drop(attention, layer.attention_dropout.mask(graph))
    parts = [attention, layer.activation(graph, layer.local(graph, x)), graph.select(x)]
    return layer.mix(torch.cat(parts if layer.skip else parts[:2], dim=1))


def test_lrga_with_dropout_matches_its_plain_form(graph):
    layer = randomised(LRGALayer(GCNLayer(WIDTH, 7), (WIDTH, 7, 5), 4, 0.5, True))
    x = X.clone().requires_grad_()
    assert_same(graph, layer(graph, x), plain_lrga(layer, graph.whole, x), [x, *layer.parameters()])


def test_a_stack_matches_torchs_batch_norm_in_training_and_then_in_evaluation(graph):
    model = randomised(StackConfig(name="gcn", layers=2, hidden=12, dropout=0).build(WIDTH, 3))
    norm = torch.nn.BatchNorm1d(12).double()
    norm.weight, norm.bias = model.between[0].weight, model.between[0].bias
    operator = dense_operator(dense_adjacency(EDGES, NODES), "symmetric")
    first, second = (layer.linear for layer in model.layers)
    for training in (True, True, False):
        expected = second(operator @ norm.train(training)(first(operator @ X)).relu())
        inputs = [first.weight, *norm.parameters(), *second.parameters()]
        assert_same(graph, model.train(training)(graph), expected, inputs)


def test_a_residual_stack_with_layer_norm_matches_its_formula(graph):
    options = StackConfig(name="gcn", hidden=12, dropout=0, norm="layer", residual=True)
    model = randomised(options.build(WIDTH, 3))
    operator = dense_operator(dense_adjacency(EDGES, NODES), "symmetric")

    def layer(index, x):
        norm = model.between[index - 1]
        x = torch.nn.functional.layer_norm(x, [12], norm.weight, norm.bias).relu()
        return model.layers[index].linear(operator @ x)

    first = model.layers[0].linear(operator @ X)
    assert_same(graph, model(graph), layer(2, first + layer(1, first)), [*model.parameters()])


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gin", "mlp"])
@pytest.mark.parametrize(("norm", "residual"), [("batch", False), ("layer", True)])
def test_a_stack_with_skips_and_a_head_matches_its_formula(graph, name, norm, residual):
    keys = {"skip": True, "linear_head": True, "norm": norm, "residual": residual}
    model = StackConfig(name=name, hidden=12, dropout=0.3, **keys).build(WIDTH, 3).double()
    h, z = X, 0
    for layer, after in zip(model.layers, model.between, strict=True):
        if name in ("sage", "mlp"):
            new = layer(graph.whole, h)
        else:
            new = layer.layer(graph.whole, h) + h @ layer.skip.weight.T
        z = new + residual * z
        over = 0 if norm == "batch" else 1
        normal = (z - z.mean(over, True)) / (z.var(over, correction=0, keepdim=True) + 1e-5).sqrt()
        h = after.mask(graph.whole).reference((normal * after.weight + after.bias).relu())
    expected = h @ model.head.weight.T + model.head.bias
    assert_same(graph, model(graph), expected, [*model.parameters()])
    assert_near([model.outputs_and_vectors(graph.whole)[1]], [h], 1e-11)


def test_a_linear_head_takes_the_place_of_the_read_outs_mlp(graph):
    config = StackConfig(name="gatedgcn", hidden=12, layers=1, skip=True, linear_head=True)
    model, seen = config.build(WIDTH, 3).double(), []
    model.blocks[0].register_forward_hook(lambda *given: seen.append(given[2][0]))
    (head,), outputs = model.readout.layers, model(graph)
    assert_near([outputs], [(seen[0] @ head.weight.T + head.bias)[graph.ids]], 1e-12)


def test_dropout_changes_with_the_step_and_is_off_in_evaluation(graph):
    model = StackConfig(name="mlp", hidden=12, norm="none").build(WIDTH, 3).double()

    def at(step):
        graph.whole.step = step
        return model(graph)

    assert torch.equal(at(1), at(1))
    assert not torch.equal(at(1), at(2))
    model.eval()
    assert torch.equal(at(1), at(2))


@pytest.mark.parametrize("layers", [1, 2])
def test_ncn_matches_its_formula_with_hidden_edges_and_either_end_first(layers):
    options = StackConfig(name="gcn", hidden=WIDTH, dropout=0.4, decoder_layers=layers)
    decoder, z = randomised(NcnDecoder(options)), X.double().clone().requires_grad_()
    graph, hidden = view_of(EDGES, X), EDGES[:30][EDGES[:30, 0] != EDGES[:30, 1]]
    graph = graph.with_edges(graph.partition.adjacency.without(hidden))
    adjacency = dense_adjacency(EDGES, NODES) - dense_adjacency(hidden, NODES)
    ends = np.concatenate([hidden, random_edges(NODES, 40, 1)])
    (u, v), ids = ends.T, np.arange(len(ends))
    pairs = Pairs(graph, ends, ids)

    product = decoder.product_dropout.mask(pairs).reference(z[u] * z[v])
    assert 0.3 < (product == 0).double().mean() < 0.5
    product = decoder.product(product)
    product = (product - product.mean(1, True)) / product.std(1, correction=0, keepdim=True)
    du, dv = adjacency[u].sum(1), adjacency[v].sum(1)
    expected = (
        decoder.to_score(product)
        + decoder.first((adjacency[u] * adjacency[v]) @ z)
        + decoder.degrees(torch.stack([du.minimum(dv), du.maximum(dv)], 1).add(1).log())
    )
    for activation, layer in zip(decoder.between, decoder.rest, strict=True):
        expected = layer(activation.mask(pairs).reference(expected.relu()))

    ours, expected, inputs = decoder(pairs, z), expected[:, 0], [z, *decoder.parameters()]
    assert_near(
        [ours, *gradients([ours], inputs)], [expected, *gradients([expected], inputs)], 1e-8
    )
    assert decoder(Pairs(graph, ends[:, ::-1], ids), z).equal(ours)
