"""A graph convolution and its learned skip, as one operation."""

from typing import Any

import torch
from torch import Tensor

from distgnn.distributed.halo import ShardedOperator
from distgnn.kernels import buffers
from distgnn.kernels.dense import products_for


def convolve_with_skip(
    operator: ShardedOperator, x: Tensor, weight: Tensor, skip: Tensor, bias: Tensor | None
) -> Tensor:
    """S x Wᵀ + x skipᵀ + b, for an operator with a row for each row of x.

    The two terms accumulate in one result, as their gradients do, and x is stored only once.
    """
    return _ConvolveWithSkip.apply(x, weight, skip, bias, operator)


class _ConvolveWithSkip(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        skip: Tensor,
        bias: Tensor | None,
        operator: ShardedOperator,
    ) -> Tensor:
        ctx.save_for_backward(x, weight, skip)
        ctx.operator, ctx.products = operator, products_for(x, weight)
        messages = buffers.empty((len(x), len(weight)), x)
        ctx.products.product_into(messages, x, weight.T)
        out = operator.times(messages, bias)
        ctx.products.product_into(out, x, skip.T, accumulate=True)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, skip), products = ctx.saved_tensors, ctx.products
        returned = ctx.operator.transposed_times(grad)
        weight_grads = products.inner_product(returned, x), products.inner_product(grad, x)
        del x  # if it was recomputed, its memory can now hold its gradient
        x_grad, bias_grad = None, products.column_sums(grad) if ctx.needs_input_grad[3] else None
        if ctx.needs_input_grad[0]:
            x_grad = buffers.empty((len(grad), weight.shape[1]), grad)
            products.product_into(x_grad, returned, weight)
            products.product_into(x_grad, grad, skip, accumulate=True)
        return x_grad, *weight_grads, bias_grad, None
