"""METIS, as DGL ships it."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from distgnn.dgl_import import import_dgl
from distgnn.kernels.adjacency import Array


def metis(indptr: Array, indices: Array, node_weights: Array, parts: int) -> Array:
    """Each node's part, by recursive bisection: parts with near numbers are near in the graph.

    The graph must be simple and symmetric. On repeated edges METIS reads memory that it never
    wrote, and cuts differently each time.
    """
    if not len(indices):
        return (np.cumsum(node_weights) - node_weights) * parts // node_weights.sum()
    dgl = import_dgl()
    lists = [torch.from_numpy(array.astype(np.int64)) for array in (indptr, indices)]
    graph = dgl.graph(
        ("csc", (*lists, torch.empty(0, dtype=torch.int64))), num_nodes=len(indptr) - 1
    )
    weights = dgl.backend.to_dgl_nd(torch.from_numpy(node_weights.astype(np.int64)))

    def partition() -> Array:
        # DGL's public function takes no node weights, and first makes a needless symmetric copy.
        with _silenced():
            found = dgl.partition._CAPI_DGLMetisPartition_Hetero(
                graph._graph, parts, weights, "recursive", True
            )
        return np.array(dgl.utils.toindex(found).tonumpy())

    try:
        return partition()
    except dgl.DGLError as error:
        if "cannot allocate memory" in str(error):
            raise MemoryError("while partitioning the graph") from None
        if "other errors" not in str(error):
            raise
    # METIS catches SIGTERM itself, and reports it so. The program's own handler must get it.
    signal.raise_signal(signal.SIGTERM)
    return partition()


@contextmanager
def _silenced() -> Iterator[None]:
    """DGL logs each partition, METIS prints about empty parts, and neither has a switch."""
    libc = ctypes.CDLL(None)
    libc.fflush(None)
    sink = os.open(os.devnull, os.O_WRONLY)
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(sink, stream)
        yield
    finally:
        libc.fflush(None)  # or C would write what it has buffered at exit
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
        os.close(sink)
