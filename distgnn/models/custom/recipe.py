"""Constructing a user's model: which arguments it gets, and what it must be."""

import copy
import inspect
import random
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

import numpy as np
import torch
from torch import nn

from distgnn.errors import DistgnnError, JobError
from distgnn.kernels.buffers import is_out_of_memory
from distgnn.models.custom.calls import Call, Data, style_of
from distgnn.models.custom.diagnostics import described
from distgnn.models.custom.notebook import Builder
from distgnn.models.custom.pyg import build_apart, forget_graph, is_sequential

_SIZE = "(_?(channels|dim|size|feats|features|width))?"
_COUNT = "((n|num|c|d|dim)_?)?"
_INPUTS = re.compile(f"{_COUNT}(in|inputs?|(node_)?feat(ure)?s?){_SIZE}")
_OUTPUTS = re.compile(f"{_COUNT}(out|outputs?|class(es)?){_SIZE}")


class Recipe:
    """A user's class, or a function that builds a module, with the arguments to call it with."""

    def __init__(
        self, name: str, builder: Builder, args: Mapping[str, Any], inputs: int, outputs: int
    ) -> None:
        self.name, self.inputs, self.outputs, self._builder = name, inputs, outputs, builder
        unset = _unset_parameters(name, builder, args)
        widths = (self._in_order if _takes_graph(builder) else self._by_name)(unset)
        self.is_told_widths = len(widths) == 2
        self._arguments = widths | dict(args)

    def __str__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self._arguments.items())
        return f"{self._builder.__name__}({arguments})"

    def construct(self) -> nn.Module:
        """Construct the module, with Python's and NumPy's generators seeded from torch's."""
        try:
            with _other_generators_seeded():
                module = build_apart(self._builder, copy.deepcopy(self._arguments))
                if not isinstance(module, nn.Module):
                    raise JobError(f"{self} must return a torch.nn.Module.")
                forget_graph(module)  # a copy of a module that has run has its caches too
                if (call := Call.of(self.name, module)).style != "graph" and _lazy_layer(module):
                    self._materialise(module, call)
        except Exception as error:
            if isinstance(error, DistgnnError) or is_out_of_memory(error):
                raise
            raise JobError(f"{self} fails: {described(error)}") from error
        if layer := _lazy_layer(module):
            raise JobError(
                f"{self.name}'s layer {layer} is lazy. Give it its input width, so that every "
                "worker starts from the same weights."
            )
        return module

    @torch.no_grad()
    def _materialise(self, module: nn.Module, call: Call) -> None:
        """Give layers with `in_channels=-1` their weights, by a pass over two nodes."""
        modes = {part: part.training for part in module.modules()}
        pair = Data(torch.eye(2, self.inputs), torch.tensor([[1, 0], [0, 1]]), torch.ones(2))
        call.on_data(module.eval(), pair)
        forget_graph(module)
        for part, training in modes.items():
            part.training = training

    def _in_order(self, unset: list[Parameter]) -> dict[str, int]:
        """The two parameters that are left open get the widths."""
        needed = [parameter for parameter in unset if parameter.default is Parameter.empty]
        for left in (needed, unset):
            if len(left) == 2:
                return {left[0].name: self.inputs, left[1].name: self.outputs}
        if needed:
            raise JobError(
                f"For {self.name}, model.args leaves {', '.join(p.name for p in unset)} open. Leave"
                " exactly two open without a default, for the input and the output width, and set "
                "the others as model.args.NAME=VALUE."
            )
        return {}

    def _by_name(self, unset: list[Parameter]) -> dict[str, int]:
        """PyG's users often fix the widths in the class, and leave other parameters open."""
        widths = {}
        for pattern, width in ((_INPUTS, self.inputs), (_OUTPUTS, self.outputs)):
            if name := next((p.name for p in unset if pattern.fullmatch(p.name)), None):
                widths[name] = width
        for parameter in unset:
            if parameter.name not in widths and parameter.default is Parameter.empty:
                raise JobError(
                    f"{self.name} needs {parameter.name}. Set model.args.{parameter.name}. Only "
                    f"names such as in_channels ({self.inputs}) and out_channels ({self.outputs}) "
                    "are filled in from the data."
                )
        return widths


def _takes_graph(builder: Builder) -> bool:
    if not (isinstance(builder, type) and issubclass(builder, nn.Module)) or is_sequential(builder):
        return False
    return style_of(list(inspect.signature(builder.forward).parameters.values())[1:]) == "graph"


def _unset_parameters(name: str, builder: Builder, args: Mapping[str, Any]) -> list[Parameter]:
    parameters = inspect.signature(builder).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    unknown = [key for key in args if key not in named]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        takes = ", ".join(named) or "no named arguments"
        raise JobError(f"model.args.{unknown[0]} is set, but {name} takes {takes}.")
    return [parameter for key, parameter in named.items() if key not in args]


def _lazy_layer(module: nn.Module) -> str | None:
    for path, part in module.named_modules():
        if any(nn.parameter.is_lazy(p) for p in part.parameters(recurse=False)):
            return f"{path} ({type(part).__name__})"
    return None


@contextmanager
def _other_generators_seeded() -> Iterator[None]:
    before = random.getstate(), np.random.get_state()
    seed = torch.initial_seed() % 2**32
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
