"""Models that stack one kind of layer, with or without LRGA."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from torch import Tensor, nn

from distgnn.errors import require
from distgnn.graph.batch import Pool
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.adjacency import Norm
from distgnn.kernels.dense import Linear, add, fork
from distgnn.kernels.norm import recomputing_norms
from distgnn.models.base import DataInfo, Model
from distgnn.models.checkpointing import Checkpointable, checkpointed
from distgnn.models.label_inputs import LabelInputsConfig
from distgnn.models.layers import LAYERS, Layer
from distgnn.models.layers.activation import InputDropout, NormKind, activation
from distgnn.models.layers.lrga import LRGALayer
from distgnn.models.layers.skip import SkipLayer
from distgnn.models.network import Network
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job


@dataclass(frozen=True, kw_only=True)
class StackConfig(LabelInputsConfig):
    """`name` is a key of `LAYERS`."""

    layers: int = 3
    """The number of layers."""
    heads: int = 4
    """The attention heads of `gat`. Their number must divide `hidden`."""
    norm: NormKind = "batch"
    """The normalisation between layers."""
    residual: bool | None = None
    """Whether a hidden layer's input is added to its result. If unset, that holds on a collection
    and for `gatedgcn`."""
    skip: bool = False
    """Whether each layer adds a learned linear map of its input."""
    linear_head: bool = False
    """Whether one linear map after the last layer gives the outputs."""
    input_dropout: float = 0.0
    """The rate of dropout on the features and embeddings or, in `sign`, on each hop of them."""
    lrga_rank: int = 0
    """If above 0, adds LRGA of this rank to each layer or, in `sign`, to the head."""
    lrga_skip: bool = True
    """Whether LRGA's concatenation includes the layer's input."""
    pool: Pool = "mean"
    """How a graph's nodes are put together to predict the whole graph."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        require(self.heads >= 1, "model.heads", self.heads, "at least 1")
        divides = not self._layer_type.uses_heads or self.hidden % self.heads == 0
        require(divides, "model.hidden", self.hidden, f"a multiple of model.heads ({self.heads})")
        rate = self.input_dropout
        require(0 <= rate < 1, "model.input_dropout", rate, "at least 0 and below 1")
        require(self.lrga_rank >= 0, "model.lrga_rank", self.lrga_rank, "0 (none) or more")

    @property
    def _layer_type(self) -> type[Layer]:
        return LAYERS[self.name]

    @property
    def network_title(self) -> str:
        return (self._layer_type.title or self.name.upper()) + " + LRGA" * bool(self.lrga_rank)

    @property
    def slug(self) -> str:
        return self.name + "-lrga" * bool(self.lrga_rank)

    @property
    def uses_edges(self) -> bool:
        return self._layer_type.uses_edges

    @property
    def supports_edge_features(self) -> bool:
        return self._layer_type.supports_edge_features

    @property
    def supports_row_batches(self) -> bool:
        return super().supports_row_batches and not self.lrga_rank  # which attends to every node

    @property
    def repeats_step(self) -> bool:
        return not self.label_inputs  # which are drawn on the host

    @property
    def encodes_ends_last(self) -> bool:
        return self.layers > 1 and self.decoder != "ncn" and not self.supports_edge_features

    @property
    def hops(self) -> dict[Norm, int]:
        operator = self._layer_type.operator
        return {operator: 1} if operator and not (self.embedding or self.label_inputs) else {}

    @property
    def reach(self) -> int | None:
        if self.lrga_rank:  # which attends to every node
            return None
        return self.layers - len(self.hops) if self.uses_edges else 0

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if not self._layer_type.uses_heads:
            job = job.ignoring(["model.heads"], "gat", progress)
        return super().resolve(job, data, progress)

    def layer(self, inputs: int, outputs: int, bias: bool) -> Layer:
        layer = self._layer_type.from_config(self, inputs, outputs, bias)
        return SkipLayer(layer, inputs, outputs) if self.skip and not layer.has_skip else layer

    def build(self, inputs: int, outputs: int) -> Model:
        if self.supports_edge_features:  # nodes and edges then need one width throughout
            return Network(self, DataInfo("", inputs, outputs))
        return Stack(self, inputs, outputs)

    def collection_model(self, data: DataInfo) -> Model:
        return Network(self, data)

    def explanations(self, task: str | None) -> tuple[str, ...]:
        return ("attention",) if self.lrga_rank else ()


class Stack(Checkpointable):
    """Layers with norm, ReLU and dropout between them. Only the last is limited to the targets.

    With a linear head, those follow the last layer too, and the head gives the outputs.
    """

    def __init__(self, config: StackConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._config, lrga = config, config.lrga_rank > 0
        hidden = [config.hidden] * (config.layers if config.linear_head else config.layers - 1)
        widths = [inputs, *hidden] if config.linear_head else [inputs, *hidden, outputs]
        # Batch norm cancels a bias before it. Its gradient would be rounding error alone, which
        # Adam scales up to real steps that differ from one worker count to the next.
        self.layers = nn.ModuleList(
            _layer(config, *pair, bias=config.norm != "batch" or index == len(hidden))
            for index, pair in enumerate(pairwise(widths))
        )
        rate = 0.0 if lrga else config.dropout  # an LRGA layer has its dropout inside
        self.between = nn.ModuleList(
            activation(config.norm, width, rate, relu_first=lrga) for width in hidden
        )
        self.input_dropout = InputDropout(config.input_dropout) if config.input_dropout else None
        self.head = Linear(config.hidden, outputs) if config.linear_head else None

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        last, whole = len(self.layers) - 1, graph.whole
        with recomputing_norms():
            for index in range(last):
                x = self._hidden(whole, index, x)
            if not self.head:
                return self._stage(graph, last, x)
            if self._config.norm == "batch":  # whose statistics cover every node
                return self.head(
                    graph.select(self.between[-1](whole, self._hidden(whole, last, x)))
                )
            return self.head(self.between[-1](graph, self._hidden(graph, last, x)))

    def _hidden(self, graph: Graph, index: int, x: Signal) -> Tensor:
        stage = partial(self._stage, graph, index)
        return checkpointed(graph.whole, stage, x, enabled=self.checkpoint_share > 0)

    def _stage(self, graph: Graph, index: int, x: Signal) -> Tensor:
        if not index:
            x = self.input_dropout(graph.whole, x) if self.input_dropout else x
            return self.layers[0](graph, x)
        layer, between = self.layers[index], self.between[index - 1]
        if not (self._config.residual and index < len(self.between)):
            return layer(graph, between(graph.whole, x))
        x, kept = fork(graph.whole.select(x))
        return add(layer(graph, between(graph.whole, x)), graph.select(kept))

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the input to the head or else to the last layer."""
        if not self.between:
            return super().outputs_and_vectors(graph, *x)
        seen: list[Tensor] = []
        last = self.head or self.layers[-1]
        with last.register_forward_pre_hook(lambda _, given: seen.append(given[-1])):
            return self(graph, *x), seen[0]


def _layer(config: StackConfig, inputs: int, outputs: int, bias: bool) -> nn.Module:
    if not config.lrga_rank:
        return config.layer(inputs, outputs, bias)
    local, widths = config.layer(inputs, config.hidden, True), (inputs, config.hidden, outputs)
    layer = LRGALayer(local, widths, config.lrga_rank, config.dropout, config.lrga_skip)
    layer.ends_a_checkpoint = True
    return layer
