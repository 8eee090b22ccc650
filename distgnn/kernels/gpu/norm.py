"""y = dropout(max((max(x, before) − mean) scale + shift, after)) on a GPU, as in `cpu/norm.py`.

The passes over x come from `norm_triton` or from `norm_torch`. The collectives are made here,
so workers stay in step even if only some of them can use Triton.
"""

import math
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from distgnn.kernels.population import EPSILON, Moments, Population
from distgnn.kernels.random import Dropout
from distgnn.kernels.recompute import with_recipe

_RELU_FIRST, _RELU_LAST = (0.0, -math.inf), (-math.inf, 0.0)


class FusedReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: ModuleType, x: Tensor, dropout: Dropout) -> Tensor:
        dropout.check_rows(x)
        identity = x.new_zeros(3, x.shape[1])
        identity[1].fill_(1)
        y = passes.forward(x.contiguous(), identity, _RELU_LAST, dropout)
        ctx.save_for_backward(y)
        ctx.constants = passes, identity, dropout
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        passes, identity, dropout = ctx.constants
        # Where the mask keeps it, y is positive just where x is, so x need not be stored.
        given = ctx.saved_tensors[0], grad.contiguous(), identity, _RELU_LAST, dropout
        return None, passes.backward_input(*given, torch.zeros_like(identity[:2])), None


class FusedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        passes: ModuleType,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: Population | Moments,
        dropout: Dropout,
        relu_first: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        dropout.check_rows(x)
        floors, dense = _RELU_FIRST if relu_first else _RELU_LAST, x.detach().contiguous()
        if isinstance(statistics, Population):
            mean, variance = statistics.moments(passes.moments(dense, floors[0]))
        else:
            mean, variance = (moment.clone() for moment in statistics)
        inverse_deviation = (variance + EPSILON).rsqrt()
        affine = torch.stack([mean, weight * inverse_deviation, bias]).to(x.dtype)
        recipe = partial(passes.forward, dense, affine, floors, dropout)
        ctx.save_for_backward(x)
        ctx.constants = passes, (affine, floors, dropout), inverse_deviation, statistics
        ctx.mark_non_differentiable(mean, variance)
        return with_recipe(recipe(), recipe), mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        passes, constants, inverse_deviation, statistics = ctx.constants
        given = ctx.saved_tensors[0].contiguous(), grad.contiguous(), *constants
        sums = passes.backward_sums(*given)
        if isinstance(statistics, Population):
            correction = statistics.total(sums) / statistics.count
            correction[1].mul_(inverse_deviation.square())
        else:
            correction = torch.zeros_like(sums)
        x_grad = passes.backward_input(*given, correction.to(grad.dtype))
        weight_grad = (sums[1] * inverse_deviation).to(grad.dtype)
        return None, x_grad, weight_grad, sums[0].to(grad.dtype), None, None, None
