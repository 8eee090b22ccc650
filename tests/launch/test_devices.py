"""Choosing a device, with torch's answers about the GPUs made up."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from distgnn import doctor
from distgnn.config.validate import validate
from distgnn.errors import ClusterError, JobError
from distgnn.launch import choose, resources
from distgnn.progress import Progress

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update"
MISMATCH = "Unexpected error from cudaGetDeviceCount(). Did you run? Error 803: system mismatch"

MODELS = """
import dgl.nn, distgnn.nn

class WithDgl(dgl.nn.SAGEConv):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, "mean")

class Without(distgnn.nn.GCNLayer):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
"""


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, built=("sm_75", "sm_80", "sm_100", "compute_120"), error=None):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=error and RuntimeError(error)))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        resources.find_gpus.cache_clear()

    yield install
    resources.find_gpus.cache_clear()


def job_with(model="gcn", **cluster):
    settings = {"data": {"name": "demo"}, "model": {"name": model}, "cluster": cluster}
    return validate(settings, Progress())


def chosen(job):
    """Whether the job takes a GPU, and the notes."""
    notes = []
    cluster = choose.resolve_cluster(job, SimpleNamespace(note=notes.append))
    return resources.resources_for(cluster).gpu, notes


@pytest.mark.parametrize(
    ("capabilities", "usable"),
    [
        ([(8, 6), (7, 5), (10, 3), (13, 0)], 4),
        ([(8, 0), (6, 1)], 1),
        ([(7, 0)], 0),
        ([(9, 0)], 0),
    ],
)
def test_only_cards_that_torch_has_kernels_for_count(cards, capabilities, usable):
    cards(*capabilities)
    gpu, notes = chosen(job_with())
    assert (resources.find_gpus().count, gpu) == (usable, usable > 0)
    assert len(notes) == (usable < len(capabilities))
    assert all(f"no kernels for GPU {usable}" in note for note in notes)


@pytest.mark.parametrize(
    ("error", "words"), [(OLD_DRIVER, "too old (found version 11040))"), (MISMATCH, "(Error 803")]
)
def test_a_driver_that_cannot_serve_means_the_cpu_or_a_refusal(cards, error, words):
    cards((8, 0), (8, 0), error=error)
    gpu, [note] = chosen(job_with(workers=3))
    assert not gpu
    assert note.startswith("Using the CPU")
    assert words in note
    with pytest.raises(JobError, match="Update the NVIDIA driver"):
        chosen(job_with(device="cuda"))
    assert chosen(job_with(device="cpu")) == (False, [])
    verdict, detail = doctor._gpus()
    assert (verdict, words in detail) == ("warning", True)


def test_auto_takes_the_cpu_for_a_model_with_dgls_layers(cards, monkeypatch, tmp_path):
    (tmp_path / "device_models.py").write_text(MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    cards((8, 0))
    assert chosen(job_with("device_models:Without")) == (True, [])
    job = job_with("device_models:WithDgl")
    gpu, [note] = chosen(job)
    assert not gpu
    assert note.startswith("Using the CPU: device_models:WithDgl")
    assert choose.launcher(job)(lambda comm, *_: comm.device.type, Progress(), None) == "cpu"
    cards()
    assert chosen(job) == (False, [])


def test_a_gpu_that_is_taken_fails_in_one_line(monkeypatch):
    busy = RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nCompile")
    monkeypatch.setattr(torch, "ones", Mock(side_effect=busy))
    with pytest.raises(ClusterError, match=r"^Cannot use cuda:1 .*unavailable\)\. [^\n]*$"):
        resources.open_device(torch.device("cuda:1"))


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (None, ("ok", "all 2 match their references")),
        ("no C\ncompiler", ("warning", "slower torch code stands in for norm. no C compiler")),
    ],
)
def test_doctor_runs_the_self_check_on_a_gpu_worker(cards, monkeypatch, reason, expected):
    check_all = Mock(return_value={"norm": reason, "sum": None})
    monkeypatch.setattr(doctor.self_check, "check_all", check_all)
    monkeypatch.setattr(choose, "open_device", Mock())
    cards()
    assert doctor._kernels(job_with(workers=2)) == ("ok", "not checked: no worker has a GPU")
    cards((8, 0))
    assert doctor._kernels(job_with(workers=2)) == expected
    check_all.assert_called_once_with(torch.device("cuda"))
