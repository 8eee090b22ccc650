"""The graph view: the operations that a model calls. A model never sees a rank or a halo."""

import copy
import enum
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distgnn.data.sides import Sides
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.halo import ShardedOperator
from distgnn.graph.convolution import convolve_with_skip
from distgnn.graph.edges import Edges
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.stream import HopStream, device_budget, map_stream
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Adjacency, Array, Norm, Operator
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.dense import Operand, add_linear, linear
from distgnn.kernels.mapped import forget, upload
from distgnn.kernels.norm import drop
from distgnn.kernels.population import Population
from distgnn.kernels.random import Dropout, random_key
from distgnn.kernels.rows import take_rows
from distgnn.kernels.sparse import SparseRows

_RESIDENT_HOP_BYTES = 1 << 28
_STREAMED_HOP_BYTES = 1 << 26
_CUBLAS_MOST_ROWS = 2**31 - 1


class Fixed(enum.Enum):
    FEATURES = enum.auto()


FEATURES = Fixed.FEATURES
"""Stands for the graph's own features. They are read only if needed, and aggregated only once."""

Signal = Tensor | Fixed | Dropout
"""A row for each node that this worker owns. A `Dropout` stands for the features under it."""


class Shard(NamedTuple):
    """Edges, of which a worker holds those into the nodes between its two `bounds`."""

    adjacency: Adjacency
    ids: Array
    """The original id of each node of `adjacency`."""
    bounds: list[int]
    comm: Communicator


class Graph:
    """One worker's view of the graph.

    Inputs have a row for each owned node. Results have a row for each *target*: every owned node,
    unless the view came from `restrict`.
    """

    starts: Array | None = None
    """In a view of several graphs: each one's first row, and then the number of rows."""

    def __init__(
        self, hops: Hops, owned: Partition | Array, comm: Communicator, dtype: torch.dtype
    ) -> None:
        """`owned` is the partition to take a share of or, if the model needs no edges, node ids."""
        self.comm, self.dtype, self.hops = comm, dtype, hops
        self.nodes = len(hops.features)
        self.sides = Sides(self.nodes)
        self.step = 0
        """Set by the task before each training step; dropout masks are a function of it."""
        self.recomputing = False
        """True while activation checkpointing repeats a forward pass, which may change nothing."""
        self.partition = owned if isinstance(owned, Partition) else None
        if isinstance(owned, Partition):
            self.bounds = owned.bounds(comm.world_size)
            owned = np.array(owned.order[self.bounds[comm.rank] : self.bounds[comm.rank + 1]])
        self._whole: Graph | None = None
        self._incoming: Edges | None = None
        self._is_brief = False
        self._target(owned, np.arange(len(owned)))

    def _target(self, ids: Array, rows: Array) -> None:
        self.host_ids, self._host_rows = ids, rows
        self.ids = upload(ids, self.comm.device)
        """The targets' original ids."""
        self._rows = upload(rows, self.comm.device)
        self._operators: dict[Norm, ShardedOperator] = {}
        self._features: Graph | None = None
        """A view with the same targets, which holds their features already."""
        self._resident: dict[tuple[Norm, range], Tensor] = {}
        self._sparse: dict[tuple[Norm, int], SparseRows] = {}
        self._streams: dict[range, HopStream] = {}

    @property
    def whole(self) -> "Graph":
        """The view that targets every owned node."""
        return self._whole or self

    def restrict(self, rows: Array, brief: bool = False) -> "Graph":
        """Return the view that targets only these owned rows, which are sorted.

        A `brief` one serves a single step, which does not repay an operator of its own.
        """
        view = copy.copy(self.whole)
        view._whole, view._is_brief = self.whole, brief
        view._target(self.whole.host_ids[rows], rows)
        return view

    def with_edges(self, adjacency: Adjacency) -> "Graph":
        """Return the whole view of the same nodes under other edges, for which no hop is cached."""
        assert self.partition is not None
        view = copy.copy(self.whole)
        view.partition = replace(self.partition, adjacency=adjacency)
        view.hops = replace(self.hops, filtered={})
        view._operators, view._resident, view._features = {}, {}, self.whole
        view._incoming = None
        return view

    def select(self, x: Signal) -> Tensor:
        """Take the targets' rows of x."""
        if x is FEATURES:
            return (self._features or self)._hops("symmetric", range(1))[0]
        if isinstance(x, Dropout):
            return drop(self.select(FEATURES), replace(x, ids=self.ids))
        return x if self._whole is None else take_rows(x, self._rows)

    def operand(self, x: Signal) -> Operand:
        """Take the targets' rows of x for a linear map, for which sparse features stay sparse."""
        if isinstance(x, Tensor) or not self.hops.sparse:
            return self.select(x)
        rows = self._sparse_hop("symmetric", 0)
        return rows if x is FEATURES else rows.dropped(replace(x, ids=self.ids))

    def maps_first(self, x: Signal, norm: Norm) -> bool:
        """Whether x is sparse with no cached hop, so that only a map of it is worth aggregating."""
        sparse = not isinstance(x, Tensor) and self.hops.sparse
        return sparse and not (x is FEATURES and self.hops.has(norm, 1))

    def aggregate(self, x: Signal, norm: Norm, bias: Tensor | None = None) -> Tensor:
        """S x + bias: for each target, a weighted sum over its neighbours."""
        if self._is_brief:
            return self.select(self.whole.aggregate(x, norm, bias))
        if x is FEATURES and bias is None and self.hops.has(norm, 1):
            return self._hops(norm, range(1, 2))[0]
        return self._operator(norm)(self.whole.select(x), bias)

    def _operator(self, norm: Norm) -> ShardedOperator:
        if norm not in self._operators:
            assert self.partition is not None, "this view was built without edges"
            operator = Operator(self.partition.adjacency, norm, self.dtype)
            rows = self._host_rows + self.bounds[self.comm.rank]
            self._operators[norm] = ShardedOperator(operator, rows, self.bounds, self.comm)
            forget(self.partition.adjacency.indices)
        return self._operators[norm]

    def convolve(
        self, x: Signal, norm: Norm, weight: Tensor, bias: Tensor | None, skip: Tensor | None = None
    ) -> Tensor:
        """S x Wᵀ + x skipᵀ + b, aggregating and exchanging on the narrower side of W."""
        outputs, inputs = weight.shape
        if sparse := self.maps_first(x, norm):
            aggregate_first = False
        elif x is FEATURES:
            aggregate_first = self.hops.has(norm, 1) or inputs < outputs
        else:
            # At equal widths: fewer targets make the product smaller; else x is stored anyway.
            aggregate_first = inputs < outputs or (inputs == outputs and self._whole is not None)
        if aggregate_first:
            out = linear(self.aggregate(x, norm), weight, bias)
        elif skip is not None and self.partition and self._whole is None and not sparse:
            return convolve_with_skip(self._operator(norm), self.select(x), weight, skip, bias)
        else:
            out = self.aggregate(linear(self.whole.operand(x), weight), norm, bias)
        return out if skip is None else add_linear(out, self.operand(x), skip)

    @property
    def weighted(self) -> bool:
        """Whether the data gives its edges weights."""
        return len(self.shard().adjacency.weights) > 0

    def shard(self) -> Shard:
        assert self.partition is not None, "this view was built without edges"
        return Shard(self.partition.adjacency, self.partition.order, self.bounds, self.comm)

    def incoming(self) -> Edges:
        """Return the edges into every owned node. All workers call this together."""
        whole = self.whole
        whole._incoming = whole._incoming or whole._find_edges()
        return replace(whole._incoming, step=whole.step, recomputing=whole.recomputing)

    def _find_edges(self) -> Edges:
        assert self.partition is not None, "this view was built without edges"
        edges = Edges.of_shard(self.partition, self.comm, self.dtype)
        forget(self.partition.adjacency.indices)
        return edges

    @property
    def population(self) -> Population:
        """The rows whose statistics SyncBatchNorm takes."""
        assert self._whole is None, "batch norm needs every node: give it graph.whole"
        return Population(self.nodes, self.total)

    def total(self, partial: Tensor) -> Tensor:
        """Complete a sum over the owned nodes to the sum over all nodes of the graph."""
        return self.comm.all_reduce(partial)

    def dropout(self, rate: float, salt: int) -> Dropout:
        """Return this step's mask for the targets. `salt` tells a model's dropouts apart."""
        return Dropout(rate, random_key(salt, self.whole.step), self.ids)

    def map_hops(self, order: int, function: Callable[..., Tensor], *parameters: Tensor) -> Tensor:
        """function(stack, *parameters) over `hop_stacks`, joined. It must treat rows one by one."""
        if stream := self._stream(range(order + 1)):
            return map_stream(function, stream, parameters)
        parts = [function(stack, *parameters) for stack in self.hop_stacks(order)]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def sparse_hops(self, order: int) -> list[SparseRows]:
        """Return the first of X, SX, …, SᴿX, as far as they are stored sparsely."""
        hops = takewhile(lambda hop: self.hops.is_sparse("symmetric", hop), range(order + 1))
        return [self._sparse_hop("symmetric", hop) for hop in hops]

    def hop_stacks(self, order: int, first: int = 0) -> Iterator[Tensor]:
        """Hops `first` to `order` as [hops, rows, D], for one chunk of targets after another."""
        hops = range(first, order + 1)
        # On the host, backward needs all of it anyway; only a large evaluation is read in chunks.
        small = len(self.ids) <= row_limit(_RESIDENT_HOP_BYTES // max(1, self._row_bytes(hops)))
        held = ("symmetric", hops) in self._resident
        if stream := self._stream(hops):
            yield from stream
        elif torch.is_grad_enabled() or small or held or self.comm.device.type != "cpu":
            yield self._hops("symmetric", hops)
        else:
            yield from self._host_stacks(hops)

    def _stream(self, hops: range) -> HopStream | None:
        """Put the targets' hops in pinned memory, if they are too large to stay on the device."""
        budget, rows = device_budget(self.comm.device), len(self.ids)
        if budget is None:
            return None
        if rows * self._row_bytes(hops) <= budget and rows * self.hops.width <= _CUBLAS_MOST_ROWS:
            return None
        if hops not in self._streams:
            self._streams[hops] = HopStream(self._host_stacks(hops), self.comm.device)
        return self._streams[hops]

    def _host_stacks(self, hops: range) -> Iterator[Tensor]:
        step, host = row_limit(_STREAMED_HOP_BYTES // self._row_bytes(hops)), torch.device("cpu")
        for start in range(0, len(self.ids), step):
            yield self._read("symmetric", hops, self.host_ids[start : start + step], host)

    def _row_bytes(self, hops: range) -> int:
        return len(hops) * self.hops.width * self.dtype.itemsize

    def _sparse_hop(self, norm: Norm, hop: int) -> SparseRows:
        if (norm, hop) not in self._sparse:
            rows = self.hops.read_sparse(norm, hop, self.host_ids, f"f{self.dtype.itemsize}")
            self._sparse[norm, hop] = SparseRows(rows, self.comm.device)
        return self._sparse[norm, hop]

    def _hops(self, norm: Norm, hops: range) -> Tensor:
        if (norm, hops) not in self._resident:
            stack = self._read(norm, hops, self.host_ids, self.comm.device)
            if buffers.is_frugal() and stack.device.type == "cpu":
                return stack  # reading it again is cheap beside recomputing a layer
            self._resident[norm, hops] = stack
        return self._resident[norm, hops]

    def _read(self, norm: Norm, hops: range, ids: Array, device: torch.device) -> Tensor:
        like = torch.empty(0, dtype=self.dtype, device=device)
        stack = buffers.empty((len(hops), len(ids), self.hops.width), like)
        for hop, out in zip(hops, stack, strict=True):
            self.hops.read(norm, hop, ids, out)
        return stack
