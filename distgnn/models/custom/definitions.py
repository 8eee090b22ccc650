"""Spells out a notebook's models, so that an edit to any of them starts a new run."""

import dis
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgnn.models.custom.notebook import defined_here, is_model
from distgnn.storage.checksum import checksum

_VALUES = int | float | str | bytes | tuple | list | dict | Tensor | np.ndarray | np.generic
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
    for definition in queue:  # which grows
        for value in _contents(definition):
            if isinstance(value, _DEFINITIONS):
                if value.__module__ == definition.__module__ and value not in queue:
                    queue.append(value)
            elif isinstance(value, _VALUES) or _is_settings(value):
                yield _plain(value)


def _contents(definition: Any) -> Iterator[Any]:
    """Yield a function's code and the variables that it reads, or all that a class holds."""
    if isinstance(definition, type):
        yield from definition.__bases__
        for key, value in vars(definition).items():
            value = getattr(value, "__func__", value)
            if not isinstance(value, FunctionType):
                yield from () if key.startswith("_") else [value]
            elif value.__module__ == definition.__module__:  # not those that PyG adds later
                yield from _contents(value)
        return
    code, scope = definition.__code__, dict(definition.__globals__)
    for key, cell in zip(code.co_freevars, definition.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            scope[key] = cell.cell_contents
    yield code, definition.__defaults__
    yield definition.__kwdefaults__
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


def _is_settings(value: object) -> bool:
    is_record = isinstance(value, Namespace | SimpleNamespace) or is_dataclass(value)
    return is_record and hasattr(value, "__dict__") and not isinstance(value, type)


def _plain(value: object) -> str:
    """Spell a value without line numbers, addresses or set order, which vary by process."""
    if isinstance(value, CodeType):
        return _plain((value.co_code, value.co_names, value.co_consts))
    if _is_settings(value):
        return _plain(vars(value))
    if isinstance(value, dict):
        return _plain(list(value.items()))
    if isinstance(value, tuple | list):
        return repr([_plain(item) for item in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_plain, value)))
    if isinstance(value, int | float | str | bytes | np.generic):
        return repr(value)
    if isinstance(value, Tensor) and value.layout == torch.strided:
        return _plain(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    if isinstance(value, np.ndarray):
        return _plain(value.tolist()) if value.dtype.hasobject else checksum(value.tobytes())
    return getattr(value, "__name__", type(value).__name__)
