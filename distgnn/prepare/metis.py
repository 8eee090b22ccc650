"""METIS, as DGL ships it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from distgnn.dgl_import import import_dgl
from distgnn.kernels.adjacency import Array


def metis(indptr: Array, indices: Array, node_weights: Array, parts: int) -> Array:
    """Each node's part, by recursive bisection: parts with near numbers are near in the graph."""
    if parts == 1 or not len(indices):
        return (np.cumsum(node_weights) - node_weights) * parts // node_weights.sum()
    dgl = import_dgl()
    lists = [torch.from_numpy(array.astype(np.int64)) for array in (indptr, indices)]
    graph = dgl.graph(
        ("csc", (*lists, torch.empty(0, dtype=torch.int64))), num_nodes=len(indptr) - 1
    )
    weights = dgl.backend.to_dgl_nd(torch.from_numpy(node_weights.astype(np.int64)))
    # DGL's public function takes no node weights, and first makes a needless symmetric copy.
    with _silenced_stderr():
        found = dgl.partition._CAPI_DGLMetisPartition_Hetero(
            graph._graph, parts, weights, "recursive", True
        )
    return np.array(dgl.utils.toindex(found).tonumpy())


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """DGL's C++ code logs each partition, and has no switch for it."""
    saved, sink = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(sink, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(sink)
