"""A digest that changes when a user's model does, but not with its comments or layout."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from torch import nn


def digest_of(name: str, path: Path | None) -> str:
    """Of every Python file at `path`. A notebook has none, so there of its models' methods."""
    if path is None:
        parts = list(_methods(name.partition(":")[0]))
    else:
        parts = [_meaning(file) for file in sorted(path.rglob("*.py")) or [path] if file.is_file()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _meaning(file: Path) -> str:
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
    """Without line numbers, addresses or the order of a set, which differ between processes."""
    if isinstance(value, CodeType):
        return _plain((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, tuple):
        return repr([_plain(item) for item in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_plain, value)))
    if isinstance(value, int | float | str | bytes):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)
