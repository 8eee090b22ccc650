"""Ranked lists of targets. Ties go to the lower id."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.backend import array, uses_numba
from distgnn.kernels.cpu.best import best_of_columns


class Query(NamedTuple):
    """A block of sources, in rising order."""

    sources: Array
    lengths: Array
    """How many targets each one wants: at least 1."""
    known: Sequence[Adjacency]

    def excluded(self) -> tuple[Array, Array]:
        """List each source itself and its known links, as places in `sources` and nodes."""
        found = [graph.neighbours(self.sources) for graph in self.known]
        places, nodes = zip((np.arange(len(self.sources)), self.sources), *found, strict=True)
        return np.concatenate(places), np.concatenate(nodes)


class Lists(NamedTuple):
    source: Array
    target: Array
    score: Array

    def take(self, rows: Array) -> "Lists":
        return Lists(*(column[rows] for column in self))

    def ranks(self) -> Array:
        """Number the entries of each source from 0. `source` must be sorted."""
        return np.arange(len(self.source)) - np.searchsorted(self.source, self.source)

    def best(self, query: Query) -> "Lists":
        """Sort the lists, and cut them to the lengths that are wanted."""
        ordered = self.take(np.lexsort((self.target, -self.score, self.source)))
        lengths = query.lengths[np.searchsorted(query.sources, ordered.source)]
        return ordered.take(ordered.ranks() < lengths)

    def among(self, graph: Adjacency) -> Array:
        """Say which entries are edges of this graph."""
        return graph.find(np.column_stack([self.source, self.target])) >= 0


def best_in_grid(grid: Tensor, lengths: Array) -> tuple[Array, Array, Array]:
    """List the column, the row and the score of each column's best, in any order. −∞ is none."""
    lengths = lengths.clip(max=len(grid))
    columns = np.repeat(np.arange(len(lengths)), lengths)
    if uses_numba(grid):
        values = array(grid)
        rows, scores = np.zeros_like(columns), np.full(len(columns), -np.inf, values.dtype)
        best_of_columns(values, np.append(0, lengths.cumsum()), rows, scores)
    else:
        most = int(lengths.max(initial=0))
        wanted = np.arange(most) < lengths[:, None]
        ranked = grid.T.sort(descending=True, stable=True)
        scores, rows = (part[:, :most].cpu().numpy()[wanted] for part in ranked)
    found = scores != -np.inf
    return columns[found], rows[found], scores[found]
