"""Shrinking a graph for METIS, and mending the result on the graph itself."""

import numpy as np

from distgnn.kernels.cpu.compile import Array, serial
from distgnn.kernels.cpu.hashing import mix


@serial
def propagate(
    indptr: Array, indices: Array, cost: Array, visit: Array, labels: Array, limit: int
) -> int:
    """Move each node, in the order `visit`, to the label that most of its neighbours have, as
    long as that label's total cost stays within `limit`. Returns how many moved.
    """
    load = np.zeros(labels.max() + 1, np.int64)
    for node in range(len(labels)):
        load[labels[node]] += cost[node]
    votes, seen, moved = np.zeros(len(load), np.int32), np.empty(len(load) + 1, np.int32), 0
    for node in visit:
        count = 0
        for edge in range(indptr[node], indptr[node + 1]):
            label = labels[indices[edge]]
            seen[count] = label
            count += votes[label] == 0
            votes[label] += 1
        best = own = labels[node]
        for label in seen[:count]:
            # A tie goes to the larger group, so that groups form at all from single nodes.
            wins = votes[label] > votes[best] or (
                votes[label] == votes[best] and load[label] > load[best]
            )
            if wins and load[label] + cost[node] <= limit:
                best = label
        for label in seen[:count]:
            votes[label] = 0
        if best != own:
            load[own] -= cost[node]
            load[best] += cost[node]
            labels[node] = best
            moved += 1
    return moved


@serial
def refine_bisections(
    indptr: Array, indices: Array, cost: Array, blocks: Array, bit: int, limit: int
) -> int:
    """Bit `bit` of a block's number is its side in one level of bisections. Move each node to a
    neighbour's block on the other side if that cuts fewer edges, or as many for a better balance,
    as long as that side's cost stays within `limit`. Returns how many moved.
    """
    load, moved = np.zeros((blocks.max() >> bit) + 2, np.int64), 0
    for node in range(len(blocks)):
        load[blocks[node] >> bit] += cost[node]
    for node in range(len(blocks)):
        side, gain, target = blocks[node] >> bit, 0, -1
        for edge in range(indptr[node], indptr[node + 1]):
            block = blocks[np.uint32(indices[edge])]
            across = block >> bit == side ^ 1
            gain += int(across) - int(block >> bit == side)
            target = block if across else target
        after = load[side ^ 1] + cost[node]
        if target >= 0 and after <= limit and (gain > 0 or (gain == 0 and after < load[side])):
            load[side], load[side ^ 1] = load[side] - cost[node], after
            blocks[node] = target
            moved += 1
    return moved


@serial
def crossing_edges(indptr: Array, indices: Array, labels: Array, share: float, out: Array) -> int:
    """Count a fixed sample of the edges between labels, and write as many as fit `out`."""
    count, threshold = 0, share * 2.0**32
    for node in range(len(labels)):
        for edge in range(indptr[node], indptr[node + 1]):
            other = indices[edge]
            if node < other and mix(edge) < threshold and labels[node] != labels[other]:
                if count < len(out):
                    out[count, 0], out[count, 1] = labels[node], labels[other]
                count += 1
    return count
