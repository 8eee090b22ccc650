"""Linear maps, with their backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.matmul import inner_product, product, product_into


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b."""
    return linear_sum([x], [weight], bias)


def linear_sum(xs: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor | None) -> Tensor:
    """Σᵢ xᵢ Wᵢᵀ + b: a linear map of the concatenated inputs, without the concatenation."""
    return _LinearSum.apply(bias, *xs, *weights)


def weighted_sum(coefficients: Tensor, stack: Tensor) -> Tensor:
    """Σₕ cₕ stackₕ for a constant stack.  [h], [h, n, d] → [n, d]"""
    return _WeightedSum.apply(coefficients, stack)


class _LinearSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bias: Tensor | None, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        xs, weights = _halves(tensors)
        out = product(xs[0], weights[0].T, bias)
        for x, weight in zip(xs[1:], weights[1:], strict=True):
            product_into(out, x, weight.T, accumulate=True)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        xs, weights = _halves(ctx.saved_tensors)
        wanted, _ = _halves(ctx.needs_input_grad[1:])
        return (
            grad.sum(0) if ctx.needs_input_grad[0] else None,
            *(product(grad, w) if want else None for w, want in zip(weights, wanted, strict=True)),
            *(inner_product(grad, x) for x in xs),
        )


def _halves(items: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    return items[: len(items) // 2], items[len(items) // 2 :]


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
