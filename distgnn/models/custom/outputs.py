"""What a user's model returns: the shapes that are taken, and the ends that labels rule out."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor

from distgnn.errors import JobError
from distgnn.models.custom.calls import ONE_ROW_A_NODE
from distgnn.models.custom.recipe import Recipe

_RESHAPES = ("squeeze", "view", "reshapealias", "unsafeview")
_PROBABILITIES = ("softmax", "sigmoid")
_NEVER_NEGATIVE = (*_PROBABILITIES, "relu", "softplus", "exp", "abs")


@dataclass(frozen=True)
class Ending:
    """How a model's `forward` ends."""

    operation: str = ""
    one_column: bool = False

    @classmethod
    def of(cls, out: Tensor) -> "Ending":
        node, name = out.grad_fn, ""
        while node and (name := re.sub(r"Backward\d*$", "", node.name()).lower()) in _RESHAPES:
            node = node.next_functions[0][0]
        return cls(name, out.shape[1:].numel() == 1)

    def check(self, recipe: Recipe, label_kind: str) -> None:
        """Refuse an ending with which the model would train, but give false answers."""
        if label_kind == "regression" and self.operation in _NEVER_NEGATIVE:
            raise JobError(
                f"{recipe.name} ends in {self.operation}, which is never negative, but it learns "
                f"the label standardised to a mean of 0. Leave out the last {self.operation}."
            )
        if self.operation in _PROBABILITIES:
            raise JobError(
                f"{recipe.name} ends in {self.operation}, but must return logits: distgnn makes "
                f"the probabilities from them. Leave out the last {self.operation}."
            )
        if label_kind == "multilabel" and self.one_column and recipe.outputs > 1:
            raise JobError(f"{recipe} returns one number for a node, but there are two labels.")


def as_outputs(out: object, recipe: Recipe, nodes: int) -> Tensor:
    """Return [nodes, outputs]. For two classes, a single logit is that of the second."""
    width = recipe.outputs
    if not isinstance(out, Tensor):
        found = f"a {type(out).__name__}" if out is not None else "None"
    elif not out.is_floating_point():
        found = str(out.dtype)
    elif out.shape == (nodes, width):
        return out
    elif width <= 2 and out.shape in ((nodes,), (nodes, 1), *[()] * (nodes == 1)):
        return torch.cat([out.new_zeros(nodes, width - 1), out.reshape(nodes, 1)], 1)
    else:
        found = f"shape {list(out.shape)} for {nodes} nodes"
    raise JobError(
        f"{recipe} returns {found}. It must return a float tensor of shape "
        f"[nodes, {width}]: a score for each class or, for pairs, model.hidden values."
        + (f" {ONE_ROW_A_NODE}." if isinstance(out, Tensor) and out.shape[:1] == (1,) else "")
    )
