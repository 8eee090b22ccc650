import warnings

import pytest

from distgnn.kernels import backend
from distgnn.kernels.gpu import checks, self_check


@pytest.fixture
def unchecked(monkeypatch):
    """CPU tensors take the GPU's kernels, in Triton's interpreter. None has been checked yet."""
    pytest.importorskip("triton")
    monkeypatch.setattr(backend, "_TRITON_DEVICES", ("cpu",))
    monkeypatch.setattr(self_check, "_passed", set())
    monkeypatch.setattr(self_check, "_failed", {})
    with warnings.catch_warnings(action="error", category=self_check.KernelFallback):
        yield


@pytest.fixture
def interpreted(unchecked, monkeypatch):
    """As `unchecked`, without the self-checks, which are slow there."""
    monkeypatch.setattr(self_check, "_on_trial", set(checks.CHECKS))
