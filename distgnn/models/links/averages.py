"""The features of a pair's two ends, averaged over their neighbours as if the pair had no edge."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.pairs import Pairs
from distgnn.graph.view import FEATURES, Graph
from distgnn.kernels import buffers
from distgnn.kernels.mapped import upload

MOST_HOPS = 2
"""A longer walk can come back over the pair's edge, which no correction of cached rows undoes."""


def owned_hops(graph: Graph, order: int) -> list[Tensor]:
    """Return X, PX, … for the owned nodes, where P = D⁻¹A. All workers call this together."""
    hops = [graph.select(FEATURES)]
    for _ in range(order):
        hops.append(graph.aggregate(hops[-1], "mean"))
    return hops


class EndAverages:
    """Reads X, PX and P²X at both ends of some pairs. An end with no other neighbour keeps X."""

    def __init__(self, graph: Graph, order: int, pairs: Pairs, owned: list[Tensor] | None) -> None:
        """`owned` has the owned nodes' hops, if the cache has none for this graph's edges."""
        self._hops, self._order = replace(graph.hops, stay_mapped=True), order
        self._like = torch.empty(0, dtype=graph.dtype, device=graph.comm.device)
        self._ends, (self._shares, self._alone) = pairs.ends, pairs.edge_shares()
        self._fetched = [pairs.rows(hop) for hop in owned] if owned else None

    def __getitem__(self, span: slice) -> Tensor:
        """[order + 1, 2, pairs, D]"""
        ends, device = self._ends[span].T, self._like.device
        stack = buffers.empty((self._order + 1, *ends.shape, self._hops.width), self._like)
        for hop, out in enumerate(stack.flatten(1, 2)):
            if self._fetched:
                rows, places = self._fetched[hop]
                torch.index_select(rows, 0, upload(places[span].T.ravel(), device), out=out)
            else:
                self._hops.read("mean", hop, ends.ravel(), out)
        shares, alone = self._shares[span].T, self._alone[span].T
        linked = slice(np.flatnonzero(shares.any(0)).max(initial=-1) + 1)  # edges come first
        # A mean m that holds the other end's o with share s is m + (o − m) s / (s − 1) without it.
        weights = upload((shares / (shares - 1))[:, linked, None], device).to(stack.dtype)
        for hop in range(self._order, 0, -1):
            for side in range(2):
                stack[hop, side, linked].lerp_(stack[hop - 1, 1 - side, linked], weights[side])
        rows, by_end = upload(np.flatnonzero(alone), device), stack.flatten(1, 2)
        by_end[1:, rows] = by_end[0, rows]
        return stack
