"""How a user's `forward` is called: as DGL's users write it, or as PyG's do."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal

from torch import Tensor, nn

from distgnn.errors import JobError
from distgnn.graph.dgl_adapter import DglAdapter, NotOffered
from distgnn.graph.edge_index import edge_index
from distgnn.models.custom.pyg import is_sequential

Style = Literal["graph", "edge_index", "data"]

ONE_ROW_A_NODE = "Return a row for each node: on a collection, model.pool pools them by graph"
_EDGES = re.compile(r"edge_?i\w*|edges|adj\w*")
_WEIGHTS = ("edge_weight", "edge_weights", "edge_attr")


def style_of(parameters: Sequence[Parameter]) -> Style:
    """Tell the style by the names of `forward`'s parameters."""
    first, second, *_ = *(parameter.name for parameter in parameters), "", ""
    if first == "x" or _EDGES.fullmatch(second):
        return "edge_index"
    return "data" if first in ("data", "batch") and len(_required(parameters)) == 1 else "graph"


@dataclass(frozen=True)
class Call:
    style: Style
    weights: Parameter | None = None
    """The parameter that gets the edge weights."""

    @classmethod
    def of(cls, name: str, module: Any) -> "Call":
        signature = inspect.signature(module.forward)
        if is_sequential(type(module)) and "args" in signature.parameters:
            names, kind = module.signature.param_dict, Parameter.POSITIONAL_OR_KEYWORD
            signature = inspect.Signature([Parameter(key, kind) for key in names])
        parameters = list(signature.parameters.values())
        style = style_of(parameters)
        weights = next((p for p in parameters[2:] if p.name in _WEIGHTS), None)
        call = cls(style, weights if style == "edge_index" else None)
        given = [None] if style == "data" else [None, None]
        try:
            signature.bind(*given, **({call.weights.name: None} if call.weights else {}))
            if type(module).forward is not nn.Module.forward:
                return call
        except TypeError:
            pass
        pools = any(parameter.name == "batch" for parameter in _required(parameters[2:]))
        raise JobError(
            f"{name} must have a method forward(self, graph, x), forward(self, x, edge_index), "
            "with or without edge_weight, or forward(self, data)."
            + (f" It gets no batch. {ONE_ROW_A_NODE}." if pools else "")
        )

    @property
    def may_lack_weights(self) -> bool:
        """Whether a graph without edge weights gives None in their place, rather than ones."""
        optional = self.weights is not None and self.weights.default is not Parameter.empty
        return optional or self.style == "data"

    def __call__(self, module: nn.Module, graph: DglAdapter, x: Tensor, fused: bool) -> Any:
        if self.style == "graph":
            return module(graph, x)
        given = graph.weighted or (self.weights is not None and not self.may_lack_weights)
        weights = graph.in_edge_list(0).weights.clone() if given else None
        data = Data(x, edge_index(graph, fused), weights, graph.is_collection)
        return self.on_data(module, data)

    def on_data(self, module: nn.Module, data: "Data") -> Any:
        if self.style == "data":
            return module(data)
        if self.weights is None or data.edge_weight is None:
            return module(data.x, data.edge_index)
        weights = data.edge_attr if self.weights.name == "edge_attr" else data.edge_weight
        return module(data.x, data.edge_index, **{self.weights.name: weights})


class Data:
    """The parts of PyG's `Data` that a model may read. Counts are a worker's, to shape tensors."""

    def __init__(
        self, x: Tensor, edge_index: Tensor, weights: Tensor | None, is_collection: bool = False
    ) -> None:
        self.x, self.edge_index, self.edge_weight = x, edge_index, weights
        self.edge_attr = None if weights is None else weights[:, None]
        self.num_nodes, self.num_edges = len(x), edge_index.shape[1]
        self.num_features = self.num_node_features = x.shape[1]
        if not is_collection:
            self.batch = None

    def __getattr__(self, name: str) -> Any:
        raise NotOffered(f"the data has no {name}", name=name)

    def to(self, *_: object, **__: object) -> "Data":
        return self


def _required(parameters: Sequence[Parameter]) -> list[Parameter]:
    return [parameter for parameter in parameters if parameter.default is Parameter.empty]
