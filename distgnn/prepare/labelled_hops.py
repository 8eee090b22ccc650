"""Hops of the labelled nodes alone, for a model that reads no other rows until it predicts.

A node's hop needs the whole hop before it. Unless the cache has that anyway, it is built as a
passing entry, from which a killed build goes on, and removed once the next one is there.
"""

import numpy as np

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.data.dataset import UNLABELLED
from distgnn.kernels.adjacency import Array, Norm
from distgnn.prepare.hops import hop_key, hop_stage

VERSION = 1


def labelled_stage(cache: Cache, graph: Entry, name: str) -> Entry:
    """List the labelled `rows`, and each node's `position` in them: past the end for the others."""

    def build(writer: EntryWriter) -> None:
        rows = np.flatnonzero(graph["labels"] != UNLABELLED)
        position = np.full(graph.info["nodes"], len(rows), np.int32)
        position[rows] = np.arange(len(rows))
        writer.add("rows", rows)
        writer.add("position", position)

    return cache.get("labelled", [VERSION, graph.name], f"the labelled nodes of {name}", build)


def labelled_hops_stage(
    cache: Cache, graph: Entry, rows: Array, norm: Norm, order: int, dtype: str, name: str
) -> list[Entry]:
    """These rows of hops 1 to `order`, with the values that the whole hops have."""

    def key(hop: int, rows: Array | None = None, passing: bool = False) -> list[object]:
        return hop_key(graph, norm, hop, dtype, rows, passing)

    def whole(hop: int) -> Entry:
        if not hop:
            return graph
        found = cache.find("hops", key(hop)) or cache.find("hops", key(hop, passing=True))
        found = found or hop_stage(
            cache, graph, whole(hop - 1), norm, hop, dtype, name, passing=True
        )
        cache.discard("hops", key(hop - 1, passing=True))
        return found

    stored = [cache.find("hops", key(hop, rows)) for hop in range(1, order + 1)]
    entries = [
        entry or hop_stage(cache, graph, whole(hop - 1), norm, hop, dtype, name, rows)
        for hop, entry in enumerate(stored, start=1)
    ]
    if not all(stored):  # or the passing entries are another job's
        for hop in range(1, order):
            cache.discard("hops", key(hop, passing=True))
    return entries
