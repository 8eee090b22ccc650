"""The classification loss."""

from torch import Tensor
from torch.nn.functional import cross_entropy


def cross_entropy_sum(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels, reduction="sum")
