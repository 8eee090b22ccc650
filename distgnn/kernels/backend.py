"""Which implementation of a kernel runs, and on how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

_reference_only = False
_TRITON_DEVICES = ("cuda", "meta")


def uses_numba(x: Tensor) -> bool:
    """Whether the numba kernels serve `x`."""
    on_cpu = x.is_cpu and x.dtype in (torch.float32, torch.float64)
    return on_cpu and not _reference_only


def uses_triton(x: Tensor) -> bool:
    """Whether the kernels in `gpu/` serve `x`. What neither kind serves takes the reference."""
    return x.device.type in _TRITON_DEVICES and x.dtype == torch.float32 and not _reference_only


@contextmanager
def reference_kernels() -> Iterator[None]:
    """Run the plain torch form of every kernel, as a device without fused kernels does."""
    global _reference_only
    before, _reference_only = _reference_only, True
    try:
        yield
    finally:
        _reference_only = before


def array(x: Tensor) -> NDArray[Any]:
    """A CPU tensor as the C-ordered array that the numba kernels expect."""
    # Each call into torch counts in a small batch, and inside a kernel one is enough.
    values = (x.detach() if torch.is_grad_enabled() else x).numpy()
    return values if values.flags.c_contiguous else x.detach().contiguous().numpy()


def set_threads(count: int) -> None:
    # numba goes first: starting its pool resets the OpenMP count that torch reads.
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)


@cache
def start_pool() -> None:
    """Left to start by itself, numba's pool would put itself and torch on every core."""
    set_threads(torch.get_num_threads())


def threads() -> int:
    start_pool()
    return int(numba.get_num_threads())


def most_threads() -> int:
    """The size of numba's pool, from which a parallel loop may take any threads."""
    return int(numba.config.NUMBA_NUM_THREADS)
