"""The partition stage: many small blocks, so that one partition serves every worker count.

It holds some numbers for each node, but no edges: those of a large graph stay mapped from disk.
"""

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.kernels.adjacency import Adjacency, Array, inverse
from distgnn.prepare.coarsen import coarsened_partition
from distgnn.prepare.formats import read_adjacency, write_adjacency
from distgnn.prepare.metis import metis

VERSION = 1
# In an epoch, a node's matrix products cost about as much as aggregating over this many edges.
# A GCN of width 256 measures 78 on a CPU. Narrower layers, and GPUs, should be lower.
NODE_COST = 64
# METIS takes quadratic time on isolated nodes and on a hub's leaves: about a second at this many.
METIS_MOST_NODES = 65_536
# Above this many entries, two for each edge, it also spills into the current folder.
METIS_MOST_ENTRIES = 8_000_000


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
        adjacency = adjacency.undirected()
    if count == 1:
        return np.zeros(adjacency.nodes, np.int64)
    own = coarsened_partition(adjacency, cost, count)
    if adjacency.nodes > METIS_MOST_NODES or len(adjacency.indices) > METIS_MOST_ENTRIES:
        return own
    # At DGL's settings METIS cuts paths, trees and stars badly, and stars differently each time.
    other = metis(adjacency.indptr, adjacency.indices, cost, count)
    return min(own, other, key=lambda block: _cut(adjacency, block))


def _cut(adjacency: Adjacency, block: Array) -> int:
    """The edges that are cut, weighed by how early a bisection parts their ends."""
    return int((np.repeat(block, np.diff(adjacency.indptr)) ^ block[adjacency.indices]).sum())
