"""Loops over pairs of nodes. `ends` is [pairs, 2]; neighbour lists are sorted."""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, parallel, prange

# A list this many times longer than its partner is searched rather than read through.
_SEARCH_RATIO = 32


@parallel
def multiply(x: Array, ends: Array, out: Array) -> None:
    for pair in prange(len(ends)):
        left, right, results = x[ends[pair, 0]], x[ends[pair, 1]], out[pair]
        for c in range(len(results)):
            results[c] = left[c] * right[c]


@parallel
def multiply_backward(x: Array, ends: Array, grad: Array, out: Array, threads: int) -> None:
    """Add to `out`. Each thread writes to rows of its own, so none needs a lock."""
    for thread in prange(threads):
        low, high = len(x) * thread // threads, len(x) * (thread + 1) // threads
        for pair in range(len(ends)):
            for side in range(2):
                if low <= ends[pair, side] < high:
                    other, grads, results = (
                        x[ends[pair, 1 - side]],
                        grad[pair],
                        out[ends[pair, side]],
                    )
                    for c in range(len(results)):
                        results[c] += grads[c] * other[c]


@inline
def count_below(nodes: Array, node: Any) -> int:
    """Count the sorted nodes below `node`."""
    low, high = 0, len(nodes)
    while low < high:
        middle = (low + high) >> 1
        if nodes[np.uint64(middle)] < node:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _find(indices: Array, first: int, last: int, node: Any) -> int:
    """Where `node` is in indices[first:last], or −1."""
    place = first + count_below(indices[first:last], node)
    return place if place < last and indices[place] == node else -1


@parallel
def find_edges(indptr: Array, indices: Array, ends: Array) -> Array:
    """Each pair's place in `indices`, or −1 if it is not an edge."""
    places = np.empty(len(ends), np.int64)
    for pair in prange(len(ends)):
        places[pair] = _find(
            indices, indptr[ends[pair, 0]], indptr[ends[pair, 0] + 1], ends[pair, 1]
        )
    return places


@parallel
def intersect(
    indptr: Array,
    indices: Array,
    hidden: Array,
    ends: Array,
    room: Array,
    found: Array,
    threads: int,
) -> Array:
    """Write each pair's common neighbours to `found`, from `room[pair]` on. Returns their counts.

    The first end has the shorter list, and `room` leaves one spare place beyond its length.
    Marking that list and reading the other has no dependent loads or branches, unlike a merge.
    """
    counts = np.empty(len(ends), np.int64)
    for thread in prange(threads):
        marks, hiding = np.zeros(len(indptr), np.uint8), len(hidden) > 0
        for pair in range(len(ends) * thread // threads, len(ends) * (thread + 1) // threads):
            short, long, at = ends[pair, 0], ends[pair, 1], np.uint64(room[pair])
            few, many = (
                indices[indptr[short] : indptr[short + 1]],
                indices[indptr[long] : indptr[long + 1]],
            )
            if len(many) > _SEARCH_RATIO * len(few):
                for i in range(len(few)):
                    place = _find(indices, indptr[long], indptr[long + 1], few[i])
                    if place >= 0 and not (hiding and (hidden[place] or hidden[indptr[short] + i])):
                        found[at] = few[i]
                        at += np.uint64(1)
            else:
                for i in range(len(few)):
                    marks[np.uint32(few[i])] = not (hiding and hidden[indptr[short] + i])
                for i in range(len(many)):
                    found[at] = many[i]
                    if not (hiding and hidden[indptr[long] + i]):
                        at += marks[np.uint32(many[i])]
                for i in range(len(few)):
                    marks[np.uint32(few[i])] = 0
            counts[pair] = np.int64(at) - room[pair]
    return counts


@parallel
def compact(found: Array, room: Array, starts: Array) -> Array:
    packed = np.empty(starts[-1], found.dtype)
    for pair in prange(len(starts) - 1):
        for i in range(starts[pair + 1] - starts[pair]):
            packed[starts[pair] + i] = found[room[pair] + i]
    return packed
