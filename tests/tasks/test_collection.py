"""Training on many small graphs."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError, Stopped
from distgnn.kernels import narrow
from distgnn.kernels.backend import reference_kernels
from distgnn.progress import Progress
from distgnn.tasks.base import PredictRequest
from distgnn.training.trainer import build_task
from tests.graphs import history, losses, predictions, view_of
from tests.kernels.gradients import assert_near, gradients
from tests.training.test_device import OneDevice
from tests.users_tables import write_collection


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp("collection"))


def job_for(tables, name, label="kind", **model):
    data = tables | {"label": label} if label != "tour" else {"name": "tsp", "max_graphs": 4}
    model = {"name": name, "hidden": 8, "layers": 2, "dropout": 0.2} | model
    train = {"epochs": 3, "batch_size": 4, "dtype": "float64", "lr": 0.01}
    return {"data": data, "model": model, "train": train}


def task_of(job, device="cpu"):
    inputs = api.prepare(job, {}, Progress())
    return build_task(inputs.job, inputs.prepared, Communicator(device=torch.device(device)), 0)


CASES = {
    "gatedgcn-lrga": ("gatedgcn", "mass", {"lrga_rank": 3}),
    "gat": ("gat", "kind", {"heads": 2, "pool": "sum"}),
    "gin-nodes": ("gin", "role", {}),
    "gcn-lrga-nodes": ("gcn", "role", {"lrga_rank": 3, "input_dropout": 0.1, "dropout": 0}),
    "gatedgcn-edges": ("gatedgcn", "tour", {}),
    "gnamrff": ("gnamrff", "kind", {"order": 2, "frequencies": 8}),
}


@pytest.fixture(params=CASES)
def job(request, tables):
    name, label, model = CASES[request.param]
    return job_for(tables, name, label, **model)


def assert_same_run(run, expected):
    np.testing.assert_allclose(losses(run), losses(expected), rtol=0, atol=1e-8)
    scores = [[line["valid"] for line in history(each)] for each in (run, expected)]
    np.testing.assert_allclose(*scores, rtol=0, atol=1e-8)
    pd.testing.assert_frame_equal(predictions(run), predictions(expected), rtol=0, atol=1e-8)


def test_one_two_and_three_workers_agree(train, job):
    alone = train(job)
    assert len(set(losses(alone))) == 3
    for workers in (2, 3):
        assert_same_run(train(job, cluster__workers=workers), alone)


@pytest.mark.parametrize("name", ["gatedgcn", "gat"])
def test_the_torch_kernels_and_recomputing_agree_too(train, tables, gloo, monkeypatch, name):
    job = job_for(tables, name, "role", lrga_rank=3)
    job["train"] |= {"batch_size": 2, "metric": "balanced_accuracy", "epochs": 2}
    alone = train(job)
    monkeypatch.setattr(gloo, "reference", True)
    assert_same_run(train(job, cluster__workers=3, cluster__recompute=True), alone)


@pytest.mark.parametrize(
    ("dtype", "skip", "error"), [("float64", False, 1e-11), ("float32", True, 1e-4)]
)
def test_whole_blocks_match_their_parts_in_torch(tables, monkeypatch, dtype, skip, error):
    monkeypatch.setattr(narrow, "_pays", lambda: True)
    monkeypatch.setattr(narrow, "_FEWEST_ROWS", 1)
    job = job_for(tables, "gatedgcn", "role", dropout=0, lrga_rank=3, lrga_skip=skip)
    job["train"]["dtype"] = dtype
    task = task_of(job | {"cluster": {"recompute": skip}})
    model, batch = task.model, task.batch(np.arange(13))

    def results(training):
        outputs = model.train(training)(batch)
        used = [p for name, p in model.named_parameters() if "blocks.1.edges" not in name]
        return [outputs, torch.cat([grad.flatten() for grad in gradients([outputs], used)])]

    ours = [*results(True), *results(False)]
    with reference_kernels():
        assert_near(ours, [*results(True), *results(False)], error)


@pytest.mark.parametrize("kernels", [nullcontext, reference_kernels])
def test_in_evaluation_a_graph_does_not_depend_on_its_batch(job, kernels):
    task = task_of(job)
    model, graphs = task.model.eval(), task.graphs[::-1]
    with torch.no_grad(), kernels():
        task.evaluate()  # which sets batch norm's statistics
        alone = [model(task.batch(graphs[[i]])) for i in range(len(graphs))]
        together = model(task.batch(graphs))
    assert together.std(0).min() > 1e-5
    torch.testing.assert_close(together, torch.cat(alone), rtol=0, atol=1e-12)


def test_evaluation_normalises_as_training_does_at_the_same_weights(tables):
    job = job_for(tables, "gatedgcn", "role", dropout=0, layers=1)
    job["train"]["batch_size"] = 13
    task = task_of(job)
    batch, block, inputs = task.batch(np.arange(13)), task.model.blocks[0], []
    block.nodes.norm.register_forward_pre_hook(lambda _, given: inputs.append(given[1]))
    with torch.no_grad():
        for _ in range(2):
            block.layer.A.bias += 3
            with reference_kernels():  # the CPU's own never call the norm's module
                task.model.train()(batch)
            trained_on = inputs[-1]
            task.model.eval()
            task.evaluate()
            torch.testing.assert_close(block.nodes.norm.running_mean, trained_on.mean(0))
            torch.testing.assert_close(block.nodes.norm.running_var, trained_on.var(0))


def test_a_step_keeps_to_the_device(job):
    """On the meta device, where no value exists: reading one on the host is an error."""
    task = task_of(job, "meta")
    with OneDevice():
        next(task.losses(1)).backward()
    assert next(task.model.parameters()).grad.is_meta


@pytest.mark.parametrize("pool", ["sum", "mean"])
def test_gnamrff_pools_what_it_gives_for_the_graph_alone(tables, pool):
    task = task_of(job_for(tables, "gnamrff", form="paper", order=3, pool=pool))
    edges = pd.read_csv(tables["edges"]).query("graph == 4")[["source", "target"]].to_numpy()
    batch = task.batch(np.array([4]))
    features = torch.tensor(batch.hops.features[batch.host_ids]).double()
    expected = getattr(task.model.model(view_of(edges.astype(np.int32), features, 3)), pool)(0)
    task.model.free_intercept.data.normal_()
    found = task.model(task.batch(np.array([1, 4])))[1]
    torch.testing.assert_close(found, expected + task.model.free_intercept * task.model.gain)


def test_a_batch_has_its_graphs_own_edges_and_their_features(tables):
    job = job_for(tables | {"scaling": "standard"}, "gatedgcn")
    task, chosen = task_of(job), np.array([7, 0, 4])
    batch = task.batch(chosen)
    edges, table = batch.incoming(), pd.read_csv(tables["edges"])
    found = np.zeros((batch.nodes, batch.nodes))
    found[edges.lists.sources, edges.lists.targets] = edges.features[:, 0]
    expected, length = (
        np.zeros_like(found),
        (table.length - table.length.mean()) / table.length.std(ddof=0),
    )
    for graph, start in zip(chosen, batch.starts, strict=False):
        own = table.graph == graph
        expected[table.source[own] + start, table.target[own] + start] = length[own]
    np.testing.assert_allclose(found, expected + expected.T, atol=1e-6)


@pytest.mark.parametrize(
    ("label", "metric", "oracle"),
    [
        ("mass", "mae", lambda r: metrics.mean_absolute_error(r.label, r.prediction)),
        (
            "role",
            "balanced_accuracy",
            lambda r: metrics.balanced_accuracy_score(r.label, r.prediction),
        ),
        ("kind", "f1", lambda r: metrics.f1_score(r.label, r.prediction)),
        ("tour", "ap", lambda r: metrics.average_precision_score(r.label, r.score)),
    ],
)
def test_scores_are_those_of_the_predictions(train, tables, label, metric, oracle):
    run = train(job_for(tables, "gcn", label), train__metric=metric)
    rows = predictions(run).dropna(subset="label")
    for part in ("valid", "test"):
        assert run.metrics[part] == pytest.approx(oracle(rows[rows.split == part]))
    assert run.metrics["valid"] > 0


def test_the_loss_weighs_classes_evenly_for_balanced_accuracy(tables):
    job = job_for(tables, "mlp", "role", dropout=0)
    job["train"] |= {"metric": "balanced_accuracy", "batch_size": 13}
    task, roles = task_of(job), pd.read_csv(tables["nodes"]).query("graph < 13").role
    outputs = task.model(task.batch(np.arange(13))).log_softmax(1)
    each = [-outputs[(roles == role).tolist(), c].mean() for c, role in enumerate("abc")]
    torch.testing.assert_close(next(task.losses(1)), sum(each) / 3)


def test_a_run_stopped_within_an_epoch_resumes_on_other_workers(
    train, tables, tmp_path, monkeypatch
):
    job, answers = job_for(tables, "gatedgcn", lrga_rank=3), iter([False] * 5 + [True])
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Communicator, "any", lambda *_: [next(answers), False, False])
        train(job, run_dir=tmp_path / "cut")
    assert (tmp_path / "cut/checkpoints/run-0/epoch-000001-step-000002").is_dir()
    assert_same_run(train(job, run_dir=tmp_path / "cut", cluster__workers=2), train(job))


def test_measuring_the_norms_leaves_no_trace_in_a_run_that_is_extended(train, tables, tmp_path):
    job = job_for(tables, "gin", "mass", lrga_rank=3)
    job["train"] |= {"eval_every": 2, "epochs": 4}
    train(job, run_dir=tmp_path / "short", train__epochs=1)
    extended, whole = train(job, run_dir=tmp_path / "short"), train(job)
    assert losses(extended) == losses(whole)
    pd.testing.assert_frame_equal(predictions(extended), predictions(whole), check_exact=True)


def test_one_command_runs_every_fold(train, tables):
    job = job_for(tables | {"split_column": None}, "gnamrff", order=1, frequencies=8)
    run = train(job, data__folds=3, train__metric="accuracy")
    tests = [each["test"] for each in run.metrics["runs"]]
    assert (len(tests), run.metrics["test"]) == (3, pytest.approx(np.mean(tests)))
    assert (predictions(run).split == "test").sum() == 7


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task": "link"}, "a label for each graph"),
        ({"model.name": "cn"}, "cannot predict the graphs of a collection"),
        ({"model.embedding": 4}, "model.embedding"),
        ({"train.metric": "mae"}, "for graphs with a binary label"),
        ({"data.label": None}, "without labels"),
        ({"model.name": "gat", "model.heads": 3}, "a multiple of model.heads"),
    ],
)
def test_what_a_collection_cannot_give_is_refused(tables, overrides, message):
    with pytest.raises(JobError, match=message):
        api.prepare(job_for(tables, "gcn"), overrides, Progress())


def test_one_graph_is_refused_for_a_graph_task():
    with pytest.raises(JobError, match="needs a collection"):
        api.prepare("demo-lrga", {"task": "graph"}, Progress())


@pytest.mark.parametrize("label", ["mass", "role"])
def test_a_saved_model_predicts_for_new_graphs_as_it_did_in_training(
    train, tables, tmp_path, label
):
    run, new = train(job_for(tables, "gatedgcn", label, lrga_rank=3)), {"data.graphs": None}
    for key in ("nodes", "edges"):
        new[f"data.{key}"] = str(tmp_path / f"{key}.csv")
        table = pd.read_csv(tables[key]).query("graph >= 15").drop(columns="role", errors="ignore")
        table.to_csv(new[f"data.{key}"], index=False)
    api.predict(run.path, str(tmp_path / "new.parquet"), PredictRequest(), new, False, Progress())
    found, known = pd.read_parquet(tmp_path / "new.parquet"), predictions(run)
    known = known[known["graph" if label == "role" else "id"] >= 15].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, known.drop(columns=["split", "label"]), atol=1e-10)
