"""The estimate from miniatures against what training on the whole graph really takes."""

import sys

import numpy as np
import pytest
import torch

from benchmarks.memory import TOLERANCE, measured_bytes, planned_bytes
from distgnn.distributed.communicator import Communicator
from distgnn.kernels import buffers
from distgnn.models import sign
from distgnn.planner.plan import CPU_RUNTIME_BYTES, GPU_RUNTIME_BYTES
from distgnn.training import memory, trainer
from tests.graphs import losses, write_node_set
from tests.planning import planner, prepared

LINK = {"task": "link", "train__batch_size": 2048, "train__steps": 1, "train__metric": "auc"}
OWN = {"model": {"name": f"{__name__}:Pairwise"}}


class Pairwise(torch.nn.Module):
    """It holds far more than its weights suggest, and selects by value, which meta cannot."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last = torch.nn.Linear(inputs, 24), torch.nn.Linear(24, outputs)

    def forward(self, graph, x):
        h = self.first(x)
        h = (h[:, :, None] * h[:, None]).tanh().mean(1)
        return self.last(h) + 0 * h[h > 2].sum()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = write_node_set(tmp_path_factory.mktemp("memory") / "set", 4000, 12000, training=2000)
    return {"data": {"path": path}, "model": {"name": "gcn", "hidden": 64}, "train": {"epochs": 2}}


@pytest.mark.parametrize(
    "settings",
    [
        {"model__layers": 6, "model__residual": True, "model__norm": "layer"},
        {"model__layers": 6, "cluster__recompute": True},
        {"model__name": "gat"},
        {"model__name": "gin"},
        {"model__name": "gatedgcn"},
        {"model__name": "sage", "model__lrga_rank": 16, "model__embedding": 32},
        {"model__name": "sign", "model__layers": 2},
        {"model__name": "sign", "model__layers": 2, "cluster__recompute": True},
        {"model__name": "gnamrff", "model__embedding": 64, "model__frequencies": 4},
        {**LINK, "model__decoder": "ncn"},
        OWN,
    ],
    ids=str,
)
def test_tensors_are_those_that_torchs_profiler_sees(job, train, monkeypatch, settings):
    monkeypatch.setattr(sign, "_VALUES_AT_ONCE", 1 << 15)  # in chunks, as on a large graph
    estimate = planner(job, cluster__device="cpu", **settings).plan(1).workers[0].needed
    monkeypatch.setattr(buffers, "SMALLEST_POOLED_BYTES", 1 << 40)  # it cannot see into the pool
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        train(job, **settings)
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    peak = np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()
    assert estimate - CPU_RUNTIME_BYTES == pytest.approx(peak, rel=TOLERANCE)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset a process's peak")
@pytest.mark.slow
def test_peak_is_that_of_a_real_process():
    job = ["demo-lrga", "model={name: gatedgcn, hidden: 256, lrga_rank: 0}"]
    estimate, peak = planned_bytes(job, 1), measured_bytes(job, 1)
    assert estimate == pytest.approx(peak, rel=TOLERANCE)
    assert estimate - CPU_RUNTIME_BYTES > TOLERANCE * peak  # or the runtime alone would pass


@pytest.mark.parametrize("settings", [{}, OWN], ids=["on meta", "needs values"])
def test_a_gpu_holds_about_the_same_tensors(job, settings):
    cpu, gpu = (
        planner(job, {"nodes": 10**6}, cluster__device=device, **settings).plan(1, 10**12)
        for device in ("cpu", "cuda")
    )
    tensors = cpu.workers[0].needed - CPU_RUNTIME_BYTES
    assert gpu.workers[0].needed - GPU_RUNTIME_BYTES == pytest.approx(tensors, rel=TOLERANCE)


def test_plan_checkpoints_when_training_does(job, monkeypatch):
    inputs, planned, decisions = prepared(job), planner(job, cluster__device="cpu"), []
    for limit in range(3_000_000, 10_000_000, 1_000_000):
        monkeypatch.setattr(memory, "worker_bytes", lambda _, limit=limit: limit)
        with trainer.compute_context(inputs.job):
            task = trainer.build_task(inputs.job, inputs.prepared, Communicator(), 0)
        decisions.append(task.model.checkpoint_share > 0)
        assert planned.plan(1, limit).recompute == decisions[-1]
    assert decisions[0] and not decisions[-1]


@pytest.mark.parametrize(
    "settings", [{"data__split": [0.99, 0.005, 0.005]}, LINK], ids=["nodes", "links"]
)
def test_measuring_changes_no_result(job, train, monkeypatch, settings):
    expected = losses(train(job, cluster__recompute=False, **settings))
    monkeypatch.setattr(memory, "worker_bytes", lambda _: 10**8)
    assert losses(train(job, **settings)) == expected


def test_sign_fills_the_memory_that_it_is_allowed_before_it_checkpoints(job):
    settings, limit = {"model": {"name": "sign", "hidden": 256}, "cluster__device": "cpu"}, 10**10
    chosen, told = (
        planner(job, {"nodes": 5 * 10**6}, **settings, cluster__recompute=way).plan(1, limit)
        for way in (None, True)
    )
    assert chosen.recompute
    kept = chosen.workers[0].needed - told.workers[0].needed
    assert kept == pytest.approx(0.6 * limit, rel=TOLERANCE)
