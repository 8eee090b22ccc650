"""A model that is given as its class: on workers, in its run's name, and on the way back."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from safetensors.torch import load_file

import distgnn
from distgnn.launch import choose
from distgnn.models.custom.config import CustomConfig
from distgnn.runs import folder
from tests.graphs import dense_adjacency, losses, random_edges

NODES = 90
X, EDGES = np.random.default_rng(0).normal(size=(NODES, 4)), random_edges(NODES, 200)
GRAPH = {"edges": EDGES, "features": X.astype(np.float32), "labels": X[:, :3].argmax(1)}
INPUTS = torch.tensor(GRAPH["features"]).double(), dense_adjacency(EDGES, NODES).nonzero().T
SMALL = {"graph": GRAPH, "data": {"scaling": "none"}, "train": {"epochs": 4, "dtype": "float64"}}

CELL = """
from argparse import Namespace
from dataclasses import dataclass

import torch
from torch_geometric.nn import GCNConv, MessagePassing

@dataclass
class Sizes:
    hidden: int

args, sizes, SCALE = Namespace(rate=0.25, workers=1), Sizes(hidden=8), torch.tensor([1.5])

def squash(x):
    return x.tanh()

def width_of(given):
    return given.hidden

class Difference(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return squash(x_j - x_i)

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.own = GCNConv(in_channels, width_of(sizes)), Difference()
        self.last = torch.nn.Linear(8, out_channels)

    def forward(self, x, edge_index):
        x = torch.nn.functional.dropout(self.first(x, edge_index), args.rate, self.training)
        return self.last(x + SCALE * self.own(x, edge_index))
"""


@pytest.fixture
def notebook(tmp_path, monkeypatch, request):
    module = ModuleType("__main__")
    module.__spec__ = None
    monkeypatch.setitem(sys.modules, "__main__", module)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        choose, "run_on_ray", lambda *args, **_: request.getfixturevalue("gloo").run(*args)
    )
    exec(CELL, vars(module))
    return module


def assert_predicts_as_the_run(module, run):
    found = run.predict(probabilities=True).filter(like="probability")
    np.testing.assert_allclose(module(*INPUTS).softmax(1).detach(), found, rtol=0, atol=1e-7)


def test_a_class_trains_on_workers_and_comes_back(notebook):
    run = distgnn.train(model=notebook.Net, run_dir="one", **SMALL)
    on_two = distgnn.train(model=notebook.Net, run_dir="two", cluster={"workers": 2}, **SMALL)
    np.testing.assert_allclose(losses(on_two), losses(run), rtol=0, atol=1e-8)
    assert type(run.model()) is notebook.Net
    assert_predicts_as_the_run(on_two.model(), run)
    own = notebook.Net(4, 3).double().eval()
    own.load_state_dict(load_file("two/model.safetensors"))
    assert_predicts_as_the_run(own, distgnn.load("two", trust_code=True))
    with pytest.raises(distgnn.DistgnnError, match="trust_code=True"):
        distgnn.load("two").model()

    del notebook.Net
    assert_predicts_as_the_run(run.model(), run)
    with pytest.raises(distgnn.DistgnnError, match="this process has not defined it"):
        distgnn.load("two", trust_code=True).model()


@pytest.mark.parametrize("labels", [(X[:, 0] > 1).astype(int), 50 + 9 * X.sum(1)])
def test_a_threshold_or_a_labels_scale_is_kept_apart_from_the_weights(notebook, labels):
    run = distgnn.train(model=notebook.Net, **SMALL | {"graph": GRAPH | {"labels": labels}})
    run.model().load_state_dict(load_file(run.path / "model.safetensors"))
    assert_frame_equal(run.predict(), run.predictions())


@pytest.mark.parametrize(
    "settings", [{}, {"task": "link", "train": {"epochs": 2, "metric": "auc"}}]
)
def test_weights_that_were_saved_with_a_prefix_still_load(notebook, monkeypatch, settings):
    model = {"name": notebook.Net, "embedding": 2 if settings else 0}
    new = distgnn.train(model=model, run_dir="new", **SMALL | settings)
    with monkeypatch.context() as earlier:
        earlier.setattr(folder, "to_stored", lambda weights: (weights, {}))
        distgnn.train(model=model, run_dir="old", **SMALL | settings)
    assert any(name.endswith("module.last.bias") for name in load_file("old/model.safetensors"))
    old, asked = distgnn.load("old", trust_code=True), {"pairs": EDGES[:5]} if settings else {}
    torch.testing.assert_close(old.model().state_dict(), new.model().state_dict(), rtol=0, atol=0)
    assert old.predict(**asked).equals(new.predict(**asked))


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("x.tanh()", "x.relu()", True),
        ("rate=0.25", "rate=0.5", True),
        ("hidden=8", "hidden=9", True),
        ("[1.5]", "[2.5]", True),
        ("workers=1", "workers=2", False),
        ("import torch", "\n# A comment.\nimport torch", False),
    ],
)
def test_a_run_is_known_by_all_that_its_model_uses(notebook, before, after, changes):
    config = CustomConfig(name="__main__:Net")
    digest = config.code_digest()
    notebook.Net(4, 3)  # PyG then adds methods to a user's layer
    assert config.code_digest() == digest
    exec(CELL.replace(before, after), vars(notebook))
    assert (config.code_digest() != digest) == changes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("GCNConv", "SAGEConv"),
        ("torch.relu", "torch.tanh"),
        ("F.relu", "F.elu"),
        ("nn.LeakyReLU(0.1)", "nn.LeakyReLU(0.2)"),
        ("nn.CrossEntropyLoss()", "nn.CrossEntropyLoss(torch.ones(3))"),
        ("partial(F.elu, alpha=1)", "partial(F.elu, alpha=2)"),
        ("[lambda x: x + 1]", "[lambda x: x + 2]"),
        ("{'conv': GCNConv}", "{'conv': SAGEConv}"),
        ("{'sum'}", "{'mean'}"),
        ("Options(1)", "Options(2)"),
    ],
)
def test_a_run_is_known_by_the_layers_and_functions_in_its_variables(notebook, before, after):
    cell = """
from functools import partial
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import SAGEConv

class Options:
    def __init__(self, depth):
        self.depth, self.cycle = depth, self

def build():
    return Net(PART, PART)

PART = """
    digests = []
    for part in (before, before, after):
        exec(cell + part, vars(notebook))
        digests.append(CustomConfig(name="__main__:build").code_digest())
    assert digests[0] == digests[1] != digests[2]


def test_an_edit_under_the_same_run_dir_is_warned_of(notebook, caplog):
    distgnn.train(model=notebook.Net, run_dir="run", **SMALL)
    notebook.args.rate = 0.5
    distgnn.train(model=notebook.Net, run_dir="run", **SMALL)
    assert [line.levelname for line in caplog.records if "changed" in line.message] == ["WARNING"]


def test_a_module_that_seeds_as_it_is_imported_gives_the_same_weights_the_first_time(notebook):
    Path("seeding_net.py").write_text(f"{CELL}\ntorch.manual_seed(5)")
    weights = []
    for _ in range(2):
        torch.manual_seed(0)
        weights.append(CustomConfig(name="seeding_net:Net").build(4, 3).state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_what_is_no_model_of_ones_own_is_named(notebook):
    with pytest.raises(distgnn.DistgnnError, match="Give the class Net, not an instance of it"):
        distgnn.train(model=notebook.Net(4, 3), **SMALL)
    with pytest.raises(distgnn.DistgnnError, match="sign is a built-in model"):
        distgnn.train(model={"name": "sign"}, **SMALL).model()
