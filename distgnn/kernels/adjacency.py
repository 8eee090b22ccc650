"""A graph's neighbour lists, and the normalised operators that are cut from them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from distgnn.kernels.cpu import csr
from distgnn.kernels.sparse import SparseMatrix

Array = NDArray[Any]

Norm = Literal["symmetric", "mean"]
"""symmetric: D̃^-½ (A + I) D̃^-½, where D̃ = D + I.  mean: D⁻¹ A, which is 0 for an isolated node."""

NO_WEIGHTS = np.empty(0, np.float32)


@dataclass(frozen=True)
class Adjacency:
    """An undirected, simple graph as sorted compressed rows, which may be mapped from disk."""

    indptr: Array
    indices: Array
    weights: Array
    """One for each entry of `indices`, or none at all."""
    degrees: Array
    """Each row's total weight."""

    @classmethod
    def from_edges(cls, edges: Array, nodes: int, weights: Array | None = None) -> "Adjacency":
        """Drop directions, self-loops and repeats. Weights of repeated edges add up."""
        unsorted = csr.both_directions(edges, NO_WEIGHTS if weights is None else weights, nodes)
        indptr, indices, values = csr.transpose(*unsorted, nodes)
        kept = csr.merge_repeats(indptr, indices, values)
        if len(values):
            degrees = np.diff(np.append(0, np.cumsum(values[:kept], dtype=np.float64))[indptr])
        else:
            degrees = np.diff(indptr).astype(np.float64)
        return cls(indptr, indices[:kept], values[:kept], degrees)

    @property
    def nodes(self) -> int:
        return len(self.degrees)

    def renumbered(self, order: Array) -> "Adjacency":
        """The same graph, in which node `order[i]` is node i."""
        arrays = csr.renumber(self.indptr, self.indices, self.weights, order, inverse(order))
        return Adjacency(arrays[0], arrays[1], arrays[2], self.degrees[order])


class Operator:
    """A normalised adjacency matrix. Only the blocks that are asked for are ever built."""

    def __init__(self, adjacency: Adjacency, norm: Norm, dtype: torch.dtype) -> None:
        self._adjacency = adjacency
        self.symmetric = norm == "symmetric"
        degrees, real = adjacency.degrees, np.float64 if dtype == torch.float64 else np.float32
        if self.symmetric:
            self._left = self._right = ((degrees + 1) ** -0.5).astype(real)
        else:
            self._left = (1 / np.where(degrees > 0, degrees, 1)).astype(real)
            self._right = np.ones_like(self._left)

    def block(self, rows: Array, low: int, high: int) -> SparseMatrix:
        """The given rows of columns `low` to `high`."""
        graph = self._adjacency
        lists = (graph.indptr, graph.indices, graph.weights)
        indptr, indices, values = csr.scaled_block(
            *lists, rows, low, high, self._left, self._right, self.symmetric
        )
        return SparseMatrix(indptr, indices, values, high - low)


def inverse(order: Array) -> Array:
    """The permutation that undoes `order`."""
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return position
