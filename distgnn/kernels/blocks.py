"""The two halves of a block on a batch of small graphs, each as one operation on the CPU.

They run the loops of `gated`, `lowrank_within` and `norm`. A batch's loops are short, and each
leaves the caches cold for the next call into torch, so nothing here leaves numpy between them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy

from distgnn.kernels import buffers, matmul, narrow
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import array, most_threads
from distgnn.kernels.cpu import gated, lowrank_within, narrow_gemm
from distgnn.kernels.cpu import norm as loops
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.population import BatchNorm, Population


def gated_update(
    lists: EdgeLists,
    h: Tensor,
    e: Tensor,
    maps: Sequence[Tensor],
    nodes: BatchNorm,
    edges: BatchNorm | None,
) -> tuple[Tensor, Tensor | None]:
    """h + relu(norm(new h)) and, if they have a norm, the same of the edges.

    `maps` holds the weight and the bias of each of GatedGCN's B, D, A, E and C.
    """
    width = len(nodes.weight)
    lists.check(h)
    _check(h, lists.rows, width)
    _check(e, len(lists.sources), width)
    norms = [nodes, edges] if edges else [nodes]
    return _GatedUpdate.apply(lists, norms, h, e, *maps, *(t for n in norms for t in n[:2]))


def attention_update(
    starts: Array, x: Tensor, local: Tensor, maps: Sequence[Tensor], norm: BatchNorm
) -> Tensor:
    """norm(relu(mix([attend_within(maps(x)), local, x]))), where `mix` may have no columns for x.

    `maps` holds the weight and the bias of `maps`, and then those of `mix`.
    """
    _check(x, starts[-1], len(norm.weight))
    _check(local, *x.shape)
    return _AttentionUpdate.apply(starts, norm, x, local, *maps, *norm[:2])


def _check(x: Tensor, *shape: int) -> None:
    # The loops work on raw pointers, so a wrong shape must not reach them.
    if x.shape != shape:
        raise ValueError(f"a matrix of {tuple(x.shape)} where {shape} is due")


def _room(like: Tensor, *widths: int) -> tuple[Tensor, list[Array]]:
    """One allocation, and within it a matrix of each width with the rows of `like`."""
    room = buffers.empty((like.shape[0], sum(widths)), like)
    return room, _parts(room, *widths)


def _parts(room: Tensor, *widths: int) -> list[Array]:
    rows, rest, parts = room.shape[0], room.numpy().reshape(-1), []
    for width in widths:
        parts.append(rest[: rows * width].reshape(rows, width))
        rest = rest[rows * width :]
    return parts


class _Products:
    """Those of `dense.linear`, on arrays."""

    def __init__(self, x: Tensor, widest: Tensor) -> None:
        self._narrow = narrow.is_narrow(x, widest)

    def into(
        self, out: Array, a: Array, b: Array, bias: Array | None = None, add: bool = False
    ) -> None:
        """out = a b + bias, or out += a b."""
        if self._narrow:
            start = np.zeros(out.shape[1], out.dtype) if bias is None else bias
            narrow_gemm.times(a, np.ascontiguousarray(b), start, add, out)
        else:
            given = None if bias is None else from_numpy(bias)
            matmul.product_into(from_numpy(out), from_numpy(a), from_numpy(b), given, add)

    def inner(self, a: Array, b: Array) -> Array:
        """aᵀ b."""
        if not self._narrow:
            return array(matmul.inner_product(from_numpy(a), from_numpy(b)))
        parts = np.zeros((torch.get_num_threads(), a.shape[1], b.shape[1]), a.dtype)
        narrow_gemm.inner(a, b, parts)
        return parts[0] if len(parts) == 1 else parts.sum(0)

    def column_sums(self, a: Array) -> Array:
        return narrow_gemm.column_sums(a) if self._narrow else array(from_numpy(a).sum(0))


class _Normed:
    """out = relu(norm(x)), or norm(relu(x)), as `norm.norm_relu_dropout` without a mask."""

    def __init__(self, norm: BatchNorm, x: Array, out: Array, relu_first: bool = False) -> None:
        real, self._statistics = x.dtype.type, norm.statistics
        self._floors = np.array((0, -np.inf) if relu_first else (-np.inf, 0), real)
        self._mask = np.empty(0, np.int64), 0, np.empty(0, np.uint32), np.uint32(0), real(1)
        if isinstance(norm.statistics, Population):
            sums = norm.statistics.total(from_numpy(loops.moments(x, self._floors[0])))
            mean, variance = loops.moments_of(sums.numpy(), norm.statistics.count)
        else:
            mean, variance = (moment.numpy().astype(np.float64) for moment in norm.statistics)
        weights = norm.weight.numpy(), norm.bias.numpy()
        self._affine, self._inverse = loops.affine_of(mean, variance, *weights)
        loops.forward(x, self._affine, self._floors, self._mask, out)
        norm.record((from_numpy(mean), from_numpy(variance)))

    def backward(self, x: Array, grad: Array, out: Array) -> list[Array]:
        """out = the gradient of x. Returns those of the weight and the bias."""
        own = loops.backward_sums(x, grad, self._affine, self._floors, self._mask, out)
        if isinstance(self._statistics, Population):
            whole, count = self._statistics.total(from_numpy(own)).numpy(), self._statistics.count
        else:
            whole, count = np.zeros_like(own), 1
        small = np.empty((4, x.shape[1]), x.dtype)
        loops.gradients_of(own, whole, count, self._inverse, small)
        loops.backward_input(x, self._affine, self._floors[0], small[:2], out)
        return [small[2], small[3]]


class _GatedUpdate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, lists: EdgeLists, norms: list[BatchNorm], h: Tensor, e: Tensor, *given: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        *of_nodes, c, c_bias = (parameter.numpy() for parameter in given[:10])
        weight, bias, w = np.concatenate(of_nodes[::2]), np.concatenate(of_nodes[1::2]), len(c)
        bias[3 * w :] += c_bias
        products, olds = _Products(h, from_numpy(weight)), (array(h), array(e))
        node_room, (maps, kept, new) = _room(h, 4 * w, 2 * w, w)
        edge_room, (gates,) = _room(e, w)
        products.into(maps, olds[0], weight.T, bias)
        products.into(gates, olds[1], c.T)
        gated.forward((lists.indptr, lists.sources, lists.shares), maps, gates, new, kept)
        results, ctx.norms = [], []
        for norm, old, x in zip(norms, olds, (new, gates), strict=False):
            results.append(buffers.empty(x.shape, h))
            ctx.norms.append(_Normed(norm, x, out := results[-1].numpy()))
            out += old
        ctx.lists, ctx.products, ctx.weights = lists, products, (weight, c)
        ctx.save_for_backward(h, e, node_room, edge_room)
        return results[0], results[1] if results[1:] else None

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (h, e, node_room, edge_room), (weight, c) = ctx.saved_tensors, ctx.weights
        lists, products, w = ctx.lists, ctx.products, len(c)
        (maps, kept, new), gates = _parts(node_room, 4 * w, 2 * w, w), edge_room.numpy()
        (h_grad, (of_h,)), (e_grad, (of_e,)) = _room(h, w), _room(e, w)
        # Until they are due, the results hold the gradients of what the norms were given.
        passed = [array(grad) for grad in grads[: len(ctx.norms)]]
        each = zip(ctx.norms, (new, gates), passed, (of_h, of_e), strict=False)
        of_norms = [grad for norm, *arrays in each for grad in norm.backward(*arrays)]
        later = of_e if passed[1:] else np.zeros((1, w), c.dtype)
        windows, (of_gates,) = lists.windows(from_numpy(maps)), _room(e, w)[1]
        graph = lists.indptr, lists.sources, lists.shares
        gated.backward(graph, maps, gates, kept, of_h, later, windows.numpy(), of_gates)
        of_c = products.inner(of_gates, array(e))
        products.into(of_e, of_gates, c)
        of_maps = lists.joined(windows).numpy()
        of_weight, of_bias = products.inner(of_maps, array(h)), products.column_sums(of_maps)
        products.into(of_h, of_maps, weight)
        for total, residual in zip((of_h, of_e), passed, strict=False):
            total += residual
        of_nodes = [part[i * w : (i + 1) * w] for i in range(4) for part in (of_weight, of_bias)]
        small = *of_nodes, of_c, of_nodes[-1].copy(), *of_norms
        return None, None, h_grad, e_grad, *map(from_numpy, small)


class _AttentionUpdate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, starts: Array, norm: BatchNorm, x: Tensor, local: Tensor, *given: Tensor
    ) -> Tensor:
        weight, bias, mix, mix_bias = (parameter.numpy() for parameter in given[:4])
        k, w, graphs, products = len(weight) // 4, len(mix), len(starts) - 1, _Products(x, given[0])
        weights = mix[:, : 2 * k], mix[:, 2 * k : 2 * k + w], mix[:, 2 * k + w :]
        room, (maps, attended, mixed) = _room(x, 4 * k, 2 * k, w)
        kept, etas = buffers.empty((graphs, k + 2, k), x), np.empty(graphs, mix.dtype)
        products.into(maps, array(x), weight.T, bias)
        lowrank_within.forward(starts, maps, kept.numpy(), etas, attended)
        products.into(mixed, attended, weights[0].T, mix_bias)
        products.into(mixed, array(local), weights[1].T, add=True)
        if weights[2].size:
            products.into(mixed, array(x), weights[2].T, add=True)
        out = buffers.empty(mixed.shape, x)
        ctx.norm = _Normed(norm, mixed, out.numpy(), relu_first=True)
        ctx.graphs, ctx.products, ctx.weights = (starts, etas), products, (weight, *weights)
        ctx.save_for_backward(x, local, room, kept)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, local, room, kept), (weight, *weights) = ctx.saved_tensors, ctx.weights
        (starts, etas), products, k, w = ctx.graphs, ctx.products, len(weight) // 4, x.shape[1]
        maps, attended, mixed = _parts(room, 4 * k, 2 * k, w)
        of_maps, of_attended, of_mixed = _room(x, 4 * k, 2 * k, w)[1]
        (x_grad, (of_x,)), (local_grad, (of_local,)) = _room(x, w), _room(x, w)
        of_norm, of_mix = ctx.norm.backward(mixed, array(grad), of_mixed), []
        parts = (array(local), weights[1], of_local), (array(x), weights[2], of_x)
        for part, part_weight, out in ((attended, weights[0], of_attended), *parts):
            if part_weight.size:
                of_mix.append(products.inner(of_mixed, part))
                products.into(out, of_mixed, part_weight)
        of_mix_bias = products.column_sums(of_mixed)
        rooms = np.empty((most_threads(), 3 * k * k), maps.dtype)
        lowrank_within.backward(starts, maps, kept.numpy(), etas, of_attended, rooms, of_maps)
        products.into(of_x, of_maps, weight, add=weights[2].size > 0)
        of_weights = products.inner(of_maps, array(x)), products.column_sums(of_maps)
        small = *of_weights, np.concatenate(of_mix, 1), of_mix_bias, *of_norm
        return None, None, x_grad, local_grad, *map(from_numpy, small)
