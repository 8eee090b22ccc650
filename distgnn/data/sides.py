"""The two sides of a bipartite graph, such as users and items."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.pieces import row_blocks

SOURCE, TARGET, NEITHER = 0, 1, -1
SIDE_NAMES = ("source", "target")


@dataclass(frozen=True)
class Sides:
    """The nodes at which a link may start and end. On a graph of one kind, both are all nodes."""

    nodes: int
    codes: NDArray[Any] | None = None
    """int8 [nodes], if the graph is bipartite."""

    @property
    def bipartite(self) -> bool:
        return self.codes is not None

    @cached_property
    def sources(self) -> NDArray[Any]:
        return self._members(SOURCE)

    @cached_property
    def targets(self) -> NDArray[Any]:
        return self._members(TARGET)

    @cached_property
    def source_place(self) -> NDArray[Any]:
        """Each node's place in `sources`, or −1."""
        return self._places(self.sources)

    @cached_property
    def target_place(self) -> NDArray[Any]:
        return self._places(self.targets)

    def oriented(self, pairs: NDArray[Any]) -> NDArray[Any]:
        """Put each edge's source first or, on a graph of one kind, its lower node."""
        keys = pairs if self.codes is None else self.codes[pairs]
        return np.where(keys[:, :1] > keys[:, 1:], pairs[:, ::-1], pairs)

    def _members(self, side: int) -> NDArray[Any]:
        return np.arange(self.nodes) if self.codes is None else np.flatnonzero(self.codes == side)

    def _places(self, members: NDArray[Any]) -> NDArray[Any]:
        places = np.full(self.nodes, -1)
        places[members] = np.arange(len(members))
        return places


def disjoint_sides(pairs: NDArray[Any], nodes: int) -> NDArray[Any] | None:
    """Return the side of each node, unless some node is in both columns of `pairs`."""
    codes = np.full(nodes, NEITHER, np.int8)
    for block in row_blocks(pairs):
        for side in (SOURCE, TARGET):
            if (codes[block[:, side]] == 1 - side).any():
                return None
            codes[block[:, side]] = side
    return codes


def are_named(end: NDArray[Any], nodes: int) -> NDArray[Any]:
    """Mark the nodes in one column of the edges."""
    named = np.zeros(nodes, bool)
    for block in row_blocks(end):
        named[block] = True
    return named
