"""The degree hops stage: what the hops of the features carry of the graph's structure alone."""

import numpy as np
import torch

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.kernels.adjacency import Operator
from distgnn.prepare.formats import read_adjacency

VERSION = 1
_EDGES_AT_ONCE = 1 << 22


def degree_hops_stage(cache: Cache, graph: Entry, order: int, name: str) -> Entry:
    """Store Sʰ [1, log(1 + degree)] for h = 0 to `order`, side by side.  [n, 2 (order + 1)]"""

    def build(writer: EntryWriter) -> None:
        adjacency = read_adjacency(graph)
        nodes, starts = adjacency.nodes, adjacency.indptr
        operator = Operator(adjacency, "symmetric", torch.float64)
        cuts = np.searchsorted(starts, np.arange(_EDGES_AT_ONCE, starts[-1], _EDGES_AT_ONCE))
        blocks = np.split(np.arange(nodes), cuts)
        hops = [torch.from_numpy(np.column_stack([np.ones(nodes), np.log1p(adjacency.degrees)]))]
        for _ in range(order):
            hops.append(torch.cat([operator.block(b, 0, nodes).times(hops[-1]) for b in blocks]))
        writer.add("degree_hops", torch.cat(hops, 1).numpy())
        writer.info["width"] = 2 * len(hops)

    return cache.get(
        "hops", [VERSION, graph.name, "degree", order], f"degree hops of {name}", build
    )
