"""Fast, exact full-graph GNN training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distgnn.dgl_import import clear_way_for_dgl
from distgnn.errors import DistgnnError

if TYPE_CHECKING:
    from distgnn.library import Run, features, load, train

__version__ = "0.2.0"
__all__ = ["DistgnnError", "Run", "features", "load", "train"]

clear_way_for_dgl()


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, which `distgnn --help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'distgnn' has no attribute {name!r}")
    return getattr(import_module("distgnn.library"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
