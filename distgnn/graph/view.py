"""The few verbs through which a model uses the graph. It never sees a rank or a halo."""

import copy
import enum
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.halo import ShardedOperator
from distgnn.graph.hops import Hops
from distgnn.graph.shard import Partition
from distgnn.graph.team import Team
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Adjacency, Array, Norm, Operator
from distgnn.kernels.dense import linear
from distgnn.kernels.random import Dropout, random_key
from distgnn.kernels.rows import take_rows

_RESIDENT_HOP_BYTES = 1 << 30
_STREAMED_HOP_BYTES = 1 << 26


class Fixed(enum.Enum):
    FEATURES = enum.auto()


FEATURES = Fixed.FEATURES
"""Stands for the graph's own features. They are read only if needed, and aggregated only once."""

Signal = Tensor | Fixed
"""A row for each node that this worker owns."""


class Graph:
    """One worker's view. Results have a row for each *target*: every owned node, unless the view
    came from `restrict`. Inputs always have a row for every owned node.
    """

    def __init__(
        self, hops: Hops, owned: Partition | Array, team: Team, dtype: torch.dtype
    ) -> None:
        """`owned` is the partition to take a share of or, if no verb needs edges, node ids."""
        self.team, self.dtype, self.hops = team, dtype, hops
        self.nodes = len(hops.features)
        self.step = 0
        """Set by the task before each training step; dropout masks are a function of it."""
        self.recomputing = False
        """Whether backward is running part of the model again, which must then change no state."""
        self.partition = owned if isinstance(owned, Partition) else None
        if isinstance(owned, Partition):
            self.bounds = owned.bounds(team.size)
            owned = np.array(owned.order[self.bounds[team.rank] : self.bounds[team.rank + 1]])
        self._whole: Graph | None = None
        self._target(owned, np.arange(len(owned)))

    def _target(self, ids: Array, rows: Array) -> None:
        self.host_ids, self._host_rows = ids, rows
        self.ids = torch.from_numpy(ids).to(self.team.device)
        """The targets' original ids."""
        self._rows = torch.from_numpy(rows).to(self.team.device)
        self._operators: dict[Norm, ShardedOperator] = {}
        self._features: Graph | None = None
        """A view with the same targets, which holds their features already."""
        self._resident: dict[tuple[Norm, range], Tensor] = {}

    @property
    def whole(self) -> "Graph":
        """The view that targets every owned node."""
        return self._whole or self

    def restrict(self, rows: Array) -> "Graph":
        """The view that targets only these owned rows, which are sorted."""
        view = copy.copy(self.whole)
        view._whole = self.whole
        view._target(self.whole.host_ids[rows], rows)
        return view

    def with_edges(self, adjacency: Adjacency) -> "Graph":
        """The whole view of the same nodes under other edges, for which no hop is cached."""
        assert self.partition is not None
        view = copy.copy(self.whole)
        view.partition = replace(self.partition, adjacency=adjacency)
        view.hops = Hops(self.hops.features, {})
        view._operators, view._resident, view._features = {}, {}, self.whole
        return view

    def select(self, x: Signal) -> Tensor:
        """The targets' own rows of x."""
        if x is FEATURES:
            return (self._features or self)._hops("symmetric", range(1))[0]
        return x if self._whole is None else take_rows(x, self._rows)

    def aggregate(self, x: Signal, norm: Norm, bias: Tensor | None = None) -> Tensor:
        """S x + bias: for each target, a weighted sum over its neighbours."""
        if x is FEATURES and bias is None and self.hops.has(norm, 1):
            return self._hops(norm, range(1, 2))[0]
        if norm not in self._operators:
            assert self.partition is not None, "this view was built without edges"
            operator = Operator(self.partition.adjacency, norm, self.dtype)
            rows = self._host_rows + self.bounds[self.team.rank]
            self._operators[norm] = ShardedOperator(operator, rows, self.bounds, self.team)
        return self._operators[norm](self.whole.select(x), bias)

    def convolve(self, x: Signal, norm: Norm, weight: Tensor, bias: Tensor | None) -> Tensor:
        """S x Wᵀ + b, aggregating and exchanging on the narrower side of W."""
        outputs, inputs = weight.shape
        if x is FEATURES:
            aggregate_first = self.hops.has(norm, 1) or inputs < outputs
        else:
            # At equal widths: fewer targets make the product smaller; else x is stored anyway.
            aggregate_first = inputs < outputs or (inputs == outputs and self._whole is not None)
        if aggregate_first:
            return linear(self.aggregate(x, norm), weight, bias)
        return self.aggregate(linear(self.whole.select(x), weight), norm, bias)

    def total(self, partial: Tensor) -> Tensor:
        """Complete a sum over the owned nodes to the sum over all nodes of the graph."""
        return self.team.total(partial)

    def dropout(self, rate: float, salt: int) -> Dropout:
        """This step's mask for the targets. `salt` tells one place in a model from another."""
        return Dropout(rate, random_key(salt, self.whole.step), self.ids)

    def hop_stacks(self, order: int) -> Iterator[Tensor]:
        """[X, SX, …, SᴿX] as [R + 1, rows, D], for one run of targets after another."""
        hops = range(order + 1)
        row_bytes = len(hops) * self.hops.width * self.dtype.itemsize
        # Backward needs all of it anyway; a large evaluation is streamed instead.
        if torch.is_grad_enabled() or len(self.ids) * row_bytes <= _RESIDENT_HOP_BYTES:
            yield self._hops("symmetric", hops)
            return
        step = max(1, _STREAMED_HOP_BYTES // row_bytes)
        for start in range(0, len(self.ids), step):
            yield self._read("symmetric", hops, self.host_ids[start : start + step], once=False)

    def _hops(self, norm: Norm, hops: range) -> Tensor:
        if (norm, hops) not in self._resident:
            self._resident[norm, hops] = self._read(norm, hops, self.host_ids, once=True)
        return self._resident[norm, hops]

    def _read(self, norm: Norm, hops: range, ids: Array, once: bool) -> Tensor:
        like = torch.empty(0, dtype=self.dtype, device=self.team.device)
        stack = buffers.empty((len(hops), len(ids), self.hops.width), like)
        for hop, out in zip(hops, stack, strict=True):
            self.hops.read(norm, hop, ids, out, once)
        return stack
