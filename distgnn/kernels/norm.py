"""Batch norm, ReLU and dropout, fused: no mask or intermediate result is ever stored."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba, uses_triton
from distgnn.kernels.cpu import norm as cpu
from distgnn.kernels.gpu.choose import norm_passes
from distgnn.kernels.gpu.norm import FusedNorm, FusedReluDropout
from distgnn.kernels.population import EPSILON, Moments, Population
from distgnn.kernels.random import Dropout, column_salts
from distgnn.kernels.recompute import with_recipe


def drop(x: Tensor, dropout: Dropout) -> Tensor:
    return _Drop.apply(x, dropout) if uses_numba(x) else dropout.reference(x)


def relu_dropout(x: Tensor, dropout: Dropout) -> Tensor:
    if uses_triton(x):
        return FusedReluDropout.apply(norm_passes(x, _reference), x, dropout)
    if uses_numba(x):
        return _ReluDropout.apply(x, dropout)
    return dropout.reference(x.relu())


def norm_relu_dropout(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    statistics: Population | Moments,
    dropout: Dropout,
    relu_first: bool = False,
) -> tuple[Tensor, Moments]:
    """dropout(relu(norm(x))), or dropout(norm(relu(x))), and the mean and variance it used."""
    given = x, weight, bias, statistics, dropout, relu_first
    if uses_triton(x):
        y, mean, variance = FusedNorm.apply(norm_passes(x, _reference), *given)
    elif uses_numba(x):
        y, mean, variance = _NormReluDropout.apply(*given)
    else:
        return _reference(*given)
    return y, (mean, variance)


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


def _mask(dropout: Dropout, x: Tensor) -> tuple[Any, ...]:
    dropout.check_rows(x)
    salts = np.zeros(x.shape[1], np.uint32)
    if dropout.rate:
        salts[:] = column_salts(dropout.key, x.shape[1], x.device).numpy()
    gain = array(x).dtype.type(dropout.gain)
    return array(dropout.ids), dropout.key, salts, np.uint32(dropout.threshold), gain


def _floors(relu_first: bool, x: Tensor) -> Any:
    return np.array([0, -np.inf] if relu_first else [-np.inf, 0], array(x).dtype)


def _forward(x: Tensor, affine: Any, floors: Any, mask: tuple[Any, ...]) -> Tensor:
    y = buffers.empty(x.shape, x)
    cpu.forward(array(x), affine, floors, mask, y.numpy())
    return y


def _identity(x: Tensor) -> Any:
    return array(x.new_tensor([[0], [1], [0]]).repeat(1, x.shape[1]))


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dropout: Dropout) -> Tensor:
        ctx.constants = _identity(x), array(x.new_full((2,), -np.inf)), _mask(dropout, x)
        return _forward(x, *ctx.constants)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _forward(grad, *ctx.constants), None


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dropout: Dropout) -> Tensor:
        y = _forward(x, _identity(x), _floors(False, x), _mask(dropout, x))
        ctx.save_for_backward(y)
        ctx.gain = y.numpy().dtype.type(dropout.gain)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        out = buffers.empty(grad.shape, grad)
        cpu.gate(array(ctx.saved_tensors[0]), array(grad), ctx.gain, out.numpy())
        return out, None


class _NormReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        statistics: Population | Moments,
        dropout: Dropout,
        relu_first: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        floors, mask = _floors(relu_first, x), _mask(dropout, x)
        if isinstance(statistics, Population):
            sums = cpu.moments(array(x), floors[0]).sum(0)
            mean, variance = statistics.moments(torch.from_numpy(sums))
        else:
            mean, variance = (moment.clone() for moment in statistics)
        inverse_deviation = (variance + EPSILON).rsqrt()
        affine = array(torch.stack([mean, weight * inverse_deviation, bias]).to(x.dtype))
        recipe = partial(_forward, x.detach(), affine, floors, mask)
        y = with_recipe(recipe(), recipe)
        ctx.save_for_backward(x)
        ctx.constants = affine, floors, mask, inverse_deviation, statistics
        ctx.mark_non_differentiable(mean, variance)
        return y, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        x = array(ctx.saved_tensors[0])
        affine, floors, mask, inverse_deviation, statistics = ctx.constants
        out = buffers.empty(grad.shape, grad)
        sums = cpu.backward_sums(x, array(grad), affine, floors, mask, out.numpy())
        sums = torch.from_numpy(sums.sum(0))
        if isinstance(statistics, Population):
            correction = statistics.total(sums) / statistics.count
            correction[1] *= inverse_deviation.square()
        else:
            correction = torch.zeros_like(sums)
        cpu.backward_input(x, affine, floors[0], array(correction.to(out.dtype)), out.numpy())
        weight_grad = (sums[1] * inverse_deviation).to(out.dtype)
        return out, weight_grad, sums[0].to(out.dtype), None, None, None
