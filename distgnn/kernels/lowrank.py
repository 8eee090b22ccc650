"""The part of low-rank global attention that touches every node."""

from typing import Any

import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba, uses_triton
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.cpu import lowrank as cpu
from distgnn.kernels.dense import Operand, linear
from distgnn.kernels.gpu import lowrank as gpu
from distgnn.kernels.gpu.self_check import triton_serves
from distgnn.kernels.matmul import inner_product, product, product_into

_ROWS_AT_ONCE, _GPU_ROWS_AT_ONCE = 1 << 13, 1 << 19


def attention_maps(x: Operand, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """For U, V, Z, T = relu(x Wᵀ + b): [U, T], and the rows [Vᵀ Z; ΣU; ΣV] over these nodes.

    [n, d], [4k, d], [4k] → [n, 2k], [k + 2, k]
    """
    if not (
        isinstance(x, Tensor)
        and (triton_serves("low-rank attention", x, len(bias) // 4) or uses_numba(x))
    ):
        u, v, z, t = linear(x, weight, bias).relu().chunk(4, dim=1)
        return torch.cat([u, t], dim=1), torch.vstack([v.T @ z, u.sum(0), v.sum(0)])
    return _AttentionMaps.apply(x, _t_second(weight), _t_second(bias))


def _t_second(rows: Tensor) -> Tensor:
    """With U and T side by side, they are one operand of the product that follows."""
    u, v, z, t = rows.chunk(4)
    return torch.cat([u, t, v, z])


class _AttentionMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        maps = product(x, weight.T)
        sums = _activate(maps, bias).view(4, -1)
        _, _, v, z = maps.chunk(4, dim=1)
        ctx.save_for_backward(x, weight, maps)
        return maps[:, : len(bias) // 2], torch.vstack([inner_product(v, z), sums[0], sums[2]])

    @staticmethod
    def backward(ctx: Any, ut_grad: Tensor, sums_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, maps = ctx.saved_tensors
        offsets = maps.new_zeros(4, sums_grad.shape[1])
        offsets[::2] = sums_grad[-2:]
        x_grad = buffers.empty(x.shape, x) if ctx.needs_input_grad[0] else None
        weight_grad, bias_grad = torch.zeros_like(weight), maps.new_zeros(len(weight))
        # In runs of rows, so that the maps' own gradient never exists as a whole.
        step = row_limit(_GPU_ROWS_AT_ONCE if uses_triton(x) else _ROWS_AT_ONCE)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            grad = buffers.empty(maps[rows].shape, maps)
            (_, _, v, z), (_, _, v_grad, z_grad) = maps[rows].chunk(4, 1), grad.chunk(4, 1)
            product_into(v_grad, z, sums_grad[:-2].T)
            product_into(z_grad, v, sums_grad[:-2])
            bias_grad += _deactivate(maps[rows], ut_grad[rows], offsets.flatten(), grad)
            weight_grad += inner_product(grad, x[rows])
            if x_grad is not None:
                product_into(x_grad[rows], grad, weight)
        return x_grad, weight_grad, bias_grad


def _activate(maps: Tensor, bias: Tensor) -> Tensor:
    """maps = relu(maps + bias). Returns its column sums."""
    if uses_triton(maps):
        return gpu.activate(maps, bias)
    return torch.from_numpy(cpu.activate(maps.numpy(), array(bias)).sum(0))


def _deactivate(maps: Tensor, left_half: Tensor, offsets: Tensor, grad: Tensor) -> Tensor:
    """grad = ([left_half, grad's right half] + offsets) where maps > 0. Returns its column sums."""
    if uses_triton(maps):
        return gpu.deactivate(maps, left_half, offsets, grad)
    given = array(maps), array(left_half), array(offsets)
    return torch.from_numpy(cpu.deactivate(*given, grad.numpy()).sum(0))
