"""The self-checks pass for sound kernels, and anything else falls back to torch."""

import sys
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from distgnn.kernels import gpu
from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.backend import reference_kernels
from distgnn.kernels.gpu import self_check as trust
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
    assert len(trust._passed) == 1
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.setattr("distgnn.kernels.gpu.choose.compare", None)
    kernel()


@pytest.mark.parametrize("fault", ["missing", "error", "mismatch", "nan"])
@pytest.mark.parametrize(
    ("kernel", "module", "function"),
    [(shapes, "additive_triton", "x_grad"), (norm, "norm_triton", "backward_input")],
)
def test_a_faulty_kernel_gives_way_with_one_warning(monkeypatch, kernel, module, function, fault):
    name = f"{gpu.__name__}.{module}"
    sound = getattr(pytest.importorskip(name), function)

    def faulty(*arguments):
        if fault == "error":
            raise RuntimeError("ptxas failed")
        return sound(*arguments) * (1.001 if fault == "mismatch" else torch.nan)

    monkeypatch.setattr(f"{name}.{function}", faulty)
    if fault == "missing":
        monkeypatch.delattr(name)
        monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "triton", None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        actual = kernel() + kernel(4)
    (warning,) = (str(w.message) for w in caught if w.category is trust.KernelFallback)
    assert {"missing": "triton", "error": "ptxas failed"}.get(fault, "off by") in warning
    with reference_kernels():
        assert_near(actual, kernel() + kernel(4), 1e-5)


def test_a_worker_that_fell_back_sends_what_the_others_send(monkeypatch):
    def messages(works):
        sent = []
        monkeypatch.setattr("distgnn.kernels.gpu.choose.trusted", lambda *_: works)
        norm(total=lambda sums: sent.append(sums.clone()) or sums)
        return sent

    fused, fallen = messages(True), messages(False)
    assert [x.dtype for x in fused] == [x.dtype for x in fallen] == [torch.float64] * 3
    assert_near(fused, fallen, 1e-6)
