"""A partition in near-linear time, also where METIS would take minutes and many gigabytes.

Label propagation first gathers tightly knit nodes into clusters, a few to a block. The graph of
clusters is bisected, and single nodes then change sides in each bisection, from the first down.
"""

from functools import partial

import numpy as np

from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.cpu import clusters
from distgnn.prepare.bisection import (
    Graph,
    find_clusters,
    recursive_bisection,
    until_settled,
    weighted_graph,
)

# Fewer clusters leave too little to balance with, and more split communities.
_CLUSTERS_IN_A_BLOCK, _FEWEST_CLUSTERS = 2, 512
_COARSE_EDGES = 2_000_000
_IMBALANCE = 1.03
# The last bisections mostly lie inside a worker, where keeping neighbours close matters more.
_SPARE_BLOCKS = 0.25
# Without it, all the nodes that a side has room for would crowd into the block of their hub.
_FULLEST_BLOCK = 1.5


def coarsened_partition(graph: Adjacency, cost: Array, parts: int) -> Array:
    """As `metis`, for a power of two of parts, in time that is near-linear on any graph."""
    lists, part_cost = (graph.indptr, graph.indices), int(cost.sum()) / parts
    visit = np.argsort(cost, kind="stable")  # low degrees first, so that hubs find groups to join
    limit = int(part_cost / max(_CLUSTERS_IN_A_BLOCK, _FEWEST_CLUSTERS / parts))
    cluster = find_clusters(*lists, np.empty(0, np.int32), cost, visit, limit)
    cluster_cost = np.bincount(cluster, cost).astype(np.int64)
    block = recursive_bisection(_graph_of_clusters(graph, cluster), cluster_cost, parts)[cluster]
    for bit in reversed(range(parts.bit_length() - 1)):
        size = 2**bit
        spare = max(size * (_IMBALANCE - 1), _SPARE_BLOCKS if parts // size > 16 else 0)
        limits = int(part_cost * (size + spare)), int(part_cost * _FULLEST_BLOCK)
        until_settled(
            partial(clusters.refine_bisections, *lists, cost, block, bit, *limits), graph.nodes
        )
    return block


def _graph_of_clusters(graph: Adjacency, cluster: Array) -> Graph:
    """Weighted by a sample of the edges between clusters, which bounds the time and memory."""
    crossing = partial(clusters.crossing_edges, graph.indptr, graph.indices, cluster)
    edges = np.empty((2 * _COARSE_EDGES, 2), np.int32)
    kept = crossing(_COARSE_EDGES / max(crossing(1.0, edges[:0]), 1), edges)
    sources, targets = edges[:kept].T
    one_way = weighted_graph(sources, targets, np.ones_like(sources), cluster.max() + 1)
    return one_way + one_way.T
