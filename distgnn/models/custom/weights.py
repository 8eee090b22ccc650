"""A user's weights in `model.safetensors`, which loads into their class as it is."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# Where `CustomModel.module` lies in a task's model: perhaps under a decoder, or an embedding.
_PATH = re.compile(r"(encoder\.)?(model\.)?module\.")
_OURS = "distgnn/"
_NUMBERS = ("decision_threshold", "label_scaling")


def module_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Pick the user's module's state dict out of a task's."""
    stored, _ = to_stored(weights)
    return {name: tensor for name, tensor in stored.items() if not name.startswith(_OURS)}


def to_stored(weights: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors to store, and the notes by which `from_stored` gets `weights` back.

    The user's weights lose their prefix, and others, such as a decoder's, get one. A task's few
    numbers, such as its threshold, go into the notes.
    """
    path = next((found[0] for name in weights if (found := _PATH.match(name))), None)
    if path is None:
        return dict(weights), {}
    stored, numbers = {}, {}
    for name, tensor in weights.items():
        if name.startswith(path):
            stored[name.removeprefix(path)] = tensor
        elif name in _NUMBERS:
            numbers[name] = [tensor.tolist(), str(tensor.dtype).removeprefix("torch.")]
        else:
            stored[_OURS + name] = tensor
    return stored, {"module_path": path, "numbers": numbers}


def from_stored(stored: Mapping[str, Tensor], notes: Mapping[str, Any]) -> dict[str, Tensor]:
    if (path := notes.get("module_path")) is None:
        return dict(stored)
    return {
        name.removeprefix(_OURS) if name.startswith(_OURS) else path + name: tensor
        for name, tensor in stored.items()
    } | {
        name: torch.tensor(values, dtype=getattr(torch, dtype))
        for name, (values, dtype) in notes["numbers"].items()
    }
