"""A worker's share of a batch of node pairs, as decoders see it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distgnn.distributed.fetch import fetch_rows
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.pairs import common_neighbours, pair_product
from distgnn.kernels.paths import PairFeatures
from distgnn.kernels.random import Dropout, random_key
from distgnn.kernels.sparse import SparseMatrix, sparse_product

_SORTING_PAYS = 64
_FEW_ENDS = 0.6  # for each node of the graph

Vectors = Tensor | Callable[[Graph], Tensor]
"""A row for each node that the worker owns, or a function from a view of any nodes to theirs."""


class Pairs:
    """Results have a row for each pair."""

    def __init__(
        self, graph: Graph, ends: Array, ids: Array, features: Tensor | None = None
    ) -> None:
        """`ends` holds original node ids. `ids` tells the pairs apart within the whole batch."""
        assert graph.partition is not None
        self._graph, self._adjacency = graph, graph.partition.adjacency
        self.ends, self._ends = ends, graph.partition.position[ends]
        self.ids, self._features = upload(ids, graph.comm.device), features
        self._places: Array | None = None

    def view_of_ends(self) -> Graph:
        """Return the view whose vectors `rows` then takes: on one worker, just a few nodes'."""
        graph = self._graph
        if graph.comm.world_size > 1 or self._ends.size > _FEW_ENDS * graph.nodes:
            return graph
        rows, self._places = _distinct(self._ends, graph.nodes)
        return graph.restrict(rows, brief=True)

    @property
    def features(self) -> Tensor:
        """The first of `PAIR_FEATURES`, as many as the model reads."""
        assert self._features is not None
        return self._features

    def dropout(self, rate: float, salt: int) -> Dropout:
        return Dropout(rate, random_key(salt, self._graph.step), self.ids)

    def product(self, z: Vectors) -> Tensor:
        """zᵤ ∘ zᵥ"""
        rows, ends = self.rows(z)
        return pair_product(rows, upload(ends, rows.device))

    def common_sum(self, z: Vectors) -> Tensor:
        """Sum z over the common neighbours."""
        starts, common = common_neighbours(self._adjacency, self._ends)
        rows, common = self._fetch(z, common)
        ones = np.ones(len(common), np.float64 if rows.dtype == torch.float64 else np.float32)
        return sparse_product(SparseMatrix(starts, common, ones, len(rows)), rows)

    def degrees(self) -> Array:
        """Return each pair's two degrees, the smaller first."""
        return np.sort(self._adjacency.degrees[self._ends], axis=1)

    def edge_shares(self) -> tuple[Array, Array]:
        """For both ends: the pair's own edge's share of its degree, and whether it has no other."""
        graph, ends = self._adjacency, self._ends
        places = graph.find(ends)
        linked = places >= 0
        weights = linked.astype(np.float64)
        if len(graph.weights):
            weights[linked] = graph.weights[places[linked]]
        degrees, counts = graph.degrees[ends], graph.indptr[ends + 1] - graph.indptr[ends]
        alone = (counts == linked[:, None]) | (degrees <= weights[:, None])
        return weights[:, None] / np.where(alone, np.inf, degrees), alone

    def rows(self, z: Vectors) -> tuple[Tensor, Array]:
        """Return the ends' vectors, and each end's row in them."""
        if self._places is not None and isinstance(z, Tensor):
            return z, self._places
        return self._fetch(z, self._ends)

    def __len__(self) -> int:
        return len(self._ends)

    def _fetch(self, z: Vectors, nodes: Array) -> tuple[Tensor, Array]:
        """Return the vectors of these nodes, and each node's row in them."""
        graph = self._graph
        if isinstance(z, Tensor) and graph.comm.world_size == 1:
            return z, nodes
        if isinstance(z, Tensor):
            wanted, places = _distinct(nodes, graph.nodes)
            return fetch_rows(z, wanted, graph.bounds, graph.comm), places
        assert graph.partition is not None
        ids, places = _distinct(graph.partition.order[nodes], graph.nodes)
        batch = Graph(replace(graph.hops, stay_mapped=True), ids, graph.comm, graph.dtype)
        batch.step = graph.step
        return z(batch), places


class PairLoader:
    """Makes the `Pairs` of one graph, each with `feature_count` pair features."""

    def __init__(self, graph: Graph, feature_count: int) -> None:
        assert graph.partition is not None
        self.graph, self.feature_count, self._partition = graph, feature_count, graph.partition

    def __call__(
        self,
        ends: Array,
        ids: Array | None = None,
        cached: Array | None = None,
        view: Graph | None = None,
    ) -> Pairs:
        """`cached` has the features of the first pairs. `view` is the graph with edges hidden."""
        features = self._features_of(ends, cached) if self.feature_count else None
        ids = np.arange(len(ends)) if ids is None else ids
        return Pairs(view or self.graph, ends, ids, features)

    def _features_of(self, ends: Array, cached: Array | None) -> Tensor:
        if cached is None:
            return self._compute(self._partition.position[ends])
        known = upload(cached.astype(np.float64), self.graph.comm.device)
        if len(cached) == len(ends):
            return known
        return torch.cat([known, self._features_of(ends[len(cached) :], None)])

    @cached_property
    def _compute(self) -> PairFeatures:
        return PairFeatures(self._partition.adjacency, self.feature_count, self.graph.comm.device)


def all_rows(graph: Graph, z: Tensor) -> Tensor:
    """Collect every worker's rows of z on each worker, by original id."""
    assert graph.partition is not None
    if not z.shape[1]:
        return z.new_empty(graph.nodes, 0)
    if graph.comm.world_size > 1:
        z = fetch_rows(z, np.arange(graph.nodes), graph.bounds, graph.comm)
    return z[upload(graph.partition.position.astype(np.int64), z.device)]


def _distinct(nodes: Array, count: int) -> tuple[Array, Array]:
    """Return the distinct nodes, sorted, and each node's place in them. All are below `count`."""
    if count > _SORTING_PAYS * nodes.size:
        distinct, places = np.unique(nodes, return_inverse=True)
        return distinct.astype(np.int64), places.reshape(nodes.shape).astype(nodes.dtype)
    seen, places = np.zeros(count, bool), np.empty(count, nodes.dtype)
    seen[nodes] = True
    distinct = np.flatnonzero(seen)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[nodes]
