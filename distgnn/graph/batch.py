"""The view of one batch of a collection's graphs."""

from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from distgnn.data.dataset import Collection
from distgnn.distributed.communicator import Communicator
from distgnn.graph.edges import Edges
from distgnn.graph.hops import Hops
from distgnn.graph.view import FEATURES, Graph, Shard, Signal
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array, Norm, Operator
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.mapped import upload
from distgnn.kernels.sparse import SparseMatrix, sparse_product

Pool = Literal["mean", "sum"]


class Batch(Graph):
    """A worker's share of a batch: whole graphs, so no edge leaves it. It may be empty.

    `nodes` and `total` cover the whole batch. Ids are rows of the graphs' disjoint union.
    """

    starts: Array

    def __init__(
        self,
        collection: Collection,
        union: Adjacency,
        hops: Hops,
        comm: Communicator,
        dtype: torch.dtype,
        graphs: Array,
        step: int = 0,
    ) -> None:
        self._union, self._edge_features = union, collection.edge_features
        self._spans = collection.starts[np.stack([graphs, graphs + 1])]
        """The first node of each graph of the whole batch, and the node after its last."""
        self._mine = self._spans[:, comm.share(len(graphs))]
        self.members = graphs[comm.share(len(graphs))]
        """The graphs that this worker has."""
        ids, self.starts = _ranges(*self._mine)
        super().__init__(hops, ids, comm, dtype)
        self.nodes, self.step = int(np.diff(self._spans, axis=0).sum()), step
        self._matrices: dict[Norm, SparseMatrix] = {}

    @property
    def edge_ids(self) -> Array:
        """The numbers of this worker's edges in the union."""
        return self._entries[0]

    @property
    def weighted(self) -> bool:
        return len(self._union.weights) > 0

    def shard(self) -> Shard:
        alone = Communicator(device=self.comm.device)
        return Shard(self._adjacency, self.host_ids, [0, len(self.ids)], alone)

    def aggregate(self, x: Signal, norm: Norm, bias: Tensor | None = None) -> Tensor:
        if x is FEATURES and bias is None and self.hops.has(norm, 1):
            return super().aggregate(x, norm)
        if norm not in self._matrices:
            operator = Operator(self._adjacency, norm, self.dtype)
            self._matrices[norm] = operator.block(self._host_rows, 0, len(self.ids))
        out = sparse_product(self._matrices[norm], self.select(x))
        return out if bias is None else out + bias

    def pool(self, x: Tensor, how: Pool) -> Tensor:
        """Pool the rows of each of this worker's graphs into one."""
        sizes, real = np.diff(self.starts), np.float64 if x.dtype == torch.float64 else np.float32
        shares = np.repeat(1 / sizes.clip(1), sizes) if how == "mean" else np.ones(len(x))
        nodes = np.arange(len(x), dtype=np.int32)
        return sparse_product(SparseMatrix(self.starts, nodes, shares.astype(real), len(x)), x)

    def _find_edges(self) -> Edges:
        graph, entries, given = self._adjacency, self.edge_ids, self._edge_features
        if given.shape[1]:
            features = given.take(entries, axis=0)
        else:
            features = graph.weights if len(graph.weights) else np.ones(len(entries), np.float32)
            features = features[:, None]
        return Edges(
            EdgeLists(graph.indptr, graph.indices, graph.nodes),
            upload(features, self.comm.device).to(self.dtype),
            upload(entries, self.comm.device),
            int(np.diff(self._union.indptr[self._spans], axis=0).sum()),
            self.comm,
        )

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        return _ranges(*self._union.indptr[self._mine])

    @cached_property
    def _adjacency(self) -> Adjacency:
        whole, ids, (entries, starts) = self._union, self.host_ids, self._entries
        indptr = np.append(0, np.cumsum(whole.indptr[ids + 1] - whole.indptr[ids]))
        shifts = (self.starts[:-1] - self._mine[0]).astype(np.int32)
        indices = whole.indices[entries] + np.repeat(shifts, np.diff(starts))
        weights = whole.weights[entries] if len(whole.weights) else NO_WEIGHTS
        return Adjacency(indptr, indices, weights, whole.degrees[ids], directed=whole.directed)


def _ranges(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Concatenate ranges of numbers. Also return where each range begins in the result."""
    packed = np.append(0, np.cumsum(ends - starts))
    return np.arange(packed[-1]) + np.repeat(starts - packed[:-1], ends - starts), packed
