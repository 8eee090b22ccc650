"""The elementwise passes around low-rank attention's products, on columns [U, T, V, Z].

Both work in place and return the column sums of their result, one row for each block of rows.
"""

import numpy as np

from distgnn.kernels.cpu.compile import Array, parallel, prange

_BLOCK = 1024


@parallel
def activate(maps: Array, bias: Array) -> Array:
    """maps = relu(maps + bias)."""
    rows, width = maps.shape
    sums = np.zeros((-(-rows // _BLOCK), width), maps.dtype)
    for block in prange(len(sums)):
        total, zero = sums[block], maps.dtype.type(0)
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            values = maps[row]
            for c in range(width):
                value = values[c] + bias[c]
                values[c] = zero if value < zero else value
                total[c] += values[c]
    return sums


@parallel
def deactivate(maps: Array, left_half: Array, offsets: Array, grad: Array) -> Array:
    """grad = ([left_half, grad's right half] + offsets) where maps > 0."""
    rows, width = maps.shape
    sums = np.zeros((-(-rows // _BLOCK), width), maps.dtype)
    for block in prange(len(sums)):
        total, zero = sums[block], maps.dtype.type(0)
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            values, given, results = maps[row], left_half[row], grad[row]
            for c in range(len(given)):
                results[c] = given[c]
            for c in range(width):
                value = results[c] + offsets[c]
                results[c] = value if values[c] > zero else zero
                total[c] += results[c]
    return sums
