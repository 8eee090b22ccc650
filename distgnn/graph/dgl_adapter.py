"""The graph that a user's model gets: our view, which also answers as a `DGLGraph` does.

To a layer it looks like a whole graph of this worker's nodes. Other workers' rows come in only
while messages are passed, so all that a layer does to node tensors happens once, at their owner.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, get_args

import torch
from torch import Tensor

from distgnn.dgl_import import import_dgl
from distgnn.graph.dgl_edges import InEdges
from distgnn.graph.edges import Edges
from distgnn.graph.view import Graph, Signal
from distgnn.kernels.adjacency import Norm


class NotOffered(AttributeError):
    """A model asked for a part of `DGLGraph` that one worker cannot give. `name` says which."""


class DglAdapter(Graph):
    """Node tensors have a row for each owned node, and edge tensors one for each edge into them."""

    is_block = False
    is_homogeneous = True

    def __init__(self, view: Graph, edges: dict[int, InEdges]) -> None:
        """An adapter lasts one forward pass. `edges` caches edge lists from one to the next."""
        vars(self).update(vars(view.whole))
        self._view, self._edges_by_loops, self._loops = view.whole, edges, 0
        self.device = view.comm.device
        self.ndata: dict[str, Tensor] = {}

    def __getattr__(self, name: str) -> Any:
        raise NotOffered(f"the graph has no {name}", name=name)

    @property
    def uses_dgl(self) -> bool:
        """Whether a layer has had DGL pass messages on this view."""
        return any("block" in vars(edges) for edges in self._edges_by_loops.values())

    @property
    def weighted(self) -> bool:
        return self._view.weighted

    @property
    def is_collection(self) -> bool:
        return self.starts is not None

    def incoming(self) -> Edges:
        return self._view.incoming()

    def in_edge_list(self, loops: int) -> InEdges:
        if loops not in self._edges_by_loops:
            self._edges_by_loops[loops] = InEdges(self._view, loops)
        return self._edges_by_loops[loops]

    def aggregate(self, x: Signal, norm: Norm, bias: Tensor | None = None) -> Tensor:
        if norm not in get_args(Norm):
            raise ValueError(f"aggregate takes {' or '.join(get_args(Norm))}, not {norm!r}")
        if not isinstance(x, Tensor):
            return self._view.aggregate(x, norm, bias)
        flat = self.of_nodes(x).reshape(len(x), x.shape[1:].numel()).to(self.dtype)
        out = self._view.aggregate(flat, norm, bias)
        return out if x.dim() == 2 else out.view(x.shape)

    # From here on, the names and meanings are DGL's.

    @property
    def srcdata(self) -> dict[str, Tensor]:
        return self.ndata

    dstdata = srcdata

    @cached_property
    def edata(self) -> dict[str, Tensor]:
        return {"weight": self._edges.weights.clone()}

    def num_nodes(self) -> int:
        return len(self.ids)

    number_of_nodes = num_src_nodes = number_of_src_nodes = num_nodes
    num_dst_nodes = number_of_dst_nodes = num_nodes

    def num_edges(self) -> int:
        return self._edges.count

    number_of_edges = num_edges

    def in_degrees(self) -> Tensor:
        return self._edges.in_degrees.clone()

    def out_degrees(self) -> Tensor:
        return self._edges.out_degrees().clone()

    def to(self, device: object) -> "DglAdapter":
        return self

    def local_var(self) -> "DglAdapter":
        other = copy.copy(self)
        other.ndata, other.edata = dict(self.ndata), dict(self.edata)
        return other

    @contextmanager
    def local_scope(self) -> Iterator[None]:
        before = self.ndata, self.edata
        self.ndata, self.edata = dict(self.ndata), dict(self.edata)
        try:
            yield
        finally:
            self.ndata, self.edata = before

    def add_self_loop(self) -> "DglAdapter":
        other = self.local_var()
        other._loops += 1
        other.edata = {name: _padded(x, self.num_nodes()) for name, x in self.edata.items()}
        return other

    def remove_self_loop(self) -> "DglAdapter":
        other = self.local_var()
        other._loops = 0
        other.edata = {name: x[: other.num_edges()] for name, x in self.edata.items()}
        return other

    def apply_edges(self, func: Any) -> None:
        block = self._block_for(func)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*does not contain valid edges")
            block.apply_edges(func)
        self.edata.update(block.edata)

    def update_all(self, message_func: Any, reduce_func: Any, apply_node_func: Any = None) -> None:
        block = self._block_for(message_func)
        if self.num_edges():
            block.update_all(message_func, reduce_func, apply_node_func)
            self.ndata.update(block.dstdata)
        else:
            # DGL would skip a user's reducer, leaving no result, and backward short of exchanges.
            block = _with_spare_edge(block)
            block.update_all(message_func, reduce_func, apply_node_func)
            self.ndata.update({name: x[:-1] for name, x in block.dstdata.items()})

    @property
    def _graph(self) -> Any:
        """What DGL's `edge_softmax` works on."""
        return self._edges.block._graph

    @property
    def _edges(self) -> InEdges:
        return self.in_edge_list(self._loops)

    def _block_for(self, message: Any) -> Any:
        """DGL's bipartite graph, with all that this message function may read."""
        block = self._edges.block.local_var()
        block.dstdata.update({name: self.of_nodes(x) for name, x in self.ndata.items()})
        block.edata.update(self.edata)
        for name in _source_fields(message, self.ndata):
            block.srcdata[name] = self._edges.with_halo(self.ndata[name])
        return block

    def of_nodes(self, x: Tensor) -> Tensor:
        """Return x, which must have a row for each owned node."""
        if x.shape[:1] != self.ids.shape:
            raise ValueError(f"a tensor of shape {list(x.shape)} does not have a row for each node")
        return x


def _source_fields(message: Any, fields: dict[str, Tensor]) -> list[str]:
    function = import_dgl().function
    if isinstance(message, function.BinaryMessageFunction):
        reads = [(message.lhs, message.lhs_field), (message.rhs, message.rhs_field)]
    elif isinstance(message, function.CopyMessageFunction):
        reads = [(message.target, message.in_field)]
    else:
        return sorted(fields)
    return [name for side, name in reads if side == function.TargetCode.SRC]


def _with_spare_edge(block: Any) -> Any:
    """Copy a block that has no edges, and add one between two new nodes."""
    sources, targets = block.num_src_nodes(), block.num_dst_nodes()
    spare = import_dgl().create_block(([sources], [targets]), sources + 1, targets + 1)
    spare = spare.to(block.device)
    for kind in ("srcdata", "dstdata", "edata"):
        getattr(spare, kind).update({k: _padded(x, 1) for k, x in getattr(block, kind).items()})
    return spare


def _padded(x: Tensor, rows: int) -> Tensor:
    return torch.cat([x, x.new_ones(rows, *x.shape[1:])])
