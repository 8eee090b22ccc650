"""METIS for graphs on which it would take minutes and many gigabytes.

Label propagation first gathers tightly knit nodes into clusters, a few to a block. METIS cuts
the graph of clusters, and label propagation then moves the nodes that are on the wrong side.
"""

import numpy as np

from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array
from distgnn.kernels.cpu import clusters, csr
from distgnn.prepare.metis import metis

_CLUSTERS_IN_A_BLOCK = 4
_SWEEPS = 6
_COARSE_EDGES = 2_000_000
_IMBALANCE = 1.03


def coarsened_metis(graph: Adjacency, cost: Array, parts: int) -> Array:
    part_cost = int(cost.sum()) / parts
    labels = np.arange(graph.nodes, dtype=np.int32)
    _settle(graph, cost, labels, part_cost / _CLUSTERS_IN_A_BLOCK)
    cluster = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    weights = np.bincount(cluster, cost)
    # DGL's METIS takes no edge weights, but counts repeats: a sample of the edges stands in.
    lists = graph.indptr, graph.indices, cluster
    share = _COARSE_EDGES / max(clusters.crossing_edges(*lists, 1.0, np.empty((0, 2), np.int32)), 1)
    edges = np.empty((2 * _COARSE_EDGES, 2), np.int32)
    edges = edges[: clusters.crossing_edges(*lists, share, edges)]
    indptr, indices, _ = csr.both_directions(edges, NO_WEIGHTS, len(weights))
    block = metis(indptr, indices, weights, parts).astype(np.int32)[cluster]
    _settle(graph, cost, block, part_cost * _IMBALANCE)
    return block


def _settle(graph: Adjacency, cost: Array, labels: Array, limit: float) -> None:
    # Nodes of low degree go first, so that hubs find groups to join.
    visit = np.argsort(cost, kind="stable")
    for _ in range(_SWEEPS):
        moved = clusters.propagate(graph.indptr, graph.indices, cost, visit, labels, int(limit))
        if moved < graph.nodes // 200:
            return
