"""The edges into a worker's nodes, as layers that compute on each edge see them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.communicator import Communicator
from distgnn.distributed.fetch import fetch_rows
from distgnn.graph.shard import Partition
from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.edge_lists import EdgeLists
from distgnn.kernels.mapped import upload
from distgnn.kernels.population import Population
from distgnn.kernels.random import Dropout, mix, random_key


def edges_into(graph: Adjacency, low: int, high: int) -> tuple[Array, Array, Array]:
    """Return the CSR offsets, sources and weights of the edges into a range, bar hidden ones."""
    span = slice(graph.indptr[low], graph.indptr[high])
    indptr, sources = graph.indptr[low : high + 1] - span.start, np.array(graph.indices[span])
    weights = graph.weights[span] if len(graph.weights) else np.ones(len(sources), np.float32)
    if not len(graph.hidden):
        return indptr, sources, weights
    kept = np.flatnonzero(graph.hidden[span] == 0)
    return np.searchsorted(kept, indptr), sources[kept], weights[kept]


@dataclass(frozen=True)
class Edges:
    """Edge tensors have a row for each edge of `lists`. An undirected edge counts both ways."""

    lists: EdgeLists
    features: Tensor
    """Where the data gives none, each edge's weight, or else 1."""
    ids: Tensor
    """An id for each edge, which is the same on any number of workers and in any batch."""
    count: int
    """The number of edges on all workers."""
    comm: Communicator
    halo: tuple[Array, list[int]] | None = None
    """The sources that other workers own, and the workers' bounds."""
    step: int = 0
    recomputing: bool = False

    @classmethod
    def of_shard(cls, partition: Partition, comm: Communicator, dtype: torch.dtype) -> "Edges":
        """Build this worker's edges. All workers call this together."""
        bounds = partition.bounds(comm.world_size)
        low, high = bounds[comm.rank : comm.rank + 2]
        indptr, sources, weights = edges_into(partition.adjacency, low, high)
        far = (sources < low) | (sources >= high)
        halo, places = np.unique(sources[far].astype(np.int64), return_inverse=True)
        rows = (sources - low).astype(np.int32)
        rows[far] = high - low + places
        lists = EdgeLists(indptr, rows, high - low + len(halo))
        first, second = (
            upload(partition.order[ends].astype(np.int64), comm.device)
            for ends in (sources, lists.targets + low)
        )
        features = upload(np.array(weights[:, None]), comm.device).to(dtype)
        outside = (halo, bounds) if comm.world_size > 1 else None
        ids, count = mix(mix(first) + second), sum(comm.all_gather_object(len(rows)))
        return cls(lists, features, ids, count, comm, outside)

    @property
    def population(self) -> Population:
        return Population(self.count, self.comm.all_reduce)

    def sources(self, x: Tensor) -> Tensor:
        """Append the halo's rows to those of the owned nodes, giving a row for each source."""
        if self.halo is None:
            return x
        return torch.cat([x, fetch_rows(x, *self.halo, self.comm)])

    def dropout(self, rate: float, salt: int) -> Dropout:
        return Dropout(rate, random_key(salt, self.step), self.ids)
