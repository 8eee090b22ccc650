"""Replayed steps on the CPU, where a recording of torch's operations stands for a CUDA graph."""

import warnings

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from distgnn.kernels import buffers
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.gpu.self_check import KernelFallback
from distgnn.models.layers.activation import Masks
from distgnn.training import replay
from tests.graphs import history
from tests.sparse.test_sparse_jobs import NODES, write_graph

EPOCHS = 6
ON_THE_HOST = torch.ops.aten.lift_fresh.default, torch.ops.aten._local_scalar_dense.default


class Recording(TorchDispatchMode):
    """As in a CUDA graph, a replay has the same memory and the same Python numbers."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function not in ON_THE_HOST
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            given = tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))
            self.operations.append((function, *given))
        return result

    def replay(self):
        for function, args, kwargs, result in self.operations:
            results = tree_leaves(result), tree_leaves(function(*args, **kwargs))
            for old, new in zip(*results, strict=True):
                if old is not None:
                    old.copy_(new)


@pytest.fixture
def compare(train, tmp_path, monkeypatch):
    """Train without and with capture, demand one history, and return the number of replays."""
    data, replays = {"path": write_graph(tmp_path / "words.npz", np.arange(NODES) % 3)}, []

    def capture(work, _):
        work()
        with Recording() as recording:
            result = work()
        return lambda: replays.append(recording.replay()) or result.clone()

    def run(**model):
        model = {"name": "gcn", "hidden": 8, "layers": 2, "input_dropout": 0.2} | model
        job = {"data": data, "model": model, "train": {"epochs": EPOCHS, "plateau": 1, "clip": 1}}
        with reference_kernels():
            expected = history(train(job))
            monkeypatch.setattr(replay, "suits_capture", lambda _: True)
            actual = history(train(job))
        for key in ("loss", "valid", "lr"):
            assert [x[key] for x in actual] == pytest.approx([x[key] for x in expected], rel=1e-5)
        assert expected[-2]["lr"] < expected[1]["lr"]
        return len(replays)

    monkeypatch.setattr(replay, "capture", capture)
    monkeypatch.setattr(replay, "_failed", set())
    monkeypatch.setattr(buffers, "SMALLEST_POOLED_BYTES", np.inf)  # a GPU has no such pool
    with warnings.catch_warnings(action="error", category=KernelFallback):
        yield run


@pytest.mark.parametrize("model", [{}, {"name": "gatedgcn", "lrga_rank": 2, "embedding": 3}])
def test_replays_follow_the_masks_and_the_learning_rate(compare, model):
    assert compare(**model) == EPOCHS - 1


def test_a_step_that_draws_on_the_host_is_not_captured(compare):
    assert compare(label_inputs=True) == 0


def test_a_stale_mask_fails_the_check_and_leaves_no_trace(compare, monkeypatch):
    monkeypatch.setattr(Masks, "device_keys", property(lambda _: None, lambda *_: None), False)
    with pytest.warns(KernelFallback, match="Its check failed"):
        assert compare() == 1


def test_a_capture_that_fails_within_a_step_leaves_no_trace(compare, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("not permitted when stream is capturing")

    def capture(work, _):
        work()
        with monkeypatch.context() as patch:
            patch.setattr("distgnn.training.optimizer.adam", refuse)
            work()

    monkeypatch.setattr(replay, "capture", capture)
    with pytest.warns(KernelFallback, match="not permitted"):
        assert compare() == 0
