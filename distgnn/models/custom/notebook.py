"""Models that no worker can import, such as a notebook's. They are sent, and hashed, by value."""

import dis
import pickle
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from types import CodeType, FunctionType
from typing import Any

from torch import nn

from distgnn.errors import JobError
from distgnn.models.custom.diagnostics import described

Builder = Callable[..., nn.Module]
"""A module's class, or a function that returns a module."""

_SETTINGS = bool | int | float | str | bytes | tuple | list | dict | Namespace
_given: dict[str, Builder] = {}
_received: dict[str, "Parcel"] = {}


@dataclass(frozen=True)
class Parcel:
    """A model on its way to a worker, which unpickles it only to build it."""

    pickled: bytes
    digest: str


def is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def is_builder(value: object) -> bool:
    return is_model(value) or isinstance(value, FunctionType)


@contextmanager
def known_as(builders: Mapping[str, Builder]) -> Iterator[None]:
    """Let each name stand for its builder, whatever a notebook has defined under it since."""
    before = dict(_given)
    _given.update(builders)
    try:
        yield
    finally:
        _given.clear()
        _given.update(before)


def defined_here(name: str) -> Builder | None:
    """Find what the name stands for in this process, without importing anything."""
    module, _, attribute = name.partition(":")
    start: Any = sys.modules.get(module)
    found = reduce(lambda owner, part: getattr(owner, part, None), attribute.split("."), start)
    return _given.get(name) or (found if is_builder(found) else None)


def pack(name: str, builder: Builder, digest: str) -> Parcel:
    import cloudpickle  # which a host that is sent no such model can do without

    # PyG generates methods of a user's layer in temporary modules, which no worker has either.
    for key in list(sys.modules):
        if key.endswith(("_propagate", "_edge_updater")) and "torch_geometric" not in key:
            cloudpickle.register_pickle_by_value(sys.modules[key])
    try:
        return Parcel(cloudpickle.dumps(builder), digest)
    except Exception as error:
        raise JobError(
            f"{name} cannot be sent to the workers, since it uses a variable that does not "
            f"pickle: {described(error)} Pass what it needs as model.args, or put it in a module."
        ) from error


def receive(name: str, parcel: Parcel) -> None:
    _received[name] = parcel


def received(name: str) -> Parcel | None:
    return None if name in _given else _received.get(name)


def unpack(name: str, parcel: Parcel) -> Builder:
    try:
        return pickle.loads(parcel.pickled)
    except Exception as error:
        raise JobError(
            f"A worker cannot load {name}: {described(error)} It needs the Python version and the "
            "modules that the model was defined with."
        ) from error


def definitions(name: str) -> Iterator[str]:
    """Spell out the models of the name's module, and the functions and settings that they use."""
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
        home = definition.__module__
        for value in _contents(definition):
            if isinstance(value, FunctionType | type):
                if value.__module__ == home and value not in queue:
                    queue.append(value)
            elif isinstance(value, _SETTINGS):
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
    yield definition.__code__, definition.__defaults__
    yield from (definition.__globals__.get(key) for key in _globals_read(definition.__code__))
    for cell in definition.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _plain(value: object) -> str:
    """Spell a value without line numbers, addresses or set order, which vary by process."""
    if isinstance(value, CodeType):
        return _plain((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, Namespace):
        return _plain(vars(value))
    if isinstance(value, dict):
        return _plain(list(value.items()))
    if isinstance(value, tuple | list):
        return repr([_plain(item) for item in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_plain, value)))
    if isinstance(value, int | float | str | bytes):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)
