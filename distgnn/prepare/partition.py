"""The partition stage: many small blocks, so that one partition serves every worker count."""

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.kernels.adjacency import Adjacency, Array, inverse
from distgnn.prepare.coarsen import coarsened_metis
from distgnn.prepare.formats import read_adjacency, write_adjacency
from distgnn.prepare.metis import metis

VERSION = 1
# In an epoch, a node's matrix products cost about as much as aggregating over this many edges.
NODE_COST = 32
COARSEN_ABOVE = 8_000_000
"""Entries of the adjacency matrix, two for each edge."""


def partition_stage(cache: Cache, graph: Entry, name: str) -> Entry:
    def build(writer: EntryWriter) -> None:
        adjacency = read_adjacency(graph)
        cost = NODE_COST + np.diff(adjacency.indptr)
        block = _blocks(adjacency, cost)
        order = np.argsort(block, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(block)))
        write_adjacency(writer, adjacency.renumbered(order))
        writer.add("order", order)
        writer.add("position", inverse(order))
        writer.add("blocks", starts)
        writer.add("work", np.append(0, np.cumsum(cost[order]))[starts])

    return cache.get("partition", [VERSION, graph.name], f"the partition of {name}", build)


def block_count(nodes: int) -> int:
    """A power of two: blocks of some 500 nodes, whose rows fit a CPU's cache, within limits."""
    wanted = min(1024, max(nodes // 512, min(64, nodes // 16), 1))
    return 1 << (wanted.bit_length() - 1)


def _blocks(adjacency: Adjacency, cost: Array) -> Array:
    count = block_count(adjacency.nodes)
    if adjacency.directed:  # METIS takes only symmetric lists
        adjacency = Adjacency.from_edges(adjacency.pairs()[0], adjacency.nodes)
    if len(adjacency.indices) > COARSEN_ABOVE:
        return coarsened_metis(adjacency, cost, count)
    return metis(adjacency.indptr, adjacency.indices, cost, count)
