"""GAT's work on each edge. `lists` is (indptr, sources, shares), as in `EdgeLists`.

A row of `maps` holds a node's values, head by head, then each head's score for it as a source, and
then as a target. Every target has a self-loop.
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.compile import Array, parallel, prange
from distgnn.kernels.cpu.simd import fma, load, pointer, store, total, zeros

SLOPE = 0.2
_LANES = 16


@parallel
def forward(lists: Any, maps: Array, weights: Array, out: Array) -> None:
    """Fill `weights` [edges, heads] with the softmax, and `out` with the weighted sums."""
    indptr, ends, shares = lists
    heads, width, step = weights.shape[1], out.shape[1], maps.shape[1]
    each, slope = width // heads, maps.dtype.type(SLOPE)
    for thread in prange(len(shares)):
        values = pointer(maps)
        for row in range(shares[thread, 0], shares[thread, 1]):
            first, last = indptr[row], indptr[row + 1]
            for head in range(heads):
                own, top = values[row * step + width + heads + head], maps.dtype.type(-np.inf)
                for edge in range(first, last):
                    score = own + values[ends[edge] * step + width + head]
                    weights[edge, head] = score = max(score, score * slope)
                    top = max(top, score)
                mass = maps.dtype.type(0)
                for edge in range(first, last):
                    weights[edge, head] = np.exp(weights[edge, head] - top)
                    mass += weights[edge, head]
                for edge in range(first, last):
                    weights[edge, head] /= mass
                for c in range(head * each, (head + 1) * each, _LANES):
                    count, mixed = (head + 1) * each - c, zeros(values, _LANES)
                    for edge in range(first, last):
                        value = load(values, ends[edge] * step + c, _LANES, count)
                        mixed = fma(weights[edge, head], value, mixed)
                    store(pointer(out), row * width + c, mixed, count)


@parallel
def backward(lists: Any, maps: Array, weights: Array, grad: Array, windows: Array) -> None:
    """Add the gradient of `maps` to `windows`."""
    indptr, ends, shares = lists
    heads, width, step = weights.shape[1], grad.shape[1], maps.shape[1]
    each, slope = width // heads, maps.dtype.type(SLOPE)
    for thread in prange(len(shares)):
        values, sums, shift = pointer(maps), pointer(windows), shares[thread, 4]
        pulls = np.empty(len(maps) + 1, maps.dtype)
        for row in range(shares[thread, 0], shares[thread, 1]):
            first, last = indptr[row], indptr[row + 1]
            for head in range(heads):
                mean = maps.dtype.type(0)
                for edge in range(first, last):
                    weight, along = weights[edge, head], zeros(values, _LANES)
                    for c in range(head * each, (head + 1) * each, _LANES):
                        count, at = (head + 1) * each - c, ends[edge] * step + c
                        g, to = load(pointer(grad), row * width + c, _LANES, count), shift * step
                        along = fma(g, load(values, at, _LANES, count), along)
                        before = load(sums, at + to, _LANES, count)
                        store(sums, at + to, fma(weight, g, before), count)
                    pulls[edge - first] = total(along)
                    mean += weight * pulls[edge - first]
                own = values[row * step + width + heads + head]
                for edge in range(first, last):
                    change = weights[edge, head] * (pulls[edge - first] - mean)
                    if own + values[ends[edge] * step + width + head] <= 0:
                        change *= slope
                    windows[ends[edge] + shift, width + head] += change
                    windows[row + shift, width + heads + head] += change
