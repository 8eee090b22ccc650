"""Weighted counts of the short paths between two nodes. Neighbour lists are sorted.

Two lists are merged eight entries at a time or, where one of them serves many pairs, that one is
marked and the others are read. Neither has a branch that depends on the entries. A list that is far
longer than its partner is searched instead, so that a pair never costs the degree of a hub.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange, serial
from distgnn.kernels.cpu.pairs import count_below

_SEARCH_RATIO = 32
_PAIRS_AHEAD, _PREFETCHED, _LINE = 4, 128, 16
_FIRST_WINDOW = 64
# A list is worth marking if so many more pairs begin with it.
_RUN = 2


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


@intrinsic
def _matches(_: Any, base: Any, left: Any, right: Any) -> Any:
    """A bit for each of the 8 entries from `left` on: whether it is among the 8 from `right` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, lane = ir.VectorType(context.get_data_type(base.dtype), 8), ir.IntType(32)
        start = builder.bitcast(builder.gep(args[0], [args[1]]), kind.as_pointer())
        entries, found = builder.load(start, align=4), ir.VectorType(ir.IntType(1), 8)(None)
        for place in range(8):
            other = builder.load(builder.gep(args[0], [builder.add(args[2], args[2].type(place))]))
            one = builder.insert_element(kind(None), other, lane(0))
            each = builder.shuffle_vector(one, one, ir.VectorType(lane, 8)(None))
            found = builder.or_(found, builder.icmp_signed("==", entries, each))
        return builder.zext(builder.bitcast(found, ir.IntType(8)), ir.IntType(64))

    return types.uint64(base, types.intp, types.intp), emit


@inline
def _merge(lists: Any, few: Any, many: Any, found: Array) -> Any:
    """Put the entries that two spans of `lists` share in `found`, and count them.

    The second span has at least 8 entries, and 7 can be read beyond the first.
    """
    (i, end), (j, last), count = few, many, np.uint64(0)
    while i < end and j < last:
        start, stop, bits = i, min(end, i + 64), np.uint64(0)
        while (i < stop) & (j < last):
            window = min(j, last - 8)
            bits |= _matches(lists, i, window) << np.uint64(i - start)
            mine, theirs = lists[min(i + 7, end - 1)], lists[window + 7]
            i, j = i + 8 * (mine <= theirs), j + 8 * (theirs <= mine)
        bits &= ~np.uint64(0) >> np.uint64(64 - (stop - start))
        while bits:
            found[count] = lists[start + np.intp(trailing_zeros(bits))]
            bits, count = bits & (bits - np.uint64(1)), count + np.uint64(1)
    return count


@parallel
def two_steps(
    indptr: Array, indices: Array, weights: Array, ends: Array, out: Array, threads: int
) -> None:
    """Add up the 3 `weights` of each pair's common neighbours. Its 2 degrees follow, the smaller
    first, and without the pair's own edge.
    """
    for thread in prange(threads):
        low, high = len(ends) * thread // threads, len(ends) * (thread + 1) // threads
        _two_steps(indptr, indices, weights, ends[low:high], out[low:high])


@inline
def _two_steps(indptr: Array, indices: Array, weights: Array, ends: Array, out: Array) -> None:
    marks, found = np.zeros(len(indptr), np.uint8), np.empty(len(indptr), np.uint32)
    marked, held, lists = -1, indices[:0], simd.pointer(indices)
    for pair in range(len(ends)):
        _prefetch(indptr, indices, ends, pair)
        u, v, count = ends[pair, 0], ends[pair, 1], np.uint64(0)
        short, long = (v, u) if indptr[u + 1] - indptr[u] > indptr[v + 1] - indptr[v] else (u, v)
        few, many = (indptr[short], indptr[short + 1]), (indptr[long], indptr[long + 1])
        least, most, linked = few[1] - few[0], many[1] - many[0], False
        for i in range(few[0], few[1]):
            linked |= lists[i] == np.int32(long)
        if not 8 <= most <= _SEARCH_RATIO * least or few[1] + 7 > len(indices):
            for i in range(few[0], few[1]):
                found[count] = lists[i]
                count += np.uint64(_holds(_neighbours(indptr, indices, long), lists[i]))
        elif marked != u and ends[min(pair + _RUN, len(ends) - 1), 0] != u:
            count = _merge(lists, few, many, found)
        else:
            if marked != u:
                for i in range(len(held)):
                    marks[np.uint32(held[i])] = 0
                marked, held = u, _neighbours(indptr, indices, u)
                for i in range(len(held)):
                    marks[np.uint32(held[i])] = 1
            for i in range(indptr[v], indptr[v + 1]):
                found[count] = lists[i]
                count += marks[np.uint32(lists[i])]
        first = second = third = 0.0
        for i in range(count):
            first, second = first + weights[found[i], 0], second + weights[found[i], 1]
            third += weights[found[i], 2]
        out[pair, 0], out[pair, 1], out[pair, 2] = first, second, third
        out[pair, 3], out[pair, 4] = least - linked, most - linked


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
