"""The architecture of Benchmarking GNNs (Dwivedi et al.): input map, blocks and read-out."""

from functools import partial
from typing import TYPE_CHECKING, cast

from torch import Tensor, nn

from distgnn.graph.edges import Edges
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.backend import uses_numba
from distgnn.kernels.blocks import gated_update
from distgnn.kernels.dense import Linear
from distgnn.kernels.population import BatchNorm
from distgnn.models.base import DataInfo
from distgnn.models.checkpointing import Checkpointable, checkpointed
from distgnn.models.layers.activation import InputDropout, Masks, NormReluDropout, activation
from distgnn.models.layers.gatedgcn import GatedGCNLayer
from distgnn.models.layers.lrga import LRGAMixer
from distgnn.models.readout import READOUTS

if TYPE_CHECKING:
    from distgnn.models.stack import StackConfig


class InputMap(Linear):
    """A linear map. For one-hot features it is an embedding table, which needs no bias."""

    def __init__(self, inputs: int, width: int, one_hot: bool) -> None:
        super().__init__(inputs, width, bias=not one_hot)
        if one_hot:
            nn.init.normal_(self.weight)


class Update(nn.Module):
    """dropout(old + relu(norm(new))), for the rows of nodes or of edges."""

    def __init__(self, config: "StackConfig") -> None:
        super().__init__()
        self.dropout = Masks(config.dropout)
        self.norm = activation(config.norm, config.hidden)
        self._residual = config.residual is not False

    def forward(self, rows: Graph | Edges, old: Tensor, new: Tensor) -> Tensor:
        new = self.norm(rows, new)
        return self.dropout(rows, new + old if self._residual else new)

    def batch_norm(self, rows: Graph | Edges) -> BatchNorm:
        return cast(NormReluDropout, self.norm).on(rows)


class Block(nn.Module):
    """h' = update(h, layer(h)) or, with LRGA, norm(relu(Linear([attention(h), that, h])))."""

    def __init__(self, config: "StackConfig") -> None:
        super().__init__()
        width, rank = config.hidden, config.lrga_rank
        self.layer = config.layer(width, width, bias=config.norm != "batch")
        self.nodes = Update(config)
        self.edges = Update(config) if config.supports_edge_features else None
        self._standard = config.norm == "batch" and config.residual is not False
        self.lrga = None
        if rank:
            self.lrga = LRGAMixer((width, width, width), rank, config.dropout, config.lrga_skip)
            self.after = activation(config.norm, width, relu_first=True)

    def forward(
        self, graph: Graph, h: Tensor, e: Tensor | None, last: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        new, e = self._updated(graph, h, e, last)
        return (self.lrga(graph, h, new, self.after) if self.lrga else new), e

    def _updated(
        self, graph: Graph, h: Tensor, e: Tensor | None, last: bool
    ) -> tuple[Tensor, Tensor | None]:
        if not self.edges or e is None:
            return self.nodes(graph, h, self.layer(graph, h)), None
        edges = graph.incoming()
        if self._standard and graph.starts is not None and uses_numba(h):
            norms = self.nodes.batch_norm(graph), None if last else self.edges.batch_norm(edges)
            h, e = gated_update(edges.lists, h, e, cast(GatedGCNLayer, self.layer).maps, *norms)
            return self.nodes.dropout(graph, h), None if e is None else self.edges.dropout(edges, e)
        new, gates = self.layer(graph, h, e)
        e = None if last else self.edges(edges, e, gates)
        return self.nodes(graph, h, new), e


class Network(Checkpointable):
    """Blocks of one width. It returns a row for each target node, each edge or each graph."""

    def __init__(self, config: "StackConfig", data: DataInfo) -> None:
        super().__init__()
        self._config, width = config, config.hidden
        self.input_dropout = InputDropout(config.input_dropout)
        self.node_map = InputMap(data.features, width, data.one_hot)
        self.edge_map = None
        if config.supports_edge_features:
            self.edge_map = InputMap(data.edge_features or 1, width, data.edge_one_hot)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        readout = READOUTS[data.level or "node"]
        self.readout = readout(width, data.classes, config.pool, mlp=not config.linear_head)

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        return self.readout(graph, self._encode(graph.whole, x))

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the input to the read-out."""
        h = self._encode(graph.whole, *x)
        return self.readout(graph, h), self.readout.vectors(graph, h)

    def _encode(self, whole: Graph, x: Signal = FEATURES) -> Tensor:
        h = self.node_map(whole.operand(self.input_dropout(whole, x)))
        e = self.edge_map(whole.incoming().features) if self.edge_map else None
        for block in self.blocks:
            stage = partial(block, whole, last=block is self.blocks[-1])
            h, e = checkpointed(whole, stage, h, e, enabled=self.checkpoint_share > 0)
        return h
