"""`matmul`'s products for narrow, contiguous matrices, such as a batch of small graphs has.

With AVX-512 on AMD processors, `cpu/narrow_gemm.py` is about twice as fast as torch's MKL. These
products are so short that each call into torch counts, so they stay in numpy.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import matmul
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import narrow_gemm
from distgnn.kernels.precision import is_mixed_precision

_FEWEST_ROWS, _NARROWER, _WIDER = 512, 64, 256
_MANY_ROWS = 1 << 14  # which repay a look at how many of their values are 0


def is_narrow(x: Tensor, weight: Tensor) -> bool:
    """Whether these products serve x Wᵀ and its gradients."""
    outputs, inputs = weight.shape
    if min(inputs, outputs) > _NARROWER or max(inputs, outputs) > _WIDER or is_mixed_precision():
        return False
    rows, *width = x.shape
    plain = width == [inputs] and x.dtype == weight.dtype == torch.float32 and x.is_contiguous()
    return plain and rows >= _FEWEST_ROWS and uses_numba(x) and _pays()


@cache
def _pays() -> bool:
    return matmul.mkl_is_slow() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def product_into(
    out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None, accumulate: bool = False
) -> None:
    """out = a b + bias, or out += a b."""
    if len(a) >= _MANY_ROWS and matmul.skips_zeros(a, out):
        matmul.product_into(out, a, b, bias, accumulate)
        return
    left, right, results = array(a), np.ascontiguousarray(b.numpy()), out.numpy()
    start = np.zeros(right.shape[1], np.float32) if bias is None else array(bias)
    # The loop works on raw pointers, so a wrong shape must not reach it.
    if results.shape != (len(left), *start.shape) or start.shape != right.shape[1:]:
        raise ValueError(f"the bias or the sum does not fit a product of {right.shape[1]} columns")
    narrow_gemm.times(left, right, start, accumulate, results)


def inner_product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ b."""
    if len(a) >= _MANY_ROWS and matmul.skips_zeros(b, a):
        return matmul.inner_product(a, b)
    left, right = array(a), array(b)
    parts = np.zeros((torch.get_num_threads(), left.shape[1], right.shape[1]), np.float32)
    narrow_gemm.inner(left, right, parts)
    return torch.from_numpy(parts[0] if len(parts) == 1 else parts.sum(0))


def column_sums(a: Tensor) -> Tensor:
    return torch.from_numpy(narrow_gemm.column_sums(array(a)))
