"""What PyG's own modules need in order to be exact. They are known by name: PyG is not imported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from distgnn.graph.view import Graph

PACKAGE = "torch_geometric"
_CACHES = ("_cached_edge_index", "_cached_x")


def is_sequential(kind: type) -> bool:
    return any(base.__module__ == f"{PACKAGE}.nn.sequential" for base in kind.__mro__)


def is_generated(module: str | None) -> bool:
    """Whether it is one of the temporary modules in which PyG generates a layer's methods."""
    return (module or "").endswith(("_propagate", "_edge_updater"))


def forget_graph(module: nn.Module) -> None:
    """Empty the caches of layers with `cached=True`, which hold another graph."""
    for part in module.modules():
        vars(part).update({name: None for name in _CACHES if name in vars(part)})


def build_apart(builder: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call the builder, without the side effects of the code that `Sequential` generates.

    That code imports its caller's file by name, which would run a script a second time. It is then
    kept under a random name, which under one seed the next `Sequential` would draw and find.
    """
    code = getattr(builder.__init__ if isinstance(builder, type) else builder, "__code__", None)  # type: ignore[misc]
    script = Path(code.co_filename).stem if code and builder.__module__ == "__main__" else None
    hidden = script is not None and script not in sys.modules
    if script and hidden:
        sys.modules[script] = ModuleType(script)
    try:
        module = builder(**arguments)
    finally:
        if script and hidden:
            del sys.modules[script]
    for part in module.modules() if isinstance(module, nn.Module) else ():
        if is_sequential(type(part)) and "forward" in vars(part):
            sys.modules.pop(part.forward.__module__, None)
    return module


@contextmanager
def whole_graph_norms(module: nn.Module, graph: Graph) -> Iterator[None]:
    """Have PyG's norms take their statistics from the rows of all workers."""
    replaced = []
    for part in module.modules():
        forward = vars(part).get("forward") or getattr(type(part), "forward", None)
        exact = _NORMS.get(getattr(forward, "__qualname__", "").removesuffix(".forward"))
        if exact and forward.__module__.startswith(f"{PACKAGE}.nn.norm."):
            vars(part)["forward"] = partial(_forward, exact, part, graph)
            replaced.append(part)
    try:
        yield
    finally:
        for part in replaced:
            del vars(part)["forward"]


def _forward(
    exact: Callable[[Any, Graph, Tensor], Tensor],
    norm: nn.Module,
    graph: Graph,
    x: Tensor,
    batch: Tensor | None = None,
    *size: int | None,
    **sizes: int | None,
) -> Tensor:
    if batch is None:
        return exact(norm, graph, x)
    return type(norm).forward(norm, x, batch, *size, **sizes)  # for the equivalence check to judge


def _count(graph: Graph, x: Tensor) -> Tensor:
    return graph.total(x.new_full((), len(x)))


def _mean(graph: Graph, x: Tensor) -> Tensor:
    return graph.total(x.sum(0)) / _count(graph, x)


def _batch_norm(norm: Any, graph: Graph, x: Tensor) -> Tensor:
    """PyG's own would take a worker's single row for a graph of one node."""
    return norm.module(x) if graph.nodes > 1 else type(norm).forward(norm, x)


def _layer_norm(norm: Any, graph: Graph, x: Tensor) -> Tensor:
    if norm.mode != "graph":
        return type(norm).forward(norm, x)
    x = x - _mean(graph, x).mean()
    x = x / (_mean(graph, x.square()).mean().sqrt() + norm.eps)
    return x if norm.weight is None else x * norm.weight + norm.bias


def _graph_norm(norm: Any, graph: Graph, x: Tensor) -> Tensor:
    x = x - _mean(graph, x) * norm.mean_scale
    return norm.weight * x / (_mean(graph, x.square()) + norm.eps).sqrt() + norm.bias


def _instance_norm(norm: Any, graph: Graph, x: Tensor) -> Tensor:
    """Over one graph, it is batch norm."""
    measuring = norm.training or not norm.track_running_stats
    running = norm.running_mean, norm.running_var
    return functional.batch_norm(
        x, *running, norm.weight, norm.bias, measuring, norm.momentum, norm.eps
    )


def _pair_norm(norm: Any, graph: Graph, x: Tensor) -> Tensor:
    x = x - _mean(graph, x)
    if norm.scale_individually:
        return norm.scale * x / (norm.eps + x.norm(2, -1, keepdim=True))
    return norm.scale * x / (norm.eps + _mean(graph, x.square()).sum()).sqrt()


_NORMS: dict[str, Callable[[Any, Graph, Tensor], Tensor]] = {
    "BatchNorm": _batch_norm,
    "GraphNorm": _graph_norm,
    "GraphSizeNorm": lambda norm, graph, x: x * _count(graph, x).rsqrt(),
    "InstanceNorm": _instance_norm,
    "LayerNorm": _layer_norm,
    "MeanSubtractionNorm": lambda norm, graph, x: x - _mean(graph, x),
    "PairNorm": _pair_norm,
}
