"""The edges into a worker's nodes, in the form that a user's DGL or PyG layers need."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.dgl_import import import_dgl
from distgnn.distributed.fetch import fetch_rows
from distgnn.errors import TrainingError
from distgnn.graph.edge_matrix import EdgeMatrix
from distgnn.graph.edges import edges_into
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.random import mix


class InEdges:
    """A node's edges come in the order of their sources' original ids, and then its self-loops."""

    def __init__(self, view: Graph, loops: int) -> None:
        """`loops` is the number of self-loops to give each node."""
        adjacency, self._order, self._bounds, self._comm = view.shard()
        low, high = self._bounds[self._comm.rank :][:2]
        self._low, self._owned = low, high - low
        indptr, sources, weights = edges_into(adjacency, low, high)
        targets = np.repeat(np.arange(self._owned), np.diff(indptr))
        in_order = np.argsort(targets * len(view.hops.features) + self._order[sources])
        sources, weights = sources[in_order].astype(np.int64), weights[in_order]
        own = np.tile(np.arange(self._owned), loops)
        self._sources = np.concatenate([sources, own + low])
        self._targets = np.concatenate([targets, own])
        self.weights = self._on_device(np.concatenate([weights, np.ones(len(own))])).to(view.dtype)
        self._halo = np.unique(sources[(sources < low) | (sources >= high)])
        # No cached_property: on Python 3.11, a threaded group would deadlock on its one lock.
        self._out_degrees: Tensor | None = None

    @property
    def count(self) -> int:
        return len(self._sources)

    @cached_property
    def ids(self) -> Tensor:
        """A hash of each edge's two original ids, which is the same on any partition."""
        sources, targets = (
            self._on_device(self._order[ends].astype(np.int64))
            for ends in (self._sources, self._targets + self._low)
        )
        return mix(mix(sources) + targets)

    @cached_property
    def in_degrees(self) -> Tensor:
        return self._on_device(np.bincount(self._targets, minlength=self._owned))

    def out_degrees(self) -> Tensor:
        """Count the owned nodes' edges out, in the whole graph. All workers call this together."""
        if self._out_degrees is None:
            here = self._on_device(np.bincount(self._sources, minlength=len(self._order)))
            self._out_degrees = (
                self._comm.all_reduce(here).narrow(0, self._low, self._owned).clone()
            )
        return self._out_degrees

    def with_halo(self, x: Tensor) -> Tensor:
        """Append to x the rows of the other workers' nodes that send to the owned ones."""
        if self._comm.world_size == 1:
            return x
        flat = x.reshape(len(x), x.shape[1:].numel())
        halo = fetch_rows(flat, self._halo, self._bounds, self._comm)
        return torch.cat([x, halo.view(len(halo), *x.shape[1:])])

    @property
    def rows_with_halo(self) -> int:
        return self._owned + len(self._halo)

    def to_owners(self, x: Tensor) -> Tensor:
        """The transpose of `with_halo`: add each of the halo's rows to that of its owner."""
        if self._comm.world_size == 1:
            return x
        return _ToOwners.apply(x if x.is_floating_point() else x.double(), self).to(x.dtype)

    @cached_property
    def ends(self) -> Tensor:
        """Each edge's source, as a row of `with_halo`, above its target.  [2, edges]"""
        return self._on_device(np.stack([self._source_rows(), self._targets]))

    @cached_property
    def by_target(self) -> EdgeMatrix:
        """The edges as a matrix, from the rows of `with_halo` to the owned nodes."""
        shape = self._owned, self.rows_with_halo
        return EdgeMatrix.of(self._targets, self._source_rows(), shape, self._comm.device)

    @cached_property
    def block(self) -> Any:
        """A bipartite DGL graph, from the rows of `with_halo` to the owned nodes."""
        dgl, ends = import_dgl(), map(torch.from_numpy, (self._source_rows(), self._targets))
        block = dgl.create_block(tuple(ends), self.rows_with_halo, self._owned)
        try:
            return block.to(self._comm.device)
        except dgl.DGLError as error:
            raise TrainingError(
                f"The model passes messages through DGL, which does not run on {self._comm.device}"
                " here. Set cluster.device=cpu, or use distgnn.nn's layers."
            ) from error

    def _source_rows(self) -> Array:
        rows = self._sources - self._low
        far = (rows < 0) | (rows >= self._owned)
        rows[far] = self._owned + np.searchsorted(self._halo, self._sources[far])
        return rows

    def _on_device(self, values: Any) -> Tensor:
        return torch.from_numpy(values).to(self._comm.device)


class _ToOwners(torch.autograd.Function):
    """`with_halo`, with its forward and backward swapped."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, edges: InEdges) -> Tensor:
        ctx.edges = edges
        with torch.enable_grad():
            owned = torch.zeros_like(x[: len(edges.in_degrees)], requires_grad=True)
            return torch.autograd.grad(edges.with_halo(owned), owned, x)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.edges.with_halo(grad), None


def dgl_runs_on_gpu() -> bool:
    dgl = import_dgl()
    try:
        dgl.graph(([0], [0])).to("cuda:0")  # without an index, it needs a GPU even to refuse
    except dgl.DGLError:
        return False
    return True
