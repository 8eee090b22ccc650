"""What the training loop asks of a task."""

from collections.abc import Iterator
from typing import Any, Protocol

from torch import Tensor, nn


class Task(Protocol):
    """All workers call each method together."""

    model: nn.Module
    metric: str
    steps: int
    """In an epoch."""

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        """For each step of the epoch from `first` on, this worker's share of the loss."""

    def evaluate(self) -> dict[str, float]:
        """The whole graph's `valid` and `test` scores. NaN if diverged."""

    def predictions(self) -> dict[str, Any]:
        """The columns of `predictions.parquet`. Only the leader's have rows.

        A column is an array, or a pair of codes and what they stand for; code −1 is null.
        """
