"""What the training loop asks of a task."""

from collections.abc import Iterator
from typing import Any, Protocol

from torch import Tensor, nn


class Task(Protocol):
    """All workers call each method together."""

    model: nn.Module
    metric: str

    def losses(self, epoch: int) -> Iterator[Tensor]:
        """For each step of the epoch, this worker's share of the loss."""

    def evaluate(self) -> dict[str, float]:
        """The whole graph's `valid` and `test` scores, where higher is better. NaN if diverged."""

    def predictions(self) -> dict[str, Any]:
        """The columns of `predictions.parquet`. Only the leader's have rows.

        A column is an array, or a pair of codes and what they stand for; code −1 is null.
        """
