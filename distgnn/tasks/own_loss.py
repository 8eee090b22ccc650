"""`train.loss`: the user's function from outputs and labels to the loss of each label."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from distgnn.errors import JobError
from distgnn.models.custom.code import import_class
from distgnn.models.custom.diagnostics import described

if TYPE_CHECKING:
    from distgnn.config.job import TrainConfig

Loss = Callable[[Tensor, Tensor], Tensor]

_ROWS, _FIRST = 12, 5


def open_loss(config: "TrainConfig") -> Loss | None:
    """Import the function. What it raises or returns amiss is then explained."""
    if not (name := config.loss):
        return None
    function: Callable[..., Any] = import_class(name, None, "train.loss")

    def loss(outputs: Tensor, labels: Tensor) -> Tensor:
        if not len(labels):  # a worker may have none, and still joins the backward pass
            return outputs.sum() * labels.to(outputs.dtype)
        try:
            losses = function(outputs, labels)
        except Exception as error:
            raise JobError(f"train.loss, {name}, failed: {described(error)}") from error
        if not isinstance(losses, Tensor) or losses.shape != labels.shape:
            found = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
            raise JobError(
                f"train.loss, {name}, must return a loss for each label, of the shape "
                f"{list(labels.shape)}, but returned {found or 'one number'}. Leave the mean to "
                'distgnn: give torch\'s losses reduction="none".'
            )
        return losses

    return loss


@torch.enable_grad()
def check_loss(config: "TrainConfig", kind: str, width: int) -> None:
    """Refuse a loss that would depend on which rows a worker holds. `kind` is a label's."""
    if not (loss := open_loss(config)):
        return
    random, dtype = torch.Generator().manual_seed(0), config.torch_dtype
    outputs = torch.randn(_ROWS, width, generator=random, dtype=dtype)
    labels = torch.randn(_ROWS, width, generator=random, dtype=dtype)
    if kind in ("multilabel", "link"):
        labels = (labels > 0).to(dtype)
    if kind in ("regression", "link"):
        outputs, labels = outputs[:, 0], labels[:, 0]
    elif kind != "multilabel":
        labels = labels.argmax(1)
    whole = loss(outputs.requires_grad_(), labels)
    if not whole.requires_grad:
        raise JobError(
            f"train.loss, {config.loss}, has no gradient. Compute it from the outputs with torch."
        )
    pieces = [loss(outputs[rows], labels[rows]) for rows in (slice(_FIRST), slice(_FIRST, None))]
    if not torch.allclose(whole, torch.cat(pieces), rtol=1e-4, atol=1e-5, equal_nan=True):
        raise JobError(
            f"train.loss, {config.loss}, gives a row a loss that depends on other rows or on "
            "chance, so it would differ with the number of workers. Use only the row's own values. "
            "To weigh rows, set train.class_weights or data.sample_weight."
        )
