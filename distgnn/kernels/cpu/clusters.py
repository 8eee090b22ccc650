"""The partitioner's loops: gathering nodes into clusters, and moving nodes across a cut."""

from heapq import heapify, heappop, heappush

import numpy as np

from distgnn.kernels.cpu.compile import Array, serial
from distgnn.kernels.cpu.hashing import mix

_PATIENCE = 64


@serial
def propagate(
    indptr: Array,
    indices: Array,
    weights: Array,
    cost: Array,
    visit: Array,
    labels: Array,
    favourites: Array,
    limit: int,
) -> int:
    """Move each node, in the order `visit`, to the label that most of its neighbours have, as
    long as that label's total cost stays within `limit`. Returns how many moved.

    `favourites` gets the label that each would take without the limit. `weights` may be empty.
    """
    load = np.zeros(len(labels), np.int64)
    for node in range(len(labels)):
        load[labels[node]] += cost[node]
    votes, seen, moved = np.zeros(len(load), np.int32), np.empty(len(load) + 1, np.int32), 0
    for node in visit:
        count = 0
        for edge in range(indptr[node], indptr[node + 1]):
            label = labels[indices[edge]]
            seen[count] = label
            count += votes[label] == 0
            votes[label] += weights[edge] if len(weights) else 1
        best = own = labels[node]
        favourite = seen[0] if count else -1
        for label in seen[:count]:
            # A tie goes to the larger group, so that groups form at all from single nodes.
            wins = votes[label] > votes[best] or (
                votes[label] == votes[best] and load[label] > load[best]
            )
            if wins and load[label] + cost[node] <= limit:
                best = label
            if votes[label] > votes[favourite]:
                favourite = label
        favourites[node] = favourite
        for label in seen[:count]:
            votes[label] = 0
        if best != own:
            load[own] -= cost[node]
            load[best] += cost[node]
            labels[node] = best
            moved += 1
    return moved


@serial
def improve_cut(
    indptr: Array, indices: Array, weights: Array, cost: Array, side: Array, limit: int
) -> tuple[int, int, int]:
    """One Fiduccia-Mattheyses pass over a bisection: move the node of the highest gain, even at a
    loss and each at most once, then go back to the best state seen.

    Returns that state's score: the heavier side's cost above `limit`, the weight of the cut, and
    that side's whole cost.
    """
    nodes = len(side)
    loss, load, twice_cut = np.zeros(nodes, np.int64), np.zeros(2, np.int64), 0
    for node in range(nodes):
        load[side[node]] += cost[node]
        for edge in range(indptr[node], indptr[node + 1]):
            across = side[indices[edge]] != side[node]
            loss[node] += -weights[edge] if across else weights[edge]
            twice_cut += weights[edge] * across
    heaps = [[(loss[node], node) for node in range(nodes) if side[node] == s] for s in range(2)]
    for heap in heaps:
        heapify(heap)
    # A swap passes through a state above the limit, but a hub must not be moved to make one.
    ceiling = limit + 2 * (load[0] + load[1]) // nodes
    done, moves, count, kept = np.zeros(nodes, np.bool_), np.empty(nodes, np.int64), 0, 0
    cut = twice_cut // 2
    best = (max(load.max() - limit, 0), cut, load.max())
    while count - kept < _PATIENCE:
        for heap in heaps:
            while len(heap) and (done[heap[0][1]] or heap[0][0] != loss[heap[0][1]]):
                heappop(heap)
        source = int(load[1] > load[0])
        heavy, light = heaps[source], heaps[1 - source]
        if not len(heavy):
            break
        if len(light) and light[0] < heavy[0] and load[source] + cost[light[0][1]] <= limit:
            source = 1 - source
        node = heappop(heaps[source])[1]
        done[node] = True
        if load[1 - source] + cost[node] > max(ceiling, load[source]):
            continue
        side[node], moves[count] = 1 - source, node
        load[source] -= cost[node]
        load[1 - source] += cost[node]
        cut, count = cut + loss[node], count + 1
        for edge in range(indptr[node], indptr[node + 1]):
            other = np.int64(indices[edge])
            if not done[other]:
                loss[other] += -2 * weights[edge] if side[other] == source else 2 * weights[edge]
                heappush(heaps[side[other]], (loss[other], other))
        score = (max(load.max() - limit, 0), cut, load.max())
        if score < best:
            best, kept = score, count
    for node in moves[kept:count]:
        side[node] = 1 - side[node]
    return best


@serial
def refine_bisections(
    indptr: Array, indices: Array, cost: Array, blocks: Array, bit: int, limit: int, fullest: int
) -> int:
    """Bit `bit` of a block's number is its side in one level of bisections. Move each node to a
    neighbour's block on the other side if that cuts fewer edges, or as many for a better balance,
    as long as that side's cost stays within `limit`, and that block's within `fullest`. Returns
    how many moved.
    """
    load, moved = np.zeros((blocks.max() >> bit) + 2, np.int64), 0
    block_load = np.zeros(blocks.max() + 1, np.int64)
    for node in range(len(blocks)):
        load[blocks[node] >> bit] += cost[node]
        block_load[blocks[node]] += cost[node]
    for node in range(len(blocks)):
        side, gain, target = blocks[node] >> bit, 0, -1
        for edge in range(indptr[node], indptr[node + 1]):
            block = blocks[np.uint32(indices[edge])]
            across = block >> bit == side ^ 1
            gain += int(across) - int(block >> bit == side)
            target = block if across else target
        after = load[side ^ 1] + cost[node]
        fits = target >= 0 and after <= limit and block_load[target] + cost[node] <= fullest
        if fits and (gain > 0 or (gain == 0 and after < load[side])):
            load[side], load[side ^ 1] = load[side] - cost[node], after
            block_load[blocks[node]] -= cost[node]
            block_load[target] += cost[node]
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
