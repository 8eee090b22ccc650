"""Rows of sparse features: picking, expanding, dropping and multiplying them."""

from typing import Any

import numpy as np

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, parallel, prange, serial
from distgnn.kernels.cpu.hashing import mix


@serial
def compress(x: Array) -> tuple[Array, Array, Array]:
    """The compressed rows of a dense matrix."""
    count = np.count_nonzero(x)
    indptr = np.zeros(len(x) + 1, np.int64)
    indices, values = np.empty(count + 1, np.int32), np.empty(count + 1, x.dtype)
    end = 0
    for row in range(len(x)):
        for column in range(x.shape[1]):  # a zero is overwritten, since a branch is unpredictable
            indices[end], values[end] = column, x[row, column]
            end += x[row, column] != 0
        indptr[row + 1] = end
    return indptr, indices[:count], values[:count]


@parallel
def take(
    indptr: Array, indices: Array, values: Array, rows: Array, out: tuple[Array, Array, Array]
) -> None:
    """Fill the indices and values of `out` with these rows. Its indptr is given."""
    starts, out_indices, out_values = out
    for i in prange(len(rows)):
        first, to = indptr[rows[i]], starts[i]
        for place in range(starts[i + 1] - to):
            out_indices[to + place] = indices[first + place]
            out_values[to + place] = values[first + place]


@parallel
def expand(indptr: Array, indices: Array, values: Array, rows: Array, out: Array) -> None:
    """out = A[rows], dense."""
    for i in prange(len(rows)):
        out[i] = 0
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            out[i, indices[entry]] = values[entry]


@parallel
def add_product(
    left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], out: Array
) -> None:
    """out += A B, for compressed rows A and B."""
    (indptr, indices, values), (starts, columns, entries) = left, right
    for row in prange(len(out)):
        sums = out[row]
        for edge in range(indptr[row], indptr[row + 1]):
            source, weight = indices[edge], values[edge]
            for entry in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
                sums[np.uint32(columns[entry])] += weight * entries[entry]


@parallel
def drop(x: tuple[Array, Array, Array], mask: Any, out: Array) -> None:
    """The values of x under dropout. `mask` is as in `cpu.norm`, whose dense mask this is."""
    (indptr, indices, values), (ids, key, salts, threshold, gain) = x, mask
    for row in prange(len(ids)):
        seed = mix(ids[row] ^ key)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            kept = mix(seed + salts[np.uint32(indices[entry])]) >= threshold
            out[entry] = values[entry] * gain * kept


@parallel
def add_transposed_product(x: tuple[Array, Array, Array], g: Array, bands: int, out: Array) -> None:
    """out += xᵀ g. Each band of x's columns has one thread, and stays in its cache."""
    (indptr, indices, values), (columns, width) = x, out.shape
    for band in prange(bands):
        low, high = columns * band // bands, columns * (band + 1) // bands
        sums = simd.pointer(out)
        for row in range(len(g)):
            own = indices[indptr[row] : indptr[row + 1]]
            first = indptr[row] + np.searchsorted(own, low)
            last = indptr[row] + np.searchsorted(own, high)
            for c in range(0, width - width % 64, 64):
                part = simd.load(simd.pointer(g), row * width + c, 64, 64)
                for entry in range(np.uint64(first), np.uint64(last)):
                    at = indices[entry] * width + c
                    simd.store(
                        sums, at, simd.fma(values[entry], part, simd.load(sums, at, 64, 64)), 64
                    )
            for c in range(width - width % 64, width, 16):
                rest = simd.load(simd.pointer(g), row * width + c, 16, width - c)
                for entry in range(np.uint64(first), np.uint64(last)):
                    at = indices[entry] * width + c
                    old = simd.load(sums, at, 16, width - c)
                    simd.store(sums, at, simd.fma(values[entry], rest, old), width - c)
