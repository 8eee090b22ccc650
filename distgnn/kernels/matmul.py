"""Matrix products in which one side has a row for each node. Not recorded by autograd.

They are torch's, into reused buffers, except on AMD processors: there torch's MKL takes a slow
path, and the loops in `cpu/gemm.py` are 1.2 to 1.8 times as fast. Those in `cpu/thinned_gemm.py`
also skip the zeros that ReLU and dropout leave. On a GPU with fast tensor cores, large ones take
`gpu/matmul.py`.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, threads, uses_numba, uses_triton
from distgnn.kernels.cpu import gemm, thinned_gemm
from distgnn.kernels.gpu import matmul as gpu
from distgnn.kernels.gpu.launch import has_fast_tf32
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.precision import operands

_FEWEST_ROWS, _SUMMED_ROWS = 4096, 256
# Past these widths, the tiles do not fill or their operands do not fit the cache.
_WIDTHS = range(32, 513)
# Skipping zeros pays if it leaves less than this share of the work. A few rows tell the share.
_MOST_PRODUCT_WORK, _MOST_INNER_WORK, _SAMPLED_ROWS = 0.55, 0.7, 64
# Below this many multiplications, cuBLAS is done before a Triton kernel is launched.
_LEAST_TENSOR_CORE_WORK = 1 << 28


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a b + bias."""
    out = buffers.empty((a.shape[0], b.shape[1]), a)
    product_into(out, a, b, bias)
    return out


def product_into(
    out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None, accumulate: bool = False
) -> None:
    """out = a b + bias, or out += a b."""
    (a, b), fits = operands(a, b), b.shape == (a.shape[1], out.shape[1])
    if a.dtype == torch.bfloat16:
        _widening_product_into(out, a, b, bias, accumulate)
    elif fits and out.stride(1) == 1 and _suits_tensor_cores(a, out):
        gpu.product_into(out, a, b, bias, accumulate)
    elif fits and _suits_own_loops(a, out):
        loops = thinned_gemm if _thinned_work(a, out) < _MOST_PRODUCT_WORK else gemm
        padded = pad(b, (0, -b.shape[1] % loops.LANES))
        panels = array(padded.reshape(len(b), -1, loops.LANES).transpose(0, 1))
        start = array(b.new_zeros(b.shape[1]) if bias is None else bias)
        loops.tall_times(*_flat(a), panels, start, accumulate, *_flat(out), tuple(out.shape))
    elif accumulate:
        out.addmm_(a, b)
    elif bias is None:
        torch.mm(a, b, out=out)
    else:
        torch.addmm(bias, a, b, out=out)


def inner_product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b."""
    a, b = operands(a, b)
    if a.dtype == torch.bfloat16:
        return torch.mm(a.T, b, out_dtype=torch.float32)
    if _suits_tensor_cores(a, b):
        return gpu.inner_product(a, b)
    if not _suits_own_loops(a, b):
        return a.T @ b
    of_a, of_b = _thinned_work(a, b), _thinned_work(b, a)
    if min(of_a, of_b) < _MOST_INNER_WORK:
        if of_a < of_b:
            return _thinned_inner_product(a, b).contiguous()
        return _thinned_inner_product(b, a).T.contiguous()
    tiles = -(-a.shape[1] // gemm.ROWS), -(-b.shape[1] // gemm.LANES)
    sums = a.new_zeros(threads(), tiles[0] * gemm.ROWS, tiles[1] * gemm.LANES)
    a_room = a.new_empty(threads(), tiles[0] * gemm.INNER_BLOCK * 8).numpy()
    b_room = a.new_empty(threads(), tiles[1] * gemm.INNER_BLOCK * gemm.LANES).numpy()
    gemm.inner(*_flat(a), *_flat(b), (*a.shape, b.shape[1]), a_room, b_room, sums.numpy())
    return sums[:, : a.shape[1], : b.shape[1]].sum(0)


def column_sums(a: Tensor) -> Tensor:
    if len(a) < _FEWEST_ROWS or not (uses_numba(a) and a.is_contiguous()):
        return a.sum(0)
    sums = a.new_zeros(-(-len(a) // _SUMMED_ROWS), a.shape[1])  # torch strides down the columns
    gemm.column_sums(array(a), sums.numpy())
    return sums.sum(0)


def skips_zeros(a: Tensor, other: Tensor) -> bool:
    """Whether the products of `a` that are as wide as `other` skip its zeros."""
    return _suits_own_loops(a, other) and _thinned_work(a, other) < _MOST_PRODUCT_WORK


def _thinned_work(a: Tensor, other: Tensor) -> float:
    """Estimate the share of a product's work that is left if the zeros of `a` are skipped."""
    sample, width = a.detach().numpy()[:: 1 + len(a) // _SAMPLED_ROWS], other.shape[1]
    return np.count_nonzero(sample != 0) / sample.size * (1 + -width % thinned_gemm.LANES / width)


def _thinned_inner_product(a: Tensor, b: Tensor) -> Tensor:
    (rows, height), width, side = a.shape, b.shape[1], thinned_gemm.LANES
    sums = a.new_zeros(threads(), -(-width // side), height, side)
    rooms = (
        # Rows a power of two apart would evict each other from the cache.
        a.new_empty(threads(), side, height | 16).numpy(),
        a.new_empty(threads(), sums.shape[1] * side * side).numpy(),
        np.empty((threads(), height + 8), np.uint64),
    )
    thinned_gemm.inner(*_flat(a), *_flat(b), (rows, width), rooms, sums.numpy())
    return sums.sum(0).transpose(0, 1).flatten(1)[:, :width]


def _widening_product_into(
    out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, accumulate: bool
) -> None:
    if accumulate:
        out += torch.mm(a, b, out_dtype=out.dtype)
        return
    torch.mm(a, b, out_dtype=out.dtype, out=out)
    if bias is not None:
        out += bias


def _suits_tensor_cores(a: Tensor, b: Tensor) -> bool:
    if not (uses_triton(a) and uses_triton(b) and has_fast_tf32(a.device)):
        return False
    tall = a.shape[0] == b.shape[0] >= _FEWEST_ROWS
    large = a.numel() * b.shape[1] >= _LEAST_TENSOR_CORE_WORK
    return tall and large and triton_serves("matrix products", a, a.shape[1], b.shape[1])


def _suits_own_loops(a: Tensor, b: Tensor) -> bool:
    if not (mkl_is_slow() and a.shape[0] == b.shape[0] >= _FEWEST_ROWS and uses_numba(a)):
        return False
    return all(
        x.dtype == torch.float32 and x.stride(1) == 1 and x.shape[1] in _WIDTHS for x in (a, b)
    )


@cache
def mkl_is_slow() -> bool:
    if torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
        "AVX"
    ):
        with suppress(OSError), Path("/proc/cpuinfo").open() as file:
            return "AuthenticAMD" in file.read(200)
    return False


def _flat(x: Tensor) -> tuple[Any, int]:
    length = (len(x) - 1) * x.stride(0) + x.shape[1]
    return x.detach().as_strided((length,), (1,)).numpy(), x.stride(0)
