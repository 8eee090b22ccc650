"""Training labels as inputs: what a node sees, and what it never does."""

import numpy as np
import pytest
import torch

from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.models.stack import StackConfig
from distgnn.prepare.label_hops import FOLDS, folds_of
from distgnn.progress import Progress
from distgnn.training.trainer import build_task
from tests.data.writers import write_ogb_nodes
from tests.graphs import (
    Recorder,
    dense_adjacency,
    dense_operator,
    losses,
    predictions,
    random_edges,
    view_of,
)
from tests.kernels.gradients import randn

NODES = 40
EDGES, X, LABELS = random_edges(NODES, 90), randn(NODES, 4), np.arange(NODES) % 3
TRAINING, VALID, TEST = np.split(np.random.default_rng(0).permutation(NODES), [20, 30])
S = dense_operator(dense_adjacency(EDGES, NODES), "symmetric")
GCN = {"name": "gcn", "hidden": 8, "skip": True, "lrga_rank": 2, "label_inputs": True}
SIGN = {"name": "sign", "hidden": 8, "label_inputs": True}
MODELS = {"gcn": GCN, "sign": SIGN, "sign-embedding": SIGN | {"embedding": 2}}


def job_for(folder, model, labels=LABELS):
    path = write_ogb_nodes(folder, EDGES, X.numpy(), labels, TRAINING, VALID, TEST)
    return {"data": {"path": str(path)}, "model": model, "train": {"epochs": 4, "dtype": "float64"}}


def task_for(job, run=0):
    inputs = api.prepare(job, {}, Progress())
    return build_task(inputs.job, inputs.prepared, Communicator(), run)


def changed(nodes):
    return np.where(np.isin(np.arange(NODES), nodes), (LABELS + 1) % 3, LABELS)


def one_hot(nodes):
    return torch.eye(3).double()[LABELS] * torch.tensor(np.isin(np.arange(NODES), nodes))[:, None]


def test_a_step_shows_half_the_labels_and_learns_from_the_others():
    config = StackConfig(name="gcn", layers=1, label_inputs=True)
    graph, training = view_of(EDGES, X), np.sort(TRAINING)
    model = config.node_model(graph, 3, LABELS, np.isin(np.arange(NODES), training)).double()
    layer, view, halves = model.model.layers[0].linear, graph.restrict(training), set()
    for graph.step in (1, 2):
        rows, count = model.loss_rows(view)
        expected = layer(S @ torch.cat([X, 2 * one_hot(np.delete(training, rows))], 1))
        torch.testing.assert_close(model(view), expected[training], rtol=0, atol=1e-12)
        assert 5 <= count == len(rows) <= 15
        halves.add(tuple(rows.tolist()))
    assert len(halves) == 2
    expected = layer(S @ torch.cat([X, one_hot(training)], 1))
    torch.testing.assert_close(model.eval()(graph), expected, rtol=0, atol=1e-12)


def test_cached_hops_are_those_of_the_other_folds_labels(tmp_path):
    job = job_for(tmp_path, SIGN)
    job["data"]["split"], job["train"]["runs"] = [0.5, 0.25, 0.25], 2
    for run in range(2):
        task = task_for(job, run)
        training = task._training.host_ids
        (found,), folds = task.graph.hop_stacks(3), folds_of(training)
        assert not found[0, :, 4:].any()
        for hop in (1, 2, 3):
            expected = S.matrix_power(hop) @ one_hot(training)
            for fold in range(FOLDS):
                others = S.matrix_power(hop) @ one_hot(training[folds != fold]) * 1.25
                expected[training[folds == fold]] = others[training[folds == fold]]
            torch.testing.assert_close(found[hop, :, 4:], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_a_nodes_own_label_reaches_its_neighbours_and_never_itself(tmp_path, model):
    node = TRAINING[S[TRAINING].count_nonzero(1).argmax()]
    results = []
    for name, labels in {"before": LABELS, "after": changed([node])}.items():
        task = task_for(job_for(tmp_path / name, MODELS[model], labels))
        by_id, model_now = task.graph.ids.argsort(), task.model.eval()
        with torch.no_grad():
            outputs = model_now.final_outputs(task.graph)
            both = torch.cat(model_now.outputs_and_vectors(task.graph), 1)
        results.append(torch.cat([outputs, both], 1)[by_id])
    differs = (results[0] != results[1]).any(1)
    assert not differs[node]
    assert differs[S[node] > 0].any()


@pytest.mark.parametrize("model", ["gcn", "sign"])
def test_held_out_labels_are_never_read(train, tmp_path, model):
    relabelled = {"same": LABELS, "other": changed([*VALID, *TEST])}
    first, second = (
        train(job_for(tmp_path / name, MODELS[model], labels), train__eval_every=4)
        for name, labels in relabelled.items()
    )
    assert losses(first) == losses(second)
    assert (
        predictions(first).drop(columns="label").equals(predictions(second).drop(columns="label"))
    )


@pytest.mark.parametrize("model", ["gcn", "sign"])
def test_it_resumes_and_predicts_but_not_on_a_graph_without_labels(train, tmp_path, model):
    job, folder = job_for(tmp_path / "set", MODELS[model]), str(tmp_path / "stopped")
    whole = train(job)
    train(job, run_dir=folder, train__epochs=2)
    resumed = train(job, run_dir=folder)
    assert losses(resumed) == losses(whole)
    np.testing.assert_array_equal(resumed.predict()["confidence"], predictions(whole).confidence)
    other = job_for(tmp_path / "other", MODELS[model], changed([0]))["data"]["path"]
    with pytest.raises(JobError, match="a new graph has no training labels"):
        resumed.predict(**{"data.path": other})


@pytest.mark.parametrize("model", [{"name": "mlp"}, {"name": "sign", "order": 0}])
def test_a_model_without_neighbours_reads_no_labels(tmp_path, model):
    job = job_for(tmp_path, model | {"label_inputs": True})
    assert not api.prepare(job, {}, said := Recorder()).job.model.label_inputs
    assert any("Ignoring model.label_inputs" in note for note in said.notes)


def test_sign_may_not_attend_to_rows_that_hold_a_nodes_own_label(tmp_path):
    with pytest.raises(JobError, match="rows that hold its own label"):
        api.prepare(job_for(tmp_path, SIGN | {"lrga_rank": 2}), {}, Progress())
