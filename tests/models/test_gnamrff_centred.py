"""The forms `hops` and `filtered`, against their formula on a dense matrix."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from distgnn.graph import view
from distgnn.models.gnamrff import GnamrffConfig
from tests.graphs import dense_adjacency, dense_operator, random_edges, view_of
from tests.kernels.gradients import assert_near, gradients, randn

NODES, WIDTH, ORDER, WAVES = 80, 5, 3, 30
EDGES, X = random_edges(NODES, 200), 3 + randn(NODES, WIDTH, dtype=torch.float32)
LABELS, TRAINING = np.arange(NODES) % 3, np.arange(60)
MATRIX = dense_adjacency(EDGES, NODES)
SHIFT, DEGREE = dense_operator(MATRIX, "symmetric"), MATRIX.sum(1, keepdim=True).log1p()

each_form = pytest.mark.parametrize("form", ["hops", "filtered"])


def graph_of(x):
    graph, signal = view_of(EDGES, x, ORDER), torch.cat([torch.ones(NODES, 1), DEGREE], 1)
    degrees = torch.cat([SHIFT.matrix_power(h) @ signal for h in range(ORDER + 1)], 1)
    graph.hops = replace(graph.hops, degree_hops=degrees.numpy())
    return graph


def model_for(form, x=X, sparsity=0.0):
    torch.manual_seed(0)
    keys = {"form": form, "order": ORDER, "frequencies": WAVES, "sparsity": sparsity}
    model = GnamrffConfig(name="gnamrff", **keys).build(WIDTH, 3)
    model.initialize(graph_of(x), LABELS, TRAINING)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.3)
    return model


def formula(model, form):
    x = torch.cat([X.double(), DEGREE], 1)
    weights = [SHIFT.matrix_power(h).clone() for h in range(ORDER + 1)]
    weights[1].fill_diagonal_(0)
    means = [(w / w.sum(1, keepdim=True)).nan_to_num() @ (x - x.mean(0)) for w in weights]
    z = torch.stack(means) * model.scales[:, None]
    z = torch.cat(list(z), 1) if form == "hops" else torch.tensordot(model.alpha.double(), z, 1)
    waves = math.sqrt(2 / WAVES) * (z[:, :, None] * model.a + model.b).cos()
    return torch.tensordot(waves, model.w.double()) + model.bias


@each_form
def test_matches_the_formula_in_float32(form):
    model = model_for(form)
    torch.testing.assert_close(model.scales[0, :-1], 1 / X.std(0, correction=0))
    actual, expected, inputs = model(graph_of(X)), formula(model, form), list(model.parameters())
    assert_near(
        [actual, *gradients([actual], inputs)], [expected, *gradients([expected], inputs)], 1e-4
    )


@each_form
def test_a_features_offset_and_unit_change_nothing(form):
    moved = X * torch.tensor([1, 0.01, 300, 1, 1]) + torch.tensor([20, 0, 0, -3, 0])
    assert_near([model_for(form, moved)(graph_of(moved))], [model_for(form)(graph_of(X))], 1e-4)


def test_the_penalty_adds_its_gradient_and_no_loss():
    plain, sparse = model_for("hops"), model_for("hops", sparsity=2.0)
    sizes = torch.linalg.vector_norm(plain.w, dim=(1, 2))
    # The integral of s / ((s + ε) (1 + s)), which is log(1 + s) as ε goes to 0.
    penalty = ((sizes.log1p() - 0.01 * (sizes / 0.01).log1p()) / 0.99).sum()
    strength = 2 * len(TRAINING) / (64 * (WIDTH + 1)) * math.sqrt(2 / 3) / math.sqrt(len(TRAINING))
    outputs = [model(graph_of(X)) for model in (plain, sparse)]
    assert torch.equal(*outputs)
    (outputs[0].mean() + strength * penalty).backward()
    outputs[1].mean().backward()
    assert_near([sparse.free_w.grad], [plain.free_w.grad], 1e-5)


@each_form
@torch.no_grad()
def test_loading_weights_and_streaming_read_the_averages_anew(form, monkeypatch):
    graph, model, other = graph_of(X), model_for(form), model_for(form, 2 * X + 1)
    expected = other(graph)
    model(graph)
    model.load_state_dict(other.state_dict())
    assert torch.equal(model(graph), expected)
    monkeypatch.setattr(view, "_RESIDENT_HOP_BYTES", 0)
    monkeypatch.setattr(view, "_STREAMED_HOP_BYTES", 1000)
    assert_near([other(graph_of(X))], [expected], 1e-6)
