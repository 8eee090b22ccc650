"""Finding, hashing, importing and constructing the class that module:Class names."""

import ast
import copy
import hashlib
import importlib
import inspect
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from distgnn.errors import JobError
from distgnn.kernels.buffers import is_out_of_memory
from distgnn.models.custom.diagnostics import described


def find_code(name: str, folder: str | None) -> Path | None:
    """Find the file or folder of the name's top-level module, without running any of it."""
    top = name.partition(":")[0].partition(".")[0]
    if top == "__main__":
        return None
    with _searching(folder):
        try:
            spec = find_spec(top)
        except ValueError:  # a module that was made in memory
            return None
        if spec is None:
            return None
        file = spec.origin if spec.has_location else None
        place = next(iter(spec.submodule_search_locations or ()), file)
    return Path(place).absolute() if place else None


def import_class(name: str, folder: str | None) -> type[nn.Module]:
    module_name, _, attribute = name.partition(":")
    try:
        with _searching(folder):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if f"{module_name}.".startswith(f"{missing}."):
            raise JobError(
                f"model.name is {name}, but there is no module {missing} in {Path.cwd()} or among "
                "the installed packages. Run from the folder that holds it, or set PYTHONPATH."
            ) from error
        raise JobError(f"Cannot import {module_name}: {described(error)}") from error
    # For what the model imports later. Last, so that it hides no installed package.
    sys.path += [path for path in _folders(folder) if path not in sys.path]
    kind: Any = module
    for part in attribute.split("."):
        kind = getattr(kind, part, None)
    if not _is_model(kind):
        found = [key for key, value in vars(module).items() if _is_model(value, module_name)]
        state = f"has no {attribute}" if kind is None else f"has a {attribute} of another kind"
        raise JobError(
            f"model.name is {name}, but {getattr(module, '__file__', None) or module_name} {state}."
            f" Name a subclass of torch.nn.Module{': ' if found else ''}{', '.join(found)}."
        )
    return cast(type[nn.Module], kind)


class Recipe:
    """A user's class, with the arguments to construct it."""

    def __init__(
        self, name: str, kind: type[nn.Module], args: Mapping[str, Any], inputs: int, outputs: int
    ) -> None:
        self.name, self.inputs, self.outputs, self._kind = name, inputs, outputs, kind
        widths = zip(_width_parameters(name, kind, args), (inputs, outputs), strict=True)
        self._arguments = dict(widths) | dict(args)

    def __str__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self._arguments.items())
        return f"{self._kind.__name__}({arguments})"

    def construct(self) -> nn.Module:
        """Construct the module, with Python's and NumPy's generators seeded from torch's."""
        try:
            with _other_generators_seeded():
                module = self._kind(**copy.deepcopy(self._arguments))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise JobError(f"{self} fails: {described(error)}") from error
        for path, part in module.named_modules():
            if any(nn.parameter.is_lazy(p) for p in part.parameters(recurse=False)):
                raise JobError(
                    f"{self.name}'s layer {path} ({type(part).__name__}) is lazy. Give it its "
                    "input width, so that every worker starts from the same weights."
                )
        try:
            inspect.signature(module.forward).bind("graph", "x")
            has_forward = type(module).forward is not nn.Module.forward
        except TypeError:
            has_forward = False
        if not has_forward:
            raise JobError(
                f"{self.name} must have a method forward(self, graph, x), which gets the graph "
                "and the node features."
            )
        return module


def _width_parameters(name: str, kind: type[nn.Module], args: Mapping[str, Any]) -> list[str]:
    """Find the constructor's two parameters that `args` leaves open: the widths."""
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes = f"{name} takes {', '.join(named) or 'no named arguments'}"
    unknown = [key for key in args if key not in named]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        raise JobError(f"model.args.{unknown[0]} is set, but {takes}.")
    unset = [key for key in named if key not in args]
    needed = [key for key in unset if named[key].default is inspect.Parameter.empty]
    for left in (needed, unset):
        if len(left) == 2:
            return left
    raise JobError(
        f"{takes}, and model.args leaves {', '.join(unset) or 'none'} open. Leave exactly two open"
        " without a default, for the input and the output width, and set the others as "
        "model.args.NAME=VALUE."
    )


def _is_model(value: object, defined_in: str | None = None) -> bool:
    is_model = isinstance(value, type) and issubclass(value, nn.Module)
    return is_model and defined_in in (None, value.__module__)


def _folders(folder: str | None) -> list[str]:
    return [*([folder] if folder else []), str(Path.cwd())]


@contextmanager
def _searching(folder: str | None) -> Iterator[None]:
    """Look in this folder and the current one first, as `python -m` would."""
    folders = _folders(folder)
    sys.path[:0] = folders
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for path in folders:
            if path in sys.path:
                sys.path.remove(path)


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


def digest_of(name: str, path: Path | None) -> str:
    """Hash every Python file at `path` or, for a notebook, the methods of its models.

    Comments and layout make no difference.
    """
    if path is None:
        parts = list(_methods(name.partition(":")[0]))
    else:
        parts = [
            _normalised(file) for file in sorted(path.rglob("*.py")) or [path] if file.is_file()
        ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _normalised(file: Path) -> str:
    content = file.read_bytes()
    try:
        return ast.unparse(ast.parse(content))
    except (SyntaxError, ValueError):
        return content.hex()


def _methods(module: str) -> Iterator[str]:
    found = vars(sys.modules[module]) if module in sys.modules else {}
    for name, kind in sorted(found.items()):
        if _is_model(kind, module) and name == kind.__name__:
            for method in vars(kind).values():
                if hasattr(method, "__code__"):
                    yield _plain((method.__code__, method.__defaults__))


def _plain(value: object) -> str:
    """Spell a value without line numbers, addresses or set order, which vary by process."""
    if isinstance(value, CodeType):
        return _plain((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple):
        return repr([_plain(item) for item in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_plain, value)))
    if isinstance(value, int | float | str | bytes):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)
