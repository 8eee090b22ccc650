"""A mean over neighbours, weighted by gates on the edges."""

from typing import Any

import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu import gated as cpu
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gpu import gated as gpu
from distgnn.kernels.gpu.self_check import triton_serves


def gated_mean(lists: EdgeLists, maps: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """aᵢ + Σⱼ σ(êᵢⱼ) bⱼ / (Σⱼ σ(êᵢⱼ) + 1e-6), and ê = `edges` + dⱼ + eᵢ, perhaps in place.

    `maps` is [b, d, a, e] of each source.  [m, 4w], [edges, w] → [n, w], [edges, w]
    """
    lists.check(maps)
    if triton_serves("edge gates", edges, edges.shape[1]):
        return gpu.GatedMean.apply(edges, maps, lists)
    if uses_numba(edges):
        return _GatedMean.apply(edges, maps, lists)
    (b, d, a, e), (j, i) = maps.chunk(4, 1), lists.ends(edges.device)
    a = a[: lists.rows]
    edges = edges + d.index_select(0, j) + e.index_select(0, i)
    gates, zeros = edges.sigmoid(), torch.zeros_like(a)
    total = zeros.index_add(0, i, gates * b.index_select(0, j))
    return a + total / (zeros.index_add(0, i, gates) + cpu.FLOOR), edges


class _GatedMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Tensor, maps: Tensor, lists: EdgeLists) -> tuple[Tensor, Tensor]:
        out = buffers.empty((lists.rows, edges.shape[1]), edges)
        kept = buffers.empty((lists.rows, 2 * edges.shape[1]), edges)
        outputs = edges.detach().numpy(), out.numpy(), kept.numpy()
        graph = lists.indptr, lists.sources, lists.shares
        cpu.forward(graph, array(maps), *outputs)
        ctx.lists = lists
        ctx.mark_dirty(edges)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(maps, edges, kept)
        return out, edges

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, later: Tensor | None) -> tuple[Tensor | None, ...]:
        lists, (maps, edges, kept) = ctx.lists, ctx.saved_tensors
        grad = edges.new_zeros(lists.rows, edges.shape[1]) if grad is None else grad
        later = edges.new_zeros(1, edges.shape[1]) if later is None else later
        windows, edge_grad = lists.windows(maps), buffers.empty(edges.shape, edges)
        tensors = maps, edges, kept, grad, later, windows, edge_grad
        cpu.backward((lists.indptr, lists.sources, lists.shares), *map(array, tensors))
        return edge_grad, lists.joined(windows), None
