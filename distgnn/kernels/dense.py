"""Linear maps, with their backward."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from distgnn.kernels import buffers, matmul, narrow
from distgnn.kernels.sparse import SparseRows

Operand = Tensor | SparseRows


def linear(x: Operand, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b."""
    if isinstance(x, SparseRows):
        return x.linear(weight, bias)
    return _Linear.apply(None, x, weight, bias, True)


class Linear(nn.Linear):
    """`nn.Linear` through `linear`, so with reused memory and mixed precision."""

    def forward(self, x: Operand) -> Tensor:
        return linear(x, self.weight, self.bias)


def add_linear(out: Tensor, x: Operand, weight: Tensor) -> Tensor:
    """out += x Wᵀ. A linear map of concatenated inputs is a chain of these."""
    if isinstance(x, SparseRows):
        return add(out, x.linear(weight, None))
    return _Linear.apply(out, x, weight, None, True)


def unread_linear(out: Tensor | None, x: Operand, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Save for backward what `linear` or `add_linear` would, for a result that nobody reads."""
    if isinstance(x, SparseRows):
        return linear(x, weight, bias) if out is None else add_linear(out, x, weight)
    return _Linear.apply(out, x, weight, bias, False)


def add(a: Tensor, b: Tensor) -> Tensor:
    """a + b, for equal shapes, in reused memory."""
    return _Add.apply(a, b)


def fork(x: Tensor) -> tuple[Tensor, Tensor]:
    """x for two branches, whose gradients are added in reused memory."""
    return _Fork.apply(x)


def products_for(x: Tensor, weight: Tensor) -> ModuleType:
    """Return the module whose products suit x Wᵀ and its gradients."""
    return narrow if narrow.is_narrow(x, weight) else matmul


def weighted_sum(coefficients: Tensor, stack: Tensor) -> Tensor:
    """Σₕ cₕ stackₕ for a constant stack.  [h], [h, n, d] → [n, d]"""
    return _WeightedSum.apply(coefficients, stack)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, out: Tensor | None, x: Tensor, weight: Tensor, bias: Tensor | None, read: bool
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        accumulate = out is not None
        if out is None:
            out = buffers.empty((x.shape[0], weight.shape[0]), x)
        else:
            ctx.mark_dirty(out)
        ctx.products = products_for(x, weight) if out.is_contiguous() else matmul
        if read:
            ctx.products.product_into(out, x, weight.T, bias, accumulate)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        x_grad, weight_grad = None, ctx.products.inner_product(grad, x)
        del x  # if it was recomputed, its memory can now hold its gradient
        for_out, for_x, _, for_bias, _ = ctx.needs_input_grad
        bias_grad = ctx.products.column_sums(grad) if for_bias else None
        if for_x:
            x_grad = buffers.empty((grad.shape[0], weight.shape[1]), grad)
            ctx.products.product_into(x_grad, grad, weight)
        return grad if for_out else None, x_grad, weight_grad, bias_grad, None


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.view_as(x), x.view_as(x)

    @staticmethod
    def backward(ctx: Any, one: Tensor, other: Tensor) -> Tensor:
        return add(one, other)


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        return torch.add(a, b, out=buffers.empty(a.shape, a))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad, grad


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
