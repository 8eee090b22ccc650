"""Mixing rows of tables, and polynomials of each column of the mixture.

`u` is a run of mixed rows, whose width is a multiple of `LANES`. A value is near if t = u × unit
lies within ±1. `powers` is [width / LANES, outputs, DEGREE, LANES]: the coefficients of t to t⁵.
A sparse table is (indptr, indices, values).
"""

from typing import Any

import numpy as np

from distgnn.kernels.cpu.arithmetic import filled, where_positive
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange, serial
from distgnn.kernels.cpu.simd import fma, load, pointer, prefetch, store, total, zeros

DEGREE, LANES = 5, 32
_HALF, _ROWS, _COLUMNS = 16, 16, 512


@parallel
def add_dense(table: Array, rows: Array, weights: Array, u: Array) -> None:
    """u += weights × table[rows]"""
    for i in prange(len(u)):
        given, sums, weight = table[rows[i]], u[i], weights[i]
        for k in range(len(given)):
            sums[k] += weight * given[k]


@parallel
def add_sparse(table: Any, rows: Array, weights: Array, u: Array) -> None:
    indptr, indices, values = table
    for i in prange(len(u)):
        sums, weight = u[i], weights[i]
        for entry in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            sums[np.uint32(indices[entry])] += weight * values[entry]


@parallel
def dot_dense(table: Array, rows: Array, u: Array, out: Array) -> None:
    """out[i] = table[rows[i]] · u[i]"""
    for i in prange(len(u)):
        given, other, result = table[rows[i]], u[i], u.dtype.type(0)
        for k in range(len(given)):
            result += given[k] * other[k]
        out[i] = result


@parallel
def dot_sparse(table: Any, rows: Array, u: Array, out: Array) -> None:
    indptr, indices, values = table
    for i in prange(len(u)):
        other, result = u[i], u.dtype.type(0)
        for entry in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            result += values[entry] * other[np.uint32(indices[entry])]
        out[i] = result


@parallel
def take_far(u: Array, unit: Array, counts: Array, columns: Array, values: Array) -> None:
    """Move each row's far values to the front of its row of `values`, leaving 0 behind."""
    width = u.shape[1]
    for i in prange(len(u)):
        count, one = 0, filled(zeros(pointer(u), LANES), 1)
        for first in range(0, width, LANES):
            t = load(pointer(u), i * width + first, LANES, LANES)
            t = t * load(pointer(unit), first, LANES, LANES)
            if total(where_positive(t * t - one, one)) != 0:
                for k in range(first, first + LANES):  # a near value is overwritten
                    value = u[i, k]
                    far = abs(value * unit[k]) > 1
                    columns[i, count], values[i, count] = k, value
                    u[i, k] = 0 if far else value
                    count += far
        counts[i] = count


@serial
def fronts(rows: Array, counts: Array) -> Array:
    """Join the first `counts` values of each row."""
    out, end = np.empty(counts.sum(), rows.dtype), 0
    for i in range(len(counts)):
        for k in range(counts[i]):
            out[end + k] = rows[i, k]
        end += counts[i]
    return out


@serial
def put(indptr: Array, indices: Array, values: Array, u: Array) -> None:
    for i in range(len(u)):
        for entry in range(indptr[i], indptr[i + 1]):
            u[i, indices[entry]] = values[entry]


@parallel
def polynomials(u: Array, unit: Array, powers: Array, out: Array) -> None:
    """out[i] = the sum of every column's polynomial at t[i]."""
    (rows, width), outputs = u.shape, out.shape[1]
    for block in prange(-(-rows // _ROWS)):
        top, count = block * _ROWS, min(_ROWS, rows - block * _ROWS)
        ts, sums = np.empty((_ROWS, LANES), u.dtype), np.zeros((outputs, _ROWS, LANES), u.dtype)
        for first in range(0, width, LANES):
            scale = load(pointer(unit), first, LANES, LANES)
            for i in range(count):
                at = (top + i) * width + first
                prefetch(pointer(u), at + 2 * LANES)
                prefetch(pointer(u), at + 2 * LANES + _HALF)
                store(pointer(ts), i * LANES, load(pointer(u), at, LANES, LANES) * scale, LANES)
            for c in range(outputs):
                at, given = (first * outputs + c * LANES) * DEGREE, pointer(powers)
                p1, p2 = load(given, at, LANES, LANES), load(given, at + LANES, LANES, LANES)
                p3 = load(given, at + 2 * LANES, LANES, LANES)
                p4 = load(given, at + 3 * LANES, LANES, LANES)
                p5 = load(given, at + 4 * LANES, LANES, LANES)
                for i in range(count):
                    t, to = load(pointer(ts), i * LANES, LANES, LANES), (c * _ROWS + i) * LANES
                    over_t = fma(t, fma(t, fma(t, fma(t, p5, p4), p3), p2), p1)
                    old = load(pointer(sums), to, LANES, LANES)
                    store(pointer(sums), to, fma(t, over_t, old), LANES)
        for i in range(count):
            for c in range(outputs):
                out[top + i, c] = sums[c, i].sum()


@inline
def _half(base: Any, at: int) -> Any:
    return load(base, at, _HALF, _HALF)


@inline
def _add(base: Any, at: int, vector: Any) -> None:
    store(base, at, _half(base, at) + vector, _HALF)


@parallel
def polynomials_backward(u: Array, unit: Array, powers: Array, grad: Array, sums: Array) -> None:
    """Replace u by its gradient, and add that of `powers` to `sums`. Threads share out columns."""
    (rows, width), outputs = u.shape, grad.shape[1]
    for block in prange(-(-width // _COLUMNS)):
        ts, slopes = np.empty(rows * _HALF, u.dtype), np.empty(rows * _HALF, u.dtype)
        us, given, grads, to = pointer(u), pointer(powers), pointer(grad), pointer(sums)
        for first in range(block * _COLUMNS, min(width, (block + 1) * _COLUMNS), _HALF):
            scale, zero = _half(pointer(unit), first), zeros(us, _HALF)
            for i in range(rows):
                prefetch(us, i * width + first + 2 * _HALF)
                store(pointer(ts), i * _HALF, _half(us, i * width + first) * scale, _HALF)
                store(pointer(slopes), i * _HALF, zero, _HALF)
            for c in range(outputs):
                at = (first // LANES * outputs + c) * DEGREE * LANES + first % LANES
                d0, d1 = _half(given, at), fma(2, _half(given, at + LANES), zero)
                d2 = fma(3, _half(given, at + 2 * LANES), zero)
                d3 = fma(4, _half(given, at + 3 * LANES), zero)
                d4 = fma(5, _half(given, at + 4 * LANES), zero)
                s1 = s2 = s3 = s4 = s5 = zero
                for i in range(rows):
                    t, g = _half(pointer(ts), i * _HALF), filled(zero, grads[i * outputs + c])
                    slope = fma(t, fma(t, fma(t, fma(t, d4, d3), d2), d1), d0)
                    store(
                        pointer(slopes),
                        i * _HALF,
                        fma(g, slope, _half(pointer(slopes), i * _HALF)),
                        _HALF,
                    )
                    square, odd = t * t, g * t
                    cube = odd * square
                    s1, s2, s3 = s1 + odd, fma(odd, t, s2), s3 + cube
                    s4, s5 = fma(cube, t, s4), fma(cube, square, s5)
                for power, part in enumerate((s1, s2, s3, s4, s5)):
                    _add(to, at + power * LANES, part)
            for i in range(rows):
                store(us, i * width + first, _half(pointer(slopes), i * _HALF) * scale, _HALF)
