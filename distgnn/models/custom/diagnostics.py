"""One-line messages that locate an error in a user's code."""

import re
import sysconfig
import traceback
from pathlib import Path

from torch import nn

from distgnn.graph.dgl_adapter import NotOffered
from distgnn.graph.edge_index import NeedsAllEdges

POOLING_HINT = "For a mean over all nodes, write graph.total(x.sum(0)) / graph.nodes"
_LIBRARIES = (
    str(Path(__file__).parents[2]) + "/",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)
# The temporary files in which PyG generates methods.
_GENERATED = re.compile(r"_(propagate|edge_updater|Sequential_\w{6})_\w{8}\.py$")
_LONGEST_REASON = 300


def is_users(file: str) -> bool:
    """Whether it is a Python file that is neither installed nor generated."""
    return file.endswith(".py") and not file.startswith(_LIBRARIES) and not _GENERATED.search(file)


def described(error: BaseException) -> str:
    """Describe the error, with the innermost line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    reason = reason[:_LONGEST_REASON].rstrip(".: ")
    if any(frame.filename.endswith("dgl/readout.py") for frame in frames):
        reason = f"it pools over all nodes, and a worker holds only some. {POOLING_HINT}"
    elif isinstance(error, NeedsAllEdges):
        reason = str(error)
    elif isinstance(error, NotOffered):
        reason = f"it uses the graph's {error.name}, which is not offered on a worker's share"
        if any(frame.name in ("add_self_loop", "remove_self_loop") for frame in frames):
            reason += ". For self-loops, write graph = graph.add_self_loop()"
    theirs = [frame for frame in frames if is_users(frame.filename)]
    if not theirs or isinstance(error, SyntaxError):  # which says where by itself
        return f"{reason}."
    return f"{reason} ({theirs[-1].filename}, line {theirs[-1].lineno})."


def failing_layer(name: str, module: nn.Module, error: BaseException) -> str:
    """Name the innermost part of the model that was running."""
    paths = {id(part): path for path, part in module.named_modules()}
    owners = (id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__))
    return layer_name(name, module, ["", *(paths[key] for key in owners if key in paths)][-1])


def layer_name(name: str, module: nn.Module, path: str) -> str:
    return f"{name}'s layer {path} ({type(module.get_submodule(path)).__name__})" if path else name
