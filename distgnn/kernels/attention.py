"""A mean over a node and its neighbours, weighted by a softmax of their scores."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import attention as cpu
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gpu import attention as gpu
from distgnn.kernels.gpu.self_check import triton_serves


def attended_mean(lists: EdgeLists, maps: Tensor, heads: int) -> Tensor:
    """For each head, Σⱼ softmaxⱼ(leaky_relu(sⱼ + tᵢ)) zⱼ, where `maps` is [z, s, t] of the sources.

    [m, w + 2 heads] → [n, w]
    """
    lists.check(maps)
    lists, width = lists.with_loops, maps.shape[1] - 2 * heads
    if triton_serves("edge attention", maps, width // heads):
        return gpu.AttendedMean.apply(maps, lists, heads)
    if uses_numba(maps):
        return _AttendedMean.apply(maps, lists, heads)
    (z, s, t), (j, i) = maps.split([width, heads, heads], 1), lists.ends(maps.device)
    scores = leaky_relu(s.index_select(0, j) + t.index_select(0, i), cpu.SLOPE)
    zeros, places = maps.new_zeros(lists.rows, heads), i[:, None].expand_as(scores)
    top = zeros.scatter_reduce(0, places, scores.detach(), "amax", include_self=False)
    weights = (scores - top.index_select(0, i)).exp()
    weights = weights / zeros.index_add(0, i, weights).index_select(0, i)
    messages = weights[:, :, None] * z.index_select(0, j).unflatten(1, (heads, width // heads))
    return maps.new_zeros(lists.rows, width).index_add(0, i, messages.flatten(1))


class _AttendedMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, lists: EdgeLists, heads: int) -> Tensor:
        weights = buffers.empty((len(lists.sources), heads), maps)
        out = buffers.empty((lists.rows, maps.shape[1] - 2 * heads), maps)
        cpu.forward((lists.indptr, lists.sources, lists.shares), *map(array, (maps, weights, out)))
        ctx.lists = lists
        ctx.save_for_backward(maps, weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        lists, (maps, weights) = ctx.lists, ctx.saved_tensors
        windows = lists.windows(maps)
        tensors = maps, weights, grad, windows
        cpu.backward((lists.indptr, lists.sources, lists.shares), *map(array, tensors))
        return lists.joined(windows), None, None
