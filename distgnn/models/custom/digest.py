"""A digest that changes when a user's model does, but not with its comments or layout."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from torch import nn


def digest_of(name: str, path: Path | None) -> str:
    """Hash every Python file at `path` or, for a notebook, the methods of its models."""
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
        is_model = isinstance(kind, type) and issubclass(kind, nn.Module)
        if is_model and kind.__module__ == module and name == kind.__name__:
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
