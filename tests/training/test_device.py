"""Training steps on the meta device, where no value exists: reading one on the host is an error."""

from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.gpu.cases import CASES, SMALL, Case
from benchmarks.gpu.graphs import write_collection
from benchmarks.gpu.internals import streamed_hops
from distgnn import api
from distgnn.distributed.communicator import Communicator
from distgnn.kernels import backend, precision
from distgnn.kernels.allocations import AllocationTrace
from distgnn.kernels.gpu import launch
from distgnn.models.checkpointing import set_activation_checkpointing
from distgnn.progress import Progress
from distgnn.tasks.registry import task_type
from distgnn.training import replay
from distgnn.training.state import TrainingState

META = torch.device("meta")
UNTRAINED = ("labelprop", "link-cn", "link-aa", "link-ra")


def assert_one_device(name, arguments):
    devices = {x.device for x in tree_leaves(arguments) if torch.is_tensor(x) and x.ndim}
    assert len(devices) <= 1, f"{name} mixes devices"


class OneDevice(TorchDispatchMode):
    """Meta lets a CPU tensor into many operations where CUDA does not."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.add(str(function))
        if not (function is torch.ops.aten.copy_.default and args[0].is_meta):
            assert_one_device(function, (args, kwargs))
        return function(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    write_collection(folder := tmp_path_factory.mktemp("data"))

    def job_and_task(case, device=META):
        inputs = api.prepare(case.job(folder), {"train.clip": 1}, Progress())
        job, prepared = inputs.job, inputs.prepared
        task = task_type(job, prepared.graph.info).build(job, prepared, Communicator(device=device))
        set_activation_checkpointing(task.model, float(bool(job.cluster.recompute)))
        return job, task

    return job_and_task


@pytest.fixture
def as_cuda(monkeypatch):
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: True)
    adam = import_module("torch.optim.adam")
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_: None)
    monkeypatch.setattr(torch, "get_device_module", lambda _: torch.cpu)


@pytest.mark.parametrize("kernels", [nullcontext, backend.reference_kernels])
@pytest.mark.parametrize("name", [name for name in CASES if name not in UNTRAINED])
def test_a_step_keeps_to_the_device(build, as_cuda, name, kernels):
    case, mixed = CASES[name], CASES[name].dtype == "bfloat16"
    job, task = build(case)
    state = TrainingState(task.model, job.train, Communicator(device=META))
    hops = streamed_hops() if case.streamed else nullcontext()
    with kernels(), hops, precision.mixed_precision(mixed), OneDevice() as mode:
        assert state.step(next(task.losses(1))).is_meta
        state.keep_if_best({"valid": 1}, task.metric)
    assert ("aten.mm.dtype_out" in mode.seen) == mixed


@pytest.mark.parametrize("name", ["gcn-residual", "sage", "gat", "gin", "lrga", "replay-lrga"])
def test_a_captured_step_is_the_same_work_in_any_epoch(build, as_cuda, monkeypatch, name):
    def note(*call):
        calls.append(tree_map_only(torch.Tensor, lambda x: (x.shape, x.device), call))

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            note(function, args, kwargs)
            if function is not torch.ops.aten._fused_adam_.tensor_lr:  # which meta lacks
                return function(*args, **(kwargs or {}))

    def capture(work, _):
        with Noting():
            work()

    job, task = build(CASES[name])
    state, losses = TrainingState(task.model, job.train, Communicator(device=META)), task.losses
    state.step(next(losses(1)))
    monkeypatch.setattr(launch, "on_meta", note)
    monkeypatch.setattr(replay, "capture", capture)
    monkeypatch.setattr(task, "losses", lambda _: losses(epoch))
    steps = []
    for epoch in (2, 3):
        steps.append(calls := [])
        state.schedule = replace(state.schedule, lr=1 / epoch)
        replay.Steps(task, state)._captured()
    assert task.repeats_step
    assert steps[0] == steps[1]
    assert "norm.forward" in str(calls)
    assert "cpu" not in str(calls)  # a replay would read an upload from memory that was freed


@pytest.mark.parametrize("scale", [None, 2.0])
def test_spreading_labels_keeps_to_the_device(build, scale):
    _, spreading = build(CASES["labelprop"])
    corrected = CASES["correct-and-smooth"]
    _, task = build(replace(corrected, model=corrected.model | {"correction_scale": scale}))
    with OneDevice(), torch.no_grad():
        assert task._correction(task.graph, spreading.model(spreading.graph)).is_meta


@pytest.mark.parametrize("degree", [14, 50], ids=["as arxiv", "as products"])
@pytest.mark.parametrize("name", ["gat", "gatedgcn"])
def test_edge_layers_take_at_most_twice_the_cpus_memory(build, name, degree):
    def peak(device):
        shape = replace(SMALL, name=f"degree-{degree}", edges=SMALL.nodes * degree // 2)
        with AllocationTrace(device) as trace:
            _, task = build(Case({"name": name, "hidden": 128}, shape=shape), device)
            next(task.losses(1)).backward()
        return np.cumsum([event.size for event in trace.events]).max()

    assert peak(META) <= 2 * peak(torch.device("cpu"))


def test_a_stray_tensor_or_a_read_on_the_host_would_be_caught():
    x = torch.ones(2, 2, device=META)
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        x @ torch.ones(2, 2)
    with OneDevice(), pytest.raises(RuntimeError, match="meta"):
        x.sum().item()
