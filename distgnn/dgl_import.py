"""The one place that imports DGL, which needs help to load beside a current torch."""

import os
import sys
from types import ModuleType
from typing import Any

from distgnn.errors import DistgnnError


def clear_way_for_dgl() -> None:
    """Let a plain `import dgl` succeed, in a user's script or model. Imports nothing."""
    if "dgl" not in sys.modules:
        # A failed import, such as the one that ogb tries, leaves parts that would break this one.
        for name in [name for name in sys.modules if name.startswith("dgl.")]:
            del sys.modules[name]
        # Unless it is told the backend, DGL writes a settings file into the user's home.
        os.environ.setdefault("DGLBACKEND", "pytorch")
        # GraphBolt, DGL's sampler, is compiled for old torch versions only, and is not used here.
        sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")


def import_dgl() -> Any:
    try:
        import dgl
    except (ImportError, OSError) as error:
        raise DistgnnError(
            f"DGL does not load: {error}. Install it with: pip install 'dgl<2.2' packaging pandas"
        ) from error
    return dgl
