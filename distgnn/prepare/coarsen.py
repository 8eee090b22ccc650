"""METIS for graphs on which it would take minutes and many gigabytes.

Label propagation first gathers tightly knit nodes into clusters, a few to a block. METIS cuts
the graph of clusters, and single nodes then change sides in each bisection, from the first down.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array
from distgnn.kernels.cpu import clusters, csr
from distgnn.prepare.metis import metis

# Fewer clusters leave METIS too little to balance with. More split communities: at
# ogbn-products' size, 16 to a block cut 70% more edges than 4.
_CLUSTERS_IN_A_BLOCK, _FEWEST_CLUSTERS = 4, 512
_SWEEPS = 6
_COARSE_EDGES = 2_000_000
_IMBALANCE = 1.03


def coarsened_metis(graph: Adjacency, cost: Array, parts: int) -> Array:
    """As `metis`, for a power of two of parts."""
    lists, part_cost = (graph.indptr, graph.indices), int(cost.sum()) / parts
    labels = np.arange(graph.nodes, dtype=np.int32)
    visit = np.argsort(cost, kind="stable")  # low degrees first, so that hubs find groups to join
    limit = int(part_cost / max(_CLUSTERS_IN_A_BLOCK, _FEWEST_CLUSTERS / parts))
    _until_settled(partial(clusters.propagate, *lists, cost, visit, labels, limit), graph.nodes)
    cluster = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    block = _cut_clusters(graph, cluster, np.bincount(cluster, cost).astype(np.int64), parts)[
        cluster
    ]
    for bit in reversed(range(parts.bit_length() - 1)):
        limit = int(part_cost * 2**bit * _IMBALANCE)
        _until_settled(
            partial(clusters.refine_bisections, *lists, cost, block, bit, limit), graph.nodes
        )
    return block


def _cut_clusters(graph: Adjacency, cluster: Array, weights: Array, parts: int) -> Array:
    # DGL's METIS takes no edge weights, but counts repeats: a sample of the edges stands in.
    crossing = partial(clusters.crossing_edges, graph.indptr, graph.indices, cluster)
    edges = np.empty((2 * _COARSE_EDGES, 2), np.int32)
    kept = crossing(_COARSE_EDGES / max(crossing(1.0, edges[:0]), 1), edges)
    indptr, indices, _ = csr.by_source(edges[:kept], NO_WEIGHTS, len(weights), True)
    return metis(indptr, indices, weights, parts).astype(np.int32)


def _until_settled(sweep: Callable[[], int], nodes: int) -> None:
    for _ in range(_SWEEPS):
        if sweep() <= nodes // 1000:
            return
