"""Many small graphs: the collection, and the view of one batch of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.graph.edges import Edges
from distgnn.graph.hops import Hops
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.adjacency import NO_WEIGHTS, Adjacency, Array, Norm, Operator
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.mapped import upload
from distgnn.kernels.sparse import SparseMatrix, sparse_product

Level = Literal["graph", "node", "edge"]
Pool = Literal["mean", "sum"]


@dataclass(frozen=True)
class Collection:
    """The disjoint union of the graphs, as one worker reads it."""

    starts: Array
    """Each graph's first node, and then the number of nodes."""
    adjacency: Adjacency
    hops: Hops
    edge_features: Array
    comm: Communicator
    dtype: torch.dtype

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def _edge_starts(self) -> Array:
        return self.adjacency.indptr[self.starts]

    def starts_of(self, level: Level) -> Array:
        """Where each graph begins among the collection's graphs, nodes or edges."""
        if level == "graph":
            return np.arange(len(self) + 1)
        return self.starts if level == "node" else self._edge_starts


class Batch(Graph):
    """A worker's share of a batch: whole graphs, so no edge leaves it. It may be empty.

    `nodes` and `total` cover the whole batch. Ids are the rows of the collection.
    """

    starts: Array

    def __init__(self, collection: Collection, graphs: Array, step: int = 0) -> None:
        comm, self._collection, self._graphs = collection.comm, collection, graphs
        self.members = graphs[comm.share(len(graphs))]
        """The graphs that this worker has."""
        ids, self.starts = _runs(collection.starts, self.members)
        super().__init__(collection.hops, ids, comm, collection.dtype)
        self.nodes, self.step = self._count("node"), step
        self._matrices: dict[Norm, SparseMatrix] = {}

    def rows(self, level: Level) -> Array:
        """The numbers in the collection of this worker's graphs, nodes or edges."""
        if level == "edge":
            return self._entries[0]
        return self.members if level == "graph" else self.host_ids

    def aggregate(self, x: Signal, norm: Norm, bias: Tensor | None = None) -> Tensor:
        if x is FEATURES and bias is None and self.hops.has(norm, 1):
            return super().aggregate(x, norm)
        if norm not in self._matrices:
            operator = Operator(self._adjacency, norm, self.dtype)
            self._matrices[norm] = operator.block(self._host_rows, 0, len(self.ids))
        out = sparse_product(self._matrices[norm], self.select(x))
        return out if bias is None else out + bias

    def pool(self, x: Tensor, how: Pool) -> Tensor:
        """A row for each of this worker's graphs."""
        sizes, real = np.diff(self.starts), np.float64 if x.dtype == torch.float64 else np.float32
        shares = np.repeat(1 / sizes.clip(1), sizes) if how == "mean" else np.ones(len(x))
        nodes = np.arange(len(x), dtype=np.int32)
        return sparse_product(SparseMatrix(self.starts, nodes, shares.astype(real), len(x)), x)

    def _find_edges(self) -> Edges:
        graph, entries, given = self._adjacency, self.rows("edge"), self._collection.edge_features
        if given.shape[1]:
            features = given.take(entries, axis=0)
        else:
            features = graph.weights if len(graph.weights) else np.ones(len(entries), np.float32)
            features = features[:, None]
        return Edges(
            EdgeLists(graph.indptr, graph.indices, graph.nodes),
            upload(features, self.comm.device).to(self.dtype),
            upload(entries, self.comm.device),
            self._count("edge"),
            self.comm,
        )

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        return _runs(self._collection.starts_of("edge"), self.members)

    @cached_property
    def _adjacency(self) -> Adjacency:
        whole, ids, (entries, starts) = self._collection.adjacency, self.host_ids, self._entries
        indptr = np.append(0, np.cumsum(whole.indptr[ids + 1] - whole.indptr[ids]))
        shifts = (self.starts[:-1] - self._collection.starts[self.members]).astype(np.int32)
        indices = whole.indices[entries] + np.repeat(shifts, np.diff(starts))
        weights = whole.weights[entries] if len(whole.weights) else NO_WEIGHTS
        return Adjacency(indptr, indices, weights, whole.degrees[ids], directed=whole.directed)

    def _count(self, level: Level) -> int:
        starts = self._collection.starts_of(level)
        return int((starts[self._graphs + 1] - starts[self._graphs]).sum())


def _runs(starts: Array, chosen: Array) -> tuple[Array, Array]:
    """The rows of the chosen runs, one run after another, and where each now starts."""
    sizes = starts[chosen + 1] - starts[chosen]
    packed = np.append(0, np.cumsum(sizes))
    return np.arange(packed[-1]) + np.repeat(starts[chosen] - packed[:-1], sizes), packed
