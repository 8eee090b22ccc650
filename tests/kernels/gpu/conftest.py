import warnings

import pytest

from distgnn.kernels import backend
from distgnn.kernels.gpu import self_check as trust


@pytest.fixture
def unchecked(monkeypatch):
    """CPU tensors take the GPU's kernels, in Triton's interpreter. None has been checked yet."""
    pytest.importorskip("triton")
    monkeypatch.setattr(backend, "_TRITON_DEVICE", "cpu")
    monkeypatch.setattr(trust, "_passed", set())
    monkeypatch.setattr(trust, "_failed", set())
    with warnings.catch_warnings(action="error", category=trust.KernelFallback):
        yield


@pytest.fixture
def interpreted(unchecked, monkeypatch):
    """As `unchecked`, without the self-checks, which are slow there."""
    monkeypatch.setattr("distgnn.kernels.gpu.choose.trusted", lambda *_: True)
