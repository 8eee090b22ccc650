"""The hops stage: SʰX, one entry for each h, in the original order of the nodes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from distgnn.cache.entry import Entry, EntryWriter
from distgnn.cache.store import Cache
from distgnn.kernels.adjacency import Array, Norm, Operator
from distgnn.kernels.mapped import borrow
from distgnn.prepare.formats import read_adjacency

VERSION = 1
_BLOCK_BYTES = 1 << 26


def hops_stage(
    cache: Cache, graph: Entry, nodes: Entry, norm: Norm, order: int, dtype: str, name: str
) -> list[Entry]:
    """Hops 1 to `order`. Each is made from the one before, so a higher order only adds to them.

    `graph` has the edges, and `nodes` the features. A cache hit reads neither.
    """
    entries: list[Entry] = []
    for hop in range(1, order + 1):
        before = (entries[-1], "hop") if entries else (nodes, "features")
        build = partial(_build, graph, *before, norm, dtype)
        label = f"hop {hop} of {name} ({norm}, {dtype})"
        entries.append(cache.get("hops", [VERSION, graph.name, norm, hop, dtype], label, build))
    return entries


def _build(
    graph: Entry, before: Entry, array: str, norm: Norm, dtype: str, writer: EntryWriter
) -> None:
    previous = before[array]
    writer.add_blocks("hop", previous.shape, dtype, _blocks(graph, previous, norm, dtype))


def _blocks(graph: Entry, previous: Array, norm: Norm, dtype: str) -> Iterator[Array]:
    adjacency, x = read_adjacency(graph), borrow(previous).to(getattr(torch, dtype))
    operator = Operator(adjacency, norm, x.dtype)
    nodes, width = previous.shape
    # A block's bytes are those of its result and of its rows of the operator.
    before = (np.arange(nodes + 1) * width + 2 * adjacency.indptr) * x.element_size()
    cuts = np.searchsorted(before, np.arange(_BLOCK_BYTES, before[-1], _BLOCK_BYTES))
    for rows in np.split(np.arange(nodes), cuts):
        yield operator.block(rows, 0, nodes).times(x).numpy()
