"""Pair features: what the graph alone says about two nodes."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distgnn.kernels.adjacency import Adjacency, Array
from distgnn.kernels.backend import threads, uses_numba
from distgnn.kernels.cpu import paths as cpu
from distgnn.kernels.mapped import upload

PAIR_FEATURES = (
    "common neighbours",
    "Adamic-Adar",
    "resource allocation",
    "smaller degree",
    "larger degree",
    "paths of three steps",
)
"""A model reads none of them, all but the last, or all."""

# Weights are whole multiples of 1 / _UNIT. Their sums are then exact, so pairs tie as they should
# in whatever order a device adds. It has every small degree as a factor.
_UNIT = float(math.lcm(*range(1, 23)) << 16)
_LOOKUPS_AT_ONCE = 1 << 24


class PairFeatures:
    """Computes the first `count` of `PAIR_FEATURES`, each as if the pair's own edge were absent.

    Over the common neighbours w they are Σ 1, Σ 1 / log d(w) and Σ 1 / d(w), and over the paths
    u, a, b, v, Σ 1 / √(d(a) d(b)). Edge weights and hidden edges play no part.
    """

    def __init__(self, graph: Adjacency, count: int, device: torch.device) -> None:
        self._graph, self._count, self._device = graph, count, device
        self._degrees = np.diff(graph.indptr)
        d = self._degrees.clip(1)
        shares = np.column_stack([np.ones(len(d)), 1 / np.log(d.clip(2)), 1 / d])
        self._weights, self._roots = np.rint(shares * _UNIT), d**-0.5

    def __call__(self, ends: Array) -> Tensor:
        """[pairs, 2] → [pairs, count], in float64."""
        ends = np.ascontiguousarray(ends, np.int64)
        compiled = uses_numba(torch.empty(0, dtype=torch.float64, device=self._device))
        out = self._two_steps(ends) if compiled else self._reference_two_steps(ends)
        out[:, :3] /= _UNIT
        if self._count < len(PAIR_FEATURES):
            return out
        three_steps = self._three_steps if compiled else self._reference_three_steps
        return torch.cat([out, three_steps(self._smaller_first(ends))[:, None]], dim=1)

    def best(
        self, column: int, sources: Array, excluded: tuple[Array, Array], k: int
    ) -> tuple[Array, Array, Array]:
        """List each source's k best targets by one of the first three features, with their scores.

        `excluded` holds places in `sources`, and targets. Ties go to the lower id.
        """

        def compressed(rows: Array, nodes: Array) -> tuple[Array, Array]:
            order = np.lexsort((-self._degrees[nodes], rows))
            starts = np.searchsorted(rows[order], np.arange(len(sources) + 1))
            return starts, nodes[order].astype(np.int32)

        graph, weights = self._graph, self._weights[:, column]
        targets, scores = np.zeros((len(sources), k), np.int64), np.zeros((len(sources), k))
        lists = compressed(*graph.neighbours(sources)), compressed(*excluded)
        cpu.best_two_steps(graph.indptr, graph.indices, weights, *lists, targets, scores)
        found = scores.nonzero()
        return sources[found[0]], targets[found], scores[found] / _UNIT

    def _smaller_first(self, ends: Array) -> Array:
        swapped = self._degrees[ends[:, :1]] > self._degrees[ends[:, 1:]]
        return np.where(swapped, ends[:, ::-1], ends)

    def _two_steps(self, ends: Array) -> Tensor:
        graph, out = self._graph, np.empty((len(ends), len(PAIR_FEATURES) - 1))
        cpu.two_steps(graph.indptr, graph.indices, self._weights, ends, out, threads())
        return torch.from_numpy(out)

    def _three_steps(self, ends: Array) -> Tensor:
        graph, out = self._graph, np.empty(len(ends))
        cpu.three_steps(graph.indptr, graph.indices, self._roots, ends, out, threads())
        return torch.from_numpy(out)

    # The reference. The host knows every size from the degrees, so it never waits for a GPU.

    def _reference_two_steps(self, ends: Array) -> Tensor:
        (_, weights, _), ends = self._on_device, self._smaller_first(ends)
        out = weights.new_zeros(len(ends), weights.shape[1])
        for pair, node, common in self._lookups(ends):
            out.index_add_(0, pair, weights[node] * common[:, None])
        degrees = self._degrees[ends] - (self._graph.find(ends) >= 0)[:, None]
        return torch.cat([out, upload(degrees.astype(np.float64), self._device)], dim=1)

    def _reference_three_steps(self, ends: Array) -> Tensor:
        _, _, roots = self._on_device
        rows, first = self._graph.neighbours(ends[:, 0])
        apart = first != ends[rows, 1]
        rows, rest = rows[apart], np.column_stack([first[apart], ends[rows[apart], 1]])
        pair, u, a = (upload(x, self._device) for x in (rows, ends[rows, 0], rest[:, 0].copy()))
        rest = np.take_along_axis(rest, self._degrees[rest].argsort(axis=1), axis=1)
        out = roots.new_zeros(len(ends))
        for row, b, common in self._lookups(rest):
            out.index_add_(0, pair[row], roots[a[row]] * roots[b] * (common & (b != u[row])))
        return out

    def _lookups(self, ends: Array) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the first ends' neighbours: the pair, the node, and whether the second has it."""
        (edges, _, _), nodes, counts = self._on_device, self._graph.nodes, self._degrees[ends[:, 0]]
        passed = np.cumsum(counts) // _LOOKUPS_AT_ONCE
        for pairs in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(passed)) + 1):
            some, total = counts[pairs], int(counts[pairs].sum())
            shifts = self._graph.indptr[ends[pairs, 0]] - (np.cumsum(some) - some)
            table = upload(np.column_stack([pairs, shifts, ends[pairs, 1]]), self._device)
            table = table.repeat_interleave(upload(some, self._device), 0, output_size=total)
            pair, shift, second = table.unbind(1)
            node = edges[shift + torch.arange(total, device=self._device)] % nodes
            wanted = second * nodes + node
            found = torch.searchsorted(edges, wanted).clamp_max(len(edges) - 1)
            yield pair, node, edges[found] == wanted

    @cached_property
    def _on_device(self) -> tuple[Tensor, ...]:
        """Every edge as one sorted number, row × nodes + column, and the nodes' weights."""
        edges = np.repeat(np.arange(self._graph.nodes) * self._graph.nodes, self._degrees)
        edges += self._graph.indices
        return tuple(upload(x, self._device) for x in (edges, self._weights, self._roots))
