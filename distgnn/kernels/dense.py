"""Linear maps, with their backward."""

from typing import Any

import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.matmul import inner_product, product, product_into
from distgnn.kernels.narrow import NarrowLinear, is_narrow


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b."""
    return (NarrowLinear if is_narrow(x, weight) else _Linear).apply(None, x, weight, bias)


def add_linear(out: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """out += x Wᵀ. A linear map of concatenated inputs is a chain of these."""
    narrow = is_narrow(x, weight) and out.is_contiguous()
    return (NarrowLinear if narrow else _Linear).apply(out, x, weight, None)


def weighted_sum(coefficients: Tensor, stack: Tensor) -> Tensor:
    """Σₕ cₕ stackₕ for a constant stack.  [h], [h, n, d] → [n, d]"""
    return _WeightedSum.apply(coefficients, stack)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, out: Tensor | None, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        if out is None:
            return product(x, weight.T, bias)
        ctx.mark_dirty(out)
        product_into(out, x, weight.T, accumulate=True)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        weight_grad = inner_product(grad, x)
        del x  # if it was recomputed, its memory can now hold its gradient
        for_out, for_x, _, for_bias = ctx.needs_input_grad
        return (
            grad if for_out else None,
            product(grad, weight) if for_x else None,
            weight_grad,
            grad.sum(0) if for_bias else None,
        )


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coefficients: Tensor, stack: Tensor) -> Tensor:
        ctx.save_for_backward(stack)
        out = buffers.empty(stack.shape[1:], stack)
        torch.mv(stack.flatten(1).T, coefficients, out=out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0].flatten(1) @ grad.flatten(), None
