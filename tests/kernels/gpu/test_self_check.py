"""The self-checks pass for sound kernels, and anything else falls back to torch."""

import warnings
from unittest.mock import Mock

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.gpu import checks, launch, self_check
from distgnn.kernels.gpu.checks import CHECKS
from distgnn.kernels.norm import Population, norm_relu_dropout
from distgnn.kernels.random import Dropout
from tests.kernels.gradients import assert_near, randn, with_gradients

pytestmark = pytest.mark.usefixtures("unchecked")


def shapes(width=3):
    x, a, w = (randn(*shape).float() for shape in [(6, 2), (2, 5), (2, 5, width)])
    return with_gradients(ShapeFunctions(a, a), x, w)


def norm(width=3, total=lambda sums: sums):
    def layer(*given):
        return norm_relu_dropout(*given, Population(6, total), Dropout(0.2, 1, torch.arange(6)))[0]

    given = randn(6, width), randn(width), randn(width, seed=1)
    inputs = (x.float() for x in given)
    return with_gradients(lambda *given: checkpoint(layer, *given, use_reentrant=False), *inputs)


@pytest.mark.parametrize("kernel", [shapes, norm])
def test_a_sound_kernel_is_checked_once_and_draws_nothing(monkeypatch, kernel):
    state = torch.get_rng_state()
    kernel()
    assert len(self_check._passed) == 1
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.setattr(checks, "CHECKS", None)
    kernel()


def spoil(monkeypatch, name, factor):
    """Multiply the first result of that Triton kernel."""
    load = launch._load

    def spoiled(grid):
        def run(result, *arguments, **options):
            load(name)[grid](result, *arguments, **options)
            result.data.mul_(factor)

        return run

    faulty = type("Faulty", (), {"__getitem__": staticmethod(spoiled)})()
    monkeypatch.setattr(launch, "_load", lambda kernel: faulty if kernel == name else load(kernel))


@pytest.mark.parametrize(
    "fault", [ImportError("triton"), RuntimeError("no gcc"), 1.001, torch.nan], ids=str
)
@pytest.mark.parametrize(("kernel", "name"), [(shapes, "additive.x_grad"), (norm, "norm.x_grad")])
def test_a_faulty_kernel_gives_way_with_one_warning(monkeypatch, kernel, name, fault):
    if isinstance(fault, Exception):
        monkeypatch.setattr(launch, "_load", Mock(side_effect=fault))
    else:
        spoil(monkeypatch, name, fault)
    with warnings.catch_warnings(record=True, action="always") as caught:
        actual = kernel() + kernel(4)
    (warning,) = (str(w.message) for w in caught if w.category is self_check.KernelFallback)
    for words in (str(fault), "C compiler") if isinstance(fault, Exception) else ["off by"]:
        assert words in warning
    with reference_kernels():
        assert_near(actual, kernel() + kernel(4), 1e-5)


@pytest.mark.parametrize(
    ("check", "widths", "name"),
    [
        ("aggregation", (3,), "spmm.multiply"),
        ("matrix products", (3, 2), "matmul.inner"),
        ("low-rank attention", (2,), "lowrank.deactivate"),
        ("edge attention", (2,), "edges.products"),
        ("edge gates", (2,), "edges.gate_backward"),
    ],
)
def test_each_check_tells_a_sound_kernel_from_a_wrong_one(monkeypatch, check, widths, name):
    monkeypatch.setattr(checks, "CHECKS", {check: lambda on: CHECKS[check](on, *widths)})
    assert self_check.check_all(torch.device("cpu")) == {check: None}
    spoil(monkeypatch, name, 1.01)
    assert "off by" in self_check.check_all(torch.device("cpu"))[check]


def test_a_worker_that_fell_back_sends_what_the_others_send(monkeypatch):
    def messages(works):
        sent = []
        monkeypatch.setattr("distgnn.kernels.norm.triton_serves", lambda *_: works)
        norm(total=lambda sums: sent.append(sums.clone()) or sums)
        return sent

    fused, fallen = messages(True), messages(False)
    assert [x.dtype for x in fused] == [x.dtype for x in fallen] == [torch.float64] * 3
    assert_near(fused, fallen, 1e-6)
