"""The names of a user's weights in `model.safetensors`: those of the class's own state dict."""

import re
from collections.abc import Mapping

from torch import Tensor

# Where `CustomModel.module` lies in a task's model: perhaps under a decoder, or an embedding.
_PATH = re.compile(r"(encoder\.)?(model\.)?module\.")
_OURS = "distgnn/"


def module_path(weights: Mapping[str, Tensor]) -> str | None:
    """Find the prefix of the user's module among a task's weights, if it has one."""
    return next((found[0] for name in weights if (found := _PATH.match(name))), None)


def module_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    named = to_stored(weights, path) if (path := module_path(weights)) else {}
    return {name: tensor for name, tensor in named.items() if not name.startswith(_OURS)}


def to_stored(weights: Mapping[str, Tensor], path: str | None) -> dict[str, Tensor]:
    """Take the prefix off the user's weights, and mark the others, such as a decoder's."""
    if path is None:
        return dict(weights)
    return {
        name.removeprefix(path) if name.startswith(path) else _OURS + name: tensor
        for name, tensor in weights.items()
    }


def from_stored(weights: Mapping[str, Tensor], path: str | None) -> dict[str, Tensor]:
    if path is None:
        return dict(weights)
    return {
        name.removeprefix(_OURS) if name.startswith(_OURS) else path + name: tensor
        for name, tensor in weights.items()
    }
