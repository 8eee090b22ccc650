"""Iterated propagation over the edges, without gradients."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.halo import ShardedOperator
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Adjacency, Array, Operator
from distgnn.kernels.mapped import forget
from distgnn.kernels.precision import mixed_precision

Spread = Literal["symmetric", "row", "column"]
"""P = D^-½ A D^-½, D⁻¹ A or A D⁻¹, without self-loops. In-degrees left of A, out-degrees right."""

_POWERS = {"symmetric": (0.5, 0.5), "row": (1, 0), "column": (0, 1)}


def diffuse(
    graph: Graph,
    start: Tensor,
    spread: Spread,
    alpha: float,
    iterations: int,
    constrain: Callable[[Tensor], object],
) -> Tensor:
    """X ← α P X + (1 − α) start, from X = start. `constrain` changes each X in place.

    `start` has a row for each owned node, and is only read.
    """
    operator = _operator(graph.whole, spread, alpha)
    x, spares = start, [buffers.empty(start.shape, start) for _ in range(2)]
    with mixed_precision(False):  # rounding the halo would add up over the iterations
        for iteration in range(iterations):
            out = torch.mul(start, 1 - alpha, out=spares[iteration % 2])
            operator.add_times(x, out)
            constrain(x := out)
    return x


def _operator(graph: Graph, spread: Spread, alpha: float) -> ShardedOperator:
    assert graph.partition is not None, "this view was built without edges"
    adjacency, comm = graph.partition.adjacency, graph.comm
    low, high = graph.bounds[comm.rank : comm.rank + 2]
    outgoing = adjacency.degrees
    if adjacency.directed:
        outgoing = comm.all_reduce(torch.from_numpy(_sent_to(adjacency, low, high))).numpy()
    left, right = (
        np.where(degrees > 0, degrees, 1) ** -float(power)
        for degrees, power in zip((adjacency.degrees, outgoing), _POWERS[spread], strict=True)
    )
    operator = Operator(adjacency, (alpha * left, right), graph.dtype)
    sharded = ShardedOperator(operator, np.arange(low, high), graph.bounds, comm)
    forget(adjacency.indices)
    return sharded


def _sent_to(adjacency: Adjacency, low: int, high: int) -> Array:
    """Sum, for each node, the weight of its edges into the nodes from `low` to `high`."""
    edges = slice(adjacency.indptr[low], adjacency.indptr[high])
    weights = adjacency.weights[edges] if len(adjacency.weights) else None
    return np.bincount(adjacency.indices[edges], weights, adjacency.nodes).astype(np.float64)
