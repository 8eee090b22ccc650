"""Batch or layer norm, ReLU and dropout, fused: no mask or intermediate result is ever stored."""

import math
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from distgnn.kernels.backend import uses_numba, uses_triton
from distgnn.kernels.cpu.norm_passes import NumbaPasses
from distgnn.kernels.gpu.norm import TorchPasses, TritonPasses
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.population import EPSILON, Moments, Population
from distgnn.kernels.random import Dropout

# Every arrangement is  dropout(max((max(x, before) − mean) scale + shift, after)),  with these
# floors for `before` and `after`.
_NO_RELU, _RELU_FIRST, _RELU_LAST = (-math.inf, -math.inf), (0.0, -math.inf), (-math.inf, 0.0)

_Passes = NumbaPasses | TorchPasses


def drop(x: Tensor, dropout: Dropout) -> Tensor:
    passes = _passes(x, _NO_RELU, dropout)
    return _Drop.apply(x, passes) if passes else dropout.reference(x)


def relu_dropout(x: Tensor, dropout: Dropout) -> Tensor:
    passes = _passes(x, _RELU_LAST, dropout)
    return _ReluDropout.apply(x, passes) if passes else dropout.reference(x.relu())


def norm_relu_dropout(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: Population | Moments,
    dropout: Dropout,
    relu_first: bool = False,
) -> tuple[Tensor, Moments]:
    """dropout(relu(norm(x))), or dropout(norm(relu(x))), and the mean and variance it used.

    With a `Population` this is SyncBatchNorm: the statistics cover all workers' rows.
    """
    if not (passes := _passes(x, _RELU_FIRST if relu_first else _RELU_LAST, dropout)):
        return _reference(x, weight, bias, statistics, dropout, relu_first)
    y, mean, variance = _NormReluDropout.apply(x, weight, bias, statistics, passes)
    return y, (mean, variance)


def layer_norm_relu_dropout(
    x: Tensor, weight: Tensor, bias: Tensor, dropout: Dropout, relu_first: bool = False
) -> Tensor:
    """dropout(relu(norm(x))), or dropout(norm(relu(x))), where each row is normalised alone."""
    if not uses_numba(x):
        y = layer_norm(x.relu() if relu_first else x, x.shape[1:], weight, bias, EPSILON)
        return drop(y, dropout) if relu_first else relu_dropout(y, dropout)
    if not weight.shape == bias.shape == x.shape[1:]:
        raise ValueError(f"a norm of {len(weight)} columns for {x.shape[1]}")
    passes = _passes(x, _RELU_FIRST if relu_first else _RELU_LAST, dropout)
    return _LayerNormReluDropout.apply(x, weight, bias, passes)


def recomputing_norms() -> AbstractContextManager[None]:
    """Inside this, backward computes the result of a fused norm again, and stores none."""
    return torch.autograd.graph.saved_tensors_hooks(
        lambda x: x.__dict__.get("recompute") or x.detach(),
        lambda stored: stored() if callable(stored) else stored,
    )


def _passes(x: Tensor, floors: tuple[float, float], dropout: Dropout) -> _Passes | None:
    dropout.check_rows(x)
    if uses_triton(x):
        # Not the reference: a worker that falls back must make the others' collectives.
        sound = triton_serves("norm and dropout", x, x.shape[1])
        return (TritonPasses if sound else TorchPasses)(floors, dropout)
    return NumbaPasses(x, floors, dropout) if uses_numba(x) else None


def _reference(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: Population | Moments,
    dropout: Dropout,
    relu_first: bool,
) -> tuple[Tensor, Moments]:
    x = x.relu() if relu_first else x
    if isinstance(statistics, Population):
        mean = statistics.total(x.sum(0)) / statistics.count
        variance = statistics.total((x - mean).square().sum(0)) / statistics.count
    else:
        mean, variance = statistics
    y = (x - mean) * (variance + EPSILON).rsqrt() * weight + bias
    return dropout.reference(y if relu_first else y.relu()), (mean.detach(), variance.detach())


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, passes: _Passes) -> Tensor:
        ctx.passes = passes
        return passes.forward(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.passes.forward(grad), None


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, passes: _Passes) -> Tensor:
        y = passes.forward(x)
        ctx.save_for_backward(y)  # where the mask keeps it, y is positive just where x is
        ctx.passes = passes
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.passes.gate(ctx.saved_tensors[0], grad), None


class _NormReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: Population | Moments,
        passes: _Passes,
    ) -> tuple[Tensor, Tensor, Tensor]:
        if isinstance(statistics, Population):
            moments = passes.moments_of(statistics.total(passes.sums(x)), statistics.count)
        else:
            moments = (
                statistics[0].to(torch.float64, copy=True),
                statistics[1].to(torch.float64, copy=True),
            )
        if not weight.shape == bias.shape == moments[0].shape == x.shape[1:]:
            raise ValueError(f"a norm of {len(weight)} columns for {x.shape[1]}")
        passes.set_affine(*moments, weight, bias)
        y = passes.forward(x.detach())
        y.__dict__["recompute"] = partial(passes.forward, x.detach())
        ctx.save_for_backward(x)
        ctx.passes, ctx.statistics = passes, statistics
        ctx.mark_non_differentiable(*moments)
        ctx.set_materialize_grads(False)
        return y, *moments

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        (x,), passes, statistics = ctx.saved_tensors, ctx.passes, ctx.statistics
        sums, grad = passes.backward_sums(x, grad)
        if isinstance(statistics, Population):
            whole, count = statistics.total(sums), statistics.count
        else:
            whole, count = torch.zeros_like(sums), 1
        return *passes.gradients(x, grad, sums, whole, count), None, None


class _LayerNormReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, passes: NumbaPasses) -> Tensor:
        moments = x.new_empty(len(x), 2)
        compute = partial(passes.layer_norm, x.detach(), weight, bias, moments)
        y = compute()
        y.__dict__["recompute"] = compute
        ctx.save_for_backward(x, weight, bias, moments)
        ctx.passes = passes
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.passes.layer_norm_gradients(grad, *ctx.saved_tensors), None
