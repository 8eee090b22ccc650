"""Training steps on the meta device, where no value exists: reading one on the host is an error."""

from contextlib import nullcontext
from importlib import import_module

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import gpu_check
from distgnn.config.job import TrainConfig
from distgnn.distributed.communicator import Communicator
from distgnn.graph import view
from distgnn.kernels import backend, precision
from distgnn.models.correction import CorrectAndSmooth
from distgnn.models.labelprop import KnownLabels, LabelPropagation, LabelPropConfig
from distgnn.models.sign import SignConfig
from distgnn.training.state import TrainingState

META = torch.device("meta")
SIGN = SignConfig(name="sign", layers=2, input_dropout=0.1)
CASES = gpu_check.CASES | {
    "sign": gpu_check.Case(SIGN),
    "sign, streamed": gpu_check.Case(SIGN, streamed=True),
}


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


@pytest.fixture
def launches(monkeypatch):
    """Meta stands in for CUDA."""
    monkeypatch.setattr(precision, "multiplies_bfloat16", lambda _: True)
    adam = import_module("torch.optim.adam")
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_: None)
    monkeypatch.setattr(torch, "get_device_module", lambda _: torch.cpu)


@pytest.mark.parametrize("form", ["triton", "reference"])
@pytest.mark.parametrize("name", CASES)
def test_a_step_keeps_to_the_device(launches, monkeypatch, name, form):
    case = CASES[name]
    monkeypatch.setattr(view, "device_budget", lambda _: 0 if case.streamed else None)
    task = gpu_check.build_task(case, gpu_check.generate(60), Communicator(device=META))
    state = TrainingState(task.model, TrainConfig(clip=1), Communicator(device=META))
    kernels = backend.reference_kernels() if form == "reference" else nullcontext()
    with kernels, precision.mixed_precision(case.half), OneDevice() as mode:
        assert state.step(next(task.losses(1))).is_meta
        state.keep_if_best({"valid": 1}, task.metric)
    assert ("aten.mm.dtype_out" in mode.seen) == case.half


@pytest.mark.parametrize("scale", [None, 2.0])
def test_spreading_labels_keeps_to_the_device(launches, scale):
    inputs = gpu_check.generate(60)
    graph = view.Graph(inputs.hops, inputs.partition, Communicator(device=META), torch.float32)
    known = KnownLabels(graph, inputs.labels, inputs.split == 1, gpu_check.CLASSES)
    options = SignConfig(name="sign", iterations=2, correction_scale=scale)
    with OneDevice():
        spread = LabelPropagation(LabelPropConfig(name="labelprop", iterations=2), known)(graph)
        assert CorrectAndSmooth(options, known)(graph, spread).is_meta


def test_a_stray_tensor_or_a_read_on_the_host_would_be_caught():
    x = torch.ones(2, 2, device=META)
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        x @ torch.ones(2, 2)
    with OneDevice(), pytest.raises(RuntimeError, match="meta"):
        x.sum().item()
