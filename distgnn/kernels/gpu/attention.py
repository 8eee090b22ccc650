"""GAT's weighted mean on a GPU: a sparse product for each head, and nothing edges × width."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_

from distgnn.kernels.cpu.attention import SLOPE
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gpu.launch import aligned, launch, tile_for, tiles

_EDGES = 32


class AttendedMean(torch.autograd.Function):
    """As `attended_mean`, for edges that include the self-loops."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, lists: EdgeLists, heads: int) -> Tensor:
        maps, (j, i) = maps.contiguous(), lists.ends(maps.device)
        out = maps.new_empty(lists.rows, maps.shape[1] - 2 * heads)
        weights = maps.new_empty(heads, len(j))
        for head, (z, s, t) in enumerate(_by_head(maps, heads)):
            scores = torch.index_select(s, 0, j, out=weights[head]).add_(t.index_select(0, i))
            leaky_relu_(scores, SLOPE)
            top = maps.new_full((lists.rows,), -torch.inf).scatter_reduce_(0, i, scores, "amax")
            scores.sub_(top.index_select(0, i)).exp_()
            scores /= top.zero_().index_add_(0, i, scores).index_select(0, i)
            lists.patterns(maps.device)[0].multiply(
                scores, z, None, False, out.chunk(heads, 1)[head]
            )
        ctx.lists = lists
        ctx.save_for_backward(maps, weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        lists, (maps, weights) = ctx.lists, ctx.saved_tensors
        (j, i), (_, transposed, order) = lists.ends(maps.device), lists.patterns(maps.device)
        heads, maps_grad = len(weights), torch.empty_like(maps)
        maps_grad[:, -2 * heads :].zero_()
        parts = _by_head(maps, heads), _by_head(maps_grad, heads), grad.contiguous().chunk(heads, 1)
        for (z, s, t), (z_grad, s_grad, t_grad), g, weight in zip(*parts, weights, strict=True):
            transposed.multiply(weight.index_select(0, order), g, None, False, z_grad)
            change = _edge_products(z, j, g, i).mul_(weight)
            mean = maps.new_zeros(lists.rows).index_add_(0, i, change)
            change.addcmul_(weight, mean.index_select(0, i), value=-1)
            change = change.where(s.index_select(0, j) > -t.index_select(0, i), change * SLOPE)
            s_grad.index_add_(0, j, change)
            t_grad.index_add_(0, i, change)
        return maps_grad, None, None


def _by_head(maps: Tensor, heads: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    z, s, t = maps.split([maps.shape[1] - 2 * heads, heads, heads], 1)
    return list(zip(z.chunk(heads, 1), s.T, t.T, strict=True))


def _edge_products(left: Tensor, j: Tensor, right: Tensor, i: Tensor) -> Tensor:
    """leftⱼ · rightᵢ for each edge (SDDMM)."""
    out, width = left.new_empty(len(j)), left.shape[1]
    sizes = len(j), *aligned(width, left.stride(0), right.stride(0)), _EDGES, tile_for(width, 64)
    launch("edges.products", (tiles(len(j), _EDGES),), (out,), left, j, right, i, *sizes)
    return out
