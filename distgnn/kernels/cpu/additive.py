"""Sums of one-variable functions, by cubic interpolation in tables.

`grid` is (density, first): feature k has its knot j at (first + j) / density[k].
`table` is [features, knots, outputs], with outputs padded to a multiple of LANES.
`series` is (a, b, w), for Σₘ cos(aₖₘ x + bₖₘ) wₖₘ, which values beyond the table take.
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange

LANES = 8
# A block of rows meets a few features at a time, so that their tables stay in the first cache.
_ROWS, _FEATURES = 256, 4


@inline
def _weights(t: Any, real: Any) -> Any:
    """Lagrange's weights for the knots −1, 0, 1 and 2, at t in [0, 1)."""
    inner, outer = t * (t - real(1)) * real(1 / 6), (t + real(1)) * (t - real(2)) * real(0.5)
    return inner * (real(2) - t), outer * (t - real(1)), -outer * t, inner * (t + real(1))


@inline
def _slopes(t: Any, real: Any) -> Any:
    """The derivatives of those weights."""
    half = t * t * real(0.5)
    triple = half * real(3)
    return (
        t - half - real(1 / 3),
        triple - t - t - real(0.5),
        t - triple + real(1),
        half - real(1 / 6),
    )


@inline
def _blend(table: Any, at: int, step: int, weights: Any, total: Any) -> Any:
    for knot in range(4):
        total = simd.fma(weights[knot], simd.load(table, at + knot * step, LANES, LANES), total)
    return total


@parallel
def forward(x: Array, grid: Any, table: Array, series: Any, out: Array) -> None:
    """out[i] = Σₖ fₖ(x[i, k])."""
    density, first = grid
    a, b, w = series
    (rows, features), (_, knots, width) = x.shape, table.shape
    for block in prange(-(-rows // _ROWS)):
        real, values, sums = x.dtype.type, simd.pointer(table), simd.pointer(out)
        low, high = real(first + 1), real(first + knots - 2)
        out[block * _ROWS : (block + 1) * _ROWS] = 0
        for group in range(0, features, _FEATURES):
            for i in range(block * _ROWS, min(rows, (block + 1) * _ROWS)):
                for k in range(group, min(features, group + _FEATURES)):
                    place = simd.pointer(x)[i * features + k] * simd.pointer(density)[k]
                    if low <= place < high:
                        cell = np.floor(place)
                        weights = _weights(place - cell, real)
                        at = (k * knots + int(cell) - first - 1) * width
                        for c in range(0, width, LANES):
                            total = simd.load(sums, i * width + c, LANES, LANES)
                            total = _blend(values, at + c, width, weights, total)
                            simd.store(sums, i * width + c, total, LANES)
                    else:
                        for m in range(a.shape[1]):
                            wave = np.cos(np.float64(a[k, m]) * x[i, k] + b[k, m])
                            for c in range(w.shape[2]):
                                out[i, c] += wave * w[k, m, c]


@parallel
def backward(
    x: Array,
    grid: Any,
    table: Array,
    series: Any,
    grad: Array,
    x_grad: Array,
    table_grads: Array,
    w_grads: Array,
) -> None:
    """Fill x_grad, and add to `table_grads` and `w_grads`, which hold one copy for each thread."""
    density, first = grid
    a, b, w = series
    (rows, features), (_, knots, width) = x.shape, table.shape
    threads = len(table_grads)
    for thread in prange(threads):
        real, values, grads = x.dtype.type, simd.pointer(table), simd.pointer(grad)
        sums, own = simd.pointer(table_grads), thread * table.size
        low, high = real(first + 1), real(first + knots - 2)
        end = rows * (thread + 1) // threads
        for start in range(rows * thread // threads, end, _ROWS):
            for group in range(0, features, _FEATURES):
                for i in range(start, min(end, start + _ROWS)):
                    for k in range(group, min(features, group + _FEATURES)):
                        scale = simd.pointer(density)[k]
                        place = simd.pointer(x)[i * features + k] * scale
                        if low <= place < high:
                            cell = np.floor(place)
                            weights = _weights(place - cell, real)
                            slopes = _slopes(place - cell, real)
                            at = (k * knots + int(cell) - first - 1) * width
                            zero = dot = simd.zeros(values, LANES)
                            for c in range(0, width, LANES):
                                g = simd.load(grads, i * width + c, LANES, LANES)
                                dot = simd.fma(g, _blend(values, at + c, width, slopes, zero), dot)
                                for knot in range(4):
                                    to = own + at + c + knot * width
                                    old = simd.load(sums, to, LANES, LANES)
                                    simd.store(sums, to, simd.fma(weights[knot], g, old), LANES)
                            simd.pointer(x_grad)[i * features + k] = simd.total(dot) * scale
                        else:
                            slope = 0.0
                            for m in range(a.shape[1]):
                                angle = np.float64(a[k, m]) * x[i, k] + b[k, m]
                                wave, turn = np.cos(angle), -a[k, m] * np.sin(angle)
                                for c in range(w.shape[2]):
                                    w_grads[thread, k, m, c] += wave * grad[i, c]
                                    slope += turn * w[k, m, c] * grad[i, c]
                            x_grad[i, k] = slope
