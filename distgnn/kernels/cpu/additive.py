"""Sums of one-variable functions, by cubic interpolation in tables.

`grid` is (density, first): feature k has its knot j at (first + j) / density[k].
`table` is [features, knots, outputs], with outputs padded to a multiple of `lanes`.
`series` is (a, b, w), for Σₘ cos(aₖₘ x + bₖₘ) wₖₘ, which values beyond the table take.

Sums stay in registers, so the loops are compiled for each number of lanes. A block of rows meets
one group of features at a time, whose tables stay in cache.
"""

from functools import cache
from typing import Any

import numpy as np

from distgnn.kernels.cpu import arithmetic, simd  # noqa: F401 (it defines + and × for vectors)
from distgnn.kernels.cpu.compile import Array, Loop, inline, parallel, prange

_ROWS, _GROUP, _TILE = 1024, 16, 128
_WEIGHTS, _PLACES = 4 * _TILE, _TILE + _GROUP
# A power of two would put all features' lists in the same sets of the cache.
_STRIDE = _ROWS + 16
_LISTS, _END = (_GROUP, _STRIDE), _ROWS
# Lagrange's weights for the knots −1, 0, 1 and 2, each in powers of the place t within its cell.
_LAGRANGE = np.array([[0, -2, 3, -1], [6, -3, -6, 3], [0, 6, 3, -3], [0, -1, 0, 1]]) / 6


def lanes_for(outputs: int) -> int:
    """The width of equal tiles that cover the outputs: a multiple of 8, and at most 64."""
    tiles = -(-outputs // 64)
    return -(-outputs // (8 * tiles)) * 8


@inline
def _gather(x: Array, top: int, rows: int, group: int, count: int, density: Any, out: Any) -> None:
    """Pack a tile of x, in units of knots, so that one loop of whole vectors can locate it."""
    features, scale = x.shape[1], simd.load(simd.pointer(density), group, _GROUP, count)
    for row in range(rows):
        at = (top + row) * features + group
        simd.prefetch(simd.pointer(x), at + 2 * rows * features)
        simd.store(out, row * count, simd.load(simd.pointer(x), at, _GROUP, count) * scale, _GROUP)


@inline
def _locate(place: Any, first: int, knots: int, real: Any) -> Any:
    """The first of a value's four knots, its place t in the cell, and whether the table has it."""
    low, high = real(first + 1), real(first + knots - 2)
    inside = (low <= place) & (place < high)
    place = place if inside else low
    cell = np.floor(place)
    return np.int32(cell - low), place - cell, inside


@inline
def _weights(t: Any, inside: bool, real: Any) -> Any:
    """Lagrange's weights. Beyond the table all are zero."""
    one, on = real(1), real(1) if inside else real(0)
    inner, outer = on * t * (t - one) * real(1 / 6), on * (t + one) * (t - real(2)) * real(0.5)
    return inner * (real(2) - t), outer * (t - one), -outer * t, inner * (t + one)


@inline
def _slopes(t: Any, scale: Any, real: Any) -> Any:
    """The slopes of Lagrange's weights."""
    half, third = t * t * real(0.5), real(1 / 3)
    inner = scale * (half * real(3) - t - t - real(0.5)), scale * (t - half * real(3) + real(1))
    return scale * (t - half - third), inner[0], inner[1], scale * (half - real(1 / 6))


@cache
def forward(lanes: int, width: int) -> Loop:
    def interpolate(x: Array, grid: Any, table: Array, out: Array, threads: int) -> None:
        """out[i] = Σₖ fₖ(x[i, k]), over the values that lie within the table."""
        (density, first), (rows, features), knots = grid, x.shape, table.shape[1]
        for thread in prange(threads):
            real, values, sums = x.dtype.type, simd.pointer(table), simd.pointer(out)
            cells, weights = simd.scratch(np.int32, _TILE), simd.scratch(x.dtype.type, _WEIGHTS)
            places, last = simd.scratch(x.dtype.type, _PLACES), rows * (thread + 1) // threads
            for start in range(rows * thread // threads, last, _ROWS):
                end = min(last, start + _ROWS)
                for group in range(0, features, _GROUP):
                    count = min(_GROUP, features - group)
                    for top in range(start, end, _TILE // count):
                        tall = min(_TILE // count, end - top)
                        _gather(x, top, tall, group, count, density, places)
                        _weigh(places, first, knots, real, cells, weights)
                        for c in range(0, width, lanes):
                            for row in range(tall):
                                to, total = (top + row) * width + c, simd.zeros(values, lanes)
                                if group:
                                    total = simd.load(sums, to, lanes, lanes)
                                for j in range(count):
                                    v = row * count + j
                                    at = ((group + j) * knots + cells[v]) * width + c
                                    term = simd.zeros(values, lanes)  # so that none waits in turn
                                    for knot in range(4):
                                        line = simd.load(values, at + knot * width, lanes, lanes)
                                        term = simd.fma(weights[v + knot * _TILE], line, term)
                                    total = total + term
                                simd.store(sums, to, total, lanes)

    return parallel(interpolate)


@inline
def _weigh(places: Any, first: int, knots: int, real: Any, cells: Any, weights: Any) -> None:
    for v in range(_TILE):
        cells[v], t, inside = _locate(places[v], first, knots, real)
        each = _weights(t, inside, real)
        for knot in range(4):
            weights[v + knot * _TILE] = each[knot]


@inline
def _link(x: Array, start: int, end: int, group: int, grid: Any, lists: Any) -> None:
    """List a block's rows by cell, for a group of features. The last cell takes those beyond."""
    (density, first), (heads, nexts, ts), real = grid, lists, x.dtype.type
    cells, places = simd.scratch(np.int32, _TILE), simd.scratch(x.dtype.type, _PLACES)
    count, knots = min(_GROUP, x.shape[1] - group), heads.shape[1]
    heads[:count] = _END
    firsts, after, within = simd.pointer(heads), simd.pointer(nexts), simd.pointer(ts)
    for top in range(start, end, _TILE // count):
        tall = min(_TILE // count, end - top)
        _gather(x, top, tall, group, count, density, places)
        for v in range(_TILE):
            cell, places[v], inside = _locate(places[v], first, knots, real)
            cells[v] = cell if inside else np.int32(knots - 1)
        for row in range(top - start, top - start + tall):
            for j in range(count):
                v, to = (row - top + start) * count + j, j * _STRIDE + row
                head = j * knots + cells[v]
                after[to], within[to], firsts[head] = firsts[head], places[v], row


@inline
def _visit(
    head: Any, lists: Any, grads: Any, tables: Any, lagrange: Array, lanes: int, width: int
) -> None:
    """The backward pass for one cell's rows and `lanes` of the outputs.

    Adding to four knots for each value is bound by the stores, so only the rows' moments Σ tᵖ grad
    go to the knots. The two loops are apart so that each one's vectors fit in the registers.
    """
    (nexts, ts, slopes), (grad, start, sloped), (values, sums, at) = lists, grads, tables
    m0 = m1 = m2 = m3 = c1 = c2 = c3 = simd.zeros(values, lanes)
    row = head
    while row != _END:
        t, g, row = ts[row], simd.load(grad, start + row * width, lanes, lanes), nexts[row]
        for line in range(0, lanes, 16):
            simd.prefetch(grad, start + nexts[row] * width + line)
        m0, m1 = m0 + g, simd.fma(t, g, m1)
        m2, m3 = simd.fma(t * t, g, m2), simd.fma(t * t * t, g, m3)
    for knot in range(4):
        to, powers = at + knot * width, lagrange[knot]
        total = simd.fma(powers[0], m0, simd.load(sums, to, lanes, lanes))
        total = simd.fma(powers[2], m2, simd.fma(powers[1], m1, total))
        simd.store(sums, to, simd.fma(powers[3], m3, total), lanes)
    if not sloped:
        return
    for knot in range(4):
        value, powers = simd.load(values, at + knot * width, lanes, lanes), lagrange[knot]
        c1, c2 = simd.fma(powers[1], value, c1), simd.fma(2 * powers[2], value, c2)
        c3 = simd.fma(3 * powers[3], value, c3)
    row = head
    while row != _END:
        t, g = ts[row], simd.load(grad, start + row * width, lanes, lanes)
        slopes[row] += simd.total(g * simd.fma(t, simd.fma(t, c3, c2), c1))
        row = nexts[row]


@cache
def backward(lanes: int, width: int) -> Loop:
    def spread(
        x: Array,
        grid: Any,
        table: Array,
        grad: Array,
        x_grad: Array,
        table_grads: Array,
        sloped: bool,
    ) -> None:
        """Add to `table_grads`, which holds one copy for each thread. If `sloped`, fill x_grad."""
        (density, first), (rows, features), knots = grid, x.shape, table.shape[1]
        threads, lagrange = len(table_grads), _LAGRANGE.astype(x.dtype)
        for thread in prange(threads):
            heads, nexts = np.empty((_GROUP, knots), np.uint16), np.zeros(_LISTS, np.uint16)
            ts, slopes = np.empty(_LISTS, x.dtype), np.zeros(_LISTS, x.dtype)
            values, sums = simd.pointer(table), simd.pointer(table_grads[thread])
            last = rows * (thread + 1) // threads
            for start in range(rows * thread // threads, last, _ROWS):
                end = min(last, start + _ROWS)
                for group in range(0, features, _GROUP):
                    _link(x, start, end, group, (density, first), (heads, nexts, ts))
                    count = min(_GROUP, features - group)
                    for j in range(count):
                        own = simd.pointer(nexts[j]), simd.pointer(ts[j]), simd.pointer(slopes[j])
                        for cell in range(knots - 3):
                            for c in range(0, width if heads[j, cell] != _END else 0, lanes):
                                grads = simd.pointer(grad), start * width + c, sloped
                                tables = values, sums, ((group + j) * knots + cell) * width + c
                                _visit(heads[j, cell], own, grads, tables, lagrange, lanes, width)
                    if sloped:
                        _unlist(slopes, density[group : group + count], start, end, group, x_grad)

    return parallel(spread)


@inline
def _unlist(slopes: Array, density: Array, start: int, end: int, group: int, out: Array) -> None:
    """Move the slopes to their rows, and leave zeros."""
    given, results, features = simd.pointer(slopes), simd.pointer(out), out.shape[1]
    for row in range(end - start):
        to = (start + row) * features + group
        simd.prefetch(results, to + 16 * features)
        for j in range(len(density)):
            results[to + j] = given[j * _STRIDE + row] * density[j]
    slopes[: len(density), : end - start] = 0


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
        for entry in range(indptr[i], indptr[i + 1]):
            k = indices[entry]
            cell, t, inside = _locate(values[entry] * density[k], first, knots, real)
            weights = _weights(t, inside, real)
            for c in range(0, outputs, 8):
                at, to = (k * knots + cell) * table.shape[2] + c, i * outputs + c
                total = simd.load(simd.pointer(out), to, 8, outputs - c)
                for knot in range(4):
                    row = simd.load(simd.pointer(table), at + knot * table.shape[2], 8, 8)
                    total = simd.fma(weights[knot], row, total)
                simd.store(simd.pointer(out), to, total, outputs - c)
            if not inside:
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
        sums = simd.pointer(table_grad)
        low, high = features * thread // threads, features * (thread + 1) // threads
        for i in range(len(grad)):
            for entry in range(indptr[i], indptr[i + 1]):
                k = indices[entry]
                if k < low or k >= high:
                    continue
                cell, t, inside = _locate(values[entry] * density[k], first, knots, real)
                weights, slopes = _weights(t, inside, real), _slopes(t, inside * density[k], real)
                for c in range(0, outputs, 8):
                    g = simd.load(simd.pointer(grad), i * outputs + c, 8, outputs - c)
                    zero = slope = simd.zeros(sums, 8)
                    for knot in range(4):
                        at = (k * knots + cell + knot) * width + c
                        row = simd.load(simd.pointer(table), at, 8, 8)
                        slope = simd.fma(slopes[knot], row, slope)
                        new = simd.fma(weights[knot], g, simd.load(sums, at, 8, 8))
                        simd.store(sums, at, new, 8)
                    x_grad[entry] += simd.total(simd.fma(g, slope, zero))
                if not inside:
                    for m in range(a.shape[1]):
                        angle = np.float64(a[k, m]) * values[entry] + b[k, m]
                        wave, turn = np.cos(angle), -a[k, m] * np.sin(angle)
                        for c in range(outputs):
                            w_grad[k, m, c] += wave * grad[i, c]
                            x_grad[entry] += turn * w[k, m, c] * grad[i, c]
