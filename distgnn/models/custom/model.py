"""The wrapper through which tasks call a user's module as they call any model."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, nn

from distgnn.errors import DistgnnError, JobError
from distgnn.graph.dgl_adapter import DglAdapter
from distgnn.graph.dgl_edges import InEdges
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.buffers import is_out_of_memory
from distgnn.models.base import Model
from distgnn.models.custom.calls import Call
from distgnn.models.custom.diagnostics import described, failing_layer
from distgnn.models.custom.operations import ExactOperations, Layout
from distgnn.models.custom.outputs import Ending, as_outputs
from distgnn.models.custom.pyg import forget_graph, whole_graph_norms
from distgnn.models.custom.recipe import Recipe

INEXACT = "cannot give the same result on any number of workers"
RANDOM = f"draws random numbers, so it {INEXACT}. Only nn.Dropout and F.dropout may draw any."


@dataclass
class Findings:
    """What the equivalence check learned about a model."""

    layouts: dict[tuple[bool, bool], list[Layout]] = field(default_factory=dict)
    """Of the inputs to dropout and batch norm, by whether it trains and has edge weights."""
    refusals: dict[bool, str] = field(default_factory=dict)
    """What is wrong with the model only if it has edge weights (True), or only if it has none."""
    fused: bool = True
    """Whether its results stay the same when sums over `edge_index` build no messages."""
    fails_if_isolated: str | None = None
    """The part that fails on a graph with an isolated node, if one does."""
    uses_dgl: bool = False
    ending: Ending | None = None
    cancelled: list[str] = field(default_factory=list)
    """The parameters whose gradient is only rounding error."""


class CustomModel(Model):
    def __init__(self, recipe: Recipe, findings: Findings) -> None:
        super().__init__()
        self.module = recipe.construct()
        self.call = Call.of(recipe.name, self.module)
        # Adam would turn that error into real steps, which differ with the number of workers.
        for name in findings.cancelled:
            self.module.get_parameter(name).register_hook(torch.zeros_like)
        self._recipe, self._findings, self._salt = recipe, findings, int(torch.randint(2**62, ()))
        self._edges: WeakKeyDictionary[Graph, dict[int, InEdges]] = WeakKeyDictionary()
        self._last_view: WeakSet[Graph] = WeakSet()
        self.register_state_dict_post_hook(_untie)

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        if graph.whole not in self._last_view:
            forget_graph(self.module)
            self._last_view = WeakSet([graph.whole])
        adapter = DglAdapter(graph, self._edges.setdefault(graph.whole, {}))
        if refusal := self._findings.refusals.get(self._has_weights(adapter)):
            raise JobError(refusal)
        self._refuse_isolated(adapter)
        generator = torch.get_rng_state()
        try:
            out = self.on_every_node(adapter, graph.whole.select(x))
        except Exception as error:
            if isinstance(error, DistgnnError) or is_out_of_memory(error):
                raise
            layer = failing_layer(self._recipe.name, self.module, error)
            raise JobError(f"{layer} fails: {described(error)}") from error
        if not torch.equal(generator, torch.get_rng_state()):  # in a branch that the check missed
            raise JobError(f"{self._recipe.name} {RANDOM}")
        return graph.select(out)

    def check_outputs(self, label_kind: str) -> None:
        if self._findings.ending:
            self._findings.ending.check(self._recipe, label_kind)

    def on_every_node(self, graph: DglAdapter, x: Tensor) -> Tensor:
        x = x.clone()  # the module may change its input in place
        layouts, case = self._findings.layouts, (self.training, self._has_weights(graph))
        operations = ExactOperations(graph, self._salt, layouts.get(case))
        with whole_graph_norms(self.module, graph), operations:
            out = self.call(self.module, graph, x, self._findings.fused)
        layouts.setdefault(case, operations.layouts)
        if self._findings.ending is None and isinstance(out, Tensor):
            self._findings.ending = Ending.of(out)
        out = as_outputs(out, self._recipe, len(graph.ids))
        trained = (p for p in self.module.parameters() if p.requires_grad)
        return _WithEveryGradient.apply(out.to(graph.dtype), *trained)

    def _has_weights(self, graph: DglAdapter) -> bool:
        return not self.call.may_lack_weights or graph.weighted

    def _refuse_isolated(self, graph: DglAdapter) -> None:
        """Raise on every worker at once, not only on the one that owns an isolated node."""
        if not self._findings.fails_if_isolated:
            return
        if count := int(graph.total((graph.in_degrees() == 0).sum())):
            raise JobError(
                f"{self._findings.fails_if_isolated} fails on nodes that no edge leads to, and "
                f"this graph has {count:,}. Begin forward with graph = graph.add_self_loop(), or "
                "give DGL's layers allow_zero_in_degree=True."
            )


class _WithEveryGradient(torch.autograd.Function):
    """The identity. It gives every parameter a gradient, so that all workers reduce them all."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.parameters = parameters
        return x.contiguous().view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        return grad, *(torch.zeros_like(parameter) for parameter in ctx.parameters)


def _untie(module: nn.Module, state: dict[str, Tensor], prefix: str, _: object) -> None:
    """Copy tied weights in a state dict, since safetensors refuses tensors that share memory."""
    seen = set()
    for name in [name for name in state if name.startswith(prefix)]:
        if (memory := state[name].untyped_storage().data_ptr()) in seen:
            state[name] = state[name].clone()
        seen.add(memory)
