"""Low-rank global attention within each graph of a batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import array, most_threads, uses_numba
from distgnn.kernels.cpu import lowrank_within as cpu
from distgnn.kernels.cpu.lowrank_within import ETA_FLOOR
from distgnn.kernels.mapped import upload


def attend_within(starts: Array, maps: Tensor) -> Tensor:
    """[U (Vᵀ Z) / η, T] for U, V, Z, T = relu(maps), which may overwrite `maps`.  [n, 4k] → [n, 2k]

    `starts` holds each graph's first row, and then n.
    """
    if starts[-1] != len(maps):
        raise ValueError(f"{len(maps)} rows for {starts[-1]} nodes")
    if uses_numba(maps):
        return _AttendWithin.apply(maps, starts)[0]
    # Padded with zero rows to one size, the graphs take batched products.
    sizes, rank = np.diff(starts), maps.shape[1] // 4
    shape = len(sizes), int(sizes.max(initial=0))
    shifts = np.arange(shape[0]) * shape[1] - starts[:-1]
    places = upload(np.arange(len(maps)) + np.repeat(shifts, sizes), maps.device)
    uvz, t = maps.relu().split([3 * rank, rank], 1)
    padded = maps.new_zeros(shape[0] * shape[1], 3 * rank).index_copy(0, places, uvz)
    u, v, z = padded.unflatten(0, shape).chunk(3, 2)
    eta = (u.sum(1) * v.sum(1)).sum(1) / upload(sizes.clip(1), maps.device) + ETA_FLOOR
    attended = u @ (v.mT @ z / eta[:, None, None])
    return torch.cat([attended.flatten(0, 1).index_select(0, places), t], 1)


class _AttendWithin(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, starts: Array) -> tuple[Tensor, Tensor]:
        graphs, rank = len(starts) - 1, maps.shape[1] // 4
        kept, etas = buffers.empty((graphs, rank + 2, rank), maps), maps.new_empty(graphs)
        out = buffers.empty((len(maps), 2 * rank), maps)
        cpu.forward(starts, maps.detach().numpy(), kept.numpy(), etas.numpy(), out.numpy())
        ctx.starts = starts
        ctx.mark_dirty(maps)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(maps, kept, etas)
        return out, maps

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor, None]:
        maps, kept, etas = ctx.saved_tensors
        out = buffers.empty(maps.shape, maps)
        rooms = maps.new_empty(most_threads(), 3 * kept.shape[2] ** 2)
        cpu.backward(ctx.starts, *map(array, (maps, kept, etas, grad, rooms, out)))
        return out, None
