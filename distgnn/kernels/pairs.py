"""What link prediction computes for each pair of nodes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.backend import array, threads, uses_numba
from distgnn.kernels.cpu import pairs as cpu


def pair_product(x: Tensor, ends: Tensor) -> Tensor:
    """x[u] * x[v] for each row (u, v) of `ends`."""
    if uses_numba(x):
        return _PairProduct.apply(x, ends)
    # On a GPU, the backward of x[...] sorts its indices, and that of index_select does not.
    return x.index_select(0, ends[:, 0]) * x.index_select(0, ends[:, 1])


def pair_gap(x: Tensor) -> Tensor:
    """|x[0] − x[1]|, in reused memory.  [2, pairs, d] → [pairs, d]"""
    return _PairGap.apply(x)


def common_neighbours(graph: Adjacency, ends: Array) -> tuple[Array, Array]:
    """Each pair's common neighbours, as sorted compressed rows."""
    lengths = graph.indptr[ends + 1] - graph.indptr[ends]
    shorter_first = np.where(lengths[:, :1] <= lengths[:, 1:], ends, ends[:, ::-1])
    room = np.append(0, np.cumsum(lengths.min(1) + 1))
    found = buffers.empty((int(room[-1]),), torch.empty(0, dtype=torch.int32)).numpy()
    lists = graph.indptr, graph.indices, graph.hidden
    starts = np.append(0, np.cumsum(cpu.intersect(*lists, shorter_first, room, found, threads())))
    return starts, cpu.compact(found, room, starts)


class _PairProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ends: Tensor) -> Tensor:
        ctx.save_for_backward(x, ends)
        out = buffers.empty((len(ends), x.shape[1]), x)
        cpu.multiply(array(x), array(ends), out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, ends = ctx.saved_tensors
        out = buffers.empty(x.shape, x).zero_()
        cpu.multiply_backward(array(x), array(ends), array(grad), out.numpy(), threads())
        return out, None


class _PairGap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return torch.sub(x[0], x[1], out=buffers.empty(x.shape[1:], x)).abs_()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        out = buffers.empty(x.shape, x)
        torch.neg(torch.sub(x[0], x[1], out=out[0]).sign_().mul_(grad), out=out[1])
        return out
