"""The degree hops stage: what the hops of the features carry of the graph's structure alone."""

from functools import partial

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.pieces import joined, row_blocks
from distgnn.prepare.hops import Product

VERSION = 1


def degree_hops_stage(cache: Cache, graph: Entry, order: int, name: str) -> Entry:
    """Store Sʰ [1, log(1 + degree)] for h = 0 to `order`, side by side.  [n, 2 (order + 1)]"""

    def build(writer: EntryWriter) -> None:
        degrees = row_blocks(graph["degrees"])
        hops = [joined(np.column_stack([np.ones(len(some)), np.log1p(some)]) for some in degrees)]
        for hop in range(order):
            x = partial(np.asarray, hops[-1])
            product = Product(graph, "symmetric", x, "float64", "float64")
            hops.append(joined(product.blocks(f"hop {hop + 1}", 2)))
        writer.info["width"] = width = 2 * len(hops)
        blocks = map(np.hstack, zip(*map(row_blocks, hops), strict=True))
        writer.add_blocks("degree_hops", (len(hops[0]), width), np.float64, blocks)

    return cache.get(
        "hops", [VERSION, graph.name, "degree", order], f"degree hops of {name}", build
    )
