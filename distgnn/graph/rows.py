"""The view of one batch of a graph's nodes, for a model that needs no edges."""

from dataclasses import replace

import torch
from torch import Tensor

from distgnn.graph.stream import device_budget
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import upload


class RowBatch(Graph):
    """Some targets of `source`, with their cached hops. A worker may have none of a batch.

    It is a whole view: `nodes` and `total` cover the batch, on all workers.
    """

    def __init__(self, source: Graph, rows: Array, nodes: int, step: int) -> None:
        hops = replace(source.hops, stay_mapped=True)
        super().__init__(hops, source.host_ids[rows], source.comm, source.dtype)
        self.nodes, self.step, self._source = nodes, step, source
        self.rows = upload(rows, source.comm.device)
        """Its rows among the targets of `source`."""

    def _hops(self, norm: Norm, hops: range) -> Tensor:
        """Pick the rows from the source's own copy, unless there is no room for that."""
        budget, size = device_budget(self.comm.device), self._row_bytes(hops)
        if buffers.is_frugal() or (budget is not None and len(self._source.ids) * size > budget):
            return super()._hops(norm, hops)
        if (norm, hops) not in self._resident:
            held = self._source._hops(norm, hops)
            stack = buffers.empty((len(hops), len(self.rows), self.hops.width), held)
            for hop, out in zip(held, stack, strict=True):
                torch.index_select(hop, 0, self.rows, out=out)
            self._resident[norm, hops] = stack
        return self._resident[norm, hops]
