"""Finding, hashing and importing the class that module:Class names."""

import ast
import hashlib
import importlib
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from torch import nn

from distgnn.errors import JobError
from distgnn.models.custom import notebook, pyg
from distgnn.models.custom.definitions import definitions
from distgnn.models.custom.diagnostics import described
from distgnn.models.custom.notebook import Builder, is_builder, is_model


def name_of(builder: Any, unnamed: str = "model") -> str:
    """Name a class or a function as `model.name` would. What no module offers is a notebook's."""
    if not is_builder(builder):
        example = f"{type(builder).__name__}, not an instance of it"
        raise JobError(
            f"model is {reprlib.repr(builder)}, but each run builds its own module. Give the class"
            f"{f' {example}' if isinstance(builder, nn.Module) else ' of a torch.nn.Module'}, with "
            "its arguments as model.args, or a function that returns the module."
        )
    name = f"{builder.__module__}:{builder.__qualname__}"
    if notebook.defined_here(name) is builder and (is_pygs(name) or find_code(name, None)):
        return name
    return f"__main__:{builder.__name__ if builder.__name__.isidentifier() else unnamed}"


def is_name(name: str) -> bool:
    """Whether it has the form module:attribute."""
    module, _, attribute = name.partition(":")
    parts = [*module.split("."), *attribute.split(".")]
    return all(part.isidentifier() for part in parts) and not module.endswith(".py")


def is_pygs(name: str) -> bool:
    """Whether it is a ready-made model, which every host has and nobody edits."""
    return name.partition(":")[0].partition(".")[0] == pyg.PACKAGE


def find_code(name: str, folder: str | None) -> Path | None:
    """Find the file or folder of the name's top-level module, without running any of it."""
    top = name.partition(":")[0].partition(".")[0]
    if top == "__main__" or is_pygs(name):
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


def parcel_of(name: str, path: Path | None) -> notebook.Parcel | None:
    """Pack what a worker cannot import, since it lies at no `path`."""
    if not (path or is_pygs(name)) and (builder := notebook.defined_here(name)):
        return notebook.pack(name, builder, digest_of(name, path))
    return notebook.received(name)


def import_class(name: str, folder: str | None, key: str = "model.name") -> Builder:
    """Import the class or the function that the job's `key` names."""
    if parcel := notebook.received(name):
        with _searching(folder):  # for the user's modules that it refers to
            return notebook.unpack(name, parcel)
    if name.startswith("__main__:"):
        return _in_notebook(name, key)
    module_name, _, attribute = name.partition(":")
    try:
        with _searching(folder):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if f"{module_name}.".startswith(f"{missing}."):
            raise JobError(
                f"{key} is {name}, but there is no module {missing} in {Path.cwd()} or among "
                "the installed packages. Run from the folder that holds it, or set PYTHONPATH."
            ) from error
        raise JobError(f"Cannot import {module_name}: {described(error)}") from error
    # For what the model imports later. Last, so that it hides no installed package.
    sys.path += [path for path in _folders(folder) if path not in sys.path]
    kind: Any = module
    for part in attribute.split("."):
        kind = getattr(kind, part, None)
    if not is_builder(kind):
        models = {own: value for own, value in vars(module).items() if is_model(value)}
        found = [own for own, value in models.items() if value.__module__ == module_name]
        wanted = f"a subclass of torch.nn.Module{': ' if found else ''}{', '.join(found)}"
        state = f"has no {attribute}" if kind is None else f"has a {attribute} of another kind"
        raise JobError(
            f"{key} is {name}, but {getattr(module, '__file__', None) or module_name} {state}."
            f" Name {wanted if key == 'model.name' else 'a function'}."
        )
    return cast(Builder, kind)


def _in_notebook(name: str, key: str) -> Builder:
    if builder := notebook.defined_here(name):
        return builder
    raise JobError(
        f"{key} is {name}, which is from a notebook or a script, and this process has not defined"
        " it. Define it at the top level first, and use distgnn.train or distgnn.load from there."
    )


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


def digest_of(name: str, path: Path | None) -> str:
    """Hash every Python file at `path` or, for a notebook, the definitions of its models.

    Comments and layout make no difference.
    """
    if parcel := notebook.received(name):
        return parcel.digest
    if path is None:
        parts = [] if is_pygs(name) else list(definitions(name))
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
