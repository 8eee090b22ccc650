"""Spells out a notebook's models, so that an edit to any of them starts a new run."""

import dis
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.models.custom.diagnostics import is_users
from distgnn.models.custom.notebook import defined_here, is_model
from distgnn.models.custom.pyg import is_generated
from distgnn.storage.checksum import checksum

_SCALARS = int | float | str | bytes | np.generic | Enum | PurePath | range | torch.dtype
_VALUES = _SCALARS | tuple | list | dict | set | frozenset | Tensor | np.ndarray
_DEFINITIONS = FunctionType | type


def definitions(name: str) -> Iterator[str]:
    """Spell out the models of the name's module, and the functions and values that they use."""
    module = name.partition(":")[0]
    found = vars(sys.modules[module]) if module in sys.modules else {}
    queue: list[Any] = [
        kind
        for key, kind in sorted(found.items())
        if is_model(kind) and (kind.__module__, kind.__name__) == (module, key)
    ]
    if (builder := defined_here(name)) and builder not in queue:
        queue.append(builder)
    speller = _Speller(queue)
    for definition in queue:  # which grows
        yield from map(speller.spell, _contents(definition))


def _contents(definition: Any) -> Iterator[Any]:
    """Yield a function's code and the variables that it reads, or all that a class holds."""
    if isinstance(definition, type):
        yield from definition.__bases__
        for key, value in vars(definition).items():
            value = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            is_function = isinstance(value, FunctionType)
            if is_function and value.__module__ == definition.__module__:
                yield from _contents(value)
            elif not key.startswith("_") and not (is_function and is_generated(value.__module__)):
                yield value
        return
    code, scope = definition.__code__, dict(definition.__globals__)
    for key, cell in zip(code.co_freevars, definition.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            scope[key] = cell.cell_contents
    yield code, definition.__defaults__, definition.__kwdefaults__
    yield from _variables_read(code, scope)


def _variables_read(code: CodeType, scope: Mapping[str, Any]) -> Iterator[Any]:
    """Of `args.hidden` or `dataset.num_classes`, only that attribute counts."""
    value = None
    for step in dis.get_instructions(code):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and not isinstance(value, _VALUES | _DEFINITIONS):
            try:
                value = getattr(value, step.argval)
            except Exception:  # the model will say so, if it ever gets to this line
                value = None
        elif step.opname != "EXTENDED_ARG":
            yield value
            value = scope.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _variables_read(constant, scope)


class _Speller:
    """Spells values without line numbers, addresses or set order, which vary by process."""

    def __init__(self, queue: list[Any]) -> None:
        """The user's functions and classes that it meets join the `queue`."""
        self._queue, self._modules = queue, {definition.__module__ for definition in queue}
        self._within: list[int] = []

    def spell(self, value: Any) -> str:
        if id(value) in self._within:
            return "itself"
        self._within.append(id(value))
        text = self._spell(value)
        self._within.pop()
        return text

    def _spell(self, value: Any) -> str:
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(self.spell, value))}]"
        if isinstance(value, set | frozenset):
            return repr(sorted(map(self.spell, value)))
        if isinstance(value, Tensor) and value.layout == torch.strided:
            value = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        if isinstance(value, np.ndarray):
            return (
                self.spell(value.tolist()) if value.dtype.hasobject else checksum(value.tobytes())
            )
        if isinstance(value, _DEFINITIONS):
            if self._is_own(value) and value not in self._queue:
                self._queue.append(value)
            return "" if is_generated(value.__module__) else f"{value.__module__}.{value.__name__}"
        if (parts := self._parts(value)) is not None:
            return self.spell(parts)
        return str(getattr(value, "__name__", type(value).__name__))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if hasattr(value, "__func__"):
            return value.__func__, value.__self__
        is_record = isinstance(value, Namespace | SimpleNamespace | nn.Module) or is_dataclass(
            value
        )
        if is_record or self._is_own(type(value)):
            return type(value), getattr(value, "__dict__", None)
        return None

    def _is_own(self, definition: Any) -> bool:
        """Whether it is from the notebook, or from a file of the user's that is not installed."""
        file = getattr(sys.modules.get(definition.__module__), "__file__", None)
        return definition.__module__ in self._modules or is_users(file or "")
