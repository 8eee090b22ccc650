"""`train.batch_size` on the nodes of one graph."""

import numpy as np
import pytest
import torch

from distgnn import api
from distgnn.data.dataset import TRAIN
from distgnn.distributed.communicator import Communicator
from distgnn.graph import rows
from distgnn.progress import Progress
from distgnn.training.trainer import build_task
from tests.graphs import Recorder, losses, predictions, write_node_set

SIGN = {"name": "sign", "order": 2, "hidden": 6}


@pytest.fixture
def job(tmp_path):
    train = {"epochs": 4, "dtype": "float64", "batch_size": 16}
    return {"data": {"path": write_node_set(tmp_path / "set")}, "model": SIGN, "train": train}


@pytest.mark.parametrize("budget", [None, 0], ids=["from memory", "from the files"])
def test_an_epoch_takes_each_training_node_once_with_its_own_loss(job, monkeypatch, budget):
    monkeypatch.setattr(rows, "device_budget", lambda _: budget)
    inputs = api.prepare(job, {"model.dropout": 0}, Progress())
    task, entry = build_task(inputs.job, inputs.prepared, Communicator(), 0), inputs.prepared.graph
    order, labels = task.graph.ids.argsort(), torch.tensor(entry["labels"]).long()
    each = torch.nn.functional.cross_entropy(
        task.model(task.graph)[order], labels, reduction="none"
    )
    seen = []
    task.model.register_forward_pre_hook(lambda _, given: seen.append(given[0].host_ids))
    found = [*task.losses(1), *task.losses(2)]
    torch.testing.assert_close(found, [each[ids].mean() for ids in seen], rtol=0, atol=1e-12)
    assert [len(ids) for ids in seen] == [14, 13, 13] * 2
    for epoch in (seen[:3], seen[3:]):
        assert sorted(np.concatenate(epoch)) == list(np.flatnonzero(entry["splits"][0] == TRAIN))
    assert set(seen[0]) != set(seen[3])
    assert list(task.losses(2, first=2)) == found[-1:]


def test_sign_with_lrga_resumes_and_predicts_as_it_was_trained(train, job, tmp_path):
    job["model"] = SIGN | {"hop_attention": True, "lrga_rank": 3}
    whole, folder = train(job), str(tmp_path / "stopped")
    train(job, run_dir=folder, train__epochs=2)
    resumed = train(job, run_dir=folder)
    assert losses(resumed) == losses(whole)
    assert predictions(resumed).equals(predictions(whole))
    np.testing.assert_array_equal(resumed.predict()["confidence"], predictions(whole).confidence)


@pytest.mark.parametrize(
    "model", [{"name": "gcn"}, SIGN | {"embedding": 2}, {"name": "mlp", "lrga_rank": 2}]
)
def test_a_model_that_needs_every_node_takes_no_batches(job, model):
    assert api.prepare(job | {"model": model}, {}, said := Recorder()).job.train.batch_size is None
    assert any("Ignoring train.batch_size" in note for note in said.notes)
