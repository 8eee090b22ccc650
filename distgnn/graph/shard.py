"""Which nodes a worker owns."""

from dataclasses import dataclass

import numpy as np

from distgnn.kernels.adjacency import Adjacency, Array


@dataclass(frozen=True)
class Partition:
    """The graph renumbered so that each block, and each run of blocks, has few edges leaving it."""

    adjacency: Adjacency
    order: Array
    """The original id of each renumbered node."""
    position: Array
    """The new number of each original id."""
    blocks: Array
    """Where each block starts, and the last one ends."""
    work: Array
    """The cost of all blocks before each of those places."""

    def bounds(self, workers: int) -> list[int]:
        """Cuts between blocks that give the workers the most even work. Some may get none."""
        targets = np.arange(1, workers) * self.work[-1] / workers
        nearest = np.abs(self.work - targets[:, None]).argmin(1)
        return [0, *self.blocks[nearest].tolist(), self.adjacency.nodes]


def even_share(groups: Array, rank: int, workers: int) -> Array:
    """Give a worker an equal part of each group, for a model that needs no neighbours."""
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    return np.sort(np.concatenate([np.array_split(ids, workers)[rank] for ids in members]))
