"""What is accepted and refused in a user's model, and what the message says."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from distgnn.dgl_import import import_dgl
from distgnn.distributed.threaded import run_threaded
from distgnn.errors import JobError
from distgnn.graph.dgl_adapter import DglAdapter
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Adjacency
from distgnn.models.custom.code import import_class
from distgnn.models.custom.config import CustomConfig
from tests.graphs import dense_adjacency, random_edges, view_of

MODULE, WIDTH = "tests.models.users_models", 4
dgl = import_dgl()


def on_graph(layer, graph, x):
    return layer(graph, x).flatten(1)


def on_rows(layer, graph, x):
    return layer(x)


def build(name, **args):
    return CustomConfig(name=f"{MODULE}:{name}", args=args).build(WIDTH, WIDTH)


@pytest.fixture
def around(monkeypatch):
    def built(make, use):
        kind = import_class(f"{MODULE}:Around", None)
        monkeypatch.setattr(kind, "make", make)
        monkeypatch.setattr(kind, "use", use)
        return build("Around").double()

    return built


def small_view(nodes=30, edges=60):
    return view_of(random_edges(nodes, edges), torch.rand(nodes, WIDTH, dtype=torch.float64))


@pytest.mark.parametrize(
    "make",
    [
        lambda: dgl.nn.GATv2Conv(4, 2, 2, 0.2, 0.2, residual=True, allow_zero_in_degree=True),
        lambda: dgl.nn.APPNPConv(2, 0.1, edge_drop=0.2),
        lambda: dgl.nn.SGConv(4, 4, 2, allow_zero_in_degree=True),
        lambda: dgl.nn.TAGConv(4, 4),
    ],
)
def test_more_of_dgls_layers_pass_the_trial_and_match_dgl_on_directed_edges(around, make):
    model, view = around(make, on_graph).eval(), small_view()
    matrix = dense_adjacency(random_edges(30, 60), 30).triu()
    targets, sources = matrix.nonzero().T
    starts = np.append(0, matrix.sum(1).cumsum(0).long().numpy())
    lists = Adjacency(starts, sources.numpy(), np.empty(0, np.float32), matrix.sum(1).numpy())
    whole = dgl.graph((sources, targets), num_nodes=30)
    torch.set_default_dtype(torch.float64)  # in which APPNPConv makes its edge weights
    try:
        expected = model.module(whole, torch.from_numpy(view.hops.features))
        found = model(view.with_edges(lists))
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


def test_a_workers_degrees_and_weights_are_the_whole_graphs_without_hidden_edges():
    edges, weights = np.array([[0, 1], [1, 2], [2, 3], [0, 3], [1, 3]], np.int32), np.arange(1, 6)
    lists = Adjacency.from_edges(edges, 4, weights.astype(np.float32)).without(edges[3:4])
    view = view_of(edges, torch.zeros(4, 1))
    halves = replace(view.partition, adjacency=lists, blocks=np.array([0, 2, 4]), work=np.arange(3))

    def work(comm):
        graph = DglAdapter(Graph(view.hops, halves, comm, torch.float32), {})
        return graph.out_degrees().tolist(), graph.add_self_loop().edata["weight"].tolist()

    assert run_threaded(work, 2) == [([1, 3], [1, 1, 2, 5, 1, 1]), ([2, 2], [2, 3, 5, 3, 1, 1])]


def test_dropout_keeps_its_rate_and_differs_by_place_and_step(around):
    masks = []

    def use(layer, graph, x):
        masks.extend(layer(torch.ones(len(x), 200, dtype=x.dtype)) for _ in range(2))
        return x

    model, view = around(lambda: nn.Dropout(0.25), use), small_view()
    masks.clear()
    for view.step in (1, 2):
        model(view)
    for index, mask in enumerate(masks):
        assert mask.unique().tolist() == pytest.approx([0, 4 / 3])
        assert float((mask == 0).double().mean()) == pytest.approx(0.25, abs=0.02)
        agreement = float((mask == masks[index - 1]).double().mean())
        assert agreement == pytest.approx(0.25**2 + 0.75**2, abs=0.02)


def test_a_weight_is_not_taken_for_nodes_by_a_worker_with_as_many_nodes_as_it_has_rows(around):
    dropped = []

    def use(layer, graph, x):
        dropped.append(F.dropout(layer.weight))
        return x @ dropped[-1]

    model = around(lambda: nn.Linear(4, 4), use)
    for nodes in (WIDTH, 9):
        model(small_view(nodes))
    assert torch.equal(dropped[-1], dropped[-2])
    assert (dropped[-1] == 0).any()


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.outer, self.inner = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return x + self.outer * self.inner * x.mean(0)


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(4))

    def forward(self, x):
        self.seen += x.detach().sum(0)
        return x


def mean_in_backward_only(layer, graph, x):
    return x + (x.mean(0) - x.mean(0).detach())


@pytest.mark.parametrize(
    ("make", "use", "message"),
    [
        (nn.Identity, lambda f, g, x: f(x - x.mean(0)), "Around cannot give the same result"),
        (nn.Identity, lambda f, g, x: x / g.num_nodes() if len(x) else x, "Around cannot give"),
        (nn.Identity, mean_in_backward_only, "Around cannot give the same result"),
        (lambda: nn.Softmax(0), on_rows, "layer layer (Softmax) cannot give the same result"),
        (Gate, on_rows, "(Gate) cannot give the same result"),
        (Tally, on_rows, "(Tally) cannot give the same result"),
        (dgl.nn.AvgPooling, lambda f, g, x: x + f(g, x), "(AvgPooling) fails on a small trial"),
        (dgl.nn.MaxPooling, lambda f, g, x: x + f(g, x), "write graph.total(x.sum(0))"),
        (nn.AlphaDropout, on_rows, "(AlphaDropout) draws random numbers"),
        (nn.Identity, lambda f, g, x: x * np.random.rand(), "Around draws random numbers"),
        (lambda: dgl.nn.ChebConv(4, 4, 2), lambda f, g, x: f(g, x, [2]), "(ChebConv) fails"),
        (nn.Identity, lambda f, g, x: g.edges(), "the graph's edges, which is not offered"),
        (nn.Identity, lambda f, g, x: dgl.add_self_loop(g), "write graph = graph.add_self_loop()"),
        (nn.Identity, lambda f, g, x: g.aggregate(x, "max"), "mean or sum, not 'max'"),
        (nn.Identity, lambda f, g, x: g.aggregate(x, "mean") if len(x) else x, "which nodes"),
        (lambda: nn.LazyLinear(4), on_rows, "(LazyLinear) is lazy"),
        (lambda: nn.Linear(5, 4), on_rows, "(Linear) fails on a small trial graph: RuntimeError"),
        (lambda: 1 / 0, on_rows, "Around(inputs=4, outputs=4) fails: ZeroDivisionError"),
        (nn.Identity, lambda f, g, x: x[:, :3], "must return a float tensor of shape [nodes, 4]"),
        (nn.Identity, lambda f, g, x: (x, x), "returns a tuple"),
        (nn.Identity, lambda f, g, x: x * torch.nan, "gives only NaN"),
    ],
)
def test_a_model_that_is_wrong_or_cannot_be_exact_is_refused_by_name(around, make, use, message):
    with pytest.raises(JobError, match=re.escape(message)) as caught:
        around(make, use)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("later", "message"),
    [(torch.rand_like, "draws random numbers"), (F.dropout, "not simply the nodes or edges")],
)
def test_randomness_that_the_trial_did_not_reach_stops_training(around, later, message):
    model = around(nn.Identity, lambda f, g, x: later(x) if g.nodes == 30 else x)
    with pytest.raises(JobError, match=message):
        model(small_view(30))


def test_isolated_nodes_are_refused_only_where_there_are_some(around):
    model = around(lambda: dgl.nn.GraphConv(4, 4), on_graph)
    path = np.array([[0, 1], [1, 2]], np.int32)
    assert model(view_of(path, torch.ones(3, 4).double())).isfinite().all()
    with pytest.raises(JobError, match=r"\(GraphConv\) fails on nodes .* has 2\. .*add_self_loop"):
        model(view_of(path, torch.ones(5, 4).double()))


def test_weights_from_numpy_follow_the_seed_or_are_refused():
    weights = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        weights.append(build("FromNumpy").module.weight)
    assert torch.equal(*weights[:2]) and not torch.equal(*weights[1:])
    with pytest.raises(JobError, match="weight starts differently each time"):
        build("FromNumpy", seeded=False)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("Branch", {}, "users_models.py has no Branch. Name a subclass of torch.nn.Module: Hand"),
        ("np", {}, "has a np of another kind"),
        ("Branches", {}, "leaves in_feats, width, classes, rate open"),
        ("Branches", {"wdith": 4}, "model.args.wdith is set, but"),
        ("Handmade", {}, "for the input and the output width"),
        ("nn.Linear", {}, "must have a method forward(self, graph, x)"),
        ("InPlainList", {}, "has no parameters to train"),
    ],
)
def test_a_class_that_does_not_fit_is_named(name, args, message):
    with pytest.raises(JobError, match=re.escape(message)):
        build(name, **args)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no module broken_net in "),
        ("\nimport not_installed", r"No module named 'not_installed' \(.*broken_net.py, line 2\)"),
        ("class Net(:", r"SyntaxError: .*broken_net.py, line 1"),
        ("raise SystemExit(2)", r"SystemExit: 2 \(.*broken_net.py, line 1\)"),
    ],
)
def test_a_module_that_does_not_import_is_named(tmp_path, monkeypatch, text, message):
    if text:
        (tmp_path / "broken_net.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    before = list(sys.path)
    with pytest.raises(JobError, match=message):
        CustomConfig(name="broken_net:Net").build(4, 4)
    assert sys.path == before
