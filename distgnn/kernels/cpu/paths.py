"""Weighted counts of the short paths between two nodes. Neighbour lists are sorted.

Two lists are intersected by marking one and reading the other, which has no dependent loads or
branches. A list that is far longer than its partner is searched instead, so that a pair never
costs the degree of a hub.
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange, serial
from distgnn.kernels.cpu.pairs import count_below

_SEARCH_RATIO = 32
_PAIRS_AHEAD, _PREFETCHED, _LINE = 4, 128, 16
_FIRST_WINDOW = 64


@inline
def _neighbours(indptr: Array, indices: Array, node: Any) -> Array:
    return indices[indptr[node] : indptr[node + 1]]


@inline
def _holds(nodes: Array, node: Any) -> bool:
    place = count_below(nodes, node)
    return place < len(nodes) and nodes[place] == node


@inline
def _prefetch(indptr: Array, indices: Array, ends: Array, pair: int) -> None:
    """Start loading the lists of the coming pairs, and before that, where they lie."""
    if pair + 2 * _PAIRS_AHEAD < len(ends):
        for side in range(2):
            simd.prefetch(simd.pointer(indptr), np.intp(ends[pair + 2 * _PAIRS_AHEAD, side]))
            node = ends[pair + _PAIRS_AHEAD, side]
            for at in range(indptr[node], min(indptr[node + 1], indptr[node] + _PREFETCHED), _LINE):
                simd.prefetch(simd.pointer(indices), at)


@parallel
def two_steps(
    indptr: Array, indices: Array, weights: Array, ends: Array, out: Array, threads: int
) -> None:
    """Add up the rows of `weights` over each pair's common neighbours."""
    for thread in prange(threads):
        low, high = len(ends) * thread // threads, len(ends) * (thread + 1) // threads
        _two_steps(indptr, indices, weights, ends[low:high], out[low:high])


@inline
def _two_steps(indptr: Array, indices: Array, weights: Array, ends: Array, out: Array) -> None:
    marks, found = np.zeros(len(indptr), np.uint8), np.empty(len(indptr), np.uint32)
    marked, held = -1, indices[:0]  # sorted pairs share their first end
    for pair in range(len(ends)):
        _prefetch(indptr, indices, ends, pair)
        first = _neighbours(indptr, indices, ends[pair, 0])
        second, count = _neighbours(indptr, indices, ends[pair, 1]), np.uint64(0)
        few, many = (first, second) if len(first) < len(second) else (second, first)
        if len(many) > _SEARCH_RATIO * len(few):
            for i in range(len(few)):
                found[count] = few[i]
                count += np.uint64(_holds(many, few[i]))
        else:
            if marked != ends[pair, 0]:
                for i in range(len(held)):
                    marks[np.uint32(held[i])] = 0
                marked, held = ends[pair, 0], first
                for i in range(len(held)):
                    marks[np.uint32(held[i])] = 1
            for i in range(len(second)):
                found[count] = second[i]
                count += marks[np.uint32(second[i])]
        for column in range(weights.shape[1]):
            total = 0.0
            for i in range(count):
                total += weights[found[i], column]
            out[pair, column] = total


@parallel
def three_steps(
    indptr: Array, indices: Array, weights: Array, ends: Array, out: Array, threads: int
) -> None:
    """Add up weights[a] weights[b] over the paths u, a, b, v, in which a ≠ v and b ≠ u."""
    for thread in prange(threads):
        shares = np.zeros(len(indptr))
        for pair in range(len(ends) * thread // threads, len(ends) * (thread + 1) // threads):
            u, v = ends[pair, 0], ends[pair, 1]
            first, last = _neighbours(indptr, indices, u), _neighbours(indptr, indices, v)
            walks, total = 0, 0.0
            for a in first:
                walks += (indptr[a + 1] - indptr[a]) * (a != v)
            marked = last if len(last) <= _SEARCH_RATIO * walks else last[:0]
            for b in marked:
                shares[b] = weights[b] * (b != u)
            for a in first:
                if a == v:
                    continue
                middle, part = _neighbours(indptr, indices, a), 0.0
                few, many = (middle, last) if len(middle) < len(last) else (last, middle)
                if len(marked) and len(middle) <= _SEARCH_RATIO * len(last):
                    for i in range(len(middle)):
                        part += shares[np.uint32(middle[i])]
                else:
                    for b in few:
                        part += weights[b] * (b != u and _holds(many, b))
                total += weights[a] * part
            for b in marked:
                shares[b] = 0
            out[pair] = total


@serial
def best_two_steps(
    indptr: Array,
    indices: Array,
    weights: Array,
    middle: tuple[Array, Array],
    excluded: tuple[Array, Array],
    targets: Array,
    scores: Array,
) -> None:
    """Fill each source's row with the targets whose common neighbours weigh most, the best first.

    `middle` has the sources' neighbours, the highest degree first, and `excluded` the targets to
    leave out, both as compressed rows. Ties go to the lower id.

    After Turtle and Flood's MaxScore, the neighbours' lists are read in growing windows of ids.
    Once the longest together weigh no more than the last score kept, they cannot bring a new
    target, and are only searched.
    """
    nodes = len(weights)
    sums, touched, at = np.zeros(nodes), np.zeros(nodes + 1, np.int64), np.zeros(nodes, np.int64)
    allowed = np.zeros(nodes, np.int64)  # from this row on
    for row in range(len(scores)):
        for node in _neighbours(excluded[0], excluded[1], row):
            allowed[node] = row + 1
        lists, window = _neighbours(middle[0], middle[1], row), _FIRST_WINDOW + scores.shape[1]
        for a in lists:
            at[a] = indptr[a]
        searched, bound, end = 0, 0.0, 0
        while searched < len(lists) and end < nodes:
            end, count = nodes, 0
            for a in lists[searched:]:
                if at[a] + window < indptr[a + 1]:
                    end = min(end, indices[at[a] + window])
            for i in range(len(lists) - 1, -1, -1):
                rest, weight = indices[at[lists[i]] : indptr[lists[i] + 1]], weights[lists[i]]
                reached = rest[: count_below(rest, end)]
                at[lists[i]] += len(reached)
                if i >= searched:
                    for node in reached:
                        touched[count] = node
                        count += sums[node] == 0
                        sums[node] += weight
                elif len(reached) <= _SEARCH_RATIO * count:
                    for node in reached:
                        sums[node] += weight * (sums[node] > 0)
                else:
                    for node in touched[:count]:
                        sums[node] += weight * _holds(reached, node)
            for node in touched[:count]:
                if allowed[node] <= row:
                    _insert(targets[row], scores[row], node, sums[node])
                sums[node] = 0
            while searched < len(lists) and bound + weights[lists[searched]] <= scores[row, -1]:
                bound += weights[lists[searched]]
                searched += 1
            window *= 2


@inline
def _insert(targets: Array, scores: Array, target: int, score: float) -> None:
    for rank in range(len(scores) - 1, -1, -1):
        if scores[rank] > score or (scores[rank] == score and targets[rank] < target):
            break
        if rank + 1 < len(scores):
            targets[rank + 1], scores[rank + 1] = targets[rank], scores[rank]
        targets[rank], scores[rank] = target, score
