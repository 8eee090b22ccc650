"""What a layer declares to the models that stack it."""

from typing import TYPE_CHECKING, ClassVar

from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.adjacency import Norm
from distgnn.kernels.dense import linear

if TYPE_CHECKING:
    from distgnn.models.stack import StackConfig


class Layer(nn.Module):
    """`forward(graph, x)` maps a row for each owned node to a row for each target."""

    title: ClassVar[str] = ""
    """Its name in a report, if that is not the job's name in capitals."""
    operator: ClassVar[Norm | None] = None
    """The operator with which it aggregates its input. The first layer's result is cached."""
    uses_edges: ClassVar[bool] = True
    uses_heads: ClassVar[bool] = False
    has_skip: ClassVar[bool] = False
    """Whether it has a linear map of a node's own row, so that `model.skip` adds none."""
    supports_edge_features: ClassVar[bool] = False
    """If so, `forward(graph, h, e)` returns new rows of the same width for nodes and edges."""

    @classmethod
    def from_config(cls, config: "StackConfig", inputs: int, outputs: int, bias: bool) -> "Layer":
        return cls(inputs, outputs, bias)

    def with_skip(self, graph: Graph, x: Signal, skip: Tensor) -> Tensor:
        """layer(X) + X skipᵀ. A layer overrides this if it can fuse the two."""
        return linear(graph.operand(x), skip).add_(self(graph, x))
