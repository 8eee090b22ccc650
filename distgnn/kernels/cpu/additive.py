"""Sums of one-variable functions, by cubic interpolation in tables.

`grid` is (density, first): feature k has its knot j at (first + j) / density[k].
`table` is [features, knots, outputs], with outputs padded to a multiple of `lanes`.
`series` is (a, b, w), for Σₘ cos(aₖₘ x + bₖₘ) wₖₘ, which values beyond the table take.

A row's outputs stay in registers while it meets a group of features, so the loops are compiled
for each number of lanes. A block of rows meets one group at a time, whose tables stay in cache.
"""

from functools import cache
from typing import Any

import numpy as np

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, Loop, inline, parallel, prange

_ROWS, _GROUP, _NARROW = 512, 64, 16
_WEIGHTS = 8 * _GROUP


def lanes_for(outputs: int) -> int:
    """The width of equal tiles that cover the outputs: a multiple of 8, and at most 64."""
    tiles = -(-outputs // 64)
    return -(-outputs // (8 * tiles)) * 8


def _group_for(lanes: int) -> int:
    """Narrow tables are small, and there a longer group lets `_locate` run on whole vectors."""
    return _GROUP if lanes <= _NARROW else 8


@inline
def _locate(x: Any, at: int, group: int, count: int, span: Any, real: Any, out: Any) -> None:
    """For `count` values: the first of each one's four knots, with Lagrange's weights for them
    and those weights' slopes. Beyond the table all are zero.
    """
    (density, first, knots, features), (cells, weights) = span, out
    for line in range((count + 15) >> 4):
        simd.prefetch(x, at + 4 * features + 16 * line)
    low, high, one, zero = real(first + 1), real(first + knots - 2), real(1), real(0)
    for j in range(count):
        place = x[at + j] * density[group + j]
        inside = (low <= place) & (place < high)
        place = place if inside else low
        cell = np.floor(place)
        t, on = place - cell, one if inside else zero
        cells[j] = np.int32(cell - low)
        inner, outer = on * t * (t - one) * real(1 / 6), on * (t + one) * (t - real(2)) * real(0.5)
        weights[j] = inner * (real(2) - t)
        weights[j + _GROUP] = outer * (t - one)
        weights[j + 2 * _GROUP] = -outer * t
        weights[j + 3 * _GROUP] = inner * (t + one)
        half, on = t * t * real(0.5), on * density[group + j]
        weights[j + 4 * _GROUP] = on * (t - half - real(1 / 3))
        weights[j + 5 * _GROUP] = on * (half * real(3) - t - t - real(0.5))
        weights[j + 6 * _GROUP] = on * (t - half * real(3) + one)
        weights[j + 7 * _GROUP] = on * (half - real(1 / 6))


@cache
def forward(lanes: int) -> Loop:
    step = _group_for(lanes)

    def interpolate(x: Array, grid: Any, table: Array, out: Array) -> None:
        """out[i] = Σₖ fₖ(x[i, k]), over the values that lie within the table."""
        density, first = grid
        (rows, features), (_, knots, width) = x.shape, table.shape
        for block in prange(-(-rows // _ROWS)):
            cells, weights = simd.scratch(np.int32, _GROUP), simd.scratch(x.dtype.type, _WEIGHTS)
            span, real = (simd.pointer(density), first, knots, features), x.dtype.type
            xs, values, sums = simd.pointer(x), simd.pointer(table), simd.pointer(out)
            for group in range(0, features, step):
                count = min(step, features - group)
                for i in range(block * _ROWS, min(rows, (block + 1) * _ROWS)):
                    at = i * features + group
                    _locate(xs, at, group, count, span, real, (cells, weights))
                    for c in range(0, width, lanes):
                        zero = total = simd.zeros(values, lanes)
                        if group:
                            total = simd.load(sums, i * width + c, lanes, lanes)
                        for j in range(count):
                            at = ((group + j) * knots + cells[j]) * width + c
                            # A narrow sum would wait for each of its four steps in turn.
                            term = zero if lanes <= _NARROW else total
                            for knot in range(4):
                                row = simd.load(values, at + knot * width, lanes, lanes)
                                term = simd.fma(weights[j + knot * _GROUP], row, term)
                            total = simd.fma(real(1), term, total) if lanes <= _NARROW else term
                        simd.store(sums, i * width + c, total, lanes)

    return parallel(interpolate)


@cache
def backward(lanes: int) -> Loop:
    step = _group_for(lanes)

    def spread(
        x: Array, grid: Any, table: Array, grad: Array, x_grad: Array, table_grads: Array
    ) -> None:
        """Fill x_grad, and add to `table_grads`, which holds one copy for each thread."""
        density, first = grid
        (rows, features), (_, knots, width) = x.shape, table.shape
        threads = len(table_grads)
        for thread in prange(threads):
            cells, weights = simd.scratch(np.int32, _GROUP), simd.scratch(x.dtype.type, _WEIGHTS)
            span, real = (simd.pointer(density), first, knots, features), x.dtype.type
            xs, values, sums = simd.pointer(x), simd.pointer(table), simd.pointer(table_grads)
            own, end = thread * table.size, rows * (thread + 1) // threads
            for start in range(rows * thread // threads, end, _ROWS):
                x_grad[start : min(end, start + _ROWS)] = 0
                for group in range(0, features, step):
                    count = min(step, features - group)
                    for i in range(start, min(end, start + _ROWS)):
                        at, slopes = i * features + group, x_grad[i, group:]
                        _locate(xs, at, group, count, span, real, (cells, weights))
                        for c in range(0, width, lanes):
                            g = simd.load(simd.pointer(grad), i * width + c, lanes, lanes)
                            for j in range(count):
                                at = ((group + j) * knots + cells[j]) * width + c
                                zero = slope = simd.zeros(values, lanes)
                                for knot in range(4):
                                    row = simd.load(values, at + knot * width, lanes, lanes)
                                    slope = simd.fma(weights[j + (4 + knot) * _GROUP], row, slope)
                                slopes[j] += simd.total(simd.fma(g, slope, zero))
                            for j in range(count):
                                at = own + ((group + j) * knots + cells[j]) * width + c
                                for knot in range(4):
                                    old = simd.load(sums, at + knot * width, lanes, lanes)
                                    new = simd.fma(weights[j + knot * _GROUP], g, old)
                                    simd.store(sums, at + knot * width, new, lanes)

    return parallel(spread)


@inline
def _beyond(value: Any, density: Any, first: int, knots: int) -> Any:
    return not first + 1 <= value * density < first + knots - 2


@parallel
def forward_beyond(x: Array, grid: Any, knots: int, series: Any, out: Array) -> None:
    """Add the terms of the values that lie beyond the table."""
    (density, first), (a, b, w) = grid, series
    for i in prange(len(x)):
        for k in range(x.shape[1]):
            if _beyond(x[i, k], density[k], first, knots):
                for m in range(a.shape[1]):
                    wave = np.cos(np.float64(a[k, m]) * x[i, k] + b[k, m])
                    for c in range(w.shape[2]):
                        out[i, c] += wave * w[k, m, c]


@parallel
def backward_beyond(
    x: Array, grid: Any, knots: int, series: Any, grad: Array, x_grad: Array, w_grad: Array
) -> None:
    (density, first), (a, b, w) = grid, series
    for k in prange(x.shape[1]):
        for i in range(len(x)):
            if _beyond(x[i, k], density[k], first, knots):
                for m in range(a.shape[1]):
                    angle = np.float64(a[k, m]) * x[i, k] + b[k, m]
                    wave, turn, along = np.cos(angle), -a[k, m] * np.sin(angle), 0.0
                    for c in range(w.shape[2]):
                        w_grad[k, m, c] += wave * grad[i, c]
                        along += w[k, m, c] * grad[i, c]
                    x_grad[i, k] += turn * along


@parallel
def forward_entries(x: Any, grid: Any, table: Array, series: Any, out: Array) -> None:
    """out[i] += Σ fₖ(x[i, k]) over the entries of x, which is (indptr, indices, values)."""
    (indptr, indices, values), (density, first), (a, b, w) = x, grid, series
    knots, outputs, real = table.shape[1], out.shape[1], values.dtype.type
    for i in prange(len(out)):
        cells, weights = simd.scratch(np.int32, _GROUP), simd.scratch(values.dtype.type, _WEIGHTS)
        span = simd.pointer(density), first, knots, 0
        for entry in range(indptr[i], indptr[i + 1]):
            k = indices[entry]
            _locate(simd.pointer(values), entry, k, 1, span, real, (cells, weights))
            for c in range(0, outputs, 8):
                at, to = (k * knots + cells[0]) * table.shape[2] + c, i * outputs + c
                total = simd.load(simd.pointer(out), to, 8, outputs - c)
                for knot in range(4):
                    row = simd.load(simd.pointer(table), at + knot * table.shape[2], 8, 8)
                    total = simd.fma(weights[knot * _GROUP], row, total)
                simd.store(simd.pointer(out), to, total, outputs - c)
            if _beyond(values[entry], density[k], first, knots):
                for m in range(a.shape[1]):
                    wave = np.cos(np.float64(a[k, m]) * values[entry] + b[k, m])
                    for c in range(outputs):
                        out[i, c] += wave * w[k, m, c]


@parallel
def backward_entries(
    x: Any, grid: Any, table: Array, series: Any, grad: Array, grads: Any, threads: int
) -> None:
    """Add to `grads`, of x's values, the table and w. Each thread takes a range of features."""
    (indptr, indices, values), (density, first), (a, b, w) = x, grid, series
    (features, knots, width), outputs, real = table.shape, grad.shape[1], values.dtype.type
    x_grad, table_grad, w_grad = grads
    for thread in prange(threads):
        cells, weights = simd.scratch(np.int32, _GROUP), simd.scratch(values.dtype.type, _WEIGHTS)
        span, sums = (simd.pointer(density), first, knots, 0), simd.pointer(table_grad)
        low, high = features * thread // threads, features * (thread + 1) // threads
        for i in range(len(grad)):
            for entry in range(indptr[i], indptr[i + 1]):
                k = indices[entry]
                if k < low or k >= high:
                    continue
                _locate(simd.pointer(values), entry, k, 1, span, real, (cells, weights))
                for c in range(0, outputs, 8):
                    g = simd.load(simd.pointer(grad), i * outputs + c, 8, outputs - c)
                    zero = slope = simd.zeros(sums, 8)
                    for knot in range(4):
                        at = (k * knots + cells[0] + knot) * width + c
                        row = simd.load(simd.pointer(table), at, 8, 8)
                        slope = simd.fma(weights[(4 + knot) * _GROUP], row, slope)
                        new = simd.fma(weights[knot * _GROUP], g, simd.load(sums, at, 8, 8))
                        simd.store(sums, at, new, 8)
                    x_grad[entry] += simd.total(simd.fma(g, slope, zero))
                if _beyond(values[entry], density[k], first, knots):
                    for m in range(a.shape[1]):
                        angle = np.float64(a[k, m]) * values[entry] + b[k, m]
                        wave, turn = np.cos(angle), -a[k, m] * np.sin(angle)
                        for c in range(outputs):
                            w_grad[k, m, c] += wave * grad[i, c]
                            x_grad[entry] += turn * w[k, m, c] * grad[i, c]
