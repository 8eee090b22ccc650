"""A graph's fixed features and their hops SʰX, read by rows from arrays on disk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import read_rows


@dataclass(frozen=True)
class Hops:
    features: Array
    filtered: Mapping[Norm, Sequence[Array]]
    """For each operator, hop 1 onwards."""

    @property
    def width(self) -> int:
        return int(self.features.shape[1])

    def has(self, norm: Norm, hop: int) -> bool:
        return hop <= len(self.filtered.get(norm, ()))

    def read(self, norm: Norm, hop: int, ids: Array, out: Tensor) -> None:
        """Fill `out` with the rows `ids`."""
        read_rows(self.filtered[norm][hop - 1] if hop else self.features, ids, out)
