"""Linear maps of narrow matrices, such as a batch of small graphs has.

With AVX-512 on AMD processors, `cpu/narrow_gemm.py` is about twice as fast as torch's MKL. These
products are so short that each call into torch counts, so they stay in numpy.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import narrow_gemm
from distgnn.kernels.matmul import mkl_is_slow
from distgnn.kernels.precision import is_half_width

_FEWEST_ROWS, _NARROWER, _WIDER = 512, 64, 128


def is_narrow(x: Tensor, weight: Tensor) -> bool:
    """Whether `NarrowLinear` serves x Wᵀ."""
    outputs, inputs = weight.shape
    if min(inputs, outputs) > _NARROWER or max(inputs, outputs) > _WIDER or is_half_width():
        return False
    rows, *width = x.shape
    plain = width == [inputs] and x.dtype == weight.dtype == torch.float32 and x.is_contiguous()
    return plain and rows >= _FEWEST_ROWS and uses_numba(x) and _pays()


@cache
def _pays() -> bool:
    return mkl_is_slow() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class NarrowLinear(torch.autograd.Function):
    """x Wᵀ + b or, given a contiguous `out`, out += x Wᵀ."""

    @staticmethod
    def forward(
        ctx: Any, out: Tensor | None, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        values, right = x.numpy(), np.ascontiguousarray(weight.numpy().T)
        shape, accumulate = (len(values), right.shape[1]), out is not None
        start = np.zeros(shape[1], np.float32) if bias is None else array(bias)
        if out is None:
            out = buffers.empty(shape, x)
        else:
            ctx.mark_dirty(out)
        # The loop works on raw pointers, so a wrong shape must not reach it.
        if out.shape != shape or start.shape != shape[1:]:
            raise ValueError(f"the bias or the sum does not fit a product of {shape}")
        narrow_gemm.times(values, right, start, accumulate, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_out, for_x, _, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        given, right, x_grad = array(grad), np.ascontiguousarray(weight.numpy()), None
        parts = np.zeros((torch.get_num_threads(), *right.shape), np.float32)
        narrow_gemm.inner(given, x.numpy(), parts)
        del x  # if it was recomputed, its memory can now hold its gradient
        if for_x:
            x_grad = buffers.empty((len(given), right.shape[1]), grad)
            start = np.zeros(right.shape[1], np.float32)
            narrow_gemm.times(given, right, start, False, x_grad.numpy())
        weight_grad = torch.from_numpy(parts[0] if len(parts) == 1 else parts.sum(0))
        return grad if for_out else None, x_grad, weight_grad, grad.sum(0) if for_bias else None
