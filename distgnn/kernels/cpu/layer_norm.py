"""Passes of  y = dropout(max(layer_norm(max(x, before)) weight + bias, after)).

`floors` and `mask` are those of `cpu/norm.py`. `moments` has each row's mean, and 1 over its
deviation.
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.compile import Array, inline, parallel, prange
from distgnn.kernels.cpu.hashing import mix
from distgnn.kernels.population import EPSILON

_BLOCK = 256


@inline
def _floor(value: Any, floor: Any) -> Any:
    return floor if value < floor else value  # unlike max, this keeps NaN


@parallel
def forward(
    x: Array, weight: Array, bias: Array, floors: Array, mask: Any, moments: Array, out: Array
) -> None:
    (rows, width), (ids, key, salts, threshold, gain) = x.shape, mask
    for row in prange(rows):
        real, values, results = x.dtype.type, x[row], out[row]
        before, after, mean, square = floors[0], floors[1], real(0), real(0)
        for c in range(width):
            mean += _floor(values[c], before)
        mean /= real(width)
        for c in range(width):
            centred = _floor(values[c], before) - mean
            square += centred * centred
        inverse = real(1 / np.sqrt(square / width + EPSILON))
        moments[row, 0], moments[row, 1] = mean, inverse
        for c in range(width):
            normal = (_floor(values[c], before) - mean) * inverse
            results[c] = _floor(normal * weight[c] + bias[c], after)
        if threshold:
            seed = mix(ids[row] ^ key)
            for c in range(width):
                results[c] *= gain if mix(seed + salts[c]) >= threshold else real(0)


@parallel
def backward(
    x: Array,
    grad: Array,
    weight: Array,
    bias: Array,
    floors: Array,
    mask: Any,
    moments: Array,
    out: Array,
) -> Array:
    """out = the gradient of x. Returns those of the weight and the bias, for each block of rows."""
    (rows, width), (ids, key, salts, threshold, gain) = x.shape, mask
    sums = np.zeros((-(-rows // _BLOCK), 2, width), x.dtype)
    for block in prange(len(sums)):
        real, before, after = x.dtype.type, floors[0], floors[1]
        for_weight, for_bias, normal = sums[block, 0], sums[block, 1], np.empty(width, x.dtype)
        for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK)):
            values, grads, results = x[row], grad[row], out[row]
            mean, inverse, plain, weighted = moments[row, 0], moments[row, 1], real(0), real(0)
            for c in range(width):
                normal[c] = (_floor(values[c], before) - mean) * inverse
            for c in range(width):
                passed = grads[c]
                results[c] = real(0) if normal[c] * weight[c] + bias[c] <= after else passed
            if threshold:
                seed = mix(ids[row] ^ key)
                for c in range(width):
                    results[c] *= gain if mix(seed + salts[c]) >= threshold else real(0)
            for c in range(width):
                for_weight[c] += results[c] * normal[c]
                for_bias[c] += results[c]
            for c in range(width):
                plain += results[c] * weight[c]
                weighted += results[c] * weight[c] * normal[c]
            plain, weighted = plain / real(width), weighted / real(width)
            for c in range(width):
                passed = inverse * (results[c] * weight[c] - plain - normal[c] * weighted)
                results[c] = real(0) if values[c] <= before else passed
    return sums
