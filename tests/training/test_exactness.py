"""One seed gives one model on any number of workers."""

import numpy as np
import pytest

from distgnn.kernels.backend import reference_kernels
from tests.graphs import history, losses, predictions, write_node_set
from tests.grids import thinned

MODELS = {
    "gnamrff": {"name": "gnamrff", "order": 2, "frequencies": 10},
    "gnamrff-filtered": {"name": "gnamrff", "order": 2, "frequencies": 10, "form": "filtered"},
    "gnamrff-laplacian": {"name": "gnamrff", "order": 2, "frequencies": 10, "filter": "laplacian"},
    "sign": {"name": "sign", "order": 2, "layers": 2, "hidden": 6, "input_dropout": 0.2},
    **{
        f"{name}{'-lrga' if rank else ''}": {
            "name": name,
            "hidden": 12,
            "dropout": 0.4,
            "lrga_rank": rank,
        }
        for name in ("gcn", "sage", "mlp")
        for rank in (0, 3)
    },
}
# Each has isolated nodes.
GRAPHS = {
    "ordinary": {},
    "one training node": {"training": 1},
    "too small to cut": {"nodes": 9, "edges": 10, "training": 4},
    "two blocks": {"nodes": 40, "edges": 80, "training": 10},
    "only self-loops": {"nodes": 4, "edges": 2, "training": 2},
}


def job_for(folder, model, graph):
    return {
        "data": {"path": write_node_set(folder / "set", **GRAPHS[graph])},
        "model": MODELS[model],
        "train": {"epochs": 20, "dtype": "float64", "weight_decay": 1e-3},
    }


def assert_same_run(run, expected):
    assert len(losses(run)) == 20
    np.testing.assert_allclose(losses(run), losses(expected), rtol=0, atol=1e-8)
    assert [line["valid"] for line in history(run)] == [line["valid"] for line in history(expected)]
    ours, theirs = predictions(run), predictions(expected)
    assert ours.drop(columns="confidence").equals(theirs.drop(columns="confidence"))
    np.testing.assert_allclose(ours.confidence, theirs.confidence, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("model", "graph"), list(thinned(MODELS, GRAPHS, every=4)))
def test_one_two_and_three_workers_agree(train, tmp_path, model, graph):
    job = job_for(tmp_path, model, graph)
    alone = train(job)
    assert losses(alone)[-1] != losses(alone)[0]
    for workers in (2, 3):
        run = train(job, cluster__workers=workers)
        assert run.metrics["workers"] == workers
        assert_same_run(run, alone)


@pytest.mark.parametrize(
    ("model", "graph"),
    list(thinned(["gcn", "sage-lrga", "gnamrff"], ["ordinary", "two blocks"], every=2)),
)
def test_workers_agree_on_the_torch_kernels_too(train, tmp_path, gloo, monkeypatch, model, graph):
    job = job_for(tmp_path, model, graph)
    monkeypatch.setattr(gloo, "reference", True)
    with reference_kernels():
        alone = train(job)
    assert_same_run(train(job, cluster__workers=3), alone)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param({"name": "gcn", "residual": True, "layers": 4}, marks=pytest.mark.slow),
        {"name": "sage", "residual": True, "norm": "layer", "lrga_rank": 3},
        pytest.param(
            {"name": "gcn", "residual": True, "norm": "layer", "input_dropout": 0.2},
            marks=pytest.mark.slow,
        ),
        {"name": "gcn", "skip": True, "linear_head": True, "residual": True},
        {"name": "gat", "skip": True, "linear_head": True, "residual": True, "norm": "layer"},
        {"name": "sage", "label_inputs": True, "embedding": 2, "lrga_rank": 3},
        {"name": "sign", "label_inputs": True},
        {"name": "sign", "embedding": 3},
        {"name": "gat", "heads": 2, "hidden": 2},
        pytest.param({"name": "gat", "lrga_rank": 3}, marks=pytest.mark.slow),
        {"name": "gin"},
        pytest.param({"name": "gin", "lrga_rank": 3}, marks=pytest.mark.slow),
        {"name": "gatedgcn"},
        pytest.param({"name": "gatedgcn", "lrga_rank": 3}, marks=pytest.mark.slow),
    ],
    ids=lambda model: "-".join(map(str, model.values())),
)
def test_workers_agree_on_other_stacks_and_when_recomputing_them(train, tmp_path, model):
    # With LRGA, one of the workers owns no node.
    job = job_for(tmp_path, "gcn", "two blocks" if "lrga_rank" in model else "ordinary")
    job["model"] = job["model"] | model
    assert_same_run(train(job, cluster__workers=3, cluster__recompute=True), train(job))


@pytest.mark.parametrize(
    "model",
    [
        MODELS["sign"] | {"hop_attention": True, "lrga_rank": 3},
        MODELS["gnamrff"],
        MODELS["mlp"] | {"correct_and_smooth": True, "iterations": 2},
    ],
    ids=lambda model: model["name"],
)
def test_workers_take_the_same_batches_of_rows(train, tmp_path, model):
    job = job_for(tmp_path, "gcn", "two blocks") | {"model": model}
    job["train"]["batch_size"] = 4  # so a worker often has none of a batch
    alone = train(job)
    for workers in (2, 3):
        assert_same_run(train(job, cluster__workers=workers), alone)


@pytest.mark.parametrize("model", ["gcn", "sage-lrga"])
@pytest.mark.parametrize("workers", [1, 3])
def test_recomputing_changes_nothing(train, tmp_path, model, workers):
    job = job_for(tmp_path, model, "two blocks")
    assert_same_run(train(job, cluster__recompute=True, cluster__workers=workers), train(job))


@pytest.mark.parametrize("model", ["sage", "gcn-lrga"])
def test_pooled_buffers_and_short_runs_of_rows_change_nothing(train, tmp_path, monkeypatch, model):
    job = job_for(tmp_path, model, "ordinary")
    expected = train(job)
    monkeypatch.setattr("distgnn.kernels.buffers.SMALLEST_POOLED_BYTES", 1)
    monkeypatch.setattr("distgnn.kernels.buffers._FRUGAL_BYTES", 1)
    monkeypatch.setattr("distgnn.kernels.lowrank._ROWS_AT_ONCE", 50)
    assert_same_run(train(job), expected)
    assert_same_run(train(job, cluster__recompute=True), expected)


def test_two_threads_give_the_result_of_one(train, tmp_path):
    job = job_for(tmp_path, "gcn-lrga", "ordinary")
    assert_same_run(train(job, cluster__threads=2), train(job, cluster__threads=1))


def test_another_seed_gives_another_model(train, tmp_path):
    job = job_for(tmp_path, "gcn", "ordinary")
    assert abs(losses(train(job))[-1] - losses(train(job, train__seed=1))[-1]) > 1e-3
