"""Multilevel recursive bisection of a graph with edge weights, which DGL's METIS does not take."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import scipy

from distgnn.kernels.adjacency import Array
from distgnn.kernels.cpu import clusters

_SWEEPS = 6
_COARSEST = 96
_STARTS = 6
_IMBALANCE = 1.01
# The first bisections lie between workers, so they are worth several attempts.
_ATTEMPTS = (8, 6, 4, 2, 1)

Graph: TypeAlias = "scipy.sparse.csr_array"
Score = tuple[int, int, int]
"""The cost above the balance limit, the cut, and the heavier side's cost. Lower is better."""


def recursive_bisection(graph: Graph, cost: Array, parts: int, depth: int = 0) -> Array:
    """Each node's part, out of a power of two. The same input gives the same parts."""
    part = np.zeros(len(cost), np.int32)
    if parts == 1 or len(cost) < 2:
        return part
    random = np.random.default_rng(depth)
    attempts = _ATTEMPTS[min(depth, len(_ATTEMPTS) - 1)]
    _, side = min((_bisect(graph, cost, random) for _ in range(attempts)), key=_score)
    for half in (0, 1):
        ids = np.flatnonzero(side == half)
        within = recursive_bisection(graph[ids][:, ids], cost[ids], parts // 2, depth + 1)
        part[ids] = half * (parts // 2) + within
    return part


def find_clusters(
    indptr: Array, indices: Array, weights: Array, cost: Array, visit: Array, limit: int
) -> Array:
    """Each node's cluster, by label propagation. A cluster costs up to about `limit`."""
    nodes = len(cost)
    labels, favourites = np.arange(nodes, dtype=np.int32), np.empty(nodes, np.int32)
    sweep = partial(clusters.propagate, indptr, indices, weights, cost, visit, labels, favourites)
    until_settled(lambda: sweep(limit), nodes)
    # Isolated nodes, and the leaves for which their hub has no room, would never shrink. Those
    # that wanted the same cluster form clusters of their own.
    alone = np.flatnonzero((np.bincount(labels)[labels] == 1) & (2 * cost <= limit))
    alone = alone[np.argsort(favourites[alone], kind="stable")]
    filled = (np.cumsum(cost[alone]) - cost[alone]) // max(limit, 1)
    first = (np.diff(favourites[alone], prepend=-2) != 0) | (np.diff(filled, prepend=0) != 0)
    labels[alone] = labels[alone[first]][np.cumsum(first) - 1]
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def weighted_graph(rows: Array, columns: Array, weights: Array, nodes: int) -> Graph:
    """The matrix of these entries, with repeats added up and without its diagonal."""
    kept = rows != columns
    entries = weights[kept], (rows[kept], columns[kept])
    return scipy.sparse.coo_array(entries, (nodes, nodes)).tocsr()


def until_settled(sweep: Callable[[], int], nodes: int) -> None:
    """Repeat a sweep, which returns how many nodes it moved, until it moves next to none."""
    for _ in range(_SWEEPS):
        if sweep() <= nodes // 1000:
            return


def _bisect(graph: Graph, cost: Array, random: np.random.Generator) -> tuple[Score, Array]:
    """Bisect the graph of this graph's clusters, and improve the result on this one."""
    nodes, total = len(cost), int(cost.sum())
    if nodes > _COARSEST:
        limit = min(4 * total // nodes, 3 * total // _COARSEST)
        cluster = find_clusters(*_lists(graph), cost, random.permutation(nodes), limit)
        if (count := cluster.max() + 1) < 0.9 * nodes:
            edges = graph.tocoo()
            coarse = weighted_graph(cluster[edges.row], cluster[edges.col], edges.data, count)
            _, side = _bisect(coarse, np.bincount(cluster, cost).astype(np.int64), random)
            return _improve(graph, cost, side[cluster])
    # From a single node, restoring the balance grows a side along its heaviest edges.
    starts = (np.arange(nodes) == seed for seed in random.permutation(nodes)[:_STARTS])
    return min((_improve(graph, cost, start.astype(np.int8)) for start in starts), key=_score)


def _improve(graph: Graph, cost: Array, side: Array) -> tuple[Score, Array]:
    limit = int(np.ceil(max(cost.sum() * _IMBALANCE, cost.sum() + np.median(cost)) / 2))
    one_pass = partial(clusters.improve_cut, *_lists(graph), cost, side, limit)
    score = one_pass()
    for _ in range(_SWEEPS - 1):
        before, score = score, one_pass()
        if score == before:
            break
    return score, side


def _lists(graph: Graph) -> tuple[Array, Array, Array]:
    """In one type, whichever SciPy chose, so that the loops are compiled once."""
    int32 = partial(np.asarray, dtype=np.int32)
    return int32(graph.indptr), int32(graph.indices), int32(graph.data)


def _score(bisection: tuple[Score, Array]) -> Score:
    return bisection[0]
