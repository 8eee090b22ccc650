"""Passes of  y = dropout(max((max(x, before) − mean) scale + shift, after)).

A floor of 0 is a ReLU and a floor of −∞ is nothing, so one loop serves every arrangement.
`affine` holds the rows mean, scale and shift; `floors` is (before, after); `mask` is
(ids, key, salts, threshold, gain). Sums come back in float64, one row for each block of rows.
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, parallel, prange
from distgnn.kernels.cpu.hashing import mix

_BLOCK = 1024


@inline
def _floor(value: Any, floor: Any) -> Any:
    return floor if value < floor else value  # unlike max, this keeps NaN


@inline
def _kept(seed: Any, salt: Any, threshold: Any) -> Any:
    return mix(seed + salt) >= threshold


@parallel
def moments(x: Array, before: Any) -> Array:
    """Σ and Σ² of each column of max(x, before)."""
    rows, width = x.shape
    sums = np.zeros((-(-rows // _BLOCK), 2, width))
    for block in prange(len(sums)):
        plain, squared = sums[block, 0], sums[block, 1]
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            values = x[row]
            for c in range(width):
                value = np.float64(_floor(values[c], before))
                plain[c] += value
                squared[c] += value * value
    return sums


@parallel
def forward(x: Array, affine: Array, floors: Array, mask: Any, out: Array) -> None:
    ids, key, salts, threshold, gain = mask
    mean, scale, shift = affine[0], affine[1], affine[2]
    for row in prange(len(x)):
        before, after, zero = floors[0], floors[1], x.dtype.type(0)
        seed, values, results = mix(ids[row] ^ key), x[row], out[row]
        for c in range(len(values)):
            y = _floor((_floor(values[c], before) - mean[c]) * scale[c] + shift[c], after)
            results[c] = y * (gain if _kept(seed, salts[c], threshold) else zero)


@parallel
def backward_sums(
    x: Array, grad: Array, affine: Array, floors: Array, mask: Any, out: Array
) -> Array:
    """out = the gradient g of the affine map's result. Returns Σ g and Σ g (x − mean)."""
    ids, key, salts, threshold, gain = mask
    mean, scale, shift = affine[0], affine[1], affine[2]
    rows, width = x.shape
    sums = np.zeros((-(-rows // _BLOCK), 2, width), x.dtype)
    for block in prange(len(sums)):
        before, after, zero = floors[0], floors[1], x.dtype.type(0)
        plain, weighted = sums[block, 0], sums[block, 1]
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            seed, values, grads, results = mix(ids[row] ^ key), x[row], grad[row], out[row]
            for c in range(width):
                y = (_floor(values[c], before) - mean[c]) * scale[c] + shift[c]
                passes = _kept(seed, salts[c], threshold) & (y > after)
                results[c] = grads[c] * (gain if passes else zero)
            for c in range(width):
                plain[c] += results[c]
                weighted[c] += results[c] * (_floor(values[c], before) - mean[c])
    return sums.astype(np.float64)


@parallel
def backward_input(x: Array, affine: Array, before: Any, correction: Array, out: Array) -> None:
    """out = scale (out − correction₀ − correction₁ (x − mean)), where x passed its floor."""
    mean, scale, offset, slope = affine[0], affine[1], correction[0], correction[1]
    for row in prange(len(x)):
        values, results, zero = x[row], out[row], x.dtype.type(0)
        for c in range(len(values)):
            g = scale[c] * (results[c] - offset[c] - slope[c] * (values[c] - mean[c]))
            results[c] = g if values[c] > before else zero


@parallel
def gate(y: Array, grad: Array, gain: Any, out: Array) -> None:
    """The gradient of dropout(relu(x)), read off its result y. `out` may be `grad`."""
    for row in prange(len(y)):
        values, grads, zero = y[row], grad[row], y.dtype.type(0)
        results = out[row]
        for c in range(len(values)):
            results[c] = grads[c] * (gain if values[c] > 0 else zero)
