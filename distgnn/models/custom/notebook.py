"""Models that no worker can import, such as a notebook's. They are sent by value."""

import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from types import FunctionType
from typing import Any

from torch import nn

from distgnn.errors import JobError
from distgnn.models.custom.diagnostics import described
from distgnn.models.custom.pyg import PACKAGE, is_generated

Builder = Callable[..., nn.Module]
"""A module's class, or a function that returns a module."""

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
        if is_generated(key) and PACKAGE not in key:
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
    return None if defined_here(name) else _received.get(name)


def unpack(name: str, parcel: Parcel) -> Builder:
    try:
        return pickle.loads(parcel.pickled)
    except Exception as error:
        raise JobError(
            f"A worker cannot load {name}: {described(error)} It needs the Python version and the "
            "modules that the model was defined with."
        ) from error
