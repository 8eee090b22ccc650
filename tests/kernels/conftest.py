import pytest
import torch

from distgnn.kernels.backend import set_threads


@pytest.fixture(autouse=True, scope="module")
def two_threads():
    """`make test` gives the other tests one."""
    before = torch.get_num_threads()
    set_threads(2)
    yield
    set_threads(before)
