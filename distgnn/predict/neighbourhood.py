"""The part of a graph on which a few nodes' outputs depend, as stages in memory.

Nodes keep their numbers and their degrees in the whole graph, so the outputs are the same.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from distgnn.cache.entry import ArrayEntry, Entry
from distgnn.cache.matrices import open_matrix
from distgnn.graph.hops import Hops
from distgnn.kernels.adjacency import Adjacency, Array, Norm, Operator
from distgnn.kernels.sparse import SparseMatrix
from distgnn.prepare.formats import read_adjacency
from distgnn.prepare.stages import Needs, Prepared


def around(prepared: Prepared, needs: Needs, nodes: Array, reach: int) -> Prepared:
    """Add a partition of the nodes within `reach` edges, and for them the hops that are missing."""
    graph, adjacency = prepared.graph, read_adjacency(prepared.graph)
    dtype, inner = getattr(torch, needs.dtype), nodes[:0]
    outer, edges = np.unique(nodes), Operator(adjacency, "sum", torch.float32)
    for _ in range(reach):
        inner, outer = outer, _rows(edges, outer, adjacency.nodes)[1]

    def features(rows: Array) -> Tensor:
        table = Hops(open_matrix(graph, "features", rows), {})
        table.read("symmetric", 0, rows, x := torch.empty(len(rows), table.width, dtype=dtype))
        return x

    def degrees(rows: Array) -> Tensor:
        logs = np.log1p(adjacency.degrees[rows])
        return torch.from_numpy(np.column_stack([np.ones(len(rows)), logs]))

    hops, ordered, degree_hops = dict(prepared.hops), dict[str, Entry](), prepared.degree_hops
    for norm in needs.hops.keys() - hops.keys():
        _, *found = _hops(adjacency, norm, needs.hops[norm], outer, features, dtype)
        hops[norm] = [ArrayEntry(f"{norm}{h}", "", {}, {"hop": x}) for h, x in enumerate(found)]
        ordered |= {entry.name: entry for entry in hops[norm]}
    if needs.degree_hops is not None and not degree_hops:
        found = _hops(adjacency, "symmetric", needs.degree_hops, outer, degrees, torch.float64)
        table = np.zeros((adjacency.nodes, 2 * len(found)))
        table[outer] = np.hstack(found)
        degree_hops = ArrayEntry("degrees", "", {}, {"degree_hops": table})
    partition = _partition(adjacency, inner, outer)
    return replace(
        prepared, partition=partition, hops=hops, ordered=ordered, degree_hops=degree_hops
    )


def _rows(operator: Operator, rows: Array, nodes: int) -> tuple[SparseMatrix, Array]:
    """Return these rows of the operator, narrowed to the nodes and their neighbours, and those."""
    block, used = operator.block(rows, 0, nodes), np.zeros(nodes, bool)
    used[rows] = used[block.indices] = True
    indices, columns = (np.cumsum(used, dtype=np.int32) - 1)[block.indices], np.flatnonzero(used)
    return SparseMatrix(block.indptr, indices, block.values, len(columns)), columns


def _hops(
    adjacency: Adjacency,
    norm: Norm,
    order: int,
    rows: Array,
    read: Callable[[Array], Tensor],
    dtype: torch.dtype,
) -> list[Array]:
    """Compute these rows of X, SX, …, SᴿX. Each hop needs one ring fewer than the one before."""
    operator, rings, blocks = Operator(adjacency, norm, dtype), [rows], []
    for _ in range(order):
        block, columns = _rows(operator, rings[-1], adjacency.nodes)
        blocks.append(block)
        rings.append(columns)
    x, found = read(rings[-1]), []
    while rings:
        found.append(x.numpy()[np.searchsorted(rings.pop(), rows)])
        x = blocks.pop().times(x) if blocks else x
    return found


def _partition(adjacency: Adjacency, inner: Array, outer: Array) -> Entry:
    """Make one block of the `outer` nodes, with the edges into the `inner` ones."""
    position, counts = np.zeros(adjacency.nodes, np.int64), np.zeros(len(outer) + 1, np.int64)
    position[outer] = np.arange(len(outer))
    block = Operator(adjacency, "sum", torch.float32).block(inner, 0, adjacency.nodes)
    counts[position[inner] + 1] = np.diff(block.indptr)
    arrays = {
        "indptr": counts.cumsum(),
        "indices": position[block.indices].astype(adjacency.indices.dtype),
        "weights": block.values if len(adjacency.weights) else adjacency.weights,
        "degrees": adjacency.degrees[outer],
        "order": outer,
        "position": position,
        "blocks": np.array([0, len(outer)]),
        "work": np.array([0, 1]),
    }
    for array in arrays.values():
        array.flags.writeable = False  # as the cache's are, or numba would compile anew
    return ArrayEntry("neighbourhood", "", {"directed": True}, arrays)
