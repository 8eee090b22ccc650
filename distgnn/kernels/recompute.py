"""Results that are cheaper to compute again in backward than to store until then."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor


def with_recipe(x: Tensor, recipe: Callable[[], Tensor]) -> Tensor:
    """Mark x as what `recipe` returns."""
    x.__dict__["recipe"] = recipe
    return x


def storing_recipes() -> AbstractContextManager[None]:
    """Inside this, autograd stores a marked tensor's recipe in its place."""
    return torch.autograd.graph.saved_tensors_hooks(
        lambda x: x.__dict__.get("recipe") or x.detach(),
        lambda stored: stored() if callable(stored) else stored,
    )
