"""Finds the two sides of a graph whose rows do not all start on the same one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# By chance, so many independent cycles are all even once in a million graphs.
_FEWEST_CYCLES = 20
_FIRST_ROWS = 1 << 16


def backward_rows(pairs: NDArray[Any]) -> NDArray[Any] | None:
    """If the graph has two sides whichever way its rows point, mark those from a target.

    The first row of each connected part is taken to start at a source.
    """
    # The first rows of most large graphs hold an odd cycle, which saves a pass over all.
    for rows in (pairs[:_FIRST_ROWS], pairs):
        nodes = int(rows.max(initial=0)) + 1
        # With two copies of each node, and edges across them, only an odd cycle joins the copies.
        ends = rows.ravel().astype(np.int64), rows[:, ::-1].ravel().astype(np.int64) + nodes
        cover = coo_array((np.ones(rows.size, bool), ends), shape=(2 * nodes, 2 * nodes)).tocsr()
        parts, labels = connected_components(cover, directed=False)
        own, other = labels.reshape(2, nodes)
        if (own == other).any():
            return None
    if (cover.nnz + parts) // 2 - nodes < _FEWEST_CYCLES:
        return None
    start = own[pairs[:, 0]]
    part = np.minimum(start, other[pairs[:, 0]])
    _, firsts, places = np.unique(part, return_index=True, return_inverse=True)
    return start != start[firsts][places]
