"""The statistics that batch norm works with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

EPSILON = 1e-5
Moments = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Population:
    """The rows that statistics cover: how many, and how to add up partial sums over them."""

    count: int
    total: Callable[[Tensor], Tensor]


class BatchNorm(NamedTuple):
    weight: Tensor
    bias: Tensor
    statistics: Population | Moments
    record: Callable[[Moments], None]
    """It is given the mean and the variance that were used."""
