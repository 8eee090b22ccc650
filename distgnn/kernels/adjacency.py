"""A graph's neighbour lists, and the normalised operators that are cut from them."""

import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from distgnn import pieces
from distgnn.kernels.cpu import csr
from distgnn.kernels.cpu.pairs import find_edges
from distgnn.kernels.sparse import SparseMatrix

Array = NDArray[Any]

Norm = Literal["symmetric", "mean", "sum"]
"""symmetric: D̃^-½ (A + I) D̃^-½, where D̃ = D + I.  mean: D⁻¹ A, which is 0 for an isolated node.
sum: A.
"""

Scales = tuple[Array, Array]
"""Any other normalisation: diag(left) A diag(right)."""

NO_WEIGHTS = np.empty(0, np.float32)
# Rows are counted in up to 2^16 equal bins, which stay in a CPU's cache.
_BIN_BITS = 16
# So many entries are sorted within a CPU's cache.
_RENUMBERED_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Adjacency:
    """A simple graph as sorted compressed rows, which may be mapped from disk."""

    indptr: Array
    indices: Array
    weights: Array
    """One for each entry of `indices`, or none at all."""
    degrees: Array
    """Each row's total weight."""
    hidden: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    """1 for each entry of `indices` that counts as absent; empty if none does."""
    directed: bool = False
    """If so, a node's row lists the sources of its edges, and `degrees` are in-degrees."""

    @classmethod
    def from_edges(
        cls,
        edges: Array,
        nodes: int,
        weights: Array | None = None,
        directed: bool = False,
        add_up: bool = True,
    ) -> "Adjacency":
        """Drop self-loops and repeats. Weights of repeats add up, or else the largest counts.

        The edges are dealt to ranges of rows, and each range is sorted as a piece.
        """
        given = NO_WEIGHTS if weights is None else weights
        entries, values, ranges = _dealt(edges, given, nodes, not directed)
        step = f"sorting {nodes} {add_up} {zlib.crc32(entries.data)} {zlib.crc32(values.data)}"
        items = ((rows, entries[span], values[span]) for rows, span in ranges)
        indices, merged = pieces.Spool(np.int32), pieces.Spool(np.float32)
        indptr, degrees = np.zeros(nodes + 1, np.int64), np.empty(nodes)
        results = pieces.map_pieces(step, partial(_sorted_rows, nodes, add_up), items)
        for piece, (rows, _) in zip(results, ranges, strict=True):
            indptr[rows.start : rows.stop + 1] = piece["indptr"] + len(indices)
            degrees[rows.start : rows.stop] = piece["degrees"]
            indices.append(piece["indices"])
            merged.append(piece["weights"])
        return cls(indptr, indices.array(), merged.array(), degrees, directed=directed)

    @property
    def nodes(self) -> int:
        return len(self.degrees)

    def find(self, ends: Array) -> Array:
        """Each pair's place in `indices`, or −1 if it is not an edge."""
        return find_edges(self.indptr, self.indices, np.ascontiguousarray(ends, np.int64))

    def neighbours(self, nodes: Array) -> tuple[Array, Array]:
        """List the nodes' edges, as places in `nodes` and neighbours."""
        starts = self.indptr[nodes]
        rows = np.repeat(np.arange(len(nodes)), counts := self.indptr[nodes + 1] - starts)
        before = np.cumsum(counts) - counts
        return rows, self.indices[np.arange(len(rows)) + (starts - before)[rows]]

    def pairs(self) -> tuple[Array, Array | None]:
        """The edges as int32 pairs, and any weights. Undirected ones are sorted, with u < v."""
        rows = np.repeat(np.arange(self.nodes, dtype=np.int32), np.diff(self.indptr))
        if self.directed:
            values = np.array(self.weights) if len(self.weights) else None
            return np.column_stack([self.indices, rows]), values
        upper = rows < self.indices
        weights = self.weights[upper] if len(self.weights) else None
        return np.column_stack([rows[upper], self.indices[upper]]), weights

    def without(self, edges: Array) -> "Adjacency":
        """The graph less these edges of it, in both directions. The lists are not copied."""
        places = np.unique(self.find(np.concatenate([edges, edges[:, ::-1]])))
        hidden = np.zeros(len(self.indices), np.uint8)
        hidden[places] = 1
        weights = self.weights[places] if len(self.weights) else None
        lost = np.bincount(self.indices[places], weights, self.nodes)
        return replace(self, degrees=self.degrees - lost, hidden=hidden)

    def renumbered(self, order: Array) -> "Adjacency":
        """The same graph, in which node `order[i]` is node i."""
        lists, position = (self.indptr, self.indices, self.weights), inverse(order).astype(np.int32)
        indptr = np.append(0, np.cumsum(np.diff(self.indptr)[order]))
        indices, weights = pieces.Spool(np.int32), pieces.Spool(np.float32)
        for rows in pieces.ranges_of(indptr, _RENUMBERED_AT_ONCE):
            count = indptr[rows.stop] - indptr[rows.start]
            found = csr.renumbered_entries(*lists, order[rows.start : rows.stop], position, count)
            _, columns, values = csr.sort_entries(*found, 0, len(rows), self.nodes)
            indices.append(columns)
            weights.append(values)
        lists = indptr, indices.array(), weights.array()
        return Adjacency(*lists, self.degrees[order], directed=self.directed)

    def undirected(self) -> "Adjacency":
        """Join the nodes that have an edge in either direction, without weights."""
        pairs, indptr = pieces.Spool(np.int32, 2), self.indptr
        for rows in pieces.ranges_of(indptr, pieces.BLOCK_BYTES // 8):
            ends = indptr[rows.start : rows.stop + 1]
            targets = np.repeat(np.arange(rows.start, rows.stop, dtype=np.int32), np.diff(ends))
            pairs.append(np.column_stack([self.indices[ends[0] : ends[-1]], targets]))
        return self.from_edges(pairs.array(), self.nodes)


def _dealt(
    edges: Array, weights: Array, nodes: int, both: bool
) -> tuple[Array, Array, list[tuple[range, slice]]]:
    """Return the entries (row, column), their weights, and ranges of rows with their entries."""
    shift = max(0, int(nodes).bit_length() - _BIN_BITS)
    counts = np.zeros((nodes >> shift) + 1, np.int64)
    csr.count_entries(edges, both, shift, counts)
    before = np.append(0, np.cumsum(counts))
    bins = pieces.ranges_of(before, pieces.BLOCK_BYTES // 8)
    bucket_of = np.repeat(np.arange(len(bins), dtype=np.int32), list(map(len, bins)))
    entries = pieces.zeros((int(before[-1]), 2), np.int32)
    values = pieces.zeros((len(entries) if len(weights) else 0,), np.float32)
    filled = before[[some.start for some in bins]]
    csr.deal_entries(edges, weights, both, shift, bucket_of, filled, entries, values)
    rows = [range(some.start << shift, min(some.stop << shift, nodes)) for some in bins]
    spans = [slice(before[some.start], before[some.stop]) for some in bins]
    return entries, values, list(zip(rows, spans, strict=True))


def _sorted_rows(nodes: int, add_up: bool, item: tuple[range, Array, Array]) -> pieces.Arrays:
    rows, entries, values = item
    # Copies, since what Ray hands over is read-only, which numba would compile again for.
    indptr, indices, values = csr.sort_entries(
        np.require(entries, None, "W"), np.require(values, None, "W"), rows.start, rows.stop, nodes
    )
    kept = csr.merge_repeats(indptr, indices, values, add_up)
    indices, values = indices[:kept], values[:kept]
    degrees = np.diff(indptr)
    if len(values):  # each row by itself, so that its sum does not depend on the piece
        degrees = np.bincount(np.arange(len(rows)).repeat(degrees), values, len(rows))
    return {"indptr": indptr, "indices": indices, "weights": values, "degrees": degrees}


class Operator:
    """A normalised adjacency matrix. Only the blocks that are asked for are ever built."""

    def __init__(self, adjacency: Adjacency, norm: Norm | Scales, dtype: torch.dtype) -> None:
        self._adjacency = adjacency
        self._loops = norm == "symmetric"
        self.symmetric = norm in ("symmetric", "sum") and not adjacency.directed
        """Whether the matrix is its own transpose."""
        degrees, real = adjacency.degrees, np.float64 if dtype == torch.float64 else np.float32
        if isinstance(norm, tuple):
            self._left, self._right = (scale.astype(real) for scale in norm)
        elif self._loops:
            self._left = self._right = ((degrees + 1) ** -0.5).astype(real)
        elif norm == "sum":
            self._left = self._right = np.ones(len(degrees), real)
        else:
            self._left = (1 / np.where(degrees > 0, degrees, 1)).astype(real)
            self._right = np.ones_like(self._left)

    def block(self, rows: Array, low: int, high: int) -> SparseMatrix:
        """The given rows of columns `low` to `high`."""
        graph = self._adjacency
        lists = (graph.indptr, graph.indices, graph.weights, graph.hidden)
        indptr, indices, values = csr.scaled_block(
            *lists, rows, low, high, self._left, self._right, self._loops
        )
        return SparseMatrix(indptr, indices, values, high - low)


def inverse(order: Array) -> Array:
    """The permutation that undoes `order`."""
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return position
