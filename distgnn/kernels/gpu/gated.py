"""GatedGCN's gated mean on a GPU. Of all that is edges × width, only ê and its gradient exist."""

from typing import Any

import torch
from torch import Tensor

from distgnn.kernels.cpu.gated import FLOOR
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.gpu.launch import aligned, launch, tile_for, tiles

_EDGES = 16


class GatedMean(torch.autograd.Function):
    """As `gated_mean`. `edges` becomes ê in place."""

    @staticmethod
    def forward(ctx: Any, edges: Tensor, maps: Tensor, lists: EdgeLists) -> tuple[Tensor, Tensor]:
        maps, (grid, sizes) = maps.contiguous(), _grid_and_sizes(edges)
        mean, mass = sums = edges.new_zeros(2, lists.rows, edges.shape[1])
        launch("edges.gate", grid, (edges, mean, mass), maps, *lists.ends(edges.device), *sizes)
        mean /= mass.add_(FLOOR)
        ctx.lists = lists
        ctx.mark_dirty(edges)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(maps, edges, sums)
        return mean + maps.chunk(4, 1)[2][: lists.rows], edges

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, later: Tensor | None) -> tuple[Tensor | None, ...]:
        lists, (maps, edges, (mean, mass)) = ctx.lists, ctx.saved_tensors
        grad = torch.zeros_like(mean) if grad is None else grad.contiguous()
        edge_grad, maps_grad = torch.empty_like(edges), torch.zeros_like(maps)
        maps_grad.chunk(4, 1)[2][: lists.rows] = grad
        from_later = (edges, 0) if later is None else (later.contiguous(), 1)
        given = maps, edges, mean, grad / mass, *from_later, *lists.ends(edges.device)
        grid, sizes = _grid_and_sizes(edges)
        launch("edges.gate_backward", grid, (edge_grad, maps_grad), *given, *sizes)
        return edge_grad, maps_grad, None


def _grid_and_sizes(edges: Tensor) -> tuple[tuple[int, int], tuple[int, ...]]:
    if not edges.is_contiguous():
        raise ValueError("the edges' values are changed in place, and must be contiguous")
    (count, width), columns = edges.shape, tile_for(edges.shape[1], 64)
    return (tiles(count, _EDGES), tiles(width, columns)), (count, *aligned(width), _EDGES, columns)
