"""A user's model trains as it would on a plain DGL graph, on any number of workers."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from distgnn.dgl_import import import_dgl
from distgnn.models.custom import config
from distgnn.models.custom.code import import_class
from tests.data.writers import write_ogb_nodes
from tests.graphs import Recorder, dense_adjacency, history, losses, predictions, random_edges
from tests.users_tables import write_collection

NAME, EPOCHS = "tests.models.users_models:Branches", 5
STANDARDISED = {"scaling": "standard", "edge_features": None}
# Each has isolated nodes; the second leaves two of three workers without any node.
GRAPHS = {"ordinary": (120, 300), "too small to cut": (12, 14)}


def node_set(folder, graph):
    nodes, count = GRAPHS[graph]
    numbers = np.random.default_rng(0)
    labels, edges = np.arange(nodes) % 3, random_edges(nodes, count)
    features = numbers.integers(-16, 16, size=(nodes, 6)) / 8 + np.eye(6)[labels]
    parts = np.split(numbers.permutation(nodes), 3)
    path = str(write_ogb_nodes(folder / "set", edges, features, labels, *parts))
    return path, dense_adjacency(edges, nodes), torch.tensor(features), labels, parts[0]


def job_for(path, rate, **model):
    return {
        "data": {"path": path},
        "model": {"name": NAME, "args": {"width": 4, "rate": rate}, **model},
        "train": {"epochs": EPOCHS, "dtype": "float64", "weight_decay": 1e-3},
    }


def plain_graph(matrix):
    targets, sources = matrix.nonzero().T
    return import_dgl().graph((sources, targets), num_nodes=len(matrix))


def assert_same_run(run, expected):
    assert len(set(losses(run))) == EPOCHS
    np.testing.assert_allclose(losses(run), losses(expected), rtol=0, atol=1e-8)
    assert [line["valid"] for line in history(run)] == [line["valid"] for line in history(expected)]


@pytest.mark.parametrize(("graph", "workers"), [("ordinary", (1, 2, 3)), ("too small to cut", [3])])
def test_training_matches_a_plain_dgl_script(train, tmp_path, graph, workers):
    path, matrix, x, labels, training = node_set(tmp_path, graph)
    kind, whole, labels = import_class(NAME, None), plain_graph(matrix), torch.tensor(labels)
    torch.manual_seed(0)
    model, expected, confidences = kind(6, 4, 3).double(), [], []
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=1e-3)
    for _ in range(EPOCHS):
        loss = cross_entropy(model.train()(whole, x.clone())[training], labels[training])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
        confidences.append(model.eval()(whole, x.clone()).detach().softmax(1).amax(1))
    for count in workers:
        run = train(job_for(path, 0.0), cluster__workers=count)
        np.testing.assert_allclose(losses(run), expected, rtol=0, atol=1e-8)
        best = confidences[run.metrics["best_epoch"] - 1]
        np.testing.assert_allclose(predictions(run).confidence, best, rtol=0, atol=1e-8)


def test_dropout_depends_on_neither_the_workers_nor_a_restart(train, tmp_path):
    job = job_for(node_set(tmp_path, "ordinary")[0], 0.3) | {"run_dir": str(tmp_path / "stopped")}
    alone = train(job)
    assert_same_run(train(job, cluster__workers=3), alone)
    with pytest.raises(KeyboardInterrupt):
        train(job, Recorder(stop_at=3), run_dir=job["run_dir"], train__checkpoint_every=2)
    assert_same_run(train(job, run_dir=job["run_dir"], cluster__workers=2), alone)


@pytest.mark.slow
def test_links_agree_across_workers_and_with_a_plain_dgl_graph(train, tmp_path):
    path, matrix, x, *_ = node_set(tmp_path, "ordinary")
    job = job_for(path, 0.3, hidden=5, embedding=2, decoder="dot") | {"task": "link"}
    job["train"] |= {"hide_edges": True, "batch_size": 50, "steps": 1, "metric": "hits@3"}
    alone = train(job)
    for workers in (2, 3):
        assert_same_run(run := train(job, cluster__workers=workers), alone)
    scored, weights = predictions(run), load_file(run.path / "model.safetensors")
    u, v = torch.tensor(scored.source.to_numpy()), torch.tensor(scored.target.to_numpy())
    held_out = torch.tensor(scored.label.to_numpy() == 1)
    matrix[u[held_out], v[held_out]] = matrix[v[held_out], u[held_out]] = 0
    x = torch.cat([x, weights["distgnn/encoder.embedding"]], dim=1)
    z = run.model()(plain_graph(matrix), x).detach()
    np.testing.assert_allclose(scored.score, (z[u] * z[v]).sum(1), rtol=0, atol=1e-8)


def test_the_documented_examples_train_from_the_current_folder(train, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "own-models.md").read_text()
    files = re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL)
    assert len(files) == page.count("```") / 2
    for name, text in files:
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    small = {"train__epochs": EPOCHS, "train__dtype": "float64"}
    nodes, links = train("job.yaml", **small), train("links.yaml", **small)
    for run in (nodes, links):
        assert losses(run)[-1] < losses(run)[0]
    # These workers started in another folder.
    assert_same_run(train("links.yaml", cluster__workers=2, **small), links)


@pytest.mark.parametrize("label", ["kind", "role", "tour"], ids=["graphs", "nodes", "edges"])
def test_it_trains_on_a_collection_as_on_each_graph_alone(train, tmp_path, label):
    job = job_for(None, 0.2, name="tests.models.users_models:Small", hidden=4)
    job["data"] = write_collection(tmp_path) | STANDARDISED | {"label": label}
    if label == "tour":
        job["data"] = {"name": "tsp", "max_graphs": 4}
    job["train"] |= {"batch_size": 4}
    run = train(job)
    assert_same_run(train(job, cluster__workers=3), run)
    if label == "tour":
        return
    weights = load_file(run.path / "model.safetensors")
    model = import_class(job["model"]["name"], None)(2, 4, 2 if label == "kind" else 3).double()
    model.load_state_dict(weights)
    nodes, edges = (pd.read_csv(job["data"][key]) for key in ("nodes", "edges"))
    x = torch.tensor(((xy := nodes[["x", "y"]]) - xy.mean()).div(xy.std(ddof=0)).to_numpy())
    pairs = edges.query("graph == 4")[["source", "target"]].to_numpy()
    outputs = model.eval()(plain_graph(dense_adjacency(pairs, 9)), x[(nodes.graph == 4).tolist()])
    outputs = outputs.mean(0, keepdim=True) if label == "kind" else outputs
    found = predictions(run).query("id == 4" if label == "kind" else "graph == 4").confidence
    np.testing.assert_allclose(found, outputs.softmax(1).amax(1).detach(), rtol=0, atol=1e-6)


def test_only_a_model_that_passes_messages_through_dgl_needs_a_cpu(monkeypatch):
    monkeypatch.setattr(config, "dgl_runs_on_gpu", lambda: False)
    assert config.CustomConfig(name="tests.models.users_models:FromNumpy").runs_on_gpu()
    small = config.CustomConfig(name="tests.models.users_models:Small", args={"width": 4})
    assert not small.runs_on_gpu()


def test_only_a_parameter_that_cannot_change_the_output_loses_its_gradient():
    model = config.CustomConfig(name="tests.models.users_models:BiasBeforeNorm").build(3, 8)
    assert model._findings.cancelled == ["first.bias"]


def test_batch_norm_on_a_collection_is_measured_at_the_saved_weights(train, tmp_path):
    job = job_for(None, 0.2, name="tests.models.users_models:BiasBeforeNorm")
    job["model"].pop("args")
    job["data"] = write_collection(tmp_path) | STANDARDISED | {"label": "kind"}
    job["train"] |= {"batch_size": 1000, "epochs": 1, "dtype": "float32"}
    run, on_two = train(job), train(job, cluster__workers=2)
    weights, others = (load_file(r.path / "model.safetensors") for r in (run, on_two))
    assert torch.equal(weights["first.bias"], others["first.bias"])
    nodes, training = pd.read_csv(job["data"]["nodes"]), predictions(run).query("split == 'train'")
    x = ((xy := nodes[["x", "y"]]) - xy.mean()).div(xy.std(ddof=0))[nodes.graph.isin(training.id)]
    hidden = torch.tensor(x.to_numpy()).float() @ weights["first.weight"].T + weights["first.bias"]
    for found in (weights, others):
        torch.testing.assert_close(found["norm.running_mean"], hidden.mean(0))
        torch.testing.assert_close(found["norm.running_var"], hidden.var(0))
