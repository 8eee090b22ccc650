"""Activation checkpointing: backward runs part of a model again, so forward need not store it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.models.base import Model


class Checkpointable(Model):
    """A model that can checkpoint its activations."""

    checkpoint_share = 0.0
    by_rows = False
    """Whether it checkpoints that share of its rows, or else every layer if the share is not 0."""


def can_checkpoint(model: nn.Module) -> bool:
    return any(isinstance(part, Checkpointable) for part in model.modules())


def set_activation_checkpointing(model: nn.Module, share: float) -> None:
    """Checkpoint this share of the activations. All workers must agree: it repeats collectives."""
    for part in model.modules():
        if isinstance(part, Checkpointable):
            part.checkpoint_share = float(share)
            buffers.be_frugal(share > 0 and not part.by_rows)


def checkpointed(graph: Graph, stage: Callable[..., Any], *inputs: Any, enabled: bool) -> Any:
    """Return stage(*inputs). If enabled, backward gets only the inputs, and runs it again."""
    if not (enabled and torch.is_grad_enabled()):
        return stage(*inputs)

    @contextmanager
    def recomputing() -> Iterator[None]:
        graph.recomputing = True
        try:
            yield
        finally:
            graph.recomputing = False

    return checkpoint(
        stage,
        *inputs,
        use_reentrant=False,
        preserve_rng_state=False,  # dropout masks are counter-based, so they repeat anyway
        context_fn=lambda: (nullcontext(), recomputing()),
    )
