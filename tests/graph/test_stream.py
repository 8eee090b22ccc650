"""Hops that pass through the device, with the CPU standing in for one."""

import pytest
import torch

from distgnn.graph import view
from distgnn.graph.stream import HopStream
from distgnn.models.gnamrff import GnamrffConfig
from tests.graphs import random_edges, view_of
from tests.kernels.gradients import assert_near, gradients, randn

NODES, ORDER = 83, 2
EDGES, X = random_edges(NODES, 200), randn(NODES, 7)
BYTES = X.nbytes * (ORDER + 1)


def results(graph):
    torch.manual_seed(0)
    model = GnamrffConfig(name="gnamrff", order=ORDER, frequencies=9).build(7, 3).double()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        y = model(graph)
    with torch.no_grad():
        evaluated = model(graph)
    keeps_rows = any(NODES in x.shape or 10 in x.shape for x in saved)
    return [y, evaluated, *gradients([y], list(model.parameters()))], keeps_rows


@pytest.mark.parametrize(("budget", "streamed"), [(BYTES, False), (BYTES - 1, True)])
def test_hops_past_the_budget_are_never_kept_and_change_nothing(monkeypatch, budget, streamed):
    expected, _ = results(view_of(EDGES, X, ORDER))
    monkeypatch.setattr(view, "device_budget", lambda _: budget)
    monkeypatch.setattr(view, "_STREAMED_HOP_BYTES", BYTES // NODES * 10)
    graph = view_of(EDGES, X, ORDER)
    actual, keeps_rows = results(graph)
    assert_near(actual, expected, 1e-12)
    assert keeps_rows == bool(graph._resident) == (not streamed)


def test_each_copy_overlaps_one_turn_and_waits_for_the_one_before(monkeypatch):
    stream, log = HopStream(torch.arange(5.0).split(2), torch.device("cpu")), []
    copy = torch.Tensor.copy_
    monkeypatch.setattr(
        torch.cpu.Stream,
        "wait_stream",
        lambda self, _: log.append("side waits" if self is stream._side else "main waits"),
    )
    monkeypatch.setattr(
        torch.Tensor,
        "copy_",
        lambda self, x, non_blocking: (
            log.append(("copy", x.tolist(), torch.cpu.current_stream() is stream._side))
            or copy(self, x)
        ),
    )
    slots = set()
    for stack in stream:
        log.append(("use", stack.tolist()))
        slots.add(stack.data_ptr())
    assert len(slots) == 2
    assert log == [
        *["side waits", ("copy", [0, 1], True)],
        *["main waits", "side waits", ("copy", [2, 3], True), ("use", [0, 1])],
        *["main waits", "side waits", ("copy", [4], True), ("use", [2, 3])],
        *["main waits", ("use", [4]), "main waits"],
    ]
