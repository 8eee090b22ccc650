"""Finds the two sides of a graph whose rows do not all start on the same one."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from distgnn.pieces import row_blocks

# By chance, so many independent cycles are all even once in a billion graphs.
_FEWEST_CYCLES = 30
_ROWS_AT_ONCE = 1 << 19


def find_targets(pairs: NDArray[Any], nodes: int) -> NDArray[Any] | None:
    """Mark the targets, if the graph has many cycles and all are even. Memory grows with the nodes.

    The first row of each connected part is taken to start at a source.
    """
    # With two copies of each node, and edges across them, only an odd cycle joins the copies.
    count, labels = 2 * nodes, np.arange(2 * nodes).reshape(2, nodes)
    step = max(_ROWS_AT_ONCE, nodes // 4)
    for start in range(0, len(pairs), step):
        rows = pairs[start : start + step]
        ends = labels[0, rows].ravel(), labels[1, rows[:, ::-1]].ravel()
        cover = scipy.sparse.coo_array((np.ones(rows.size, bool), ends), shape=(count, count))
        count, merged = scipy.sparse.csgraph.connected_components(cover, directed=False)
        labels = merged[labels]
        if (labels[0] == labels[1]).any():
            return None
    low, high = np.sort(pairs[: 2 * nodes + _ROWS_AT_ONCE], axis=1).astype(np.int64).T
    if len(np.unique(low << 32 | high)) - nodes + count // 2 < _FEWEST_CYCLES:
        return None
    first_row, done = np.full(count, len(pairs)), 0
    for rows in row_blocks(pairs):
        np.minimum.at(first_row, labels[0, rows[:, 0]], np.arange(done, done := done + len(rows)))
    return first_row[labels[1]] < first_row[labels[0]]
