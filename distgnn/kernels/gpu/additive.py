"""G-NAMRFF's sum of shape functions on a GPU.

It takes the formula as it stands. The CPU's table would need the range of x on the host, and
atomic additions in backward.
"""

from typing import Any

import torch
from torch import Tensor


class FusedSum(torch.autograd.Function):
    """x [n, D], a and b [D, M], w [D, M, C] → [n, C], with gradients for x and w."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, a: Tensor, b: Tensor, w: Tensor) -> Tensor:
        from distgnn.kernels.gpu import additive_triton

        if x.shape[1:] != a.shape[:1] or not a.shape == b.shape == w.shape[:2]:
            raise ValueError(f"cannot apply weights {tuple(w.shape)} to {tuple(x.shape)}")
        given = [tensor.contiguous() for tensor in (x, a, b, w)]
        ctx.save_for_backward(*given)
        ctx.kernels = additive_triton
        return additive_triton.forward(*given)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, a, b, w), grad = ctx.saved_tensors, grad.contiguous()
        x_grad = ctx.kernels.x_grad(x, a, b, w, grad) if ctx.needs_input_grad[0] else None
        w_grad = ctx.kernels.w_grad(x, a, b, grad) if ctx.needs_input_grad[3] else None
        return x_grad, None, None, w_grad
