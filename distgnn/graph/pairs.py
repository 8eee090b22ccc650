"""A worker's share of a batch of node pairs, as decoders see it."""

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.fetch import fetch_rows
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.pairs import common_neighbours, pair_product
from distgnn.kernels.random import Dropout, random_key
from distgnn.kernels.sparse import SparseMatrix, sparse_product


class Pairs:
    """Results have a row for each pair. Inputs have a row for each node that the worker owns."""

    def __init__(self, graph: Graph, ends: Array, ids: Array) -> None:
        """`ends` holds original node ids. `ids` tells the pairs apart within the whole batch."""
        assert graph.partition is not None
        self._graph, self._adjacency = graph, graph.partition.adjacency
        self._ends = graph.partition.position[ends]
        self.ids = upload(ids, graph.comm.device)

    def dropout(self, rate: float, salt: int) -> Dropout:
        return Dropout(rate, random_key(salt, self._graph.step), self.ids)

    def product(self, z: Tensor) -> Tensor:
        """zᵤ ∘ zᵥ"""
        rows, ends = self._fetch(z, self._ends)
        return pair_product(rows, upload(ends, z.device))

    def common_sum(self, z: Tensor) -> Tensor:
        """Sum z over the common neighbours."""
        starts, common = common_neighbours(self._adjacency, self._ends)
        rows, common = self._fetch(z, common)
        ones = np.ones(len(common), np.float64 if z.dtype == torch.float64 else np.float32)
        return sparse_product(SparseMatrix(starts, common, ones, len(rows)), rows)

    def degrees(self) -> Array:
        """Return each pair's two degrees, the smaller first."""
        return np.sort(self._adjacency.degrees[self._ends], axis=1)

    def common_degrees(self) -> tuple[Array, Array]:
        """List the common neighbours of all pairs: the pair of each, and its degree."""
        starts, common = common_neighbours(self._adjacency, self._ends)
        pair = np.repeat(np.arange(len(self)), np.diff(starts))
        return pair, self._adjacency.indptr[common + 1] - self._adjacency.indptr[common]

    def __len__(self) -> int:
        return len(self._ends)

    def _fetch(self, z: Tensor, nodes: Array) -> tuple[Tensor, Array]:
        """Fetch the rows of these nodes from their owners. Also return each node's row in them."""
        if self._graph.comm.world_size == 1:
            return z, nodes
        wanted, places = np.unique(nodes, return_inverse=True)
        rows = fetch_rows(z, wanted.astype(np.int64), self._graph.bounds, self._graph.comm)
        return rows, places.reshape(nodes.shape).astype(nodes.dtype)
