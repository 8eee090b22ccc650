"""Dense float32 products with one very long side, for AVX2 processors that MKL serves badly.

Both keep a tile of 6 × 16 sums in twelve registers. A matrix is given as a flat array with the
distance between its rows, so that a range of columns needs no copy.
"""

from typing import Any

from distgnn.kernels.cpu import simd
from distgnn.kernels.cpu.compile import Array, inline, parallel, prange

ROWS, LANES = 6, 16
# So many rows of the long operands stay in the second cache while every tile meets them.
_BLOCK = 96
INNER_BLOCK = 128


@inline
def _tile(
    a: Any, at: int, a_row: int, last: int, a_step: int, b: Any, bt: int, depth: int, sums: Any
) -> Any:
    """sums[r] += Σₖ a[at + r a_row + k a_step] b[bt + 16 k]. Rows past `last` repeat it."""
    s0, s1, s2, s3, s4, s5 = sums
    r1, r2, r3 = min(1, last) * a_row, min(2, last) * a_row, min(3, last) * a_row
    r4, r5 = min(4, last) * a_row, min(5, last) * a_row
    for k in range(depth):
        row, here = simd.load(b, bt + k * LANES, LANES, LANES), at + k * a_step
        s0 = simd.fma(a[here], row, s0)
        s1 = simd.fma(a[here + r1], row, s1)
        s2 = simd.fma(a[here + r2], row, s2)
        s3 = simd.fma(a[here + r3], row, s3)
        s4 = simd.fma(a[here + r4], row, s4)
        s5 = simd.fma(a[here + r5], row, s5)
    return s0, s1, s2, s3, s4, s5


@inline
def _read(c: Any, at: int, step: int, last: int, count: int) -> Any:
    return (
        simd.load(c, at, LANES, count),
        simd.load(c, at + min(1, last) * step, LANES, count),
        simd.load(c, at + min(2, last) * step, LANES, count),
        simd.load(c, at + min(3, last) * step, LANES, count),
        simd.load(c, at + min(4, last) * step, LANES, count),
        simd.load(c, at + min(5, last) * step, LANES, count),
    )


@inline
def _write(c: Any, at: int, step: int, last: int, count: int, sums: Any) -> None:
    for r in range(ROWS):
        if count == LANES:  # a masked store is slow
            simd.store(c, at + min(r, last) * step, sums[r], LANES)
        else:
            simd.store(c, at + min(r, last) * step, sums[r], count)


@parallel
def tall_times(
    a: Array,
    a_row: int,
    panels: Array,
    bias: Array,
    accumulate: bool,
    out: Array,
    out_row: int,
    shape: Any,
) -> None:
    """out = A B + bias, or out += A B, where B comes as `panels` [columns / 16, depth, 16]."""
    (rows, columns), depth = shape, panels.shape[1]
    for block in prange(-(-rows // _BLOCK)):
        left, right, c = simd.pointer(a), simd.pointer(panels), simd.pointer(out)
        start = c if accumulate else simd.pointer(bias)
        ahead = (block + 1) * _BLOCK * a_row
        lines = -(-ROWS * a_row // (16 * len(panels)))
        for column in range(0, columns, LANES):
            count = min(LANES, columns - column)
            for row in range(block * _BLOCK, min(rows, (block + 1) * _BLOCK), ROWS):
                last, at, step = (
                    rows - 1 - row,
                    row * out_row + column,
                    out_row if accumulate else 0,
                )
                for _ in range(lines):
                    simd.prefetch(left, ahead)
                    ahead += 16
                for r in range(ROWS):
                    simd.prefetch(c, at + (ROWS + r) * out_row)
                sums = _read(start, at if accumulate else column, step, last, count)
                sums = _tile(left, row * a_row, a_row, last, 1, right, column * depth, depth, sums)
                _write(c, at, out_row, last, count, sums)


@parallel
def inner(
    a: Array,
    a_row: int,
    b: Array,
    b_row: int,
    shape: Any,
    a_room: Array,
    b_room: Array,
    outs: Array,
) -> None:
    """Add Aᵀ B to `outs`: a copy for each thread, padded to whole tiles.

    Each block of rows is first laid out tile by tile, in `a_room` and `b_room`.
    """
    (rows, a_width, b_width), (threads, height, width) = shape, outs.shape
    for thread in prange(threads):
        left, right, c = (
            simd.pointer(a_room[thread]),
            simd.pointer(b_room[thread]),
            simd.pointer(outs),
        )
        end = rows * (thread + 1) // threads
        lines = -(-INNER_BLOCK * max(a_row, b_row) * ROWS // (height * width))
        for first in range(rows * thread // threads, end, INNER_BLOCK):
            depth, ahead = min(INNER_BLOCK, end - first), 0
            for k in range(depth):
                for i in range(height // ROWS):
                    part = simd.load(
                        simd.pointer(a), (first + k) * a_row + i * ROWS, 8, a_width - i * ROWS
                    )
                    simd.store(left, (i * INNER_BLOCK + k) * 8, part, 8)
                for j in range(0, width, LANES):
                    line = simd.load(simd.pointer(b), (first + k) * b_row + j, LANES, b_width - j)
                    simd.store(right, j * INNER_BLOCK + k * LANES, line, LANES)
            for j in range(0, width, LANES):
                for i in range(height // ROWS):
                    for _ in range(lines):
                        simd.prefetch(
                            simd.pointer(a), (first + depth) * a_row + min(ahead, depth * a_row)
                        )
                        simd.prefetch(
                            simd.pointer(b), (first + depth) * b_row + min(ahead, depth * b_row)
                        )
                        ahead += 16
                    at = (thread * height + i * ROWS) * width + j
                    sums = _read(c, at, width, ROWS, LANES)
                    sums = _tile(
                        left, i * INNER_BLOCK * 8, 1, ROWS, 8, right, j * INNER_BLOCK, depth, sums
                    )
                    _write(c, at, width, ROWS, LANES, sums)


@parallel
def column_sums(a: Array, sums: Array) -> None:
    """Add each block of rows to a row of `sums`."""
    step = -(-len(a) // len(sums))
    for block in prange(len(sums)):
        total = sums[block]
        for row in range(block * step, min(len(a), (block + 1) * step)):
            values = a[row]
            for c in range(len(total)):
                total[c] += values[c]
